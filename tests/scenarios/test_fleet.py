"""One retry budget for several sidecars, while Redis is well."""

import math
import re
import time

import pytest
from harness import Redis, Upstream, in_parallel, stall, temporary_directory, wait_until
from harness.fleet import SLACK, Sidecar, assert_shared, by_path, joined

SIDECARS_KEY = "retryd:v1:4:test:sidecars"
BUDGET_KEY = "retryd:v1:4:test:budget:app"


def tokens_in(redis):
    return float(redis.command("GET", BUDGET_KEY).partition(" ")[0] or "nan")


def script_calls(redis):
    stats = redis.command("INFO", "commandstats")
    return sum(map(int, re.findall(r"cmdstat_eval(?:sha)?:calls=(\d+)", stats)))


def test_sidecars_draw_on_one_bucket():
    first, second = joined(2, Redis().url)
    assert_shared(first, second)
    for sidecar in first, second:
        sidecar.wait_for_metric("retryd_budget_tokens", 0, upstream="app")
        assert sidecar.metric("retryd_fleet_connected") == 1
        assert sidecar.metric("retryd_fleet_size") == 2
        assert not sidecar.log_lines("level=warn event=.fleet")


def test_the_bound_holds_when_all_ask_at_once():
    sidecars = joined(3, Redis().url, burst=60)
    retries = sum(in_parallel(12, lambda i: sidecars[i % 3].spend(15)))
    assert abs(retries - 60) <= 12, "more than one late answer for each client"


def test_one_sidecar_spends_what_another_earned():
    redis = Redis()
    earner, spender = joined(2, redis.url, budget={"ratio": 0.1})
    spent = spender.spend()
    earner.earn(80)
    wait_until(lambda: tokens_in(redis) > 7.99, "the earnings to reach Redis")
    wait_until(lambda: spender.spend(1), "a retry")
    assert 20 - SLACK <= spent + 1 + spender.spend() <= 20


def test_an_empty_bucket_turns_the_auto_ratio_lean():
    redis = Redis()
    (sidecar,) = joined(1, redis.url, burst=30)
    sidecar.spend(40)
    sidecar.earn(100)
    wait_until(lambda: tokens_in(redis) > 9.99, "the earnings to reach Redis")
    assert sidecar.spend(30) <= 10 + SLACK


def test_what_was_earned_while_the_bucket_was_full_does_not_refill_it_later():
    redis = Redis()
    earner, spender = joined(2, redis.url)
    earner.earn(100)
    # Redis dates what was earned by when the report arrives, so the gap must outlast that trip.
    time.sleep(0.25)
    spent = spender.spend()
    assert spent + earner.spend() <= 12 + SLACK


def test_time_refills_the_bucket_once_for_the_whole_fleet():
    sidecars = joined(3, Redis().url, burst=5, budget={"min_per_second": 10})
    began, retries = time.monotonic(), []

    def fifteen_were_earned():
        retries.extend(sidecar.spend(2) for sidecar in sidecars)
        return sum(retries) >= 5 + 15

    wait_until(fifteen_were_earned, "time to earn tokens")
    assert sum(retries) <= 5 + 10 * (time.monotonic() - began) + SLACK


def test_a_refund_and_a_hedge_go_through_the_fleet():
    redis = Redis()
    budget = {"refund": True, "ratio": 0.5}
    (sidecar,) = joined(1, redis.url, budget=budget)
    assert sidecar.spend(4) == 4
    sidecar.reload(hedge={"after": "10ms"})
    sidecar.upstream.play(
        lambda peer, sent: (by_path if sent["Retryd-Retry"] else stall)(peer, sent)
    )
    assert sidecar.fetch(target="/ok").verdict == (200, 2, None)
    wait_until(lambda: tokens_in(redis) == 12 - 4 - 1 + 1.5, "the refund to reach Redis")


def test_redis_load_does_not_follow_requests():
    redis = Redis()
    (sidecar,) = joined(1, redis.url)
    began, before = time.monotonic(), script_calls(redis)
    sidecar.earn(500)
    retries = sidecar.spend(500)
    calls = script_calls(redis) - before
    # Each second has a heartbeat, a report and five refusals at most.
    assert calls <= retries + SLACK + 8 * math.ceil(time.monotonic() - began + 1)


def test_fleets_and_upstreams_have_a_bucket_each():
    redis, unlisted = Redis(), Upstream(by_path)
    (ours,), (theirs,) = joined(1, redis.url), joined(1, redis.url, fleet={"name": "other"})
    assert ours.spend() >= 12 - SLACK
    assert theirs.spend() >= 12 - SLACK
    retries = sum(ours.fetch(target=f"{unlisted.url}/").verdict[1] - 1 for _ in range(20))
    assert 12 - SLACK <= retries <= 12
    assert redis.command("EXISTS", f"retryd:v1:4:test:budget:{unlisted.url}") == "1"


@pytest.mark.parametrize("name", ["%s %n%b", "a\"b' {c} *\\ é", "x" * 255])
def test_any_name_is_safe_in_a_key(name):
    redis = Redis()
    sidecar = Sidecar(redis.url, fleet={"name": name}, running=False)
    sidecar.config["upstreams"] = {name: {"url": sidecar.upstream.url}}
    sidecar.config["listeners"][1]["upstream"] = name
    sidecar.configure()
    sidecar.start()
    assert sidecar.wait_for_fleet(True, 1).spend(1) == 1
    prefix = f"retryd:v1:{len(name.encode())}:{name}"
    keys = {f"{prefix}:sidecars", f"{prefix}:budget:{name}"}
    wait_until(lambda: set(redis.command("KEYS", "*").splitlines()) == keys, f"the keys {keys}")


def test_keys_expire_but_no_sooner_than_time_would_refill_them():
    redis = Redis()
    (sidecar,) = joined(1, redis.url, budget={"min_per_second": 0.01})
    sidecar.spend(5)
    wait_until(lambda: tokens_in(redis) < 8, "five tokens to be taken")
    assert 0 < int(redis.command("TTL", SIDECARS_KEY)) <= 60
    assert 5 / 0.01 < int(redis.command("TTL", BUDGET_KEY)) <= 5 / 0.01 + 600


def test_a_sidecar_that_has_gone_is_no_longer_counted():
    redis = Redis()
    redis.command(
        "ZADD", SIDECARS_KEY, int(time.time()) - 11, "gone", int(time.time()) + 60, "here"
    )
    Sidecar(redis.url).wait_for_fleet(True, 2)
    assert "gone" not in redis.command("ZRANGE", SIDECARS_KEY, 0, -1)


@pytest.mark.parametrize(
    "write", ["SET nonsense", "SET a b c d e", "SET nan nan nan d e", "LPUSH item"]
)
def test_a_key_that_holds_something_else_is_a_full_bucket(write):
    redis = Redis()
    verb, value = write.split(" ", 1)
    redis.command(verb, BUDGET_KEY, value)
    assert 12 - SLACK <= joined(1, redis.url)[0].spend() <= 12
    assert tokens_in(redis) < 1


def test_differing_settings_are_applied_and_logged_once():
    redis = Redis()
    large, small = Sidecar(redis.url, burst=50), Sidecar(redis.url, burst=5)
    assert large.wait_for_fleet(True, 2).spend(1) == 1
    assert small.wait_for_fleet(True, 2).spend() <= 5 + SLACK
    large.spend()
    for sidecar in large, small:
        (line,) = sidecar.wait_for_log("fleet budget settings differ")
        assert "level=warn" in line and "upstream=app" in line


def test_a_reload_keeps_the_fleet_and_its_spent_tokens():
    (sidecar,) = joined(1, Redis().url)
    spent = sidecar.spend()
    assert sidecar.reload(budget={"burst": 30})
    assert spent + sidecar.spend() <= 12
    assert len(sidecar.log_lines("fleet joined")) == 1


def test_redis_is_reached_by_name_or_socket_in_any_database():
    path = temporary_directory() / "redis.sock"
    redis = Redis("--unixsocket", str(path))
    by_name = Sidecar(f"redis://localhost:{redis.port}/3")
    by_socket = Sidecar(f"unix:{path}?db=3")
    assert_shared(by_name.wait_for_fleet(True, 2), by_socket.wait_for_fleet(True, 2))
    assert (redis.command("DBSIZE"), redis.command("-n", 3, "DBSIZE")) == ("0", "2")


def test_a_user_needs_only_the_documented_rights():
    redis = Redis()
    rights = "+script|load +evalsha +eval +select +time +get +set +expire"
    rights += " +zadd +zcard +zremrangebyscore"
    redis.command("ACL", "SETUSER", "retryd", "on", ">p@ss %s", "~retryd:*", *rights.split())
    assert_shared(*joined(2, f"redis://retryd:p%40ss%20%25s@127.0.0.1:{redis.port}/1"))
