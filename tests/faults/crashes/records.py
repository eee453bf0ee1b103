"""What the clients and the upstreams of a crash run saw, and the promises checked against it.

Nothing here asks the daemon for its own account.
"""

import collections
import threading
from enum import Enum


class Breach(Enum):
    LOST = "an accepted delivery was lost"
    OUT_OF_ORDER = "an order was broken"
    RAN_TWICE = "an enforced key ran twice"
    SPLIT = "one submission became two deliveries"
    ALTERED = "a delivery or a replayed response was altered"
    EARLY_ACCEPT = "a 202 came before its sync"
    EARLY_SEND = "an enforced request was sent before its key was synced"


class Records:
    """Any thread may record. A request goes by a name that its client made up."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.violations: dict[Breach, list[str]] = collections.defaultdict(list)
        self._accepted: set[str] = set()
        self._taken: set[str] = set()
        self._ids: dict[str, str | None] = {}
        self._last_tried: dict[str, int] = {}
        self._last_taken: dict[str, int] = {}
        self._in_progress: set[str] = set()
        self._results: dict[str, tuple[int, bytes] | None] = {}
        self._lock = threading.RLock()

    def count(self, event: str) -> None:
        with self._lock:
            self.counts[event] += 1

    def violate(self, breach: Breach, evidence: str) -> None:
        with self._lock:
            self.violations[breach].append(evidence)

    def accepted(self, name: str, delivery: str | None) -> None:
        """A client got a 202."""
        with self._lock:
            self.count("submitted again" if name in self._accepted else "accepted")
            self._accepted.add(name)
            self.identified(name, delivery)

    def identified(self, name: str, delivery: str | None) -> None:
        """The client and the receiver must know a request by one id, however often they see it."""
        with self._lock:
            if self._ids.setdefault(name, delivery) != delivery:
                self.violate(Breach.SPLIT, f"{name} is {self._ids[name]} and {delivery}")

    def taken(self, name: str) -> None:
        """The receiver is about to answer with a 2xx."""
        with self._lock:
            self.count("delivered again" if name in self._taken else "delivered")
            self._taken.add(name)

    def undelivered(self) -> set[str]:
        with self._lock:
            return self._accepted - self._taken

    def turn_began(self, order: str, place: int) -> None:
        """Places count from 0. The last one may come again, until its successor has been tried."""
        with self._lock:
            self.count("ordered tries")
            tried, taken = self._last_tried.get(order, -1), self._last_taken.get(order, -1)
            if order in self._in_progress:
                self.violate(
                    Breach.OUT_OF_ORDER, f"{order}: {place} came while {tried} was in progress"
                )
            elif place < tried:
                self.violate(Breach.OUT_OF_ORDER, f"{order}: {place} came after {tried}")
            elif place > taken + 1:
                self.violate(
                    Breach.OUT_OF_ORDER, f"{order}: {place} came before {taken + 1} was taken"
                )
            self._in_progress.add(order)
            self._last_tried[order] = place

    def turn_ended(self, order: str, place: int, taken: bool) -> None:
        with self._lock:
            self._in_progress.discard(order)
            if taken:
                self._last_taken[order] = place

    def ran(self, key: str, result: tuple[int, bytes] | None) -> None:
        """The upstream acted on a key. `result` is its status and body, if it will answer."""
        with self._lock:
            self.count("keys run")
            if key in self._results:
                self.violate(Breach.RAN_TWICE, key)
            self._results[key] = result

    def answered(self, key: str, result: tuple[int, bytes]) -> None:
        """A client got what claims to be the result of a key's one run."""
        with self._lock:
            if self._results.get(key) != result:
                self.violate(Breach.ALTERED, f"{key} got {result[0]} and {result[1][:40]!r}")
