"""The ways in which an upstream names a wait, and the hold that a 429 begins."""

import pytest
from harness import BUSY, OK, Retryd, Upstream, reply, request

DATE = {"Date": "Tue, 14 Nov 2023 22:13:20 GMT"}  # 1700000000
ANN, BOB = {"Authorization": "Bearer ann"}, {"Authorization": "Bearer bob"}
SPENT = {"X-RateLimit-Remaining": 0}
OPENAI = {"x-ratelimit-reset-requests": "20s", "x-ratelimit-reset-tokens": "6m0s"}

# Each names a wait of that many seconds.
WAITS = {
    "milliseconds first": ({"Retry-After-Ms": 7000, "Retry-After": 20}, 7),
    "then Retry-After": ({"Retry-After": 7, "RateLimit": '"a";r=0;t=20'}, 7),
    "a date": ({"Retry-After": "Tue, 14 Nov 2023 22:13:27 GMT", **DATE}, 7),
    "RateLimit": ({"RateLimit": '"burst";r=0;t=7, "day";r=9;t=500'}, 7),
    "RateLimit-Reset": ({"RateLimit-Remaining": 0, "RateLimit-Reset": 7}, 7),
    "seconds": ({"X-RateLimit-Reset": 7, **SPENT}, 7),
    "Unix time": ({"X-RateLimit-Reset": 1700000007, **SPENT, **DATE}, 7),
    "a past reset": ({"X-RateLimit-Reset": 1699999000, **SPENT, **DATE}, 1),
    "the spent limit": (
        {**OPENAI, "x-ratelimit-remaining-requests": 0, "x-ratelimit-remaining-tokens": 5},
        20,
    ),
    "the longest spent limit": (
        {**OPENAI, "x-ratelimit-remaining-requests": 0, "x-ratelimit-remaining-tokens": 0},
        360,
    ),
    "RFC 3339": (
        {
            "anthropic-ratelimit-tokens-remaining": 0,
            "anthropic-ratelimit-tokens-reset": "2023-11-14T22:13:27Z",
            **DATE,
        },
        7,
    ),
}
NO_WAITS = {
    "a limit with some remaining": {"X-RateLimit-Remaining": 3, "X-RateLimit-Reset": 3600},
    "a past Retry-After": {"Retry-After": "Tue, 14 Nov 2023 22:00:00 GMT", **DATE},
}


def limited(seconds, status=429):
    return reply(status, {"Retry-After-Ms": round(seconds * 1000)})


def begin_hold(seconds, status=429, **sections):
    """A proxy whose upstream has told Ann to wait, and would now serve anyone."""
    upstream = Upstream(limited(seconds, status), OK)
    proxy = Retryd(upstream, **sections)
    assert proxy.fetch("POST", "/v1/chat", ANN).status == status
    return proxy, upstream


@pytest.mark.parametrize("form", WAITS)
def test_a_wait_is_named_by(form):
    headers, seconds = WAITS[form]
    proxy = Retryd(Upstream(reply(429, headers)), retry={"max_retry_after": "10m"})
    proxy.connect().send(request())
    delay_ms = int(proxy.wait_for_log("event=retry")[0].partition("delay_ms=")[2].split()[0])
    assert seconds * 1000 <= delay_ms <= seconds * 1200


@pytest.mark.parametrize("form", NO_WAITS)
def test_no_wait_is_named_by(form):
    upstream = Upstream(reply(429, NO_WAITS[form]), OK)
    proxy = Retryd(upstream, retry={"max_retry_after": 0}, backoff={"throttled_base": "1ms"})
    assert proxy.fetch().verdict == (200, 2, None)


def test_a_403_is_a_rate_limit_only_when_it_names_a_wait():
    proxy = Retryd(Upstream(limited(0.01, 403), OK, reply(403)))
    assert proxy.fetch().verdict == (200, 2, None)
    assert proxy.fetch().verdict == (403, 1, None)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_429_holds_that_callers_new_requests_until_the_wait_is_over(method):
    proxy, upstream = begin_hold(0.5)
    assert proxy.fetch(method, "/v1/chat", ANN).verdict == (200, 1, None)
    assert upstream.requests[1].time - upstream.requests[0].time >= 0.49
    proxy.wait_for_log("event=hold .*state=began")
    assert "ann" not in proxy.log


def test_no_other_caller_and_no_other_route_waits():
    proxy, upstream = begin_hold(300, retry={"max_retry_after": "10m"})
    proxy.connect().send(request("POST", "/v1/chat", ANN))
    proxy.wait_for_metric("retryd_waiting_requests", 1)
    assert proxy.fetch("POST", "/v1/chat", BOB).status == 200
    assert proxy.fetch("POST", "/v1/chat").status == 200
    assert proxy.fetch("POST", "/v1/files", ANN).status == 200
    assert len(upstream.requests) == 4


@pytest.mark.parametrize("status", [429, 403])
def test_a_deadline_that_ends_before_the_hold_gets_a_429_at_once(status):
    proxy, upstream = begin_hold(300, status, retry={"max_retry_after": "10m"})
    response = proxy.fetch("GET", "/v1/chat", {**ANN, "Retryd-Timeout-Ms": 200_000})
    assert response.verdict == (429, 0, "throttled")
    assert 270 <= int(response["Retry-After"]) <= 300
    assert len(upstream.requests) == 1


@pytest.mark.parametrize(
    "sections",
    [
        {"retry": {"max_retry_after": "299s"}},
        {"retry": {"max_retry_after": "10m"}, "throttle": {"hold": False}},
    ],
    ids=["too long a wait", "turned off"],
)
def test_nothing_is_held_after(sections):
    proxy, _ = begin_hold(300, **sections)
    assert proxy.fetch("POST", "/v1/chat", ANN).verdict == (200, 1, None)


def test_a_held_request_whose_client_leaves_is_never_sent():
    proxy, upstream = begin_hold(300, retry={"max_retry_after": "10m"})
    client = proxy.connect().send(request("POST", "/v1/chat", ANN, b"a write"))
    proxy.wait_for_metric("retryd_waiting_requests", 1)
    client.close()
    proxy.wait_for_metric("retryd_waiting_requests", 0)
    assert len(upstream.requests) == 1


def test_held_requests_leave_at_a_pace():
    proxy, upstream = begin_hold(2)
    clients = [proxy.connect().send(request("POST", "/v1/chat", ANN)) for _ in range(10)]
    assert {client.read_response().verdict for client in clients} == {(200, 1, None)}
    assert upstream.requests[-1].time - upstream.requests[0].time >= 2.2


@pytest.mark.parametrize("ratio, verdict", [("auto", (200, 2, None)), (0.1, (429, 1, "budget"))])
def test_a_retry_that_waits_in_the_hold_needs_no_token_with_auto(ratio, verdict):
    upstream = Upstream(BUSY, BUSY, limited(0.05), OK)
    proxy = Retryd(upstream, budget={"ratio": ratio, "burst": 1, "min_per_second": 0})
    assert proxy.fetch().verdict == (503, 2, "budget")
    assert proxy.fetch().verdict == verdict


def test_a_reload_that_turns_the_hold_off_lets_its_requests_go():
    proxy, _ = begin_hold(25)
    client = proxy.connect().send(request("POST", "/v1/chat", ANN))
    assert proxy.reload(throttle={"hold": False})
    assert client.read_response().status == 200


def test_held_requests_leave_descriptors_to_other_callers():
    proxy, upstream = begin_hold(25, launcher=["prlimit", "--nofile=128"], process={"workers": 1})
    held = [proxy.connect().send(request("POST", "/v1/chat", ANN)) for _ in range(50)]
    assert proxy.fetch("POST", "/v1/chat", BOB).status == 200
    assert len(upstream.requests) == 2
    for client in held:
        client.close()
