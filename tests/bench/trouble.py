"""Plays one kind of trouble in real time: an upstream that misbehaves, and steady clients.

Both live in one event loop, so they share a clock. Times are seconds from the first request.
catalog.py has the storm's troubles, and simulated.py those that retryd-sim also knows.
"""

import asyncio
import contextlib
import copy
import gc
import math
import random
import re
import resource
import socket
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import OK, Retryd, request, reserve_port, scope

POLICIES = Path(__file__).with_name("policies")
HEALTHY_LATENCY = 1.0
WORST_LAG = 0.1  # a run in which a request left later than this was disturbed, and is repeated
TRIES = 5

# Given the replicas' ports, starts a proxy in the current scope and returns the ports to call.
Starter = Callable[[list[int]], list[int]]


@dataclass
class Call:
    """A client's request."""

    at: float
    path: str
    patience: float  # after which the client closes its connection
    method: str = "GET"
    caller: str = "main"
    latency: float = math.inf  # until a 200

    def encode(self) -> bytes:
        fields = {"Authorization": f"Bearer {self.caller}"}
        if self.method == "POST":
            fields["Content-Length"] = "0"
        return request(self.method, self.path, fields)


@dataclass
class Attempt:
    """A request as it reached the upstream."""

    at: float
    replica: int
    path: str
    caller: str


@dataclass
class Answer:
    response: bytes = OK
    delay: float = 0


@dataclass(kw_only=True)
class Trouble:
    """A healthy upstream and its clients, for each kind of trouble to change. Runs get copies."""

    duration: int
    begin: float = 2
    end: float = math.inf
    rate: int = 200
    patience: float = 5
    replicas: int = 1
    dice: random.Random = field(default_factory=random.Random)
    free_at: float = 0  # when the upstream has worked through its queue

    def covers(self, moment: float) -> bool:
        return self.begin <= moment < self.end

    def restarts(self) -> bool:
        """Whether the upstream drops its connections, and refuses new ones, for the trouble."""
        return False

    def call(self, n: int) -> Call:
        return Call(n / self.rate, f"/items/{n}", self.patience)

    def answer(self, attempt: Attempt) -> Answer:
        return Answer()

    def enqueue(self, now: float, capacity: float, stalls: bool = False) -> float:
        """The wait for a turn. The upstream works in order, even for callers that have gone."""
        turn = max(now, self.free_at)
        if stalls and self.covers(turn):
            turn = self.end
        self.free_at = turn + 1 / capacity
        return turn - now


def share(calls: Iterable[Call], within: float = math.inf) -> float:
    """Of the calls, those that succeeded in time."""
    return statistics.fmean(call.latency < within for call in calls)


@dataclass
class Record:
    """What happened in one run."""

    trouble: Trouble
    calls: list[Call] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    lag: float = 0

    def troubled(self, path: str = "/") -> list[Call]:
        """The calls below `path` that were made during the trouble."""
        return [c for c in self.calls if self.trouble.covers(c.at) and c.path.startswith(path)]

    def load(self, path: str = "/") -> float:
        """Attempts for each request, during the trouble."""
        attempts = sum(self.trouble.covers(a.at) and a.path.startswith(path) for a in self.attempts)
        return attempts / len(self.troubled(path))

    def recovery(self) -> float:
        """From the trouble's end until every request is answered well and quickly."""
        last = max((call.at for call in self.calls if call.latency > HEALTHY_LATENCY), default=0)
        return math.inf if last > self.trouble.duration - 1 else max(0, last - self.trouble.end)

    def percentile(self, percent: float) -> float:
        latencies = sorted(call.latency for call in self.calls)
        return latencies[math.ceil(len(latencies) * percent / 100) - 1]


class Stage:
    """The upstream and the clients of one run."""

    def __init__(self, trouble: Trouble) -> None:
        self.trouble, self.record = trouble, Record(trouble)
        self.ports = [reserve_port() for _ in range(trouble.replicas)]
        self.loop = asyncio.get_running_loop()
        self.zero = math.inf
        self.transports: set[asyncio.BaseTransport] = set()

    def now(self) -> float:
        return self.loop.time() - self.zero

    async def until(self, moment: float) -> None:
        if moment > self.now():
            await asyncio.sleep(moment - self.now())

    async def listen(self) -> None:
        self.listeners = [
            await self.loop.create_server(
                partial(Connection, self, n), "127.0.0.1", port, backlog=4096
            )
            for n, port in enumerate(self.ports)
        ]

    def shut_down(self) -> None:
        for listener in self.listeners:
            listener.close()
        for transport in self.transports:
            transport.close()

    def answer(self, replica: int, head: str) -> Answer:
        if self.now() < 0:
            return Answer()
        caller = re.findall(r"Bearer (\w+)", head)[0]
        self.record.attempts.append(Attempt(self.now(), replica, head.split()[1], caller))
        return self.trouble.answer(self.record.attempts[-1])

    async def restart(self) -> None:
        await self.until(self.trouble.begin)
        self.shut_down()
        await self.until(self.trouble.end)
        await self.listen()

    async def send(self, call: Call, port: int) -> None:
        """Each call has a connection of its own."""
        start = self.loop.time()
        with contextlib.suppress(OSError), socket.socket() as client:
            client.setblocking(False)
            client.connect_ex(("127.0.0.1", port))  # the send waits for it, and reports a refusal
            async with asyncio.timeout(call.patience):
                await self.loop.sock_sendall(client, call.encode())
                if (await self.loop.sock_recv(client, 4096)).startswith(b"HTTP/1.1 200"):
                    call.latency = self.loop.time() - start

    async def send_all(self, ports: list[int]) -> None:
        """On schedule, however the earlier ones fare, and to each port in turn."""
        async with asyncio.TaskGroup() as tasks:
            for n in range(self.trouble.rate * self.trouble.duration):
                call = self.trouble.call(n)
                await self.until(call.at)
                self.record.lag = max(self.record.lag, self.now() - call.at)
                self.record.calls.append(call)
                tasks.create_task(self.send(call, ports[n % len(ports)]))


class Connection(asyncio.Protocol):
    """The upstream's end of one connection. Streams would cost too much CPU for runs to overlap."""

    def __init__(self, stage: Stage, replica: int) -> None:
        self.stage, self.replica, self.received = stage, replica, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        self.stage.transports.add(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.stage.transports.discard(self.transport)

    def data_received(self, data: bytes) -> None:
        *heads, self.received = (self.received + data).split(b"\r\n\r\n")
        for head in heads:
            answer = self.stage.answer(self.replica, head.decode())
            self.stage.loop.call_later(answer.delay, self.transport.write, answer.response)


async def _play(trouble: Trouble, start: Starter) -> Record:
    stage = Stage(copy.deepcopy(trouble))
    stage.trouble.dice.seed()
    await stage.listen()
    ports = await asyncio.to_thread(start, stage.ports)
    check = Call(0, "/", trouble.patience)
    await stage.send(check, ports[0])
    assert math.isfinite(check.latency), "the proxy fails before any trouble"
    stage.zero = stage.loop.time()
    restarts = [stage.restart()] if trouble.restarts() else []
    await asyncio.gather(stage.send_all(ports), *restarts)
    stage.shut_down()
    return stage.record


def play(trouble: Trouble, start: Starter) -> Record:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # queues hold thousands
    gc.disable()  # a collection would stop the clients and the upstream together
    for _ in range(TRIES):
        gc.collect()
        with scope():
            record = asyncio.run(_play(trouble, start))
        if record.lag <= WORST_LAG:
            return record
        name = type(trouble).__name__
        print(f"{name}: clients ran {record.lag:.2f} s late; again", file=sys.stderr)
    raise RuntimeError("this machine is too busy to keep time; try fewer --jobs")


def play_all(runs: Iterable[tuple[Trouble, Starter]], jobs: int) -> Iterator[Record]:
    """A run mostly waits, so several fit on a core. Each has its own upstream and proxy."""
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(play, *zip(*runs))


def start_retryd(policy: str, replicas: list[int]) -> list[int]:
    """`policy` names a file in policies/. None of the harness's quick settings apply."""
    urls = [f"http://127.0.0.1:{port}" for port in replicas]
    wiring = (
        "listeners: [{address: '127.0.0.1:{port}', upstream: app}]\n"
        f"upstreams: {{app: {{url: {urls}}}}}\n"
    )
    return [Retryd(text=wiring + (POLICIES / f"{policy}.yaml").read_text()).port]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, as the manual has it."""
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(cells), "|", flush=True)
