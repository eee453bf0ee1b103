"""What HTTP/1 and HTTP/2 have in common, for a client or a server that misbehaves on purpose."""

import asyncio
import socket
import struct
from collections.abc import Callable
from typing import Any

Fields = dict[str, str]  # in lower case, with HTTP/2's pseudo-fields first in either version


def ignore(_: "Stream") -> None:
    pass


class Stream:
    """The message that comes in on one exchange. Its link calls `on_end` once, whole or cut."""

    __slots__ = ("link", "id", "fields", "body", "complete", "on_head", "on_end")

    def __init__(self, link: "Link", stream_id: int, on_head: "Handler" = ignore) -> None:
        self.link, self.id = link, stream_id
        self.fields: Fields = {}
        self.body = bytearray()
        self.complete = False
        self.on_head, self.on_end = on_head, ignore


Handler = Callable[[Stream], None]


class Link(asyncio.Protocol):
    """One connection. A server's has `on_request`, which is called at each request's head."""

    multiplexed = False
    transport: Any

    def __init__(self, on_request: Handler | None = None) -> None:
        self.on_request = on_request
        self.streams: dict[int, Stream] = {}  # those that have yet to end
        self.dropped = False  # by this end, which may have lost what it sent last
        self.served = 0  # whole messages that have come in
        self.closed = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, _: Exception | None) -> None:
        self.closed.set()
        for stream in list(self.streams.values()):
            self.end(stream, complete=False)

    @property
    def usable(self) -> bool:
        return not (self.dropped or self.closed.is_set() or self.transport.is_closing())

    def write(self, data: bytes) -> None:
        if self.usable:
            self.transport.write(data)

    def end(self, stream: Stream, complete: bool) -> None:
        if self.streams.pop(stream.id, None):
            stream.complete = complete
            self.served += complete
            on_end, stream.on_end, stream.on_head = stream.on_end, ignore, ignore
            on_end(stream)

    def drop(self, abruptly: bool) -> None:
        """Ends the connection with a reset, or else with a FIN."""
        if self.usable and abruptly:
            sock = self.transport.get_extra_info("socket")
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.transport.abort()
        elif self.usable:
            self.transport.close()
        self.dropped = True

    def open(self) -> Stream:
        """A client's next exchange."""
        raise NotImplementedError

    def send(self, stream: Stream, fields: Fields, body: bytes, share: float = 1) -> None:
        """Sends a message, or only that share of it. With no content-length it is streamed."""
        raise NotImplementedError

    def abort(self, stream: Stream, abruptly: bool) -> None:
        """Gives up on one exchange, in one of the two ways that the version has."""
        raise NotImplementedError
