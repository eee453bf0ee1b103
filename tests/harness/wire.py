"""HTTP/1 as bytes on a socket, for both ends. It sends anything, however malformed."""

import contextlib
import json
import socket
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from .lifetime import defer
from .ports import Address, locate
from .waiting import PATIENCE

Pairs = list[tuple[str, str]]
Headers = Mapping[str, object] | Sequence[tuple[str, object]]  # pairs allow a repeated name


def _pairs(headers: Headers) -> Pairs:
    items = headers.items() if isinstance(headers, Mapping) else headers
    return [(name, str(value)) for name, value in items]


def head(start_line: str, headers: Headers = ()) -> bytes:
    lines = [start_line, *(f"{name}: {value}" for name, value in _pairs(headers))]
    return ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1")


def chunk(data: bytes) -> bytes:
    """chunk(b"") ends a body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def request(
    method: str = "GET", target: str = "/", headers: Headers = (), body: bytes = b""
) -> bytes:
    """A request, with Host unless it is given and Content-Length if there is a body."""
    fields = _pairs(headers)
    if not any(name.lower() == "host" for name, _ in fields):
        authority = target if method == "CONNECT" else "app.test"
        fields.insert(0, ("Host", target.split("/")[2] if target[:4] == "http" else authority))
    if body:
        fields.append(("Content-Length", str(len(body))))
    return head(f"{method} {target} HTTP/1.1", fields) + body


def reply(status: int = 200, headers: Headers = (), body: bytes = b"") -> bytes:
    """A response with a Content-Length."""
    fields = [*_pairs(headers), ("Content-Length", len(body))]
    return head(f"HTTP/1.1 {status} Scripted", fields) + body


@dataclass
class Message:
    """A request or a response as it was received. message["Name"] is a field, or None."""

    start_line: str
    headers: Pairs
    body: bytes = b""
    trailers: Pairs = field(default_factory=list)
    complete: bool = False  # the body ended as its framing said that it would
    interim: list["Message"] = field(default_factory=list)  # the 1xx responses before this one
    connection: int = 0  # which of an upstream's connections carried this request, from 1
    time: float = field(default_factory=monotonic)

    def __getitem__(self, name: str) -> str | None:
        values = self.values(name)
        return ", ".join(values) if values else None

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def method(self) -> str:
        return self.start_line.split(" ")[0]

    @property
    def target(self) -> str:
        return self.start_line.split(" ")[1]

    @property
    def status(self) -> int:
        return int(self.start_line.split(" ")[1])

    @property
    def verdict(self) -> tuple[int, int, str | None]:
        """The status, the number of attempts and the stop reason."""
        return self.status, int(self["Retryd-Attempts"] or -1), self["Retryd-Stop"]


class Connection:
    """Reads raise ConnectionError when the peer has gone, and TimeoutError on a hang."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._reader = sock.makefile("rb")
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, data: bytes) -> "Connection":
        self.socket.sendall(data)
        return self

    def half_close(self) -> "Connection":
        self.socket.shutdown(socket.SHUT_WR)
        return self

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def read(self, size: int) -> bytes:
        """Returns fewer bytes only at the end of the stream."""
        return self._reader.read(size)

    def read_to_end(self) -> bytes:
        """Returns all that arrives until the peer closes or resets."""
        data = bytearray()
        with contextlib.suppress(ConnectionError):
            while piece := self._reader.read1(1 << 16):
                data += piece
        return bytes(data)

    def read_head(self) -> Message:
        return Message(self._read_line(), self._read_fields())

    def read_chunk(self) -> bytes:
        """Returns b"" for the last chunk, and leaves the trailers unread."""
        size = int(self._read_line().partition(";")[0], 16)
        data = self.read(size)
        if size and self._read_line():
            raise ValueError("a chunk is longer than its size")
        return data

    def read_body(self, message: Message) -> Message:
        """Fills in the body. One that is cut raises nothing: message.complete stays false."""
        body = bytearray()
        with contextlib.suppress(ConnectionError):
            if (message["Transfer-Encoding"] or "").lower().endswith("chunked"):
                while piece := self.read_chunk():
                    body += piece
                message.trailers = self._read_fields()
            elif length := message["Content-Length"]:
                self._read_exactly(body, int(length))
            elif message.start_line.startswith("HTTP/"):
                body += self._reader.read()
            message.complete = True
        message.body = bytes(body)
        return message

    def read_response(self, method: str = "GET") -> Message:
        interim = []
        response = self.read_head()
        while response.status < 200 and response.status != 101:
            interim.append(response)
            response = self.read_head()
        response.interim = interim
        tunnel = method == "CONNECT" and response.status == 200
        if tunnel or method == "HEAD" or response.status in (101, 204, 304):
            response.complete = True
            return response
        return self.read_body(response)

    def fetch(
        self, method: str = "GET", target: str = "/", headers: Headers = (), body: bytes = b""
    ) -> Message:
        return self.send(request(method, target, headers, body)).read_response(method)

    def _read_exactly(self, into: bytearray, size: int) -> None:
        while len(into) < size:
            piece = self._reader.read1(min(size - len(into), 1 << 20))
            if not piece:
                raise ConnectionAbortedError("closed inside a body")
            into += piece

    def _read_line(self) -> str:
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionAbortedError(f"closed after {line!r}")
        return line.decode("latin-1").rstrip("\r\n")

    def _read_fields(self) -> Pairs:
        lines = [line.partition(":") for line in iter(self._read_line, "")]
        return [(name, value.strip(" \t")) for name, _, value in lines]


def connect(address: Address, source: str | None = None) -> Connection:
    """Opens a connection that ends with the scope. `source` is a loopback address to come from."""
    family, place = locate(address)
    sock = socket.socket(family)
    sock.settimeout(PATIENCE)
    connection = Connection(sock)
    defer(connection.close)
    if source:
        sock.bind((source, 0))
    sock.connect(place)
    return connection


def fetch(
    address: Address,
    method: str = "GET",
    target: str = "/",
    headers: Headers = (),
    body: bytes = b"",
) -> Message:
    """One exchange on a connection of its own."""
    with connect(address) as connection:
        return connection.fetch(method, target, headers, body)
