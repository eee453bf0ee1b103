"""The time and memory that retryd-sim takes for a large fleet, for each policy that it compares."""

import os
import subprocess
import sys
import time

from trouble import print_table

from harness import program

SCENARIOS = ["flaky", "restart", "outage", "overload"]
POLICIES = ["no retries", "naive retries", "defaults", "defaults + fleet"]
MOST_SECONDS = 10
MOST_MIB = 500


def measure(scenario: str, policy: str, sidecars: int = 10_000, seconds: int = 60) -> list[float]:
    """Seconds on the wall clock, and peak resident MiB."""
    flags = f"--sidecars {sidecars} --rate 10 --duration {seconds}s".split()
    start = time.monotonic()
    argv = [str(program("retryd-sim")), scenario, "--only", policy, *flags]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.communicate()[1]
    return [time.monotonic() - start, usage.ru_maxrss / 1024]


def describe(cost: list[float]) -> str:
    return "{:.1f} s, {:.0f} MiB".format(*cost)


def main() -> None:
    print("10,000 sidecars at 10 requests a second, for 60 s\n")
    costs = {policy: [measure(each, policy) for each in SCENARIOS] for policy in POLICIES}
    print_table(["", *SCENARIOS], ([policy, *map(describe, row)] for policy, row in costs.items()))

    print("\nflaky, defaults: ten times the requests\n")
    base = measure("flaky", "defaults", 1_000, 60)
    rows = []
    for sidecars, seconds in (1_000, 600), (10_000, 60):
        cost = measure("flaky", "defaults", sidecars, seconds)
        rows.append([f"{sidecars:,} for {seconds} s", describe(cost), f"{cost[0] / base[0]:.1f}x"])
    print_table(["Sidecars", "Cost", "Time"], [["1,000 for 60 s", describe(base), "1x"], *rows])

    if any(took > MOST_SECONDS or mib > MOST_MIB for row in costs.values() for took, mib in row):
        sys.exit(f"the target is {MOST_SECONDS} s and {MOST_MIB} MiB for each policy")


if __name__ == "__main__":
    main()
