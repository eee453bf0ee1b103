"""The demo shows the difference that it promises, and leaves nothing running."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import BUILD, PATIENCE, ROOT, fetch, program, reserve_port, run, spawn

REQUESTS = 300
DEFAULTS, BUDGET_ALONE = "retryd, with its defaults", "retryd, with its budget alone"


def start_demo(*arguments):
    """Returns the process, its children's ids and the port of the status page."""
    argv = [sys.executable, "-u", ROOT / "src/demo/demo.py", *arguments]
    env = {**os.environ, "RETRYD_BUILD": str(BUILD)}
    demo = spawn(argv, env=env, stdout=subprocess.PIPE, text=True)
    page = next(line for line in demo.stdout if line.startswith("Status page"))
    children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
    assert len(children) == 2
    return demo, children, int(re.findall(r":(\d+)/", page)[0])


def alive(pids):
    return [pid for pid in pids if Path("/proc", pid).exists()]


def table(text):
    """{label: (percent that succeeded, requests that the service received)}"""
    rows = re.findall(r"^  (\S.*?) +([\d.]+)% +(\d+) ", text, re.MULTILINE)
    return {label: (float(percent), int(received)) for label, percent, received in rows}


def test_retryd_hides_the_flaky_service_and_spares_the_dead_one():
    demo, children, _ = start_demo("--requests", REQUESTS)
    flaky, down = map(table, demo.stdout.read().split("The service is down"))
    assert demo.wait(PATIENCE) == 0
    assert alive(children) == []

    assert 55 < flaky["direct"][0] < 78
    assert flaky[DEFAULTS][0] > 97  # 0.14% of requests fail six times in a row
    assert down["direct"] == (0, REQUESTS)
    assert down["5 retries, nothing to stop them"] == (0, 6 * REQUESTS)
    assert REQUESTS < down[BUDGET_ALONE][1] < 2 * REQUESTS
    assert down[DEFAULTS][1] < down[BUDGET_ALONE][1]


def test_the_defaults_are_not_tuned():
    config = yaml.safe_load((ROOT / "src/demo/demo.yaml").read_text())
    assert "defaults" not in config
    assert set(config["upstreams"]["default"]) == {"url", "hosts"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_all_that_it_started(number):
    demo, children, page_port = start_demo("--stay")
    assert fetch(page_port).status == 200
    demo.send_signal(number)
    assert demo.wait(PATIENCE) == 0
    assert alive(children) == []


def test_the_flaky_service_has_help():
    result = run("--help", name="retryd-flaky")
    assert (result.returncode, result.stderr) == (0, "")
    assert "--port" in result.stdout


@pytest.mark.parametrize("words", ["--prot 1", "8080", "--port", "--port 65536", "--port 8x"])
def test_the_flaky_service_refuses_what_it_does_not_know(words):
    result = run(*words.split(), name="retryd-flaky")
    assert (result.returncode, result.stdout) == (2, "")
    assert "usage" in result.stderr


def test_the_flaky_service_takes_the_port_that_it_is_given():
    port = reserve_port()
    service = spawn([program("retryd-flaky"), "--port", port], stdout=subprocess.PIPE)
    assert int(service.stdout.readline()) == port
    assert fetch(port, target="/control/count").body == b"0\n"
