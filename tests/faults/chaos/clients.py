"""The clients of a chaos run. Each has its own HTTP/1 connections, and all share HTTP/2's."""

import asyncio
import collections
import contextlib
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path as File

from harness import request as encode_request
from harness.https import trusting

from .http1 import Http1
from .http2 import Http2
from .ledger import Ledger
from .link import Fields, Link, Stream
from .plan import CLIENTS, ENFORCED, OUTBOX, UNLISTED, Fate, Lapse, Path, Request, Service


@dataclass
class Addresses:
    """Ports on 127.0.0.1, and the CA of interception."""

    mapped: dict[Service, int]
    forward: int
    origins: dict[Service, int]
    ca_file: File


class Clients:
    def __init__(self, seed: int, addresses: Addresses, ledger: Ledger, patience: float) -> None:
        self._seed, self._addresses, self._ledger, self._patience = (
            seed,
            addresses,
            ledger,
            patience,
        )
        self._tls = {1: trusting(addresses.ca_file), 2: trusting(addresses.ca_file, alpn=["h2"])}
        self._links: dict[tuple[Path, int], Link] = {}
        self._dialing: dict[tuple[Path, int], asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    async def run(self, numbers: Iterator[int]) -> None:
        """Makes requests until the numbers run out, and then closes every connection."""
        try:
            await asyncio.gather(*(self._run_one(client, numbers) for client in range(CLIENTS)))
        finally:
            for link in self._links.values():
                link.drop(abruptly=True)

    async def _run_one(self, client: int, numbers: Iterator[int]) -> None:
        for number in numbers:
            request = Request(self._seed, str(number))
            if request.service is ENFORCED:
                await self._repeat_a_key(client, request)
            elif request.service is OUTBOX:
                await self._submit(client, request)
            elif (
                request.service is UNLISTED and not request.repeatable and request.chance(-2) < 0.3
            ):
                await self._meet_a_limit(client, request)
            else:
                await self._ask(client, request)
            self._ledger.finish(request)

    async def _repeat_a_key(self, client: int, request: Request) -> None:
        """Sends it again when it has ended, and at times while it runs too."""
        first = asyncio.ensure_future(self._ask(client, request))
        if request.chance(-2) < 0.3:
            await asyncio.gather(first, self._ask(CLIENTS + client, request, again=True))
        response = await first
        self._ledger.key_repeated(request, response, await self._ask(client, request, again=True))

    async def _submit(self, client: int, request: Request) -> None:
        ordered = request.lapse is Lapse.NONE and request.chance(-2) < 0.3
        request.order = request.name if ordered else None
        response = await self._ask(client, request)
        if request.keyed:
            self._ledger.resubmitted(request, response, await self._ask(client, request, True))
        if ordered and response and response.fields.get(":status") == "202":
            follower = Request(self._seed, f"{request.name}+", request.path)
            follower.order, follower.follows = request.order, request
            follower.hedged = request.hedged  # which makes it the same endpoint
            self._ledger.counts["deliveries that follow another"] += 1
            await self._ask(client, follower)

    async def _meet_a_limit(self, client: int, request: Request) -> None:
        """A new caller is told to wait, and does not. Its first 429 is sure to start a hold."""
        request.caller, request.first_fate, request.wait = f"new-{request.name}", Fate.LIMITED, 0.1
        response = await self._ask(client, request)
        if response and response.fields.get(":status") == "429":
            hasty = Request(self._seed, f"{request.name}+", request.path)
            hasty.caller, hasty.hedged = request.caller, request.hedged
            hasty.not_before = request.started + request.wait
            self._ledger.counts["requests sent into a hold"] += 1
            await self._ask(client, hasty)
            self._ledger.finish(hasty)

    async def _ask(self, client: int, request: Request, again: bool = False) -> Stream | None:
        """Returns the response, whole or cut, unless the client left without it."""
        link = await self._link(client, request.path)
        # A client that left its first exchange would seem to have refused the certificate.
        wary = request.path.listener == "intercepted" and not link.served
        lapse = Lapse.NONE if again or wary else request.lapse
        self._ledger.begin(request)
        stream = link.open()
        share = request.chance(-3) if lapse is Lapse.CUT_UPLOAD else 1
        link.send(stream, self._head(request), request.body, share)
        if lapse is Lapse.HALF_CLOSE and link.usable and not link.multiplexed:
            return await self._half_close(request, stream)
        if lapse is Lapse.NONE:
            await self._wait(request, stream)
            await self._take(request, stream, judged=not again)
            return stream
        if lapse is Lapse.LEAVE_AFTER_HEAD:
            await self._wait(request, stream, for_head=True)
        link.abort(stream, abruptly=request.chance(-4) < 0.5)
        self._ledger.counts["abandoned by the client"] += 1
        return None

    async def _half_close(self, request: Request, stream: Stream) -> Stream:
        if stream.link.transport.can_write_eof():  # TLS cannot
            with contextlib.suppress(OSError):
                stream.link.transport.write_eof()
        await self._wait(request, stream)
        stream.link.drop(abruptly=False)
        await self._take(request, stream, judged=False)
        return stream

    async def _wait(self, request: Request, stream: Stream, for_head: bool = False) -> None:
        loop = asyncio.get_running_loop()
        over = loop.create_future()

        def wake(_: object) -> None:
            if not over.done():
                over.set_result(None)

        def give_up() -> None:
            self._ledger.hung(request)
            stream.link.abort(stream, abruptly=True)
            wake(None)

        stream.on_end = wake
        if for_head:
            stream.on_head = wake
        alarm = loop.call_later(self._patience, give_up)
        await over
        alarm.cancel()

    async def _take(self, request: Request, response: Stream, judged: bool) -> None:
        self._ledger.response_came(request, response, judged)
        if response.fields.get("connection") == "close":
            response.link.drop(abruptly=False)
        # Refusals are quick, so without a pause one open breaker would use up the numbers.
        if response.fields.get("retryd-stop") in ("breaker-open", "overloaded"):
            await asyncio.sleep(0.2)

    def _head(self, request: Request) -> Fields:
        path = request.path
        authority = f"127.0.0.1:{self._addresses.origins[request.service]}"
        absolute = f"http://{authority}" if (path.listener, path.version) == ("forward", 1) else ""
        fields = {
            ":method": request.method,
            ":scheme": "https" if path.listener == "intercepted" else "http",
            ":authority": authority,
            ":path": absolute + ("/hedged" if request.hedged else "/"),
            "authorization": request.caller,
            "x-id": request.name,
        }
        if request.keyed:
            fields["idempotency-key"] = request.name
        if request.order:
            fields["retryd-order"] = request.order
        if request.method != "GET" and request.chance(-5) < 0.7:
            fields["content-length"] = str(len(request.body))
        return fields

    async def _link(self, client: int, path: Path) -> Link:
        key = path, client if path.version == 1 else 0
        while not (key in self._links and self._links[key].usable):
            async with self._dialing[key]:
                if not (key in self._links and self._links[key].usable):
                    self._links[key] = await asyncio.wait_for(self._dial(path), self._patience)
        return self._links[key]

    async def _dial(self, path: Path) -> Link:
        loop = asyncio.get_running_loop()
        version = Http1 if path.version == 1 else Http2
        mapped = path.listener == "mapped"
        port = self._addresses.mapped[path.service] if mapped else self._addresses.forward
        if path.listener != "intercepted":
            return (await loop.create_connection(version, "127.0.0.1", port))[1]
        sock = socket.create_connection(("127.0.0.1", port))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(
            encode_request("CONNECT", f"127.0.0.1:{self._addresses.origins[path.service]}")
        )
        sock.setblocking(False)
        assert (await loop.sock_recv(sock, 1024)).startswith(b"HTTP/1.1 200")
        # It trusts only the CA of interception, so a plain tunnel would fail here.
        tls = self._tls[path.version]
        return (
            await loop.create_connection(version, sock=sock, ssl=tls, server_hostname="127.0.0.1")
        )[1]
