"""Bugs to plant in the source, at least one for each promise that a chaos run checks."""

import os
import re
import subprocess
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from harness import ROOT, temporary_directory

from .ledger import Breach


@dataclass
class Bug:
    """`right` occurs once in `file`, with any line breaks, and becomes `wrong`."""

    causes: Enum
    summary: str
    file: str
    right: str
    wrong: str
    requests: int | None = None  # for a bug that shows only when the run is over

    def source(self) -> str:
        """The file's text with the bug in it."""
        pattern = r"\s+".join(map(re.escape, self.right.split()))
        text, count = re.subn(pattern, lambda _: self.wrong, (ROOT / self.file).read_text())
        assert count == 1, f"{self.file} has {self.right!r} {count} times: update {__file__}"
        return text


BUGS = [
    Bug(
        Breach.RAN_TWICE,
        "a request that got no answer counts as not sent",
        "src/policy/decision.c",
        "request_is_repeatable(&retry->facts) || is_unprocessed",
        "result->failure != FAILURE_NONE || request_is_repeatable(&retry->facts) || is_unprocessed",
    ),
    Bug(
        Breach.RAN_TWICE,
        "any reset of an HTTP/2 stream counts as a refusal",
        "src/h2/session.c",
        "stream.refused = refused;",
        "stream.refused = true;",
    ),
    Bug(
        Breach.RAN_TWICE,
        "a keyed write in doubt goes on to the fallback",
        "src/policy/decision.c",
        "retry->in_doubt || (retry->may_have_run && only_by_key)",
        "only_by_key && false",
    ),
    Bug(
        Breach.RAN_TWICE,
        "an enforced key that got no answer is free again",
        "src/proxy/enforcement.c",
        "retry->in_doubt || !call_is_waiting(call)",
        "false",
    ),
    Bug(
        Breach.CROSSED,
        "a connection is pooled with bytes left over from its last response",
        "src/h1/client.c",
        "!connection->input && h1_fill",
        "connection->input || h1_fill",
    ),
    Bug(
        Breach.LOOKED_WHOLE,
        "a body whose source failed gets its last chunk",
        "src/body/relay.c",
        "if (status == STREAM_END)",
        "if (status != STREAM_AGAIN)",
    ),
    Bug(
        Breach.STRAYED,
        "the client's credentials go on to the fallback",
        "src/call/fallback.c",
        "credentials_remove(head);",
        "",
    ),
    Bug(
        Breach.OVER_BUDGET,
        "a success earns 25% more than budget.ratio",
        "src/policy/budget.c",
        "amount = budget_ratio(budget)",
        "amount = 1.25 * budget_ratio(budget)",
    ),
    Bug(
        Breach.TOO_SOON,
        "a new request passes its caller's hold",
        "src/policy/admission.c",
        "!retry->protection->settings.throttle.hold",
        "retry->number == 0",
    ),
    Bug(
        Breach.DOUBT_HIDDEN,
        "a 504 leaves no doubt",
        "src/policy/slot.c",
        "result->status == 504",
        "false",
    ),
    Bug(
        Breach.DOUBT_INVENTED,
        "a 503 leaves a doubt",
        "src/policy/slot.c",
        "result->status == 504",
        "result->status >= 503",
    ),
    Bug(
        Breach.TOO_FEW,
        "a request that the budget stops does not go on to the fallback",
        "src/policy/decision.c",
        "case STOP_BUDGET:",
        "",
        requests=10_000,
    ),
    Bug(
        Breach.HUNG,
        "no timer is set for an attempt's timeout",
        "src/policy/attempting.c",
        "until_us = time_min(until_us, slot->timeout_at_us);",
        "",
    ),
    Bug(
        Breach.KEY_FORGOTTEN,
        "an enforced key's response is not stored",
        "src/proxy/enforcement.c",
        "? KEY_ANSWERED :",
        "? KEY_IN_DOUBT :",
    ),
    Bug(
        Breach.LOST,
        "a delivery that gets a 503 is not tried again",
        "src/outbox/schedule.c",
        "status >= 500",
        "status > 503",
        requests=5_000,
    ),
    Bug(
        Breach.OUT_OF_ORDER,
        "Retryd-Order is ignored",
        "src/outbox/submission.c",
        "submitted->order.len > 0",
        "false",
    ),
    Bug(
        Breach.KEPT_MEMORY,
        "a buffer is neither kept as a spare nor freed",
        "src/io/buffer.c",
        "spares[spare_count++] = *buffer;",
        "",
        requests=5_000,
    ),
    Bug(
        Breach.KEPT_DESCRIPTORS,
        "only one end of a pipe is closed",
        "src/io/pipe.c",
        "close(pipe->write_fd);",
        "",
        requests=5_000,
    ),
]


class Workshop:
    """A build at -O0, which ends with the scope. Each bug then costs one compilation and a link."""

    def __init__(self) -> None:
        self._directory = temporary_directory()
        self._run(ROOT / "configure", "--quiet", "--disable-dependency-tracking", "CFLAGS=-O0 -w")
        self._run("make", "built-sources")

    def build_with(self, bug: Bug) -> Path:
        """Returns a daemon that has this bug and no other."""
        # make prefers a file in the build's directory to the one among the sources.
        planted = self._directory / bug.file
        planted.parent.mkdir(parents=True, exist_ok=True)
        planted.write_text(bug.source())
        planted.with_suffix(".o").unlink(missing_ok=True)
        self._run("make", f"--jobs={os.cpu_count()}", "retryd")
        planted.unlink()
        planted.with_suffix(".o").unlink()
        return self._directory / "retryd"

    def _run(self, *argv: str | Path) -> None:
        subprocess.run(argv, cwd=self._directory, stdout=subprocess.DEVNULL, check=True)
