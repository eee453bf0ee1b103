"""Starts HAProxy, nginx or nghttpx on loopback, with one worker, in front of an upstream's ports.

    with scope(), haproxy(upstream_port, "retries 3") as peer:
        measure(peer.port, peer.pid)

A peer stops when its `with` block or the harness's scope ends, whichever comes first.
"""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness import accepts, program, reserve_port, spawn, temporary_directory, wait_until

HAPROXY = """\
global
  nbthread 1
  maxconn {connections}
  {process}
defaults
  mode http
  http-reuse always
  timeout connect 2s
  timeout client 5m
  timeout server 60s
listen proxy
  bind 127.0.0.1:{port} {bind}
  default-server {server}
  {options}
  {servers}
"""

NGINX = """\
daemon off;
master_process off;
pid {directory}/pid;
events {{ worker_connections {connections}; }}
http {{
  access_log off;
  client_body_temp_path {directory}/body;
  proxy_temp_path {directory}/proxy;
  fastcgi_temp_path {directory}/fastcgi;
  scgi_temp_path {directory}/scgi;
  uwsgi_temp_path {directory}/uwsgi;
  keepalive_requests 1000000000;
  upstream origin {{
    {balance}
    {servers}
    keepalive 256;
    keepalive_requests 1000000000;
  }}
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location / {{
      proxy_pass {scheme}://origin;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      {options}
    }}
  }}
}}
"""


class Peer:
    def __init__(self, argv: list[object], port: int, log: Path) -> None:
        with log.open("w") as output:
            self.process = spawn(argv, stdout=output, stderr=output)
        self.port, self.pid = port, self.process.pid

        def listening() -> bool:
            assert self.process.poll() is None, f"{argv[0]} did not start:\n{log.read_text()}"
            return accepts(port)

        wait_until(listening, f"{argv[0]} to listen")

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


def executable(name: str) -> str:
    """Debian puts the peers in /usr/sbin, which only root has on its path."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or name


def version(name: str) -> str:
    result = subprocess.run([executable(name), "-v"], capture_output=True, text=True, check=True)
    return " ".join((result.stdout + result.stderr).split()[:3])


def _ports(upstream: int | Sequence[int]) -> Sequence[int]:
    return [upstream] if isinstance(upstream, int) else upstream


def haproxy(
    upstream: int | Sequence[int],
    options: str = "",
    server: str = "",
    process: str = "",
    connections: int = 4000,
    bind: str = "",
) -> Peer:
    """`options` go in the proxy's section, `server` on each server and `process` in `global`."""
    port, directory = reserve_port(), temporary_directory()
    config = directory / "haproxy.cfg"
    config.write_text(
        HAPROXY.format(
            port=port,
            servers="\n  ".join(f"server s{n} 127.0.0.1:{n}" for n in _ports(upstream)),
            options=options,
            server=server,
            process=process,
            bind=bind,
            connections=connections,
        )
    )
    return Peer([executable("haproxy"), "-db", "-f", config], port, directory / "log")


def nginx(
    upstream: int | Sequence[int],
    options: str = "",
    server: str = "max_fails=0",
    copies: int = 1,
    connections: int = 12000,
    scheme: str = "http",
    balance: str = "",
) -> Peer:
    """`options` go in the location, `server` on each `server` line and `balance` before those.

    nginx tries each line once for a request, so it needs `copies` of the line to retry.
    """
    port, directory = reserve_port(), temporary_directory()
    config = directory / "nginx.conf"
    config.write_text(
        NGINX.format(
            port=port,
            directory=directory,
            balance=balance,
            servers="".join(f"server 127.0.0.1:{n} {server}; " for n in _ports(upstream)) * copies,
            scheme=scheme,
            options=options,
            connections=connections,
        )
    )
    return Peer([executable("nginx"), "-e", "stderr", "-c", config], port, directory / "log")


def nghttpx(upstream: int, h2: bool) -> Peer:
    port = reserve_port()
    argv: list[object] = [executable("nghttpx"), "--conf=/dev/null", "--single-process"]
    argv += [f"-f127.0.0.1,{port};no-tls", f"-b127.0.0.1,{upstream}" + ";;proto=h2" * h2]
    argv += ["--backend-connections-per-host=128", "--no-ocsp"]
    return Peer(argv, port, temporary_directory() / "log")


def relay(upstream: int) -> Peer:
    """No HTTP proxy, but the least that one could cost: relay.c."""
    port = reserve_port()
    return Peer([program("tests/bench/relay"), port, upstream], port, temporary_directory() / "log")
