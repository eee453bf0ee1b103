"""Sidecars that share a budget, and ways to count the retries that it gives them."""

import contextlib
import socket
import threading
from typing import Any

from .lifetime import defer
from .ports import reserve_port
from .retryd import Retryd, merge
from .upstream import BUSY, OK, Upstream
from .waiting import wait_until
from .wire import Connection, Message

# A sidecar waits only so long for Redis, so on a busy host a token or two may come too late.
SLACK = 2


def by_path(connection: Connection, request: Message) -> None:
    connection.send(OK if request.target == "/ok" else BUSY)


class Sidecar(Retryd):
    """Retries once, with no breaker, in front of an upstream that serves /ok and fails the rest."""

    def __init__(self, redis: str, burst: int = 12, **sections: Any) -> None:
        self.upstream = Upstream(by_path)
        settings = {
            "fleet": {"redis": redis, "name": "test"},
            "retry": {"max_retries": 1},
            "breaker": {"enabled": False},
            "budget": {"burst": burst, "min_per_second": 0},
        }
        merge(settings, sections)
        super().__init__(self.upstream, **settings)  # type: ignore[arg-type]

    def wait_for_fleet(self, connected: bool, size: int) -> "Sidecar":
        wanted = {"connected": connected, "size": size}
        wait_until(lambda: self.status()["fleet"] == wanted, f"the fleet to be {wanted}")
        return self

    def spend(self, requests: int = 20, target: str = "/") -> int:
        """Sends that many requests that fail, and returns how many retries they got."""
        with self.connect() as client:
            verdicts = [client.fetch(target=target).verdict for _ in range(requests)]
        assert set(verdicts) <= {(503, 2, "max-retries"), (503, 1, "budget")}, verdicts
        return sum(attempts - 1 for _, attempts, _ in verdicts)

    def earn(self, requests: int) -> None:
        with self.connect() as client:
            for _ in range(requests):
                assert client.fetch(target="/ok").verdict == (200, 1, None)


def joined(count: int, redis: str, burst: int = 12, **sections: Any) -> list[Sidecar]:
    """That many sidecars, once each has counted the others."""
    sidecars = [Sidecar(redis, burst, **sections) for _ in range(count)]
    return [sidecar.wait_for_fleet(True, count) for sidecar in sidecars]


def assert_shared(first: Sidecar, second: Sidecar, tokens: int = 12) -> None:
    """The first can spend all of the fleet's tokens, which leaves the second none."""
    assert tokens - SLACK <= first.spend(tokens + 8) <= tokens
    assert second.spend() <= SLACK


def impostor(*replies: bytes) -> str:
    """The address of a server that answers the commands of one connection with these bytes."""
    port = reserve_port()
    listener = socket.create_server(("127.0.0.1", port))
    defer(listener.close)

    def serve() -> None:
        with contextlib.suppress(OSError), listener.accept()[0] as peer:
            for answer in replies:
                peer.recv(1 << 16)
                peer.sendall(answer)
            while peer.recv(1 << 16):
                pass

    threading.Thread(target=serve, daemon=True).start()
    return f"127.0.0.1:{port}"
