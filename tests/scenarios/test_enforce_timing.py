"""idempotency_key: enforce, while the first request runs: repeats, leavers, stops and shortages."""

import contextlib
import errno
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from faults.allocations import FailingAllocator
from faults.crashes.syncs import WatchedDisk
from harness import BUSY, OK, Gate, Upstream, accepts, chunk, head, in_parallel, reply, request
from harness import defer, stall, then, wait_until
from harness.h2_peer import H2Client
from harness.store import Receiver, enforcing, with_outbox

KEY = {"Idempotency-Key": "k1"}
PAY = request("POST", "/pay", KEY, b"5 euros")
FIRST = reply(201, body=b"first")
STREAM = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
WAITING = "retryd_enforced_waiting"


def pay(proxy):
    response = proxy.connect().send(PAY).read_response()
    return response.status, response.body, response["Idempotent-Replayed"]


def begin(proxy, upstream):
    """Returns the first request's client, once the upstream has the request."""
    client = proxy.connect().send(PAY)
    upstream.wait_for_requests(1)
    return client


def test_repeats_on_any_worker_wait_for_the_first_but_a_different_request_does_not():
    upstream = Upstream(then(gate := Gate(), FIRST), OK)
    proxy = enforcing(upstream, process={"workers": 4})
    clients = in_parallel(20, lambda _: proxy.connect().send(PAY))
    proxy.wait_for_metric(WAITING, 19)
    upstream.wait_for_requests(1)
    assert proxy.fetch("POST", "/pay", KEY, b"6 euros").status == 422
    gate.open()
    answers = [client.read_response() for client in clients]
    assert {(answer.status, answer.body) for answer in answers} == {(201, b"first")}
    assert [answer["Idempotent-Replayed"] for answer in answers].count("true") == 19
    assert (len(upstream.requests), proxy.metric(WAITING)) == (1, 0)


def test_one_of_those_who_wait_takes_over_a_key_that_is_freed():
    upstream = Upstream(then(gate := Gate(), BUSY), FIRST, OK)
    proxy = enforcing(upstream)
    first = begin(proxy, upstream)
    others = [proxy.connect().send(PAY) for _ in range(3)]
    proxy.wait_for_metric(WAITING, 3)
    gate.open()
    assert first.read_response().status == 503
    assert [client.read_response().body for client in others] == [b"first"] * 3
    assert len(upstream.requests) == 2


def test_a_repeat_waits_only_until_its_deadline_or_until_it_leaves():
    upstream = Upstream(then(gate := Gate(), FIRST), OK)
    proxy = enforcing(upstream)
    first = begin(proxy, upstream)
    late = proxy.fetch("POST", "/pay", {**KEY, "Retryd-Timeout-Ms": 50}, b"5 euros")
    assert (late.status, late["X-Should-Retry"]) == (409, None)
    for leave in ("reset", "close"):
        client = proxy.connect().send(PAY)
        proxy.wait_for_metric(WAITING, 1)
        getattr(client, leave)()
        proxy.wait_for_metric(WAITING, 0)
    gate.open()
    assert first.read_response().body == b"first"


def test_past_1024_waiting_a_repeat_gets_409_at_once():
    upstream = Upstream(then(gate := Gate(), FIRST), OK)
    proxy = enforcing(upstream)
    begin(proxy, upstream)
    for _ in range(16):
        client = H2Client(proxy.port)
        for _ in range(64):
            client.request("POST", "/pay", [("idempotency-key", "k1")], b"5 euros")
        client.sync()
    proxy.wait_for_metric(WAITING, 1024)
    assert pay(proxy)[0] == 409
    gate.open()
    proxy.wait_for_metric("retryd_enforced_requests_total", 1024, result="replayed")


@pytest.mark.parametrize("leave", ["reset", "close"])
def test_the_attempt_outlives_its_client_and_a_drain(leave):
    upstream = Upstream(then(gate := Gate(), FIRST), OK)
    proxy = enforcing(upstream, process={"drain_timeout": "30s"})
    getattr(begin(proxy, upstream), leave)()
    # A plain request is given up a second after its client's FIN, as is this repeat.
    assert proxy.connect().send(PAY).half_close().read_response().status == 409
    proxy.process.terminate()
    wait_until(lambda: not accepts(proxy.port), "the drain to begin")
    gate.open()
    assert proxy.wait_for_exit() == 0
    proxy.start()
    assert (pay(proxy), len(upstream.requests)) == ((201, b"first", "true"), 1)


def test_a_stream_flows_as_it_comes_and_is_kept_though_its_client_leaves():
    gate = Gate()
    upstream = Upstream(then(STREAM + chunk(b"one"), gate, chunk(b"two") + chunk(b"")), OK)
    proxy = enforcing(upstream)
    client = H2Client(proxy.port)
    first = client.request("POST", "/pay", [("idempotency-key", "k1")], b"5 euros")
    assert first.wait_for_bytes(3) == b"one"
    first.reset(8)
    client.sync()
    gate.open()
    assert (pay(proxy), len(upstream.requests)) == ((200, b"onetwo", "true"), 1)


def test_a_client_that_does_not_read_keeps_no_repeat_waiting():
    upstream = Upstream(reply(200, body=bytes(1 << 20)))
    proxy = enforcing(upstream)
    client = H2Client(proxy.port)
    first = client.request("POST", "/pay", [("idempotency-key", "k1")], b"5 euros", reading=False)
    first.wait_for_bytes(1)
    assert pay(proxy) == (200, bytes(1 << 20), "true")
    assert first.read_on().wait().body == bytes(1 << 20)


def test_an_endless_response_that_nobody_reads_is_given_up():
    def endless(connection, _):
        connection.send(STREAM)
        while True:
            connection.send(chunk(bytes(1 << 16)))

    upstream = Upstream(endless)
    proxy = enforcing(upstream, timeouts={"total": "5s"})
    client = begin(proxy, upstream)
    client.read(2 << 20)
    client.reset()
    upstream.wait_for_open_connections(0)
    assert pay(proxy)[0] == 409


def test_a_request_whose_client_leaves_before_it_is_sent_frees_its_key():
    upstream = Upstream(FIRST, listening=False)
    backoff = {"base": "60s", "max": "60s", "jitter": "none"}
    proxy = enforcing(upstream, {"restart_grace": "0"}, backoff=backoff)
    client = proxy.connect().send(PAY)
    proxy.wait_for_metric("retryd_retries_total", 1)
    client.reset()
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")
    upstream.start()
    assert pay(proxy) == (201, b"first", None)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_attempt_that_the_daemon_does_not_outlive_is_in_doubt(how):
    upstream = Upstream(stall, OK)
    proxy = enforcing(upstream, process={"drain_timeout": "0"})
    begin(proxy, upstream)
    proxy.connect().send(PAY)
    proxy.wait_for_metric(WAITING, 1)
    proxy.restart(how)
    assert (pay(proxy)[0], len(upstream.requests)) == (502, 1)


@pytest.mark.parametrize(
    "response",
    [
        reply(201, body=b"first"),
        reply(201, {"Location": "/first"}),
        reply(201, body=b"first" + bytes(300_000)),
        STREAM + chunk(b"first") + chunk(b""),
    ],
    ids=["short", "empty", "long", "stream"],
)
def test_no_client_has_a_whole_response_before_the_disk_does(response):
    def answer(connection, _):
        disk.ready.clear()
        connection.send(response)

    disk = WatchedDisk()
    defer(disk.ready.set)
    proxy = enforcing(Upstream(answer), env=disk.env)
    client = proxy.connect().send(PAY)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(client.read_response)
        proxy.wait_for_metric("retryd_requests_total", 1)
        early = wait([reading], timeout=0.2).done
        disk.ready.set()
        assert not early and reading.result().complete


def test_a_disk_that_fails_stops_a_new_key_but_not_the_response_to_one_that_has_run():
    def answer(connection, _):
        disk.error = errno.EIO
        connection.send(FIRST)

    disk, upstream = WatchedDisk(), Upstream(answer)
    proxy = enforcing(upstream, env=disk.env)
    assert pay(proxy) == (201, b"first", None)
    assert proxy.fetch("POST", "/", {"Idempotency-Key": "k2"}).status == 503
    disk.error = 0
    assert (pay(proxy)[0], len(upstream.requests)) == (502, 1)


def test_no_failed_allocation_runs_a_key_twice_or_corrupts_its_result():
    allocator = FailingAllocator()
    upstream = Upstream(STREAM + chunk(b"first") + b"0\r\nSum: 1\r\n\r\n")
    proxy = enforcing(upstream, env=allocator.env, breaker={"enabled": False})
    assert [pay(proxy)[0] for _ in range(2)] == [200, 200]
    for turn in allocator.turns():
        allocator.arm(turn)
        for _ in range(2):
            with contextlib.suppress(ConnectionError):
                response = proxy.fetch("POST", "/", {"Idempotency-Key": turn}, b"5 euros")
                whole = response.status == 200 and response.complete
                assert response.status in (200, 502, 503)
                assert response.body == b"first" or not whole
        allocator.disarm()
    keys = [sent["Idempotency-Key"] for sent in upstream.requests]
    assert len(keys) == len(set(keys))
    assert pay(proxy) == (200, b"first", "true")


def test_no_failed_allocation_loses_what_the_outbox_accepted():
    allocator, receiver = FailingAllocator(), Receiver()
    proxy = with_outbox(receiver, env=allocator.env, process={"replay_memory": "0B"})
    receiver.wait_for_keys([proxy.submit(headers=KEY) and "k1"])
    accepted = set()
    for turn in allocator.turns():
        allocator.arm(turn)
        with contextlib.suppress(ConnectionError):
            response = proxy.fetch("POST", "/", {"Idempotency-Key": turn}, b"event")
            assert response.status in (202, 503)
            accepted |= {str(turn)} if response.status == 202 else set()
        allocator.disarm()
    receiver.wait_for_keys(accepted)
    assert {sent.body for sent in receiver.taken} == {b"event"}
