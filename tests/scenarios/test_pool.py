"""Upstream connections: reuse, staleness and replicas.

Each worker has its own pool, so a test of reuse keeps to one client connection.
"""

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, close, head, reply, reset, stall, then
from harness import temporary_directory

NO_SLACK = {
    "retry": {"max_retries": 0},
    "budget": {"burst": 1, "min_per_second": 0},
    "breaker": {"consecutive_failures": 1, "open": "30s"},
}


def connections_used(upstream):
    return [sent.connection for sent in upstream.requests]


def test_a_connection_is_reused_across_requests_and_clients():
    upstream = Upstream(OK, reply(404), head("HTTP/1.1 204 No Content"), OK)
    proxy = Retryd(upstream, process={"workers": 1})
    assert [proxy.fetch().status for _ in range(4)] == [200, 404, 204, 200]
    assert upstream.connections == 1


@pytest.mark.parametrize(
    "last", [reply(200, {"Connection": "close"}), head("HTTP/1.0 200 OK", {"Content-Length": 0})]
)
def test_a_connection_that_the_upstream_will_close_is_not_reused(last):
    upstream = Upstream(last, OK)
    client = Retryd(upstream).connect()
    assert [client.fetch("POST", body=b"x").status for _ in range(2)] == [200, 200]
    assert connections_used(upstream) == [1, 2]


@pytest.mark.parametrize("fault", [close, reset, reply(408)])
def test_a_stale_connection_costs_no_retry_token_or_breaker_count(fault):
    upstream = Upstream(OK, fault, OK)
    proxy = Retryd(upstream, **NO_SLACK)
    client = proxy.connect()
    assert [client.fetch("PUT", body=b"x").verdict for _ in range(3)] == [(200, 1, None)] * 3
    assert connections_used(upstream) == [1, 1, 2, 2]
    assert (upstream.requests[2].body, upstream.requests[2]["Retryd-Retry"]) == (b"x", None)
    assert proxy.metric("retryd_budget_tokens", upstream="app") == 1


def test_a_stale_resend_happens_once():
    upstream = Upstream(OK, close)
    client = Retryd(upstream, **NO_SLACK).connect()
    client.fetch()
    assert client.fetch().verdict == (502, 1, "max-retries")
    assert len(upstream.requests) == 3


def test_an_unsafe_request_is_not_resent_on_a_stale_connection():
    upstream = Upstream(OK, close, OK)
    client = Retryd(upstream).connect()
    client.fetch()
    assert client.fetch("POST", body=b"pay").verdict == (502, 1, "not-idempotent")
    assert len(upstream.requests) == 2


def test_a_connection_that_began_to_answer_was_not_stale():
    client = Retryd(Upstream(OK, then(b"HTTP/1.", close), OK)).connect()
    assert [client.fetch().verdict for _ in range(2)] == [(200, 1, None), (200, 2, None)]


@pytest.mark.parametrize("misdeed", [lambda peer, _: peer.half_close(), reply(200, body=b"stray")])
def test_an_idle_connection_that_closes_or_speaks_is_dropped(misdeed):
    gate = Gate()
    upstream = Upstream(then(OK, gate, misdeed), OK)
    client = Retryd(upstream).connect()
    client.fetch()
    gate.open()
    upstream.wait_for_open_connections(0)
    assert client.fetch("POST", body=b"pay").body == b"ok"


def test_bytes_past_a_response_never_answer_the_next_request():
    upstream = Upstream(OK + reply(200, body=b"stray"), OK)
    client = Retryd(upstream).connect()
    assert [client.fetch().body for _ in range(2)] == [b"ok", b"ok"]
    assert connections_used(upstream) == [1, 2]


def test_an_unused_connection_is_closed_after_pool_idle():
    upstream = Upstream(OK)
    Retryd(upstream, timeouts={"pool_idle": "50ms"}).fetch()
    upstream.wait_for_open_connections(0)


def test_a_discarded_body_does_not_delay_the_retry():
    endless = then(head("HTTP/1.1 503 Busy", {"Transfer-Encoding": "chunked"}), stall)
    assert Retryd(Upstream(endless, OK)).fetch().verdict == (200, 2, None)


@pytest.mark.parametrize("scheme", ["NTLM", "Negotiate", "ntlm"])
def test_a_connection_that_authenticated_serves_one_client_and_ends_with_it(scheme):
    upstream = Upstream(reply(401, {"WWW-Authenticate": f"{scheme} challenge"}), OK)
    proxy = Retryd(upstream, process={"workers": 1})
    owner, stranger = proxy.connect(), proxy.connect()
    owner.fetch(headers={"Authorization": f"{scheme} hello"})
    stranger.fetch()
    owner.fetch(headers={"Authorization": f"{scheme} answer"})
    owner.fetch()
    stranger.fetch()
    assert connections_used(upstream) == [1, 2, 1, 1, 2]
    owner.close()
    upstream.wait_for_open_connections(1)


def test_a_retry_goes_to_a_replica_that_it_has_not_tried():
    replicas = [Upstream(BUSY) for _ in range(3)]
    proxy = Retryd(replicas, retry={"max_retries": 2})
    for done in range(1, 5):
        assert proxy.fetch().verdict == (503, 3, "max-retries")
        assert [len(replica.requests) for replica in replicas] == [done] * 3


def test_replicas_share_the_load_and_each_gets_its_own_host():
    replicas = [Upstream(OK), Upstream(OK)]
    client = Retryd(replicas).connect()
    for _ in range(40):
        client.fetch()
    for replica in replicas:
        assert {sent["Host"] for sent in replica.requests} == {replica.authority}


def test_a_replica_that_refuses_is_skipped_within_the_attempt():
    proxy = Retryd([Upstream(listening=False), Upstream(OK)])
    assert {proxy.fetch("POST", body=b"x").verdict for _ in range(6)} == {(200, 1, None)}


@pytest.mark.parametrize("family", ["ipv6", "unix"])
def test_upstreams_are_reached_over_other_families(family):
    host = "::1" if family == "ipv6" else temporary_directory() / "app.sock"
    assert Retryd(Upstream(BUSY, OK, host=host)).fetch().verdict == (200, 2, None)


def test_a_connection_is_left_before_the_timeout_that_its_server_announces():
    upstream = Upstream(reply(200, {"Keep-Alive": "timeout=1, max=100"}))
    assert Retryd(upstream, timeouts={"pool_idle": "1h"}).fetch().status == 200
    upstream.wait_for_open_connections(0)
