"""What the outbox costs: accepts a second, and a daemon with a million deliveries pending.

    scripts/bench outbox [--rounds 5] [--seconds 2] [--pending 1000000] [--endpoints 100]

The store is made under TMPDIR, which should be on the disk of interest. The loads take turns, and
each figure is the median of its rounds. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from statistics import median

from harness import program, reserve_port, scope, spawn, temporary_directory
from harness.backlog import multiply_backlog
from harness.store import ASYNC, Durable, with_outbox
from rig import PROXY_CORE, Load, Origin, apply_load, pin

BODY = "x" * 256
POST = f'wrk.method = "POST"; wrk.body = "{BODY}"; wrk.headers["Content-Type"] = "text/plain"\n'
PLAIN = Load(script=POST)
STORED = Load(script=POST + 'wrk.headers["Prefer"] = "respond-async"')
SHIPPED = {"mode": "on-request", "base": None, "max": None}


def report(what: str, figure: str, target: str = "", met: bool = True) -> bool:
    print(f"| {what} | {figure} | {target}{'' if met else ': MISSED'} |", flush=True)
    return met


def spread(figures: list[float]) -> str:
    return f"{median(figures):,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"


def start_daemon(origin: Origin) -> Durable:
    """Its mapped listener leads to the origin. `Prefer` puts a request in the outbox."""
    proxy = with_outbox(f"http://127.0.0.1:{origin.port}", SHIPPED, store={"max_size": "8GiB"})
    pin(proxy.process.pid, PROXY_CORE)
    return proxy


def synced_inserts_a_second(seconds: int) -> float:
    """One transaction for each body, in the store's journal mode, with no HTTP and no index."""
    with scope():
        path = temporary_directory() / "plain.db"
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE requests (body)"
            )
            count, started = 0, time.monotonic()
            while (elapsed := time.monotonic() - started) < seconds:
                count += db.execute("INSERT INTO requests VALUES (?)", [BODY]).rowcount
    return count / elapsed


def measure_accepts(origin: Origin, rounds: int, seconds: int) -> bool:
    """The target is for accepting alone, since an insert delivers nothing either."""
    inserts, proxied, accepted, delivering = [], [], [], []
    for _ in range(rounds):
        inserts.append(synced_inserts_a_second(seconds))
        with scope():
            proxy = start_daemon(origin)
            proxied.append(apply_load(proxy.port, PLAIN, seconds).rate)
            delivering.append(apply_load(proxy.port, STORED, seconds).rate)
            assert proxy.reload(app={"url": f"http://127.0.0.1:{reserve_port()}"})
            accepted.append(apply_load(proxy.port, STORED, seconds).rate)
    wanted = min(10 * median(inserts), median(proxied) / 2)
    report("Synced SQLite inserts a second", spread(inserts))
    report("Requests proxied a second, 64 clients", spread(proxied))
    met = median(accepted) >= wanted
    report("Accepts a second, 64 clients", spread(accepted), f"{wanted:,.0f} or more", met)
    report("The same, while that core also delivers", spread(delivering))
    return met


def start_with_backlog(origin: Origin, pending: int, endpoints: int) -> Durable:
    """The deliveries are for a host that refuses connections, so all of them are due."""
    proxy = start_daemon(origin)
    absent = f"http://127.0.0.1:{reserve_port()}"
    assert proxy.reload(upstreams={"hooks": {"url": absent, "outbox": {"mode": "always"}}})
    for number in range(endpoints):
        proxy.submit(f"{absent}/hooks/{number}", body=BODY.encode())
    with proxy.down(signal.SIGTERM):
        multiply_backlog(proxy.store_path, pending)
        os.sync()
    return proxy


def measure_start(proxy: Durable, rounds: int) -> bool:
    """From SIGKILL's end to the first 202, with none of the file in the kernel's cache."""
    times = []
    for _ in range(rounds):
        with proxy.down():
            with proxy.store_path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            started = time.monotonic()
        proxy.submit(headers=ASYNC)
        times.append((time.monotonic() - started) * 1000)
    return report("Start to the first 202, ms", spread(times), "under 1,000", median(times) < 1000)


def measure_latency(empty: Durable, full: Durable, rounds: int, seconds: int) -> bool:
    """The daemon that is not being measured is stopped, so that it cannot slow the other."""
    p99: dict[Durable, list[float]] = {empty: [], full: []}
    for measured, other in [(empty, full), (full, empty)] * rounds:
        pin(measured.process.pid, PROXY_CORE)
        other.process.send_signal(signal.SIGSTOP)
        try:
            p99[measured].append(apply_load(measured.port, PLAIN, seconds).p99_us)
        finally:
            other.process.send_signal(signal.SIGCONT)
    limit = 1.1 * median(p99[empty])
    report("Live p99 with none pending, µs", spread(p99[empty]))
    met = median(p99[full]) <= limit
    return report("Live p99 with the backlog, µs", spread(p99[full]), f"{limit:,.0f} or less", met)


def measure_listing(proxy: Durable, pending: int) -> None:
    started = time.monotonic()
    argv = [program(), "outbox", "list", "--state", "pending", "--control", proxy.control]
    listing = spawn(argv, stdout=subprocess.PIPE)
    counter = spawn(["wc", "-l"], stdin=listing.stdout, stdout=subprocess.PIPE)
    waits = []
    while counter.poll() is None:
        asked = time.monotonic()
        proxy.submit(headers=ASYNC)
        waits.append((time.monotonic() - asked) * 1000)
        time.sleep(0.05)
    assert listing.wait() == 0 and int(counter.communicate()[0]) > pending
    report("`retryd outbox list`, s", f"{time.monotonic() - started:.1f}")
    report("One accept meanwhile, ms", spread(waits))


def measure_drain(origin: Origin, proxy: Durable, rounds: int, seconds: int) -> None:
    """The absent host comes back, and its backlog shares the daemon's core with live requests."""

    def pending() -> int:
        return sum(row["pending"] for row in json.loads(proxy.outbox("endpoints", "--json")))

    assert proxy.reload(upstreams={"hooks": {"url": f"http://127.0.0.1:{origin.port}"}})
    for row in json.loads(proxy.outbox("endpoints", "--json")):
        proxy.outbox("enable", row["url"])
    before, started = pending(), time.monotonic()
    p99 = [apply_load(proxy.port, PLAIN, seconds).p99_us for _ in range(rounds)]
    rate = (before - pending()) / (time.monotonic() - started)
    report("Live p99 while the backlog drains, µs", spread(p99))
    report("Deliveries a second meanwhile", f"{rate:,.0f}")


def measure_backlog(
    origin: Origin, pending: int, endpoints: int, rounds: int, seconds: int
) -> bool:
    full = start_with_backlog(origin, pending, endpoints)
    report(f"The file with {pending:,} pending, MiB", f"{full.store_path.stat().st_size >> 20:,}")
    quick = measure_start(full, rounds)
    unharmed = measure_latency(start_daemon(origin), full, 10 * rounds, max(seconds // 2, 1))
    measure_listing(full, pending)
    measure_drain(origin, full, rounds, seconds)
    peak = full.memory_kib("VmHWM") / 1024
    small = report("Peak memory over all that, MiB", f"{peak:.1f}", "under 50", peak < 50)
    return quick and unharmed and small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="for each load in each round")
    parser.add_argument("--pending", type=int, default=1_000_000)
    parser.add_argument("--endpoints", type=int, default=100, help="that share the backlog")
    options = parser.parse_args()
    print("| Measure | Median (least to most) | Target |\n|---|---|---|")
    with scope():
        origin = Origin()
        fast = measure_accepts(origin, options.rounds, options.seconds)
        light = measure_backlog(
            origin, options.pending, options.endpoints, options.rounds, options.seconds
        )
    return 0 if fast and light else 1


if __name__ == "__main__":
    sys.exit(main())
