"""An upstream that follows a script, and records what it was sent."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path

from .lifetime import defer
from .ports import Address, locate, reserve_port
from .waiting import PATIENCE
from .wire import Connection, Message, reply

Action = Callable[[Connection, Message], object]
Step = bytes | Action  # what to do about one request: send these bytes, or call this function

OK = reply(200, body=b"ok")
BUSY = reply(503, body=b"busy")


def close(connection: Connection, _: Message) -> None:
    connection.close()


def reset(connection: Connection, _: Message) -> None:
    connection.reset()


def stall(connection: Connection, _: Message) -> None:
    """Says nothing until the other end gives up."""
    connection.read_to_end()


def then(*steps: Step) -> Action:
    """Several steps for one request, such as then(OK[:10], reset)."""

    def each(connection: Connection, request: Message) -> None:
        for step in steps:
            _perform(step, connection, request)

    return each


class early:
    """Like then(), but starts when the head is in, and leaves the body unread."""

    def __init__(self, *steps: Step) -> None:
        self._step = then(*steps)

    def __call__(self, connection: Connection, request: Message) -> None:
        _perform(self._step, connection, request)


class Gate:
    """A step that waits until the test opens it, such as then(gate, OK)."""

    def __init__(self) -> None:
        self._opened = threading.Event()
        defer(self.open)

    def open(self) -> None:
        self._opened.set()

    def __call__(self, _connection: Connection, _request: Message) -> None:
        self._opened.wait()


def _perform(step: Step, connection: Connection, request: Message) -> None:
    if isinstance(step, bytes):
        connection.send(step)
    else:
        step(connection, request)


class Upstream:
    """Request n gets step n of the script, and later ones get the last step.

    `host` is a loopback address or the path of a Unix socket. With listening=False it refuses
    connections until start(). With recording=False it keeps no requests, for long runs.
    """

    def __init__(
        self,
        *script: Step,
        host: str | Path = "127.0.0.1",
        port: int = 0,
        tls: ssl.SSLContext | None = None,
        listening: bool = True,
        recording: bool = True,
    ) -> None:
        self.requests: list[Message] = []  # each appears just before its step runs
        self.connections = 0  # accepted so far
        self.port = 0 if isinstance(host, Path) else port or reserve_port()
        self.address: Address = host if isinstance(host, Path) else (host, self.port)
        self.authority = f"[{host}]:{self.port}" if ":" in str(host) else f"{host}:{self.port}"
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://{self.authority}" if self.port else f"unix:{host}"
        self._script = list(script)
        self._tls = tls
        self._recording = recording
        self._listener: socket.socket | None = None
        self._open: dict[int, socket.socket] = {}
        self._changed = threading.Condition()
        defer(self.stop)
        if listening:
            self.start()

    def play(self, *script: Step) -> None:
        """Replaces what is left of the script."""
        with self._changed:
            self._script = list(script)

    def start(self) -> None:
        family, place = locate(self.address)
        if isinstance(self.address, Path):
            self.address.unlink(missing_ok=True)
        self._listener = socket.create_server(place, family=family, backlog=4096)
        threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def stop(self) -> None:
        """Stops listening and ends every connection, as a server that exits does."""
        with self._changed:
            sockets = [self._listener, *self._open.values()]
        for sock in filter(None, sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # beneath any TLS
        if self._listener:
            self._listener.close()
        self._listener = None

    @property
    def open_connections(self) -> int:
        return len(self._open)

    def wait_for_requests(self, count: int) -> list[Message]:
        self._wait(lambda: len(self.requests) >= count, f"{count} requests")
        return self.requests

    def wait_for_open_connections(self, count: int) -> None:
        self._wait(lambda: len(self._open) == count, f"{count} open connections")

    def _wait(self, ready: Callable[[], bool], what: str) -> None:
        with self._changed:
            assert self._changed.wait_for(ready, PATIENCE), (
                f"gave up waiting for {what}: the upstream has {len(self.requests)} requests"
                f" and {len(self._open)} open connections"
            )

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                sock, _ = listener.accept()
                if self._tls:
                    sock = self._wrap(self._tls, sock)
                with self._changed:
                    self.connections += 1
                    self._open[self.connections] = sock
                    self._changed.notify_all()
                threading.Thread(target=self._serve, args=(self.connections,), daemon=True).start()

    @staticmethod
    def _wrap(context: ssl.SSLContext, sock: socket.socket) -> socket.socket:
        try:
            return context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        except OSError:  # it is reset already, which _serve will find out
            return sock

    def _serve(self, number: int) -> None:
        try:
            with contextlib.suppress(OSError), Connection(self._open[number]) as connection:
                while connection.socket.fileno() >= 0:
                    request = connection.read_head()
                    request.connection = number
                    self._answer(connection, request)
        finally:
            with self._changed:
                del self._open[number]
                self._changed.notify_all()

    def _answer(self, connection: Connection, request: Message) -> None:
        with self._changed:
            step = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        if not isinstance(step, early):
            connection.read_body(request)
        if self._recording:
            with self._changed:
                self.requests.append(request)
                self._changed.notify_all()
        _perform(step, connection, request)
