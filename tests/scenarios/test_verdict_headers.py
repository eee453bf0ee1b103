"""What retryd tells the client about a request, in headers and in replies of its own."""

import socket

import pytest
from harness import BUSY, OK, Retryd, Upstream, close, connect, defer, reply, stall

ONCE = {"max_retries": 0}


def assert_local_reply(response, status, error):
    assert response.status == status
    assert response["Proxy-Status"].startswith("retryd")
    assert f"error={error}" in response["Proxy-Status"]
    assert response["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["title"]


def test_a_refusal_is_a_502():
    response = Retryd(Upstream(listening=False), retry=ONCE).fetch()
    assert_local_reply(response, 502, "connection_refused")
    assert response.verdict == (502, 1, "max-retries")
    assert b"max_retries" in response.body


@pytest.mark.parametrize(
    "fault, error", [(close, "connection_terminated"), (b"nonsense\r\n\r\n", "http_protocol_error")]
)
def test_a_broken_response_is_a_502(fault, error):
    assert_local_reply(Retryd(Upstream(fault), retry=ONCE).fetch(), 502, error)


def test_a_silent_upstream_is_a_504():
    proxy = Retryd(Upstream(stall), retry=ONCE, timeouts={"attempt": "30ms"})
    assert_local_reply(proxy.fetch(), 504, "http_response_timeout")


def test_a_connect_timeout_is_a_504_and_safe_to_repeat():
    full = socket.create_server(("127.0.0.1", 0), backlog=0)
    defer(full.close)
    connect(full.getsockname())  # fills the queue, after which the kernel ignores each SYN
    url = f"http://127.0.0.1:{full.getsockname()[1]}"
    proxy = Retryd(url, retry={"max_retries": 1}, timeouts={"connect": "50ms"})
    response = proxy.fetch("POST", body=b"pay")
    assert_local_reply(response, 504, "connection_timeout")
    assert (response.verdict, response["Retryd-In-Doubt"]) == ((504, 2, "max-retries"), None)


def test_the_status_follows_the_last_failure():
    proxy = Retryd(Upstream(reply(503, {"Connection": "close"}), close), retry={"max_retries": 1})
    assert proxy.fetch().verdict == (502, 2, "max-retries")


def test_a_local_reply_to_head_has_no_body_and_keeps_the_connection():
    client = Retryd(Upstream(close, OK), retry=ONCE).connect()
    assert client.fetch("HEAD").status == 502
    assert client.fetch().body == b"ok"


def test_a_relayed_failure_is_not_dressed_as_a_local_one():
    response = Retryd(Upstream(BUSY), retry=ONCE).fetch()
    assert (response.body, response["Content-Type"]) == (b"busy", None)


def test_giving_up_after_retrying_tells_the_client_not_to():
    upstream = Upstream(reply(503, {"X-Should-Retry": "true", "Stripe-Should-Retry": "true"}))
    proxy = Retryd(upstream, retry={"max_retries": 1}, budget={"burst": 1, "min_per_second": 0})
    for reason in ("max-retries", "budget"):
        response = proxy.fetch()
        assert response["Retryd-Stop"] == reason
        assert (response["X-Should-Retry"], response["Stripe-Should-Retry"]) == ("false", "false")


def test_giving_up_without_retrying_leaves_the_client_free():
    proxy = Retryd(Upstream(BUSY), retry=ONCE)
    assert [proxy.fetch(method)["X-Should-Retry"] for method in ("GET", "POST")] == [None, None]


def test_two_proxies_in_a_row_do_not_multiply_attempts():
    upstream = Upstream(BUSY)
    inner = Retryd(upstream, retry={"max_retries": 2})
    outer = Retryd(f"http://127.0.0.1:{inner.port}")
    assert outer.fetch().verdict == (503, 1, "told-not-to")
    assert len(upstream.requests) == 3


@pytest.mark.parametrize(
    "method, first, doubt",
    [
        ("PUT", close, "true"),
        ("DELETE", reply(502), "true"),
        ("DELETE", reply(504), "true"),
        ("PUT", BUSY, None),
        ("GET", close, None),
        ("QUERY", reply(502), None),
    ],
)
def test_a_write_stays_in_doubt_whatever_the_final_status(method, first, doubt):
    response = Retryd(Upstream(first, OK)).fetch(method)
    assert (response.verdict, response["Retryd-In-Doubt"]) == ((200, 2, None), doubt)


def test_an_upstreams_verdict_is_replaced_but_its_doubt_stays():
    theirs = {"Retryd-Attempts": "9", "retryd-stop": "budget", "Retryd-In-Doubt": "true"}
    proxy = Retryd(Upstream(reply(502, theirs)))
    response = proxy.fetch("POST", body=b"x")
    assert response.verdict == (502, 1, "not-idempotent")
    assert response.values("Retryd-In-Doubt") == ["true"]
    assert proxy.fetch()["Retryd-In-Doubt"] == "true"


def test_a_clients_retry_number_is_replaced_on_a_retry():
    upstream = Upstream(BUSY, OK)
    Retryd(upstream).fetch(headers={"Retryd-Retry": "7"})
    assert upstream.requests[1].values("Retryd-Retry") == ["1"]
