"""The promises of a chaos run, checked against what its clients and its servers saw.

Nothing here takes the daemon's word for what it did. And no check can be failed by a slow machine:
where a server cannot know what the daemon saw, the daemon gets the benefit of the doubt.
"""

import collections
import time
from enum import Enum

from .link import Fields, Stream
from .plan import ANSWERED, ATTEMPT_TIMEOUT, CLIENTS, ENFORCED, OUTBOX, SERVICES, TURNED_AWAY
from .plan import Attempt, Fate, Request, Service

MIN_PER_SECOND = 0.1  # of each budget
AUTO_RATIO = 0.5
MAX_OPEN = 5.0  # seconds, of a breaker
UNSAVED_SHARE = 0.02  # of requests, where one attempt in ten fails at the least
REMEMBERED = 20_000  # requests that have finished


class Breach(Enum):
    RAN_TWICE = "an unsafe request ran twice"
    CROSSED = "a client got another's response"
    LOOKED_WHOLE = "a damaged body looked whole"
    STRAYED = "a request or a credential reached the wrong upstream"
    OVER_BUDGET = "retries went over the budget"
    TOO_SOON = "a named wait was not kept"
    DOUBT_HIDDEN = "a write that may have run was not marked in doubt"
    DOUBT_INVENTED = "a request was marked in doubt for no reason"
    TOO_FEW = "too few requests succeeded"
    HUNG = "a client waited in vain"
    KEY_FORGOTTEN = "a repeated key did not get its first result"
    LOST = "an accepted request was not delivered"
    OUT_OF_ORDER = "a delivery overtook the one before it"
    KEPT_MEMORY = "memory did not come back"
    KEPT_DESCRIPTORS = "descriptors did not come back"


def _status(response: Stream | None) -> str | None:
    """That of a whole response."""
    return response.fields[":status"] if response and response.complete else None


def _was_acknowledged(request: Request) -> bool:
    """A 2xx that was cut may have ended a delivery too."""
    return any(each.whole and each.fate in (*ANSWERED, Fate.CUT) for each in request.attempts)


def _tokens_spent(attempts: list[Attempt], service: Service) -> int:
    """The least that a service's attempts of one request can have cost."""
    resend = any(
        each.link.dropped or each.fate is Fate.REFUSED and each.link.multiplexed
        for each in attempts[:-1]
    )
    held = 0 if service.ratio else sum(each.fate is Fate.LIMITED for each in attempts[:-1])
    return max(len(attempts) - 1 - resend - held, 0)


class Ledger:
    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.services = {service: collections.Counter[str]() for service in SERVICES}
        self.breaches: dict[Enum, list[str]] = {}
        self.undelivered: dict[str, Request] = {}
        self._requests: dict[str, Request] = {}
        self._finished: collections.deque[str] = collections.deque()
        self._started = self._calm_from = time.monotonic()

    def breach(self, breach: Breach, evidence: object) -> None:
        self.breaches.setdefault(breach, []).append(str(evidence))

    def begin(self, request: Request) -> None:
        request.copies += 1
        if request.copies == 1:
            request.started = time.monotonic()
            self._requests[request.name] = request
            self.counts["requests"] += 1

    def finish(self, request: Request) -> None:
        """Its attempts may still be on their way, so it is remembered for a while."""
        if request.service is not OUTBOX:  # whose tries may come at any time
            self._finished.append(request.name)
        if len(self._finished) > REMEMBERED:
            del self._requests[self._finished.popleft()]

    # ---- What the servers saw ----

    def find(self, fields: Fields) -> Request | None:
        request = self._requests.get(fields.get("x-id", ""))
        if not request:
            self.breach(Breach.STRAYED, f"no client has sent this lately: {fields}")
        return request

    def attempt_began(self, request: Request, attempt: Attempt, fields: Fields) -> None:
        earlier = [each for each in request.attempts if each.service is attempt.service]
        request.attempts.append(attempt)
        tally = self.services[attempt.service]
        tally["attempts"] += 1
        tally["attempts in HTTP/2"] += attempt.link.multiplexed
        self.counts["resumed downloads"] += "range" in fields
        self._check_destination(request, attempt, fields)
        self._check_wait(request, earlier)
        if request.service is OUTBOX:
            self._check_try(request, fields)
        elif earlier and request.service is not ENFORCED:  # whose repeats are the client's own
            self._charge(request, attempt.service, [*earlier, attempt])

    def attempt_arrived(self, request: Request, attempt: Attempt, body: bytearray) -> None:
        first_answer = not any(
            each.whole and each.fate in ANSWERED and each.service is attempt.service
            for each in request.attempts
        )
        attempt.whole = True
        self.services[attempt.service]["successes"] += first_answer and attempt.fate in ANSWERED
        if body != request.body:
            self.breach(Breach.LOOKED_WHOLE, f"the body of {request}")
        if request.service is OUTBOX:
            if _was_acknowledged(request):
                self.undelivered.pop(request.name, None)
        elif request.method == "POST" and len(request.attempts) > 1:
            self._check_repeat(request)

    def _check_destination(self, request: Request, attempt: Attempt, fields: Fields) -> None:
        fell_back = attempt.service is request.service.fallback
        if not fell_back and attempt.service is not request.service:
            self.breach(Breach.STRAYED, request)
        elif fields.get("authorization") != (None if fell_back else request.caller):
            self.breach(Breach.STRAYED, f"the credential of {request}")

    def _check_wait(self, request: Request, earlier: list[Attempt]) -> None:
        """Waits count from the client's start, since the daemon's clock may lag the server's."""
        not_before = request.not_before
        if not request.hedged and request.service is not ENFORCED:
            heard = sum(each.fate is Fate.LIMITED and not each.link.dropped for each in earlier)
            not_before = max(not_before, request.started + min(heard, 1) * request.wait)
        if time.monotonic() < not_before:
            self.breach(Breach.TOO_SOON, request)

    def _check_repeat(self, request: Request) -> None:
        if request.service is ENFORCED:
            twice = sum(each.ran for each in request.attempts) > 1
        elif request.keyed:  # which makes a repeat safe only where the key has been seen
            twice = len({each.service for each in request.attempts if each.ran}) > 1
        else:
            twice = sum(each.fate is not Fate.REFUSED for each in request.attempts) > 1
        if twice:
            self.breach(Breach.RAN_TWICE, request)

    def _check_try(self, request: Request, fields: Fields) -> None:
        key = fields.get("idempotency-key")
        request.key_seen = request.key_seen or (request.name if request.keyed else key)
        if not key or key != request.key_seen:
            self.breach(Breach.RAN_TWICE, f"under the key {key}: {request}")
        if request.follows and not _was_acknowledged(request.follows):
            self.breach(Breach.OUT_OF_ORDER, f"{request} before {request.follows}")

    def _charge(self, request: Request, service: Service, attempts: list[Attempt]) -> None:
        tally, spent = self.services[service], _tokens_spent(attempts, service)
        tally["retries and hedges"] += spent - request.charged.get(service, 0)
        request.charged[service] = spent
        if tally["retries and hedges"] > (allowed := self.allowance(service)):
            self.breach(
                Breach.OVER_BUDGET, f"{service.name}: {tally['retries and hedges']} > {allowed:.0f}"
            )

    def allowance(self, service: Service) -> float:
        """The budget so far, with a burst for each bucket that has been full.

        There is one in Redis, and the sidecar's reserve, which a minute of sharing restores. A
        restart of Redis may fill both.
        """
        seconds = time.monotonic() - self._started
        buckets = 2 + 2 * self.counts["Redis restarts"] + seconds // 60
        earned = (service.ratio or AUTO_RATIO) * self.services[service]["successes"]
        return service.burst * buckets + earned + MIN_PER_SECOND * seconds

    # ---- What the clients saw ----

    def hung(self, request: Request) -> None:
        self.breach(Breach.HUNG, request)

    def response_came(self, request: Request, response: Stream, judged: bool) -> None:
        """Only a `judged` one counts towards the floor: a patient client's first try."""
        fields, status = response.fields, _status(response)
        took = time.monotonic() - request.started
        if "x-id" in fields and fields["x-id"] != request.name:
            return self.breach(Breach.CROSSED, f"{request} got the answer to {fields['x-id']}")
        if status == "200" and response.body != request.answer:
            self.breach(Breach.LOOKED_WHOLE, f"the answer to {request}")
        if status == "202" and not _was_acknowledged(request):
            self.undelivered[request.name] = request
        if status and request.service is not OUTBOX:
            self._check_doubt(request, fields, prompt=took < ATTEMPT_TIMEOUT / 2)
        self.counts[_outcome(response)] += 1
        self.counts["answered by a fallback"] += "retryd-upstream" in fields
        if judged:
            self._count_for_floor(request, status not in ("200", "202"), took < ATTEMPT_TIMEOUT)

    def _check_doubt(self, request: Request, fields: Fields, prompt: bool) -> None:
        relayed = int(fields.get("x-attempt", -1))
        unheard = [
            each
            for each in request.attempts
            if each.number != relayed or each.fate is Fate.BAD_GATEWAY
        ]
        if "retryd-in-doubt" in fields:
            self.counts["marked in doubt"] += 1
            if _is_beyond_doubt(request, unheard, relayed >= 0, prompt):
                self.breach(Breach.DOUBT_INVENTED, request)
        elif request.method != "GET" and any(
            _ran_first(request, each, relayed) for each in unheard
        ):
            # An attempt that loses to its hedge's success leaves no doubt.
            if not (request.hedged and request.repeatable and fields[":status"] == "200"):
                self.breach(Breach.DOUBT_HIDDEN, f"{fields} for {request}")

    def _count_for_floor(self, request: Request, failed: bool, prompt: bool) -> None:
        """A machine that stands still times attempts out, and may open a breaker for a while."""
        now = time.monotonic()
        if not prompt and all(each.fate is not Fate.STALL for each in request.attempts):
            self._calm_from = now + MAX_OPEN
        if now >= self._calm_from:
            tally = self.services[request.service]
            savable = request.repeatable or request.service is OUTBOX
            tally["requests under the floor"] += 1
            tally["... that would fail with no proxy"] += request.first_fate not in ANSWERED
            if savable or request.first_fate in ANSWERED:
                tally["... that failed, but could have been saved"] += failed
            tally["... that failed"] += failed

    def key_repeated(self, request: Request, first: Stream | None, again: Stream | None) -> None:
        if not (first and first.complete and again):
            return
        if "retryd-in-doubt" in first.fields:
            kept = _status(again) == "502" and "retryd-in-doubt" in again.fields
            self.counts["doubts replayed"] += kept
        elif _status(first) == "200":
            kept = _status(again) == "200" and "idempotent-replayed" in again.fields
            self.counts["results replayed"] += kept
        else:
            return
        if not kept:
            self.breach(Breach.KEY_FORGOTTEN, f"{first.fields}, then {again.fields} for {request}")

    def resubmitted(self, request: Request, first: Stream | None, again: Stream | None) -> None:
        ids = {
            each.fields["retryd-delivery"]
            for each in (first, again)
            if each and _status(each) == "202"
        }
        if len(ids) > 1:
            self.breach(Breach.KEY_FORGOTTEN, f"{request} became the deliveries {ids}")

    # ---- At the end ----

    def check_floor(self) -> None:
        """Restarts cost a few requests, and so do keyed writes that may not go to the fallback."""
        for service, tally in self.services.items():
            failed = tally["... that failed, but could have been saved"]
            if failed > (most := int(UNSAVED_SHARE * tally["requests under the floor"]) + CLIENTS):
                self.breach(
                    Breach.TOO_FEW, f"{service.name}: {failed} unsaved, where {most} may be"
                )


def _outcome(response: Stream) -> str:
    if not response.complete:
        return "visibly cut"
    if response.fields[":status"] in ("200", "202"):
        return "succeeded"
    return "failure relayed" if "x-id" in response.fields else "answered by retryd"


def _ran_first(request: Request, attempt: Attempt, relayed: int) -> bool:
    """Another copy may take a key that this one has freed, and run before its answer comes."""
    return attempt.ran and (request.copies == 1 or attempt.number <= relayed)


def _is_beyond_doubt(request: Request, unheard: list[Attempt], relayed: bool, prompt: bool) -> bool:
    """An attempt may be lost before any server sees it, so this holds only where none can be."""
    if request.method == "GET":
        return True
    if any(each.fate not in TURNED_AWAY for each in unheard):
        return False
    # What is not repeatable has had no attempt but the one that was answered.
    return (relayed and not request.repeatable) or (request.service.steady and prompt)
