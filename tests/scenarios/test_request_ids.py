"""Every response has an id, and so has each log line about its request."""

import json
import re

import pytest
from harness import BUSY, OK, Retryd, Upstream, close, connect, head, reply, reserve_port, then
from harness.command import complete, under_exec
from harness.h2_grpc import GrpcUpstream, channel_to, metadata_of
from harness.h2_peer import H2Client
from harness.https import Interceptor
from harness.store import enforcing, with_outbox

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-00"}
ONE_RETRY = {"max_retries": 1, "restart_grace": 0}


def id_of(response):
    [value] = response.values("Retryd-Request-Id")
    assert re.fullmatch(r"[0-9a-f]{16}", value) and int(value, 16)
    return value


def logging(upstream, access=False, **config):
    return Retryd(upstream, log={"format": "json", "access": access}, **config)


def lines_with_ids(proxy):
    proxy.stop()
    return [line for line in map(json.loads, proxy.log.splitlines()) if "id" in line]


def test_no_two_requests_share_an_id():
    proxy = Retryd(Upstream(OK))
    client, streams = proxy.connect(), H2Client(proxy.port)
    responses = [each.fetch() for _ in range(50) for each in (client, streams)]
    assert len({id_of(response) for response in responses}) == 100


def test_an_upstream_that_is_another_retryd_has_its_id_replaced():
    hints = head("HTTP/1.1 103 Early Hints", {"Retryd-Request-Id": "inner"})
    proxy = logging(Upstream(hints + reply(200, {"retryd-request-id": "inner"})), access=True)
    response = proxy.fetch(headers={"Retryd-Request-Id": "the client's"})
    assert response.interim[0]["Retryd-Request-Id"] is None
    assert [line["id"] for line in lines_with_ids(proxy)] == [id_of(response)]


@pytest.mark.parametrize(
    "sent, status",
    [
        (b"nonsense\r\n\r\n", 400),
        (head("GET / HTTP/1.1", {"Host": "a", "Big": "x" * 2000}), 431),
        (head("GET http://unlisted.test/ HTTP/1.1", {"Host": "unlisted.test"}), 403),
        (head("CONNECT unlisted.test:443 HTTP/1.1", {"Host": "unlisted.test:443"}), 403),
    ],
)
def test_a_refusal_has_the_id_of_its_log_line(sent, status):
    proxy = logging(None, forward={"unlisted": "deny"}, process={"max_head": "1KiB"})
    response = connect(proxy.forward_port).send(sent).read_response()
    assert response.status == status
    assert [(line["event"], line["id"]) for line in lines_with_ids(proxy)] == [
        ("refused", id_of(response))
    ]


def test_an_error_of_retryds_own_has_the_id_of_its_log_lines():
    proxy = logging(f"http://127.0.0.1:{reserve_port()}", retry=ONE_RETRY)
    response = proxy.fetch()
    assert response.status == 502
    assert [(line["event"], line["id"]) for line in lines_with_ids(proxy)] == [
        (event, id_of(response)) for event in ("retry", "stop")
    ]


def test_tunnels_and_retryds_own_answers_have_ids():
    upgrade = {"Connection": "upgrade", "Upgrade": "echo"}
    upstream = Upstream(head("HTTP/1.1 101 Switching", upgrade))
    proxy, interceptor = Retryd(upstream), Interceptor()
    responses = [
        proxy.connect().fetch(headers=upgrade),
        proxy.fetch("OPTIONS", "*", {"Max-Forwards": 0}),
        connect(proxy.forward_port).fetch("CONNECT", upstream.authority),
        connect(interceptor.forward_port).fetch("CONNECT", upstream.authority),
        interceptor.open(interceptor.upstream(OK)).fetch(),
    ]
    assert [response.status for response in responses] == [101, 200, 200, 200, 200]
    assert len({id_of(response) for response in responses}) == 5


@pytest.mark.parametrize("reachable", [True, False])
def test_a_grpc_call_gets_it_as_metadata(reachable):
    upstream = GrpcUpstream(Call=lambda requests, _: requests)
    url = upstream.url if reachable else f"http://127.0.0.1:{reserve_port()}"
    proxy = logging(url, access=True, retry=ONE_RETRY)
    call = channel_to(proxy.port).unary_unary("/test/Call").future(b"hi")
    assert (call.exception() is None) == reachable
    assert {line["id"] for line in lines_with_ids(proxy)} == {
        metadata_of(call)["retryd-request-id"]
    }


@pytest.mark.parametrize("access", [True, False])
def test_each_line_names_the_request_and_has_its_path_only_under_access(access):
    backup = Upstream(then(reply(200, body=bytes(300_000))[:-1], close))
    proxy = logging(
        Upstream(OK, close, BUSY),
        access,
        app={"fallback": "backup"},
        upstreams={"backup": {"url": backup.url}},
        retry=ONE_RETRY,
    )
    client = proxy.connect()
    first = id_of(client.fetch())
    client.send(head("GET /hook/private?q=SECRET HTTP/1.1", {"Host": "a", **TRACEPARENT}))
    client.read_to_end()
    lines = [line for line in lines_with_ids(proxy) if line["id"] != first]
    events = ["resend", "retry", "stop", "fallback", "cut"] + ["access"] * access
    assert [line["event"] for line in lines] == events
    path = "/hook/private" if access else None
    assert {(line["id"], line["trace"], line.get("path")) for line in lines} == {
        (lines[0]["id"], TRACE, path)
    }
    assert "SECRET" not in proxy.log and ("private" in proxy.log) == access


def test_a_202_has_the_id_of_the_line_that_names_its_delivery():
    proxy = with_outbox(Upstream(OK), log={"format": "json", "access": True})
    response = proxy.fetch("POST", headers={"Prefer": "respond-async"}, body=b"event")
    [line] = [line for line in lines_with_ids(proxy) if line.get("status") == 202]
    assert (line["id"], line["delivery"]) == (id_of(response), response["Retryd-Delivery"])


def test_a_replay_has_an_id_of_its_own():
    proxy = enforcing(Upstream(OK), log={"format": "json", "access": True})
    bodies = b"pay", b"pay", b"other"
    responses = [proxy.fetch("POST", "/", {"Idempotency-Key": "k"}, body) for body in bodies]
    lines = {line["id"]: line for line in lines_with_ids(proxy) if line["event"] == "access"}
    told = [lines[id_of(response)] for response in responses]
    assert [(line["status"], line.get("replayed")) for line in told] == [
        (200, None),
        (200, "true"),
        (422, None),
    ]


def test_a_traceparent_that_is_not_valid_is_passed_on_but_not_logged():
    upstream = Upstream(OK)
    proxy = logging(upstream, access=True)
    proxy.fetch(headers={"traceparent": f"00-{TRACE}-{'0' * 16}-01"})
    assert upstream.requests[0]["traceparent"] == f"00-{TRACE}-{'0' * 16}-01"
    assert ["trace" in line for line in lines_with_ids(proxy)] == [False]


def test_exec_prints_only_the_host_whatever_its_file_says():
    upstream = Upstream(BUSY, OK)
    config = Retryd(log={"access": True}, admin=None, running=False).config_path
    result = complete(under_exec("curl", "-qfsS", f"{upstream.url}/private", flags=["-c", config]))
    assert upstream.authority in result.stderr and "private" not in result.stderr


def test_a_deadline_in_the_wait_for_a_restart_is_logged_with_the_refusal():
    proxy = logging(f"http://127.0.0.1:{reserve_port()}", retry={"restart_grace": "60s"})
    response = proxy.fetch(headers={"Retryd-Timeout-Ms": "1000"})
    [line] = lines_with_ids(proxy)
    assert (response.status, line["id"], line["reason"]) == (504, id_of(response), "deadline")
    assert line["cause"] == "the connection was refused"
