"""Each allocation of a rule, a fallback, a hold and the like fails in turn. ASan shows any leak."""

import gzip

import pytest
from faults.allocations import assert_carries_on
from harness import BUSY, OK, Retryd, chunk, head, reply
from harness.name_server import NameServer

RULES = [
    {"status": 400, "body": "Throttled", "then": "unprocessed"},
    {"status": 200, "body": "event: error", "then": "retry"},
]


def expect(response, status, body):
    """A shortage may refuse or cut a response. It may not change one."""
    if response["Retryd-Stop"] not in ("overloaded", "body-too-large") and response.complete:
        assert (response.status, response.body) == (status, body), response


def rule_on_a_compressed_body(proxy, upstream):
    upstream.play(reply(400, {"Content-Encoding": "gzip"}, gzip.compress(b"Throttled")), OK)
    expect(proxy.fetch("POST", headers={"Accept-Encoding": "br, gzip"}), 200, b"ok")


def rule_on_an_event_stream(proxy, upstream):
    def stream(*events):
        fields = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        return head("HTTP/1.1 200 OK", fields) + b"".join(map(chunk, [*events, b""]))

    upstream.play(stream(b": hi\n\n", b"event: error\n\n"), stream(b": hi\n\n", b"data: 1\n\n"))
    expect(proxy.fetch(), 200, b": hi\n\ndata: 1\n\n")


def fallback_by_name(proxy, upstream):
    def answer(connection, sent):
        if sent.target.startswith("/spare"):
            connection.send(reply(200, body=f"{sent['X-Key']} {sent['Authorization']}".encode()))
        else:
            connection.send(BUSY)

    upstream.play(answer)
    response = proxy.fetch(headers={"Authorization": "the client's"})
    # A lookup that is short of memory fails like any other.
    if response.status != 502:
        expect(response, 200, b"spare None")


def hold(proxy, upstream):
    upstream.play(reply(429, {"Retry-After-Ms": 5}), OK)
    expect(proxy.fetch(headers={"Authorization": "a"}), 200, b"ok")


def redirect(proxy, upstream):
    upstream.play(reply(302, {"Location": f"{upstream.url}/next"}, b"moved"))
    response = proxy.fetch()
    expect(response, 302, b"moved")
    assert response.status != 302 or response["Location"].endswith("/next")


def upload_from_disk(proxy, upstream):
    body = bytes(range(256)) * 2400
    upstream.play(BUSY, lambda connection, sent: connection.send(OK if sent.body == body else BUSY))
    expect(proxy.fetch("PUT", body=body), 200, b"ok")


def start_proxy(upstream, allocator):
    spare = {"url": f"http://spare.test:{upstream.port}/spare", "headers": {"X-Key": "spare"}}
    return Retryd(
        upstream,
        app={"fallback": "spare"},
        retry={"rules": RULES, "max_retries": 1},
        upstreams={"spare": spare},
        dns=NameServer({"spare.test": ["127.0.0.1"]}).settings,
        process={"replay_memory": "64KiB"},
        admin=None,
        env=allocator.env,
    )


@pytest.mark.parametrize(
    "work",
    [
        rule_on_a_compressed_body,
        rule_on_an_event_stream,
        fallback_by_name,
        hold,
        redirect,
        upload_from_disk,
    ],
)
def test_the_daemon_carries_on(work):
    assert_carries_on(start_proxy, work)
