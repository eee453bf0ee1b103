"""What hedging buys when 2% of attempts are slow by a second, and what it costs."""

import sys
from functools import partial

from simulated import Simulated, simulate
from trouble import play_all, print_table, start_retryd

SLOW_TAIL = Simulated(
    kind="flaky", rate=200, duration=30, begin=0, end=30, latency=0.02, spread=0.5, slow_rate=0.02
)
POLICIES = ["defaults", "hedged"]
LEAST_GAIN = 5
MOST_LOAD = 1.1


def main() -> None:
    runs = [(SLOW_TAIL, partial(start_retryd, policy)) for policy in POLICIES]
    plain, hedged = play_all(runs, jobs=len(runs))
    rows = []
    for policy, record in zip(POLICIES, (plain, hedged)):
        latencies = [f"{1000 * record.percentile(percent):.0f} ms" for percent in (50, 99)]
        predicted = simulate(SLOW_TAIL, policy)
        simulated = f"{predicted['p99_latency_ms']:.0f} ms, {predicted['trouble_load']:.3f}x"
        rows.append([policy, *latencies, f"{record.load():.3f}x", simulated])
    print_table(["Config", "p50", "p99", "Load", "Simulated p99, load"], rows)

    gain = plain.percentile(99) / hedged.percentile(99)
    print(f"\np99 is {gain:.1f} times lower, for {hedged.load() - 1:.1%} more attempts")
    if gain < LEAST_GAIN or hedged.load() > MOST_LOAD:
        sys.exit(f"the target is {LEAST_GAIN} times, for at most {MOST_LOAD - 1:.0%}")


if __name__ == "__main__":
    main()
