"""Scopes: whatever the harness starts is undone, newest first, when the innermost one ends."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

_scopes: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def scope() -> Iterator[None]:
    stack = contextlib.ExitStack()
    _scopes.append(stack)
    try:
        with stack:
            yield
    finally:
        _scopes.pop()


def defer(undo: Callable[..., object], *arguments: object) -> None:
    _scopes[-1].callback(undo, *arguments)


def temporary_directory() -> Path:
    """Its path is short enough for a Unix socket, which pytest's tmp_path may not be."""
    directory = tempfile.TemporaryDirectory(prefix="retryd-")
    defer(directory.cleanup)
    return Path(directory.name)


def spawn(argv: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
    """Starts a process that cannot outlive the scope."""
    options.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen([str(argument) for argument in argv], **options)
    defer(_end, process)
    return process


def _end(process: subprocess.Popen[Any]) -> None:
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
