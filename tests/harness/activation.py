"""Socket activation as systemd does it, with a socket that outlives the daemon."""

import socket
from typing import Any

from .lifetime import defer
from .retryd import program


def has_systemd() -> bool:
    """Whether the daemon was built with libsystemd."""
    return b"libsystemd.so" in program().read_bytes()


def activated(name: str, port: int) -> tuple[list[str], dict[str, Any]]:
    """Listens on the port. Returns a launcher for Retryd, and the options for its start()."""
    listener = socket.create_server(("127.0.0.1", port), backlog=4096)
    defer(listener.close)
    script = f'LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES={name} exec "$@" 3<&0 </dev/null'
    return ["sh", "-c", script, "sh"], {"stdin": listener}
