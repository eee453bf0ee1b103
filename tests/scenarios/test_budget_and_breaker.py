"""The retry budget and the circuit breaker, as clients and upstreams see them."""

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, in_parallel, reply, request, stall, then
from harness import wait_until

OFF = {"enabled": False}
ONCE = {"max_retries": 0}
STAYS_OPEN = {"open": "10m", "max_open": "10m"}


def first_admitted(proxy):
    """The response to the first request that the breaker lets through."""
    return wait_until(
        lambda: (response := proxy.fetch())["Retryd-Attempts"] != "0" and response, "a probe"
    )


def start_probe(proxy, upstream):
    """Returns the client of a request that was let through, and has no answer yet."""
    proxy.wait_for_metric("retryd_breaker_state", 1, upstream="app")
    count = len(upstream.requests)
    client = proxy.connect().send(request())
    upstream.wait_for_requests(count + 1)
    return client


def test_successes_earn_tokens_and_failures_do_not():
    upstream = Upstream(BUSY)
    proxy = Retryd(upstream, budget={"burst": 1, "ratio": "25%", "min_per_second": 0})
    assert proxy.fetch().verdict == (503, 2, "budget")
    upstream.play(OK, reply(404), reply(500), OK, BUSY, OK, BUSY)
    assert [proxy.fetch().status for _ in range(4)] == [200, 404, 500, 200]
    assert proxy.fetch().verdict == (503, 1, "budget")
    assert proxy.fetch().status == 200
    assert proxy.fetch().verdict == (503, 2, "budget")


def test_time_alone_earns_tokens():
    proxy = Retryd(Upstream(BUSY), budget={"burst": 1, "min_per_second": 10}, breaker=OFF)
    proxy.fetch()
    wait_until(lambda: proxy.fetch()["Retryd-Attempts"] != "1", "a retry")


@pytest.mark.parametrize("refund, second", [(True, (200, 2, None)), (False, (503, 1, "budget"))])
def test_refund_returns_the_token_of_a_retry_that_succeeds(refund, second):
    budget = {"burst": 1, "min_per_second": 0, "refund": refund}
    proxy = Retryd(Upstream(BUSY, OK, BUSY, OK), budget=budget)
    assert [proxy.fetch().verdict for _ in range(2)] == [(200, 2, None), second]


def test_a_disabled_budget_never_stops_a_retry():
    proxy = Retryd(Upstream(BUSY), budget={"enabled": False, "burst": 1})
    assert proxy.fetch().verdict == (503, 6, "max-retries")


def test_workers_spend_one_budget():
    upstream = Upstream(BUSY)
    budget = {"burst": 25, "min_per_second": 0}
    proxy = Retryd(upstream, budget=budget, breaker=OFF, process={"workers": 4})
    in_parallel(40, lambda _: proxy.fetch())
    assert len(upstream.requests) == 40 + 25


def test_each_unlisted_host_has_its_own_budget_and_breaker():
    sick, other = Upstream(BUSY), Upstream(BUSY, OK)
    breaker = {"consecutive_failures": 2, **STAYS_OPEN}
    proxy = Retryd(budget={"burst": 1, "min_per_second": 0}, breaker=breaker)
    assert proxy.fetch(target=sick.url).verdict == (503, 2, "budget")
    assert proxy.fetch(target=sick.url).verdict == (503, 1, "breaker-open")
    assert proxy.fetch(target=other.url).verdict == (200, 2, None)


def test_an_open_breaker_refuses_at_once_on_every_worker():
    upstream = Upstream(reply(500))
    breaker = {"consecutive_failures": 3, **STAYS_OPEN}
    proxy = Retryd(upstream, breaker=breaker, process={"workers": 4})
    assert [proxy.fetch().status for _ in range(3)] == [500] * 3
    for response in in_parallel(12, lambda _: proxy.fetch()):
        assert response.verdict == (503, 0, "breaker-open")
        assert 1 <= int(response["Retry-After"]) <= 600
        assert "breaker" in response.json()["detail"] and response["Proxy-Status"]
    assert len(upstream.requests) == 3
    proxy.wait_for_log("breaker.*open")


def test_the_failure_ratio_opens_it_once_there_are_enough_requests():
    breaker = {"failure_ratio": 0.5, "min_requests": 6, "window": "10m", **STAYS_OPEN}
    proxy = Retryd(Upstream(BUSY, BUSY, OK, BUSY, OK, BUSY, OK), retry=ONCE, breaker=breaker)
    assert [proxy.fetch()["Retryd-Attempts"] for _ in range(7)] == ["1"] * 6 + ["0"]


def test_one_bad_request_cannot_open_it():
    proxy = Retryd(Upstream(*[BUSY] * 6, OK), breaker={"consecutive_failures": 2, **STAYS_OPEN})
    assert proxy.fetch().verdict == (503, 6, "max-retries")
    assert proxy.fetch().status == 200


def test_a_retry_that_succeeds_ends_a_run_of_failures():
    proxy = Retryd(Upstream(*[BUSY, OK] * 4), breaker={"consecutive_failures": 2, **STAYS_OPEN})
    assert {proxy.fetch().verdict for _ in range(4)} == {(200, 2, None)}


def test_rate_limits_and_short_deadlines_do_not_open_it():
    upstream = Upstream(reply(429), stall)
    proxy = Retryd(upstream, retry=ONCE, breaker={"consecutive_failures": 1, **STAYS_OPEN})
    assert proxy.fetch().status == 429
    assert proxy.fetch(headers={"Retryd-Timeout-Ms": 50}).status == 504
    assert proxy.metric("retryd_breaker_state", upstream="app") == 0


def test_a_retry_is_dropped_when_the_breaker_opens_during_its_delay():
    upstream = Upstream(BUSY)
    breaker = {"consecutive_failures": 2, **STAYS_OPEN}
    proxy = Retryd(upstream, breaker=breaker, backoff={"base": "1s", "jitter": "none"})
    waiting = proxy.connect().send(request())
    proxy.wait_for_metric("retryd_retries_total", 1)
    assert proxy.fetch().verdict == (503, 1, "breaker-open")
    assert waiting.read_response().verdict == (503, 1, "breaker-open")
    assert len(upstream.requests) == 2


def test_half_open_admits_only_its_probes_and_closes_when_they_succeed():
    gate = Gate()
    upstream = Upstream(BUSY, then(gate, OK))
    breaker = {"consecutive_failures": 1, "open": "20ms", "probes": 2}
    proxy = Retryd(upstream, retry=ONCE, breaker=breaker)
    proxy.fetch()
    probes = [start_probe(proxy, upstream) for _ in range(2)]
    assert proxy.fetch().verdict == (503, 0, "breaker-open")
    gate.open()
    assert [probe.read_response().status for probe in probes] == [200, 200]
    assert proxy.metric("retryd_breaker_state", upstream="app") == 0


def test_failed_probes_come_further_and_further_apart():
    upstream = Upstream(BUSY)
    proxy = Retryd(upstream, retry=ONCE, breaker={"consecutive_failures": 1, "open": "40ms"})
    for _ in range(5):
        first_admitted(proxy)
    times = [sent.time for sent in upstream.requests]
    for earlier, later, shortest in zip(times, times[1:], (0.02, 0.04, 0.08, 0.16)):
        assert later - earlier >= shortest - 0.005


def test_a_probe_whose_client_leaves_frees_its_slot():
    upstream = Upstream(BUSY, stall, OK)
    proxy = Retryd(upstream, retry=ONCE, breaker={"consecutive_failures": 1, "open": "20ms"})
    proxy.fetch()
    start_probe(proxy, upstream).reset()
    assert first_admitted(proxy).status == 200


def test_a_success_from_before_it_opened_does_not_close_it():
    gate = Gate()
    upstream = Upstream(then(gate, OK), BUSY)
    proxy = Retryd(upstream, retry=ONCE, breaker={"consecutive_failures": 1, **STAYS_OPEN})
    slow = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    proxy.fetch()
    gate.open()
    assert slow.read_response().status == 200
    assert proxy.fetch().verdict == (503, 0, "breaker-open")
