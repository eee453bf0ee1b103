"""The order and pace of tries: lanes, probes, disabling, giving up, and clocks that jump."""

import signal
import threading
import time

import pytest
from faults.clock import ShiftedClock
from harness import BUSY, OK, PATIENCE, Gate, reply, run, stall, then, wait_until
from harness.store import ASYNC, Durable, Receiver, with_outbox

ORDER = {"Retryd-Order": "account-7"}
YEAR = 365 * 86400


def bodies(receiver: Receiver) -> list[bytes]:
    return [sent.body for sent in receiver.tries]


def tries_of(proxy: Durable) -> dict[str, int]:
    return {delivery: row["tries"] for delivery, row in proxy.listed().items()}


def wait_for_endpoint(proxy: Durable, state: str) -> None:
    wait_until(lambda: state in proxy.outbox("endpoints").split(), f"an endpoint to be {state}")


def test_a_lane_goes_one_at_a_time_and_a_failure_lets_the_next_go():
    gate = Gate()
    firsts = {b"0": then(gate, BUSY), b"2": BUSY, b"3": reply(400)}
    receiver = Receiver(lambda request: firsts.pop(request.body, OK))
    proxy = with_outbox(receiver)
    ids = [proxy.submit(f"/hook?n={n}", ORDER, b"%d" % n) for n in range(6)]
    others = [
        proxy.submit("/hook", {"Retryd-Order": "account-8"}, b"other"),
        proxy.submit("/elsewhere", ORDER, b"other"),
        proxy.submit("/hook", (), b"other"),
    ]
    receiver.wait_for_keys(others)
    gate.open()
    proxy.wait_for_state("delivered", ids[-1])
    proxy.outbox("retry", ids[3])
    proxy.wait_for_state("delivered", ids[3])
    assert b"".join(body for body in bodies(receiver) if body != b"other") == b"001223453"


def test_dropping_the_head_of_a_lane_cuts_its_try_and_lets_the_next_go():
    receiver = Receiver(lambda request: stall if request.body == b"0" else OK)
    proxy = with_outbox(receiver)
    ids = [proxy.submit("/hook", ORDER, b"%d" % n) for n in range(4)]
    receiver.wait_for_tries(1)
    proxy.outbox("drop", ids[1])
    proxy.outbox("retry", ids[3])
    proxy.outbox("drop", ids[0])
    proxy.wait_for_state("delivered", *ids[2:])
    assert bodies(receiver) == [b"0", b"2", b"3"]
    wait_until(lambda: receiver.open_connections <= 1, "the cut try's connection to close")
    proxy.wait_for_metric("retryd_outbox_pending", 0)


def test_one_that_is_given_up_does_not_take_its_lane_with_it():
    receiver = Receiver(lambda request: BUSY if request.body == b"bad" else OK)
    proxy = with_outbox(receiver, {"give_up_after": "600ms"})
    bad, good = proxy.submit("/hook", ORDER, b"bad"), proxy.submit("/hook", ORDER)
    proxy.wait_for_state("delivered", good)
    assert list(proxy.listed("failed")) == [bad]


def test_an_endpoint_that_is_down_gets_only_probes_and_then_drains_at_once():
    receiver = Receiver(lambda request: BUSY if request.target.startswith("/down") else OK)
    proxy = with_outbox(receiver, {"base": "1h", "max": "1h"})
    backlog = [proxy.submit(f"/down?n={n}") for n in range(150)]
    wait_for_endpoint(proxy, "down")
    proxy.restart(signal.SIGTERM)
    receiver.wait_for_keys([proxy.submit("/up")])
    assert len(receiver.tries) <= 8
    receiver.answer = lambda _: OK
    proxy.outbox("retry", backlog[-1])  # it is the probe that would come in an hour
    receiver.wait_for_keys(backlog)
    assert len(receiver.taken) == 151


def test_probes_take_turns_so_that_bad_requests_hold_up_no_others():
    receiver = Receiver(lambda request: reply(500) if request.body == b"bad" else OK)
    proxy = with_outbox(receiver)
    bad = [proxy.submit(body=b"bad") for _ in range(10)]
    wait_for_endpoint(proxy, "down")
    receiver.wait_for_keys([proxy.submit() for _ in range(10)])
    wait_until(lambda: set(bad) <= {sent["Idempotency-Key"] for sent in receiver.tries}, "turns")


def test_tries_that_hang_hold_up_neither_their_endpoint_nor_another():
    receiver = Receiver(lambda request: stall if request.body == b"hangs" else OK)
    options = {"launcher": ["prlimit", "--nofile=512"], "process": {"drain_timeout": "10ms"}}
    proxy = with_outbox(receiver, **options)
    for _ in range(6):
        proxy.submit(body=b"hangs")
    receiver.wait_for_keys([proxy.submit()])
    for n in range(80):
        proxy.submit(f"/{n % 4}", body=b"hangs")
    receiver.wait_for_tries(17)
    receiver.wait_for_keys([proxy.submit("/other") for _ in range(5)])


def test_endpoints_that_hang_in_every_place_make_way():
    receiver = Receiver(lambda request: stall if request.body == b"hangs" else OK)
    options = {"launcher": ["prlimit", "--nofile=256"], "process": {"drain_timeout": "10ms"}}
    proxy = with_outbox(receiver, {"base": "1h", "max": "1h"}, **options)
    for n in range(18):
        proxy.submit(f"/{n}", body=b"hangs")
    receiver.wait_for_keys([proxy.submit()])
    proxy.wait_for_log("every place for a try was taken")


def test_a_backlog_drains_at_a_rising_pace():
    gate, barrier = Gate(), threading.Barrier(8)
    steps = {b"first": then(gate, OK), b"next": then(lambda *_: barrier.wait(PATIENCE), OK)}
    receiver = Receiver(lambda request: steps.get(request.body, OK))
    proxy = with_outbox(receiver, {"base": "1h", "max": "1h"})
    ids = [proxy.submit(body=body) for body in [b"first"] * 4 + [b"next"] * 8]
    receiver.wait_for_keys([proxy.submit("/other")])
    receiver.wait_for_tries(5)
    assert b"next" not in bodies(receiver)
    gate.open()
    proxy.wait_for_state("delivered", *ids)


@pytest.mark.parametrize(
    "answer, outbox", [(reply(410), {}), (BUSY, {"disable_after": "200ms"})], ids=["410", "failing"]
)
def test_a_disabled_endpoint_keeps_its_deliveries_until_it_is_enabled(answer, outbox):
    receiver = Receiver(lambda request: answer if request.target.startswith("/hook") else OK)
    proxy = with_outbox(receiver, outbox)
    ids = [proxy.submit("/hook?first")]
    proxy.wait_for_log("endpoint disabled")
    count = len(receiver.tries)
    proxy.configure(app={"outbox": {"give_up_after": "1ms"}})
    proxy.restart()
    ids.append(proxy.submit("/hook?second"))
    receiver.wait_for_keys([proxy.submit("/other")])
    assert set(ids) <= set(proxy.listed("pending")) and len(receiver.tries) == count + 1
    proxy.wait_for_metric("retryd_outbox_disabled_endpoints", 1)
    receiver.answer = lambda _: OK
    assert proxy.reload(app={"outbox": {"give_up_after": "1h"}})
    proxy.outbox("enable", receiver.url.upper() + "/hook?any")
    proxy.wait_for_state("delivered", *ids)
    proxy.wait_for_metric("retryd_outbox_disabled_endpoints", 0)


def test_a_backlog_expires_on_time_though_no_try_is_due():
    receiver = Receiver(lambda _: reply(503, {"Retry-After": "86400"}))
    proxy = with_outbox(receiver, {"base": "1h", "max": "1h", "give_up_after": "500ms"})
    ids = [proxy.submit() for _ in range(200)] + [proxy.submit("/alone")]
    proxy.wait_for_state("failed", *ids)
    proxy.wait_for_metric("retryd_outbox_pending", 0)
    assert len(receiver.tries) < 100


def test_a_reload_that_lowers_max_shortens_every_backoff_but_no_named_wait():
    named = reply(503, {"Retry-After": "3600"})
    receiver = Receiver(lambda request: named if request.target == "/named" else BUSY)
    proxy = with_outbox(receiver, {"base": "1h", "max": "1h"})
    waiting = proxy.submit("/named")
    ids = [proxy.submit(f"/hook/{n}") for n in range(140)]
    ids += [proxy.submit("/down") for _ in range(8)]
    wait_for_endpoint(proxy, "down")
    wait_until(lambda: all(map(tries_of(proxy).get, [waiting, *ids[:140]])), "the first tries")
    receiver.answer = lambda _: OK
    assert proxy.reload(app={"outbox": {"base": "20ms", "max": "100ms"}})
    proxy.wait_for_state("delivered", *ids)
    assert tries_of(proxy)[waiting] == 1 and waiting not in receiver.keys()


def test_a_reload_that_lowers_give_up_after_applies_to_those_that_wait():
    proxy = with_outbox(Receiver(lambda _: BUSY), {"base": "1h", "max": "1h"})
    delivery = proxy.submit()
    wait_until(lambda: tries_of(proxy)[delivery], "the first try")
    assert proxy.reload(app={"outbox": {"give_up_after": "500ms"}})
    proxy.wait_for_state("failed", delivery)


def test_failing_tries_leave_live_requests_alone():
    receiver = Receiver(lambda request: reply(500) if request["Idempotency-Key"] else OK)
    proxy = with_outbox(receiver, {"mode": "on-request"})
    for n in range(30):
        proxy.submit(f"/hook/{n}", ASYNC)
    receiver.wait_for_tries(90)
    assert [proxy.fetch("POST", "/hook/1").status for _ in range(20)] == [200] * 20


def test_tries_leave_places_for_live_requests():
    gate = Gate()
    receiver = Receiver(lambda request: then(gate, OK) if request["Idempotency-Key"] else OK)
    proxy = with_outbox(receiver, {"mode": "on-request"}, limits={"max_concurrent": 2})
    ids = [proxy.submit("/hook", ASYNC) for _ in range(5)]
    receiver.wait_for_tries(1)
    assert proxy.fetch("POST", "/hook").status == 200
    gate.open()
    proxy.wait_for_state("delivered", *ids)
    assert {row["tries"] for row in proxy.listed().values()} == {1}


def test_tries_wait_for_the_upstreams_breaker():
    receiver, other = Receiver(), Receiver()
    proxy = with_outbox(receiver, defaults={"outbox": {"mode": "always"}})
    assert run("breaker", "app", "open", "--control", proxy.control).returncode == 0
    delivery = proxy.submit()
    proxy.wait_for_state("delivered", proxy.submit(other.url + "/hook"))
    assert (proxy.listed()[delivery]["tries"], receiver.tries) == (0, [])
    assert run("breaker", "app", "auto", "--control", proxy.control).returncode == 0
    receiver.wait_for_keys([delivery])


@pytest.mark.parametrize("seconds", [-YEAR, YEAR], ids=["back", "forward"])
@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_jump_of_the_clock_strands_and_fails_nothing(seconds, stopped):
    clock, receiver = ShiftedClock(), Receiver(lambda _: BUSY)
    proxy = with_outbox(receiver, {"secret": "whsec_" + "A" * 32}, env=clock.env)
    ids = [proxy.submit() for _ in range(10)]
    wait_for_endpoint(proxy, "down")
    if stopped:
        with proxy.down():
            clock.shift(seconds)
            receiver.answer = lambda _: OK
    else:
        clock.shift(seconds)
        receiver.wait_for_tries(len(receiver.tries) + 3)
        receiver.answer = lambda _: OK
    proxy.wait_for_state("delivered", *ids)
    assert abs(int(receiver.taken[-1]["webhook-timestamp"]) - seconds - time.time()) < 120
