"""Large bodies through faults: they must arrive whole, with retryd under 40 MiB resident.

A 1 GiB download is cut ten times, and a 100 MiB upload gets a 503 and is replayed. Each runs
over plain HTTP and over TLS, in a fresh retryd. It prints a table, and exits 1 on a miss.
"""

import hashlib
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harness import Connection, Message, Retryd, Upstream, early, head, reply, request, scope
from harness.tls import Authority, TlsUpstream
from harness.upstream import Step

MIB = 1 << 20
DOWNLOAD_SIZE, CUTS = 1024 * MIB, 10
UPLOAD_SIZE = 100 * MIB
MAX_RESIDENT_MIB = 40

# Its length is a prime, so that a piece in the wrong place changes the checksum.
PATTERN = random.Random(1).randbytes(1_000_003)


def content(start: int, end: int) -> Iterator[bytes]:
    while start < end:
        piece = PATTERN[start % len(PATTERN) :][: end - start]
        start += len(piece)
        yield piece


def received(connection: Connection, size: int) -> Iterator[bytes]:
    while size > 0 and (piece := connection.read(min(size, MIB))):
        size -= len(piece)
        yield piece


def checksum(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def start(step: Step, tls: bool, **retry: Any) -> tuple[Upstream, Retryd]:
    authority = Authority()
    certificate = authority.issue("127.0.0.1")
    upstream = TlsUpstream(step, certificate=certificate) if tls else Upstream(step)
    return upstream, Retryd(upstream, app={"tls": authority.settings} if tls else None, retry=retry)


def serve_until_the_next_cut(connection: Connection, asked: Message) -> None:
    first = int((asked["Range"] or "bytes=0-")[6:-1])
    fields = {"ETag": '"1"', "Content-Length": DOWNLOAD_SIZE - first}
    if first:
        fields["Content-Range"] = f"bytes {first}-{DOWNLOAD_SIZE - 1}/{DOWNLOAD_SIZE}"
    connection.send(head(f"HTTP/1.1 {206 if first else 200} OK", fields))
    retry = int(asked["Retryd-Retry"] or 0)
    for piece in content(first, DOWNLOAD_SIZE * (retry + 1) // (CUTS + 1)):
        connection.send(piece)
    if retry % 2:
        connection.reset()
    else:
        connection.close()


def download(tls: bool) -> tuple[Upstream, Retryd, list[str]]:
    upstream, proxy = start(serve_until_the_next_cut, tls, max_retries=CUTS)
    client = proxy.connect().send(request())
    client.read_head()
    return upstream, proxy, [checksum(received(client, DOWNLOAD_SIZE))]


def upload(tls: bool) -> tuple[Upstream, Retryd, list[str]]:
    checksums = []

    def take(connection: Connection, sent: Message) -> None:
        checksums.append(checksum(received(connection, UPLOAD_SIZE)))
        connection.send(reply(200 if sent["Retryd-Retry"] else 503))

    upstream, proxy = start(early(take), tls, max_body=UPLOAD_SIZE)
    client = proxy.connect().send(request("PUT", headers={"Content-Length": UPLOAD_SIZE}))
    for piece in content(0, UPLOAD_SIZE):
        client.send(piece)
    assert client.read_response().status == 200
    return upstream, proxy, checksums


Transfer = Callable[[bool], tuple[Upstream, Retryd, list[str]]]


def measure(title: str, transfer: Transfer, size: int, attempts: int) -> bool:
    """Prints a row for each protocol, and returns whether both met the targets."""
    expected, met = checksum(content(0, size)), True
    for tls in False, True:
        with scope():
            began = time.monotonic()
            upstream, proxy, checksums = transfer(tls)
            seconds = time.monotonic() - began
            whole, peak = set(checksums) == {expected}, proxy.memory_kib("VmHWM") / 1024
            print(
                f"| {title} | {'HTTPS' if tls else 'HTTP'} | {len(upstream.requests)}"
                f" | {'right' if whole else 'WRONG'} | {peak:.1f} MiB | {seconds:.1f} s |"
            )
            met &= whole and len(upstream.requests) == attempts and peak < MAX_RESIDENT_MIB
    return met


def main() -> int:
    print("| Transfer | Upstream | Attempts | SHA-256 | Peak resident | Time |")
    print("|---|---|---|---|---|---|")
    met = measure("1 GiB download, cut ten times", download, DOWNLOAD_SIZE, CUTS + 1)
    met &= measure("100 MiB upload, replayed", upload, UPLOAD_SIZE, 2)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
