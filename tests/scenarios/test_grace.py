"""Restart grace: requests wait out an upstream that refuses connections."""

import time

from harness import OK, Retryd, Upstream, request, temporary_directory

GRACE = {"restart_grace": "25s"}
WAITING = "retryd_waiting_requests"


def test_a_restart_costs_no_retry_token_or_breaker_count():
    upstream = Upstream(OK)
    proxy = Retryd(
        upstream,
        retry=GRACE,
        budget={"burst": 1, "min_per_second": 0},
        breaker={"consecutive_failures": 1},
    )
    proxy.fetch()
    upstream.stop()
    proxy.wait_for_metric("retryd_upstream_connections", 0)
    clients = [proxy.connect().send(request("POST", body=b"pay %d" % n)) for n in range(10)]
    proxy.wait_for_metric(WAITING, 10)
    upstream.start()
    assert [client.read_response().verdict for client in clients] == [(200, 1, None)] * 10
    assert sorted(sent.body for sent in upstream.requests[1:]) == [b"pay %d" % n for n in range(10)]
    assert proxy.metric("retryd_budget_tokens", upstream="app") == 1


def test_waiters_are_released_oldest_first_and_paced():
    count = 300
    upstream = Upstream(OK, listening=False)
    proxy = Retryd(upstream, retry=GRACE, process={"workers": 1})
    clients = [proxy.connect().send(request(target=f"/{n}")) for n in range(count)]
    proxy.wait_for_metric(WAITING, count)
    started = time.monotonic()
    upstream.start()
    assert {client.read_response().verdict for client in clients} == {(200, 1, None)}

    # Threads may record requests out of order, but connections are accepted in order.
    opener = {}
    for sent in upstream.requests:
        opener.setdefault(sent.connection, int(sent.target[1:]))
    order = [opener[connection] for connection in sorted(opener)][1:]  # all but the probe
    assert order == sorted(order)
    assert upstream.requests[-1].time - started >= count / 5000


def test_a_missing_unix_socket_is_a_restart_too():
    upstream = Upstream(OK, host=temporary_directory() / "app.sock", listening=False)
    proxy = Retryd(upstream, retry=GRACE)
    client = proxy.connect().send(request("POST", body=b"pay"))
    proxy.wait_for_metric(WAITING, 1)
    upstream.start()
    assert client.read_response().verdict == (200, 1, None)


def test_after_the_grace_refusals_are_failures_until_a_connection_succeeds():
    upstream = Upstream(OK, listening=False)
    proxy = Retryd(upstream, retry={"restart_grace": "200ms", "max_retries": 1})
    started = time.monotonic()
    assert proxy.fetch().verdict == (502, 2, "max-retries")
    assert time.monotonic() - started >= 0.19
    assert proxy.fetch().verdict == (502, 2, "max-retries")

    upstream.start()
    assert proxy.fetch().status == 200
    upstream.stop()
    proxy.wait_for_metric("retryd_upstream_connections", 0)
    started = time.monotonic()
    assert proxy.fetch().status == 502
    assert time.monotonic() - started >= 0.19


def test_no_retries_means_no_grace():
    proxy = Retryd(Upstream(listening=False), retry={"restart_grace": "1h", "max_retries": 0})
    assert proxy.fetch().verdict == (502, 1, "max-retries")


def test_the_deadline_ends_a_wait():
    proxy = Retryd(Upstream(listening=False), retry=GRACE)
    response = proxy.fetch(headers={"Retryd-Timeout-Ms": 150})
    assert (response.status, response["Retryd-Stop"]) == (504, "deadline")


def test_the_others_still_get_through_when_the_oldest_waiter_leaves():
    upstream = Upstream(OK, listening=False)
    proxy = Retryd(upstream, retry=GRACE)
    oldest = proxy.connect().send(request(target="/left"))
    proxy.wait_for_metric(WAITING, 1)
    other = proxy.connect().send(request(target="/stayed"))
    oldest.reset()
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")
    upstream.start()
    assert other.read_response().verdict == (200, 1, None)
    assert [sent.target for sent in upstream.requests] == ["/stayed"]
