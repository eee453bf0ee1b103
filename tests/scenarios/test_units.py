"""The systemd units as files. tests/systemd/ runs them under a booted systemd."""

import re
import subprocess

import pytest

from harness import ROOT, program, temporary_directory

UNITS = ROOT / "systemd"
SERVICES = ["retryd.service", "retryd@.service"]


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", SERVICES)
def test_the_sandbox_leaves_an_exposure_of_two_at_most(name):
    result = analyze("security", "--offline=true", "--threshold=20", UNITS / name)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Overall exposure level" in result.stdout


def test_systemd_finds_nothing_wrong_with_the_units():
    directory = temporary_directory()
    for name in [*SERVICES, "retryd.socket"]:
        text = (UNITS / name).read_text()
        (directory / name).write_text(text.replace("/usr/bin/retryd", str(program())))
    result = analyze("verify", "--man=false", *directory.iterdir())
    assert [line for line in result.stderr.splitlines() if "retryd" in line] == []
    assert result.returncode == 0


def test_the_template_differs_from_the_service_only_by_its_instance_name():
    template = (UNITS / "retryd@.service").read_text()
    plain = re.sub(r"( for |-)%i", "", template).replace("%i", "retryd")
    assert plain == (UNITS / "retryd.service").read_text()
