"""Builds and steers watch_sync.c, and checks that nothing is promised before it is on the disk.

SIGKILL leaves the kernel's cache intact, so a crash run cannot tell a write from a synced one.
"""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

from harness import OK, Connection, Message, Upstream, defer, in_parallel, scope
from harness import temporary_directory
from harness.store import enforcing, with_outbox

CLIENTS, REQUESTS_EACH = 8, 5
_MARK = re.compile(rb"mark-\d+-\d+-end")


class WatchedDisk:
    """The disk of a program that is started with `env`. It must be made before that program.

    Each sync takes `delay` seconds, waits while `ready` is clear, and fails if `error` is an errno.
    `synced` holds the marks that were in a file when a sync of it began, once that sync may end.
    """

    def __init__(self, delay: float = 0) -> None:
        directory = temporary_directory()
        library, address = directory / "watch_sync.so", str(directory / "syncs")
        source = Path(__file__).with_name("watch_sync.c")
        flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE"]
        subprocess.run(["cc", *flags, "-o", str(library), str(source)], check=True)
        self.env = {
            "LD_PRELOAD": str(library),
            "WATCH_SYNC": address,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        self.delay, self.error = delay, 0
        self.begun = self.last_ended = 0  # syncs are numbered from 1
        self.synced: set[bytes] = set()
        self.ready = threading.Event()
        self.ready.set()
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(address)
        listener.listen()
        defer(listener.close)
        defer(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def _serve(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._sync, args=listener.accept()[:1], daemon=True).start()

    def _sync(self, program: socket.socket) -> None:
        with program, contextlib.suppress(ConnectionError):  # it may be killed while it waits
            path = Path(os.fsdecode(program.recv(4096)))
            marks = _MARK.findall(path.read_bytes()) if path.is_file() else []
            number = self.begun = self.begun + 1
            time.sleep(self.delay)
            self.ready.wait()
            if not (error := self.error):
                self.synced.update(marks)
                self.last_ended = number
            program.send(bytes([error]))


def _marks(client: int) -> list[bytes]:
    return [b"mark-%d-%d-end" % (client, number) for number in range(REQUESTS_EACH)]


def accepted_before_sync(binary: Path | None = None) -> list[bytes]:
    """The bodies whose 202 came too early, among many that arrive during each other's syncs."""

    def submit(client: int) -> list[bytes]:
        early = []
        for mark in _marks(client):
            proxy.submit(body=mark)
            if mark not in disk.synced:
                early.append(mark)
        return early

    with scope():
        disk = WatchedDisk(delay=0.03)
        proxy = with_outbox(Upstream(OK), env=disk.env, binary=binary)
        return sum(in_parallel(CLIENTS, submit), [])


def sent_before_sync(binary: Path | None = None) -> list[bytes]:
    """The enforced requests that reached the upstream before their keys reached the disk.

    The file holds only a digest of a key, so this asks for a whole sync after the request was made.
    """
    early: list[bytes] = []

    def charge(connection: Connection, request: Message) -> None:
        if disk.last_ended <= int(request["X-Syncs-Begun"] or 0):
            early.append(request.body)
        connection.send(OK)

    with scope():
        disk = WatchedDisk(delay=0.03)
        proxy = enforcing(Upstream(charge), env=disk.env, binary=binary)
        for mark in _marks(0):
            headers = {"Idempotency-Key": mark.decode(), "X-Syncs-Begun": disk.begun}
            assert proxy.fetch("POST", "/pay", headers, mark).status == 200
    return early
