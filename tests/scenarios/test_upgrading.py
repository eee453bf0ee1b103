"""The YAML in docs/upgrading.md brings back what the first release did, and fleets can be mixed."""

import re
import resource
import time

import pytest
from harness import BUSY, OK, ROOT, Gate, Redis, Retryd, Upstream, chunk, close, head, reply
from harness import defer, request, run, then, wait_until
from harness.fleet import joined

ADDRESSES = """
listeners: [{address: "127.0.0.1:{port}", upstream: app}]
admin: {address: "127.0.0.1:{admin_port}"}
"""


def as_before(upstream):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/upgrading.md").read_text(), re.DOTALL)
    return Retryd(text=text.replace("http://127.0.0.1:8080", upstream.url) + ADDRESSES)


def test_the_settings_that_take_minutes_to_show_are_the_old_ones():
    upstream = Upstream(OK)
    proxy = as_before(upstream)
    checked = run("check", "-c", proxy.config_path)
    assert (checked.returncode, checked.stderr) == (0, "")
    explained = run("explain", "-c", proxy.config_path, "GET", upstream.url).stdout
    old = {"attempt: 1m", "after: off", "open: 1s", "max_open: 30s", "hold_head: 0"}
    assert old <= {line.strip() for line in explained.splitlines()}, explained


def test_the_deadline_is_three_minutes():
    upstream = Upstream(OK)
    as_before(upstream).fetch(headers={"Retryd-Timeout-Ms": 3_600_000})
    assert 150_000 < int(upstream.requests[0]["Retryd-Timeout-Ms"]) <= 180_000


def test_an_upstream_has_1024_places():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 8192:
        pytest.skip("this host allows too few descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 8192), limits[1]))
    defer(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = as_before(upstream)
    clients = [proxy.connect().send(request()) for _ in range(1030)]
    proxy.wait_for_metric("retryd_waiting_requests", 6)
    assert len(upstream.wait_for_requests(1024)) == 1024
    gate.open()
    assert {client.read_response().verdict for client in clients} == {(200, 1, None)}


def test_a_success_earns_a_tenth_of_a_token():
    upstream = Upstream(lambda client, sent: client.send(OK if sent["Retryd-Retry"] else BUSY))
    proxy, began = as_before(upstream), time.monotonic()
    for _ in range(8):  # few at a time, or the breaker would open
        clients = [proxy.connect().send(request()) for _ in range(10)]
        assert {client.read_response().verdict for client in clients} == {(200, 2, None)}
    tokens = proxy.metric("retryd_budget_tokens")
    assert 100 - 80 + 7.5 <= tokens <= 100 - 80 + 8 + (time.monotonic() - began)


def test_an_open_breaker_sends_no_probe_for_being_refused_often():
    upstream = Upstream(reply(500))
    client, began = as_before(upstream).connect(), time.monotonic()
    for _ in range(2000):
        client.fetch()
    assert len(upstream.requests) <= 20 + 2 * (time.monotonic() - began)


def test_a_429_holds_nothing():
    proxy = as_before(Upstream(reply(429, {"Retry-After": 30}), OK))
    assert proxy.fetch("POST").status == 429
    assert proxy.fetch("POST", headers={"Retryd-Timeout-Ms": 20_000}).verdict == (200, 1, None)


def test_a_stream_cut_before_any_output_is_not_retried():
    stream = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    upstream = Upstream(then(stream, close), stream + chunk(b""))
    received = as_before(upstream).connect().send(request(headers={"Connection": "close"}))
    assert not received.read_to_end().endswith(chunk(b""))
    assert len(upstream.requests) == 1


def test_a_location_passes_unchanged():
    upstream = Upstream(OK)
    upstream.play(reply(302, {"Location": f"{upstream.url}/a"}))
    assert as_before(upstream).fetch()["Location"] == f"{upstream.url}/a"


@pytest.mark.parametrize("ratio", ["auto", 0.1])
def test_a_fleet_uses_the_keys_and_the_record_of_the_first_release(ratio):
    redis = Redis()
    (sidecar,) = joined(1, redis.url, budget={"ratio": ratio})
    bucket, sidecars = "retryd:v1:4:test:budget:app", "retryd:v1:4:test:sidecars"
    sidecar.spend(1)
    record = wait_until(lambda: redis.command("GET", bucket), "the bucket")
    assert sorted(redis.command("KEYS", "*").split()) == [bucket, sidecars]
    tokens, written_at, full_at, _writer, _settings = record.split()
    assert 0 <= float(tokens) <= 12 and float(full_at) <= float(written_at)
    # The first release compares these as text, and warns when they are not its own.
    assert ratio == "auto" or record.split()[-1] == "12,0,0.1,0"
