"""Reads a running process through /proc, where an entry may vanish once it has been listed."""

import os
from contextlib import suppress
from pathlib import Path


def open_files(pid: int | str, directory: Path | str) -> list[str]:
    """The files under `directory` that the process holds open, unlinked ones included."""
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))
    return [link for link in links if link.startswith(f"{directory}/")]
