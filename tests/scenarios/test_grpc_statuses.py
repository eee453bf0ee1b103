"""What becomes of a gRPC call's status, between a grpcio client and a grpcio server."""

import pytest
from grpc import StatusCode
from harness import Retryd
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
