"""Either peer closes, resets or stalls at each offset of an exchange.

Nothing hangs or leaks, no cut body looks whole, and no unsafe request runs twice.
"""

import collections
import contextlib
import itertools

import pytest
from faults.cutter import Cutter
from harness import OK, Retryd, Upstream, chunk, close, connect, head, in_parallel, reply, request
from harness import reset, stall, then, wait_until
from harness.tls import Authority, TlsUpstream, close_notify

BODY = b"a short body"
CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNKS = chunk(BODY[:5]) + chunk(BODY[5:]) + b"0\r\nSum: 1\r\n\r\n"
UPGRADE = {"Connection": "upgrade", "Upgrade": "echo"}
RETRIED = reply(200, {"Connection": "close"}, BODY)
UNTIL_CLOSE = head("HTTP/1.1 200 OK") + BODY
RESPONSES = {
    "length": reply(200, body=BODY),
    "chunked": head("HTTP/1.1 103 Hints") + head("HTTP/1.1 200 OK", CHUNKED) + CHUNKS,
}
REQUESTS = {
    "length": request("POST", body=BODY),
    "chunked": request("PUT", headers={"Expect": "100-continue", **CHUNKED}) + CHUNKS,
}

every_fault = pytest.mark.parametrize("fault", [close, reset, stall])


@contextlib.contextmanager
def watched_proxy(upstream, hasty, short=("attempt", "idle"), **config):
    """A proxy that must come back to the descriptors that it began with.

    The `short` timeouts are short if `hasty`. Otherwise none can run out and hide a hang.
    """
    names = ("connect", "attempt", "idle", "head")
    timeouts = {name: "300ms" if hasty and name in short else "2m" for name in names}
    proxy = Retryd(
        upstream,
        budget={"enabled": False},
        breaker={"enabled": False},
        limits={"max_concurrent": 1024},  # `auto` would take so many stalls for an overload
        process={"client_head_timeout": timeouts.pop("head")},
        timeouts={**timeouts, "pool_idle": "100ms"},
        log={"level": "error"},
        **config,
    )
    proxy.status()
    start = proxy.descriptors()
    yield proxy
    wait_until(lambda: proxy.descriptors() <= start, "every connection to be closed")
    for gauge in ("active_attempts", "client_connections", "upstream_connections", "tunnels"):
        proxy.wait_for_metric(f"retryd_{gauge}", 0)


def cut_by_target(whole, fault):
    """A step that answers a request for /N with N bytes, and then the fault."""
    return lambda connection, sent: then(whole[: int(sent.target[1:])], fault)(connection, sent)


def outcome(client, method, target, version="1.1"):
    """Returns "whole", "failed" or "aborted". A wrong body that looks whole is an error."""
    try:
        with client:
            client.send(head(f"{method} {target} HTTP/{version}", {"Host": "app"}))
            response = client.read_response()
    except ConnectionError:
        return "aborted"
    if response.status != 200:
        assert response.status in (502, 504)
        return "failed"
    assert response.body == BODY if response.complete else BODY.startswith(response.body)
    return "whole" if response.complete else "aborted"


def outcomes(proxy, whole, method="GET", version="1.1"):
    return in_parallel(len(whole), lambda at: outcome(proxy.connect(), method, f"/{at}", version))


def fail_client(port, data, fault):
    with contextlib.suppress(ConnectionError), connect(port) as client:
        fault(client.send(data), None)


def assert_each_ran_once(requests):
    assert set(collections.Counter(sent.target for sent in requests).values()) == {1}


def tls_upstream(*script):
    """Returns it with the config that trusts it. With no tickets, every handshake is alike."""
    authority = Authority()
    upstream = TlsUpstream(*script, certificate=authority.issue("127.0.0.1"))
    upstream.context.num_tickets = 0
    return upstream, {"tls": authority.settings}


@every_fault
@pytest.mark.parametrize("framing", RESPONSES)
def test_a_get_survives_a_cut_that_its_client_has_not_seen(framing, fault):
    whole = RESPONSES[framing]
    first, later = cut_by_target(whole, fault), then(RETRIED)
    upstream = Upstream(lambda peer, sent: (later if sent["Retryd-Retry"] else first)(peer, sent))
    with watched_proxy(upstream, fault is stall) as proxy:
        results = outcomes(proxy, whole)
    if fault is not stall:  # on a busy host, the short timeouts may end a good attempt too
        unseen = len(whole) - len(CHUNKS) if framing == "chunked" else len(whole)
        assert set(results[:unseen]) == {"whole"}


@every_fault
@pytest.mark.parametrize("framing", RESPONSES)
def test_a_post_is_not_repeated_after_a_cut_on_a_reused_connection(framing, fault):
    whole = RESPONSES[framing]
    cut = cut_by_target(whole, fault)
    upstream = Upstream(lambda peer, sent: (cut if sent.method == "POST" else then(OK))(peer, sent))

    def post(offset):
        proxy.fetch()
        return outcome(proxy.connect(), "POST", f"/{offset}")

    with watched_proxy(upstream, fault is stall) as proxy:
        assert "whole" not in in_parallel(len(whole), post)
    assert_each_ran_once(sent for sent in upstream.requests if sent.method == "POST")


@pytest.mark.parametrize(
    "whole, version, fault",
    [
        *((RESPONSES["chunked"], "1.0", fault) for fault in (close, reset, stall)),
        *((UNTIL_CLOSE, *rest) for rest in itertools.product(("1.0", "1.1"), (reset, stall))),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_cut_shows_where_a_close_would_end_the_body(whole, version, fault):
    with watched_proxy(Upstream(cut_by_target(whole, fault)), fault is stall) as proxy:
        assert "whole" not in outcomes(proxy, whole, "POST", version)


@every_fault
def test_a_download_is_resumed_from_any_offset(fault):
    tag = {"ETag": '"1"', "Connection": "close"}
    whole = reply(200, tag, BODY)

    def answer(connection, sent):
        if sent["Range"]:
            start = int(sent["Range"].removeprefix("bytes=").partition("-")[0])
            extent = {"Content-Range": f"bytes {start}-{len(BODY) - 1}/{len(BODY)}"}
            connection.send(reply(206, tag | extent, BODY[start:]))
        else:
            (then(whole) if sent["Retryd-Retry"] else cut_by_target(whole, fault))(connection, sent)

    # A stall in the head needs a short attempt timeout, which a busy host would trip everywhere.
    first = len(whole) - len(BODY) if fault is stall else 0
    upstream = Upstream(answer)
    with watched_proxy(upstream, fault is stall, ("idle",), retry={"hold_response": 0}) as proxy:
        results = in_parallel(
            len(whole) - first, lambda at: outcome(proxy.connect(), "GET", f"/{first + at}")
        )
    assert any(sent["Range"] for sent in upstream.requests)
    assert set(results) == {"whole"}


@every_fault
def test_the_upstream_fails_inside_an_upgrade(fault):
    whole = head("HTTP/1.1 101 Switching", UPGRADE) + BODY

    def upgrade(offset):
        with proxy.connect() as client, contextlib.suppress(ConnectionError):
            response = client.fetch("GET", f"/{offset}", UPGRADE)
            assert response.status != 101 or BODY.startswith(client.read_to_end())
            return response.status

    upstream = Upstream(cut_by_target(whole, fault))
    with watched_proxy(upstream, fault is stall, retry={"max_retries": 0}) as proxy:
        statuses = in_parallel(len(whole), upgrade)
    assert set(statuses[: -len(BODY)]) - {None} == {504 if fault is stall else 502}


@every_fault
@pytest.mark.parametrize("stream", ["plain request", "TLS request", "TLS response"])
def test_the_network_fails_inside_the_stream_of_a(stream, fault):
    """The TLS response ends only by its close_notify, which is what a truncation loses."""
    upstream, app = Upstream(RETRIED), None
    if "TLS" in stream:
        upstream, app = tls_upstream(then(UNTIL_CLOSE, close_notify))
    cutter = Cutter(upstream, fault, upward="request" in stream)
    numbers = itertools.count()

    def post():
        return outcome(proxy.connect(), "POST", f"/{next(numbers):04}")

    def keep_posting(_):
        while not cutter.finished:
            post()

    short = ("connect", "attempt", "idle")
    with watched_proxy(cutter.url, fault is stall, short, app=app) as proxy:
        wait_until(lambda: post() == "whole", "an exchange to measure")
        cutter.start()
        in_parallel(64 if fault is stall else 4, keep_posting)
    assert cutter.cuts > (0 if fault is stall else cutter.length * 0.9)
    assert_each_ran_once(upstream.requests)


@every_fault
@pytest.mark.parametrize("framing, tls", [("length", False), ("chunked", False), ("chunked", True)])
def test_the_client_fails_inside_its_request(framing, tls, fault):
    whole = REQUESTS[framing]
    upstream, app = tls_upstream(close) if tls else (Upstream(close), None)
    with watched_proxy(upstream, fault is stall, ("head", "attempt", "idle"), app=app) as proxy:
        in_parallel(len(whole), lambda offset: fail_client(proxy.port, whole[:offset], fault))
    upstream.wait_for_open_connections(0)
    assert not any(sent.complete for sent in upstream.requests)


@pytest.mark.parametrize("fault", [close, reset])
@pytest.mark.parametrize("framing", RESPONSES)
def test_the_client_leaves_while_its_response_is_arriving(framing, fault):
    whole = RESPONSES[framing]
    begun = set()

    def note_and_stall(connection, sent):
        begun.add(sent.target)
        stall(connection, sent)

    def leave(offset):
        client = proxy.connect().send(request("POST", f"/{offset}"))
        wait_until(lambda: f"/{offset}" in begun, "part of the response")
        fault(client, None)

    upstream = Upstream(cut_by_target(whole, note_and_stall))
    # A close may be only a half-close, so it takes a timeout to tell that the client has gone.
    with watched_proxy(upstream, fault is close) as proxy:
        in_parallel(len(whole), leave)
    upstream.wait_for_open_connections(0)
    assert_each_ran_once(upstream.requests)


@every_fault
def test_the_client_fails_inside_a_connect(fault):
    upstream = Upstream(OK)
    whole = request("CONNECT", upstream.authority) + request()
    with watched_proxy(upstream, fault is stall, ("head", "idle")) as proxy:
        port = proxy.forward_port
        in_parallel(len(whole) + 1, lambda offset: fail_client(port, whole[:offset], fault))
    upstream.wait_for_open_connections(0)
    assert len(upstream.requests) <= 1
