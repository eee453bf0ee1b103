"""What the scripts do to the machine as they install the packages that they lack."""

import subprocess

from harness import ROOT


def run_as_root(*packages, systemd):
    """Returns the commands that installing the packages would run as root, and runs none."""
    script = f"""
        . "$0"
        as_root() {{ echo "$*"; }}
        systemctl() {{ :; }}
        systemd_runs() {{ {"true" if systemd else "false"}; }}
        apt_install "$@"
    """
    argv = ["bash", "-euc", script, ROOT / "scripts/common.sh", *packages]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.splitlines()
    return ["install" if "apt-get install" in line else line for line in lines]


def test_a_server_is_masked_while_it_installs_and_left_disabled():
    assert run_as_root("haproxy", "make", systemd=True) == [
        "systemctl --quiet mask --runtime haproxy.service",
        "install",
        "systemctl --quiet unmask --runtime haproxy.service",
        "systemctl --quiet disable haproxy.service",
    ]


def test_nothing_is_masked_where_systemd_does_not_run():
    assert run_as_root("haproxy", "make", systemd=False) == [
        "install",
        "systemctl --quiet disable haproxy.service",
    ]


def test_other_packages_touch_no_unit():
    assert run_as_root("make", systemd=True) == ["install"]
