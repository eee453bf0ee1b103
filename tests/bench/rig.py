"""What the cost benchmark stands on: an origin, load from wrk, and a process's CPU and memory.

The proxy under test has the first core to itself. wrk and the origin share the second.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import peers
from harness import connect, reserve_port, temporary_directory
from harness import Connection, request
from harness.tls import Authority

ORIGIN = """\
daemon off;
master_process off;
pid {directory}/pid;
events {{ worker_connections 12000; }}
http {{
  access_log off;
  client_body_temp_path {directory}/body;
  proxy_temp_path {directory}/proxy;
  fastcgi_temp_path {directory}/fastcgi;
  scgi_temp_path {directory}/scgi;
  uwsgi_temp_path {directory}/uwsgi;
  keepalive_requests 1000000000;
  http2_max_concurrent_streams 1000;
  open_file_cache max=9;
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    listen 127.0.0.1:{h2_port} http2 backlog=4096;
    listen 127.0.0.1:{tls_port} ssl backlog=4096;
    ssl_certificate {certificate.cert_file};
    ssl_certificate_key {certificate.key_file};
    ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    root {directory};
    location = /busy {{ return 503; }}
    location = /file {{ sendfile on; }}
    location = /large {{ }}
    location = /large-file {{ sendfile on; alias {directory}/large; }}
    location / {{ return 200 "{small}"; }}
  }}
}}
"""

PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]


def threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def pin(pid: int, core: int) -> None:
    for thread in threads(pid):
        os.sched_setaffinity(int(thread.name), {core})


def cpu_us(pid: int) -> float:
    """User and system time together, over all threads."""
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads(pid)) / 1e3


def resident_bytes(pid: int) -> int:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"Rss:\s*(\d+)", rollup)[0]) * 1024


class Origin:
    """An nginx that answers /large and /large-file with 1 MiB, /busy with 503, all else with 100 B.

    /file and /large-file go by sendfile, so the head leaves apart from the body.
    """

    def __init__(self) -> None:
        self.port, self.tls_port, self.h2_port = reserve_port(), reserve_port(), reserve_port()
        self.authority = Authority()
        directory = temporary_directory()
        (directory / "file").write_bytes(bytes(100))
        (directory / "large").write_bytes(bytes(1 << 20))
        config = directory / "nginx.conf"
        config.write_text(
            ORIGIN.format(
                directory=directory,
                port=self.port,
                tls_port=self.tls_port,
                h2_port=self.h2_port,
                certificate=self.authority.issue("localhost"),
                small="x" * 100,
            )
        )
        argv: list[object] = [peers.executable("nginx"), "-e", "stderr", "-c", config]
        pin(peers.Peer(argv, self.port, directory / "log").pid, LOAD_CORE)


@dataclass
class Load:
    path: str = "/"
    connections: int = 64
    script: str = ""  # Lua, for wrk
    scheme: str = "http"
    streams: int = 0  # on each connection; with any, h2load takes the place of wrk


@dataclass
class Outcome:
    requests: int
    rate: float
    p99_us: float


def apply_load(port: int, load: Load, seconds: int) -> Outcome:
    script = temporary_directory() / "load.lua"
    script.write_text(
        load.script + '\ndone = function(_, latency) print("p99", latency:percentile(99)) end'
    )
    argv = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s"]
    argv += ["--timeout", "10s", "-s", script, f"{load.scheme}://127.0.0.1:{port}{load.path}"]
    text = subprocess.check_output([str(word) for word in argv], text=True)
    assert "Non-2xx" not in text and "Socket errors" not in text, text
    figures = (r"(\d+) requests in", r"Requests/sec:\s*(\S+)", r"p99\s+(\S+)")
    requests, rate, p99_us = (float(re.findall(figure, text)[0]) for figure in figures)
    return Outcome(int(requests), rate, p99_us)


def apply_h2_load(port: int, load: Load, seconds: int) -> int:
    """Returns how many requests were answered."""
    argv = ["taskset", "-c", LOAD_CORE, "h2load", f"-c{load.connections}", f"-m{load.streams}"]
    argv += [f"-D{seconds}", f"http://127.0.0.1:{port}{load.path}"]
    text = subprocess.check_output([str(word) for word in argv], text=True)
    assert " 0 failed, 0 errored" in text, text
    return int(re.findall(r"(\d+) succeeded", text)[0])


def cpu_us_a_request(port: int, pid: int, load: Load, seconds: int) -> float:
    pin(pid, PROXY_CORE)
    before = cpu_us(pid)
    if load.streams:
        requests = apply_h2_load(port, load, seconds)
    else:
        requests = apply_load(port, load, seconds).requests
    return (cpu_us(pid) - before) / requests


def open_idle(port: int, count: int) -> list[Connection]:
    """Connections that have each had one response."""
    clients = []
    for _ in range(count):
        clients.append(connect(port))
        assert clients[-1].fetch().status == 200
    return clients


def open_waiting(port: int, count: int) -> list[Connection]:
    """Connections that have each sent a request for /busy, with a typical client's fields."""
    fields = {"User-Agent": "python-requests/2.28.1", "Accept": "*/*", "Accept-Encoding": "gzip"}
    return [connect(port).send(request(target="/busy", headers=fields)) for _ in range(count)]
