"""`retryd ca`, and how verifiers judge what its authorities sign."""

import os
import resource
import signal
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from harness import OK, PATIENCE, reserve_port, run, temporary_directory
from harness.https import Interceptor, secure, trusting, tunnel


def new_ca(*hosts):
    directory = temporary_directory() / "new"
    result = run("ca", directory, *hosts)
    assert result.returncode == 0, result.stderr
    return SimpleNamespace(cert_file=directory / "ca.pem", key_file=directory / "ca-key.pem")


def openssl(*arguments, **options):
    argv = ["openssl", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **options)


def passes_strictly(proxy, host):
    """Whether the leaf that retryd makes for this host is good."""
    anything = trusting()
    anything.check_hostname, anything.verify_mode = False, ssl.CERT_NONE
    client = secure(tunnel(proxy, host, reserve_port()), anything, host)
    leaf = ssl.DER_cert_to_PEM_cert(client.socket.getpeercert(True))
    kind = "-verify_ip" if ":" in host or host[-1].isdigit() else "-verify_hostname"
    strictly = ["-x509_strict", "-purpose", "sslserver", kind, host]
    return openssl("verify", *strictly, "-CAfile", proxy.ca.cert_file, input=leaf).returncode == 0


def test_leaves_pass_strict_verification():
    proxy = Interceptor(ca=new_ca())
    hosts = ["localhost", "127.0.0.1", "::1", f"{'a' * 60}.{'b' * 60}.test"]
    assert [host for host in hosts if not passes_strictly(proxy, host)] == []


@pytest.mark.parametrize("key", ["rsa:2048", "ed25519"])
def test_an_authority_from_elsewhere_may_have_another_kind_of_key(key):
    directory = temporary_directory()
    ca = SimpleNamespace(cert_file=directory / "ca.pem", key_file=directory / "key.pem")
    files = ["-out", ca.cert_file, "-keyout", ca.key_file]
    usage = ["-addext", "keyUsage=keyCertSign"]
    openssl(
        "req", "-x509", "-newkey", key, "-nodes", "-subj", "/CN=own", *usage, *files, check=True
    )
    assert passes_strictly(Interceptor(ca=ca), "localhost")


@pytest.mark.parametrize(
    "limits, good, bad",
    [
        (["a.test"], ["a.test"], ["b.test", "x.a.test", "xa.test", "127.0.0.1", "::1"]),
        (["*.a.test"], ["x.a.test", "y.x.a.test"], ["a.test"]),
        (["a.test", "*.a.test"], ["a.test", "x.a.test"], ["b.test"]),
        (["a.test", "x.a.test"], ["a.test", "x.a.test"], ["y.x.a.test", "b.test"]),
        (["x.a.test", "*.a.test"], ["x.a.test", "y.x.a.test"], ["a.test"]),
        (["127.0.0.9/29", "::1"], ["127.0.0.8", "::1"], ["127.0.0.1", "a.test", "invalid"]),
        (["a.test", "127.0.0.1"], ["a.test", "127.0.0.1"], ["127.0.0.2", "::1", "b.test"]),
    ],
)
def test_with_hosts_it_can_sign_for_no_others(limits, good, bad):
    proxy = Interceptor(ca=new_ca(*limits))
    assert [host for host in good + bad if passes_strictly(proxy, host)] == good


def test_it_makes_the_directories_that_are_missing():
    directory = temporary_directory()
    assert run("ca", f"{directory}/a//b/ca/").returncode == 0
    assert (directory / "a/b/ca/ca.pem").exists()
    result = run("ca", directory / "a/b/ca/ca.pem/c")
    assert result.returncode == 1 and "Not a directory" in result.stderr


def test_the_key_is_private_whatever_the_umask():
    directory = temporary_directory()
    result = run("ca", directory, umask=0)
    assert (directory / "ca-key.pem").stat().st_mode & 0o777 == 0o600
    assert "PRIVATE" not in (directory / "ca.pem").read_text() + result.stdout + result.stderr


@pytest.mark.parametrize("name", ["ca.pem", "ca-key.pem"])
def test_it_never_overwrites_and_leaves_no_half(name):
    directory = temporary_directory()
    (directory / name).write_text("old")
    result = run("ca", directory)
    assert result.returncode == 1 and f"{name}: it exists" in result.stderr
    assert {path.name: path.read_text() for path in directory.iterdir()} == {name: "old"}


@pytest.mark.parametrize("host", ["*", "a.test:443", "https://a.test", "a,DNS:b", "", "--force"])
def test_a_bad_host_writes_nothing(host):
    directory = temporary_directory()
    result = run("ca", directory, host)
    assert result.returncode == 2 and "bad host" in result.stderr
    assert list(directory.iterdir()) == []


def test_a_daemon_that_holds_the_key_dumps_no_core():
    proxy = Interceptor(ca=new_ca(), running=False)

    def let_it_dump():
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)

    proxy.start(cwd=proxy.directory, preexec_fn=let_it_dump)
    pid = proxy.process.pid
    assert proxy.open(proxy.upstream(OK)).fetch().status == 200
    proxy.process.send_signal(signal.SIGQUIT)
    assert os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
    assert proxy.wait_for_exit() == -signal.SIGQUIT
