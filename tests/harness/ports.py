"""Addresses, and ports that no other test run on this host will pick."""

import random
import socket
from pathlib import Path

from .lifetime import defer

# A port on 127.0.0.1, a host and a port, or a Unix socket.
Address = int | tuple[str, int] | Path

_PORTS = range(10000, 20000)  # below the range that the kernel gives to outgoing connections


def reserve_port() -> int:
    """Returns a port that refuses connections, and is this scope's to listen on.

    The claim is an abstract socket named after the port, which dies with its process.
    """
    for port in random.SystemRandom().sample(_PORTS, 200):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0retryd-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            defer(claim.close)
            return port
    raise RuntimeError("no free port")


def locate(address: Address) -> tuple[socket.AddressFamily, str | tuple[str, int]]:
    """The family and the address as the socket module wants them."""
    if isinstance(address, Path):
        return socket.AF_UNIX, str(address)
    host, port = ("127.0.0.1", address) if isinstance(address, int) else address
    return socket.AF_INET6 if ":" in host else socket.AF_INET, (host, port)


def accepts(address: Address) -> bool:
    family, place = locate(address)
    with socket.socket(family) as probe:
        return probe.connect_ex(place) == 0
