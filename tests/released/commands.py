"""Probes of the command line: commands, flags, signals and exit statuses."""

import json
import re
import shlex
import signal
from typing import Any

from harness import BUSY, OK, Retryd, Upstream, reserve_port, run, temporary_directory

from .settings import EXAMPLES
from .shapes import shape

COMMANDS = """\
--help
-h
--version
--no-such-flag
no-such-command
schema
check -c {good}
check --config {good}
check --config={good}
-c {good} check
check -c {empty}
check -c {anchors}
check -c {dubious}
check -c {bad}
check -c {missing}
check -c
explain GET http://app.test/
explain -c {good} POST http://127.0.0.1:8081/
explain --upstream http://app.test --listen 127.0.0.1:1 GET http://127.0.0.1:1/
explain -c {bad} GET http://app.test/
explain GET
status --admin {admin}
status --admin={admin} --json
status -c {running}
status --admin {closed}
status -c {bad}
-c {bad}
-c {missing}
-c {running}
--listen nonsense
--listen {taken}
--listen {closed} --upstream ftp://app.test
"""

FILES = {
    "empty": "",
    "anchors": "x-r: &r {max_retries: 1}\ndefaults: {retry: {<<: *r}}\nfleet: {name: 'a$${b'}",
    "dubious": "defaults: {retry: {methods: [POST]}}",
    "bad": "defaults: {retry: {max_retrys: 1}}",
}

SMALL_FLEET = "--sidecars 2 --rate 5 --duration 4s --trouble-at 1s --trouble-for 1s"
SIMULATIONS = {
    "contention": "--clients 5 --trials 2 --seed 2 --plot {plot}",
    "herd": "--clients 5 --max-retries 9 --capacity 2 --latency 1ms --status 429",
    "flaky": f"{SMALL_FLEET} --failure-rate 30% --spread 10% --slow-rate 0.1 --slow-by 50ms",
    "restart": f"{SMALL_FLEET} --client-timeout 2s --method PUT --path /a",
    "outage": f"{SMALL_FLEET} --config {{good}} --upstream orders",
    "overload": f"{SMALL_FLEET} -c {{good}}",
}


def commands() -> dict[str, Any]:
    """The exit status of each, and the streams that it writes to."""
    directory, proxy = temporary_directory(), Retryd(Upstream(OK))
    for name, text in FILES.items():
        (directory / name).write_text(text)
    words = {
        **{name: directory / name for name in [*FILES, "missing"]},
        "good": EXAMPLES / "sidecar.yaml",
        "running": proxy.config_path,
        "admin": f"127.0.0.1:{proxy.admin_port}",
        "taken": f"127.0.0.1:{proxy.port}",
        "closed": f"127.0.0.1:{reserve_port()}",
    }
    seen = {}
    for line in COMMANDS.splitlines():
        result = run(*(word.format_map(words) for word in shlex.split(line)))
        streams = [name for name in ("stdout", "stderr") if getattr(result, name)]
        seen[line] = " ".join([str(result.returncode), *streams])
    seen["version"] = re.sub(r"\d+", "N", run("--version").stdout)
    return seen


def flags_and_signals() -> dict[str, Any]:
    upstream = Upstream(BUSY, OK)
    addresses = ["--listen", "127.0.0.1:{port}", "--admin", "127.0.0.1:{admin_port}"]
    mapped = Retryd(arguments=[*addresses, "--upstream", f"{upstream.url}/base"])
    forward = Retryd(arguments=addresses)
    seen: dict[str, Any] = {
        "--upstream": [*mapped.fetch(target="/a").verdict, upstream.requests[-1].target],
        "its name": mapped.status()["upstreams"][0]["name"],
        "--listen": forward.connect().fetch(target=f"{upstream.url}/").verdict,
    }
    from_file = Retryd(upstream)
    seen["SIGHUP"] = [from_file.reload(), from_file.reload(text="nonsense: 1")]
    for proxy, number in (mapped, signal.SIGTERM), (forward, signal.SIGINT):
        proxy.process.send_signal(number)
        seen[number.name] = proxy.wait_for_exit()
    return seen


def simulator() -> dict[str, Any]:
    words = {"good": EXAMPLES / "sidecar.yaml", "plot": temporary_directory() / "plot.svg"}
    seen = {}
    for name, options in SIMULATIONS.items():
        arguments = [word.format_map(words) for word in options.split()]
        result = run(name, "--json", *arguments, name="retryd-sim")
        assert result.returncode == 0, result.stderr
        seen[name] = shape(json.loads(result.stdout))
    seen["plot"] = "<svg" in words["plot"].read_text()
    for word in "--help", "--version", "no-such-scenario":
        seen[word] = run(word, name="retryd-sim").returncode
    flags = re.findall(r"--[a-z-]+", run("--help", name="retryd-sim").stdout)
    return {**seen, "flags": dict.fromkeys(flags, True)}
