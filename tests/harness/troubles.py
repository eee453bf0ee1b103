"""Daemons whose upstream "app" is in one kind of trouble, which lasts while a test looks at it."""

from . import BUSY, OK, Retryd, Upstream, reply, request


def with_a_broken_route() -> Retryd:
    """Most requests are for a route that is shut out, and the rest succeed."""
    upstream = Upstream(BUSY, BUSY, OK)
    proxy = Retryd(
        upstream,
        retry={"max_retries": 0},
        breaker={"consecutive_failures": 2, "open": "1h", "max_open": "1h"},
    )
    assert {proxy.fetch(target="/bad").status for _ in range(20)} == {503}
    assert {proxy.fetch(target="/good").status for _ in range(5)} == {200}
    proxy.wait_for_metric("retryd_requests_total", 25)
    return proxy


def with_held_requests(count: int) -> Retryd:
    proxy = Retryd(Upstream(reply(429, {"Retry-After": "300"})), retry={"max_retry_after": "10m"})
    proxy.connect().send(request())
    proxy.wait_for_metric("retryd_holds", 1)  # that request is in backoff, and not yet held
    for _ in range(count):
        proxy.connect().send(request())
    proxy.wait_for_metric("retryd_held_requests", count)
    return proxy


def with_a_bad_replica() -> tuple[Retryd, str]:
    """Also returns the name of the one replica, of two, that has asked for a wait."""
    bad = Upstream(reply(503, {"Retry-After": "300"}))
    proxy = Retryd([bad, Upstream(OK)], retry={"max_retry_after": "10m"})
    assert proxy.fetch().verdict == (200, 2, None)
    proxy.wait_for_metric("retryd_requests_total", 1)
    return proxy, f"http://{bad.authority}"
