"""The storm's twelve troubles, and what a proxy should achieve in each.

Each begins after two healthy seconds, and lasts to the end of the run unless it has an `end`.
In the last two nothing is broken, and a proxy should keep out of the way.
"""

import math
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from trouble import Answer, Attempt, Call, Record, Trouble, share

from harness import BUSY, OK, reply

PROMPT = 0.5  # seconds beyond what the upstream itself takes


@dataclass(frozen=True)
class Goal:
    """A share must be at least `limit`. A load or a time must be at most that."""

    name: str
    limit: float
    unit: Literal["%", "x", "s"] = "%"

    def is_met(self, value: float) -> bool:
        return value >= self.limit if self.unit == "%" else value <= self.limit

    def format(self, value: float) -> str:
        if self.unit == "%":
            # Rounded down, so that 100% means all.
            return f"{math.floor(round(1000 * value, 6)) / 10:g}%"
        if self.unit == "x":
            return f"{value:.2f}x"
        return f"{value:.1f} s" if math.isfinite(value) else "never"

    def __str__(self) -> str:
        return f"{self.name} {'≥' if self.unit == '%' else '≤'} {self.format(self.limit)}"


class Scored(Trouble, ABC):
    goals: tuple[Goal, ...]

    @abstractmethod
    def score(self, record: Record) -> list[float]:
        """A figure for each goal."""


class Flaky(Scored):
    """One attempt in five gets a 503, whatever the load. Hiding that takes a load of 1.25."""

    goals = Goal("success", 0.999), Goal("load", 1.25 * 1.05, "x")

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(BUSY if self.covers(attempt.at) and self.dice.random() < 0.2 else OK)

    def score(self, record: Record) -> list[float]:
        return [share(record.troubled()), record.load()]


class Restart(Scored):
    """Nothing listens on the upstream's port."""

    goals = (Goal("success", 1),)

    def restarts(self) -> bool:
        return True

    def score(self, record: Record) -> list[float]:
        return [share(call for call in record.calls if call.at >= self.begin)]


class Outage(Scored):
    """The upstream answers nothing but 503."""

    goals = Goal("load", 0.04, "x"), Goal("back in", 1, "s")

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(BUSY if self.covers(attempt.at) else OK)

    def score(self, record: Record) -> list[float]:
        return [record.load(), record.recovery()]


class Stall(Scored):
    """An upstream with little to spare freezes, and wakes to a long queue."""

    goals = (Goal("back in", 5, "s"),)
    capacity = 300

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(
            delay=self.enqueue(attempt.at, self.capacity, stalls=True) + 1 / self.capacity
        )

    def score(self, record: Record) -> list[float]:
        return [record.recovery()]


class Overload(Scored):
    """The upstream can serve two thirds of the requests, and queues them all."""

    goals = (Goal("capacity used well", 0.85),)
    capacity = 150

    def answer(self, attempt: Attempt) -> Answer:
        capacity = self.capacity if self.covers(attempt.at) else 2 * self.rate
        return Answer(delay=self.enqueue(attempt.at, capacity) + 1 / capacity)

    def score(self, record: Record) -> list[float]:
        """Over the trouble's second half, when a proxy has had time to settle."""
        calls = record.troubled()
        return [share(calls[len(calls) // 2 :]) * self.rate / self.capacity]


class Shedding(Scored):
    """The upstream has room for four requests in five, and refuses the rest. No retry helps."""

    goals = Goal("capacity used well", 0.95), Goal("load", 1.2, "x")
    capacity = 160
    burst = 0.1  # how far ahead of its capacity it will work, in seconds

    def answer(self, attempt: Attempt) -> Answer:
        if self.covers(attempt.at):
            if self.free_at - attempt.at > self.burst:
                return Answer(BUSY)
            self.enqueue(attempt.at, self.capacity)
        return Answer()

    def score(self, record: Record) -> list[float]:
        return [share(record.troubled()) * self.rate / self.capacity, record.load()]


@dataclass(kw_only=True)
class RateLimit(Scored):
    """Each caller may send 50 a second. A batch job sends 100, and another caller 10."""

    spent: Counter[tuple[str, int]] = field(default_factory=Counter)  # by caller and second
    goals = Goal("success", 1), Goal("load", 1.4, "x"), Goal("other caller prompt", 1)
    quota = 50

    def call(self, n: int) -> Call:
        return Call(
            n / self.rate, f"/items/{n}", self.patience, caller="batch" if n % 11 else "other"
        )

    def answer(self, attempt: Attempt) -> Answer:
        account = attempt.caller, int(attempt.at)
        self.spent[account] += 1
        if self.covers(attempt.at) and self.spent[account] > self.quota:
            return Answer(reply(429, {"Retry-After": "1"}))
        return Answer(delay=0.05)

    def score(self, record: Record) -> list[float]:
        calls = record.troubled()
        others = [call for call in calls if call.caller == "other"]
        return [share(calls), record.load(), share(others, PROMPT)]


class BadReplica(Scored):
    """One replica answers 503 to POSTs, which cannot be retried. Then it should get work again."""

    goals = Goal("success", 0.99), Goal("its share after", 1 / 6)

    def call(self, n: int) -> Call:
        return Call(n / self.rate, "/orders", self.patience, method="POST")

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(BUSY if self.covers(attempt.at) and attempt.replica == 1 else OK)

    def score(self, record: Record) -> list[float]:
        last = [
            attempt.replica == 1 for attempt in record.attempts if attempt.at > self.duration - 3
        ]
        return [share(record.troubled()), statistics.fmean(last or [0])]


class SlowReplica(Scored):
    """One replica takes a second, where the others take 10 ms."""

    goals = (Goal("prompt", 0.97),)

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(delay=1 if self.covers(attempt.at) and attempt.replica == 1 else 0.01)

    def score(self, record: Record) -> list[float]:
        return [share(record.troubled(), PROMPT)]


class BadRoute(Scored):
    """The route that has nine tenths of the traffic answers 503, while another works."""

    goals = Goal("good route's success", 0.99), Goal("bad route's load", 0.2, "x")
    good, bad = "/users/", "/reports/"

    def call(self, n: int) -> Call:
        return Call(n / self.rate, (self.bad if n % 10 else self.good) + str(n), self.patience)

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(BUSY if self.covers(attempt.at) and attempt.path.startswith(self.bad) else OK)

    def score(self, record: Record) -> list[float]:
        return [share(record.troubled(self.good)), record.load(self.bad)]


class SlowButFine(Scored):
    """Every answer comes to take 3 s, however many are asked for, and the clients do not mind."""

    goals = (Goal("prompt", 1),)
    latency = 3

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(delay=self.latency if self.covers(attempt.at) else 0)

    def score(self, record: Record) -> list[float]:
        return [share(record.troubled(), self.latency + PROMPT)]


class Fickle(Scored):
    """Four clients in five hang up on a healthy upstream: on a stale search, or on a long poll."""

    goals = (Goal("prompt, of those who stay", 1),)
    latencies = {"/search": 0.3, "/poll": 4}
    early_exits = {"/search": 0.1, "/poll": 2}

    def call(self, n: int) -> Call:
        path = "/search" if n % 5 < 3 else "/poll"
        return Call(n / self.rate, path, self.early_exits[path] if n % 5 else self.patience)

    def answer(self, attempt: Attempt) -> Answer:
        return Answer(delay=self.latencies[attempt.path])

    def score(self, record: Record) -> list[float]:
        staying = [call for call in record.troubled() if call.patience == self.patience]
        return [share(staying, self.latencies["/search"] + PROMPT)]


TROUBLES: dict[str, Scored] = {
    "flaky": Flaky(duration=22),
    "restart": Restart(duration=7, end=4),
    "outage": Outage(duration=22, end=17),
    "stall": Stall(duration=16, end=7, rate=280, patience=2),
    "overload": Overload(duration=26, rate=225, patience=2),
    "shedding": Shedding(duration=22),
    "rate-limit": RateLimit(duration=8, rate=110, patience=25),
    "bad-replica": BadReplica(duration=22, end=12, replicas=3),
    "slow-replica": SlowReplica(duration=14, replicas=3),
    "bad-route": BadRoute(duration=14),
    "slow-but-fine": SlowButFine(duration=10, patience=10),
    "fickle": Fickle(duration=14),
}
