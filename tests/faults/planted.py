"""Bugs to plant in a copy of the source, one for each promise that a chaos run checks."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, temporary_directory

from . import ledger


@dataclass
class Bug:
    breaks: str
    summary: str
    file: str
    right: str
    wrong: str

    def planted_in(self, root: Path) -> str:
        """The file's text with the bug in it."""
        text = (root / self.file).read_text()
        assert text.count(self.right) == 1, f"{self.file} has changed: update {__file__}"
        return text.replace(self.right, self.wrong)


BUGS = [
    Bug(
        ledger.RAN_TWICE,
        "a request that got no answer counts as not sent",
        "src/policy/decision.c",
        "request_is_repeatable(&retry->facts) || is_unprocessed",
        "result->failure != FAILURE_NONE || request_is_repeatable(&retry->facts) || is_unprocessed",
    ),
    Bug(
        ledger.CROSSED,
        "a connection is pooled with bytes left over from its last response",
        "src/h1/client.c",
        "!connection->input && h1_fill",
        "connection->input || h1_fill",
    ),
    Bug(
        ledger.LOOKED_WHOLE,
        "a body whose source failed gets its last chunk",
        "src/body/relay.c",
        "if (status == STREAM_END)",
        "if (status != STREAM_AGAIN)",
    ),
    Bug(
        ledger.OVER_BUDGET,
        "tokens are refunded though budget.refund is off",
        "src/policy/budget.c",
        "paid && settings->refund",
        "paid",
    ),
    Bug(
        ledger.KEPT_MEMORY,
        "a response's head is not freed",
        "src/call/call.c",
        "free(call->response);",
        "",
    ),
    Bug(
        ledger.KEPT_DESCRIPTORS,
        "only one end of a pipe is closed",
        "src/io/pipe.c",
        "close(pipe->write_fd);",
        "",
    ),
]


class SourceCopy:
    """A configured copy of the source tree, which ends with the scope."""

    def __init__(self) -> None:
        self._root = temporary_directory() / "source"
        shutil.copytree(ROOT, self._root, ignore=shutil.ignore_patterns(".git", "build"))
        self._run("./configure", "--quiet", "CFLAGS=-O1")

    def build_with(self, bug: Bug) -> Path:
        """Returns a daemon that has this bug and no other."""
        path = self._root / bug.file
        sound = path.read_text()
        path.write_text(bug.planted_in(self._root))
        self._run("make", "--jobs=2", "retryd")
        path.write_text(sound)
        return self._root / "retryd"

    def _run(self, *argv: str) -> None:
        subprocess.run(argv, cwd=self._root, stdout=subprocess.DEVNULL, check=True)
