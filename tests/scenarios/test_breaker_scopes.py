"""A breaker shuts out only what is failing, and finds out quickly when that is over."""

import itertools

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, close, head, in_parallel, reply, request
from harness import reset, then, wait_until
from harness.name_server import NameServer

BROKEN = reply(500)
CUT = then(head("HTTP/1.1 200 OK", {"Content-Length": 1_000_000}) + b"a beginning", close)
REFUSAL = (503, 0, "breaker-open")


def start(upstream, **sections):
    """With no retries, and a breaker that opens at the third failure and then stays open."""
    proxy = Retryd(
        upstream,
        retry={"max_retries": 0},
        breaker={"consecutive_failures": 3, "open": "1h", "max_open": "1h"},
        running=False,
    )
    proxy.configure(**sections)
    proxy.start()
    return proxy


def failing_if(is_bad, failure=BROKEN):
    def step(connection, sent):
        then(failure if is_bad(sent) else OK)(connection, sent)

    return Upstream(step)


def is_refused(proxy, method="GET", target="/", headers=()):
    try:
        return proxy.fetch(method, target, headers).verdict == REFUSAL
    except ConnectionError:  # the abort of a cut response may overtake its head
        return False


def fail_until_refused(proxy, *arguments, **options):
    """Returns how many requests got through first."""
    return next(n for n in range(200) if is_refused(proxy, *arguments, **options))


def signature(key_id, nonce):
    scope = f"{key_id}/20240101/us-east-1/s3/aws4_request"
    value = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature={nonce:064x}"
    return {"Authorization": value}


@pytest.mark.parametrize("failure", [BROKEN, reset, CUT], ids=["answer", "reset", "cut"])
def test_a_broken_route_leaves_the_others_served(failure):
    upstream = failing_if(lambda sent: "reports" in sent.target, failure)
    proxy = start(upstream, timeouts={"pool_idle": 0})
    assert fail_until_refused(proxy, target="/v1/reports") == 3
    assert [proxy.fetch(target="/v1/users").status for _ in range(5)] == [200] * 5
    assert is_refused(proxy, target="/v1/reports")


def test_a_route_is_the_method_and_three_segments_less_their_ids():
    proxy = start(failing_if(lambda sent: sent.method == "GET" and "orders" in sent.target))
    for number in 1, 22, 333:
        assert proxy.fetch(target=f"/v1/orders/{number}?page={number}").status == 500
    assert is_refused(proxy, target="/v1/orders/8f14e45f-ceea-467f-a0e6-5b8c1d2e3f40")
    assert proxy.fetch("PUT", "/v1/orders/1").status == 200
    assert proxy.fetch(target="/v1/carts/1").status == 200


def test_a_configured_route_is_told_apart_however_deep_it_lies():
    upstream = failing_if(lambda sent: sent.target.endswith("bad"))
    proxy = start(upstream, app={"routes": [{"path_prefix": "/a/b/c/bad"}]})
    assert fail_until_refused(proxy, target="/a/b/c/bad") == 3
    assert proxy.fetch(target="/a/b/c/good").status == 200


@pytest.mark.parametrize("field", ["Authorization", "X-Api-Key", "Api-Key"])
def test_one_callers_bad_requests_leave_the_others_served(field):
    proxy = start(failing_if(lambda sent: sent[field] == "secret-one"))
    assert fail_until_refused(proxy, headers={field: "secret-one"}) == 3
    assert proxy.fetch(headers={field: "secret-two"}).status == 200
    assert proxy.fetch().status == 200
    proxy.wait_for_log("breaker .*state=open")
    assert "secret" not in f"{proxy.log} {proxy.status()} {proxy.metrics()}"


def test_a_caller_that_signs_each_request_is_known_by_its_key_id():
    proxy = start(failing_if(lambda sent: "AKIDBAD" in sent["Authorization"]))
    for nonce in range(3):
        assert proxy.fetch(headers=signature("AKIDBAD", nonce)).status == 500
    assert is_refused(proxy, headers=signature("AKIDBAD", 3))
    assert proxy.fetch(headers=signature("AKIDGOOD", 4)).status == 200


def test_an_outage_across_many_routes_and_callers_is_shut_out_as_one():
    upstream = Upstream(BROKEN)
    proxy = start(upstream, breaker={"consecutive_failures": 20})
    with proxy.connect() as client:
        for letters in itertools.product("ghijklmnop", repeat=3):
            word = "".join(letters)
            client.fetch(target=f"/{word}", headers={"Authorization": word})
    assert 20 <= len(upstream.requests) <= 50


def test_refusals_shut_the_whole_upstream():
    proxy = start(Upstream(OK, listening=False))
    assert fail_until_refused(proxy, target="/one", headers={"Authorization": "a"}) == 3
    assert is_refused(proxy, "POST", "/another", {"Authorization": "b"})


def test_a_failure_counts_at_once_while_its_retry_waits():
    upstream = Upstream(BUSY)
    proxy = start(upstream, retry={"max_retries": 1}, backoff={"base": "20s", "jitter": "none"})
    for count in 1, 2:
        proxy.connect().send(request())
        proxy.wait_for_log("event=retry", count)
    assert proxy.fetch().verdict == (503, 1, "breaker-open")


def test_a_failure_is_taken_back_when_a_retry_saves_the_request():
    upstream = failing_if(lambda sent: not sent["Retryd-Retry"], BUSY)
    proxy = start(upstream, retry={"max_retries": 1}, breaker={"min_requests": 5})
    assert {proxy.fetch().verdict for _ in range(40)} == {(200, 2, None)}


def test_a_cut_response_earns_no_token():
    upstream = Upstream(BUSY)
    budget = {"burst": 2, "ratio": 1, "min_per_second": 0}
    proxy = start(upstream, retry={"max_retries": 5}, budget=budget, breaker={"enabled": False})
    assert proxy.fetch().verdict == (503, 3, "budget")
    upstream.play(CUT)
    for _ in range(5):
        assert not is_refused(proxy, "POST")
    assert proxy.metric("retryd_budget_tokens") == 0
    upstream.play(OK)
    proxy.fetch()
    proxy.wait_for_metric("retryd_budget_tokens", 1)


def test_a_client_that_leaves_a_response_does_not_make_it_a_failure():
    beginning = head("HTTP/1.1 200 OK", {"Content-Length": 1_000_000}) + b"a"
    upstream = Upstream(lambda connection, _: connection.send(beginning).read_to_end())
    proxy = start(upstream)
    for _ in range(6):
        client = proxy.connect().send(request())
        assert client.read_head().status == 200
        client.reset()
        upstream.wait_for_open_connections(0)


def test_a_probe_with_no_answer_lets_another_start():
    upstream = Upstream(BROKEN)
    proxy = start(upstream, breaker={"open": "1ms", "max_open": "1ms"})
    assert [proxy.fetch().status for _ in range(3)] == [500] * 3
    upstream.play(then(Gate(), OK), OK)

    def a_long_poll_has_become_the_probe():
        proxy.connect().send(request())
        return len(upstream.requests) > 3

    wait_until(a_long_poll_has_become_the_probe, "a probe")
    wait_until(lambda: proxy.fetch().status == 200, "another probe")
    proxy.wait_for_log("breaker .*state=closed")


def test_with_auto_a_probe_goes_once_in_each_hundred_refusals():
    upstream = Upstream(BROKEN)
    proxy = start(upstream, breaker={"open": "auto"})
    with proxy.connect() as client:
        for _ in range(1500):
            client.fetch()
        assert 3 + 10 <= len(upstream.requests) <= 3 + 30
        upstream.play(OK)
        assert 200 in [client.fetch().status for _ in range(110)]


def test_requests_that_waited_on_one_lookup_count_as_one_failure():
    upstream, names = Upstream(OK), NameServer()
    names.ignores = lambda _: True
    proxy = start(
        f"http://app.test.:{upstream.port}",
        dns=names.settings,
        process={"workers": 1},
    )
    clients = in_parallel(10, lambda _: proxy.connect().send(request()))
    proxy.wait_for_metric("retryd_active_attempts", 10)
    names.ignores = lambda _: False
    assert {client.read_response().status for client in clients} == {502}
    assert fail_until_refused(proxy) == 2
