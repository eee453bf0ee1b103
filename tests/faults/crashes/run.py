"""A crash run: deliveries and enforced keys go through a daemon that is killed again and again."""

import base64
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from harness import PATIENCE, Upstream, fetch, reserve_port, wait_until
from harness.store import with_outbox

from .records import Breach, Records
from .traffic import Client, Upstreams

LONGEST_LIFE = 0.3  # seconds that a daemon may go on after it has shown that it is under load


class Crashes:
    """Needs a scope."""

    def __init__(self, seed: int, binary: Path | None = None) -> None:
        self.records = Records()
        self._dice = random.Random(seed)
        self._stop = threading.Event()
        steps = Upstreams(seed, self.records)
        self._receiver = Upstream(steps.receive, recording=False)
        self._legacy = Upstream(steps.charge, recording=False)
        self._legacy_port = reserve_port()
        self._proxy = with_outbox(
            self._receiver,
            # A signed try names its delivery, even when the client gave a key of its own.
            {"secret": "whsec_" + base64.b64encode(self._dice.randbytes(32)).decode()},
            upstreams={
                "legacy": {"url": self._legacy.url, "retry": {"idempotency_key": "enforce"}}
            },
            breaker={"enabled": False},
            process={"workers": 4},
            binary=binary,
            running=False,
        )
        listener = {"address": f"127.0.0.1:{self._legacy_port}", "upstream": "legacy"}
        self._proxy.configure(listeners=[*self._proxy.config["listeners"], listener])

    def run(self, kills: int, patience: float = PATIENCE) -> Records:
        """What is undelivered is lost once nothing has arrived for `patience` seconds."""
        self._proxy.start()
        cast = [
            *((Client.submit_once, f"plain{n}", self._proxy.port) for n in range(4)),
            *((Client.submit_in_order, f"order{n}", self._proxy.port) for n in range(6)),
            *((Client.pay, f"payer{n // 2}", self._legacy_port) for n in range(6)),
        ]
        with ThreadPoolExecutor(len(cast)) as pool:
            clients = [pool.submit(self._play, *part) for part in cast]
            try:
                for _ in range(kills):
                    self._wait_for_load(clients)
                    self._crash()
            finally:
                self._stop.set()
        for client in clients:
            client.result()
        self._drain(patience)
        self._proxy.stop()
        return self.records

    def _play(self, part: Callable[[Client], None], name: str, port: int) -> None:
        client = Client(name, port, self.records, self._stop)
        try:
            part(client)
        finally:
            client.close()

    def _wait_for_load(self, clients: list[Future[None]]) -> None:
        before = self.records.counts.copy()

        def loaded() -> bool:
            for client in filter(Future.done, clients):
                client.result()
            return all(
                self.records.counts[each] > before[each] for each in ("accepted", "keys run")
            )

        wait_until(loaded, "the daemon to serve")
        time.sleep(self._dice.uniform(0, LONGEST_LIFE))

    def _crash(self) -> None:
        assert self._proxy.process.poll() is None, f"retryd ended by itself:\n{self._proxy.log}"
        with self._proxy.down():
            self.records.count("kills")
            # The dead daemon's last tries must be on record before its successor's first. The
            # receiver accepts connections in turn, so once it has answered ours it has them all.
            fetch(self._receiver.port)
            self._receiver.wait_for_open_connections(0)

    def _drain(self, patience: float) -> None:
        left, deadline = self.records.undelivered(), time.monotonic() + patience
        while left and time.monotonic() < deadline:
            time.sleep(0.05)
            if (now_left := self.records.undelivered()) != left:
                left, deadline = now_left, time.monotonic() + patience
        for name in sorted(left):
            self.records.violate(Breach.LOST, name)
