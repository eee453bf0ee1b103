"""What a request and its response look like on the other side of the proxy."""

import os
import subprocess

import pytest
from harness import OK, PATIENCE, Retryd, Upstream, chunk, close, connect, head, reply, request
from harness import temporary_directory, then
from harness.namespace import in_namespace

CHUNKED = {"Transfer-Encoding": "chunked"}


def test_an_absolute_target_sets_the_host_and_becomes_a_path():
    upstream = Upstream(OK)
    proxy = Retryd()
    for suffix in ("/a?b=c", "", "?only=query"):
        proxy.fetch(target=upstream.url + suffix, headers={"Host": "elsewhere.test"})
    assert [sent.target for sent in upstream.requests] == ["/a?b=c", "/", "/?only=query"]
    assert {sent["Host"] for sent in upstream.requests} == {upstream.authority}


def test_a_mapped_listener_uses_the_host_and_path_of_its_url():
    upstream, other = Upstream(OK), Upstream(OK)
    client = Retryd(upstream.url + "/v2/").connect()
    client.fetch(target="/users?id=1")
    client.fetch(target=other.url + "/users")
    assert [(sent.target, sent["Host"]) for sent in upstream.requests] == [
        ("/v2/users?id=1", upstream.authority),
        ("/v2/users", upstream.authority),
    ]


def test_preserve_host_passes_the_clients_host():
    upstream = Upstream(OK)
    Retryd(upstream, app={"preserve_host": True}).fetch(headers={"Host": "shop.test:81"})
    assert upstream.requests[0]["Host"] == "shop.test:81"


def test_forward_requests_find_a_listed_upstream_by_hosts_or_by_url():
    upstream = Upstream(reply(503))
    app = {"hosts": ["billing", "*.pay.test", "ledger:81"], "retry": {"max_retries": 0}}
    proxy = Retryd(upstream.url + "/v2", app=app, forward={"unlisted": "deny"})
    for origin in ("http://BILLING:7", "http://eu.pay.test", "http://ledger:81", upstream.url):
        assert proxy.fetch(target=origin + "/x").verdict == (503, 1, "max-retries")
    assert [sent.target for sent in upstream.requests] == ["/v2/x"] * 3 + ["/x"]
    for origin in ("http://ledger", "http://pay.test", "http://notbilling"):
        assert proxy.fetch(target=origin + "/x").status == 403


def test_the_bytes_of_a_target_and_of_fields_pass_unchanged():
    target = "/a/../b//%2F%zz;p=1/\xc3\xa9?q=a+b&&=%00|{}"
    fields = [("X-Twice", "1"), ("x-OTHER", "caf\xe9"), ("X-Twice", "2"), ("X-Empty", "")]
    cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    upstream = Upstream(head("HTTP/1.1 299 Quite Fine", [*cookies, ("Content-Length", 0)]))
    response = Retryd(upstream).fetch("GET", target, fields)
    assert upstream.requests[0].target == target
    assert [pair for pair in upstream.requests[0].headers if pair in fields] == fields
    assert response.start_line == "HTTP/1.1 299 Quite Fine"
    assert response.values("Set-Cookie") == ["a=1", "b=2"]


def test_hop_by_hop_fields_are_dropped_both_ways():
    hop = {"Connection": "X-Hop, keep-alive", "X-Hop": 1, "Keep-Alive": "timeout=5", "X-End": 1}
    upstream = Upstream(reply(200, hop))
    to_proxy = {
        "Proxy-Connection": "keep-alive",
        "Proxy-Authorization": "Basic eA==",
        "Upgrade": "x",
    }
    response = Retryd().fetch("GET", upstream.url, hop | to_proxy)
    for message in (upstream.requests[0], response):
        assert [name for name in ("X-Hop", "Keep-Alive", *to_proxy) if message[name]] == []
        assert "X-Hop" not in (message["Connection"] or "") and message["X-End"] == "1"


def test_connection_cannot_strip_the_fields_that_frame_a_request():
    upstream = Upstream(OK)
    hidden = request(target="/hidden")
    Retryd(upstream).fetch("POST", "/", {"Connection": "Content-Length, Host"}, hidden)
    assert all(sent.body == hidden and sent["Host"] for sent in upstream.requests)


def test_via_is_added_after_what_is_there():
    upstream = Upstream(reply(200, {"Via": "1.1 inner"}))
    response = Retryd(upstream).fetch(headers={"Via": "1.0 outer"})
    assert upstream.requests[0]["Via"].startswith("1.0 outer, 1.1 retryd")
    assert response["Via"].startswith("1.1 inner, 1.1 retryd")


def test_max_forwards_counts_down_for_options_and_trace_only():
    upstream = Upstream(OK)
    proxy = Retryd(upstream)
    for method in ("OPTIONS", "TRACE", "GET"):
        proxy.fetch(method, headers={"Max-Forwards": 3})
    for method in ("OPTIONS", "TRACE"):
        assert proxy.fetch(method, headers={"Max-Forwards": 0})["Retryd-Attempts"] == "0"
    assert [sent["Max-Forwards"] for sent in upstream.requests] == ["2", "2", "3"]


def test_a_loopback_client_is_not_named_in_x_forwarded_for():
    upstream = Upstream(OK)
    client = connect(Retryd(upstream).port, source="127.0.0.9")
    client.fetch()
    client.fetch(headers={"X-Forwarded-For": "192.0.2.1"})
    assert [sent["X-Forwarded-For"] for sent in upstream.requests] == [None, "192.0.2.1"]


def test_a_client_that_is_not_on_loopback_is_named_in_x_forwarded_for():
    """The address exists only in retryd's own network namespace, and is only ever a source."""
    source = "192.0.2.7"
    launcher = in_namespace("--net", f"ip link set lo up && ip address add {source} dev lo")
    upstream = Upstream(OK, host=temporary_directory() / "app.sock")
    proxy = Retryd(upstream, app={"hosts": ["app.test"]}, launcher=launcher, running=False)
    listeners = [{**each, "allow_clients": [f"{source}/32"]} for each in proxy.config["listeners"]]
    proxy.configure(listeners=listeners)
    proxy.start()

    def curl(*arguments):
        enter = ["nsenter", f"--target={proxy.process.pid}", "-U", "-n", "--preserve-credentials"]
        argv = [*enter, "curl", "-qsSf", "--interface", source, *arguments]
        subprocess.run(argv, check=True, timeout=PATIENCE, env={"PATH": os.defpath})
        return upstream.requests[-1]["X-Forwarded-For"]

    mapped = f"http://127.0.0.1:{proxy.port}/"
    assert curl(mapped) == source
    assert curl(mapped, "-H", "X-Forwarded-For: first") == f"first, {source}"
    assert curl("--proxy", f"127.0.0.1:{proxy.forward_port}", "http://app.test/") is None


def test_any_method_and_options_star_pass():
    upstream = Upstream(OK)
    proxy = Retryd(upstream.url + "/v2")
    proxy.fetch("PURGE")
    proxy.fetch("M-SEARCH", body=b"x")
    proxy.fetch("OPTIONS", "*")
    lines = [sent.start_line for sent in upstream.requests]
    assert lines == ["PURGE /v2/ HTTP/1.1", "M-SEARCH /v2/ HTTP/1.1", "OPTIONS * HTTP/1.1"]


def test_an_empty_post_keeps_its_length():
    upstream = Upstream(OK)
    Retryd(upstream).fetch("POST", headers={"Content-Length": 0})
    assert upstream.requests[0]["Content-Length"] == "0"


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 304)])
def test_a_response_without_a_body_keeps_its_length(method, status):
    client = Retryd(Upstream(head(f"HTTP/1.1 {status} X", {"Content-Length": 99}), OK)).connect()
    assert client.fetch(method)["Content-Length"] == "99"
    assert client.fetch().body == b"ok"


def test_interim_responses_and_trailers_pass_on_every_attempt():
    hints = head("HTTP/1.1 103 Early Hints", {"Link": "</a.css>"})
    ending = chunk(b"data") + b"0\r\nX-Sum: 1\r\n\r\n"
    upstream = Upstream(reply(503), hints + head("HTTP/1.1 200 OK", CHUNKED) + ending)
    client = Retryd(upstream).connect()
    response = client.send(request("PUT", headers=CHUNKED) + ending).read_response()
    assert [(each.status, each["Link"]) for each in response.interim] == [(103, "</a.css>")]
    for message in (*upstream.wait_for_requests(2), response):
        assert (message.body, message.trailers) == (b"data", [("X-Sum", "1")])


@pytest.mark.parametrize(
    "fields, sent, trailers",
    [
        ({}, b"5\nhello\n0\r\n\r\n", b""),
        ({}, b"5\r\nhello\r\n0\r\n\n", b""),
        ({}, b"5\r\nhello\r\n0\r\nX-Sum: 1\n\r\n", b"X-Sum: 1\r\n"),
        ({"Content-Length": 3}, b"5\r\nhello\r\n0\r\n\r\n", b""),
    ],
)
def test_loose_framing_is_cleaned_and_its_connection_is_not_reused(fields, sent, trailers):
    clean = head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"ok") + chunk(b"")
    upstream = Upstream(head("HTTP/1.1 200 OK", CHUNKED | fields) + sent, clean)
    client = Retryd(upstream).connect()
    response = client.send(request()).read_head()
    assert (response["Transfer-Encoding"], response["Content-Length"]) == ("chunked", None)
    body = chunk(b"hello") + b"0\r\n" + trailers + b"\r\n"
    assert client.read(len(body)) == body
    assert [client.fetch().body for _ in range(2)] == [b"ok"] * 2
    assert [asked.connection for asked in upstream.requests] == [1, 2, 2]


def test_a_transfer_coding_under_chunked_is_kept():
    coded = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "gzip, chunked"})
    response = Retryd(Upstream(coded + chunk(b"zipped") + chunk(b""))).fetch()
    assert (response["Transfer-Encoding"], response.body) == ("gzip, chunked", b"zipped")


def test_a_transfer_coding_is_not_passed_off_as_content_to_an_http_1_0_client():
    coded = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "gzip, chunked"})
    client = Retryd(Upstream(coded + chunk(b"zipped") + chunk(b""))).connect()
    assert client.send(head("GET / HTTP/1.0")).read_response().status == 502


def test_a_body_that_ends_at_close_does_not_cost_the_client_its_connection():
    client = Retryd(Upstream(then(head("HTTP/1.0 200 OK"), b"all of it", close))).connect()
    assert [client.fetch().body for _ in range(2)] == [b"all of it"] * 2


def test_pipelined_requests_are_answered_in_order_across_retries():
    def echo(connection, sent):
        failing = sent.method == "PUT" and not sent["Retryd-Retry"]
        connection.send(reply(503 if failing else 200, body=sent.target.encode() + sent.body))

    methods = ["GET", "PUT", "POST"] * 30
    requests = [request(method, f"/{n}", body=b"+" * (n % 4)) for n, method in enumerate(methods)]
    client = Retryd(Upstream(echo)).connect().send(b"".join(requests))
    bodies = [client.read_response().body for _ in methods]
    assert bodies == [b"/%d" % n + b"+" * (n % 4) for n in range(len(methods))]


def test_pipelined_requests_outlive_a_half_close():
    client = Retryd(Upstream(OK)).connect().send(request() * 3).half_close()
    assert client.read_to_end().count(b"HTTP/1.1 200") == 3


def test_connection_close_ends_the_pipeline():
    upstream = Upstream(OK)
    client = Retryd(upstream).connect().send(request(headers={"Connection": "close"}) + request())
    assert client.read_response()["Connection"] == "close"
    assert (client.read_to_end(), len(upstream.requests)) == (b"", 1)


def test_a_request_may_arrive_a_byte_at_a_time():
    upstream = Upstream(OK)
    client = Retryd(upstream).connect()
    for byte in b"\r\n" + request("PUT", "/slow", CHUNKED) + chunk(b"abc") + chunk(b""):
        client.send(bytes([byte]))
    assert client.read_response().status == 200
    assert (upstream.requests[0].target, upstream.requests[0].body) == ("/slow", b"abc")


def test_an_http_1_0_client_gets_no_chunks_and_no_interim_responses():
    chunked = head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"old") + chunk(b"")
    upstream = Upstream(head("HTTP/1.1 103 Early Hints") + chunked)
    response = Retryd(upstream).connect().send(head("GET / HTTP/1.0")).read_response()
    assert (response.body, response.complete) == (b"old", True)
    assert (response["Transfer-Encoding"], response.interim) == (None, [])
    assert upstream.requests[0]["Host"] == upstream.authority
    assert upstream.requests[0]["Via"].startswith("1.0 ")


def test_an_http_1_0_client_is_kept_alive_only_when_it_asks():
    client = Retryd(Upstream(OK)).connect()
    client.send(head("GET / HTTP/1.0", {"Connection": "Keep-Alive"}))
    assert client.read_response()["Connection"].lower() == "keep-alive"
    assert client.send(head("GET / HTTP/1.0")).read_response().body == b"ok"
    assert client.read_to_end() == b""
