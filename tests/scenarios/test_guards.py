"""Malformed messages, denied clients and denied destinations."""

import pytest
from harness import OK, Retryd, Upstream, connect, head, request, reserve_port, stall, then

POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
BAD_REQUESTS = {
    "length and chunks": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "two lengths": POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "signed length": POST + b"Content-Length: +1\r\n\r\na",
    "huge length": POST + b"Content-Length: 99999999999999999999\r\n\r\n",
    "chunked not last": POST + b"Transfer-Encoding: chunked, gzip\r\n\r\n",
    "chunks in 1.0": b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "space before colon": POST + b"Content-Length : 1\r\n\r\na",
    "folded field": POST + b"A: b\r\n Content-Length: 1\r\n\r\n",
    "bare CR": POST + b"A: b\rContent-Length: 1\r\n\r\n",
    "NUL": POST + b"A: \0\r\n\r\n",
    "no host": b"GET / HTTP/1.1\r\n\r\n",
    "two hosts": POST + b"Host: b\r\n\r\n",
    "space in target": b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "not HTTP": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
}
BAD_RESPONSES = {
    "two lengths": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "negative length": head("HTTP/1.1 200 OK", {"Content-Length": -1}),
    "short status": head("HTTP/1.1 20 OK"),
    "endless head": b"HTTP/1.1 200 OK\r\nA: " + b"a" * 70_000,
}


def test_a_malformed_request_gets_400_and_a_closed_connection():
    upstream = Upstream(OK)
    proxy = Retryd(upstream)
    for name, data in BAD_REQUESTS.items():
        client = proxy.connect().send(data + request())
        response = client.read_response()
        assert response.verdict == (400, 0, None), name
        assert response.json()["detail"] and client.read_to_end() == b"", name
    assert upstream.connections == 0


@pytest.mark.parametrize("body", [b"zz\r\n", b"1\r\nab\r\n0\r\n\r\n", b"f" * 17 + b"\r\n"])
def test_a_malformed_chunk_gets_400_and_never_completes_upstream(body):
    upstream = Upstream(stall)
    client = Retryd(upstream).connect().send(POST + b"Transfer-Encoding: chunked\r\n\r\n" + body)
    assert client.read_response().status == 400
    upstream.wait_for_open_connections(0)
    assert not any(sent.complete for sent in upstream.requests)


def test_another_major_version_gets_505():
    client = Retryd(Upstream(OK)).connect().send(head("GET / HTTP/3.0", {"Host": "a"}))
    assert client.read_response().status == 505


def test_a_forward_listener_needs_a_destination():
    proxy = Retryd()
    for method, target in (
        ("GET", "/path"),
        ("GET", "ftp://127.0.0.1/"),
        ("GET", "http://127.0.0.1:99999/"),
        ("GET", "http:///"),
        ("CONNECT", "127.0.0.1"),
    ):
        response = connect(proxy.forward_port).fetch(method, target, {"Host": ""})
        assert response.verdict == (400, 0, None), target


def test_a_mapped_listener_is_no_way_to_other_hosts():
    other = Upstream(OK)
    Retryd(Upstream(OK)).connect().fetch("CONNECT", other.authority)
    assert other.connections == 0


@pytest.mark.parametrize("name", BAD_RESPONSES)
def test_a_malformed_response_is_a_502_and_its_connection_is_closed(name):
    upstream = Upstream(then(BAD_RESPONSES[name], stall))
    assert Retryd(upstream, retry={"max_retries": 1}).fetch().verdict == (502, 2, "max-retries")
    upstream.wait_for_open_connections(0)


def test_a_client_outside_allow_clients_gets_403():
    upstream, port = Upstream(OK), reserve_port()
    listener = {
        "address": f"127.0.0.1:{port}",
        "upstream": "app",
        "allow_clients": ["127.0.1.0/24"],
    }
    Retryd(upstream, listeners=[listener])
    assert connect(port, source="127.0.2.1").fetch().verdict == (403, 0, None)
    assert upstream.requests == []
    assert connect(port, source="127.0.1.7").fetch().status == 200


def test_unlisted_deny_admits_only_listed_upstreams():
    listed, unlisted = Upstream(OK), Upstream(OK)
    proxy = Retryd(listed, forward={"unlisted": "deny"})
    assert proxy.fetch("GET", listed.url).status == 200
    assert proxy.fetch("CONNECT", listed.authority).status == 200
    for response in (proxy.fetch("GET", unlisted.url), proxy.fetch("CONNECT", unlisted.authority)):
        assert response.verdict == (403, 0, None)
        assert "forward.unlisted" in response.json()["detail"]
    assert unlisted.connections == 0


def test_a_denied_address_is_refused_in_every_spelling():
    upstream = Upstream(OK)
    proxy = Retryd(forward={"deny": ["127.0.0.0/8", "::1/128"]})
    spellings = ["127.0.0.1", "localhost", "LOCALHOST", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]"]
    for host in (*spellings, "2130706433", "0x7f000001", "0177.0.0.1", "127.1"):
        authority = f"{host}:{upstream.port}"
        for response in (
            proxy.fetch("GET", f"http://{authority}/"),
            proxy.fetch("CONNECT", authority),
        ):
            assert response.status == 403 if host in spellings else response.status >= 400, host
    assert upstream.connections == 0


def test_deny_does_not_apply_to_a_listed_upstream():
    upstream = Upstream(OK)
    proxy = Retryd(upstream, forward={"deny": ["127.0.0.0/8"]})
    assert proxy.fetch().status == proxy.fetch(target=upstream.url).status == 200


def test_a_loop_is_detected():
    proxy = Retryd("http://127.0.0.1:1", running=False)
    proxy.configure(app={"url": f"http://127.0.0.1:{proxy.port}"})
    proxy.start()
    response = proxy.fetch()
    assert response.verdict == (508, 1, None)
    assert "proxy_loop_detected" in response["Proxy-Status"]


def test_a_forward_request_for_the_proxy_itself_is_a_loop():
    proxy = Retryd()
    assert proxy.fetch(target=f"http://127.0.0.1:{proxy.forward_port}/").verdict == (508, 1, None)


def test_a_head_that_takes_too_long_gets_408():
    client = Retryd(Upstream(OK), process={"client_head_timeout": "100ms"}).connect()
    assert client.send(b"GET / HTTP/1.1\r\nHo").read_response().status == 408
    assert client.read_to_end() == b""


def test_a_client_that_says_nothing_is_closed():
    client = Retryd(Upstream(OK), process={"client_head_timeout": "100ms"}).connect()
    assert client.read_to_end()[:12] in (b"", b"HTTP/1.1 408")


def test_an_idle_keep_alive_client_is_closed_without_a_word():
    client = Retryd(Upstream(OK), timeouts={"idle": "500ms"}).connect()
    assert client.fetch().status == 200
    assert client.read_to_end() == b""
