"""The systemd units as files. tests/systemd/ runs them under a booted systemd."""

import re
import subprocess

import pytest
import yaml

from harness import OK, ROOT, Retryd, Upstream, program, run, temporary_directory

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


def settings(name):
    return dict(re.findall(r"^(\w+)=(.*)", (UNITS / name).read_text(), re.MULTILINE))


@pytest.mark.parametrize("name", SERVICES)
def test_the_runtime_directory_outlives_the_service_where_clients_can_reach_it(name):
    assert settings(name)["RuntimeDirectoryPreserve"] == "yes"
    assert "DynamicUser" not in settings(name)


def test_the_shipped_control_socket_is_in_the_units_directory_and_is_the_commands_default():
    address = yaml.safe_load((ROOT / "conf/retryd.yaml").read_text())["admin"]["control"]
    assert address.startswith(f"unix:/run/{settings('retryd.service')['RuntimeDirectory']}/")
    assert address in run("--help").stdout


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_has_a_private_directory_for_its_store(name):
    unit = settings(name)
    assert (unit["StateDirectory"], unit["StateDirectoryMode"]) == (
        unit["RuntimeDirectory"],
        "0700",
    )


def test_systemd_can_make_the_user_that_the_units_name():
    root = temporary_directory()
    (root / "etc").mkdir()
    subprocess.run(["systemd-sysusers", f"--root={root}", UNITS / "sysusers.conf"], check=True)
    assert (root / "etc/passwd").read_text().startswith(settings("retryd.service")["User"] + ":")


def test_the_units_reload_command_fails_when_the_new_port_is_taken():
    proxy = Retryd(admin=None)
    line = settings("retryd.service")["ExecReload"].replace("$MAINPID", str(proxy.process.pid))
    assert run(*line.split()[1:]).returncode == 0
    proxy.configure(listeners=[{"address": Upstream(OK).authority}])
    assert run(*line.split()[1:]).returncode == 1
