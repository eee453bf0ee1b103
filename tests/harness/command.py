"""Runs a command under `retryd exec`, cut off from this machine's proxies, mirrors and settings."""

import os
import re
import subprocess
from collections.abc import Sequence
from typing import Any

from .lifetime import temporary_directory
from .retryd import program

_KEPT = re.compile(r"LD_LIBRARY_PATH|\w+SAN_OPTIONS|GCOV_\w+")


def clean_environment(**variables: object) -> dict[str, str]:
    """The system's PATH, an empty HOME and TMPDIR, and these variables."""
    kept: dict[str, object] = {
        name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)
    }
    fresh: dict[str, object] = {
        "PATH": "/usr/bin:/bin",
        "HOME": temporary_directory(),
        "TMPDIR": temporary_directory(),
    }
    return {name: str(value) for name, value in {**kept, **fresh, **variables}.items()}


def under_exec(*command: object, flags: Sequence[object] = ()) -> list[str]:
    return [str(word) for word in (program(), "exec", *flags, "--", *command)]


def complete(argv: Sequence[object], **options: Any) -> subprocess.CompletedProcess:
    """Runs to the end, in a clean environment unless `env` is given. The output is text."""
    options = {"env": clean_environment(), "input": "", "timeout": 180, **options}
    words = [str(word) for word in argv]
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert not re.search(r"Sanitizer:|runtime error:", result.stderr), result.stderr
    return result


def output(result: subprocess.CompletedProcess) -> str:
    """The output of a command that must have succeeded."""
    assert result.returncode == 0, result.stderr
    return str(result.stdout)
