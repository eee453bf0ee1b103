"""Retries that need no wait and no I/O must still let the worker, and its clock, go on."""

import pytest
from harness import OK, Retryd, Upstream, request, temporary_directory


@pytest.fixture
def proxy():
    """A dial to a missing Unix socket fails within the call, so no event comes between retries."""
    return Retryd(
        f"unix:{temporary_directory()}/missing",
        app={"retry": {"max_retries": 1_000_000, "restart_grace": 0}},
        backoff={"base": 0},
        budget={"enabled": False},
        breaker={"enabled": False},
        process={"workers": 1},
        log={"level": "error"},
    )


def test_the_deadline_ends_retries_that_never_wait(proxy):
    _, attempts, stop = proxy.fetch(headers={"Retryd-Timeout-Ms": 200}).verdict
    assert stop == "deadline" and attempts > 1


def test_other_requests_go_on_between_them(proxy):
    other, spinning = Upstream(OK), proxy.connect().send(request())
    for _ in range(5):
        assert proxy.fetch(target=other.url).status == 200
    assert spinning.half_close().read_response()["Retryd-Stop"] == "client-left"
