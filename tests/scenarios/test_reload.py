"""SIGHUP applies all of a file or none of it, and disturbs nothing that is under way."""

import threading

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, accepts, connect, fetch, in_parallel, reply
from harness import request, reserve_port, run, spawn, stall, temporary_directory, then


def with_listener(proxy, port):
    return [*proxy.config["listeners"], {"address": f"127.0.0.1:{port}", "upstream": "app"}]


def test_an_open_connection_gets_the_new_upstream_and_policy():
    new = Upstream(BUSY)
    proxy = Retryd(Upstream(OK))
    client = proxy.connect()
    assert client.fetch().status == 200
    assert proxy.reload(app={"url": new.url}, retry={"max_retries": 1})
    assert client.fetch().verdict == (503, 2, "max-retries")


def test_a_request_in_flight_finishes_under_its_old_config():
    gate = Gate()
    upstream = Upstream(then(gate, BUSY), OK)
    proxy = Retryd(upstream)
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    assert proxy.reload(upstreams=None, listeners=proxy.config["listeners"][:1])
    gate.open()
    assert client.read_response().verdict == (200, 2, None)


def test_a_tunnel_and_a_pooled_connection_survive():
    upstream = Upstream(OK)
    proxy = Retryd(upstream)
    client, tunnel = proxy.connect(), connect(proxy.forward_port)
    client.fetch()
    tunnel.fetch("CONNECT", upstream.authority)
    assert proxy.reload(retry={"max_retries": 1})
    assert client.fetch().status == tunnel.fetch().status == 200
    assert upstream.connections == 2


def test_budgets_and_breakers_are_kept():
    listed, unlisted = Upstream(BUSY), Upstream(BUSY)
    breaker = {"consecutive_failures": 3, "open": "30s"}
    proxy = Retryd(listed, budget={"burst": 1, "min_per_second": 0}, breaker=breaker)
    for wanted in [(2, "budget"), (1, "budget"), (1, "breaker-open"), (0, "breaker-open")]:
        assert proxy.fetch().verdict[1:] == proxy.fetch(target=unlisted.url).verdict[1:] == wanted
        assert proxy.reload()


def test_new_limits_apply_to_upstreams_that_exist():
    listed, unlisted = Upstream(BUSY), Upstream(BUSY)
    proxy = Retryd(listed, budget={"burst": 1, "min_per_second": 0})
    for stop in ("budget", "max-retries"):
        assert (
            proxy.fetch()["Retryd-Stop"] == proxy.fetch(target=unlisted.url)["Retryd-Stop"] == stop
        )
        assert proxy.reload(budget={"enabled": False})


def test_listeners_come_and_go():
    proxy, port = Retryd(Upstream(OK)), reserve_port()
    before = proxy.config["listeners"]
    assert proxy.reload(listeners=with_listener(proxy, port))
    assert fetch(port).status == 200
    assert proxy.reload(listeners=before)
    assert not accepts(port) and proxy.fetch().status == 200


def test_a_listener_can_change_its_upstream_and_its_clients():
    proxy = Retryd(Upstream(OK), upstreams={"other": {"url": Upstream(reply(201)).url}})
    listener = {"address": f"127.0.0.1:{proxy.port}", "upstream": "other"}
    assert proxy.reload(listeners=[listener])
    assert proxy.fetch().status == 201
    assert proxy.reload(listeners=[{**listener, "allow_clients": ["127.0.1.0/24"]}])
    assert proxy.fetch().status == 403


@pytest.mark.parametrize("text", ["defaults: {retyr: {}}", "listeners: [", "\0"])
def test_a_bad_file_is_logged_and_changes_nothing(text):
    proxy = Retryd(Upstream(BUSY, OK))
    assert not proxy.reload(text=text)
    assert "retryd.yaml:" in proxy.log_lines("reload failed")[0]
    assert proxy.fetch().verdict == (200, 2, None)
    assert proxy.reload()


def test_a_port_in_use_undoes_the_whole_reload():
    occupant, free = Upstream(OK), reserve_port()
    proxy = Retryd(Upstream(BUSY, OK))
    proxy.configure(listeners=with_listener(proxy, free))
    assert not proxy.reload(listeners=with_listener(proxy, occupant.port), retry={"max_retries": 0})
    (line,) = proxy.log_lines("reload failed")
    assert str(occupant.port) in line and "in use" in line
    assert not accepts(free)
    assert proxy.fetch().verdict == (200, 2, None)


def test_an_unreadable_certificate_undoes_the_whole_reload():
    upstream = Upstream(OK)
    proxy = Retryd(upstream)
    app = {"url": f"https://{upstream.authority}", "tls": {"ca_file": "missing.pem"}}
    assert not proxy.reload(app=app)
    (line,) = proxy.log_lines("reload failed")
    assert "upstreams.app: tls.ca_file" in line and "missing.pem" in line
    assert proxy.fetch().status == 200


def test_a_setting_that_needs_a_restart_is_named():
    proxy = Retryd(Upstream(OK))
    proxy.reload(process={"workers": 7})
    assert "restart" in proxy.wait_for_log("process.workers")[0]
    assert proxy.fetch().status == 200


def test_reloads_under_load_lose_no_request():
    upstreams = [Upstream(OK), Upstream(OK)]
    proxy = Retryd(upstreams[0], process={"workers": 3})
    done = threading.Event()

    def work(role):
        statuses = set()
        if role == 0:
            try:
                assert all(proxy.reload(app={"url": each.url}) for each in upstreams * 10)
            finally:
                done.set()
        while not done.is_set():
            statuses.add(proxy.fetch("POST", body=b"x").status)
        return statuses

    assert set.union(*in_parallel(4, work)) == {200}


def test_a_reload_that_adds_many_listeners_logs_them_all_and_says_reloaded():
    proxy, directory = Retryd(Upstream(OK)), temporary_directory()
    descriptors = proxy.descriptors()
    added = [{"address": f"unix:{directory}/{n}", "upstream": "app"} for n in range(1500)]
    assert proxy.reload(listeners=proxy.config["listeners"] + added)
    assert len(proxy.log_lines(f"listening.*{directory}")) == 1500
    assert proxy.descriptors() == descriptors + 1500
    assert fetch(directory / "1499").status == 200


def test_the_reload_command_reports_the_result_with_no_admin_listener():
    proxy, port = Retryd(Upstream(OK), admin=None), reserve_port()
    proxy.configure(listeners=with_listener(proxy, port))
    assert run("reload", proxy.process.pid).returncode == 0
    assert fetch(port).status == 200

    taken = Upstream(OK)
    proxy.configure(listeners=with_listener(proxy, taken.port))
    result = run("reload", proxy.process.pid)
    assert result.returncode == 1 and f"{taken.port}: Address already in use" in result.stderr


def test_the_reload_command_fails_during_a_drain():
    upstream = Upstream(stall)
    proxy = Retryd(upstream, process={"drain_timeout": "60s"})
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    proxy.process.terminate()
    proxy.wait_for_log("draining")
    result = run("reload", proxy.process.pid)
    assert result.returncode == 1 and "stopping" in result.stderr
    client.close()


def test_the_reload_command_fails_when_the_process_has_gone():
    gone = spawn(["true"])
    gone.wait()
    result = run("reload", gone.pid)
    assert result.returncode == 1 and "No such process" in result.stderr


@pytest.mark.parametrize("operands", [[], ["0"], ["retryd"], ["99999999999"]])
def test_the_reload_command_needs_a_process_id(operands):
    result = run("reload", *operands)
    assert result.returncode == 2 and "process id" in result.stderr


def test_a_removed_listener_finishes_its_stream_and_takes_no_further_request():
    gate = Gate()
    response = reply(200, body=b"ab")
    upstream = Upstream(then(response[:-1], gate, response[-1:]))
    proxy = Retryd(upstream)
    client = proxy.connect().send(request() * 2)
    assert client.read_head().status == 200
    assert proxy.reload(listeners=proxy.config["listeners"][:1])
    gate.open()
    assert client.read_to_end() == b"ab" and len(upstream.requests) == 1
