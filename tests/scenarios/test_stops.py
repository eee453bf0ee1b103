"""Which outcomes are retried, and the reason given when retries stop."""

import email.utils
import random
import time

import pytest
from harness import BUSY, OK, Upstream, Retryd, close, early, reply, reset, stall, then

KEY = {"Idempotency-Key": "order-7"}


@pytest.mark.parametrize("status", [429, 502, 503, 504, 529])
def test_a_transient_status_is_retried(status):
    upstream = Upstream(reply(status), reply(status), OK)
    response = Retryd(upstream, backoff={"throttled_base": "1ms"}).fetch()
    assert (response.verdict, response.body) == ((200, 3, None), b"ok")
    assert [sent["Retryd-Retry"] for sent in upstream.requests] == [None, "1", "2"]


def test_any_other_status_is_just_the_answer():
    statuses = [201, 302, 400, 403, 404, 408, 409, 500, 501]
    proxy = Retryd(Upstream(*(reply(status, {"Connection": "close"}) for status in statuses)))
    assert [proxy.fetch().verdict for _ in statuses] == [(status, 1, None) for status in statuses]


@pytest.mark.parametrize(
    "fault", [close, reset, then(OK[:20], close), b"SSH-2.0-OpenSSH\r\n\r\n", early(reset)]
)
def test_a_broken_exchange_is_retried(fault):
    assert Retryd(Upstream(fault, OK)).fetch().verdict == (200, 2, None)


def test_a_silent_upstream_is_retried_and_its_connection_closed():
    upstream = Upstream(stall)
    proxy = Retryd(upstream, retry={"max_retries": 2}, timeouts={"attempt": "50ms"})
    assert proxy.fetch().verdict == (504, 3, "max-retries")
    upstream.wait_for_requests(3)
    upstream.wait_for_open_connections(0)


def test_conditions_replace_the_default_list():
    upstream = Upstream(close, reply(500), reply(404), reply(429))
    proxy = Retryd(upstream, retry={"conditions": ["5xx", 404]})
    assert proxy.fetch().verdict == (502, 1, None)
    assert proxy.fetch().verdict == (429, 3, None)


@pytest.mark.parametrize("name", ["X-Should-Retry", "Stripe-Should-Retry"])
def test_the_upstream_can_order_or_forbid_a_retry(name):
    proxy = Retryd(Upstream(reply(400, {name: "true"}), OK, reply(503, {name: "false"}), OK))
    assert proxy.fetch("POST", body=b"x").verdict == (200, 2, None)
    assert proxy.fetch().verdict == (503, 1, "told-not-to")


def test_only_idempotent_methods_are_repeated():
    upstream = Upstream(reply(503))
    proxy = Retryd(upstream, retry={"max_retries": 1})
    for method in ("GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", "QUERY"):
        assert proxy.fetch(method).verdict == (503, 2, "max-retries"), method
    for method in ("POST", "PATCH", "LOCK", "get"):
        assert proxy.fetch(method).verdict == (503, 1, "not-idempotent"), method


def test_methods_can_be_set_for_one_route():
    routes = [{"path_prefix": "/search", "retry": {"methods": ["POST"]}}]
    proxy = Retryd(Upstream(BUSY, OK, BUSY), app={"routes": routes})
    assert proxy.fetch("POST", "/search?q=1", body=b"x").verdict == (200, 2, None)
    assert proxy.fetch("POST", "/orders", body=b"x").verdict == (503, 1, "not-idempotent")


@pytest.mark.parametrize("fault, status", [(close, 502), (reset, 502), (stall, 504)])
def test_a_post_that_may_have_run_is_not_repeated(fault, status):
    upstream = Upstream(fault, OK)
    timeouts = {"attempt": "100ms" if fault is stall else "30s"}
    response = Retryd(upstream, timeouts=timeouts).fetch("POST", body=b"pay")
    assert response.verdict == (status, 1, "not-idempotent")
    assert response["Retryd-In-Doubt"] == "true"
    assert len(upstream.wait_for_requests(1)) == 1


def test_a_post_that_was_never_sent_is_repeated():
    proxy = Retryd(Upstream(listening=False), retry={"restart_grace": 0, "max_retries": 2})
    response = proxy.fetch("POST", body=b"pay")
    assert (response.verdict, response["Retryd-In-Doubt"]) == ((502, 3, "max-retries"), None)


def test_an_unprocessed_status_is_retried_for_any_method():
    proxy = Retryd(Upstream(reply(425), OK), retry={"unprocessed_statuses": [425]})
    assert proxy.fetch("POST", body=b"pay").verdict == (200, 2, None)


@pytest.mark.parametrize(
    "mode, verdict", [("honor", (200, 2, None)), ("ignore", (503, 1, "not-idempotent"))]
)
def test_a_key_makes_a_post_safe_unless_ignored(mode, verdict):
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(upstream, retry={"idempotency_key": mode})
    assert proxy.fetch("POST", headers=KEY, body=b"pay").verdict == verdict
    assert {sent["Idempotency-Key"] for sent in upstream.requests} == {"order-7"}


def test_an_empty_key_is_no_key():
    response = Retryd(Upstream(BUSY, OK)).fetch("POST", "/", {"Idempotency-Key": ""}, b"pay")
    assert response.verdict == (503, 1, "not-idempotent")


def test_a_generated_key_lasts_one_request_and_is_told_to_the_client():
    upstream = Upstream(BUSY, OK, BUSY, OK)
    proxy = Retryd(upstream, retry={"idempotency_key": "generate"})
    first, second = (proxy.fetch("POST", body=b"pay")["Idempotency-Key"] for _ in range(2))
    assert first and second and first != second
    assert [sent["Idempotency-Key"] for sent in upstream.requests] == [first, first, second, second]


def test_no_key_is_generated_where_none_is_needed():
    upstream = Upstream(OK)
    proxy = Retryd(upstream, retry={"idempotency_key": "generate"})
    proxy.fetch("PUT", body=b"x")
    proxy.fetch("POST", headers=KEY, body=b"x")
    assert [sent["Idempotency-Key"] for sent in upstream.requests] == [None, "order-7"]


def test_a_conflict_is_retried_only_while_an_earlier_attempt_is_in_doubt():
    proxy = Retryd(Upstream(close, reply(409), OK, BUSY, reply(409)))
    assert proxy.fetch("POST", headers=KEY, body=b"pay").verdict == (200, 3, None)
    assert proxy.fetch("POST", headers=KEY, body=b"pay").verdict == (409, 2, None)


@pytest.mark.parametrize("condition", ["If-Match", "If-None-Match", "If-Unmodified-Since"])
def test_a_conditional_write_needs_a_key_to_be_repeated_after_a_reset(condition):
    done = reply(200, {"Connection": "close"})
    proxy = Retryd(Upstream(reset, BUSY, done, reset, done, reset, done))
    headers = {condition: '"v1"'}
    assert proxy.fetch("PUT", "/", headers, b"x").verdict == (502, 1, "not-idempotent")
    assert proxy.fetch("PUT", "/", headers, b"x").verdict == (200, 2, None)
    assert proxy.fetch("PUT", "/", headers | KEY, b"x").verdict == (200, 2, None)
    assert proxy.fetch("GET", "/", headers).verdict == (200, 2, None)


def test_a_body_is_replayed_up_to_max_body():
    upstream = Upstream(BUSY, OK, BUSY)
    proxy = Retryd(upstream, retry={"max_body": "100KB"})
    body = random.Random(1).randbytes(100_000)
    assert proxy.fetch("PUT", body=body).verdict == (200, 2, None)
    assert proxy.fetch("PUT", body=body + b"!").verdict == (503, 1, "body-too-large")
    assert [sent.body for sent in upstream.requests] == [body, body, body + b"!"]


def test_the_last_response_is_relayed_when_retries_run_out():
    upstream = Upstream(BUSY, reply(502, {"X-Last": "yes"}, b"second"), OK)
    response = Retryd(upstream, retry={"max_retries": 1}).fetch()
    assert response.verdict == (502, 2, "max-retries")
    assert (response.body, response["X-Last"]) == (b"second", "yes")


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "31"},
        {"Retry-After": "9" * 40},
        {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"},
        {"Retry-After": "Fri Dec 31 23:59:59 2100"},
        {"Retry-After": "1", "Retry-After-Ms": "31000"},
    ],
)
def test_too_long_a_wait_is_left_to_the_client(headers):
    response = Retryd(Upstream(reply(503, headers), OK)).fetch()
    assert response.verdict == (503, 1, "retry-after")
    assert response["Retry-After"] == headers["Retry-After"]


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "0.2"}, {"Retry-After-Ms": "200", "Retry-After": "3600"}]
)
def test_the_wait_that_the_upstream_asks_for_is_kept(headers):
    upstream = Upstream(reply(503, headers), OK)
    assert Retryd(upstream).fetch().verdict == (200, 2, None)
    assert upstream.requests[1].time - upstream.requests[0].time >= 0.19


def test_a_useless_retry_after_leaves_normal_backoff():
    past = email.utils.formatdate(time.time() - 60, usegmt=True)
    refusals = [reply(503, {"Retry-After": value}) for value in ("0", "-5", "soon", past)]
    assert Retryd(Upstream(*refusals, OK)).fetch().verdict == (200, 5, None)


def test_a_429_backs_off_from_throttled_base():
    backoff = {"throttled_base": "20s", "jitter": "none"}
    proxy = Retryd(Upstream(BUSY, reply(429), OK), backoff=backoff, timeouts={"total": "15s"})
    assert proxy.fetch().verdict == (429, 2, "deadline")


def test_delays_grow_and_are_logged():
    upstream = Upstream(BUSY, BUSY, BUSY, OK)
    proxy = Retryd(upstream, backoff={"base": "30ms", "jitter": "none"})
    assert proxy.fetch().verdict == (200, 4, None)
    times = [sent.time for sent in upstream.requests]
    for earlier, later, delay in zip(times, times[1:], (0.03, 0.06, 0.12)):
        assert later - earlier >= delay - 0.01
    assert len(proxy.wait_for_log(r"\bretry\b.*app.*503", 3)) == 3


def test_an_empty_budget_stops_retries():
    proxy = Retryd(Upstream(BUSY), budget={"burst": 2, "min_per_second": 0})
    assert proxy.fetch().verdict == (503, 3, "budget")
    assert proxy.fetch().verdict == (503, 1, "budget")


def test_the_first_test_that_fails_names_the_stop():
    forbidden = reply(503, {"X-Should-Retry": "false", "Retry-After": "99"})
    proxy = Retryd(
        Upstream(forbidden, reply(503, {"Retry-After": "99"})),
        retry={"max_body": 4},
        app={"routes": [{"path_prefix": "/once", "retry": {"max_retries": 0}}]},
        timeouts={"total": "20s"},
    )
    assert proxy.fetch("POST", "/once", body=b"large")["Retryd-Stop"] == "told-not-to"
    assert proxy.fetch("POST", "/once", body=b"large")["Retryd-Stop"] == "not-idempotent"
    assert proxy.fetch("PUT", "/once", body=b"large")["Retryd-Stop"] == "body-too-large"
    assert proxy.fetch("PUT", "/once")["Retryd-Stop"] == "max-retries"
    assert proxy.fetch("PUT", "/")["Retryd-Stop"] == "retry-after"
