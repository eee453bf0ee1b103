"""Drives the real programs from outside, on loopback. Shared by scenarios and benchmarks.

    with scope():  # pytest opens one for each test
        upstream = Upstream(reply(503), reply(200))
        proxy = Retryd(upstream, retry={"max_retries": 1})
        assert proxy.fetch().verdict == (200, 2, None)
"""

from .lifetime import defer, scope, spawn, temporary_directory
from .ports import Address, accepts, reserve_port
from .procfs import open_files
from .redis_server import Redis
from .retryd import BUILD, ROOT, Retryd, program, run
from .upstream import BUSY, OK, Gate, Upstream, close, early, reset, stall, then
from .waiting import PATIENCE, in_parallel, wait_until
from .wire import Connection, Message, chunk, connect, fetch, head, reply, request

__all__ = [
    "Address",
    "BUILD",
    "BUSY",
    "Connection",
    "Gate",
    "Message",
    "OK",
    "PATIENCE",
    "ROOT",
    "Redis",
    "Retryd",
    "Upstream",
    "accepts",
    "chunk",
    "close",
    "connect",
    "defer",
    "early",
    "fetch",
    "head",
    "in_parallel",
    "open_files",
    "program",
    "reply",
    "request",
    "reserve_port",
    "reset",
    "run",
    "scope",
    "spawn",
    "stall",
    "temporary_directory",
    "then",
    "wait_until",
]
