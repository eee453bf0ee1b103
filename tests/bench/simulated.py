"""Troubles that follow the same rules as the upstream in retryd-sim, so the two can be compared."""

import json
from dataclasses import dataclass

from trouble import POLICIES, Answer, Attempt, Trouble

from harness import BUSY, run


@dataclass(kw_only=True)
class Simulated(Trouble):
    kind: str  # a scenario of retryd-sim
    failure_rate: float = 0
    capacity: int = 100_000
    latency: float = 0.002
    spread: float = 0
    slow_rate: float = 0
    slow_by: float = 1

    def restarts(self) -> bool:
        return self.kind == "restart"

    def answer(self, attempt: Attempt) -> Answer:
        latency = self.latency * (1 + self.spread * self.dice.uniform(-1, 1))
        if self.covers(attempt.at) and self.dice.random() < self.failure_rate:
            return Answer(BUSY, latency)
        wait = self.enqueue(attempt.at, self.capacity, stalls=self.kind == "overload")
        slow = self.dice.random() < self.slow_rate
        return Answer(delay=wait + latency + slow * self.slow_by)

    def simulator_arguments(self) -> list[str]:
        return (
            f"{self.kind} --sidecars 1 --rate {self.rate} --duration {self.duration}s"
            f" --trouble-at {self.begin}s --trouble-for {self.end - self.begin}s"
            f" --failure-rate {self.failure_rate} --capacity {self.capacity}"
            f" --latency {self.latency}s --spread {self.spread} --slow-rate {self.slow_rate}"
            f" --slow-by {self.slow_by}s --client-timeout {self.patience}s"
        ).split()


def simulate(trouble: Simulated, policy: str, seed: int = 1) -> dict[str, float]:
    """What retryd-sim predicts for start_retryd(policy)."""
    name = f"{policy}.yaml"
    flags = ["-c", POLICIES / name, "--only", name, "--seed", seed, "--json"]
    result = run(*trouble.simulator_arguments(), *flags, name="retryd-sim", check=True)
    return json.loads(result.stdout)[0]
