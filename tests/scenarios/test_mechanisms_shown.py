"""Each mechanism's present value, in /status, `retryd status` and the metrics."""

import subprocess

import pytest
from harness import BUSY, OK, Gate, Redis, Retryd, Upstream, fetch, reply, request, run, stall
from harness import then, wait_until
from harness.fleet import Sidecar
from harness.name_server import NameServer
from harness.troubles import with_a_bad_replica, with_a_broken_route, with_held_requests


def app(proxy):
    return proxy.status()["upstreams"][0]


def printed(proxy):
    """The first row of `retryd status` by column, and all of its text."""
    text = run("status", "--admin", f"127.0.0.1:{proxy.admin_port}").stdout
    heading, first = (line.split() for line in text.splitlines()[:2])
    return dict(zip(heading, first)), text


def test_no_auto_shows_as_a_negative_number():
    proxy = Retryd(Upstream(OK))
    proxy.fetch()
    shown = app(proxy)
    assert (shown["ratio"], shown["limit"], shown["limit_source"]) == (0.5, None, "none")
    assert shown["breakers"] == {"upstream": "closed", "routes": 0, "callers": 0, "flows": 0}
    assert min(proxy.metrics().values()) == 0
    row, _ = printed(proxy)
    assert (row["RATIO"], row["LIMIT"], row["HELD"], row["REPLICAS"]) == (
        "0.50",
        "none",
        "0",
        "1/1",
    )


def test_the_ratio_falls_when_the_budget_empties():
    proxy = Retryd(Upstream(BUSY), budget={"burst": 1, "min_per_second": 0})
    assert proxy.metric("retryd_budget_ratio") == 0.5
    assert proxy.fetch().verdict == (503, 2, "budget")
    assert proxy.metric("retryd_budget_ratio") == app(proxy)["ratio"] == 0.1


def test_a_written_limit():
    proxy = Retryd(Upstream(OK), limits={"max_concurrent": 7})
    assert (app(proxy)["limit"], app(proxy)["limit_source"]) == (7, "written")
    assert proxy.metric("retryd_concurrency_limit", source="written") == 7
    assert printed(proxy)[0]["LIMIT"] == "7"


def test_a_found_limit():
    upstream = Upstream(OK)
    proxy = Retryd(
        upstream, retry={"max_retries": 0}, breaker={"enabled": False}, timeouts={"attempt": "1s"}
    )
    for _ in range(30):
        proxy.fetch()
    upstream.play(stall)

    def is_shown_under_load():
        proxy.connect().send(request())
        return (
            app(proxy)["limit_source"] == "found"
            and proxy.metric("retryd_concurrency_limit", source="found") > 0
            and printed(proxy)[0]["LIMIT"].endswith("(found)")
        )

    wait_until(is_shown_under_load, "a limit to be found")


def test_one_broken_route_is_not_a_dead_upstream():
    proxy = with_a_broken_route()
    shown = app(proxy)
    assert (shown["health"], shown["breaker"]) == ("strained", "open")
    assert shown["breakers"] == {"upstream": "closed", "routes": 0, "callers": 0, "flows": 1}
    assert proxy.metric("retryd_tripped_breakers", scope="flow") == 1
    assert proxy.metric("retryd_tripped_breakers", scope="upstream") == 0
    text = printed(proxy)[1]
    assert "The rest are served" in text and "caller-route pairs 1" in text


def test_an_upstream_that_refuses_connections_is_shut_out_whole():
    proxy = Retryd(
        Upstream(listening=False),
        retry={"max_retries": 0, "restart_grace": 0},
        breaker={"consecutive_failures": 2, "open": "1h", "max_open": "1h"},
    )
    assert [proxy.fetch().verdict[2] for _ in range(3)][-1] == "breaker-open"
    assert (app(proxy)["health"], app(proxy)["breakers"]["upstream"]) == ("failing", "open")
    assert proxy.metric("retryd_tripped_breakers", scope="upstream") == 1


def test_holds_and_the_requests_in_them():
    proxy = with_held_requests(3)
    shown = app(proxy)
    assert (shown["holds"], shown["held"], shown["health"]) == (1, 3, "strained")
    assert proxy.metric("retryd_holds") == 1
    assert "holds 1, held requests 3" in printed(proxy)[1]


@pytest.mark.parametrize("ratio, free", [("auto", 1), (0, 0)])
def test_the_tokens_spent_are_the_retries_that_were_not_free(ratio, free):
    upstream = Upstream(reply(429, {"Retry-After-Ms": "20"}), BUSY, reply(500))
    proxy = Retryd(upstream, budget={"ratio": ratio, "min_per_second": 0, "burst": 10})
    assert proxy.fetch().verdict[:2] == (500, 3)
    assert proxy.metric("retryd_retries_total") == 2
    assert proxy.metric("retryd_free_retries_total") == free
    assert proxy.metric("retryd_budget_tokens") == 10 - (2 - free)
    assert app(proxy)["last_minute"]["free_retries"] == free


def test_a_replica_that_is_set_aside():
    proxy, bad = with_a_bad_replica()
    assert proxy.metric("retryd_replica_healthy") == 1
    assert proxy.metric("retryd_replica_healthy", replica=bad) == 0
    aside = {"name": bad, "state": "asked-to-wait", "healthy": False, "active": 0}
    assert aside in app(proxy)["replicas"]
    for _ in range(20):
        proxy.fetch()
    proxy.wait_for_metric("retryd_requests_total", 21)
    assert app(proxy)["health"] == "ok" and "A replica is set aside" in app(proxy)["summary"]
    row, text = printed(proxy)
    assert row["REPLICAS"] == "1/2" and f"replica {bad}: asked-to-wait, 0 in flight" in text


def test_each_address_and_each_url_of_one_origin_has_a_series_with_its_load():
    upstream = Upstream(then(gate := Gate(), OK))
    origin = f"http://app.test:{upstream.port}"
    names = NameServer({"app.test": ["127.0.0.1"]})
    proxy = Retryd([f"{origin}/a", f"{origin}/b"], dns=names.settings)
    assert [each["name"] for each in app(proxy)["replicas"]] == [origin, f"{origin} #2"]
    clients = [proxy.connect().send(request()) for _ in range(2)]
    upstream.wait_for_requests(2)
    for name in f"{origin} (127.0.0.1)", f"{origin} (127.0.0.1) #2":
        assert proxy.metric("retryd_replica_active_attempts", replica=name) == 1
    text = fetch(proxy.admin_port, target="/metrics").body
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    gate.open()
    assert [client.read_response().status for client in clients] == [200, 200]
    proxy.wait_for_metric("retryd_replica_active_attempts", 0)


def test_auto_beside_the_first_releases_ratio_is_noted_once_and_is_no_warning():
    redis = Redis()
    new, old = Sidecar(redis.url, 50), Sidecar(redis.url, 50, budget={"ratio": 0.1})
    for sidecar in [old, new] * 3:
        assert sidecar.wait_for_fleet(True, 2).spend(1) == 1
    key = "retryd:v1:4:test:budget:app"
    wait_until(lambda: " 50,0,0.5," in redis.command("GET", key), "auto's highest ratio in Redis")
    new.wait_for_log("fleet budget ratios differ")
    new.stop()
    (line,) = new.log_lines("differ")
    assert "level=info" in line


def test_a_fallback_is_counted():
    backup = {"backup": {"url": Upstream(OK).url}}
    proxy = Retryd(
        Upstream(BUSY), app={"fallback": "backup"}, upstreams=backup, retry={"max_retries": 0}
    )
    assert proxy.fetch()["Retryd-Upstream"] == "backup"
    assert proxy.metric("retryd_fallbacks_total", upstream="app") == 1
