"""What a try sends, and what its answer does to the delivery."""

import base64
import hmac
import random
import signal
import time

import pytest
from faults.allocations import FailingAllocator
from harness import BUSY, OK, Gate, Upstream, close, early, head, in_parallel, reply, stall, then
from harness import wait_until
from harness.store import Durable, Receiver, with_outbox
from harness.tls import Authority, TlsUpstream

KEY = {"Idempotency-Key": "k1"}
HELD = {"base": "1h", "max": "1h"}


def secret(key: bytes) -> str:
    return "whsec_" + base64.b64encode(key).decode()


def signature(key: bytes, id_: str, timestamp: str, body: bytes) -> str:
    signed = f"{id_}.{timestamp}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


@pytest.mark.parametrize("size", [0, 1, 65535, 65536, 65537, 131072, 3_000_001])
def test_each_try_sends_the_whole_request_signed_with_each_secret(size):
    keys, body = [b"\0" + random.randbytes(n) for n in (23, 24, 31)], random.randbytes(size)
    upstream = Upstream(BUSY, OK)
    proxy = with_outbox(upstream, {"secret": [secret(key) for key in keys]})
    fields = [("X-Event", "a: b"), ("X-Event", ""), ("Webhook-Signature", "v1,forged")]
    delivery = proxy.submit("/a%2Fb?c=1", fields, body)
    proxy.wait_for_state("delivered", delivery)
    assert len(upstream.requests) == 2
    for sent in upstream.requests:
        assert (sent.method, sent.target, sent.body == body) == ("POST", "/a%2Fb?c=1", True)
        assert [value for name, value in sent.headers if name == "X-Event"] == ["a: b", ""]
        assert sent["Idempotency-Key"] == sent["webhook-id"] == delivery
        timestamp = sent["webhook-timestamp"]
        assert abs(int(timestamp) - time.time()) < 120
        assert sent["webhook-signature"].split(" ") == [
            signature(key, delivery, timestamp, body) for key in keys
        ]


def test_a_try_takes_the_present_url_secret_and_headers():
    old, new, key = Receiver(lambda _: BUSY), Receiver(), random.randbytes(32)
    proxy = with_outbox(old.url + "/v1", app={"headers": {"Authorization": "Bearer old-token"}})
    delivery = proxy.submit("/hook", KEY)
    first = old.wait_for_tries(1)[0]
    assert (first.target, first["webhook-id"]) == ("/v1/hook", None)
    assert proxy.listed()[delivery]["url"] == old.url + "/v1/hook"
    changes = {"headers": {"Authorization": "new"}, "outbox": {"secret": secret(key)}}
    assert proxy.reload(app={"url": new.url + "/v2", **changes})
    sent = new.wait_for_tries(1)[0]
    assert (sent.target, sent["Authorization"], sent["Idempotency-Key"]) == (
        "/v2/hook",
        "new",
        "k1",
    )
    assert sent["webhook-signature"] == signature(
        key, delivery, sent["webhook-timestamp"], b"event"
    )
    proxy.stop()
    assert b"old-token" not in proxy.store_path.read_bytes()


def test_the_first_answer_ends_repeats_or_fails_a_delivery():
    again = {str(status): reply(status) for status in (408, 409, 429, 500, 501, 418)}
    again |= {"nonsense": b"nonsense\r\n\r\n", "403": reply(403, {"Retry-After-Ms": "1"})}
    failed = {str(status): reply(status, {"Location": "/moved"}) for status in (307, 400, 404)}
    firsts = {"204": reply(204), **again, **failed}
    receiver = Receiver(lambda request: firsts.pop(request.target[1:], OK))
    proxy = with_outbox(receiver, retry={"rules": [{"status": 418, "then": "retry"}]})
    ids = {name: proxy.submit(f"/{name}") for name in list(firsts)}
    proxy.wait_for_state("delivered", *(ids[name] for name in ["204", *again]))
    proxy.wait_for_state("failed", *(ids[name] for name in failed))
    rows = proxy.listed()
    assert {name: rows[ids[name]]["tries"] for name in ids} == {
        name: 2 if name in again else 1 for name in ids
    }
    assert [rows[ids[name]]["last_status"] for name in failed] == [307, 400, 404]
    assert len(receiver.tries) == len(ids) + len(again)
    assert len(proxy.wait_for_log("delivery failed", 3)) == 3


@pytest.mark.parametrize("step", [close, reply(408)], ids=["hang-up", "408"])
def test_a_try_on_a_kept_connection_is_one_attempt_too(step):
    upstream = Upstream(OK, step, OK)
    proxy = with_outbox(upstream, HELD)
    proxy.wait_for_state("delivered", proxy.submit())
    delivery = proxy.submit()
    wait_until(lambda: proxy.listed()[delivery]["tries"], "the try")
    assert (list(proxy.listed("pending")), len(upstream.requests)) == ([delivery], 2)


def test_a_named_wait_outlasts_max_a_restart_and_the_endpoints_recovery():
    firsts = {b"soon": {"Retry-After-Ms": "700"}, b"late": {"Retry-After": "86400"}}
    times: list[float] = []

    def answer(request):
        times.extend([time.monotonic()] if request.body == b"soon" else [])
        return reply(503, firsts.pop(request.body)) if request.body in firsts else OK

    receiver = Receiver(answer)
    proxy = with_outbox(receiver)
    late, soon = proxy.submit(body=b"late"), proxy.submit(body=b"soon")
    proxy.wait_for_state("delivered", soon)
    assert times[1] - times[0] >= 0.7
    wait_until(lambda: proxy.listed()[late]["tries"] == 1, "the try to be recorded")
    proxy.restart()
    proxy.wait_for_state("delivered", proxy.submit())
    assert [sent.body for sent in receiver.tries].count(b"late") == 1
    proxy.outbox("retry", late)
    proxy.wait_for_state("delivered", late)


def test_a_bad_certificate_is_tried_again_under_the_present_tls():
    authority = Authority()
    upstream = TlsUpstream(OK, certificate=authority.issue("127.0.0.1"))
    proxy = with_outbox(upstream)
    delivery = proxy.submit()
    wait_until(lambda: proxy.listed()[delivery]["tries"] >= 2, "two tries")
    assert not upstream.requests
    assert proxy.reload(app={"tls": authority.settings})
    proxy.wait_for_state("delivered", delivery)


def test_the_deny_list_applies_at_each_try_to_an_unlisted_host():
    receiver = Receiver(listening=False)
    outbox = {"mode": "always", "base": "20ms", "max": "50ms"}
    proxy = Durable(defaults={"outbox": outbox})
    delivery = proxy.submit(receiver.url + "/hook?a=1")
    with proxy.down():
        proxy.configure(forward={"deny": ["127.0.0.0/8"]})
        receiver.start()
    proxy.wait_for_log("try failed", 2)
    assert receiver.connections == 0
    assert proxy.reload(forward={"deny": None})
    receiver.wait_for_keys([delivery])
    assert (receiver.tries[0].target, receiver.tries[0]["Host"]) == (
        "/hook?a=1",
        receiver.authority,
    )


def test_one_key_is_one_delivery_until_keep_has_passed():
    receiver = Receiver()
    proxy = with_outbox(
        receiver, app={"routes": [{"path_prefix": "/brief", "outbox": {"keep": "0"}}]}
    )
    first, *others = in_parallel(6, lambda _: proxy.submit("/hook", KEY))
    assert others == [first] * 5
    proxy.wait_for_state("delivered", first)
    proxy.restart()
    assert proxy.submit("/hook", KEY) == first
    assert proxy.fetch("POST", "/hook", KEY, b"another").status == 422
    brief = proxy.submit("/brief", KEY)
    wait_until(lambda: proxy.submit("/brief", KEY) != brief, "the key to be free")
    proxy.submit("/brief")
    wait_until(lambda: not proxy.listed("pending"), "the others to be delivered")
    assert list(proxy.listed()) == list(proxy.listed("delivered")) == [first]
    assert [sent.target for sent in receiver.tries] == ["/hook"] + ["/brief"] * 3


def test_a_try_cut_by_a_crash_is_due_at_the_start():
    upstream = Upstream(*[stall] * 4, OK)
    proxy = with_outbox(upstream, HELD)
    ids = [proxy.submit() for _ in range(6)]
    upstream.wait_for_requests(4)
    proxy.restart()
    proxy.wait_for_state("delivered", *ids)


def test_a_stop_waits_for_a_try_and_records_it():
    gate = Gate()
    upstream = Upstream(then(gate, OK), OK)
    proxy = with_outbox(upstream, HELD, process={"drain_timeout": "20s"})
    delivery = proxy.submit()
    upstream.wait_for_requests(1)
    proxy.process.terminate()
    proxy.wait_for_log("stopping|draining")
    gate.open()
    assert proxy.wait_for_exit() == 0
    proxy.start()
    proxy.wait_for_state("delivered", delivery)
    assert len(upstream.requests) == 1


def test_a_try_that_a_stop_cuts_is_made_again():
    upstream = Upstream(stall, OK)
    proxy = with_outbox(upstream, HELD, process={"drain_timeout": "10ms"})
    delivery = proxy.submit()
    upstream.wait_for_requests(1)
    proxy.restart(signal.SIGTERM)
    proxy.wait_for_state("delivered", delivery)


def test_a_backlog_drains_with_mode_off_and_is_kept_without_its_upstream():
    receiver = Receiver(listening=False)
    proxy = with_outbox(receiver)
    delivery = proxy.submit()
    listeners, app = proxy.config["listeners"], proxy.config["upstreams"]["app"]
    with proxy.down():
        proxy.configure(listeners=listeners[:1], upstreams=None)
        receiver.start()
    wait_until(lambda: "unrouted" in proxy.outbox("endpoints"), "the endpoint to be set aside")
    assert list(proxy.listed("pending")) == [delivery] and not receiver.tries
    assert proxy.reload(listeners=listeners, app={**app, "outbox": {"mode": "off"}})
    receiver.wait_for_keys([delivery])


def test_an_early_2xx_does_not_cut_the_body_short():
    body, read = random.randbytes(8_000_000), []

    def read_late(connection, request):
        connection.read_body(request)
        read.append(request.body)

    proxy = with_outbox(Upstream(early(OK, read_late)))
    proxy.wait_for_state("delivered", proxy.submit(body=body))
    assert wait_until(lambda: read, "the body") == [body]


@pytest.mark.parametrize("rest", [then(bytes(1_000_000)), stall, close])
@pytest.mark.parametrize("length", [10, 9_000_000])
def test_the_head_of_a_2xx_is_enough(rest, length):
    upstream = Upstream(then(head("HTTP/1.1 200 OK", {"Content-Length": length}), rest))
    proxy = with_outbox(upstream)
    proxy.wait_for_state("delivered", proxy.submit())
    assert len(upstream.requests) == 1


def test_no_failed_allocation_loses_or_spoils_a_delivery():
    allocator, key, body = FailingAllocator(), random.randbytes(24), random.randbytes(70_000)
    receiver = Receiver()
    proxy = with_outbox(receiver, {"secret": secret(key)}, env=allocator.env)
    proxy.wait_for_state("delivered", proxy.submit(body=body))
    for turn in allocator.turns():
        client = proxy.connect()
        assert client.fetch("POST", "/warm", body=body).status == 202
        allocator.arm(turn)
        try:
            delivery = client.fetch("POST", "/hook", {"Retryd-Order": "a"}, body)["Retryd-Delivery"]
        except ConnectionError:
            delivery = None
        receiver.wait_for_keys([delivery] if delivery else [])
        allocator.disarm()
        client.close()
    proxy.wait_for_metric("retryd_outbox_pending", 0)
    for sent in receiver.taken:
        expected = signature(key, sent["webhook-id"], sent["webhook-timestamp"], body)
        assert (sent.body == body, sent["webhook-signature"]) == (True, expected)
