"""Hedges, the adaptive throttle and the bulkhead."""

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, reply, request, stall, then, wait_until

HEDGE = {"after": "30ms"}
WAITING = "retryd_waiting_requests"


def first_or_hedge(first, hedge):
    """Tells the two apart by their header, since either may arrive first."""
    return lambda peer, sent: then(hedge if sent["Retryd-Retry"] else first)(peer, sent)


def test_a_hedge_wins_and_the_slow_attempt_is_cancelled():
    upstream = Upstream(first_or_hedge(stall, reply(200, {"Connection": "close"})))
    proxy = Retryd(upstream, hedge=HEDGE, budget={"burst": 5, "min_per_second": 0, "ratio": 0})
    assert proxy.fetch("PUT", body=b"both").verdict == (200, 2, None)
    assert [sent.body for sent in upstream.wait_for_requests(2)] == [b"both", b"both"]
    upstream.wait_for_open_connections(0)
    assert proxy.metric("retryd_budget_tokens", upstream="app") == 4


@pytest.mark.parametrize("hedge", [stall, BUSY])
def test_the_first_attempt_can_still_win(hedge):
    gate = Gate()
    upstream = Upstream(first_or_hedge(then(gate, OK), hedge))
    client = Retryd(upstream, hedge=HEDGE).connect().send(request())
    upstream.wait_for_requests(2)
    gate.open()
    assert client.read_response().verdict == (200, 2, None)


def test_an_unsafe_request_is_never_hedged():
    upstream = Upstream(stall)
    proxy = Retryd(upstream, hedge=HEDGE, timeouts={"attempt": "200ms"})
    assert proxy.fetch("POST", body=b"pay").verdict == (504, 1, "not-idempotent")
    assert len(upstream.wait_for_requests(1)) == 1


def test_a_hedge_needs_a_token():
    budget = {"burst": 1, "min_per_second": 0}
    proxy = Retryd(Upstream(stall), hedge=HEDGE, budget=budget, timeouts={"attempt": "500ms"})
    assert [proxy.fetch()["Retryd-Attempts"] for _ in range(2)] == ["2", "1"]


def test_a_hedge_goes_to_another_replica():
    replicas = [Upstream(first_or_hedge(stall, OK)) for _ in range(2)]
    assert Retryd(replicas, hedge=HEDGE).fetch().verdict == (200, 2, None)
    assert [len(replica.wait_for_requests(1)) for replica in replicas] == [1, 1]


def test_a_percentile_is_learned_from_traffic():
    upstream = Upstream(OK)
    client = Retryd(upstream, hedge={"after": "p95"}).connect()
    for _ in range(300):
        client.fetch()
    upstream.play(first_or_hedge(stall, OK))
    assert client.fetch().verdict == (200, 2, None)


def test_the_throttle_sheds_what_would_fail_and_then_recovers():
    upstream = Upstream(BUSY)
    proxy = Retryd(
        upstream,
        retry={"max_retries": 0},
        breaker={"enabled": False},
        throttle={"enabled": True, "window": "2s"},
    )
    client = proxy.connect()
    refused = [r for r in (client.fetch() for _ in range(200)) if r["Retryd-Stop"] == "throttled"]
    assert len(refused) == 200 - len(upstream.requests) > 100
    assert refused[0].verdict == (503, 0, "throttled") and refused[0]["Retry-After"]
    upstream.play(OK)
    wait_until(lambda: all(client.fetch().status == 200 for _ in range(20)), "recovery")


def test_the_throttle_leaves_an_upstream_that_mostly_succeeds_alone():
    upstream = Upstream(*[OK, OK, BUSY] * 30)
    client = Retryd(upstream, retry={"max_retries": 0}, throttle={"enabled": True}).connect()
    assert {client.fetch()["Retryd-Attempts"] for _ in range(90)} == {"1"}


def test_the_bulkhead_queues_in_order_then_refuses():
    gate = Gate()
    upstream, other = Upstream(then(gate, OK)), Upstream(OK)
    proxy = Retryd(upstream, limits={"max_concurrent": 1, "max_waiting": 3}, process={"workers": 3})
    clients = [proxy.connect().send(request(target="/0"))]
    upstream.wait_for_requests(1)
    for place in (1, 2, 3):
        clients.append(proxy.connect().send(request(target=f"/{place}")))
        proxy.wait_for_metric(WAITING, place)

    refusal = proxy.fetch()
    assert refusal.verdict == (503, 0, "overloaded") and refusal["Retry-After"]
    assert "max_waiting" in refusal.json()["detail"]
    assert proxy.fetch(target=other.url).status == 200
    gate.open()
    assert [client.read_response().status for client in clients] == [200] * 4
    assert [sent.target for sent in upstream.requests] == ["/0", "/1", "/2", "/3"]


def test_a_queued_request_keeps_its_deadline_and_may_leave():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = Retryd(upstream, limits={"max_concurrent": 1})
    running = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    assert proxy.fetch(headers={"Retryd-Timeout-Ms": 50}).verdict == (504, 0, "deadline")
    leaving = proxy.connect().send(request())
    proxy.wait_for_metric(WAITING, 1)
    leaving.reset()
    proxy.wait_for_metric(WAITING, 0)
    gate.open()
    assert running.read_response().status == proxy.fetch().status == 200
    assert len(upstream.requests) == 2


def test_requests_in_backoff_count_as_waiting():
    proxy = Retryd(
        Upstream(BUSY), limits={"max_waiting": 1}, backoff={"base": "25s", "jitter": "none"}
    )
    proxy.connect().send(request())
    proxy.wait_for_metric(WAITING, 1)
    assert proxy.fetch().verdict == (503, 1, "overloaded")
