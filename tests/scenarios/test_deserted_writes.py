"""A write whose client has left while it waited is never sent, however large its body."""

import pytest
from harness import OK, Gate, Retryd, Upstream, chunk, request, then

KIB = 1024


def write(framing, size):
    body = bytes(size)
    if framing == "length":
        return request("POST", "/deserted", body=body)
    return request("POST", "/deserted", {"Transfer-Encoding": "chunked"}) + chunk(body) + chunk(b"")


def desert(proxy, data):
    client = proxy.connect().send(data)
    proxy.wait_for_metric("retryd_waiting_requests", 1)
    client.close()
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")


def waiting_for_a_restart():
    upstream = Upstream(OK, listening=False)
    return upstream, Retryd(upstream, retry={"max_body": "1KiB", "restart_grace": "10m"})


every_framing = pytest.mark.parametrize("framing", ["length", "chunked"])


@every_framing
@pytest.mark.parametrize("size", [2 * KIB, 100 * KIB, 1024 * KIB, 5120 * KIB])
def test_a_write_past_max_body_is_dropped_while_the_upstream_is_down(size, framing):
    upstream, proxy = waiting_for_a_restart()
    desert(proxy, write(framing, size))
    upstream.start()
    assert proxy.fetch().status == 200
    assert [sent.target for sent in upstream.requests] == ["/"]


@every_framing
def test_a_write_past_max_body_is_dropped_from_the_queue_for_a_place(framing):
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = Retryd(upstream, retry={"max_body": "1KiB"}, limits={"max_concurrent": 1})
    proxy.connect().send(request())
    upstream.wait_for_requests(1)
    desert(proxy, write(framing, 1024 * KIB))
    gate.open()
    assert proxy.fetch().status == 200
    assert [sent.target for sent in upstream.requests] == ["/", "/"]


@every_framing
def test_a_client_that_stays_has_its_write_sent_whole_and_once(framing):
    upstream, proxy = waiting_for_a_restart()
    client = proxy.connect().send(write(framing, 5120 * KIB))
    upstream.start()
    assert client.read_response().verdict == (200, 1, None)
    assert [(len(sent.body), sent.complete) for sent in upstream.requests] == [(5120 * KIB, True)]
