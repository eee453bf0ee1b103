"""Which requests go into the outbox, what is stored of them, and what their clients are told."""

import contextlib
import random

import pytest
from harness import OK, Upstream, chunk, connect, head, in_parallel, request, wait_until
from harness.h2_peer import H2Client
from harness.https import Interceptor
from harness.lifetime import temporary_directory
from harness.store import ASYNC, Durable, Receiver, with_outbox

CHUNKED = {"Transfer-Encoding": "chunked"}
ALWAYS = {"outbox": {"mode": "always", "base": "20ms", "max": "100ms"}}
KEY = {"Idempotency-Key": "k1"}


def delivered(receiver, response):
    """The request that this 202 led to."""
    assert response.status == 202, response
    receiver.wait_for_keys([response["Retryd-Delivery"]])
    return next(r for r in receiver.taken if r["Idempotency-Key"] == response["Retryd-Delivery"])


def assert_nothing_was_stored(proxy, receiver):
    receiver.wait_for_keys([proxy.submit("/last")])
    assert [sent.target for sent in receiver.requests] == ["/last"]
    assert proxy.metric("retryd_outbox_accepted_total") == 1


def test_only_the_preference_for_it_sends_a_request_there():
    receiver = Receiver()
    proxy = with_outbox(receiver, {"mode": "on-request"})
    for value in ("return=minimal", 'note="a, respond-async"', "respond-async-later"):
        response = proxy.fetch("POST", "/", {"Prefer": value})
        assert (response.status, response["Preference-Applied"]) == (200, None)
        assert receiver.taken[-1]["Prefer"] == value
    for values, left in [
        (["respond-async"], None),
        (["Respond-Async; why=1"], None),
        (['note="a,b", respond-async , wait=10'], 'note="a,b", wait=10'),
        (["return=minimal", "respond-async"], "return=minimal"),
    ]:
        response = proxy.fetch("POST", "/", [("Prefer", value) for value in values])
        assert response["Preference-Applied"] == "respond-async"
        assert response["Retryd-Request-Id"] and response.body == b""
        assert delivered(receiver, response)["Prefer"] == left


def test_a_route_decides_for_itself():
    receiver = Receiver()
    routes = [{"path_prefix": "/live", "outbox": {"mode": "off"}}]
    proxy = with_outbox(receiver, app={"routes": routes})
    assert proxy.fetch("POST", "/live", ASYNC).status == 200
    assert receiver.taken[0]["Prefer"] == "respond-async"
    assert delivered(receiver, proxy.fetch("DELETE", "/later")).method == "DELETE"


def test_tunnels_and_upgrades_stay_live():
    upgrade = {"Connection": "upgrade", "Upgrade": "echo"}
    upstream = Upstream(head("HTTP/1.1 101 Switching", upgrade), OK)
    proxy = with_outbox(upstream, defaults=ALWAYS)
    assert proxy.connect().fetch("GET", "/", {**upgrade, **ASYNC}).status == 101
    client = connect(proxy.forward_port)
    assert client.fetch("CONNECT", upstream.authority, ASYNC).status == 200
    assert client.fetch().body == b"ok"


def test_what_concerned_only_this_exchange_is_not_stored():
    receiver = Receiver()
    proxy = with_outbox(receiver)
    spent = {"Retryd-Order": "a", "Retryd-Timeout-Ms": 1, "Expect": "100-continue", "Hop": 1}
    fields = {**spent, "Connection": "Hop", "Via": "1.1 earlier", "X-Event": "paid"}
    fields["Idempotency-Key"] = ""
    sent = delivered(receiver, proxy.fetch("POST", "/a%2Fb?c=1", fields, b"event"))
    assert (sent.target, sent["X-Event"], sent.body) == ("/a%2Fb?c=1", "paid", b"event")
    assert [name for name in spent if sent[name]] == []
    assert sent["Via"].startswith("1.1 earlier, 1.1 retryd-")


def test_it_invites_the_body_and_keeps_the_connection():
    receiver = Receiver()
    client = with_outbox(receiver).connect()
    client.send(request("POST", "/", {"Expect": "100-continue", **CHUNKED}))
    assert client.read_head().status == 100
    client.send(chunk(b"ev") + chunk(b"ent") + chunk(b"") + request("POST", "/", body=b"next"))
    sent = delivered(receiver, client.read_response())
    assert (sent.body, sent["Content-Length"]) == (b"event", "5")
    assert delivered(receiver, client.read_response()).body == b"next"


@pytest.mark.parametrize("process", [{}, {"replay_memory": "0B"}, {"replay_disk": "0B"}])
def test_large_bodies_arrive_whole_wherever_they_were_kept(process):
    receiver = Receiver()
    proxy = with_outbox(receiver, process=process)
    bodies = [random.Random(size).randbytes(size) for size in (1, 70_000, 1_500_000, 2_000_000)]
    responses = in_parallel(4, lambda i: proxy.fetch("PUT", "/", body=bodies[i]))
    assert [delivered(receiver, response).body for response in responses] == bodies
    proxy.wait_for_metric("retryd_replay_memory_bytes", 0)


def test_http2_streams_are_accepted_side_by_side():
    receiver, body = Receiver(), random.Random(2).randbytes(300_000)
    client = H2Client(with_outbox(receiver).port)
    slow = client.request("POST", "/slow", [("expect", "100-continue")], None)
    assert delivered(receiver, client.fetch("POST", "/quick", body=body)).body == body
    assert [interim[":status"] for interim in slow.interim] == ["100"]
    assert delivered(receiver, slow.send(b"late", end=True).wait()).body == b"late"


def test_a_body_past_max_body_is_refused_before_it_is_invited():
    receiver = Receiver()
    proxy = with_outbox(receiver, retry={"max_body": "1KiB"})
    fields = {"Content-Length": 1025, "Expect": "100-continue"}
    response = proxy.fetch("POST", "/", fields)
    assert (response.status, response.interim, response["Connection"]) == (413, [], "close")
    assert "retry.max_body" in response.json()["detail"]
    client = proxy.connect().send(request("POST", "/", CHUNKED) + chunk(bytes(1024)) + chunk(b"1"))
    assert client.read_response().status == 413
    assert_nothing_was_stored(proxy, receiver)
    client = proxy.connect().send(request("POST", "/", CHUNKED) + chunk(bytes(1024)) + chunk(b""))
    assert delivered(receiver, client.read_response()).body == bytes(1024)


def test_a_body_with_nowhere_to_be_kept_gets_503():
    receiver = Receiver()
    proxy = with_outbox(receiver, process={"replay_memory": "1KiB", "replay_disk": "0B"})
    response = proxy.fetch("POST", "/", body=bytes(2000))
    assert (response.verdict, response["Retry-After"]) == ((503, 0, "overloaded"), "1")
    assert_nothing_was_stored(proxy, receiver)


def test_a_body_that_does_not_end_is_not_stored():
    receiver = Receiver()
    routes = [{"path_prefix": "/stalls", "timeouts": {"idle": "100ms"}}]
    proxy = with_outbox(receiver, app={"routes": routes})
    leaving = proxy.connect().send(request("POST", "/leaves", body=b"event")[:-1])
    proxy.wait_for_metric("retryd_replay_memory_bytes", 4)
    leaving.reset()
    for start, status in [
        (request("POST", "/stalls", body=b"event")[:-1], 408),
        (request("POST", "/", CHUNKED) + chunk(b"a") + b"nonsense\r\n", 400),
        (request("POST", "/", {"Transfer-Encoding": "gzip, chunked"}) + chunk(b""), 400),
    ]:
        assert proxy.connect().send(start).read_response().status == status
    proxy.wait_for_metric("retryd_replay_memory_bytes", 0)
    assert_nothing_was_stored(proxy, receiver)


def test_a_stop_frees_a_body_that_is_still_coming():
    proxy = with_outbox(Receiver(), process={"drain_timeout": "0"})
    client = proxy.connect().send(request("POST", "/", body=b"event")[:-1])
    proxy.wait_for_metric("retryd_replay_memory_bytes", 4)
    proxy.stop()
    assert client.read_to_end() == b""


def test_a_key_names_one_delivery_by_either_listener():
    receiver = Receiver()
    proxy = with_outbox(receiver.url + "/api")
    first = proxy.submit("/a", KEY)
    assert proxy.submit("/a", {"Idempotency-Key": '"k1"'}) == first
    assert proxy.submit(receiver.url + "/api/a", KEY) == first
    assert proxy.fetch("POST", "/a", KEY, b"other").status == 422
    assert proxy.fetch("PUT", "/a", KEY, b"event").status == 422
    assert proxy.fetch("POST", "/a", [*KEY.items(), ("Idempotency-Key", "k2")]).status == 400
    others = [proxy.submit("/a?b", KEY), proxy.submit("/a", {**KEY, "X-Api-Key": "bob"})]
    assert len({first, *others}) == 3
    assert sorted(sent.target for sent in receiver.wait_for_tries(3)) == [
        "/api/a",
        "/api/a",
        "/api/a?b",
    ]


def test_an_unlisted_host_takes_the_defaults():
    receiver = Receiver()
    proxy = Durable(defaults=ALWAYS)
    sent = delivered(receiver, proxy.fetch("POST", receiver.url + "/hook?a", body=b"event"))
    assert (sent.target, sent["Host"], sent.body) == ("/hook?a", receiver.authority, b"event")


@pytest.mark.parametrize("forward", [{"deny": ["127.0.0.0/8"]}, {"unlisted": "deny"}])
def test_a_host_that_is_denied_is_refused_at_once(forward):
    proxy = Durable(defaults=ALWAYS, forward=forward)
    assert proxy.fetch("POST", Receiver().url + "/hook").status == 403
    assert proxy.metric("retryd_outbox_accepted_total") == 0


def test_a_request_inside_an_intercepted_tunnel_keeps_its_target_and_host():
    store = {"path": str(temporary_directory() / "store.db")}
    proxy = Interceptor(store=store, defaults=ALWAYS)
    upstream = proxy.upstream(OK)
    response = proxy.open(upstream).fetch("POST", "/hook", {"Host": "signed.test"}, b"event")
    assert response.status == 202
    [sent] = upstream.wait_for_requests(1)
    assert (sent.target, sent["Host"], sent.body) == ("/hook", "signed.test", b"event")


def test_a_backlog_outlasts_its_upstream_and_follows_it_to_a_new_url():
    away, receiver = Receiver(listening=False), Receiver()
    proxy = with_outbox(away, retry={"restart_grace": "0"})
    kept = proxy.submit()
    listeners = proxy.config["listeners"]
    assert proxy.reload(listeners=listeners[:1], upstreams=None)
    proxy.restart()
    away.start()
    assert proxy.reload(listeners=listeners, app={"url": receiver.url})
    receiver.wait_for_keys([kept])
    assert away.requests == []


def test_a_client_that_leaves_after_its_body_is_still_delivered():
    receiver = Receiver()
    proxy = with_outbox(receiver)
    with contextlib.closing(proxy.connect()) as client:
        client.send(request("POST", "/", body=b"event"))
    assert wait_until(lambda: receiver.taken, "the delivery")[0].body == b"event"
