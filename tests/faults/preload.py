"""Builds a library for LD_PRELOAD, which a test steers through a number in shared memory."""

import mmap
import os
import struct
import subprocess
from pathlib import Path

from harness import temporary_directory

_NUMBER = struct.Struct("l")


class Preloaded:
    """NAME.c of this directory. A program that is started with `variables` loads it.

    The library maps the file that the variable NAME, in capitals, names.
    """

    def __init__(self, name: str, number: int) -> None:
        directory = temporary_directory()
        library, shared = directory / f"{name}.so", directory / "number"
        source = Path(__file__).with_name(f"{name}.c")
        # With -O2 the wrappers are tail calls, so a sanitizer sees who really called.
        flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE"]
        subprocess.run(["cc", *flags, "-o", str(library), str(source)], check=True)
        shared.write_bytes(_NUMBER.pack(number))
        with shared.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.variables = {
            "LD_PRELOAD": str(library),
            name.upper(): str(shared),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def read(self) -> int:
        return _NUMBER.unpack(self._memory)[0]

    def write(self, number: int) -> None:
        self._memory[:] = _NUMBER.pack(number)
