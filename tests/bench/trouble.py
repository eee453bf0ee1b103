"""Plays one kind of trouble in real time: an upstream that misbehaves, and steady clients.

Both live in one event loop, so they share a clock. The upstream follows the same rules as the one
in retryd-sim, which lets the two be compared.
"""

import asyncio
import contextlib
import gc
import json
import math
import random
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUSY, OK, Retryd, request, reserve_port, run, scope

POLICIES = Path(__file__).with_name("policies")
CLIENT_TIMEOUT = 5.0  # seconds, like every time here
HEALTHY_LATENCY = 1.0
WORST_LAG = 0.1  # a run in which a request left later than this was disturbed, and is repeated
TRIES = 5

# Given the upstream's port, starts a proxy in the current scope and returns the port to call.
Starter = Callable[[int], int]


@dataclass(frozen=True)
class Trouble:
    kind: str  # a scenario of retryd-sim
    rate: int
    duration: int
    begin: int
    end: int
    failure_rate: float = 0
    capacity: int = 100_000
    latency: float = 0.002
    spread: float = 0
    slow_rate: float = 0
    slow_by: float = 1

    def covers(self, moment: float) -> bool:
        return self.begin <= moment < self.end

    def simulator_arguments(self) -> list[str]:
        return (
            f"{self.kind} --sidecars 1 --rate {self.rate} --duration {self.duration}s"
            f" --trouble-at {self.begin}s --trouble-for {self.end - self.begin}s"
            f" --failure-rate {self.failure_rate} --capacity {self.capacity}"
            f" --latency {self.latency}s --spread {self.spread} --slow-rate {self.slow_rate}"
            f" --slow-by {self.slow_by}s --client-timeout {CLIENT_TIMEOUT}s"
        ).split()


@dataclass
class Record:
    """What happened in one run. Request n left at n / rate."""

    trouble: Trouble
    latencies: list[float] = field(default_factory=list)  # infinite for a request that failed
    arrivals: list[float] = field(default_factory=list)  # of attempts, at the upstream
    lag: float = 0

    @property
    def success_pct(self) -> float:
        return 100 * statistics.mean(map(math.isfinite, self.latencies))

    @property
    def load(self) -> float:
        """Attempts for each request, during the trouble."""
        trouble = self.trouble
        requests = trouble.rate * (trouble.end - trouble.begin)
        return sum(map(trouble.covers, self.arrivals)) / requests

    @property
    def recovery(self) -> float:
        """From the trouble's end until every request is answered well and quickly."""
        bad = [n for n, latency in enumerate(self.latencies) if latency > HEALTHY_LATENCY]
        last = max(bad, default=0) / self.trouble.rate
        return math.inf if last > self.trouble.duration - 1 else max(0, last - self.trouble.end)

    def percentile(self, percent: float) -> float:
        return sorted(self.latencies)[math.ceil(len(self.latencies) * percent / 100) - 1]


class Stage:
    """The upstream and the clients of one run."""

    def __init__(self, trouble: Trouble) -> None:
        self.trouble, self.record = trouble, Record(trouble)
        self.port = reserve_port()
        self.loop = asyncio.get_running_loop()
        self.zero = math.inf
        self.free_at = 0.0
        self.dice = random.Random()
        self.connections: set[asyncio.StreamWriter] = set()

    def now(self) -> float:
        return self.loop.time() - self.zero

    async def until(self, moment: float) -> None:
        if moment > self.now():
            await asyncio.sleep(moment - self.now())

    async def listen(self) -> None:
        self.listener = await asyncio.start_server(self.serve, "127.0.0.1", self.port, backlog=4096)

    def shut_down(self) -> None:
        self.listener.close()
        for connection in self.connections:
            connection.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections.add(writer)
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                writer.write(await self.answer(is_check=head.startswith(b"OPTIONS")))
        self.connections.discard(writer)
        writer.close()

    async def answer(self, is_check: bool) -> bytes:
        """A health check meets the same trouble as a request, but is not counted as load."""
        trouble, now = self.trouble, self.now()
        if now < 0:
            return OK
        if not is_check:
            self.record.arrivals.append(now)
        latency = trouble.latency * (1 + trouble.spread * self.dice.uniform(-1, 1))
        if trouble.covers(now) and self.dice.random() < trouble.failure_rate:
            await self.until(now + latency)
            return BUSY
        turn = max(now, self.free_at)
        if trouble.kind == "overload" and trouble.covers(turn):
            turn = trouble.end
        self.free_at = turn + 1 / trouble.capacity
        slow = self.dice.random() < trouble.slow_rate
        await self.until(turn + latency + slow * trouble.slow_by)
        return OK

    async def restart(self) -> None:
        await self.until(self.trouble.begin)
        self.shut_down()
        await self.until(self.trouble.end)
        await self.listen()

    async def call(self, port: int) -> float:
        """One GET on a new connection. Returns its latency, which is infinite for a failure."""
        start = self.loop.time()
        with contextlib.suppress(OSError):
            async with asyncio.timeout(CLIENT_TIMEOUT):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    writer.write(request())
                    if (await reader.readline()).startswith(b"HTTP/1.1 200"):
                        return self.loop.time() - start
        return math.inf

    async def send_requests(self, port: int) -> None:
        """On schedule, however the earlier ones fare."""
        calls = []
        for n in range(self.trouble.rate * self.trouble.duration):
            await self.until(n / self.trouble.rate)
            self.record.lag = max(self.record.lag, self.now() - n / self.trouble.rate)
            calls.append(asyncio.create_task(self.call(port)))
        self.record.latencies = await asyncio.gather(*calls)


async def _play(trouble: Trouble, start: Starter) -> Record:
    stage = Stage(trouble)
    await stage.listen()
    port = await asyncio.to_thread(start, stage.port)
    assert math.isfinite(await stage.call(port)), "the proxy fails before any trouble"
    stage.zero = stage.loop.time()
    restarts = [stage.restart()] if trouble.kind == "restart" else []
    await asyncio.gather(stage.send_requests(port), *restarts)
    stage.shut_down()
    return stage.record


def play(trouble: Trouble, start: Starter) -> Record:
    gc.disable()  # a collection would stop the clients and the upstream together
    for _ in range(TRIES):
        gc.collect()
        with scope():
            record = asyncio.run(_play(trouble, start))
        if record.lag <= WORST_LAG:
            return record
        print(f"{trouble.kind}: clients ran {record.lag:.2f} s late; again", file=sys.stderr)
    raise RuntimeError("this machine is too busy to keep time; try fewer --jobs")


def play_all(runs: Iterable[tuple[Trouble, Starter]], jobs: int) -> Iterator[Record]:
    """A run mostly waits, so several fit on a core. Each has its own upstream and proxy."""
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(play, *zip(*runs))


def start_retryd(policy: str, upstream: int) -> int:
    """`policy` names a file in policies/. None of the harness's quick settings apply."""
    wiring = (
        "listeners: [{address: '127.0.0.1:{port}', upstream: app}]\n"
        f"upstreams: {{app: {{url: 'http://127.0.0.1:{upstream}'}}}}\n"
    )
    return Retryd(text=wiring + (POLICIES / f"{policy}.yaml").read_text()).port


def simulate(trouble: Trouble, policy: str, seed: int = 1) -> dict[str, float]:
    """What retryd-sim predicts for start_retryd(policy)."""
    name = f"{policy}.yaml"
    flags = ["-c", POLICIES / name, "--only", name, "--seed", seed, "--json"]
    result = run(*trouble.simulator_arguments(), *flags, name="retryd-sim", check=True)
    return json.loads(result.stdout)[0]


def start_nothing(upstream: int) -> int:
    return upstream


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, as the manual has it."""
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(cells), "|", flush=True)
