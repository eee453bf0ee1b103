"""retry.rules and retry.safe: what is matched, what follows, and what the client then gets."""

import gzip
import random
import zlib

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, head, reply, request, reset, run
from harness import temporary_directory, then
from sdks.services import STREAM_HEAD, stream

CODINGS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}
BUSY_TEXT = {"status": 200, "body": "busy", "then": "retry"}
ERROR_EVENT = {"status": 200, "body": "event: error", "after": "event: start", "then": "retry"}


def ruled(upstream, *rules, hold_head="20s"):
    """The long hold keeps a slow machine from ending the look at a body."""
    retry = {"rules": list(rules), "hold_head": hold_head}
    return Retryd(upstream, app={"retry": retry}, backoff={"throttled_base": "1ms"})


def post(proxy, target="/"):
    return proxy.fetch("POST", target, body=b"data")


def test_stop_relays_the_response_and_tells_the_client_not_to_retry():
    proxy = ruled(Upstream(BUSY), {"status": "5xx", "body": "busy", "then": "stop"})
    response = proxy.fetch()
    assert (response.verdict, response.body) == ((503, 1, "told-not-to"), b"busy")
    assert response["X-Should-Retry"] == response["Stripe-Should-Retry"] == "false"


@pytest.mark.parametrize(
    "action, verdict", [("retry", (423, 1, "not-idempotent")), ("unprocessed", (200, 2, None))]
)
def test_only_unprocessed_repeats_a_write(action, verdict):
    upstream = Upstream(reply(423), OK, reply(423), OK)
    proxy = ruled(upstream, {"status": [418, 423], "then": action})
    assert proxy.fetch().verdict == (200, 2, None)
    assert post(proxy).verdict == verdict


def test_the_upstreams_own_refusal_beats_a_rule():
    upstream = Upstream(reply(400, {"X-Should-Retry": "false"}), OK)
    proxy = ruled(upstream, {"status": 400, "then": "unprocessed"})
    assert proxy.fetch().verdict == (400, 1, "told-not-to")


@pytest.mark.parametrize(
    "fields, attempts",
    [
        ([("x-error", "BUSY now"), ("X-Zone", "a")], 2),
        ([("X-Error", "other"), ("X-Error", "busy"), ("X-Zone", "a")], 2),
        ([("X-Error", "not busy"), ("X-Zone", "a")], 1),
        ([("X-Error", "busy")], 1),
    ],
)
def test_each_header_must_match_by_prefix_in_any_case(fields, attempts):
    rule = {"header": {"X-Error": "busy", "X-Zone": "a"}, "then": "retry"}
    assert ruled(Upstream(reply(200, fields), OK), rule).fetch().verdict == (200, attempts, None)


def test_a_rule_can_test_the_request():
    tests = {"methods": ["POST"], "path_suffix": "/run", "query": "id"}
    upstream = Upstream(OK)
    proxy = ruled(upstream, {"status": 400, "then": "unprocessed", **tests})
    for method, target, status in [
        ("POST", "/a/run?x=1&id=2", 200),
        ("POST", "/a/run?id", 200),
        ("PUT", "/a/run?id=2", 400),
        ("POST", "/a/run/b?id=2", 400),
        ("POST", "/a?id=/run", 400),
        ("POST", "/a/run?valid=id", 400),
    ]:
        upstream.play(reply(400), OK)
        assert proxy.fetch(method, target, body=b"x").status == status, (method, target)


def test_a_rules_wait_stands_in_only_for_one_that_is_not_named():
    upstream = Upstream(reply(400), reply(400, {"Retry-After-Ms": "1"}), OK)
    proxy = ruled(upstream, {"status": 400, "wait": "1h", "then": "retry"})
    assert proxy.fetch().verdict == (400, 1, "retry-after")
    assert proxy.fetch().verdict == (200, 2, None)


def test_a_failure_can_be_a_rules_status():
    rules = [
        {"status": "reset", "path_suffix": "/again", "then": "unprocessed"},
        {"status": "reset", "then": "stop"},
    ]
    proxy = ruled(
        Upstream(reset, then(OK[:-1], reset), reply(200, {"Connection": "close"}), reset), *rules
    )
    assert post(proxy, "/again").verdict == (200, 3, None)
    assert proxy.fetch().verdict == (502, 1, "told-not-to")


def test_a_rule_with_no_status_matches_no_failure():
    proxy = ruled(Upstream(reset, OK), {"header": {"X-Error": "x"}, "then": "stop"})
    assert proxy.fetch().verdict == (200, 2, None)


def test_lists_join_from_the_route_out_to_the_profile():
    def level(action, *texts):
        return {"rules": [{"status": 429, "body": list(texts), "then": action}]}

    upstream = Upstream(OK)
    route = {"path_prefix": "/route", "retry": level("retry", "R")}
    app = {"profile": "openai", "retry": level("stop", "U"), "routes": [route]}
    proxy = Retryd(upstream, app=app, retry=level("retry", "D"), backoff={"throttled_base": "1ms"})
    for target, body, status in [
        ("/route", b"R U", 200),
        ("/other", b"R U", 429),
        ("/route", b"U D", 429),
        ("/route", b"D insufficient_quota", 200),
        ("/route", b"insufficient_quota", 429),
    ]:
        upstream.play(reply(429, body=body), OK)
        assert proxy.fetch(target=target).status == status, (target, body)


@pytest.mark.parametrize("coding", CODINGS)
def test_text_is_looked_for_in_the_first_4_kib(coding):
    inside, outside = (CODINGS[coding](b"." * size + b"busy") for size in (4092, 4093))
    upstream = Upstream(*(reply(200, {"Content-Encoding": coding}, b) for b in (inside, outside)))
    response = ruled(upstream, BUSY_TEXT).fetch()
    assert (response.verdict, response.body) == ((200, 2, None), outside)


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_body_that_was_looked_at_arrives_byte_for_byte(coding, framing):
    upstream = Upstream(OK)
    proxy = ruled(upstream, BUSY_TEXT)
    for size in 1, 4095, 4096, 4097, 8192, 65537, 1 << 20:
        body = CODINGS[coding](random.Random(size).randbytes(size))
        fields = {"Content-Encoding": coding}
        if framing == "length":
            upstream.play(reply(200, fields, body))
        elif framing == "chunked":
            start = head("HTTP/1.1 200 OK", {**fields, "Transfer-Encoding": "chunked"})
            pieces = [body[at : at + 3000] for at in range(0, len(body), 3000)]
            upstream.play(start + b"".join(map(chunk, [*pieces, b""])))
        else:
            upstream.play(then(head("HTTP/1.1 200 OK", fields) + body, lambda c, _: c.close()))
        response = proxy.fetch()
        assert (response.verdict, response.complete) == ((200, 1, None), True), size
        assert response.body == body, size


def test_trailers_follow_a_body_that_was_looked_at():
    start = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    proxy = ruled(Upstream(start + chunk(b"fine") + b"0\r\nX-Sum: 1\r\n\r\n"), BUSY_TEXT)
    response = proxy.fetch(headers={"TE": "trailers"})
    assert (response.body, response.trailers) == (b"fine", [("X-Sum", "1")])


@pytest.mark.parametrize("coding", ["gzip", "br"])
def test_a_body_that_cannot_be_decoded_matches_nothing(coding):
    response = ruled(Upstream(reply(200, {"Content-Encoding": coding}, b"busy")), BUSY_TEXT).fetch()
    assert (response.verdict, response.body) == ((200, 1, None), b"busy")


def test_a_decompression_bomb_is_relayed_and_not_unpacked():
    bomb = gzip.compress(bytes(64 << 20) + b"busy")
    proxy = ruled(Upstream(OK, reply(200, {"Content-Encoding": "gzip"}, bomb)), BUSY_TEXT)
    proxy.fetch()
    before = proxy.memory_kib("VmHWM")
    response = proxy.fetch()
    assert (response.verdict, response.body) == ((200, 1, None), bomb)
    assert proxy.sanitized or proxy.memory_kib("VmHWM") - before < 8 << 10


def test_a_cut_during_the_look_is_a_reset():
    upstream = Upstream(then(STREAM_HEAD, chunk(b"event: start\n\n"), reset), stream(b"data\n\n"))
    response = ruled(upstream, ERROR_EVENT).fetch()
    assert (response.verdict, response.body) == ((200, 2, None), b"data\n\n")


def test_a_response_with_no_body_is_not_waited_for():
    client = ruled(Upstream(OK[:-2]), BUSY_TEXT, hold_head="10m").connect()
    assert [client.fetch("HEAD").verdict for _ in range(2)] == [(200, 1, None)] * 2


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_error_event_is_found_wherever_the_stream_is_split(newline):
    events = b": hello\n\nevent: start\ndata: 1\n\nevent: error\ndata: 2\n\n".replace(
        b"\n", newline
    )
    upstream = Upstream(OK)
    proxy = ruled(upstream, ERROR_EVENT)
    for at in range(1, len(events)):
        upstream.play(stream(events[:at], events[at:]), OK)
        assert proxy.fetch().verdict == (200, 2, None), at


def test_an_error_event_is_found_in_a_compressed_stream():
    fields = {"Content-Type": "text/event-stream; charset=utf-8", "Content-Encoding": "gzip"}
    body = gzip.compress(b"event: start\ndata: " + b"x" * 20000 + b"\n\nevent: error\n\n")
    assert ruled(Upstream(reply(200, fields, body), OK), ERROR_EVENT).fetch().body == b"ok"


def test_a_stream_is_let_go_at_its_first_event_and_a_later_error_is_relayed():
    gate = Gate()
    first, second = b"event: start\n\nevent: text\n\n", b"event: error\n\n"
    upstream = Upstream(then(STREAM_HEAD, chunk(first), gate, chunk(second), chunk(b"")))
    client = ruled(upstream, ERROR_EVENT, hold_head="10m").connect().send(request())
    response = client.read_head()
    gate.open()
    assert (response.verdict, client.read_body(response).body) == ((200, 1, None), first + second)


def test_a_quiet_stream_is_let_go_after_a_while():
    upstream = Upstream(then(STREAM_HEAD, chunk(b": thinking\n\n"), Gate()))
    client = ruled(upstream, ERROR_EVENT, hold_head="0s").connect().send(request())
    assert client.read_head().verdict == (200, 1, None)
    assert client.read_chunk() == b": thinking\n\n"


def test_a_status_that_no_body_rule_names_is_not_held():
    upstream = Upstream(then(STREAM_HEAD, Gate()))
    proxy = ruled(upstream, {"status": 429, "body": "quota", "then": "stop"}, hold_head="10m")
    assert proxy.connect().send(request("POST", body=b"x")).read_head().status == 200


@pytest.mark.parametrize(
    "target, fields, sent",
    [
        ("/", {}, "gzip;q=0.5, deflate"),
        ("/", {"Accept-Encoding": "br, *"}, "identity"),
        ("/", {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=host"}, "gzip;q=0.5, deflate"),
        ("/", {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=accept-encoding;host"}, None),
        ("/", {"Signature-Input": 'sig=("accept-encoding")'}, None),
        ("/?X-Amz-SignedHeaders=accept-encoding%3Bhost", {}, None),
    ],
)
def test_codings_that_cannot_be_read_are_not_asked_for_unless_signed(target, fields, sent):
    fields = {"Accept-Encoding": "br, gzip;q=0.5, zstd, deflate", **fields}
    upstream = Upstream(OK)
    ruled(upstream, BUSY_TEXT).fetch("GET", target, fields)
    assert upstream.requests[0]["Accept-Encoding"] == (sent or fields["Accept-Encoding"])


def test_codings_are_left_alone_with_no_body_rule():
    upstream = Upstream(OK)
    ruled(upstream, {"status": 400, "then": "retry"}).fetch(headers={"Accept-Encoding": "br"})
    assert upstream.requests[0]["Accept-Encoding"] == "br"


@pytest.mark.parametrize(
    "rule, words",
    [
        ("{status: 400}", "needs then"),
        ("{status: 400, then: maybe}", "unprocessed"),
        ("{then: retry}", "needs a status"),
        ("{status: 99, then: retry}", "status"),
        ("{status: 200, after: x, then: retry}", "after"),
        ("{status: 200, body: '', then: retry}", "body"),
        ("{status: 200, bodies: x, then: retry}", "bodies"),
        ("{header: {'a b': c}, then: retry}", "header"),
        ("{status: 400, wait: soon, then: retry}", "wait"),
        ("retry", "rules"),
        (", ".join(["{status: 400, then: retry}"] * 201), "limit is 200"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_rule_is_refused_with_its_place(rule, words):
    path = temporary_directory() / "c.yaml"
    path.write_text(f"defaults:\n  retry:\n    rules: [{rule}]\n")
    result = run("check", "-c", path)
    assert result.returncode == 2
    assert "c.yaml:3:" in result.stderr and words in result.stderr


def test_a_safe_route_repeats_a_write_that_may_have_run():
    upstream = Upstream(reset, BUSY, OK, BUSY)
    proxy = Retryd(upstream, app={"routes": [{"path_prefix": "/search", "retry": {"safe": True}}]})
    assert post(proxy, "/search").verdict == (200, 3, None)
    assert post(proxy, "/orders").verdict == (503, 1, "not-idempotent")
    assert [each.body for each in upstream.requests] == [b"data"] * 4


def test_a_single_use_proof_is_not_safe_anywhere():
    proxy = Retryd(Upstream(BUSY, OK), retry={"safe": True})
    assert proxy.fetch(headers={"DPoP": "proof"}).verdict == (503, 1, "not-idempotent")
