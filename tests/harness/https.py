"""Clients that speak TLS to retryd, a daemon that intercepts, and parent proxies.

    proxy = Interceptor()
    upstream = proxy.upstream(BUSY, OK)
    assert proxy.open(upstream).fetch().verdict == (200, 2, None)
"""

import contextlib
import socket
import ssl
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .lifetime import defer, spawn, temporary_directory
from .ports import accepts, reserve_port
from .retryd import Config, Retryd
from .tls import Authority, Certificate, TlsUpstream
from .upstream import Step, Upstream
from .waiting import PATIENCE, wait_until
from .wire import Connection, Message, connect


def trusting(
    *roots: Certificate | Path, identity: Certificate | None = None, alpn: Sequence[str] = ()
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for root in roots:
        context.load_verify_locations(root if isinstance(root, Path) else root.cert_file)
    if identity:
        context.load_cert_chain(identity.cert_file, identity.key_file)
    if alpn:
        context.set_alpn_protocols(alpn)
    return context


def secure(plain: Connection, context: ssl.SSLContext, host: str, **options: Any) -> Connection:
    """Shakes hands on an open connection. `options` go to wrap_socket."""
    connection = Connection(context.wrap_socket(plain.socket, server_hostname=host, **options))
    defer(connection.close)
    return connection


def client_hello(context: ssl.SSLContext, host: str) -> bytes:
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=host).do_handshake()
    return outgoing.read()


def tunnel(proxy: Retryd, host: str, port: int, source: str | None = None) -> Connection:
    client = connect(proxy.forward_port, source)
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    assert client.fetch("CONNECT", target).status == 200
    return client


class Interceptor(Retryd):
    """A daemon that intercepts every host, or as `rules` say, with the authority `ca`.

    Its system trust store is the authority `public`, which signs what upstream() makes.
    """

    def __init__(
        self, rules: Config | None = None, ca: Certificate | None = None, **options: Any
    ) -> None:
        self.ca, self.public = ca or Authority(), Authority()
        files = {"cert_file": str(self.ca.cert_file), "key_file": str(self.ca.key_file)}
        intercept: Config = {"hosts": ["*"], **files, **(rules or {})}
        forward = {"intercept": intercept, **options.pop("forward", {})}
        env = {**options.pop("env", {}), **self.public.environment}
        super().__init__(forward=forward, env=env, **options)

    def upstream(
        self, *script: Step, names: Sequence[str] = ("localhost", "127.0.0.1"), **options: Any
    ) -> TlsUpstream:
        return TlsUpstream(*script, certificate=self.public.issue(*names), **options)

    def open(
        self,
        upstream: Upstream,
        host: str = "127.0.0.1",
        context: ssl.SSLContext | None = None,
        source: str | None = None,
    ) -> Connection:
        """By default the client trusts both authorities, so it works with or without retries."""
        context = context or trusting(self.ca, self.public)
        return secure(tunnel(self, host, upstream.port, source), context, host)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def relay(connection: Connection, request: Message) -> None:
    """A parent's step: opens the tunnel that a CONNECT asks for, taking any host for 127.0.0.1."""
    port = int(request.target.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as server, connection:
        connection.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        threading.Thread(target=_copy, args=(connection.socket, server), daemon=True).start()
        _copy(server, connection.socket)


class Tinyproxy:
    """A real parent proxy, which demands the login user:sesame."""

    def __init__(self) -> None:
        port, directory = reserve_port(), temporary_directory()
        self.url = f"http://user:sesame@127.0.0.1:{port}"
        self._log = directory / "log"
        (directory / "conf").write_text(
            f"Port {port}\nListen 127.0.0.1\nBasicAuth user sesame\n"
            f'LogLevel Connect\nLogFile "{self._log}"\n'
        )
        spawn(["tinyproxy", "-d", "-c", directory / "conf"], stdout=subprocess.DEVNULL)
        wait_until(lambda: accepts(port), "tinyproxy to listen")

    def wait_for_request(self, line: str) -> None:
        wait_until(lambda: line in self._log.read_text(), f"tinyproxy to log {line!r}")
