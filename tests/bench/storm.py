"""Four kinds of trouble, reached directly and through retryd, HAProxy and nginx.

Each proxy keeps one configuration for all four. docs/storms.md has the method and the results.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import peers
from trouble import Record, Starter, Trouble, play_all, print_table, start_nothing, start_retryd

from harness import program

TROUBLES = [
    Trouble("flaky", rate=200, duration=20, begin=0, end=20, failure_rate=0.2),
    Trouble("restart", rate=200, duration=6, begin=1, end=3),
    Trouble("outage", rate=200, duration=16, begin=1, end=7, failure_rate=1),
    Trouble("overload", rate=280, duration=16, begin=1, end=6, capacity=300),
]

HAPROXY_RETRYING = """
timeout server 1s
retries 5
retry-on all-retryable-errors
"""

# The stick table makes a circuit breaker. A health check would make one too, but it also marks a
# restarting server down, and then requests fail that a retry would have saved.
HAPROXY_TUNED = """
timeout server 1s
timeout queue 3s
retries 4
retry-on conn-failure empty-response 503
default-server maxconn 16
stick-table type integer size 1 expire 10s store http_fail_rate(1s)
http-request track-sc0 int(1)
http-request deny deny_status 503 if { sc0_http_fail_rate gt 2 }
"""

NGINX_RETRYING = "proxy_read_timeout 1s; proxy_next_upstream error timeout http_503;"

# max_fails would lighten an outage, but it also shuts out a flaky or a restarted upstream.
NGINX_TUNED = "proxy_read_timeout 1s; proxy_next_upstream error http_503;"

STEPS_PER_SECOND = 4  # in a plot


def start_haproxy(options: str, upstream: int) -> int:
    return peers.haproxy(upstream, options).port


def start_nginx(options: str, server: str, tries: int, upstream: int) -> int:
    return peers.nginx(upstream, options, server, tries).port


CONTENDERS: dict[str, Starter] = {
    "direct": start_nothing,
    "retryd, defaults": partial(start_retryd, "defaults"),
    "retryd, tuned": partial(start_retryd, "tuned"),
    "HAProxy, retrying": partial(start_haproxy, HAPROXY_RETRYING),
    "HAProxy, tuned": partial(start_haproxy, HAPROXY_TUNED),
    "nginx, retrying": partial(start_nginx, NGINX_RETRYING, "max_fails=0", 6),
    "nginx, tuned": partial(start_nginx, NGINX_TUNED, "max_fails=0 max_conns=4", 4),
}

Results = dict[str, list[Record]]  # one trouble's runs, by contender


def measure(trouble: Trouble, runs: int, jobs: int) -> Results:
    print(f"playing {trouble.kind}", file=sys.stderr)
    names = list(CONTENDERS) * runs
    results = defaultdict(list)
    for name, record in zip(names, play_all([(trouble, CONTENDERS[n]) for n in names], jobs)):
        results[name].append(record)
    return results


def summarize(records: list[Record]) -> str:
    kind = records[0].trouble.kind
    success = statistics.median(record.success_pct for record in records)
    load = statistics.median(record.load for record in records)
    recovery = statistics.median(record.recovery for record in records)
    if kind == "flaky":
        return f"{success:.1f}% at {load:.2f}x"
    if kind == "restart":
        return f"{success:.1f}%"
    return f"{load:.2f}x, " + (f"{recovery:.1f} s" if math.isfinite(recovery) else "never")


def timeline(record: Record) -> tuple[list[float], list[float]]:
    """The share of requests that succeed, and attempts a second, step by step."""
    per_step = record.trouble.rate // STEPS_PER_SECOND
    successes, attempts = [], []
    for step in range(record.trouble.duration * STEPS_PER_SECOND):
        latencies = record.latencies[step * per_step : (step + 1) * per_step]
        successes.append(100.0 * statistics.mean(map(math.isfinite, latencies)))
        arrived = sum(int(moment * STEPS_PER_SECOND) == step for moment in record.arrivals)
        attempts.append(float(arrived * STEPS_PER_SECOND))
    return successes, attempts


def plot(trouble: Trouble, results: Results, path: Path) -> None:
    """Draws each contender's run with the median recovery."""
    typical = [sorted(runs, key=lambda r: r.recovery)[len(runs) // 2] for runs in results.values()]
    successes, attempts = zip(*map(timeline, typical))
    chart = {
        "title": f"Real proxies in an {trouble.kind}",
        "subtitle": f"{trouble.rate} requests/s; trouble from {trouble.begin} s to {trouble.end} s",
        "x_label": "time (s)",
        "band": ["trouble", trouble.begin, trouble.end],
        "x": [(step + 0.5) / STEPS_PER_SECOND for step in range(len(successes[0]))],
        "names": list(results),
        "panels": [
            {"title": "Requests that succeed", "y_label": "% of requests", "y": successes},
            {"title": "Load on the upstream", "y_label": "attempts per second", "y": attempts},
        ],
    }
    draw = program("tests/bench/draw")
    subprocess.run([draw, path], input=json.dumps(chart), text=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="to take the median of")
    parser.add_argument("--jobs", type=int, default=4, help="runs to play at once")
    parser.add_argument("--plots", type=Path, metavar="DIRECTORY", help="where to draw the plots")
    options = parser.parse_args()

    columns = []
    for trouble in TROUBLES:
        results = measure(trouble, options.runs, options.jobs)
        columns.append([summarize(records) for records in results.values()])
        if options.plots and trouble.kind in ("outage", "overload"):
            plot(trouble, results, options.plots / f"storm-{trouble.kind}.svg")
    print(f"{peers.version('haproxy')}; {peers.version('nginx')}; medians of {options.runs} runs\n")
    headings = ["Flaky: success, load", "Restart: success", "Outage: load, back in"]
    print_table(["", *headings, "Overload: load, back in"], zip(CONTENDERS, *columns))


if __name__ == "__main__":
    main()
