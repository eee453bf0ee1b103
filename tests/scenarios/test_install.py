"""What `make install` and `make dist` produce, and the configurations that packages carry."""

import ipaddress
import os
import re
import subprocess

import pytest
import yaml

from harness import BUILD, BUSY, OK, ROOT, Retryd, Upstream, fetch, run, temporary_directory


def make(*arguments):
    result = subprocess.run(["make", "-s", "-C", BUILD, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def install(target="install", into=None):
    into = into or temporary_directory()
    make(target, f"DESTDIR={into}", "prefix=/opt/retryd")
    return into


def test_install_puts_everything_under_the_prefix():
    installed = files_under(install())
    assert all(name.startswith("opt/retryd/") for name in installed)
    names = {name.removeprefix("opt/retryd/") for name in installed}
    assert {name for name in names if name.startswith("bin/")} == {"bin/retryd", "bin/retryd-sim"}
    assert names >= {
        "etc/retryd/retryd.yaml",
        "lib/systemd/system/retryd.service",
        "lib/systemd/system/retryd.socket",
        "lib/systemd/system/retryd@.service",
        "lib/sysusers.d/retryd.conf",
        "share/doc/retryd/install.md",
        "share/man/man5/retryd.yaml.5",
        "share/man/man8/retryd.8",
    }
    assert any(re.search(r"examples/.*\.yaml", name) for name in names)


def test_the_installed_unit_names_the_installed_paths():
    unit = (install() / "opt/retryd/lib/systemd/system/retryd.service").read_text()
    assert "ExecStart=/opt/retryd/bin/retryd -c /opt/retryd/etc/retryd/retryd.yaml\n" in unit


def test_the_installed_program_retries():
    proxy = Retryd(Upstream(BUSY, OK), binary=install() / "opt/retryd/bin/retryd")
    assert proxy.fetch().verdict == (200, 2, None)


def test_uninstall_leaves_nothing():
    assert files_under(install("uninstall", install())) == set()


def test_an_edited_configuration_outlives_install_and_uninstall():
    root = install()
    config = root / "opt/retryd/etc/retryd/retryd.yaml"
    config.write_text("# mine\n")
    install("uninstall", install("install", root))
    assert config.read_text() == "# mine\n"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_tarball_holds_every_file_in_git():
    tracked = subprocess.check_output(["git", "-C", ROOT, "ls-files"], text=True).splitlines()
    unpacked = temporary_directory() / "retryd"
    make("distdir", f"distdir={unpacked}")
    assert set(tracked) - files_under(unpacked) == set()


def test_the_man_page_is_well_formed_and_names_every_flag():
    page = ROOT / "docs/retryd.8"
    groff = subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True, text=True)
    assert (groff.returncode, groff.stderr) == (0, "")
    flags = set(re.findall(r"--[a-z-]+", run("--help").stdout))
    assert flags and flags <= set(re.findall(r"--[a-z-]+", page.read_text().replace("\\-", "-")))


def kubernetes_config():
    config_map = next(yaml.safe_load_all((ROOT / "packaging/kubernetes.yaml").read_text()))
    return config_map["data"]["retryd.yaml"]


@pytest.mark.parametrize(
    "text",
    [(ROOT / "conf/retryd.yaml").read_text(), kubernetes_config()],
    ids=["systemd", "kubernetes"],
)
def test_a_packaged_configuration_passes_the_check_with_no_warning(text):
    path = temporary_directory() / "retryd.yaml"
    path.write_text(text)
    result = run(
        "check", "-c", path, env={**os.environ, "POD_IP": "10.1.2.3", "NODE_IP": "10.0.0.1"}
    )
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stdout + result.stderr


@pytest.mark.parametrize("pod", ["127.0.0.1", "::1"])
def test_the_kubernetes_example_answers_probes_in_either_family(pod):
    text = kubernetes_config().replace("9902", "{admin_port}").replace("3128", "{port}")
    text = text.replace("/run/retryd", str(temporary_directory()))
    proxy = Retryd(text=text, env={"POD_IP": pod, "NODE_IP": pod})
    assert fetch((pod, proxy.admin_port), target="/readyz").status == 200


@pytest.mark.parametrize("source", ["169.254.7.127", "fe80::1", "fd00::1", "2001:db8::1"])
def test_the_kubernetes_example_allows_the_addresses_that_probes_come_from(source):
    text = kubernetes_config().replace("${NODE_IP}", "2001:db8::1").replace("${POD_IP}", "::1")
    allowed = yaml.safe_load(text)["admin"]["allow_clients"]
    assert any(ipaddress.ip_address(source) in ipaddress.ip_network(each) for each in allowed)
