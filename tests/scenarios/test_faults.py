"""Injected faults, from the file and by command, and how the policy meets them."""

import contextlib
import json
from time import monotonic

import grpc
import pytest
from faults.allocations import FailingAllocator
from harness import OK, Retryd, Upstream, connect, head, run, temporary_directory, wait_until
from harness.command import complete, output
from harness.control import Controlled
from harness.grpc_peer import GrpcServer, call, channel_to
from harness.https import Interceptor


def faulty(upstream, faults, **options):
    return Retryd(upstream, app={"faults": faults}, **options)


def test_a_status_is_retried_and_opens_the_breaker_with_nothing_sent():
    upstream = Upstream(OK)
    proxy = faulty(upstream, {"status": 503}, retry={"max_retries": 2})
    response = proxy.fetch()
    assert (response.verdict, response["Retryd-Fault"]) == ((503, 3, "max-retries"), "true")
    assert b"injected" in response.body
    proxy.wait_for_log(f"event=(retry|stop) .* fault=true id={response['Retryd-Request-Id']}", 3)
    assert proxy.fetch("POST").verdict == (503, 1, "not-idempotent")
    wait_until(lambda: proxy.fetch()["Retryd-Stop"] == "breaker-open", "the breaker to open")
    assert upstream.connections == 0


def test_rules_and_the_budget_meet_a_fault():
    rules = [{"status": 418, "body": "injected", "then": "retry"}]
    budget = {"burst": 2, "min_per_second": 0}
    proxy = faulty(Upstream(OK), {"status": 418}, retry={"rules": rules}, budget=budget)
    assert proxy.fetch().verdict == (418, 3, "budget")


def test_a_share_is_drawn_for_each_attempt_and_a_real_answer_is_not_marked():
    upstream = Upstream(OK)
    options = {"retry": {"max_retries": 40}, "budget": {"enabled": False}}
    proxy = faulty(upstream, {"share": "25%", "status": 503}, backoff={"max": "1ms"}, **options)
    client = proxy.connect()
    responses = [client.fetch() for _ in range(300)]
    assert {(each.status, each["Retryd-Fault"]) for each in responses} == {(200, None)}
    assert 30 < sum(each.verdict[1] > 1 for each in responses) < 130
    assert len(upstream.requests) == 300


def test_a_reset_counts_as_sent():
    upstream = Upstream(OK)
    proxy = faulty(upstream, {"reset": True}, retry={"max_retries": 1})
    assert proxy.fetch().verdict == (502, 2, "max-retries")
    write = proxy.fetch("POST", body=b"pay")
    assert write.verdict == (502, 1, "not-idempotent") and b"injected" in write.body
    assert (write["Retryd-In-Doubt"], write["Retryd-Fault"]) == ("true", "true")
    assert upstream.connections == 0


def test_a_delay_comes_before_the_request_is_sent():
    upstream = Upstream(OK)
    proxy = faulty(upstream, {"delay": "300ms"})
    start = monotonic()
    response = proxy.fetch("POST", body=b"pay")
    assert (response.verdict, response["Retryd-Fault"]) == ((200, 1, None), "true")
    assert upstream.requests[0].time - start > 0.29 and upstream.requests[0].body == b"pay"


@pytest.mark.parametrize(
    "timeouts, verdict",
    [({"attempt": "20ms"}, (504, 2, "max-retries")), ({"total": "300ms"}, (504, 1, "deadline"))],
)
def test_timeouts_cut_a_delay(timeouts, verdict):
    proxy = faulty(Upstream(OK), {"delay": "1h"}, timeouts=timeouts, retry={"max_retries": 1})
    response = proxy.fetch("POST")
    assert (response.verdict, response["Retryd-Fault"]) == (verdict, "true")
    assert response["Retryd-In-Doubt"] is None


@pytest.mark.parametrize("status", [200, 204, 304, 500])
def test_the_clients_connection_outlives_a_fault(status):
    client = faulty(Upstream(OK), {"status": status}).connect()
    for method, body in [("PUT", b"x" * (2 << 20)), ("HEAD", b""), ("GET", b"")]:
        response = client.fetch(method, body=body)
        assert (response.status, response.complete) == (status, True)


def test_an_http2_upload_is_whole_after_attempts_that_met_a_fault():
    upstream, path = Upstream(OK), temporary_directory() / "body"
    path.write_bytes(bytes(range(256)) * 4096)
    options = {"retry": {"max_retries": 100}, "budget": {"enabled": False}}
    proxy = faulty(upstream, {"share": "60%", "status": 503}, backoff={"max": "1ms"}, **options)
    for _ in range(8):
        url = f"http://127.0.0.1:{proxy.port}/file"
        assert output(complete(["curl", "-sS", "--http2-prior-knowledge", "-T", path, url])) == "ok"
    assert [sent.body == path.read_bytes() for sent in upstream.requests] == [True] * 8


def test_a_request_inside_an_intercepted_tunnel_gets_the_status():
    proxy = Interceptor(defaults={"faults": {"status": 418}})
    upstream = proxy.upstream(OK)
    assert (proxy.open(upstream).fetch().status, upstream.requests) == (418, [])


def test_a_client_that_expects_a_100_is_answered_without_its_body():
    fields = {"Host": "app.test", "Expect": "100-continue", "Content-Length": 5}
    client = faulty(Upstream(OK), {"status": 500}).connect()
    assert client.send(head("PUT / HTTP/1.1", fields)).read_response().status == 500


@pytest.mark.parametrize(
    "faults, code, attempts",
    [
        ({"status": 503}, grpc.StatusCode.UNAVAILABLE, "2"),
        ({"status": 429}, grpc.StatusCode.RESOURCE_EXHAUSTED, None),
        ({"status": 403}, grpc.StatusCode.PERMISSION_DENIED, "1"),
        ({"reset": True}, grpc.StatusCode.UNAVAILABLE, "2"),
    ],
)
def test_a_grpc_call_gets_a_grpc_status(faults, code, attempts):
    server = GrpcServer(grpc.StatusCode.OK)
    proxy = faulty(server.url, faults, retry={"safe": True, "max_retries": 1})
    with pytest.raises(grpc.RpcError) as caught:
        channel_to(proxy.port).unary_unary("/shop.Orders/Get")(b"order", timeout=20)
    metadata = dict(caught.value.trailing_metadata())
    assert (caught.value.code(), metadata["retryd-fault"], server.calls) == (code, "true", 0)
    assert attempts in (None, metadata["retryd-attempts"])
    assert proxy.reload(app={"faults": {"status": None, "reset": None, "delay": "1ms"}})
    assert call(channel_to(proxy.port)) == grpc.StatusCode.OK


@pytest.mark.parametrize("faults", [{"status": 200}, {"reset": True}, {"delay": "1ms"}])
def test_a_connect_fails_as_a_dial_or_is_delayed(faults):
    upstream = Upstream(OK)
    proxy = Retryd(defaults={"faults": faults}, retry={"max_retries": 1})
    client = connect(proxy.forward_port)
    response = client.fetch("CONNECT", upstream.authority)
    assert (response["Retryd-Fault"], response["Retryd-In-Doubt"]) == ("true", None)
    if "delay" in faults:
        assert (response.status, client.fetch().body) == (200, b"ok")
    else:
        assert (response.verdict, upstream.connections) == ((502, 2, "max-retries"), 0)


def test_a_command_takes_the_place_of_a_routes_faults_while_it_lasts():
    routes = [{"path_prefix": "/sick", "faults": {"status": 418}}]
    proxy = Controlled(Upstream(OK), app={"routes": routes})

    def statuses():
        return proxy.fetch(target="/sick").status, proxy.fetch(target="/well").status

    assert statuses() == (418, 200)
    receipt = json.loads(proxy.tell("fault", "app", "--status", "409", "--for", "1h", "--json"))
    assert (receipt["faults"]["status"], receipt["seconds"]) == (409, 3600)
    proxy.wait_for_log(r"faults on.* upstream=app .*100% of attempts get a 409.* for=1h")
    assert proxy.reload() and statuses() == (409, 409)
    proxy.tell("fault", "app", "--share", "0")
    assert statuses() == (200, 200)
    assert "configured" in proxy.tell("fault", "app", "off")
    assert statuses() == (418, 200)


def test_check_explain_and_the_log_say_that_faults_are_on():
    routes = [{"path_prefix": "/slow", "faults": {"share": "20%", "delay": "2s"}}]
    proxy = Retryd(Upstream(OK), app={"routes": routes})

    def explain(path):
        url = f"http://127.0.0.1:{proxy.port}{path}"
        return run("explain", "-c", proxy.config_path, "GET", url).stdout

    for text in (proxy.log, run("check", "-c", proxy.config_path).stderr, explain("/slow")):
        assert "20% of attempts get a delay of 2s" in text
    assert "faults" not in explain("/quick").lower()


def test_explain_shows_the_outbox_and_enforcement_and_no_secret():
    secret = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    routes = [
        {"path_prefix": "/hook", "outbox": {"mode": "on-request", "secret": f"whsec_{secret}"}},
        {"path_prefix": "/pay", "retry": {"idempotency_key": "enforce", "keep_results": "2h"}},
    ]
    proxy = Retryd("http://app.test", app={"routes": routes}, store={"path": "s"}, running=False)
    hook, pay = (
        run("explain", "-c", proxy.config_path, "POST", f"http://app.test/{path}").stdout
        for path in ("hook", "pay")
    )
    assert "respond-async" in hook and "1 secret" in hook and secret not in hook
    assert "at most once" in pay and "for 2h" in pay and "Outbox" not in pay


def test_each_allocation_of_a_fault_may_fail():
    allocator = FailingAllocator()
    proxy = faulty(Upstream(OK), {"status": 418}, env=allocator.env)
    for turn in allocator.turns():
        allocator.arm(turn)
        with contextlib.suppress(ConnectionError):
            assert proxy.fetch().status in (200, 418, 503)
        allocator.disarm()
    assert proxy.fetch().status == 418
