"""The deadline, and clients that leave before it."""

import time

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, head, request, stall, then

LONG_BACKOFF = {"base": "25s", "jitter": "none"}


def test_total_ends_an_attempt_in_flight():
    upstream = Upstream(stall)
    response = Retryd(upstream, timeouts={"total": "200ms"}).fetch()
    assert response.verdict == (504, 1, "deadline")
    assert b"total" in response.body
    upstream.wait_for_open_connections(0)


def test_a_delay_that_would_pass_the_deadline_is_not_started():
    proxy = Retryd(Upstream(BUSY, OK), backoff=LONG_BACKOFF, timeouts={"total": "20s"})
    response = proxy.fetch()
    assert (response.verdict, response.body) == ((503, 1, "deadline"), b"busy")


def test_the_client_can_shorten_the_deadline_but_not_lengthen_it():
    upstream = Upstream(stall)
    assert Retryd(upstream).fetch(headers={"Retryd-Timeout-Ms": 100}).status == 504
    proxy = Retryd(upstream, timeouts={"total": "100ms"})
    assert proxy.fetch(headers={"Retryd-Timeout-Ms": 3_600_000}).status == 504


def test_each_attempt_carries_the_time_left():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(upstream, backoff={"base": "100ms", "jitter": "none"})
    proxy.fetch(headers={"Retryd-Timeout-Ms": 60_000})
    first, second = (int(sent["Retryd-Timeout-Ms"]) for sent in upstream.requests)
    assert 30_000 < second <= first - 90 and first <= 60_000


def test_the_time_left_is_sent_unasked_only_with_propagate():
    upstream = Upstream(OK)
    routes = [{"path_prefix": "/told", "timeouts": {"propagate": True}}]
    proxy = Retryd(upstream, app={"routes": routes})
    proxy.fetch(target="/")
    proxy.fetch(target="/told")
    assert upstream.requests[0]["Retryd-Timeout-Ms"] is None
    assert 870_000 < int(upstream.requests[1]["Retryd-Timeout-Ms"]) <= 900_000


@pytest.mark.parametrize("value", ["soon", "-1", "", "9" * 30])
def test_an_unreadable_timeout_does_not_shorten_the_deadline(value):
    response = Retryd(Upstream(BUSY, OK)).fetch(headers={"Retryd-Timeout-Ms": value})
    assert response.verdict == (200, 2, None)


def test_waiting_for_the_upload_does_not_count():
    upstream = Upstream(OK)
    client = Retryd(upstream, timeouts={"total": "1s", "attempt": "1s"}).connect()
    client.send(request("PUT", headers={"Content-Length": 4}) + b"sl")
    time.sleep(1.2)  # the slowness under test
    assert client.send(b"ow").read_response().verdict == (200, 1, None)
    assert upstream.requests[0].body == b"slow"


def test_the_deadline_ends_when_the_response_is_committed():
    gate = Gate()
    upstream = Upstream(then(head("HTTP/1.1 200 OK"), b"a", gate, b"b", stall))
    client = Retryd(upstream, timeouts={"total": "1s", "attempt": "1s"}).connect().send(request())
    assert client.read_head().status == 200 and client.read_chunk() == b"a"
    time.sleep(1.1)  # past both timeouts
    gate.open()
    assert client.read_chunk() == b"b"


def test_a_request_in_backoff_blocks_nobody():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(upstream, backoff=LONG_BACKOFF)
    proxy.connect().send(request())
    upstream.wait_for_requests(1)
    assert proxy.fetch().verdict == (200, 1, None)
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_client_that_leaves_during_backoff_gets_no_retry(leave):
    upstream = Upstream(BUSY)
    proxy = Retryd(upstream, backoff=LONG_BACKOFF)
    client = proxy.connect().send(request())
    proxy.wait_for_metric("retryd_retries_total", 1)
    getattr(client, leave)()
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_cancelled_attempt_is_closed_and_is_no_upstream_failure(leave):
    upstream = Upstream(stall, OK)
    proxy = Retryd(upstream, breaker={"consecutive_failures": 1, "open": "30s"})
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    getattr(client, leave)()
    upstream.wait_for_open_connections(0)
    assert proxy.fetch().verdict == (200, 1, None)


def test_a_half_closed_client_gets_its_first_attempt_and_no_more():
    upstream = Upstream(OK, BUSY)
    proxy = Retryd(upstream, backoff=LONG_BACKOFF)
    assert proxy.connect().send(request()).half_close().read_response().body == b"ok"
    response = proxy.connect().send(request()).half_close().read_response()
    assert response.verdict[1:] == (1, "client-left")


def test_a_half_closed_client_gets_the_whole_of_a_slow_body():
    before_head, before_body = Gate(), Gate()
    start = head("HTTP/1.1 200 OK", {"Content-Length": 100_000})
    upstream = Upstream(then(before_head, start, before_body, b"x" * 100_000))
    client = Retryd(upstream).connect().send(request()).half_close()
    before_head.open()
    response = client.read_head()
    time.sleep(3.1)  # past the time that a head, or a stream whose client may be gone, is given
    before_body.open()
    assert client.read_body(response).complete


def test_an_upload_that_the_client_abandons_never_looks_whole():
    upstream = Upstream(OK)
    client = Retryd(upstream).connect()
    client.send(request("PUT", headers={"Transfer-Encoding": "chunked"}) + b"4\r\nhalf\r\n")
    upstream.wait_for_open_connections(1)
    client.close()
    upstream.wait_for_open_connections(0)
    assert not any(sent.complete for sent in upstream.requests)
