"""Builds and steers fail_allocation.c."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator

import pytest
from harness import BUILD, OK, Retryd, Upstream, scope, wait_until

from .preload import Preloaded

# For a test in which an allocation can still fail when the program exits.
armed_at_exit = pytest.mark.skipif(
    BUILD.name == "coverage", reason="gcov crashes if it has no memory to write its counts"
)


class FailingAllocator:
    """A program that is started with `env` has its allocations fail when told to.

    Those of the library that is `spared` never do.
    """

    def __init__(self, spared: str | None = None) -> None:
        self._library = Preloaded("fail_allocation", -1)
        self.variables = self._library.variables | ({"SPARED_LIBRARY": spared} if spared else {})
        self.env = {**os.environ, **self.variables}
        self._fired = False

    def arm(self, turn: int) -> None:
        """Lets that many allocations succeed, and fails the next."""
        self._library.write(turn)

    def disarm(self) -> bool:
        """Returns whether an allocation failed."""
        self._fired = self._library.read() < 0
        self.arm(-1)
        return self._fired

    def turns(self, step: int = 1) -> Iterator[int]:
        """Counts from 0, until a turn is disarmed before its allocation came."""
        for turn in itertools.count(step=step):
            print("failing allocation", turn)
            yield turn
            if not self._fired:
                assert turn > 0, "no allocation was made to fail"
                return


def assert_carries_on(
    start: Callable[[Upstream, FailingAllocator], Retryd], work: Callable[[Retryd, Upstream], None]
) -> None:
    """Fails each allocation of `work` in turn, in a fresh daemon, which must then serve again."""
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            upstream = Upstream(OK)
            proxy = start(upstream, allocator)
            allocator.arm(turn)
            with contextlib.suppress(ConnectionError):
                work(proxy, upstream)
            allocator.disarm()
            upstream.play(OK)
            wait_until(lambda: proxy.fetch().status == 200, "service to resume")
