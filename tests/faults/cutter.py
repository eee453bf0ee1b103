"""A relay that breaks each connection one byte later than the one before."""

import contextlib
import itertools
import select
import socket
import sys
import threading
from collections.abc import Iterator

from harness import Connection, Message, Upstream, defer, reserve_port
from harness.upstream import Action


class Cutter:
    """Passes everything until start(). It works beneath TLS, so it cuts handshakes too.

    After that, connection n passes n bytes from the upstream, or with `upward` to it, and then
    meets the fault.
    """

    def __init__(self, upstream: Upstream, fault: Action, upward: bool) -> None:
        port = reserve_port()
        self.url = upstream.url.replace(f":{upstream.port}", f":{port}")
        self.length = 0  # the most bytes that one connection has passed
        self.cuts = 0
        self._upstream_port = upstream.port
        self._fault = fault
        self._upward = upward
        self._offsets: Iterator[int] = itertools.repeat(sys.maxsize)
        self._offset = 0
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        defer(self._listener.close)
        defer(self._listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, daemon=True).start()

    def start(self) -> None:
        self._offset = 0
        self._offsets = itertools.count()

    @property
    def finished(self) -> bool:
        """Whether every offset has had its connection."""
        return self._offset > self.length

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = Connection(self._listener.accept()[0])
                self._offset = next(self._offsets)
                threading.Thread(target=self._serve, args=(near, self._offset), daemon=True).start()

    def _serve(self, near: Connection, offset: int) -> None:
        with contextlib.suppress(OSError), near:
            with Connection(socket.create_connection(("127.0.0.1", self._upstream_port))) as far:
                if self._relay(near.socket, far.socket, offset):
                    self.cuts += 1
                    self._fault(near, Message("", []))

    def _relay(self, near: socket.socket, far: socket.socket, offset: int) -> bool:
        """Returns whether the stream reached the offset."""
        counted = near if self._upward else far
        passed = 0
        while passed < offset:
            source = select.select([near, far], [], [])[0][0]
            data = source.recv(min(offset - passed, 1 << 16) if source is counted else 1 << 16)
            if not data:
                return False
            passed += len(data) if source is counted else 0
            self.length = max(self.length, passed)
            (far if source is near else near).sendall(data)
        return True
