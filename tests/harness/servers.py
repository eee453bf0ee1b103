"""Real servers on loopback, and faults to put in front of them."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from .lifetime import defer, spawn, temporary_directory
from .ports import accepts, reserve_port
from .tls import Certificate
from .upstream import BUSY, Upstream
from .waiting import PATIENCE, wait_until
from .wire import Connection, Message, chunk, connect, head

_NGINX = """\
daemon off;
master_process off;
pid pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
  server {{
    listen 127.0.0.1:{port} {tls};
    root {root};
    gzip on;
    client_max_body_size 0;
    dav_methods PUT;
  }}
}}
"""

_WEBSOCKET_ECHO = """\
import asyncio, sys, websockets

async def echo(peer):
    async for message in peer:
        await peer.send(message)

async def main():
    async with websockets.serve(echo, "127.0.0.1", int(sys.argv[1]), max_size=None):
        await asyncio.Future()

asyncio.run(main())
"""


def _start(argv: Sequence[object], port: int) -> int:
    process = spawn(argv, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})
    wait_until(lambda: process.poll() is not None or accepts(port), f"{argv[0]} to listen")
    assert process.poll() is None, f"{argv[0]} did not start"
    return port


def nginx(root: Path, certificate: Certificate | None = None) -> int:
    """Serves a directory, and stores what is PUT there. Like the others, it returns its port."""
    port, prefix, tls = reserve_port(), temporary_directory(), ""
    if certificate:
        tls = "ssl; ssl_certificate {cert_file}; ssl_certificate_key {key_file}"
        tls = tls.format_map(certificate.settings)
    (prefix / "nginx.conf").write_text(_NGINX.format(port=port, root=root, tls=tls))
    return _start(["nginx", "-e", "stderr", "-p", prefix, "-c", "nginx.conf"], port)


def httpbin() -> int:
    port = reserve_port()
    argv = [sys.executable, "-m", "httpbin.core", "--host", "127.0.0.1", "--port", port]
    return _start(argv, port)


def websocket_echo() -> int:
    port = reserve_port()
    return _start([sys.executable, "-c", _WEBSOCKET_ECHO, port], port)


def git_backend(root: Path) -> int:
    """Serves the repositories in a directory through git's own CGI program."""

    def answer(connection: Connection, request: Message) -> None:
        path, _, query = request.target.partition("?")
        variables = {
            **{f"HTTP_{name.upper().replace('-', '_')}": value for name, value in request.headers},
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request["Content-Type"] or "",
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=request.body, env=variables, timeout=PATIENCE
        )
        fields, _, body = output.partition(b"\r\n\r\n")
        connection.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n%b\r\n\r\n" % fields)
        connection.send(chunk(body) + chunk(b""))
        if request["Connection"] == "close":
            connection.close()

    return Upstream(answer).port


def silence(address: tuple[str, int]) -> None:
    """Makes connections to a loopback address hang, by filling a listener's queue."""
    defer(socket.create_server(address, backlog=0).close)
    connect(address)


def saboteur(port: int) -> Upstream:
    """Stands before the server on `port`, and spoils three attempts of every request.

    The first gets a 503, the second a reset, and the third half of the server's answer.
    """

    def answer(connection: Connection, request: Message) -> None:
        retry = int(request["Retryd-Retry"] or 0)
        if retry == 0:
            connection.send(BUSY)
        elif retry == 1:
            connection.reset()
        else:
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as server:
                server.sendall(_as_last_request(request))
                _relay(Connection(server), connection, request, cut=retry == 2)

    return Upstream(answer)


def _as_last_request(request: Message) -> bytes:
    closing = [] if request["Upgrade"] else [("Connection", "close")]
    fields = [field for field in request.headers if field[0] not in ("Retryd-Retry", "Expect")]
    body = chunk(request.body) + chunk(b"") if request["Transfer-Encoding"] else request.body
    return head(request.start_line, fields + closing) + body


def _relay(server: Connection, client: Connection, request: Message, cut: bool) -> None:
    with server, client:
        response = server.read_head()
        start = head(response.start_line, response.headers)
        # An answer that will be cut is read to its end too. A server still at work on it would
        # disturb the retry: httpbin's threads draw seeded bytes from one generator.
        body = b"" if response.status == 101 else server.read_to_end()
        if cut and not _survives_a_cut(request, response):
            client.send(start[: len(start) // 2])
        elif response.status == 101:
            client.send(start)
            threading.Thread(target=_copy, args=(client, server), daemon=True).start()
            _copy(server, client)
        else:
            client.send(start + (body[: len(body) // 2] if cut else body))


def _survives_a_cut(request: Message, response: Message) -> bool:
    """Whether retryd holds or resumes this body. Any other answer is cut inside its head."""
    length = int(response["Content-Length"] or 0) if request.method != "HEAD" else 0
    resumable = response.status == 200 and (response["ETag"] or "").startswith('"')
    return length > 0 and (length <= 64 * 1024 or resumable)


def _copy(source: Connection, sink: Connection) -> None:
    """A WebSocket peer sends nothing ahead of the handshake, so no reader holds any of it."""
    with contextlib.suppress(OSError):
        while data := source.socket.recv(1 << 16):
            sink.send(data)
        sink.half_close()
