"""Where do retryd's defaults do worse than a direct connection, or miss a trouble's goal?

Each case runs in retryd-sim, through one sidecar, at each rate and latency. Patience and durations
grow with the latency, and at low rates, so that each run has enough requests to judge.
"""

import argparse
import json
import math
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import run

RATES = [2, 20, 200, 5000]
LATENCIES = [0.001, 0.05, 1, 60]
MOST_REQUESTS = 250_000  # a run with more is left out
ENOUGH_REQUESTS = 10_000  # a run with fewer is repeated with other seeds, up to MOST_SEEDS
MOST_SEEDS = 3
SLOWEST_FAILURE = 0.1  # seconds: an upstream that takes long to answer still refuses quickly
TOLERANCE = 1  # percentage points
CLIENT_FIGURES = ["success_pct", "trouble_success_pct", "bystander_success_pct"]
Row = dict[str, float]


@dataclass(frozen=True)
class Point:
    rate: int
    latency: float

    def __str__(self) -> str:
        return f"{self.rate}/s {self.latency:g}s"

    def unit(self) -> float:
        """What stands for one second: a client waits 2 or 5 of these."""
        return max(1, 2 * self.latency, 4 / self.rate)


@dataclass(frozen=True)
class Case:
    """In `flags`, a number that ends in u is in units, L in latencies, R in rates, and N in
    the requests of one unit."""

    name: str
    flags: str
    goals: str = ""  # such as "success_pct>=99 trouble_load<=1.2"; recovery_ms is in units
    trouble: float = 20  # how long it lasts, after a healthy start
    after: float = 0
    before: float = 5

    def duration(self, point: Point) -> float:
        return (self.before + self.trouble + self.after) * point.unit()

    def arguments(self, point: Point, arrivals: str) -> list[str]:
        times = {"u": point.unit(), "L": point.latency}
        amounts = {"R": point.rate, "N": point.rate * point.unit()}
        scenario, *flags = self.flags.split()
        usual = (
            f"--sidecars 1 --rate 1R --latency 1L --client-timeout 5u --capacity 1000R"
            f" --arrivals {arrivals} --failure-latency {min(point.latency, SLOWEST_FAILURE)}s"
            f" --duration {math.ceil(self.duration(point))}s"
            f" --trouble-at {self.before}u --trouble-for {self.trouble}u"
        )

        def scaled(word: str) -> str:
            if word[0].isdigit() and word[-1] in amounts:
                return f"{float(word[:-1]) * amounts[word[-1]]:.10g}"
            if word[0].isdigit() and word[-1] in times:
                return f"{math.ceil(1000 * float(word[:-1]) * times[word[-1]])}ms"
            return word

        return [scenario, *map(scaled, usual.split() + flags)]


# An upstream this full would queue for seconds at the lowest rates, were arrivals not even.
STALL = "overload --client-timeout 2u --capacity 1.07R --arrivals even"
SATURATED = "saturation --client-timeout 2u"
LIMITED = "rate-limit --client-timeout 25u"
BATCH = "success_pct>=99.9 amplification<=1.4"
REPLICA = "bad-replica --method POST"
SLOWED = "slowdown --slow-by 3u --client-timeout 10u --impatient-timeout 1u"
USED_WELL = "goodput_pct>=85"
UNHARMED = "trouble_success_pct>=99.9"
SPARED = "bystander_success_pct>=99"
POLLS = "--bystanders 30% --bystander-latency 4u"

CASES = [
    Case("flaky 5%", "flaky --failure-rate 5%", UNHARMED),
    Case("flaky 20%", "flaky", UNHARMED + " trouble_load<=1.32"),
    Case("flaky 30%", "flaky --failure-rate 30%"),
    Case("flaky 50%", "flaky --failure-rate 50%"),
    Case("flaky 50%, POSTs", "flaky --failure-rate 50% --method POST"),
    Case("flaky 20%, from cold", "flaky --method POST", before=0),
    Case("flaky 70%", "flaky --failure-rate 70%"),
    Case("restart", "restart --trouble-for 2s", "success_pct>=99.9", 2, 5),
    Case("outage", "outage", "trouble_load<=0.04 recovery_ms<=1000", 15, 10),
    Case("outage, wide", "outage --routes 1000 --callers 1000", "recovery_ms<=1000", 15, 10),
    Case("stall", STALL, "recovery_ms<=5000", 5, 15),
    Case("stall, roomy", STALL + " --capacity 3R", "recovery_ms<=5000", 5, 15),
    Case("stall, long", STALL + " --capacity 1.5R", "recovery_ms<=5000", 40, 15),
    Case("overload", SATURATED, USED_WELL, 30),
    Case("overload, 10x", SATURATED + " --demand 10", USED_WELL, 60),
    Case("overload, health route", SATURATED + " --bystanders 10%", f"{USED_WELL} {SPARED}", 30),
    Case("overload, long polls", f"{SATURATED} {POLLS} --bystander-timeout 30u", USED_WELL, 30),
    Case("overload, jittered patience", SATURATED + " --timeout-spread 50%", USED_WELL, 30),
    Case(
        "overload, mixed patience",
        "saturation --impatient 50% --impatient-timeout 1u",
        USED_WELL,
        40,
    ),
    Case("overload, sparse routes", SATURATED + " --routes 1000", USED_WELL, 30),
    Case("overload, few workers", SATURATED + " --workers 1N", USED_WELL, 30),
    Case("overload, many workers", SATURATED + " --workers 4N", USED_WELL, 30),
    Case("shedding", "shedding", "goodput_pct>=95 trouble_load<=1.2"),
    Case("shedding, 3x", "shedding --demand 3", "goodput_pct>=95"),
    Case("shedding, 10x", "shedding --demand 10", "goodput_pct>=95"),
    Case("rate limit, window", LIMITED, BATCH, 6, before=0),
    Case("rate limit, bucket", LIMITED + " --limit bucket", BATCH, 6, before=0),
    Case("rate limit, even", LIMITED + " --limit even", BATCH, 6, before=0),
    Case("rate limit, impatient", "rate-limit --client-timeout 2u", USED_WELL, 40),
    Case("rate limit, impatient, bucket", "rate-limit --client-timeout 2u --limit bucket", "", 40),
    Case("rate limit, impatient, even", "rate-limit --client-timeout 2u --limit even", "", 40),
    Case("rate limit, slow 429s", "rate-limit --client-timeout 2u --failure-latency 1L", "", 40),
    Case("bad replica", REPLICA, "trouble_success_pct>=99", 10, 10),
    Case("bad replica, slow 503s", REPLICA + " --failure-latency 1L", "trouble_success_pct>=97"),
    Case("bad replica, two", REPLICA + " --bad-replicas 2", "trouble_success_pct>=98"),
    Case("bad replica, half", REPLICA + " --failure-rate 50%", "trouble_success_pct>=97"),
    Case("bad replica, a fifth", REPLICA + " --failure-rate 20%"),
    Case("bad replica, a twentieth", REPLICA + " --failure-rate 5%"),
    Case("frozen replica", "slow-replica --slow-by 7u", "trouble_success_pct>=97"),
    Case("slow replica", "slow-replica --slow-by 2u", "prompt_pct>=97"),
    Case("bad route, 90%", "bad-route", SPARED),
    Case("bad route, 5%", "bad-route --bystanders 95%", SPARED),
    Case("bad route, many callers", "bad-route --callers 1000", SPARED),
    Case("bad route, a thousand", "bad-route --routes 1000", SPARED),
    Case("bad route, 1000 of 2000", "bad-route --routes 1000 --bystander-kinds 1000", SPARED),
    Case("bad caller, a thousand", "bad-route --bystanders-by caller --callers 1000", SPARED),
    Case("bad caller, 90%", "bad-route --bystanders-by caller", SPARED),
    Case("bad caller, 5%", "bad-route --bystanders-by caller --bystanders 95%", SPARED),
    Case("bad caller, many routes", "bad-route --bystanders-by caller --routes 1000", SPARED),
    Case("slowdown", SLOWED, UNHARMED),
    Case("slowdown, 30% impatient", SLOWED + " --impatient 30%", UNHARMED),
    Case("slowdown, 90% impatient", SLOWED + " --impatient 90%", UNHARMED),
    Case("slowdown, 99% impatient", SLOWED + " --impatient 99%", UNHARMED),
    Case("fickle", f"fickle --impatient-timeout 0.33L {POLLS} --bystander-timeout 2u", UNHARMED),
]


def simulate(case: Case, point: Point, arrivals: str, row: str) -> Row:
    """Means over the seeds. A figure that any run lacks, such as a recovery, is infinite."""
    seeds = min(MOST_SEEDS, math.ceil(ENOUGH_REQUESTS / point.rate / case.duration(point)))
    flags = [*case.arguments(point, arrivals), "--only", row, "--json"]
    results = [run(*flags, "--seed", seed, name="retryd-sim", check=True) for seed in range(seeds)]
    rows = [json.loads(result.stdout)[0] for result in results]
    return {
        key: statistics.mean(math.inf if each[key] is None else each[key] for each in rows)
        for key in rows[0]
        if key != "policy"
    }


def losses(ours: Row, direct: Row) -> Iterator[str]:
    """Only the worst, since the figures overlap."""
    figure = max(CLIENT_FIGURES, key=lambda key: direct[key] < math.inf and direct[key] - ours[key])
    if direct[figure] - ours[figure] > TOLERANCE:
        yield f"LOSES {figure} {ours[figure]:.1f}, direct {direct[figure]:.1f}"


def misses(case: Case, point: Point, ours: Row, direct: Row) -> Iterator[str]:
    for goal in case.goals.split():
        at_least = ">=" in goal
        figure, limit = goal.split(">=" if at_least else "<=")
        bound = float(limit) * (point.unit() if figure == "recovery_ms" else 1)
        if ours[figure] < bound if at_least else ours[figure] > bound:
            beside = f"goal {bound:g}, direct {direct[figure]:.4g}"
            yield f"misses {figure} {ours[figure]:.4g} ({beside})"


def judge(case: Case, point: Point, arrivals: str) -> list[str]:
    ours, direct = (simulate(case, point, arrivals, row) for row in ("defaults", "no retries"))
    return [*losses(ours, direct), *misses(case, point, ours, direct)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose name starts with one")
    parser.add_argument("--arrivals", choices=["even", "poisson"], default="poisson")
    parser.add_argument("--rates", type=int, nargs="+", default=RATES)
    parser.add_argument("--latencies", type=float, nargs="+", default=LATENCIES)
    options = parser.parse_args()
    points = [Point(rate, latency) for rate in options.rates for latency in options.latencies]
    runs = [
        (case, point)
        for case in CASES
        for point in points
        if case.name.startswith(tuple(options.names) or "")
        and point.rate * case.duration(point) <= MOST_REQUESTS
    ]
    lost = missed = 0
    with ThreadPoolExecutor(2) as pool:
        verdicts = pool.map(lambda each: judge(each[0], each[1], options.arrivals), runs)
        for (case, point), findings in zip(runs, verdicts):
            lost += any(finding.startswith("LOSES") for finding in findings)
            missed += any(finding.startswith("misses") for finding in findings)
            if findings:
                print(f"{case.name:30}{point!s:15}", "; ".join(findings), flush=True)
    print(f"\n{len(runs)} runs: retryd loses {lost}, and misses a goal in {missed}")


if __name__ == "__main__":
    main()
