"""What the clients and the upstream of a chaos run saw, and the promises checked against it.

Nothing here asks the daemon for its own account.
"""

import collections
import threading
import time
import zlib

from harness import Message

RAN_TWICE = "an unsafe request ran twice"
CROSSED = "a client got another's response"
LOOKED_WHOLE = "a damaged body looked whole"
OVER_BUDGET = "retries went over the budget"
KEPT_MEMORY = "memory did not come back"
KEPT_DESCRIPTORS = "descriptors did not come back"
HUNG = "a client waited in vain"
PROMISES = [RAN_TWICE, CROSSED, LOOKED_WHOLE, OVER_BUDGET, KEPT_MEMORY, KEPT_DESCRIPTORS, HUNG]

BUDGET = {"burst": 10, "ratio": 0.04, "min_per_second": 1}


def checksum(body: bytes) -> str:
    return f"{len(body)}-{zlib.crc32(body):08x}"


class Ledger:
    """Any thread may record."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.violations: dict[str, list[str]] = collections.defaultdict(list)
        self._unsafe_seen: set[str | None] = set()
        self._retries_seen: collections.Counter[tuple[str | None, str]] = collections.Counter()
        self._started = time.monotonic()
        self._lock = threading.RLock()

    def count(self, event: str) -> None:
        with self._lock:
            self.counts[event] += 1

    def violate(self, promise: str, evidence: str) -> None:
        with self._lock:
            self.violations[promise].append(evidence)

    @property
    def retries_allowed(self) -> float:
        """The budget so far. Losing Redis opens a local bucket, and an empty Redis a new one."""
        buckets = 1 + 2 * self.counts["Redis restarts"]
        return (
            BUDGET["burst"] * buckets
            + BUDGET["ratio"] * self.counts["upstream successes"]
            + BUDGET["min_per_second"] * (time.monotonic() - self._started)
        )

    def upstream_received(self, request: Message) -> None:
        name = request["X-Id"]
        if request.complete and checksum(request.body) != request["X-Checksum"]:
            self.violate(LOOKED_WHOLE, f"the body of request {name}")
        with self._lock:
            self.counts["attempts"] += 1
            if request.method == "POST" and not request["Idempotency-Key"]:
                if name in self._unsafe_seen:
                    self.violate(RAN_TWICE, f"request {name}")
                self._unsafe_seen.add(name)
            if number := request["Retryd-Retry"]:
                self._charge(name, number)

    def _charge(self, name: str | None, number: str) -> None:
        self._retries_seen[name, number] += 1
        if self._retries_seen[name, number] == 2:  # once more, for a stale connection, is free
            return
        self.counts["retries and hedges"] += 1
        spent = self.counts["retries and hedges"]
        if spent > self.retries_allowed:
            self.violate(OVER_BUDGET, f"{spent} against {self.retries_allowed:.0f}")

    def client_received(self, name: str, response: Message) -> None:
        if response["Proxy-Status"] and not response["X-Id"]:
            self.count("answered by retryd")
        elif response["X-Id"] != name:
            self.violate(CROSSED, f"request {name} got the answer to {response['X-Id']}")
        elif not response.complete:
            self.count("visibly cut")
        elif checksum(response.body) != response["X-Checksum"]:
            self.violate(LOOKED_WHOLE, f"the answer to request {name}")
        else:
            self.count("succeeded" if response.status == 200 else "failure relayed")
