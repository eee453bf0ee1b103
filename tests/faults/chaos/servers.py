"""The servers of a chaos run, which deal each attempt its fate."""

import asyncio
import functools
import ssl
from typing import Any

from harness import reserve_port
from harness.tls import Certificate

from .http1 import Http1, encode
from .http2 import Http2
from .ledger import Ledger
from .link import Fields, Link, Stream
from .plan import Attempt, Fate, Request, Service

_SLOW = 0.05  # seconds
_STRAY = encode({":status": "200", "x-id": "nobody", "content-length": "0"}, b"")


class _Greeter(asyncio.Protocol):
    """Hands a new connection to the version that ALPN chose, or else to the server's own."""

    def __init__(self, server: "Server") -> None:
        self._server = server

    def connection_made(self, transport: Any) -> None:
        tls = transport.get_extra_info("ssl_object")
        link = self._server.adopt(tls.selected_alpn_protocol() if tls else None)
        transport.set_protocol(link)
        link.connection_made(transport)


class Server:
    """One replica of a service. With a certificate, it offers both versions over TLS."""

    def __init__(
        self,
        service: Service,
        ledger: Ledger,
        certificate: Certificate | None = None,
        protocol: str = "http/1.1",
    ) -> None:
        self.service, self.port = service, reserve_port()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self._ledger, self._protocol = ledger, protocol
        self._links: list[Link] = []
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate.cert_file, certificate.key_file)
            self._tls.set_alpn_protocols(["h2", "http/1.1"])

    async def start(self) -> None:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: _Greeter(self), "127.0.0.1", self.port, ssl=self._tls, backlog=1024
        )

    def stop(self, abruptly: bool) -> None:
        self._listener.close()
        for link in self._links:
            link.drop(abruptly)

    def open_links(self) -> list[Link]:
        return [link for link in self._links if not link.closed.is_set()]

    def adopt(self, protocol: str | None) -> Link:
        link = (Http2 if (protocol or self._protocol) == "h2" else Http1)(self._on_head)
        self._links = [*self.open_links(), link]
        return link

    def _on_head(self, stream: Stream) -> None:
        link = stream.link
        request = self._ledger.find(stream.fields)
        if not request:
            return link.drop(abruptly=True)
        fate = request.next_fate(self.service)
        attempt = Attempt(self.service, link, fate, len(request.attempts))
        self._ledger.attempt_began(request, attempt, stream.fields)
        if fate is not Fate.REFUSED or not isinstance(link, Http2):
            stream.on_end = functools.partial(self._on_end, request, attempt)
        elif request.chance(attempt.number, 1) < 0.7:
            link.refuse(stream)
        else:
            link.go_away(refused=stream)

    def _on_end(self, request: Request, attempt: Attempt, stream: Stream) -> None:
        if not stream.complete:
            return
        self._ledger.attempt_arrived(request, attempt, stream.body)
        if attempt.fate is Fate.SLOW:
            asyncio.get_running_loop().call_later(_SLOW, _deal, request, attempt, stream)
        else:
            _deal(request, attempt, stream)


def _answer(request: Request, attempt: Attempt, asked: Fields) -> tuple[Fields, bytes]:
    body = request.answer
    fields = _head(200, request, attempt)
    if request.method == "GET":
        fields["etag"] = '"1"'  # the same for all, so only the bytes can tell a wrong resumption
    if wanted := asked.get("range"):
        start = int(wanted.removeprefix("bytes=").partition("-")[0])
        fields |= {":status": "206", "content-range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
        body = body[start:]
    if wanted or request.chance(-1) < 0.7:
        fields["content-length"] = str(len(body))
    return fields, body


def _head(status: object, request: Request, attempt: Attempt) -> Fields:
    return {":status": str(status), "x-id": request.name, "x-attempt": str(attempt.number)}


def _deal(request: Request, attempt: Attempt, stream: Stream) -> None:
    link, fate = stream.link, attempt.fate
    heads = request.chance(attempt.number, 1) < 0.5

    def refuse(status: object, **fields: str) -> None:
        link.send(stream, _head(status, request, attempt) | fields | {"content-length": "0"}, b"")

    match fate:
        case Fate.BUSY | Fate.REFUSED:
            refuse(503)
        case Fate.LIMITED:
            refuse(429, **{"retry-after-ms": f"{request.wait * 1000:.0f}"})
        case Fate.BAD_GATEWAY:
            refuse(502 if heads else 504)
        case Fate.GARBAGE:
            refuse("two")
        case Fate.ABORT:
            link.abort(stream, abruptly=heads)
        case Fate.DROP:
            link.drop(abruptly=heads)
        case Fate.CUT:
            share = request.chance(attempt.number, 2)
            link.send(stream, *_answer(request, attempt, stream.fields), share)
            link.abort(stream, abruptly=heads)
        case Fate.STALL:
            pass
        case _:
            _deliver(stream, fate, *_answer(request, attempt, stream.fields))


def _deliver(stream: Stream, fate: Fate, fields: Fields, body: bytes) -> None:
    link = stream.link
    # A stray answer that came in a later read would be any proxy's next response.
    if fate is Fate.ANSWER_TWICE and not link.multiplexed and len(body) < 2000:
        link.write(encode(fields, body) + _STRAY)
    else:
        link.send(stream, fields, body)
    if fate is Fate.ANSWER_AND_LEAVE and isinstance(link, Http2):
        link.go_away()
    elif fate is Fate.ANSWER_AND_LEAVE:
        link.drop(abruptly=False)
