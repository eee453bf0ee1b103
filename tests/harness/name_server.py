"""A name server on loopback, over UDP and TCP, that records what it was asked.

    names = NameServer({"app.test": ["127.0.0.1", "::1"]})
    proxy = Retryd("http://app.test:8080", dns=names.settings)
"""

import contextlib
import ipaddress
import socket
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from .lifetime import defer
from .ports import reserve_port

A, CNAME, AAAA = 1, 5, 28
SERVFAIL, NXDOMAIN = 2, 3

_RESPONSE = 0x8180  # with recursion desired and available
_TRUNCATED = 0x0200
_UDP_SIZE = 512


class Alias(NamedTuple):
    target: str
    ttl: int = 60


# A name's addresses, another name, or the code of an error.
Entry = list[str] | Alias | int


class Question(NamedTuple):
    name: str
    kind: int
    transport: str
    number: bytes  # the same when a question is sent again


def _encode(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0"


def _record(name: str, kind: int, ttl: int, data: bytes) -> bytes:
    return _encode(name) + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data


def _parse(query: bytes, transport: str) -> tuple[Question, bytes]:
    """The question, and its bytes."""
    labels, at = [], 12
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode("latin-1"))
        at += 1 + size
    kind = int.from_bytes(query[at + 1 : at + 3], "big")
    return Question(".".join(labels).lower(), kind, transport, query[:2]), query[12 : at + 5]


def _send_late(sock: socket.socket, answer: bytes, client: tuple[str, int]) -> None:
    with contextlib.suppress(OSError):  # the test may be over
        sock.sendto(answer, client)


class NameServer:
    """A test may change `zone`, `ttl` and the three hooks at any time. Other names do not exist."""

    def __init__(
        self, zone: dict[str, Entry] | None = None, ttl: int = 60, host: str = "127.0.0.1"
    ) -> None:
        self.zone = zone or {}
        self.ttl = ttl
        self.ignores: Callable[[Question], bool] = lambda _: False
        self.fails: Callable[[Question], bool] = lambda _: False
        self.delay: Callable[[Question], float] = lambda _: 0  # in seconds, over UDP
        self.questions: list[Question] = []
        place = host, reserve_port()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.address = f"[{host}]:{place[1]}" if ":" in host else f"{host}:{place[1]}"
        self.settings = {"servers": [self.address]}
        datagrams = socket.socket(family, socket.SOCK_DGRAM)
        datagrams.bind(place)
        self._start(self._serve_udp, datagrams)
        self._start(self._serve_tcp, socket.create_server(place, family=family))

    def asked(self) -> list[str]:
        """The name in each lookup so far, however often its AAAA question was sent."""
        lookups = {(each.name, each.number): None for each in self.questions if each.kind == AAAA}
        return [name for name, _ in lookups]

    def _start(self, serve: Callable[[socket.socket], None], sock: socket.socket) -> None:
        def run() -> None:
            with contextlib.suppress(OSError), sock:
                serve(sock)

        def stop() -> None:
            with contextlib.suppress(OSError):  # it wakes the reader even when it objects
                sock.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=run, daemon=True).start()
        defer(stop)

    def _serve_udp(self, sock: socket.socket) -> None:
        while True:
            query, client = sock.recvfrom(_UDP_SIZE)
            if not query:
                return
            delay = self.delay(_parse(query, "udp")[0])
            answer = self._answer(query, "udp")
            if answer and delay:
                timer = threading.Timer(delay, _send_late, (sock, answer, client))
                timer.daemon = True
                timer.start()
            elif answer:
                sock.sendto(answer, client)

    def _serve_tcp(self, listener: socket.socket) -> None:
        while True:
            with contextlib.suppress(ConnectionError), listener.accept()[0] as sock:
                while size := int.from_bytes(sock.recv(2, socket.MSG_WAITALL), "big"):
                    if answer := self._answer(sock.recv(size, socket.MSG_WAITALL), "tcp"):
                        sock.sendall(struct.pack("!H", len(answer)) + answer)

    def _answer(self, query: bytes, transport: str) -> bytes | None:
        question, echo = _parse(query, transport)
        ignored = self.ignores(question)
        code, records = self._look_up(question.name, question.kind)
        if self.fails(question):
            code, records = SERVFAIL, []
        self.questions.append(question)  # now a test that waits for it may change the zone
        if transport == "udp" and 12 + len(echo) + sum(map(len, records)) > _UDP_SIZE:
            code, records = _TRUNCATED, []
        counts = struct.pack("!5H", _RESPONSE | code, 1, len(records), 0, 0)
        return None if ignored else query[:2] + counts + echo + b"".join(records)

    def _look_up(self, name: str, kind: int) -> tuple[int, list[bytes]]:
        entry = self.zone.get(name, NXDOMAIN)
        if isinstance(entry, int):
            return entry, []
        if isinstance(entry, Alias):
            code, records = self._look_up(entry.target, kind)
            return code, [_record(name, CNAME, entry.ttl, _encode(entry.target)), *records]
        packed = (ipaddress.ip_address(address).packed for address in entry)
        size = {A: 4, AAAA: 16}.get(kind)
        return 0, [_record(name, kind, self.ttl, data) for data in packed if len(data) == size]
