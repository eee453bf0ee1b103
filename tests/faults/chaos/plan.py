"""What is to happen to each request. The seed and its number decide that, and timing the rest."""

import random
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeVar

from .link import Link

T = TypeVar("T")

CLIENTS = 32
ATTEMPT_TIMEOUT = 1.0  # seconds; also what an attempt has after its client's FIN
NOISE = random.Random(0).randbytes(300_000)


class Fate(Enum):
    """What a server does about an attempt."""

    ANSWER = auto()
    SLOW = auto()
    ANSWER_TWICE = auto()
    ANSWER_AND_LEAVE = auto()  # with a FIN, or a GOAWAY
    BUSY = auto()  # 503
    LIMITED = auto()  # 429, with a wait
    REFUSED = auto()  # REFUSED_STREAM, or a GOAWAY below the stream; in HTTP/1, it is BUSY
    BAD_GATEWAY = auto()  # 502 or 504
    GARBAGE = auto()
    STALL = auto()
    ABORT = auto()  # of the stream
    DROP = auto()  # of the connection, with all its streams
    CUT = auto()  # inside the response


ANSWERED = (Fate.ANSWER, Fate.SLOW, Fate.ANSWER_TWICE, Fate.ANSWER_AND_LEAVE)
TURNED_AWAY = (Fate.BUSY, Fate.LIMITED, Fate.REFUSED)


class Lapse(Enum):
    """What a client does wrong."""

    NONE = auto()
    CUT_UPLOAD = auto()
    LEAVE = auto()
    LEAVE_AFTER_HEAD = auto()
    HALF_CLOSE = auto()  # in HTTP/2, it leaves


def lottery(shares: dict[T, int], otherwise: T) -> list[T]:
    """A thousand tickets."""
    tickets = [prize for prize, share in shares.items() for _ in range(share)]
    return tickets + [otherwise] * (1000 - len(tickets))


_FAULTS = {
    Fate.SLOW: 5,
    Fate.ANSWER_TWICE: 4,
    Fate.ANSWER_AND_LEAVE: 4,
    Fate.BUSY: 40,
    Fate.LIMITED: 5,
    Fate.REFUSED: 8,
    Fate.BAD_GATEWAY: 8,
    Fate.GARBAGE: 3,
    Fate.STALL: 1,
    Fate.ABORT: 12,
    Fate.DROP: 2,
    Fate.CUT: 15,
}
_LAPSES = lottery({lapse: 3 for lapse in Lapse}, Lapse.NONE)


@dataclass(frozen=True, eq=False)
class Service:
    """An upstream.

    A `steady` one speaks HTTP/1, never restarts and closes no connection that is idle. So it sees
    each attempt that is sent to it, which no other can be sure of.
    """

    name: str
    faults: dict[Fate, int] = field(default_factory=dict)  # in a thousand, where not as usual
    ratio: float | None = None  # of its budget, if not `auto`
    burst: int = 100
    fallback: "Service | None" = None
    steady: bool = False

    def fates(self) -> list[Fate]:
        idle_closes = {Fate.ANSWER_AND_LEAVE: 0} if self.steady else {}
        return lottery(_FAULTS | self.faults | idle_closes, Fate.ANSWER)


APP = Service("app")  # replicas in the clear and over TLS, which reloads add and remove
SPARE = Service("spare", steady=True)
MULTIPLEXED = Service("multiplexed", fallback=SPARE)
UNLISTED = Service("unlisted")  # over TLS, behind an intercepted CONNECT
# It asks for twice the retries that it earns, so its budget is always spent to the last token.
STRAINED = Service("strained", {Fate.BUSY: 330}, ratio=0.3, burst=10, fallback=SPARE, steady=True)
ENFORCED = Service("enforced")
OUTBOX = Service("outbox")
SERVICES = [APP, SPARE, MULTIPLEXED, UNLISTED, STRAINED, ENFORCED, OUTBOX]
_FATES = {service: service.fates() for service in SERVICES}


@dataclass(frozen=True, eq=False)
class Path:
    """How a client reaches a service: by a `mapped` or a `forward` listener, or `intercepted`."""

    service: Service
    listener: str = "mapped"
    version: int = 1

    def __str__(self) -> str:
        return f"{self.service.name}, {self.listener}, HTTP/{self.version}"


# In a thousand. HTTP/2 and TLS cost Python several times what the rest does.
PATHS = {
    Path(APP): 480,
    Path(APP, version=2): 30,
    Path(MULTIPLEXED): 35,
    Path(MULTIPLEXED, version=2): 35,
    Path(UNLISTED, "intercepted"): 30,
    Path(UNLISTED, "intercepted", version=2): 20,
    Path(STRAINED, "forward"): 320,
    Path(STRAINED, "forward", version=2): 10,
    Path(ENFORCED): 15,
    Path(ENFORCED, version=2): 5,
    Path(OUTBOX): 15,
    Path(OUTBOX, version=2): 5,
}
_PATHS = [path for path, share in PATHS.items() for _ in range(share)]


@dataclass(slots=True)
class Attempt:
    """One arrival of a request at a server."""

    service: Service
    link: Link
    fate: Fate
    number: int
    whole: bool = False  # all of the request came

    @property
    def ran(self) -> bool:
        return self.whole and self.fate not in TURNED_AWAY


class Request:
    """A request as planned, and the attempts of it that servers have seen."""

    def __init__(self, seed: int, name: str, path: Path | None = None) -> None:
        self.name = name
        dice = random.Random(f"{seed} {name}")
        self.path = path or dice.choice(_PATHS)
        self.service = self.path.service
        stored = self.service in (ENFORCED, OUTBOX)
        self.method = (
            "POST" if stored else dice.choice(("GET", "GET", "GET", "PUT", "POST", "POST"))
        )
        self.keyed = self.service is ENFORCED or (self.method == "POST" and dice.random() < 0.3)
        self.hedged = dice.random() < 0.15
        # A few are busy enough to queue in a hold. If all were, its pace would be that of the run.
        self.caller = f"caller-{int(400 * dice.random() ** 2)}"
        self.lapse = dice.choice(_LAPSES)
        self.wait = 0.02  # that a 429 names, in seconds
        self._sizes = [
            int(dice.random() * (len(NOISE) if dice.random() < 0.01 else 999)) for _ in "io"
        ]
        self._luck = dice.getrandbits(256)
        self.first_fate = self._draw_fate(self.service, 0)

        self.attempts: list[Attempt] = []
        self.started = 0.0
        self.copies = 0  # that clients have sent
        self.not_before = 0.0  # the end of a hold that its client knows of
        self.order: str | None = None  # its Retryd-Order
        self.follows: Request | None = None  # in that order
        self.key_seen: str | None = None  # on its deliveries
        self.charged: dict[Service, int] = {}  # tokens

    def __str__(self) -> str:
        fates = ", ".join(f"{each.fate.name} at {each.service.name}" for each in self.attempts)
        traits = "keyed " * self.keyed + "hedged " * self.hedged
        return f"{traits}{self.method} {self.name} ({self.path}; lapse {self.lapse.name}; {fates})"

    @property
    def repeatable(self) -> bool:
        return self.service is not ENFORCED and (self.method != "POST" or self.keyed)

    @property
    def body(self) -> bytes:
        return (
            b""
            if self.method == "GET"
            else b">%b%b" % (self.name.encode(), NOISE[: self._sizes[0]])
        )

    @property
    def answer(self) -> bytes:
        """The same for each attempt, so that a download can be resumed."""
        return b"<%b%b" % (self.name.encode(), NOISE[: self._sizes[1]])

    def chance(self, *topic: int) -> float:
        """From 0 to 1, and always the same for one topic."""
        return hash((self._luck, *topic)) % 1_000_003 / 1_000_003

    def next_fate(self, service: Service) -> Fate:
        return self._draw_fate(service, len(self.attempts)) if self.attempts else self.first_fate

    def _draw_fate(self, service: Service, number: int) -> Fate:
        return _FATES[service][int(self.chance(number) * 1000)]
