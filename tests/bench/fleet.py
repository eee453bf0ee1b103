"""Many retryd processes in front of one failing upstream, with and without the fleet budget.

Each sidecar has the default budget and retry count. Its breaker is off, so that only the budget
holds retries back. The upstream counts retries by their Retryd-Retry header. The exit status is 1
if the fleet's retries pass the bound.
"""

import argparse
import asyncio
import contextlib
import os
import random
import re
import resource
import sys
import time
from dataclasses import dataclass

from harness import Redis, Retryd, reply, request, reserve_port, scope, wait_until

BURST, RATIO, MIN_PER_SECOND = 100, 0.1, 1
FAILING = 0.9  # the share of attempts that get a 503
OK, BUSY, GET = reply(200), reply(503), request()


@dataclass
class Traffic:
    """What the upstream saw."""

    seconds: float = 0
    requests: int = 0
    retries: int = 0
    successes: int = 0

    @property
    def bound(self) -> int:
        return int(BURST + RATIO * self.successes + MIN_PER_SECOND * self.seconds)


@dataclass
class RedisUse:
    """Totals since the server started."""

    calls: int
    commands: int  # with those that the script runs
    cpu_seconds: float


def redis_use(redis: Redis) -> RedisUse:
    info = redis.command("INFO", "all")

    def total(pattern: str) -> float:
        return sum(map(float, re.findall(pattern + r"([\d.]+)", info)))

    return RedisUse(
        calls=int(total("cmdstat_eval(?:sha)?:calls=")),
        commands=int(total("total_commands_processed:")),
        cpu_seconds=total("used_cpu_(?:sys|user):"),
    )


class Fleet:
    """The sidecars, a client for each, and the upstream behind them."""

    def __init__(self, options: argparse.Namespace, redis: Redis | None) -> None:
        self.options = options
        self.port = reserve_port()
        self.dice = random.Random(1)
        self.sidecars = [
            Retryd(
                f"http://127.0.0.1:{self.port}",
                fleet=redis and {"redis": redis.url},
                budget={"burst": BURST, "ratio": RATIO, "min_per_second": MIN_PER_SECOND},
                breaker={"enabled": False},
                timeouts={"pool_idle": "1h"},
                log={"level": "warn"},
            )
            for _ in range(options.sidecars)
        ]

    def wait_for(self, connected: bool) -> None:
        wanted = {"connected": connected, "size": len(self.sidecars)}
        for sidecar in self.sidecars:
            wait_until(lambda: sidecar.status()["fleet"] == wanted, f"the fleet to be {wanted}")

    def fallbacks(self) -> int:
        return sum(len(sidecar.log_lines("fleet fallback")) for sidecar in self.sidecars)

    def run(self, failing: float, rate: float) -> Traffic:
        self.traffic, self.failing = Traffic(), failing
        began = time.monotonic()
        asyncio.run(self._run(rate))
        self.traffic.seconds = time.monotonic() - began
        return self.traffic

    async def _run(self, rate: float) -> None:
        async with await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=4096):
            clients = [self._ask(sidecar.port, rate) for sidecar in self.sidecars]
            everything = asyncio.gather(asyncio.sleep(self.options.seconds), *clients)
            await asyncio.wait_for(everything, 10 * self.options.seconds)

    async def _ask(self, port: int, rate: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        began, phase = time.monotonic(), self.dice.random()
        for number in range(int(rate * self.options.seconds)):
            await asyncio.sleep(began + (number + phase) / rate - time.monotonic())
            writer.write(GET)
            head = await reader.readuntil(b"\r\n\r\n")
            assert b"Scripted" in head, f"a reply that is not the upstream's: {head!r}"
        writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ended = contextlib.suppress(OSError, EOFError, asyncio.CancelledError)
        with ended, contextlib.closing(writer):
            while True:
                is_retry = b"retryd-retry:" in (await reader.readuntil(b"\r\n\r\n")).lower()
                succeeds = self.dice.random() >= self.failing
                self.traffic.requests += not is_retry
                self.traffic.retries += is_retry
                self.traffic.successes += succeeds
                writer.write(OK if succeeds else BUSY)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(name: str, fleet: Fleet, redis: Redis | None, failing: float, rate: float) -> Traffic:
    before = redis and redis_use(redis)
    traffic = fleet.run(failing, rate)
    load = ["-"] * 3
    if redis and before:
        after = redis_use(redis)
        load = [
            f"{(after.calls - before.calls) / traffic.seconds:,.0f}",
            f"{(after.commands - before.commands) / traffic.seconds:,.0f}",
            f"{(after.cpu_seconds - before.cpu_seconds) / traffic.seconds:.1%}",
        ]
    counts = traffic.requests, traffic.successes, traffic.retries, traffic.bound
    print_row(name, *(f"{count:,}" for count in counts), *load)
    return traffic


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sidecars", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=10, help="of each row")
    parser.add_argument("--rate", type=float, default=2, help="requests a second to each sidecar")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"{options.sidecars} sidecars on {os.cpu_count()} cores, {options.seconds:g} s a row\n")
    columns = "Run,Requests,Successes,Retries,Bound,Script calls/s,Commands/s,Redis CPU".split(",")
    print_row(*columns)
    print_row("---", *["--:"] * (len(columns) - 1))
    with scope():
        measure("No fleet, failing", Fleet(options, None), None, FAILING, options.rate)
    with scope():
        redis = Redis()
        fleet = Fleet(options, redis)
        fleet.wait_for(connected=True)
        measure("Fleet, idle", fleet, redis, 0, 0)
        measure("Fleet, healthy", fleet, redis, 0, options.rate)
        runs = [measure("Fleet, failing", fleet, redis, FAILING, options.rate)]
        busy_rate = 5 * options.rate
        runs.append(measure("Fleet, failing, 5x traffic", fleet, redis, FAILING, busy_rate))
        fallbacks = fleet.fallbacks()
        redis.kill()
        fleet.wait_for(connected=False)
        runs.append(measure("Fleet, failing, Redis killed", fleet, None, FAILING, options.rate))
    holds = all(traffic.retries <= traffic.bound for traffic in runs)
    print(
        f"\nFallbacks while Redis ran: {fallbacks}. The bound {'holds' if holds else 'IS BROKEN'}."
    )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
