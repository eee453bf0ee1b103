"""/status, and `retryd status`, which prints it."""

import json

import pytest
from harness import (
    BUSY,
    OK,
    Redis,
    Retryd,
    Upstream,
    close,
    reply,
    reserve_port,
    run,
    stall,
    temporary_directory,
    then,
    wait_until,
)


def troubled_proxy():
    """Its upstream "app" succeeds after a retry, then fails until the breaker opens."""
    proxy = Retryd(
        Upstream(BUSY, OK, BUSY),
        retry={"max_retries": 1},
        breaker={"consecutive_failures": 2, "open": "1h", "max_open": "1h"},
        budget={"burst": 10, "ratio": 0, "min_per_second": 0},
    )
    assert proxy.reload(upstreams={"aaa": {"url": Upstream(OK).url}})
    assert [proxy.fetch().verdict[:2] for _ in range(4)] == [(200, 2), (503, 2), (503, 1), (503, 0)]
    proxy.wait_for_metric("retryd_requests_total", 4)
    return proxy


def status_of(proxy, *options):
    result = run("status", "--admin", f"127.0.0.1:{proxy.admin_port}", *options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_report_puts_trouble_first_and_says_what_to_do():
    status = troubled_proxy().status()
    app, other = status["upstreams"]
    assert (app["name"], app["health"], app["breaker"]) == ("app", "failing", "open")
    assert (other["health"], other["last_minute"]["success_rate"]) == ("idle", None)
    assert (app["tokens"], app["burst"]) == (8, 10)
    assert app["total"] == app["last_minute"]
    assert app["total"]["retry_reasons"] == {"503": 2}
    assert (app["total"]["success_rate"], app["total"]["amplification"]) == (0.25, 1.25)
    assert [sum(column) for column in list(zip(*app["history"]))[:5]] == [4, 5, 2, 1, 3]
    stops = [(stop["upstream"], stop["reason"], stop["count"]) for stop in status["stops"]]
    assert stops == [("app", "breaker-open", 2), ("app", "max-retries", 1)]
    assert "max_retries" in status["stops"][1]["advice"]
    assert (status["ready"], status["fleet"]) == (True, None)


def test_the_table():
    text = status_of(troubled_proxy())
    heading, first, second = (line.split() for line in text.splitlines()[:3])
    row = dict(zip(heading, first))
    wanted = {"BREAKER": "open", "TOKENS": "8.0", "SUCCESS": "25.0%", "AMPLIFICATION": "1.25x"}
    assert {column: row[column] for column in wanted} == wanted
    assert second == "aaa idle closed 10.0 0 0 - - - 0.00 none 0 1/1".split()
    assert "app is failing. The breaker is open" in text and "retried after 503 x2" in text
    assert "app: breaker-open x2" in text


def test_json():
    status = json.loads(status_of(troubled_proxy(), "--json"))
    assert status["upstreams"][0]["total"]["requests"] == 4


def test_the_fleet_connected_and_away():
    redis = Redis()
    proxy = Retryd(Upstream(OK), fleet={"redis": redis.url, "name": "shop"})
    wait_until(lambda: "Fleet: connected" in status_of(proxy), "the fleet")
    assert (proxy.metric("retryd_fleet_connected"), proxy.metric("retryd_fleet_size")) == (1, 1)
    redis.kill()
    wait_until(lambda: "on its share" in status_of(proxy), "the fallback")
    assert proxy.status()["fleet"] == {"connected": False, "size": 1}
    assert proxy.metric("retryd_fleet_connected") == 0
    assert proxy.metric("retryd_fleet_fallbacks_total") > 0


def test_a_unix_address_from_the_flag_or_the_file():
    address = f"unix:{temporary_directory()}/admin.sock"
    proxy = Retryd(Upstream(OK), admin={"address": address})
    assert "app" in run("status", "--admin", address).stdout
    assert "app" in run("status", "-c", proxy.config_path).stdout


def test_the_file_needs_neither_the_daemons_secrets_nor_to_be_valid():
    proxy = Retryd(Upstream(OK), app={"headers": {"X-Key": "${APP_KEY}"}}, env={"APP_KEY": "k"})
    assert "app" in run("status", "-c", proxy.config_path).stdout
    assert not proxy.reload(retry={"max_retries": "many"})
    assert "A reload failed" in run("status", "-c", proxy.config_path).stdout


def test_bad_usage():
    proxy = Retryd(admin=None, running=False)
    result = run("status", "-c", proxy.config_path)
    assert (result.returncode, "--admin" in result.stderr) == (2, True)
    for address in "9902", "http://127.0.0.1:9902":
        result = run("status", "--admin", address)
        assert (result.returncode, "--admin: expected IP:PORT" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "answer, cause",
    [
        (None, "refused"),
        (stall, "timed out"),
        (close, "not HTTP"),
        (then(reply(403), close), "403"),
        (then(reply(200, body=b'{"upstreams": 3}'), close), "no status"),
    ],
    ids=["nothing", "silence", "hang-up", "denied", "another service"],
)
def test_one_line_when_there_is_no_status(answer, cause):
    address = Upstream(answer).authority if answer else f"127.0.0.1:{reserve_port()}"
    result = run("status", "--admin", address)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert address in result.stderr and cause in result.stderr


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_nothing_in_an_answer_reaches_the_terminal_raw(options):
    name = "a\x1b[2J\x9b\rb"
    upstream = {"name": name, "health": "failing", "last_minute": {"retry_reasons": {name: 1}}}
    body = json.dumps({"upstreams": [upstream, 7], "stops": [{"advice": name}, None]})
    server = Upstream(then(reply(200, body=body.encode()), close))
    result = run("status", "--admin", server.authority, *options)
    assert result.returncode == 0 and "[2J" in result.stdout
    assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "change",
    [
        {"parent": {"url": "ftp://user:hunter2@127.0.0.1:1"}},
        {"fleet": {"redis": "bogus://:hunter2@127.0.0.1:1", "name": "shop"}},
        {"app": {"url": "http://user:hunter2@127.0.0.1:1"}},
        {"app": {"headers": {"Authorization": "hunter2\n\x01"}}},
        {"app": {"outbox": {"secret": "hunter2"}}},
    ],
    ids=["parent", "redis", "url", "header", "secret"],
)
def test_a_failed_reload_is_shown_without_the_secret_that_it_choked_on(change):
    proxy = Retryd(Upstream(OK))
    assert not proxy.reload(**change)
    status = proxy.status()
    assert status["headline"]["text"].startswith("A reload failed")
    assert "retryd.yaml:" in status["headline"]["detail"] and "hunter2" not in json.dumps(status)
