"""Waiting for something to happen, with a guard against hangs."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 30.0  # seconds; only a hang should ever use it up


def wait_until(probe: Callable[[], T], what: str, patience: float = PATIENCE) -> T:
    """Returns the probe's first true result. For state that announces no change."""
    deadline = time.monotonic() + patience
    pause = 0.002
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result


def in_parallel(count: int, work: Callable[[int], T]) -> list[T]:
    """Returns [work(0), work(1), ...], each computed on a thread of its own."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))
