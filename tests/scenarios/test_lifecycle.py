"""Starting, draining, and talking to a service manager."""

import os
import signal
import socket

import pytest
from harness import BUSY, OK, PATIENCE, Gate, Retryd, Upstream, accepts, connect, defer, fetch
from harness import in_parallel, request, reserve_port, run, stall, temporary_directory, then
from harness import wait_until
from harness.activation import activated, has_systemd

PATIENT = {"drain_timeout": "60s"}


def listen_on(address):
    return [{"address": address, "upstream": "app"}]


def notifications():
    """A stand-in for systemd's socket, and the environment that points to it."""
    path = temporary_directory() / "notify"
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    defer(manager.close)
    manager.bind(str(path))
    manager.settimeout(PATIENCE)
    lines = (line for _ in range(1000) for line in manager.recv(4096).decode().splitlines())
    return lines, {"NOTIFY_SOCKET": str(path)}


def test_it_listens_on_ipv6():
    port = reserve_port()
    Retryd(Upstream(OK), listeners=listen_on(f"[::1]:{port}"))
    assert fetch(("::1", port)).status == 200


def test_a_dead_socket_file_is_replaced_and_a_live_one_is_an_error():
    path = temporary_directory() / "retryd.sock"
    first = Retryd(Upstream(OK), listeners=listen_on(f"unix:{path}"), admin=None)
    second = run("-c", first.config_path)
    assert second.returncode == 1 and str(path) in second.stderr
    assert fetch(path).status == 200

    first.kill()
    assert path.is_socket()
    first.start()
    assert fetch(path).status == 200


def test_a_file_that_is_no_socket_is_left_alone():
    path = temporary_directory() / "precious"
    path.write_text("data")
    result = run("--listen", f"unix:{path}")
    assert (result.returncode, path.read_text()) == (1, "data")


@pytest.mark.parametrize("flag", ["--listen", "--admin"])
def test_a_port_in_use_is_one_line_and_exit_1(flag):
    taken = Upstream(OK).authority
    addresses = {"--listen": f"127.0.0.1:{reserve_port()}", flag: taken}
    result = run(*(word for pair in addresses.items() for word in pair))
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and taken in line and "in use" in line


def test_two_daemons_cannot_share_a_port():
    first = Retryd(admin=None, process={"workers": 2})
    assert run("-c", first.config_path).returncode == 1


@pytest.mark.parametrize("workers", [4, "auto"])
def test_workers_serve_together(workers):
    proxy = Retryd(Upstream(OK), process={"workers": workers})
    assert in_parallel(32, lambda _: proxy.fetch().status) == [200] * 32
    proxy.wait_for_metric("retryd_requests_total", 32)
    wanted = len(os.sched_getaffinity(0)) if workers == "auto" else workers
    assert len(os.listdir(f"/proc/{proxy.process.pid}/task")) >= min(wanted, 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_drain_closes_what_is_idle_and_lets_retries_finish(number):
    gate = Gate()
    upstream = Upstream(OK, then(gate, BUSY), OK)
    proxy = Retryd(upstream, process=PATIENT)
    idle = proxy.connect()
    idle.fetch()
    busy = proxy.connect().send(request())
    upstream.wait_for_requests(2)

    proxy.process.send_signal(number)
    assert idle.read_to_end() == b""
    wait_until(lambda: not accepts(proxy.port), "the listener to close")
    proxy.wait_for_log("draining")
    gate.open()
    response = busy.read_response()
    assert (response.verdict, response["Connection"]) == ((200, 2, None), "close")
    busy.close()
    assert proxy.wait_for_exit() == 0


def test_a_drain_serves_a_request_that_had_begun_to_arrive():
    proxy = Retryd(Upstream(OK), process=PATIENT)
    client = proxy.connect().send(request()[:10])
    proxy.wait_for_metric("retryd_client_connections", 1)
    proxy.process.terminate()
    proxy.wait_for_log("draining")
    assert client.send(request()[10:]).read_response().status == 200


def test_drain_timeout_ends_whatever_is_left():
    upstream = Upstream(stall)
    proxy = Retryd(upstream, process={"drain_timeout": "100ms"})
    tunnel, stuck = connect(proxy.forward_port), proxy.connect().send(request())
    tunnel.fetch("CONNECT", upstream.authority)
    upstream.wait_for_requests(1)
    proxy.stop()
    assert tunnel.read_to_end() == b"" and b" 200 " not in stuck.read_to_end()


def test_a_reload_during_a_drain_opens_no_listener():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = Retryd(upstream, process=PATIENT)
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    proxy.process.terminate()
    wait_until(lambda: not accepts(proxy.port), "the listener to close")
    proxy.process.send_signal(signal.SIGHUP)
    assert fetch(proxy.admin_port, target="/readyz").status == 503
    assert not accepts(proxy.port)
    gate.open()
    assert client.read_response().status == 200


@pytest.mark.skipif(not has_systemd(), reason="built without libsystemd")
class TestSystemd:
    def test_it_is_ready_once_listening_and_says_when_it_stops(self):
        lines, env = notifications()
        proxy = Retryd(Upstream(OK), env=env, running=False)
        proxy.start(wait=False)
        assert "READY=1" in lines
        assert proxy.fetch().status == 200
        proxy.stop()
        assert "STOPPING=1" in lines

    def test_the_watchdog_is_fed(self):
        lines, env = notifications()
        Retryd(env={**env, "WATCHDOG_USEC": "100000"})
        for _ in range(3):
            assert "WATCHDOG=1" in lines

    def test_an_activated_socket_outlives_reloads_and_restarts(self):
        port = reserve_port()
        launcher, options = activated("web", port)
        proxy = Retryd(
            Upstream(OK), listeners=listen_on("systemd:web"), launcher=launcher, running=False
        )
        for _ in range(2):
            waiting = connect(port).send(request())
            proxy.start(**options)
            assert waiting.read_response().status == 200
            assert proxy.reload() and fetch(port).status == 200
            proxy.stop()

    def test_a_missing_activated_socket_is_named(self):
        result = run("--listen", "systemd:web")
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and "web" in line
