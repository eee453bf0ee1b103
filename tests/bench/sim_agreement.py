"""Does retryd-sim predict the daemon? Both meet four troubles with the same config."""

import argparse
import math
import statistics
import sys
from functools import partial

from simulated import Simulated, simulate
from trouble import play_all, print_table, share, start_retryd

TROUBLES = [
    Simulated(kind="flaky", duration=20, begin=0, end=20, failure_rate=0.2),
    Simulated(kind="restart", duration=6, begin=1, end=3),
    Simulated(kind="outage", duration=16, begin=1, end=7, failure_rate=1),
    Simulated(kind="overload", rate=280, duration=16, begin=1, end=6, capacity=300),
]
SUCCESS_TOLERANCE = 2  # percentage points
LOAD_TOLERANCE = 0.05
SEEDS = 500
FEWEST_RUNS = 5


def runs_needed(successes: list[float]) -> int:
    """Jitter makes runs differ. This many put the tolerance two standard errors away."""
    return max(FEWEST_RUNS, math.ceil((2 * statistics.stdev(successes) / SUCCESS_TOLERANCE) ** 2))


def compare(trouble: Simulated, policy: str, jobs: int) -> list[str]:
    predictions = [simulate(trouble, policy, seed) for seed in range(SEEDS)]
    successes = [row["success_pct"] for row in predictions]
    runs = runs_needed(successes)
    print(f"playing {trouble.kind} {runs} times with {policy}.yaml", file=sys.stderr)
    records = list(play_all([(trouble, partial(start_retryd, policy))] * runs, jobs))

    success = statistics.mean(100 * share(record.calls) for record in records), statistics.mean(
        successes
    )
    load = (
        statistics.mean(record.load() for record in records),
        statistics.mean(row["trouble_load"] for row in predictions),
    )
    agree = math.isclose(*success, abs_tol=SUCCESS_TOLERANCE) and math.isclose(
        *load, abs_tol=LOAD_TOLERANCE
    )
    figures = [f"{value:.1f}%" for value in success] + [f"{value:.3f}x" for value in load]
    return [policy, trouble.kind, str(runs), *figures, "yes" if agree else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10, help="runs to play at once")
    jobs = parser.parse_args().jobs
    rows = [compare(each, policy, jobs) for policy in ("tuned", "defaults") for each in TROUBLES]
    figures = ["Success: daemon", "simulator", "Load: daemon", "simulator"]
    print_table(["Config", "Trouble", "Real runs", *figures, "Agree"], rows)
    sys.exit(any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    main()
