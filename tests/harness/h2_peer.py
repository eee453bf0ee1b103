"""HTTP/2 clients and upstreams on python3-h2, which objects to whatever breaks the protocol.

No thread runs them. The test plays both ends, and while it waits for one, all of them do their I/O:

    upstream = H2Upstream()
    client = H2Client(Retryd(upstream.url, app={"protocol": "http2"}).port)
    response = client.request()
    upstream.next_request().respond(200, b"hello")
    assert response.wait().body == b"hello"
"""

import contextlib
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings

from .lifetime import defer
from .ports import reserve_port
from .tls import Certificate
from .waiting import PATIENCE
from .wire import Message

Fields = Sequence[tuple[str, str]]

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE = range(9)
END_STREAM, END_HEADERS = 1, 4
MAX_STREAM_ID = 2**31 - 1

_AGAIN = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_actors: list[Any] = []


def frame(kind: int, stream_id: int = 0, payload: bytes = b"", flags: int = 0) -> bytes:
    return struct.pack("!IBI", len(payload) << 8 | kind, flags, stream_id) + payload


def pump_until(ready: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while True:
        for actor in list(_actors):
            actor.pump()
        if ready():
            return
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        awake = [actor for actor in _actors if actor.awake]
        writers = [actor.socket for actor in awake if actor.unsent]
        select.select([actor.socket for actor in awake], writers, [], 0.02)


def _enlist(actor: Any) -> None:
    _actors.append(actor)
    defer(_actors.remove, actor)
    defer(actor.close)


class Stream(Message):
    """What has come in on one stream, and the means to send on it."""

    def __init__(self, peer: "Peer", stream_id: int, reading: bool = True) -> None:
        super().__init__("", [])
        self.peer, self.id, self.reading = peer, stream_id, reading
        self.reset_code: int | None = None
        self.frames: list[str] = []
        self.sent = 0
        self._pieces: list[bytes] = []
        self._unread = 0
        self._unsent = memoryview(b"")
        self._end: Fields | None = None
        peer.streams[stream_id] = self

    @property
    def status(self) -> int:
        return int(self[":status"] or 0)

    @property
    def over(self) -> bool:
        return self.complete or self.reset_code is not None or self.peer.closed

    def wait(self, patience: float = PATIENCE) -> "Stream":
        pump_until(lambda: self.over, f"the end of stream {self.id}", patience)
        self.body = b"".join(self._pieces)
        return self

    def wait_for_bytes(self, count: int) -> bytes:
        pump_until(lambda: sum(map(len, self._pieces)) >= count, f"{count} bytes")
        return b"".join(self._pieces)

    def wait_for_reset(self) -> int | None:
        pump_until(lambda: self.reset_code is not None, f"a reset of stream {self.id}")
        return self.reset_code

    def send_head(self, fields: Fields, end: bool = False) -> "Stream":
        self.peer.h2.send_headers(self.id, fields, end_stream=end)
        return self

    def send(self, data: bytes = b"", end: bool = False, trailers: Fields = ()) -> "Stream":
        """Queues the data, which leaves as the windows allow."""
        self._unsent = memoryview(bytes(self._unsent) + data)
        self._end = trailers if end or trailers else None
        self.push()
        return self

    def respond(
        self, status: int = 200, body: bytes = b"", fields: Fields = (), trailers: Fields = ()
    ) -> "Stream":
        bare = not body and not trailers
        self.send_head([(":status", str(status)), *fields], end=bare)
        return self if bare else self.send(body, end=True, trailers=trailers)

    def reset(self, code: int) -> None:
        self.peer.h2.reset_stream(self.id, code)
        self.reset_code = code

    def read_on(self) -> "Stream":
        self.reading = True
        if self._unread and not self.over:
            # The stream may have ended in bytes whose events are yet to be looked at.
            with contextlib.suppress(h2.exceptions.StreamClosedError, KeyError):
                self.peer.h2.increment_flow_control_window(self._unread, self.id)
        self._unread = 0
        return self

    def push(self) -> None:
        link = self.peer.h2
        while self._unsent and self.reset_code is None:
            size = min(len(self._unsent), link.local_flow_control_window(self.id), 16384)
            if size <= 0:
                return
            link.send_data(self.id, bytes(self._unsent[:size]))
            self._unsent, self.sent = self._unsent[size:], self.sent + size
        if self._end and self.reset_code is None:
            self.send_head(self._end, end=True)
        elif self._end is not None and self.reset_code is None:
            link.end_stream(self.id)
        self._end = None

    def take(self, event: Any) -> None:
        if isinstance(event, h2.events.DataReceived):
            self.frames.append("DATA")
            self._pieces.append(event.data)
            self._unread += event.flow_controlled_length
            if self.reading:
                self.read_on()
        elif isinstance(event, h2.events.InformationalResponseReceived):
            self.interim.append(Message("", event.headers))
        elif isinstance(event, h2.events.TrailersReceived):
            self.frames.append("HEADERS")
            self.trailers = event.headers
        elif isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            self.frames.append("HEADERS")
            self.headers = event.headers
        elif isinstance(event, h2.events.StreamEnded):
            self.complete = True
        elif isinstance(event, h2.events.StreamReset):
            self.reset_code = event.error_code


class Peer:
    """One connection. While `awake` is false it neither reads nor writes, like a frozen host."""

    def __init__(self, sock: socket.socket, client: bool, limit: int = 100) -> None:
        self.socket, self.awake, self.closed = sock, True, False
        self.streams: dict[int, Stream] = {}
        self.goaways: list[tuple[int, ...]] = []  # each is a last stream id and a code
        self.resets: list[tuple[int, ...]] = []  # each is a stream id and a code
        self.pings = 0
        self.unsent = b""
        self.on_request: Callable[[Stream], None] = lambda _: None
        self._input = bytearray()
        self._preface = 0 if client else len(PREFACE)
        self.h2 = h2.connection.H2Connection(
            h2.config.H2Configuration(
                client,
                header_encoding="latin-1",
                validate_outbound_headers=False,
                normalize_outbound_headers=False,
                normalize_inbound_headers=False,
            )
        )
        codes = h2.settings.SettingCodes
        self.h2.local_settings = h2.settings.Settings(client, {codes.MAX_CONCURRENT_STREAMS: limit})
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**30)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        _enlist(self)

    def send_raw(self, data: bytes) -> None:
        self.unsent += self.h2.data_to_send() + data

    def go_away(self, last_id: int) -> None:
        self.send_raw(frame(GOAWAY, 0, struct.pack("!II", last_id, 0)))

    def sync(self) -> None:
        """Returns when the other end has read all that was sent, and its answers have come."""
        self._synced = False
        self.h2.ping(b"sync....")
        pump_until(lambda: self._synced, "the answer to a PING")

    def wait_for_close(self) -> None:
        pump_until(lambda: self.closed, "the connection to close")

    def close(self) -> None:
        self.closed, self.awake = True, False
        self.socket.close()

    def pump(self) -> None:
        if not self.awake:
            return
        try:
            with contextlib.suppress(*_AGAIN):
                while data := self.socket.recv(1 << 18):
                    self._receive(data)
                return self.close()
            for stream in self.streams.values():
                stream.push()
            self.send_raw(b"")
            with contextlib.suppress(*_AGAIN, BrokenPipeError):
                if self.unsent:
                    self.unsent = self.unsent[self.socket.send(self.unsent) :]
        except (ConnectionError, ssl.SSLError):
            self.close()

    def _receive(self, data: bytes) -> None:
        self._input += data
        while len(self._input) >= (
            size := self._preface or 9 + int.from_bytes(self._input[:3], "big")
        ):
            self._dispatch(bytes(self._input[:size]))
            del self._input[:size]
            self._preface = 0

    def _dispatch(self, data: bytes) -> None:
        if data[3] == RST_STREAM:
            self.resets.append(struct.unpack("!II", data[5:13]))
        if data[3] == GOAWAY:  # python3-h2 would take it for the end of every stream
            self.goaways.append(struct.unpack("!II", data[9:17]))
            return
        for event in self.h2.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                self.on_request(Stream(self, event.stream_id))
            self.pings += isinstance(event, h2.events.PingReceived)
            if isinstance(event, h2.events.PingAckReceived):
                self._synced = True
            elif stream := self.streams.get(getattr(event, "stream_id", 0)):
                stream.take(event)


class H2Client(Peer):
    """A connection by prior knowledge, to a port or on a socket that is open already."""

    def __init__(self, place: int | socket.socket) -> None:
        if isinstance(place, int):
            place = socket.create_connection(("127.0.0.1", place), PATIENCE)
        super().__init__(place, client=True)

    def open(self, fields: Fields, end: bool = False, reading: bool = True) -> Stream:
        return Stream(self, self.h2.get_next_available_stream_id(), reading).send_head(fields, end)

    def request(
        self,
        method: str = "GET",
        path: str = "/",
        fields: Fields = (),
        body: bytes | None = b"",
        authority: str = "app.test",
        reading: bool = True,
    ) -> Stream:
        """With None for a body, the request stays open."""
        start = {":method": method, ":scheme": "http", ":authority": authority, ":path": path}
        stream = self.open([*start.items(), *fields], body == b"", reading)
        return stream.send(body, end=True) if body else stream

    def fetch(self, *arguments: Any, **options: Any) -> Stream:
        return self.request(*arguments, **options).wait()


class H2Upstream:
    """Accepts connections, each for `limit` streams. With a certificate it offers h2 by ALPN."""

    awake, unsent = True, b""

    def __init__(self, limit: int = 100, certificate: Certificate | None = None) -> None:
        self.port, self._limit = reserve_port(), limit
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self.peers: list[Peer] = []
        self.requests: list[Stream] = []
        self._taken = 0
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate.cert_file, certificate.key_file)
            self._tls.set_alpn_protocols(["h2"])
        self.socket = socket.create_server(("127.0.0.1", self.port), backlog=256)
        self.socket.setblocking(False)
        _enlist(self)

    def next_request(self, patience: float = PATIENCE) -> Stream:
        """As soon as its head has come."""
        pump_until(lambda: len(self.requests) > self._taken, "a request", patience)
        self._taken += 1
        return self.requests[self._taken - 1]

    def close(self) -> None:
        self.socket.close()

    def pump(self) -> None:
        with contextlib.suppress(BlockingIOError):
            sock, _ = self.socket.accept()
            sock.settimeout(PATIENCE)
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True)
            self.peers.append(Peer(sock, client=False, limit=self._limit))
            self.peers[-1].on_request = self.requests.append
