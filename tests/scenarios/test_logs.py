"""What is logged, what never is, and that logging never gets in a request's way."""

import json
import os
import re
import shlex

import pytest
from harness import BUSY, OK, ROOT, Retryd, Upstream, accepts, connect, defer, request, wait_until

PARSERS = {
    "text": lambda line: dict(pair.split("=", 1) for pair in shlex.split(line)),
    "json": json.loads,
}


def events(proxy, log_format, event):
    records = map(PARSERS[log_format], proxy.log.splitlines())
    return [record for record in records if record["event"] == event]


@pytest.mark.parametrize("log_format", PARSERS)
def test_a_line_for_each_retry_stop_and_breaker_change(log_format):
    proxy = Retryd(
        Upstream(BUSY),
        retry={"max_retries": 2},
        backoff={"base": "10ms", "jitter": "none"},
        breaker={"consecutive_failures": 2, "open": "30s"},
        log={"format": log_format},
    )
    proxy.fetch()
    proxy.fetch()
    proxy.stop()
    retries = events(proxy, log_format, "retry")
    assert [(each["upstream"], each["reason"], int(each["delay_ms"])) for each in retries] == [
        ("app", "503", 10),
        ("app", "503", 20),
    ]
    assert int(retries[1]["attempt"]) == int(retries[0]["attempt"]) + 1
    stops = events(proxy, log_format, "stop")
    assert [each["reason"] for each in stops] == ["max-retries", "breaker-open"]
    assert [each["state"] for each in events(proxy, log_format, "breaker")] == ["open"]
    assert events(proxy, log_format, "access") == []


@pytest.mark.parametrize("log_format", PARSERS)
def test_access_lines_show_the_path_and_no_secret(log_format):
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(upstream, log={"format": log_format, "access": True, "level": "debug"})
    secrets = {"Authorization": "Bearer SECRET", "Cookie": "SECRET", "Idempotency-Key": "SECRET"}
    proxy.fetch("POST", '/a"b\\=c?token=SECRET', secrets, b"SECRET")
    proxy.fetch(target=f"http://user:SECRET@{upstream.authority}/?SECRET")
    proxy.stop()
    assert '/a"b\\=c' in [each["path"] for each in events(proxy, log_format, "access")]
    assert "SECRET" not in proxy.log


def test_a_reload_changes_the_format():
    proxy = Retryd(Upstream(BUSY, OK))
    assert proxy.reload(log={"format": "json"})
    proxy.fetch()
    assert json.loads(proxy.wait_for_log(r"delay_ms")[0])["event"] == "retry"


def test_hundreds_of_retries_are_all_logged():
    proxy = Retryd(
        Upstream(BUSY),
        retry={"max_retries": 50},
        backoff={"max": "1ms"},
        budget={"enabled": False},
    )
    for _ in range(10):
        proxy.fetch()
    proxy.stop()
    assert len(events(proxy, "text", "retry")) == 500


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_the_reader_holds_up_neither_requests_nor_the_exit(reader):
    proxy = Retryd(Upstream(OK), log={"access": True}, running=False)
    read_end, write_end = os.pipe()
    defer(os.close, write_end)
    if reader == "gone":
        os.close(read_end)
    else:
        defer(os.close, read_end)
    proxy.start(wait=False, stderr=write_end)
    wait_until(lambda: accepts(proxy.port), "retryd to listen")
    client = proxy.connect()
    for _ in range(1500):
        assert client.fetch(target="/" + "x" * 900).status == 200
    assert proxy.metric("retryd_log_lines_dropped_total") > 0
    assert os.get_blocking(write_end)
    proxy.stop()


def test_a_flood_of_refusals_does_not_hide_a_failed_reload():
    proxy = Retryd(forward={"unlisted": "deny"})
    denied = request(target=f"{Upstream(OK).url}/")
    client = connect(proxy.forward_port)
    for _ in range(30):
        client.send(denied * 100)
        assert {client.read_response().status for _ in range(100)} == {403}
    assert not proxy.reload(retry={"max_retries": "many"})
    proxy.stop()
    dropped = sum(int(each["lines"]) for each in events(proxy, "text", "dropped"))
    assert len(events(proxy, "text", "refused")) + dropped == 3000


def test_the_manual_lists_every_event_and_field():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    sources = "".join(path.read_text() for path in ROOT.glob("src/*/*.c"))
    names = re.findall(
        r'\b(?:LOG\w*|log_write|request_log)\([^";]*"([^"]+)"(?: : "([^"]+)")?', sources
    )
    assert ("stop", "failed") in names and ("delay_ms", "") in names
    assert {name for pair in names for name in pair if name and f"`{name}`" not in manual} == set()
