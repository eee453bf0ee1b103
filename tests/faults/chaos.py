"""A chaos run: faulty traffic through several workers, while all around them restarts."""

import contextlib
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness import Redis, Retryd, Upstream, wait_until
from harness.tls import Authority, TlsUpstream

from .ledger import BUDGET, KEPT_DESCRIPTORS, KEPT_MEMORY, Ledger
from .traffic import Traffic

CLIENTS = 24
WORKERS = 4
MEMORY_SLACK_KIB = 6 << 10  # for what the allocator and the daemon keep for reuse


class Chaos:
    """`pause` is the time between two upheavals, in seconds. Needs a scope."""

    def __init__(self, seed: int, pause: float, binary: Path | None = None) -> None:
        self.ledger = Ledger()
        self._dice = random.Random(seed)
        self._pause = pause
        self._traffic = Traffic(seed, self.ledger)
        authority, answer = Authority(), self._traffic.answer
        self._replicas = [
            Upstream(answer, recording=False),
            Upstream(answer, recording=False),
            TlsUpstream(answer, certificate=authority.issue("127.0.0.1"), recording=False),
        ]
        self._redis = Redis()
        self._proxy = Retryd(
            self._replicas,
            app={"tls": authority.settings},
            binary=binary,
            budget=BUDGET,
            hedge={"after": "30ms"},
            timeouts={"attempt": "500ms", "idle": "5s", "pool_idle": "1s"},
            fleet={"redis": self._redis.url, "name": "chaos"},
            process={"workers": WORKERS, "replay_memory": "256KiB"},
        )

    def run(self, requests: int) -> Ledger:
        """The first tenth fills the daemon's caches. The rest must leave it no larger."""
        self._send(range(requests // 10))
        memory, descriptors = self._at_rest()
        self._send(range(requests // 10, requests))
        with contextlib.suppress(AssertionError):  # a leak goes in the ledger, below
            wait_until(lambda: self._at_rest()[1] <= descriptors, "the descriptors to close")
        memory_after, descriptors_after = self._at_rest()

        self.ledger.counts["retries and hedges allowed"] = int(self.ledger.retries_allowed)
        self.ledger.counts["KiB resident, before"] = memory
        self.ledger.counts["KiB resident, after"] = memory_after
        self.ledger.counts["descriptors, before"] = descriptors
        self.ledger.counts["descriptors, after"] = descriptors_after
        if descriptors_after > descriptors:
            self.ledger.violate(KEPT_DESCRIPTORS, f"{descriptors} became {descriptors_after}")
        if memory_after > memory + MEMORY_SLACK_KIB and not self._proxy.sanitized:
            self.ledger.violate(KEPT_MEMORY, f"{memory} KiB became {memory_after}")
        assert self._proxy.metric("retryd_reload_failures_total") == 0
        for name in ("reloads", "hedges", "fleet_fallbacks"):  # to show that they took place
            self.ledger.counts[name.replace("_", " ")] = int(
                self._proxy.metric(f"retryd_{name}_total")
            )
        self._proxy.stop()
        return self.ledger

    def _send(self, numbers: range) -> None:
        shared = iter(numbers)
        upheavals = [self._reload, self._restart_redis, self._reload, self._restart_replicas]
        with ThreadPoolExecutor(CLIENTS) as pool:
            port = self._proxy.port
            clients = [pool.submit(self._traffic.run_client, port, shared) for _ in range(CLIENTS)]
            while True:
                for upheaval in upheavals:
                    upheaval()
                    running = wait(clients, self._pause).not_done
                if not running:
                    break
        for client in clients:
            client.result()

    def _reload(self) -> None:
        # The TLS replica serves only now and then, since its handshakes cost more than all else.
        serving = self._replicas[: self._dice.choice([1, 2, 2, 3])]
        self._proxy.configure(
            app={"url": [replica.url for replica in serving]},
            hedge={"after": self._dice.choice(["10ms", "30ms", "p99"])},
            retry={"hold_response": self._dice.choice([0, "64KiB"])},
        )
        self._proxy.process.send_signal(signal.SIGHUP)  # its log line may be one of those dropped

    def _restart_redis(self) -> None:
        self.ledger.count("Redis restarts")
        self._redis.kill()
        time.sleep(self._dice.uniform(0, self._pause))
        self._redis.start()

    def _restart_replicas(self) -> None:
        self.ledger.count("upstream restarts")
        stopped = self._dice.sample(self._replicas, self._dice.choice([1, 3]))
        for replica in stopped:
            replica.stop()
        time.sleep(0.05)
        for replica in stopped:
            replica.start()

    def _at_rest(self) -> tuple[int, int]:
        """Resident KiB and descriptors, once Redis is back and the pools have emptied."""
        self._proxy.wait_for_metric("retryd_fleet_connected", 1)
        for replica in self._replicas:
            replica.wait_for_open_connections(0)
        samples = [-1]

        def steady() -> bool:
            time.sleep(0.2)
            samples.append(self._proxy.descriptors())
            return len(set(samples[-7:])) == 1  # for longer than a spare pipe is kept

        wait_until(steady, "the daemon to come to rest")
        return self._proxy.memory_kib(), samples[-1]
