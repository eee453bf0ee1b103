"""A daemon with a control socket, and the commands that use it."""

import json
import subprocess
from pathlib import Path
from typing import Any

from .lifetime import spawn, temporary_directory
from .retryd import Retryd, program, run
from .waiting import wait_until


class Controlled(Retryd):
    """A Retryd whose control socket is at `socket`. admin= adds keys to that section."""

    def __init__(self, *upstream: Any, **options: Any) -> None:
        self.socket = temporary_directory() / "control"
        options["admin"] = {"control": f"unix:{self.socket}", **options.get("admin", {})}
        super().__init__(*upstream, **options)

    def command(self, *words: object) -> subprocess.CompletedProcess:
        return run(*words, "--control", f"unix:{self.socket}")

    def tell(self, *words: object) -> str:
        """The output of a command that must succeed."""
        result = self.command(*words)
        assert result.returncode == 0, result.stderr
        return str(result.stdout)


class Tail:
    """A `retryd tail` that has begun to follow."""

    def __init__(self, socket: Path, *words: str) -> None:
        directory = temporary_directory()
        self._out, self._err = directory / "out", directory / "err"
        argv = [str(program()), "tail", *words, "--control", f"unix:{socket}"]
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = spawn(argv, stdout=out, stderr=err)
        wait_until(lambda: "following" in self.errors, "the tail to follow")

    @property
    def errors(self) -> str:
        return self._err.read_text()

    def lines(self, count: int = 0) -> list[str]:
        """All whole lines, once there are that many."""
        wait_until(lambda: self._out.read_text().count("\n") >= count, f"{count} lines")
        return self._out.read_text().split("\n")[:-1]

    def requests(self, count: int) -> list[Any]:
        return [json.loads(line) for line in self.lines(count)]
