"""What crosses between HTTP/1 and HTTP/2, in each pairing, and what may not."""

import random
import socket

import pytest
from h2.errors import ErrorCodes
from harness import BUSY, OK, Retryd, Upstream, chunk, close, early, head, reply, request, stall
from harness import then
from harness.h2_peer import H2Client, H2Upstream, pump_until
from harness.tls import Authority, TlsUpstream

HTTP2 = {"protocol": "http2"}
CHUNKED = {"Transfer-Encoding": "chunked"}
SUM = [("x-sum", "7")]


def both_http2(**settings):
    upstream = H2Upstream()
    return H2Client(Retryd(upstream.url, app=HTTP2, **settings).port), upstream


def from_http1(data):
    upstream = H2Upstream()
    return Retryd(upstream.url, app=HTTP2).connect().send(data), upstream


def test_a_request_takes_the_shape_of_http1_and_is_retried():
    upstream = Upstream(BUSY, reply(200, {"Keep-Alive": "timeout=9", "X-Mixed": "Case"}, b"hi"))
    fields = [("cookie", "a=1"), ("te", "trailers"), ("cookie", "b=2"), ("content-length", "3")]
    response = H2Client(Retryd(upstream).port).fetch("PUT", "/a?b=%2F", fields, b"new")
    assert (response.verdict, response.body, response["x-mixed"]) == ((200, 2, None), b"hi", "Case")
    assert response["keep-alive"] is None
    for sent in upstream.requests:
        assert (sent.start_line, sent["Host"]) == ("PUT /a?b=%2F HTTP/1.1", upstream.authority)
        assert (sent.values("Cookie"), sent["TE"], sent.body) == (["a=1; b=2"], "trailers", b"new")


@pytest.mark.parametrize("method, length", [("GET", None), ("POST", "0")])
def test_a_request_with_no_body_is_not_chunked(method, length):
    upstream = Upstream(OK)
    client = H2Client(Retryd(upstream).port)
    client.fetch(method)
    late = client.request(method, fields=[("content-length", "0")], body=None)
    client.sync()
    assert late.send(end=True).wait().status == 200
    framing = [(sent["Content-Length"], sent["Transfer-Encoding"]) for sent in upstream.requests]
    assert framing == [(length, None), ("0", None)]


def test_trailers_cross_from_an_http2_client_and_back():
    upstream = Upstream(head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"b") + b"0\r\nX-Sum: 7\r\n\r\n")
    stream = H2Client(Retryd(upstream).port).request("POST", body=None)
    response = stream.send(b"a", trailers=[*SUM, ("host", "elsewhere")]).wait()
    assert (response.body, response.trailers) == (b"b", SUM)
    assert (upstream.requests[0].body, upstream.requests[0].trailers) == (b"a", SUM)


def test_trailers_cross_from_an_http1_client_and_back():
    start = request("POST", headers={**CHUNKED, "TE": "gzip, trailers"})
    client, upstream = from_http1(start + chunk(b"a") + b"0\r\nX-Sum: 7\r\n\r\n")
    sent = upstream.next_request().wait()
    assert (sent.body, sent.trailers, sent["te"]) == (b"a", SUM, "trailers")
    sent.respond(200, b"b", [("content-length", "1"), ("trailer", "x-sum")], SUM).peer.sync()
    response = client.read_response()
    assert (response.body, response.trailers) == (b"b", SUM)


@pytest.mark.parametrize(
    "body, trailers, frames",
    [
        (b"", [], ["HEADERS"]),
        (b"", SUM, ["HEADERS", "HEADERS"]),
        (b"a", SUM, ["HEADERS", "DATA", "HEADERS"]),
    ],
)
def test_a_response_keeps_its_frames(body, trailers, frames):
    client, upstream = both_http2()
    response = client.request()
    assert upstream.next_request().wait().frames == ["HEADERS"]
    upstream.requests[0].respond(200, body, trailers=trailers)
    assert (response.wait().frames, response.trailers) == (frames, trailers)
    assert response["content-length"] is None


def test_trailers_do_not_wait_for_a_window():
    client, upstream = both_http2()
    response = client.request(reading=False)
    upstream.next_request().respond(200, bytes(65535), trailers=SUM)
    assert response.wait().trailers == SUM


def test_interim_responses_cross_and_a_100_lets_the_body_come():
    client, upstream = both_http2()
    response = client.request("PUT", fields=[("expect", "100-continue")], body=None)
    sent = upstream.next_request()
    sent.send_head([(":status", "103"), ("link", "</a>")]).send_head([(":status", "100")])
    pump_until(lambda: len(response.interim) == 2, "both interim responses")
    response.send(b"body", end=True)
    sent.wait().respond(204)
    assert [each[":status"] for each in response.wait().interim] == ["103", "100"]
    assert (sent.body, response.status) == (b"body", 204)


def test_the_answer_to_a_head_keeps_its_length():
    upstream = Upstream(head("HTTP/1.1 200 OK", {"Content-Length": 9}))
    response = H2Client(Retryd(upstream).port).fetch("HEAD")
    assert (response["content-length"], response.frames) == ("9", ["HEADERS"])
    client, upstream = from_http1(request("HEAD"))
    upstream.next_request().respond(200, fields=[("content-length", "9")]).peer.sync()
    assert client.read_response("HEAD")["Content-Length"] == "9"


def test_an_upgrade_is_not_offered_to_an_http2_upstream():
    _, upstream = from_http1(request(headers={"Connection": "Upgrade", "Upgrade": "websocket"}))
    assert upstream.next_request()["upgrade"] is None


def test_spaces_around_a_responses_value_are_trimmed():
    client, upstream = both_http2()
    response = client.request()
    upstream.next_request().respond(200, trailers=[("grpc-message", "failed: ")])
    assert response.wait().trailers == [("grpc-message", "failed:")]


def test_a_transfer_coding_does_not_cross_to_http2():
    coded = {"Transfer-Encoding": "gzip, chunked"}
    upstream = Upstream(head("HTTP/1.1 200 OK", coded) + chunk(b"x") + chunk(b""))
    assert H2Client(Retryd(upstream).port).fetch("POST").status == 502
    client, _ = from_http1(request("POST", headers=coded) + chunk(b""))
    assert client.read_response().verdict == (400, 0, None)


# ---- Cuts and cancels ----


def test_a_cut_http1_response_is_a_reset():
    upstream = Upstream(then(head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"part"), close))
    response = H2Client(Retryd(upstream).port).fetch("POST")
    assert (response.body, response.reset_code) == (b"part", ErrorCodes.INTERNAL_ERROR)


@pytest.mark.parametrize("code", [ErrorCodes.NO_ERROR, ErrorCodes.REFUSED_STREAM])
def test_no_code_makes_a_cut_look_whole_or_unprocessed(code):
    client, upstream = both_http2()
    response = client.request("POST")
    sent = upstream.next_request().send_head([(":status", "200")]).send(b"part")
    response.wait_for_bytes(4)
    sent.reset(code)
    assert (response.wait().complete, response.reset_code) == (False, ErrorCodes.INTERNAL_ERROR)


def test_a_cut_answer_to_a_grpc_call_is_a_reset_unless_it_is_grpc_too():
    client, upstream = both_http2()
    response = client.request("POST", fields=[("content-type", "application/grpc")])
    sent = upstream.next_request().send_head([(":status", "500")]).send(b"part")
    response.wait_for_bytes(4)
    sent.reset(ErrorCodes.INTERNAL_ERROR)
    assert (response.wait().complete, response.reset_code) == (False, ErrorCodes.INTERNAL_ERROR)
    assert response["via"].startswith("2.0 retryd-")


def test_a_server_that_hangs_up_on_the_preface_has_not_seen_the_write():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        proxy = Retryd(url, app=HTTP2, retry={"max_retries": 1})
        client = proxy.connect().send(request("POST"))
        for _ in range(2):
            server.accept()[0].close()
        assert client.read_response().verdict == (502, 2, "max-retries")
        assert "connect-failure" in proxy.wait_for_log("event=retry")[0]


def test_a_body_that_overruns_its_length_never_reaches_http1_whole():
    bodies = []
    upstream = Upstream(early(lambda connection, _: bodies.append(connection.read_to_end())))
    client = H2Client(Retryd(upstream).port)
    stream = client.request("POST", fields=[("content-length", "4")], body=None).send(b"four")
    pump_until(lambda: upstream.requests, "the request's head")
    assert stream.send(b"more", end=True).wait_for_reset() == ErrorCodes.PROTOCOL_ERROR
    pump_until(lambda: bodies, "the upstream's connection to close")
    assert bodies == [b"fou"]


def test_a_cancel_reaches_an_http1_upstream_and_spares_the_connection():
    upstream = Upstream(stall, OK)
    client = H2Client(Retryd(upstream).port)
    stream = client.request()
    pump_until(lambda: upstream.requests, "the request")
    stream.reset(ErrorCodes.CANCEL)
    pump_until(lambda: upstream.open_connections == 0, "the upstream's connection to close")
    assert client.fetch().status == 200


def test_an_http1_client_that_leaves_cancels_its_stream():
    client, upstream = from_http1(request())
    sent = upstream.next_request()
    client.reset()
    assert sent.wait_for_reset() == ErrorCodes.CANCEL


def test_an_early_answer_ends_the_upload_and_stays_whole():
    client, upstream = both_http2()
    response = client.request("POST", body=None).send(b"start")
    sent = upstream.next_request().respond(413, b"too large")
    sent.reset(ErrorCodes.NO_ERROR)
    assert (response.wait().complete, response.body) == (True, b"too large")
    assert response.wait_for_reset() == ErrorCodes.NO_ERROR


# ---- Refusals ----


@pytest.mark.parametrize(
    "changes",
    [
        {":path": "/a b"},
        {":path": "/a\r\nX: 1"},
        {":path": "http://elsewhere/", ":scheme": "other"},
        {":method": "GET /x HTTP/1.1"},
        {":authority": "user@app.test"},
        {":authority": "app.test/path"},
        {"host": "elsewhere"},
        {"x": "a\r\nb: c"},
        {"x": "a\0"},
        {"x": " a"},
        {"x y": "a"},
        {"X": "a"},
        {"transfer-encoding": "chunked"},
        {"connection": "close"},
        {"content-length": "1"},
        {"content-length": "+0"},
    ],
)
def test_a_malformed_request_goes_nowhere_and_costs_only_its_stream(changes):
    upstream = Upstream(OK)
    client = H2Client(Retryd(upstream).port)
    fields = {":method": "GET", ":scheme": "http", ":authority": "app.test", ":path": "/"}
    refused = client.open(list({**fields, **changes}.items()), end=True).wait()
    assert refused.status == 400 or refused.reset_code == ErrorCodes.PROTOCOL_ERROR
    assert (client.fetch().status, len(upstream.requests)) == (200, 1)


def test_a_head_that_is_too_large_gets_431():
    client = H2Client(Retryd(Upstream(OK), process={"max_head": "8KiB"}).port)
    assert client.fetch(fields=[(f"x-{n}", "v" * 1000) for n in range(40)]).status == 431
    assert client.fetch().status == 200


@pytest.mark.parametrize("field", [("content-length", "9"), ("connection", "close"), ("X", "1")])
def test_a_malformed_response_is_a_502(field):
    client, upstream = both_http2()
    response = client.request("POST")
    upstream.next_request().respond(200, fields=[field])
    assert (response.wait().status, response["proxy-status"]) == (
        502,
        "retryd; error=http_protocol_error",
    )


# ---- Routing ----


def test_a_forward_listener_routes_by_authority():
    upstream = Upstream(OK)
    client = H2Client(Retryd(upstream).forward_port)
    assert client.fetch(path="/a", authority=upstream.authority).status == 200
    assert upstream.requests[0].target == "/a"


def test_connect_opens_a_tunnel_on_a_stream_with_a_half_close():
    data = random.randbytes(300_000)
    upstream = Upstream(early(lambda peer, _: peer.send(peer.read_to_end()).close()))
    client = H2Client(Retryd(upstream).forward_port)
    tunnel = client.open([(":method", "CONNECT"), (":authority", upstream.authority)])
    tunnel.send(request() + data, end=True).wait()
    assert (tunnel.status, tunnel.complete, tunnel.body == data) == (200, True, True)


def test_http2_to_a_server_that_lacks_it_is_a_502_and_nothing_is_sent():
    authority = Authority()
    secure = TlsUpstream(OK, certificate=authority.issue("127.0.0.1"))
    response = Retryd(secure, app={**HTTP2, "tls": authority.settings}).fetch("POST")
    assert (response.status, secure.requests) == (502, [])
    assert b"does not offer HTTP/2" in response.body
    response = Retryd(Upstream(reply(400)), app=HTTP2).fetch("POST")
    assert (response.status, response["Retryd-In-Doubt"]) == (502, None)
    assert b"does not speak HTTP/2" in response.body
