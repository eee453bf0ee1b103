"""Builds and steers fail_allocation.c."""

import itertools
import mmap
import os
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BUILD, temporary_directory

_COUNTDOWN = struct.Struct("l")

# For a test in which an allocation can still fail when the program exits.
armed_at_exit = pytest.mark.skipif(
    BUILD.name == "coverage", reason="gcov crashes if it has no memory to write its counts"
)


class FailingAllocator:
    """A program that is started with `env` has its allocations fail when told to.

    Those of the library that is `spared` never do.
    """

    def __init__(self, spared: str | None = None) -> None:
        directory = temporary_directory()
        library, countdown = directory / "fail_allocation.so", directory / "countdown"
        source = Path(__file__).with_name("fail_allocation.c")
        # With -O2 the wrappers are tail calls, so a sanitizer sees who really allocated.
        flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE"]
        subprocess.run(["cc", *flags, "-o", str(library), str(source)], check=True)
        countdown.write_bytes(_COUNTDOWN.pack(-1))
        with countdown.open("r+b") as file:
            self._countdown = mmap.mmap(file.fileno(), 0)
        self.variables = {
            "LD_PRELOAD": str(library),
            "FAIL_ALLOCATION": str(countdown),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            **({"SPARED_LIBRARY": spared} if spared else {}),
        }
        self.env = {**os.environ, **self.variables}
        self._fired = False

    def arm(self, turn: int) -> None:
        """Lets that many allocations succeed, and fails the next."""
        self._countdown[:] = _COUNTDOWN.pack(turn)

    def disarm(self) -> bool:
        """Returns whether an allocation failed."""
        self._fired = _COUNTDOWN.unpack(self._countdown)[0] < 0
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
