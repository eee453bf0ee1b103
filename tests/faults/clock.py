"""Builds and steers shift_clock.c."""

import mmap
import os
import struct
import subprocess
from pathlib import Path

from harness import temporary_directory

_SHIFT = struct.Struct("l")


class ShiftedClock:
    """A program that is started with `env` sees the wall clock jump when told to."""

    def __init__(self) -> None:
        directory = temporary_directory()
        library, shift = directory / "shift_clock.so", directory / "shift"
        source = Path(__file__).with_name("shift_clock.c")
        flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE"]
        subprocess.run(["cc", *flags, "-o", str(library), str(source)], check=True)
        shift.write_bytes(_SHIFT.pack(0))
        with shift.open("r+b") as file:
            self._shift = mmap.mmap(file.fileno(), 0)
        self.env = {
            "LD_PRELOAD": str(library),
            "SHIFT_CLOCK": str(shift),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def shift(self, seconds: int) -> None:
        """From now on it is that far ahead of the real one."""
        self._shift[:] = _SHIFT.pack(seconds)
