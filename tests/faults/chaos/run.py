"""Runs the daemon, its clients and its servers, while it reloads and all around it restarts."""

import asyncio
import contextlib
import itertools
import random
import signal
import time
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any

from harness import PATIENCE, Redis, reserve_port, temporary_directory, wait_until
from harness.https import Interceptor

from .clients import Addresses, Clients
from .ledger import MIN_PER_SECOND, Breach, Ledger
from .plan import APP, ATTEMPT_TIMEOUT, ENFORCED, MULTIPLEXED, OUTBOX, SERVICES, SPARE, STRAINED
from .plan import UNLISTED, Service
from .servers import Server

WORKERS = 4
MEMORY_SLACK_KIB = 12 << 10  # for what the allocator, SQLite and the daemon keep for reuse
# Upheavals are spaced by requests. By the clock, a slow machine would have more of them.
UPHEAVALS = 400
LEAST_SPACING = 500

_OWN_KEYS: dict[Service, dict[str, Any]] = {
    MULTIPLEXED: {"protocol": "http2"},
    ENFORCED: {"retry": {"idempotency_key": "enforce"}},
    OUTBOX: {"outbox": {"mode": "always", "base": "10ms", "max": "200ms"}},
}


class Chaos:
    """Needs a scope. A client waits `patience` seconds. The breach `until` ends the run."""

    def __init__(
        self,
        seed: int,
        binary: Path | None = None,
        patience: float = PATIENCE,
        until: Enum | None = None,
    ) -> None:
        self.ledger = Ledger()
        self._dice = random.Random(seed)
        self._patience, self._until = patience, until
        self._redis = Redis()
        self._proxy = Interceptor(
            binary=binary,
            running=False,
            retry={"restart_grace": "10s"},
            budget={"min_per_second": MIN_PER_SECOND},
            timeouts={"attempt": f"{ATTEMPT_TIMEOUT}s", "pool_idle": "1s"},
            fleet={"redis": self._redis.url, "name": "chaos"},
            store={"path": str(temporary_directory() / "store.db")},
            process={"workers": WORKERS, "replay_memory": "256KiB"},
        )
        self._servers = self._make_servers()
        addresses = Addresses(
            mapped={service: reserve_port() for service in SERVICES if service is not UNLISTED},
            forward=self._proxy.forward_port,
            origins={server.service: server.port for server in self._servers},
            ca_file=self._proxy.ca.cert_file,
        )
        for service, port in addresses.mapped.items():
            self._add_upstream(service, port)
        self._clients = Clients(seed, addresses, self.ledger, patience)

    def run(self, requests: int) -> Ledger:
        self._proxy.start()
        try:
            asyncio.run(self._run(requests))
        finally:
            # A daemon with a bug planted in it owes no clean exit.
            (self._proxy.kill if self._until else self._proxy.stop)()
        return self.ledger

    def _make_servers(self) -> list[Server]:
        certificate = self._proxy.public.issue("127.0.0.1")
        plain = (APP, APP, STRAINED, STRAINED, SPARE, ENFORCED, OUTBOX)
        return [
            *(Server(service, self.ledger) for service in plain),
            *(Server(service, self.ledger, certificate) for service in (APP, UNLISTED)),
            *(Server(service, self.ledger, protocol="h2") for service in [MULTIPLEXED] * 2),
        ]

    def _urls(self, service: Service) -> list[str]:
        return [server.url for server in self._servers if server.service is service]

    def _add_upstream(self, service: Service, port: int) -> None:
        upstream: dict[str, Any] = {
            "url": self._urls(service),
            "budget": {"ratio": service.ratio, "burst": service.burst},
            "fallback": service.fallback and service.fallback.name,
            "routes": [{"path_prefix": "/hedged", "hedge": {"after": "30ms"}}],
        }
        upstream |= _OWN_KEYS.get(service, {})
        listener = {"address": f"127.0.0.1:{port}", "upstream": service.name}
        listeners = [*self._proxy.config["listeners"], listener]
        self._proxy.configure(upstreams={service.name: upstream}, listeners=listeners)

    async def _run(self, requests: int) -> None:
        """An exception in a callback would otherwise only be printed."""
        errors: list[dict[str, Any]] = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
        for server in self._servers:
            await server.start()
        try:
            await self._measure(requests)
        finally:
            for server in self._servers:
                server.stop(abruptly=True)
        for error in errors:
            if not isinstance(error.get("exception"), OSError):
                raise AssertionError(error["message"]) from error.get("exception")

    async def _measure(self, requests: int) -> None:
        """The first tenth fills the daemon's caches. The rest must leave it no larger."""
        counts = self.ledger.counts
        spacing = max(requests // UPHEAVALS, LEAST_SPACING)
        await self._send(range(requests // 10), spacing)
        if self._is_over():
            return
        memory, descriptors = await self._come_to_rest()
        await self._send(range(requests // 10, requests), spacing)
        self.ledger.check_floor()
        if self._is_over():
            return
        memory_after, descriptors_after = await self._come_to_rest(descriptors)
        if descriptors_after > descriptors:
            self.ledger.breach(Breach.KEPT_DESCRIPTORS, f"{descriptors} became {descriptors_after}")
        if memory_after > memory + MEMORY_SLACK_KIB and not self._proxy.sanitized:
            self.ledger.breach(Breach.KEPT_MEMORY, f"{memory} KiB became {memory_after}")
        counts["KiB resident, before"], counts["KiB resident, after"] = memory, memory_after
        counts["descriptors, before"], counts["descriptors, after"] = descriptors, descriptors_after
        assert self._proxy.metric("retryd_reload_failures_total") == 0
        for name in ("reloads", "hedges", "fleet_fallbacks"):  # to show that they took place
            counts[name.replace("_", " ")] = int(self._proxy.metric(f"retryd_{name}_total"))

    def _is_over(self) -> bool:
        return self._until in self.ledger.breaches

    async def _send(self, numbers: range, spacing: int) -> None:
        due = asyncio.Event()

        def paced() -> Iterator[int]:
            for number in itertools.takewhile(lambda _: not self._is_over(), numbers):
                if number % spacing == spacing // 2:
                    due.set()
                yield number

        clients = asyncio.ensure_future(self._clients.run(paced()))
        clients.add_done_callback(lambda _: due.set())
        # Each restart of Redis loosens the budget's bound, so there are few of them.
        upheavals = [self._reload, self._restart_servers] * 3 + [self._reload, self._restart_redis]
        for upheaval in itertools.cycle(upheavals):
            await due.wait()
            due.clear()
            if clients.done():
                break
            await upheaval()
        clients.result()

    async def _reload(self) -> None:
        dice = self._dice
        hedge = {"after": dice.choice(["10ms", "30ms", "p99"])}
        self._proxy.configure(
            app={
                # The last seldom serves, since its TLS handshakes cost more than all else.
                "url": self._urls(APP)[: dice.choice([1, 2, 2, 2, 2, 3])],
                "routes": [{"path_prefix": "/hedged", "hedge": hedge}],
            },
            retry={"hold_response": dice.choice([0, "64KiB"])},
        )
        self._proxy.process.send_signal(signal.SIGHUP)  # its log line may be one of those dropped

    async def _restart_redis(self) -> None:
        self.ledger.counts["Redis restarts"] += 1
        await asyncio.to_thread(self._redis.kill)
        await asyncio.sleep(self._dice.uniform(0, 0.1))
        await asyncio.to_thread(self._redis.start)

    async def _restart_servers(self) -> None:
        self.ledger.counts["server restarts"] += 1
        servers = [server for server in self._servers if not server.service.steady]
        stopped = self._dice.sample(servers, self._dice.choice([1, 3, len(servers)]))
        for server in stopped:
            server.stop(abruptly=self._dice.random() < 0.5)
        await asyncio.sleep(0.05)
        for server in stopped:
            await server.start()

    async def _come_to_rest(self, descriptors: int = 0) -> tuple[int, int]:
        """Resident KiB and descriptors, once the outbox and the pools have emptied."""
        await self._wait(lambda: not self.ledger.undelivered)
        while self.ledger.undelivered:
            self.ledger.breach(Breach.LOST, self.ledger.undelivered.popitem()[1])
        await asyncio.to_thread(self._proxy.wait_for_metric, "retryd_fleet_connected", 1)
        await self._wait(lambda: not any(server.open_links() for server in self._servers))
        if not descriptors:
            await asyncio.to_thread(self._wait_for_steady_descriptors)
        else:
            await self._wait(lambda: self._proxy.descriptors() <= descriptors)
        return self._proxy.memory_kib(), self._proxy.descriptors()

    async def _wait(self, ready: Callable[[], object]) -> None:
        """The caller judges what is left when patience runs out."""
        with contextlib.suppress(AssertionError):
            await asyncio.to_thread(lambda: wait_until(ready, "a rest", self._patience))

    def _wait_for_steady_descriptors(self) -> None:
        samples = [-1]

        def steady() -> bool:
            time.sleep(0.2)
            samples.append(self._proxy.descriptors())
            return len(set(samples[-7:])) == 1  # for longer than a spare pipe is kept

        wait_until(steady, "the daemon to come to rest")
