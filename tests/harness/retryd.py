"""Runs the daemon under test, and checks that it ends cleanly."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .lifetime import defer, spawn, temporary_directory
from .ports import accepts, reserve_port
from .upstream import Upstream
from .waiting import PATIENCE, wait_until
from .wire import Connection, Headers, Message, connect, fetch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RETRYD_BUILD", ROOT / "build")).resolve()

Config = dict[str, Any]

_POLICY_SECTIONS = "preset retry backoff timeouts budget breaker throttle hedge limits".split()
_SANITIZER_REPORT = re.compile(r"Sanitizer:|runtime error:")


def program(name: str = "retryd") -> Path:
    return BUILD / name


def run(*arguments: object, name: str = "retryd", **options: Any) -> subprocess.CompletedProcess:
    """Runs a command to its end, and returns its status and its output as text."""
    argv = [str(argument) for argument in (program(name), *arguments)]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert not _SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def merge(base: Config, changes: Mapping[str, Any]) -> None:
    """Applies the changes key by key, at any depth. None removes a key."""
    for key, value in changes.items():
        if value is None:
            base.pop(key, None)
        elif isinstance(value, Mapping):
            merge(base.setdefault(key, {}), value)
        else:
            base[key] = value


class Retryd:
    """A running daemon, with three listeners unless the config says otherwise.

    `port` is mapped to the upstream "app", `forward_port` is a forward proxy and `admin_port` is
    the admin listener. `upstream` gives app's url or replicas, and `app` its other keys. Other
    keywords are sections of the config; those of `defaults`, such as retry=, may stand alone.

    `text` replaces the config file and `arguments` the command line. Both may hold {port},
    {forward_port} and {admin_port}. `launcher` goes before the program, as prlimit would.

    When the scope ends, it must exit 0 on SIGTERM with no sanitizer's report in its log.
    """

    def __init__(
        self,
        upstream: Upstream | str | Sequence[Upstream | str] | None = None,
        *,
        app: Config | None = None,
        text: str | None = None,
        arguments: Sequence[object] | None = None,
        launcher: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        binary: Path | None = None,
        running: bool = True,
        **sections: Any,
    ) -> None:
        self.port, self.forward_port, self.admin_port = (reserve_port() for _ in range(3))
        self.directory = temporary_directory()
        self.config_path = self.directory / "retryd.yaml"
        self.log_path = self.directory / "log"
        self.config = self._base_config(upstream)
        self.configure(text=text, app=app, **sections)
        words = ["-c", self.config_path] if arguments is None else arguments
        self.argv = [*launcher, binary or program(), *(self._fill(str(word)) for word in words)]
        self.env = {**os.environ, **(env or {})}
        if running:
            self.start()

    def configure(
        self, text: str | None = None, app: Config | None = None, **sections: Any
    ) -> None:
        """Merges the changes into self.config and writes the file."""
        for name, value in sections.items():
            change = {name: value}
            merge(self.config, {"defaults": change} if name in _POLICY_SECTIONS else change)
        if app:
            merge(self.config, {"upstreams": {"app": app}})
        content = json.dumps(self.config, indent=1) if text is None else self._fill(text)
        draft = self.directory / "draft"
        draft.write_text(content)
        draft.replace(self.config_path)

    def start(self, wait: bool = True, **options: Any) -> None:
        """`options` go to Popen."""
        with self.log_path.open("w") as log:
            options = {"stdout": log, "stderr": log, "env": self.env, **options}
            self.process = spawn(self.argv, **options)
        self._ended = False
        defer(self._finish)
        if wait:
            wait_until(self._is_ready, "retryd to listen")

    def reload(self, text: str | None = None, app: Config | None = None, **sections: Any) -> bool:
        """Calls configure() and sends SIGHUP. Returns whether the daemon took the new file."""
        self.configure(text, app, **sections)
        answers = r"\breload(ed| failed)\b"
        count = len(self.log_lines(answers))
        self.process.send_signal(signal.SIGHUP)
        return "reload failed" not in self.wait_for_log(answers, count + 1)[count]

    def wait_for_exit(self) -> int:
        self._ended = True
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise AssertionError(f"retryd did not exit:\n{self.log[-4000:]}") from None
        report = _SANITIZER_REPORT.search(self.log)
        assert not report, self.log[max(0, report.start() - 200) :][:8000]
        return status

    def stop(self) -> None:
        self.process.terminate()
        status = self.wait_for_exit()
        assert status == 0, f"retryd exited with {status}:\n{self.log[-4000:]}"

    def kill(self) -> None:
        self.process.kill()
        self.wait_for_exit()

    def connect(self) -> Connection:
        return connect(self.port)

    def fetch(
        self, method: str = "GET", target: str = "/", headers: Headers = (), body: bytes = b""
    ) -> Message:
        """An absolute target goes to the forward listener, and a path to the mapped one."""
        port = self.port if target[0] in "/*" else self.forward_port
        return fetch(port, method, target, headers, body)

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def log_lines(self, pattern: str) -> list[str]:
        return [line for line in self.log.splitlines() if re.search(pattern, line)]

    def wait_for_log(self, pattern: str, count: int = 1) -> list[str]:
        """Returns the lines that match, once there are that many."""

        def logged() -> bool:
            alive = self.process.poll() is None
            found = len(self.log_lines(pattern)) >= count
            assert found or alive, f"retryd exited before it logged {pattern!r}:\n{self.log}"
            return found

        wait_until(logged, f"{count} log lines that match {pattern!r}")
        return self.log_lines(pattern)

    def status(self) -> Any:
        return fetch(self.admin_port, target="/status").json()

    def metrics(self) -> dict[str, float]:
        """Every sample, keyed as it is printed: 'name{label="value"}'."""
        lines = fetch(self.admin_port, target="/metrics").body.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if line and line[0] != "#")
        return {series: float(value) for series, _, value in samples}

    def metric(self, name: str, **labels: str) -> float:
        """The sum of that metric's samples that have these labels."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            value
            for series, value in self.metrics().items()
            if series.partition("{")[0] == name and all(label in series for label in wanted)
        )

    def wait_for_metric(self, name: str, value: float, **labels: str) -> None:
        wait_until(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def memory_kib(self, kind: str = "VmRSS") -> int:
        """A figure from /proc/PID/status. VmHWM is the peak of VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{kind}:\s*(\d+)", status)[0])

    @property
    def sanitized(self) -> bool:
        """Whether a sanitizer runs in it, which makes its memory figures meaningless."""
        return bool(re.search(r"lib[at]san", Path(f"/proc/{self.process.pid}/maps").read_text()))

    def _base_config(self, upstream: Upstream | str | Sequence[Upstream | str] | None) -> Config:
        workers = os.environ.get("RETRYD_WORKERS", "1")
        config: Config = {
            "listeners": [{"address": f"127.0.0.1:{self.forward_port}"}],
            "admin": {"address": f"127.0.0.1:{self.admin_port}"},
            # Quick retries, and a connect timeout that a busy host cannot trip.
            "defaults": {"backoff": {"base": "1ms"}, "timeouts": {"connect": "20s"}},
            "dns": {"servers": [f"127.0.0.1:{reserve_port()}"]},  # no lookup leaves the host
            "process": {"workers": workers, "drain_timeout": "2s"},
        }
        if upstream is not None:
            replicas = [upstream] if isinstance(upstream, (Upstream, str)) else upstream
            urls = [each if isinstance(each, str) else each.url for each in replicas]
            config["upstreams"] = {"app": {"url": urls if len(urls) > 1 else urls[0]}}
            config["listeners"].append({"address": f"127.0.0.1:{self.port}", "upstream": "app"})
        return config

    def _fill(self, text: str) -> str:
        return re.sub(r"\{(\w*port)\}", lambda match: str(getattr(self, match[1])), text)

    def _is_ready(self) -> bool:
        assert self.process.poll() is None, f"retryd did not start:\n{self.log}"
        if self.log_lines(r"\blistening\b"):
            return True
        silent = self.config.get("log", {}).get("level", "info") not in ("debug", "info")
        # The admin's port is the last to open.
        return silent and accepts(
            self.admin_port if self.config.get("admin") else self.forward_port
        )

    def _finish(self) -> None:
        if not self._ended:
            self.stop()
        print(self.log[-4000:] if "PYTEST_CURRENT_TEST" in os.environ else "", end="")
