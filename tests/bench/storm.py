"""Twelve kinds of trouble, met directly and through retryd, HAProxy and nginx.

retryd has its defaults, and each peer one configuration for all twelve. docs/storms.md has the
method and the results.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypedDict

import peers
from catalog import TROUBLES
from trouble import Record, Starter, play_all, print_table, share, start_retryd

from harness import program, run

# The peers' settings are those that met the most goals. Marking a lone server down would also
# shut out one that is only flaky or has just restarted, so only replicas are marked.
HAPROXY = """
timeout connect 1s
timeout server 30s
balance leastconn
retries 5
retry-on conn-failure empty-response 503
option redispatch 1
http-request disable-l7-retry if METH_POST
"""
HAPROXY_REPLICA = "check inter 1s rise 1 observe layer7 error-limit 5 on-error mark-down"
NGINX = "proxy_next_upstream error timeout http_503;"
NGINX_REPLICA = "max_fails=5 fail_timeout=2s"
NGINX_TRIES = 6

PLOTTED = "outage", "overload"
STEPS_PER_SECOND = 4  # in a plot


def start_haproxy(replicas: list[int]) -> list[int]:
    return [peers.haproxy(replicas, HAPROXY, HAPROXY_REPLICA if len(replicas) > 1 else "").port]


def start_nginx(replicas: list[int]) -> list[int]:
    server, copies = (NGINX_REPLICA, 1) if len(replicas) > 1 else ("max_fails=0", NGINX_TRIES)
    return [peers.nginx(replicas, NGINX, server, copies, balance="least_conn;").port]


# Each column's heading, and how to start it. Direct clients take the replicas in turn.
PROXIES: dict[str, tuple[str, Starter]] = {
    "retryd": ("retryd", partial(start_retryd, "defaults")),
    "direct": ("Direct", list),
    "haproxy": ("HAProxy", start_haproxy),
    "nginx": ("nginx", start_nginx),
}


class Run(TypedDict):
    """What is kept of a run."""

    version: str
    figures: list[float]  # one for each goal
    successes: list[float]  # percent of requests, step by step
    attempts: list[float]  # a second, step by step


Row = dict[str, list[Run]]  # by proxy
Results = dict[str, Row]  # by trouble


def version(proxy: str) -> str:
    if proxy == "retryd":
        return run("--version", check=True).stdout.strip()
    return "" if proxy == "direct" else peers.version(proxy)


def summarize(name: str, proxy: str, record: Record) -> Run:
    steps = range(record.trouble.duration * STEPS_PER_SECOND)
    edges = [step * record.trouble.rate // STEPS_PER_SECOND for step in range(len(steps) + 1)]
    arrivals = Counter(int(attempt.at * STEPS_PER_SECOND) for attempt in record.attempts)
    return Run(
        version=version(proxy),
        figures=TROUBLES[name].score(record),
        successes=[100 * share(record.calls[edges[step] : edges[step + 1]]) for step in steps],
        attempts=[arrivals[step] * STEPS_PER_SECOND for step in steps],
    )


def measure(options: argparse.Namespace, results: Results) -> None:
    """Replaces each chosen cell as its runs end, and saves, so that a stop loses little."""
    # In this order the few troubles that take much CPU are spread out.
    cells = [(name, proxy) for proxy in options.proxies for name in options.troubles]
    plays = [
        (TROUBLES[name], PROXIES[proxy][1]) for name, proxy in cells for _ in range(options.runs)
    ]
    records = play_all(plays, options.jobs)
    for name, proxy in cells:
        runs = [summarize(name, proxy, next(records)) for _ in range(options.runs)]
        results.setdefault(name, {})[proxy] = runs
        print(f"{name}, {proxy}: {format_cell(name, runs)}", file=sys.stderr)
        if options.results:
            options.results.write_text(json.dumps(results))


def medians(runs: list[Run]) -> list[float]:
    return [statistics.median(values) for values in zip(*(each["figures"] for each in runs))]


def meets_goals(name: str, runs: list[Run]) -> bool:
    return all(goal.is_met(value) for goal, value in zip(TROUBLES[name].goals, medians(runs)))


def format_cell(name: str, runs: list[Run]) -> str:
    text = ", ".join(goal.format(value) for goal, value in zip(TROUBLES[name].goals, medians(runs)))
    return f"**{text}**" if meets_goals(name, runs) else text


def report(results: Results) -> None:
    rows = {name: results[name] for name in TROUBLES if name in results}
    proxies = [proxy for proxy in PROXIES if any(proxy in row for row in rows.values())]
    cells = [runs for row in rows.values() for runs in row.values()]
    versions = sorted({each["version"] for runs in cells for each in runs} - {""})
    counts = " or ".join(map(str, sorted(set(map(len, cells)))))
    print(*versions, f"runs for each median: {counts}", "bold meets the goal\n", sep="; ")

    table = [
        [name.capitalize().replace("-", " "), ", ".join(map(str, TROUBLES[name].goals))]
        + [format_cell(name, row[proxy]) if proxy in row else "" for proxy in proxies]
        for name, row in rows.items()
    ]
    table.append(["Goals met", ""])
    for proxy in proxies:
        met = [meets_goals(name, row[proxy]) for name, row in rows.items() if proxy in row]
        table[-1].append(f"{sum(met)} of {len(met)}")
    print_table(["Trouble", "Goal", *(PROXIES[proxy][0] for proxy in proxies)], table)


def plot(name: str, row: Row, path: Path) -> None:
    """Draws each proxy's run with the median success."""
    trouble, proxies = TROUBLES[name], [proxy for proxy in PROXIES if proxy in row]
    ranked = [sorted(row[proxy], key=lambda each: sum(each["successes"])) for proxy in proxies]
    typical = [runs[len(runs) // 2] for runs in ranked]
    successes = [each["successes"] for each in typical]
    attempts = [each["attempts"] for each in typical]
    end = min(trouble.end, trouble.duration)
    chart = {
        "title": f"Real proxies in an {name}",
        "subtitle": f"{trouble.rate} requests/s; trouble from {trouble.begin} s to {end} s",
        "x_label": "time (s)",
        "band": ["trouble", trouble.begin, end],
        "x": [(step + 0.5) / STEPS_PER_SECOND for step in range(len(successes[0]))],
        "names": [PROXIES[proxy][0] for proxy in proxies],
        "panels": [
            {"title": "Requests that succeed", "y_label": "% of requests", "y": successes},
            {"title": "Load on the upstream", "y_label": "attempts per second", "y": attempts},
        ],
    }
    draw = program("tests/bench/draw")
    subprocess.run([draw, path], input=json.dumps(chart), text=True, check=True)


def some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose among {','.join(known)}")
        return text.split(",")

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, known in ("--troubles", list(TROUBLES)), ("--proxies", list(PROXIES)):
        parser.add_argument(
            flag,
            type=some_of(known),
            default=known,
            metavar="A,B",
            help=f"among {', '.join(known)}",
        )
    parser.add_argument("--runs", type=int, default=3, help="to take the median of; 0 only reports")
    parser.add_argument("--jobs", type=int, default=8, help="runs to play at once")
    parser.add_argument(
        "--results",
        type=Path,
        metavar="FILE",
        help="keeps the results; those not measured again stay in the table",
    )
    parser.add_argument("--plots", type=Path, metavar="DIRECTORY", help="where to draw the plots")
    options = parser.parse_args()
    if options.runs < 0 or options.jobs < 1:
        parser.error("--runs must be 0 or more, and --jobs 1 or more")
    return options


def main() -> None:
    options = parse_options()
    results: Results = {}
    if options.results and options.results.exists():
        results = json.loads(options.results.read_text())
    if options.runs > 0:
        measure(options, results)
    if not results:
        sys.exit("there is nothing to report: --runs 0 needs the --results of an earlier run")
    report(results)
    for name in PLOTTED:
        if options.plots and name in results:
            plot(name, results[name], options.plots / f"storm-{name}.svg")


if __name__ == "__main__":
    main()
