"""Past each limit the refusal is quick and clear, memory stays capped, and service resumes."""

import contextlib
import os
import re
import resource
import socket
import time

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, connect, early, head, program, reply
from harness import fetch, in_parallel, request, run, stall, temporary_directory, then, wait_until

MEMORY_CAP = 128 << 20
CPU_CAP_SECONDS = 20
MAX_UNLISTED_HOSTS = 4096
CHUNKED = {"Transfer-Encoding": "chunked"}


def apply_caps(pid=0):
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_CAP_SECONDS,) * 2)
    if b"san.so" not in program().read_bytes():  # a sanitizer maps terabytes
        resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_CAP,) * 2)


def capped(*arguments, **config):
    proxy = Retryd(*arguments, **config)
    apply_caps(proxy.process.pid)
    return proxy


def cpu_seconds(proxy):
    with open(f"/proc/{proxy.process.pid}/stat") as stat:
        return sum(map(int, stat.read().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def pour(connection, start, filler):
    """Sends more than the memory cap, unless the peer hangs up first."""
    block = filler * ((1 << 20) // len(filler))
    with contextlib.suppress(ConnectionError):
        connection.send(start)
        for _ in range(2 * MEMORY_CAP >> 20):
            connection.send(block)


def test_max_head_is_exact():
    proxy = capped(Upstream(OK), process={"max_head": "8KiB"})
    room = 8192 - len(request(headers={"X": ""}))
    refusal = proxy.fetch(headers={"X": "x" * (room + 1)})
    assert refusal.verdict == (431, 0, None) and "max_head" in refusal.json()["detail"]
    assert proxy.fetch(headers={"X": "x" * room}).status == 200


def test_a_head_may_have_thousands_of_fields():
    upstream = Upstream(OK)
    proxy = capped(upstream)
    assert proxy.fetch(headers=[("A", "b")] * 4096).verdict == (431, 0, None)
    assert proxy.fetch(headers=[("A", "b")] * 4000).status == 200
    assert len(upstream.requests[0].values("A")) == 4000


@pytest.mark.parametrize(
    "start, filler",
    [
        pytest.param(b"GET /", b"a", id="target"),
        pytest.param(b"GET / HTTP/1.1\r\n", b"A: b\r\n", id="fields"),
        pytest.param(b"", b"\r\n", id="empty-lines"),
        pytest.param(request("PUT", headers=CHUNKED) + b"1;", b"a", id="chunk-extension"),
        pytest.param(request("PUT", headers=CHUNKED) + b"0\r\n", b"A: b\r\n", id="trailers"),
    ],
)
def test_endless_framing_from_a_client_is_refused(start, filler):
    proxy = capped(Upstream(OK))
    client = proxy.connect().send(start + filler * 200_000)
    assert client.read_response().status in (400, 414, 431)
    pour(client, b"", filler)
    assert proxy.fetch().status == 200


@pytest.mark.parametrize(
    "start, filler",
    [
        pytest.param(b"HTTP/1.1 200 OK\r\n", b"A: b\r\n", id="fields"),
        pytest.param(head("HTTP/1.1 200 OK", CHUNKED) + b"0\r\n", b"A: b\r\n", id="trailers"),
        pytest.param(b"", head("HTTP/1.1 103 Hints", {"Link": "x" * 999}), id="interim"),
    ],
)
def test_endless_framing_from_an_upstream_is_cut_off(start, filler):
    upstream = Upstream(then(lambda peer, _: pour(peer, start, filler), stall), OK)
    proxy = capped(upstream, timeouts={"idle": "1s", "attempt": "1s"})
    proxy.connect().send(request("POST"))  # and reads nothing
    upstream.wait_for_requests(1)
    upstream.wait_for_open_connections(0)
    assert proxy.sanitized or proxy.memory_kib("VmHWM") < 32 << 10
    assert proxy.fetch().status == 200


def test_a_pipeline_that_is_never_read_costs_no_memory():
    proxy = capped(Upstream(reply(200, body=b"x" * 30_000)))
    client = proxy.connect()
    client.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        pour(client, b"", request())
    assert proxy.sanitized or proxy.memory_kib("VmHWM") < 32 << 10
    assert proxy.fetch().status == 200


def test_past_max_connections_a_client_gets_503():
    proxy = capped(Upstream(OK), process={"max_connections": 20})
    admitted = [proxy.connect() for _ in range(20)]
    assert {client.fetch().status for client in admitted} == {200}
    for _ in range(100):
        refusal = proxy.fetch()
        assert refusal.verdict == (503, 0, "overloaded")
    assert refusal["Retry-After"] and "max_connections" in refusal.json()["detail"]
    assert admitted[0].fetch().status == 200
    admitted[0].close()
    wait_until(lambda: proxy.fetch().status == 200, "service to resume")


def test_past_max_waiting_a_request_is_overloaded():
    upstream = Upstream(OK, listening=False)
    proxy = capped(upstream, limits={"max_waiting": 200}, retry={"restart_grace": "60s"})
    clients = [proxy.connect().send(request()) for _ in range(400)]
    wait_until(lambda: proxy.metric("retryd_stops_total", reason="overloaded") >= 199, "refusals")
    upstream.start()
    verdicts = [client.read_response().verdict for client in clients]
    assert {(status, stop) for status, _, stop in verdicts} == {(200, None), (503, "overloaded")}
    assert verdicts.count((200, 1, None)) in (200, 201)  # the probe may not count as waiting
    assert proxy.fetch().status == 200


def test_the_table_of_unlisted_hosts_is_bounded():
    upstream = Upstream(OK)
    proxy = capped(retry={"max_retries": 0}, log={"level": "error"})
    client = connect(proxy.forward_port)
    for batch in range(MAX_UNLISTED_HOSTS // 250 + 2):
        urls = [f"http://127.1.{batch}.{n + 1}:{upstream.port}/" for n in range(250)]
        client.send(b"".join(request(target=url) for url in urls))
        assert {client.read_response().verdict for _ in urls} == {(502, 1, "max-retries")}
    assert client.fetch(target=upstream.url).status == 200
    states = [series for series in proxy.metrics() if series.startswith("retryd_breaker_state")]
    assert 0 < len(states) <= MAX_UNLISTED_HOSTS


def test_past_replay_memory_and_disk_a_body_goes_once_and_says_so():
    gate, body = Gate(), b"x" * 900_000
    upstream = Upstream(then(gate, BUSY), then(gate, BUSY), BUSY)
    proxy = capped(upstream, process={"replay_memory": "1MB", "replay_disk": "1MB"})
    kept = []
    for count in (1, 2):
        kept.append(proxy.connect().send(request("PUT", body=body)))
        upstream.wait_for_requests(count)
    assert proxy.fetch("PUT", body=body).verdict == (503, 1, "body-too-large")

    upstream.play(OK, OK, BUSY, OK)
    gate.open()
    assert [client.read_response().verdict for client in kept] == [(200, 2, None)] * 2
    assert proxy.fetch("PUT", body=body).verdict == (200, 2, None)
    assert all(sent.body == body for sent in upstream.requests)


def test_an_upload_larger_than_the_memory_cap_passes():
    def swallow(connection, _):
        while connection.read_chunk():
            pass

    client = capped(Upstream(early(swallow, BUSY, stall))).connect()
    client.send(request("PUT", headers=CHUNKED))
    for _ in range((MEMORY_CAP >> 20) + 8):
        client.send(chunk(bytes(1 << 20)))
    assert client.send(chunk(b"")).read_response().verdict == (503, 1, "body-too-large")


def test_without_descriptors_it_refuses_work_does_not_spin_and_recovers():
    upstream = Upstream(OK)
    proxy = capped(upstream, breaker={"consecutive_failures": 1, "open": "30s"})
    established = proxy.connect()
    limit = proxy.descriptors() + 10
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    crowd = [proxy.connect() for _ in range(40)]
    wait_until(lambda: proxy.descriptors() >= limit - 1, "descriptors to run out")

    before = cpu_seconds(proxy)
    time.sleep(0.5)  # long enough to show a busy loop
    assert cpu_seconds(proxy) - before < 0.15
    assert established.fetch().verdict[::2] == (503, "overloaded")
    for client in crowd:
        client.close()
    wait_until(lambda: established.fetch().status == 200, "service to resume")
    assert proxy.fetch().status == 200


def with_128_descriptors(*arguments, workers=1, **config):
    process = {"workers": workers, **config.pop("process", {})}
    return Retryd(*arguments, launcher=["prlimit", "--nofile=128"], process=process, **config)


@pytest.mark.parametrize("workers", [1, 2])
def test_with_few_descriptors_clients_that_stay_connected_are_served_in_turn(workers):
    proxy = with_128_descriptors(Upstream(OK), workers=workers)
    clients = [proxy.connect() for _ in range(200)]
    assert in_parallel(200, lambda n: clients[n].fetch().verdict) == [(200, 1, None)] * 200


def test_with_few_descriptors_idle_clients_make_way():
    proxy = with_128_descriptors(Upstream(OK))
    clients = []
    for _ in range(200):
        clients.append(proxy.connect())
        assert clients[-1].fetch().status == 200
    assert clients[0].read_to_end() == b""


def test_with_few_descriptors_admin_and_reloads_still_work():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = with_128_descriptors(upstream)
    clients = [proxy.connect().send(request()) for _ in range(200)]
    upstream.wait_for_requests(10)
    assert fetch(proxy.admin_port, target="/healthz").status == 200
    assert proxy.reload()
    gate.open()
    assert {client.read_response().status for client in clients} == {200}


def test_idle_upstream_connections_do_not_use_up_the_descriptors():
    upstream = Upstream(OK)
    others = {f"u{n}": {"url": Upstream(OK).url, "hosts": [f"u{n}.test"]} for n in range(130)}
    proxy = with_128_descriptors(upstream, upstreams=others)
    client = connect(proxy.forward_port)
    for name in others:
        assert client.fetch(target=f"http://{name}.test/").status == 200
        assert proxy.descriptors() < 112


def test_a_request_waits_for_a_descriptor_no_longer_than_the_idle_timeout():
    proxy = with_128_descriptors(Upstream(stall), timeouts={"idle": "200ms", "total": "60s"})
    clients = [proxy.connect() for _ in range(60)]
    proxy.wait_for_metric("retryd_client_connections", 60)
    for client in clients:
        client.send(request())
    assert "descriptors" in proxy.wait_for_log("event=refused status=503")[0]
    for client in clients:
        client.close()


def test_few_descriptors_are_warned_of_unless_max_connections_fits():
    assert "limit of 128" in with_128_descriptors().wait_for_log("warn.*descriptors")[0]
    proxy = with_128_descriptors(Upstream(OK), process={"max_connections": 20})
    admitted = [proxy.connect() for _ in range(20)]
    assert {client.fetch().status for client in admitted} == {200}
    assert proxy.fetch().verdict == (503, 0, "overloaded")
    assert proxy.log_lines("warn.*descriptors") == []


def test_memory_is_given_back_after_a_spike():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = Retryd(upstream, process={"replay_memory": "256MiB"})
    if proxy.sanitized:
        pytest.skip("a sanitizer has its own allocator")
    before = proxy.memory_kib()
    clients = [proxy.connect().send(request("PUT", body=bytes(200_000))) for _ in range(200)]
    upstream.wait_for_requests(200)
    spike = proxy.memory_kib() - before
    gate.open()
    assert {client.read_response().status for client in clients} == {200}
    wait_until(lambda: proxy.memory_kib() - before < spike / 4, "memory to be given back")


LAUGHS = "".join(f"  u{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
MERGES = "".join(f"  u{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 30))


@pytest.mark.parametrize(
    "text, cause",
    [
        pytest.param("upstreams:\n  u0: &a0 [x]\n" + LAUGHS, "", id="aliases"),
        pytest.param("upstreams:\n  u0: &a0 {a: b}\n" + MERGES, "", id="merges"),
        pytest.param("defaults: &a {<<: *a}", "alias|itself|deep", id="cycle"),
        pytest.param("defaults: " + "[" * 200_000, "deep", id="depth"),
    ],
)
def test_a_config_that_would_explode_is_refused(text, cause):
    path = temporary_directory() / "retryd.yaml"
    path.write_text(text)
    result = run("check", "-c", path, preexec_fn=apply_caps)
    assert result.returncode == 2 and "memory" not in result.stderr
    assert re.search(rf"retryd.yaml:\d+:\d+: .*({cause})", result.stderr)


def test_a_write_whose_client_left_while_it_waited_for_a_descriptor_is_not_sent():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = with_128_descriptors(upstream)
    *clients, leaver = [proxy.connect() for _ in range(60)]
    proxy.wait_for_metric("retryd_client_connections", 60)
    for client in clients:
        client.send(request())
    upstream.wait_for_requests(10)
    leaver.send(request("POST", body=b"x")).socket.shutdown(socket.SHUT_WR)
    assert leaver.read_response().verdict == (503, 0, "overloaded")
    gate.open()
    for client in clients:
        assert client.read_response().status == 200
        client.close()
    proxy.wait_for_metric("retryd_client_connections", 0)
    assert {sent.method for sent in upstream.requests} == {"GET"}
