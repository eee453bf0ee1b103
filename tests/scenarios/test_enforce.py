"""idempotency_key: enforce. Which requests share a key, and what a repeat gets."""

import random
import sqlite3

import pytest
from harness import BUSY, OK, Upstream, chunk, close, head, reply, request, reset, stall, then
from harness import wait_until
from harness.h2_peer import H2Client, H2Upstream
from harness.store import Durable, enforcing

KEY = {"Idempotency-Key": "k1"}
FIRST, SECOND = reply(201, body=b"first"), reply(201, body=b"second")
CHUNKED = {"Transfer-Encoding": "chunked"}
MIB = 1 << 20


def pay(proxy, headers=(), method="POST", target="/pay", body=b"5 euros"):
    return proxy.fetch(method, target, {**KEY, **dict(headers)}, body)


def seen(response):
    return response.status, response.body, response["Idempotent-Replayed"]


def assert_in_doubt(response):
    assert response.verdict[:2] == (502, 0)
    assert (response["Retryd-In-Doubt"], response["X-Should-Retry"]) == ("true", "false")


@pytest.mark.parametrize("status", [201, 302, 404, 409, 500])
def test_a_repeat_gets_the_stored_response_after_a_crash_too(status):
    fields = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    upstream = Upstream(reply(status, fields, b"first"), SECOND)
    proxy = enforcing(upstream)
    first = pay(proxy)
    proxy.restart()
    repeat = pay(proxy, {"Idempotency-Key": '"k1"'})
    assert [seen(first), seen(repeat)] == [(status, b"first", None), (status, b"first", "true")]
    assert (repeat.values("Set-Cookie"), repeat["Retryd-Attempts"]) == (["a=1", "b=2"], "0")
    assert len({*first.values("Retryd-Request-Id"), *repeat.values("Retryd-Request-Id")}) == 2
    assert [(sent["Idempotency-Key"], sent.body) for sent in upstream.requests] == [
        ("k1", b"5 euros")
    ]
    assert proxy.metric("retryd_enforced_requests_total", result="replayed") == 1


@pytest.mark.parametrize(
    "method, response, body, trailers",
    [
        ("POST", head("HTTP/1.1 204 No Content"), b"", []),
        ("POST", reply(200), b"", []),
        ("HEAD", head("HTTP/1.1 200 OK", {"Content-Length": 2 * MIB}), b"", []),
        ("POST", then(head("HTTP/1.0 200 OK") + b"to the close", close), b"to the close", []),
        ("PUT", head("HTTP/1.1 103 Hints") + OK, b"ok", []),
        (
            "POST",
            head("HTTP/1.1 200 OK", CHUNKED) + chunk(b"a") + chunk(b"b") + b"0\r\nSum: 1\r\n\r\n",
            b"ab",
            [("Sum", "1")],
        ),
    ],
    ids=["204", "empty", "head", "until-close", "hints", "trailers"],
)
def test_every_framing_is_replayed_on_a_kept_connection(method, response, body, trailers):
    upstream = Upstream(response)
    client = enforcing(upstream).connect().send(request(method, "/", KEY) * 3)
    answers = [client.read_response(method) for _ in range(3)]
    assert [(a.body, a.trailers, a.complete) for a in answers] == [(body, trailers, True)] * 3
    assert len({answer["Content-Length"] for answer in answers}) == len(upstream.requests) == 1


def test_another_request_with_the_same_key_gets_422():
    upstream = Upstream(FIRST)
    proxy = enforcing(upstream)
    pay(proxy)
    for other in (
        {"method": "PUT"},
        {"target": "/pay?again"},
        {"body": b"6 euros"},
        {"body": b""},
        {"headers": {"Cookie": "user=bob"}},
    ):
        assert pay(proxy, **other).verdict == (422, 0, None), other
    assert seen(pay(proxy, {"User-Agent": "another"}))[2] == "true"
    assert seen(pay(proxy, target=upstream.url + "/pay"))[2] == "true"
    chunked = request("POST", "/pay", {**KEY, **CHUNKED}) + chunk(b"5 e") + chunk(b"uros")
    assert seen(proxy.connect().send(chunked + chunk(b"")).read_response())[2] == "true"
    assert len(upstream.requests) == 1


def test_a_key_belongs_to_its_caller_and_upstream_and_no_credential_is_stored():
    upstream, other = Upstream(FIRST), Upstream(SECOND)
    proxy = enforcing(upstream, defaults={"retry": {"idempotency_key": "enforce"}})
    signed = "AWS4-HMAC-SHA256 Credential=sesame/20260101/x/s3/aws4_request, Signature="
    callers = [
        {},
        {"Authorization": "Bearer sesame"},
        {"Authorization": "Bearer other"},
        {"X-Api-Key": "sesame"},
        {"Authorization": signed + "1"},
    ]
    assert [seen(pay(proxy, caller))[2] for caller in callers] == [None] * 5
    assert seen(pay(proxy, target=other.url + "/pay")) == (201, b"second", None)
    assert seen(pay(proxy, {"Authorization": signed + "2"}))[2] == "true"
    assert seen(pay(proxy, {**callers[1], "Cookie": "theme=dark"}))[2] == "true"
    proxy.stop()
    assert b"sesame" not in b"".join(
        path.read_bytes() for path in proxy.store_path.parent.glob("store.db*")
    )


def test_a_request_with_no_key_passes_as_usual_and_one_with_two_does_not():
    upstream = Upstream(BUSY, OK, BUSY, OK)
    proxy = enforcing(upstream)
    assert proxy.fetch("PUT").verdict == (200, 2, None)
    assert proxy.fetch("PUT", headers={"Idempotency-Key": ""}).verdict == (200, 2, None)
    assert proxy.fetch("PUT", headers=[("Idempotency-Key", k) for k in "ab"]).status == 400


@pytest.mark.parametrize("method", ["POST", "PUT", "GET"])
@pytest.mark.parametrize("step", [reset, reply(502), reply(504)], ids=["reset", "502", "504"])
def test_nothing_resends_it_and_it_stays_in_doubt(method, step):
    upstream, backup = Upstream(OK, step, OK), Upstream(OK)
    proxy = enforcing(
        upstream, {"safe": True}, app={"fallback": "b"}, upstreams={"b": {"url": backup.url}}
    )
    client = proxy.connect()
    client.fetch()  # leaves a pooled connection, whose reset would pass for staleness
    first = client.fetch(method, "/pay", KEY, b"5 euros")
    assert (first["Retryd-Attempts"], first["Retryd-In-Doubt"]) == ("1", "true")
    assert_in_doubt(pay(proxy, method=method))
    assert (len(upstream.requests), backup.requests) == (2, [])


def test_it_is_not_hedged_and_a_timeout_is_in_doubt():
    upstream = Upstream(stall, OK)
    proxy = enforcing(upstream, hedge={"after": "1ms"}, timeouts={"attempt": "300ms"})
    assert pay(proxy, method="GET").verdict[:2] == (504, 1)
    assert_in_doubt(pay(proxy, method="GET"))
    assert len(upstream.wait_for_requests(1)) == 1


def test_a_response_that_is_cut_is_not_resumed_and_is_in_doubt():
    upstream = Upstream(then(reply(200, {"ETag": '"1"'}, bytes(300_000))[:-1], close), OK)
    proxy = enforcing(upstream)
    assert not pay(proxy, method="GET", body=b"").complete
    assert_in_doubt(pay(proxy, method="GET", body=b""))
    assert len(upstream.requests) == 1


def test_a_key_is_freed_when_nothing_ran_and_may_then_carry_another_request():
    upstream = Upstream(BUSY, reply(429), FIRST, listening=False)
    proxy = enforcing(upstream, {"restart_grace": "0", "safe": True}, breaker={"enabled": False})
    refused = pay(proxy, body=b"0")
    assert (refused.status, refused["Retryd-In-Doubt"]) == (502, None)
    upstream.start()
    assert [pay(proxy, body=b"%d" % i).verdict[:2] for i in (1, 2, 3)] == [
        (503, 1),
        (429, 1),
        (201, 1),
    ]
    assert seen(pay(proxy, body=b"3")) == (201, b"first", "true")


def test_what_the_user_calls_unprocessed_is_retried_but_goes_to_no_fallback():
    upstream, backup = Upstream(reply(425), reply(425), reply(425), FIRST), Upstream(OK)
    proxy = enforcing(
        upstream,
        {"unprocessed_statuses": [425], "max_retries": 1},
        app={"fallback": "b"},
        upstreams={"b": {"url": backup.url}},
    )
    assert [pay(proxy).verdict[:2] for _ in range(3)] == [(425, 2), (201, 2), (201, 0)]
    assert backup.requests == []


def test_a_request_that_was_never_sent_falls_back_and_is_enforced_there():
    backup = Upstream(reset, OK)
    proxy = enforcing(
        Upstream(listening=False),
        {"restart_grace": "0", "max_retries": 1},
        app={"fallback": "b"},
        upstreams={"b": {"url": backup.url, "retry": {"safe": True}}},
    )
    first = pay(proxy)
    assert (first["Retryd-Upstream"], first["Retryd-In-Doubt"]) == ("b", "true")
    assert_in_doubt(pay(proxy))
    assert len(backup.requests) == 1


@pytest.mark.parametrize("sized", [True, False])
def test_a_response_is_kept_up_to_a_mebibyte(sized):
    def answer(connection, sent):
        body = large[: int(sent["Idempotency-Key"])]
        unsized = head("HTTP/1.1 200 OK", CHUNKED) + chunk(body) + chunk(b"")
        connection.send(reply(200, body=body) if sized else unsized)

    large, upstream = random.Random(1).randbytes(8 * MIB), Upstream(answer)
    proxy = enforcing(upstream)
    for size in (MIB, MIB + 1, 8 * MIB):
        first, repeat = (pay(proxy, {"Idempotency-Key": size}) for _ in range(2))
        assert first.complete and first.body == large[:size]
        if size == MIB:
            assert seen(repeat) == (200, large[:size], "true")
        else:
            assert (repeat.status, repeat["X-Should-Retry"]) == (409, "false")
    assert len(upstream.requests) == 3


def test_a_large_request_is_sent_whole_and_compared_whole():
    upstream, body = Upstream(FIRST), random.Random(2).randbytes(3 * MIB)
    proxy = enforcing(upstream, {"max_body": "3MiB"})
    client = proxy.connect()
    client.send(request("POST", "/pay", {**KEY, "Expect": "100-continue"}, body)[: -len(body)])
    assert client.read_head().status == 100
    assert seen(client.send(body).read_response()) == (201, b"first", None)
    assert seen(pay(proxy, body=body))[2] == "true"
    assert pay(proxy, body=body[:-1] + b"!").status == 422
    assert proxy.fetch("POST", "/", {**KEY, "Content-Length": 3 * MIB + 1}).status == 413
    assert [sent.body for sent in upstream.requests] == [body]


def test_a_key_starts_afresh_after_keep_results():
    upstream = Upstream(FIRST, SECOND)
    proxy = enforcing(upstream, {"keep_results": "200ms"})
    pay(proxy)
    wait_until(lambda: pay(proxy).body == b"second", "the key to expire")
    first, second = upstream.requests
    assert second.time - first.time >= 0.19


def test_a_full_store_refuses_new_keys_unsent_and_still_replays():
    upstream = Upstream(reply(200, body=bytes(200_000)))
    proxy = enforcing(upstream, store={"max_size": "1MiB"})
    statuses = [pay(proxy, {"Idempotency-Key": i}).status for i in range(12)]
    assert (statuses[0], statuses[-1], len(upstream.requests)) == (200, 503, statuses.count(200))
    assert seen(pay(proxy, {"Idempotency-Key": 0}))[2] == "true"
    assert proxy.fetch().status == 200


@pytest.mark.parametrize("damage", ["response = x'00'", "state = 9"])
def test_a_damaged_row_is_an_error_and_no_reason_to_run_again(damage):
    upstream = Upstream(FIRST)
    proxy = enforcing(upstream)
    pay(proxy)
    with proxy.down():
        store = sqlite3.connect(proxy.store_path, isolation_level=None)
        store.execute(f"UPDATE keys SET {damage}")
        store.close()
    assert (pay(proxy).status, len(upstream.requests)) == (503, 1)


def test_a_result_passes_between_http_versions():
    upstream = H2Upstream()
    proxy = enforcing(upstream.url, app={"protocol": "http2"})
    client = H2Client(proxy.port)
    first = client.request("POST", "/pay", [("idempotency-key", "k1")], b"5 euros")
    upstream.next_request().wait().respond(201, b"first", trailers=[("sum", "1")])
    assert (seen(first.wait()), first.trailers) == ((201, b"first", None), [("sum", "1")])
    repeat = pay(proxy)
    assert (seen(repeat), repeat.trailers) == ((201, b"first", "true"), [("sum", "1")])


def test_a_transfer_coding_is_replayed_only_where_it_can_be_named():
    coded = {"Transfer-Encoding": "gzip, chunked"}
    proxy = enforcing(Upstream(head("HTTP/1.1 200 OK", coded) + chunk(b"z") + chunk(b"")))
    assert [pay(proxy)["Transfer-Encoding"] for _ in range(2)] == ["gzip, chunked"] * 2
    repeat = H2Client(proxy.port).fetch("POST", "/pay", [("idempotency-key", "k1")], b"5 euros")
    assert repeat.status == 400


def test_a_grpc_status_is_replayed_and_a_broken_call_is_in_doubt():
    def call(key):
        fields = [("idempotency-key", key), ("content-type", "application/grpc")]
        return client.request("POST", "/test/Call", fields, bytes(5))

    upstream = H2Upstream()
    client = H2Client(Durable(upstream.url, retry={"idempotency_key": "enforce"}).port)
    first = call("a")
    status = [("content-type", "application/grpc"), ("grpc-status", "5")]
    upstream.next_request().wait().respond(200, fields=status)
    for answer in (first.wait(), call("a").wait()):
        assert (answer["grpc-status"], answer.frames) == ("5", ["HEADERS"])
    broken = call("b")
    sent = upstream.next_request().wait().send_head([(":status", "200"), status[0]]).send(bytes(5))
    broken.wait_for_bytes(5)
    sent.reset(2)
    assert dict(broken.wait().trailers)["grpc-status"] == "14"
    repeat = call("b").wait()
    assert (repeat["retryd-in-doubt"], repeat["grpc-retry-pushback-ms"]) == ("true", "-1")
    assert len(upstream.requests) == 2
