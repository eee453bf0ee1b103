"""A response that is cut is retried, resumed, or aborted where the client can see it."""

import random
import re

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, close, head, reply, request, reset
from harness import stall, then

BODY = random.Random(1).randbytes(300_000)
ETAG = {"ETag": '"v1"'}


def cut(response, missing):
    return then(response[:-missing], close)


def rest(etag='"v1"', shift=0, total=len(BODY), missing=0):
    """Answers a Range request, truthfully unless told otherwise."""

    def step(connection, sent):
        start = int(re.fullmatch(r"bytes=(\d+)-\d*", sent["Range"])[1]) + shift
        headers = {"Content-Range": f"bytes {start}-{len(BODY) - 1}/{total}"}
        response = reply(206, headers | ({"ETag": etag} if etag else {}), BODY[start:])
        connection.send(response[: len(response) - missing])
        if missing:
            connection.close()

    return step


def assert_aborted(proxy, method="GET"):
    """The abort may overtake the head, and whatever does arrive must be true."""
    try:
        response = proxy.fetch(method)
    except ConnectionError:
        return
    assert response.status == 200 and not response.complete
    assert BODY.startswith(response.body)


@pytest.mark.parametrize("ending", [close, reset])
def test_a_short_response_is_held_so_that_a_cut_is_retried(ending):
    whole = reply(200, body=BODY[:65536])
    response = Retryd(Upstream(then(whole[:-1], ending), whole)).fetch()
    assert (response.verdict, response.body) == ((200, 2, None), BODY[:65536])


def test_a_short_cut_response_to_a_post_is_a_502_in_doubt():
    response = Retryd(Upstream(cut(OK, 1), OK)).fetch("POST", body=b"pay")
    assert (response.verdict, response["Retryd-In-Doubt"]) == ((502, 1, "not-idempotent"), "true")


def test_a_cut_response_that_said_not_to_retry_is_obeyed():
    refusal = reply(500, {"X-Should-Retry": "false"}, b"no use")
    assert Retryd(Upstream(cut(refusal, 1), OK)).fetch().verdict == (502, 1, "told-not-to")


def test_holding_ends_after_a_second():
    gate = Gate()
    client = Retryd(Upstream(then(OK[:-1], gate, OK[-1:]))).connect().send(request())
    assert (client.read_head().status, client.read(1)) == (200, b"o")
    gate.open()
    assert client.read(1) == b"k"


def test_a_cut_after_holding_has_ended_aborts():
    gate = Gate()
    upstream = Upstream(then(OK[:-1], gate, close), OK)
    client = Retryd(upstream).connect().send(request())
    response = client.read_head()
    gate.open()
    assert not client.read_body(response).complete
    assert len(upstream.requests) == 1


def test_hold_response_sets_what_is_short():
    upstream = Upstream(cut(reply(200, body=BODY), 1), reply(200, body=BODY))
    response = Retryd(upstream, retry={"hold_response": "1MiB"}).fetch()
    assert (response.verdict, response.body) == ((200, 2, None), BODY)


def test_a_long_response_is_resumed_where_it_was_cut():
    upstream = Upstream(cut(reply(200, ETAG, BODY), 100_000), rest())
    response = Retryd(upstream).fetch(headers={"Accept": "*/*"})
    assert (response.status, response.complete, response.body) == (200, True, BODY)
    again = upstream.requests[1]
    assert again["Range"].startswith("bytes=200000-")
    assert (again["If-Range"], again["Retryd-Retry"], again["Accept"]) == ('"v1"', "1", "*/*")


def test_a_download_survives_several_cuts_and_a_failed_resume():
    cuts = [rest(missing=missing) for missing in (200_000, 200_000, 1)]
    upstream = Upstream(cut(reply(200, ETAG, BODY), len(BODY)), BUSY, *cuts, rest())
    client = Retryd(upstream, retry={"hold_head": 0}).connect()
    assert client.fetch().body == BODY
    upstream.play(OK)
    assert client.fetch().body == b"ok"


def test_a_download_that_stalls_is_resumed():
    upstream = Upstream(then(reply(200, ETAG, BODY)[:-5], stall), rest())
    assert Retryd(upstream, timeouts={"idle": "1s"}).fetch().body == BODY


@pytest.mark.parametrize(
    "limit", [{"retry": {"max_retries": 1}}, {"budget": {"burst": 1, "min_per_second": 0}}]
)
def test_a_resume_is_a_retry(limit):
    upstream = Upstream(cut(reply(200, ETAG, BODY), 9), rest(missing=1), rest())
    assert_aborted(Retryd(upstream, **limit))
    assert len(upstream.requests) == 2


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(rest(etag='"v2"'), id="changed-etag"),
        pytest.param(rest(etag='W/"v1"'), id="weakened-etag"),
        pytest.param(rest(etag=None), id="no-etag"),
        pytest.param(rest(shift=1), id="late-offset"),
        pytest.param(rest(shift=-1), id="early-offset"),
        pytest.param(rest(total=len(BODY) + 1), id="other-total"),
        pytest.param(rest(total="*"), id="unknown-total"),
        pytest.param(reply(206, ETAG, BODY[-1000:]), id="no-content-range"),
        pytest.param(reply(200, ETAG, BODY), id="range-ignored"),
        pytest.param(reply(416), id="range-refused"),
    ],
)
def test_only_the_true_rest_continues_a_download(answer):
    upstream = Upstream(cut(reply(200, ETAG, BODY), 1000), answer)
    assert_aborted(Retryd(upstream))
    assert upstream.requests[1]["Range"]


@pytest.mark.parametrize(
    "method, first, retry",
    [
        pytest.param("GET", reply(200, {"ETag": 'W/"v1"'}, BODY), {}, id="weak-etag"),
        pytest.param("GET", reply(200, {}, BODY), {}, id="no-etag"),
        pytest.param("PUT", reply(200, ETAG, BODY), {}, id="not-a-get"),
        pytest.param("GET", reply(200, ETAG, BODY), {"resume": False}, id="turned-off"),
        pytest.param(
            "GET",
            head("HTTP/1.1 200 OK", ETAG | {"Transfer-Encoding": "chunked"}) + chunk(BODY),
            {},
            id="no-length",
        ),
    ],
)
def test_any_other_cut_aborts(method, first, retry):
    upstream = Upstream(cut(first, 1000), rest())
    assert_aborted(Retryd(upstream, retry=retry), method)
    assert len(upstream.requests) == 1


def test_a_reset_inside_a_body_that_ends_at_close_is_a_cut():
    gate = Gate()
    upstream = Upstream(then(head("HTTP/1.1 200 OK") + b"part", gate, reset))
    client = Retryd(upstream).connect().send(request())
    response = client.read_head()
    gate.open()
    assert not client.read_body(response).complete


def test_an_http_1_0_client_sees_a_cut_as_a_reset():
    gate = Gate()
    start = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + chunk(b"part")
    client = Retryd(Upstream(then(start, gate, close))).connect().send(head("GET / HTTP/1.0"))
    response = client.read_head()
    gate.open()
    assert not client.read_body(response).complete
