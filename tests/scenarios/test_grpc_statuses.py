"""What becomes of a gRPC call's status, between a grpcio client and a grpcio server."""

import pytest
from grpc import StatusCode
from harness import Retryd, Upstream, reply, reserve_port
from harness.grpc_peer import GrpcServer, call, channel_to


def test_a_safe_call_that_the_server_cancels_is_retried():
    server = GrpcServer(StatusCode.CANCELLED, StatusCode.OK)
    proxy = Retryd(server.url, retry={"safe": True})
    assert call(channel_to(proxy.port)) == StatusCode.OK
    assert server.calls == 2
    proxy.wait_for_metric("retryd_retries_total", 1, reason="grpc-cancelled")


@pytest.mark.parametrize(
    "retry, script",
    [
        ({}, {}),
        ({"unprocessed_statuses": ["grpc-unavailable"]}, {}),
        ({}, {"pushback": "1"}),
        ({"safe": True}, {"pushback": "-1"}),
        ({"safe": True}, {"speaks": True}),
        ({"safe": True, "conditions": ["reset"]}, {}),
    ],
    ids=[
        "unsafe",
        "unprocessed",
        "pushback",
        "told-not-to",
        "after-a-message",
        "no-condition",
    ],
)
def test_any_other_call_that_the_server_cancels_runs_once(retry, script):
    server = GrpcServer(StatusCode.CANCELLED, StatusCode.OK, **script)
    proxy = Retryd(server.url, retry=retry)
    assert call(channel_to(proxy.port)) == StatusCode.CANCELLED
    assert server.calls == 1


def test_calls_that_the_server_cancels_open_no_breaker():
    server = GrpcServer(StatusCode.CANCELLED)
    retry = {"safe": True, "max_retries": 1}
    proxy = Retryd(server.url, retry=retry, breaker={"consecutive_failures": 2})
    channel = channel_to(proxy.port)
    assert [call(channel) for _ in range(4)] == [StatusCode.CANCELLED] * 4
    assert server.calls == 8


def assert_counted(proxy, status, outcome):
    proxy.wait_for_metric("retryd_requests_total", 1, outcome=outcome)
    assert proxy.metric("retryd_grpc_calls_total", upstream="app", status=status) == 1
    assert proxy.metric("retryd_grpc_calls_total") == 1
    assert proxy.status()["upstreams"][0]["grpc_calls"] == {status: 1}
    proxy.wait_for_log(f"event=access .* outcome={outcome} .* grpc={status}")


@pytest.mark.parametrize("speaks", [False, True], ids=["alone", "after-a-message"])
@pytest.mark.parametrize(
    "code, status, outcome, success_rate",
    [
        (StatusCode.OK, "ok", "success", 1),
        (StatusCode.NOT_FOUND, "not-found", "success", 1),
        (StatusCode.INTERNAL, "internal", "failure", 0),
        (StatusCode.UNAVAILABLE, "unavailable", "failure", 0),
        (StatusCode.RESOURCE_EXHAUSTED, "resource-exhausted", "failure", 0),
        (StatusCode.CANCELLED, "cancelled", "cancelled", None),
    ],
)
def test_a_call_is_counted_by_its_status(code, status, outcome, success_rate, speaks):
    proxy = Retryd(GrpcServer(code, speaks=speaks).url, log={"access": True})
    assert call(channel_to(proxy.port)) == code
    assert_counted(proxy, status, outcome)
    assert proxy.status()["upstreams"][0]["total"]["success_rate"] == success_rate


def test_only_the_last_attempt_gives_the_status():
    server = GrpcServer(StatusCode.UNAVAILABLE, StatusCode.OK)
    proxy = Retryd(server.url, retry={"safe": True}, log={"access": True})
    assert call(channel_to(proxy.port)) == StatusCode.OK
    assert_counted(proxy, "ok", "success_after_retry")


def test_a_status_of_retryds_own_is_counted_and_shown_with_its_stop():
    url = f"http://127.0.0.1:{reserve_port()}"
    proxy = Retryd(url, retry={"max_retries": 0}, log={"access": True})
    assert call(channel_to(proxy.port)) == StatusCode.UNAVAILABLE
    assert_counted(proxy, "unavailable", "failure")
    assert [stop["grpc"] for stop in proxy.status()["stops"]] == ["unavailable"]
    proxy.wait_for_log("event=stop .* grpc=unavailable")


def test_an_http_error_is_counted_as_the_client_reads_it():
    proxy = Retryd(Upstream(reply(500)), app={"protocol": "http1"}, log={"access": True})
    assert call(channel_to(proxy.port)) == StatusCode.UNKNOWN
    assert_counted(proxy, "unknown", "failure")


def test_a_call_that_its_client_leaves_is_counted_as_cancelled():
    server = GrpcServer(StatusCode.UNAVAILABLE, pushback="10000")
    proxy = Retryd(server.url, log={"access": True})
    responses = channel_to(proxy.port).unary_stream("/shop.Orders/Get")(b"")
    proxy.wait_for_log("event=retry ")
    responses.cancel()
    assert_counted(proxy, "cancelled", "cancelled")


def test_counts_add_up_across_scrapes_and_a_reload():
    proxy = Retryd(GrpcServer(StatusCode.OK).url)
    for count in (1, 2, 3):
        assert call(channel_to(proxy.port)) == StatusCode.OK
        proxy.wait_for_metric("retryd_grpc_calls_total", count, status="ok")
        assert proxy.reload()


def test_an_upstream_with_no_grpc_has_no_such_series():
    proxy = Retryd(Upstream(reply(200)))
    proxy.fetch()
    proxy.wait_for_metric("retryd_requests_total", 1)
    assert not [name for name in proxy.metrics() if "grpc" in name]
    assert proxy.status()["upstreams"][0]["grpc_calls"] == {}
