"""Each allocation fails in turn, in a fresh process. Leaks show in a build with ASan."""

import pytest
from faults.allocations import FailingAllocator, assert_carries_on
from harness import BUSY, OK, Retryd, Upstream, chunk, close, connect, head, reply, request
from harness import reserve_port, scope, stall, then, wait_until

LARGE = bytes(range(256)) * 400
CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNKS = chunk(b"ok") + b"0\r\nSum: 1\r\n\r\n"
UPGRADE = {"Connection": "upgrade", "Upgrade": "echo"}


def check(response, body):
    """A shortage may refuse or abort a request. It may not corrupt one, or blame the upstream."""
    if response.status == 200:
        assert response.body == body or not response.complete
    else:
        assert response["Retryd-Stop"] in ("overloaded", "body-too-large"), response


def retried_upload(proxy, upstream):
    upstream.play(BUSY, lambda connection, sent: connection.send(reply(200, body=sent.body)))
    check(proxy.fetch("POST", body=LARGE), LARGE)


def unlisted_host_by_name(proxy, upstream):
    check(proxy.fetch(target=f"http://localhost:{upstream.port}/"), b"ok")


def pipeline_with_trailers(proxy, upstream):
    upstream.play(head("HTTP/1.1 103 Hints") + head("HTTP/1.1 200 OK", CHUNKED) + CHUNKS)
    client = proxy.connect().send((request("PUT", headers=CHUNKED) + CHUNKS) * 2)
    for _ in range(2):
        check(client.read_response(), b"ok")


def resumed_download(proxy, upstream):
    size = len(LARGE)
    rest = reply(
        206, {"ETag": '"1"', "Content-Range": f"bytes {size - 1}-{size - 1}/{size}"}, b"\xff"
    )
    upstream.play(then(reply(200, {"ETag": '"1"'}, LARGE)[:-1], close), rest)
    check(proxy.fetch(), LARGE)


def hedge(proxy, upstream):
    upstream.play(lambda peer, sent: (peer.send(OK) if sent["Retryd-Retry"] else stall(peer, sent)))
    response = proxy.fetch(target="/hedged")
    if response.status != 504:
        check(response, b"ok")


def tunnels(proxy, upstream):
    upstream.play(head("HTTP/1.1 101 Switching", UPGRADE), OK)
    for port, opening in (
        (proxy.port, ("GET", "/", UPGRADE)),
        (proxy.forward_port, ("CONNECT", upstream.authority)),
    ):
        client = connect(port)
        if client.fetch(*opening).status not in (101, 200):
            return
        assert client.fetch().body == b"ok"


def local_replies(proxy, upstream):
    upstream.play(close)
    assert proxy.fetch(target="/once").status in (502, 503)
    assert proxy.connect().send(b"nonsense\r\n\r\n").read_response().status in (400, 503)


def reload(proxy, upstream):
    added = {"address": f"127.0.0.1:{reserve_port()}", "upstream": "added"}
    listeners = [*proxy.config["listeners"], added]
    proxy.reload(listeners=listeners, upstreams={"added": {"url": upstream.url}})


def start_proxy(upstream, allocator):
    routes = [
        {"path_prefix": "/hedged", "hedge": {"after": "1ms"}, "timeouts": {"total": "500ms"}},
        {"path_prefix": "/once", "retry": {"max_retries": 0}},
    ]
    return Retryd(
        upstream,
        app={"routes": routes},
        retry={"idempotency_key": "generate"},
        process={"replay_memory": "64KiB"},
        log={"access": True},
        admin=None,
        env=allocator.env,
    )


@pytest.mark.parametrize(
    "work",
    [
        retried_upload,
        unlisted_host_by_name,
        pipeline_with_trailers,
        resumed_download,
        hedge,
        tunnels,
        local_replies,
        reload,
    ],
)
def test_the_daemon_carries_on(work):
    assert_carries_on(start_proxy, work)


def test_a_start_succeeds_or_says_why_not():
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            proxy = Retryd(Upstream(OK), admin=None, env=allocator.env, running=False)
            allocator.arm(turn)
            proxy.start(wait=False)
            wait_until(lambda: proxy.process.poll() is not None or "listening" in proxy.log, "it")
            allocator.disarm()
            if "listening" in proxy.log:
                assert proxy.fetch().status == 200
            else:
                assert proxy.wait_for_exit() in (1, 2) and proxy.log
