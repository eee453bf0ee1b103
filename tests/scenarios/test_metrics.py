"""/metrics agrees with what happened."""

import re
import subprocess
import time

from harness import (
    BUSY,
    OK,
    ROOT,
    Gate,
    Retryd,
    Upstream,
    chunk,
    fetch,
    head,
    reply,
    request,
    reserve_port,
    reset,
    stall,
    then,
)


def test_requests_attempts_retries_and_stops():
    upstream = Upstream(OK, reset, OK, BUSY)
    proxy = Retryd(
        upstream,
        retry={"max_retries": 2},
        timeouts={"pool_idle": 0},
        breaker={"consecutive_failures": 1000},
        budget={"burst": 10, "ratio": 0, "min_per_second": 0},
    )
    assert [proxy.fetch().status for _ in range(3)] == [200, 200, 503]
    proxy.wait_for_metric("retryd_request_duration_seconds_count", 3)
    expected = {
        'retryd_requests_total{upstream="app",outcome="success"}': 1,
        'retryd_requests_total{upstream="app",outcome="success_after_retry"}': 1,
        'retryd_requests_total{upstream="app",outcome="failure"}': 1,
        'retryd_attempts_total{upstream="app"}': len(upstream.requests),
        'retryd_retries_total{upstream="app",reason="reset"}': 1,
        'retryd_retries_total{upstream="app",reason="503"}': 2,
        'retryd_stops_total{upstream="app",reason="max-retries"}': 1,
        'retryd_stops_total{upstream="app",reason="budget"}': 0,
        'retryd_budget_tokens{upstream="app"}': 7,
        'retryd_budget_burst{upstream="app"}': 10,
        'retryd_request_duration_seconds_bucket{upstream="app",le="+Inf"}': 3,
    }
    metrics = proxy.metrics()
    assert {series: metrics.get(series) for series in expected} == expected


def test_an_open_breaker_and_its_refusals():
    proxy = Retryd(
        Upstream(BUSY),
        retry={"max_retries": 0},
        breaker={"consecutive_failures": 2, "open": "1h", "max_open": "1h"},
    )
    assert proxy.metrics()['retryd_breaker_state{upstream="app"}'] == 0
    for _ in range(5):
        proxy.fetch()
    proxy.wait_for_metric("retryd_requests_total", 3, outcome="rejected")
    assert proxy.metric("retryd_breaker_state") == 2
    assert proxy.metric("retryd_attempts_total") == 2


def test_gauges_rise_and_fall():
    upstream = Upstream(then(gate := Gate(), OK))
    proxy = Retryd(upstream, limits={"max_concurrent": 1})
    clients = [proxy.connect().send(request("PUT", body=b"x" * 100_000)) for _ in range(3)]
    proxy.wait_for_metric("retryd_waiting_requests", 2)
    upstream.wait_for_requests(1)
    assert proxy.metric("retryd_active_attempts") == 1
    assert proxy.metric("retryd_client_connections") == 3
    assert proxy.metric("retryd_upstream_connections") == 1
    assert proxy.metric("retryd_replay_memory_bytes") >= 100_000
    gate.open()
    for client in clients:
        assert client.read_response().status == 200
        client.close()
    for gauge in "waiting_requests active_attempts client_connections replay_memory_bytes".split():
        proxy.wait_for_metric(f"retryd_{gauge}", 0)


def test_a_client_that_leaves_is_cancelled():
    upstream = Upstream(stall)
    proxy = Retryd(upstream)
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    client.reset()
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")


def test_the_duration_ends_with_the_head_and_not_the_body():
    streamed = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    proxy = Retryd(Upstream(then(streamed, gate := Gate(), chunk(b""))))
    start = time.monotonic()
    client = proxy.connect().send(request())
    response = client.read_head()
    until_head = time.monotonic() - start
    for _ in range(20):  # lets time pass, in which the request has not ended
        assert proxy.metric("retryd_requests_total") == 0
    gate.open()
    client.read_body(response)
    proxy.wait_for_metric("retryd_request_duration_seconds_count", 1)
    assert 0 < proxy.metric("retryd_request_duration_seconds_sum") <= until_head


def test_counters_outlive_reloads():
    proxy = Retryd(Upstream(OK))
    proxy.fetch()
    proxy.wait_for_metric("retryd_requests_total", 1)
    assert proxy.reload(retry={"max_retries": 1})
    assert not proxy.reload(retry={"max_retries": "many"})
    proxy.wait_for_metric("retryd_reload_failures_total", 1)
    assert (proxy.metric("retryd_reloads_total"), proxy.metric("retryd_requests_total")) == (1, 1)


def test_labels_are_bounded_and_every_request_is_counted():
    proxy, port = Retryd(retry={"max_retries": 0}), reserve_port()
    for n in range(200):
        assert proxy.fetch(target=f"http://127.0.0.{n + 1}:{port}/").status == 502
    proxy.wait_for_metric("retryd_requests_total", 200)
    names = set(re.findall(r'upstream="([^"]*)"', " ".join(proxy.metrics())))
    assert len(names) == 151 and "(other hosts)" in names


def test_promtool_accepts_it():
    upstream = Upstream(reply(429), OK)
    odd = {'a "b" \\ {c} é': {"url": Upstream(OK).url}}
    proxy = Retryd(upstream, upstreams=odd, backoff={"throttled_base": "1ms"})
    proxy.fetch()
    proxy.fetch(target=Upstream(OK).url)
    text = fetch(proxy.admin_port, target="/metrics").body
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_the_manual_lists_exactly_the_metrics_that_exist():
    text = fetch(Retryd().admin_port, target="/metrics").body.decode()
    manual = (ROOT / "docs/monitoring.md").read_text()
    section = manual.partition("## Metrics")[2].partition("##")[0]
    documented = re.findall(r"`(\w+)[^`]*`", "".join(re.findall(r"^\| .*", section, re.MULTILINE)))
    assert set(documented) - {"upstream"} == set(re.findall(r"# TYPE retryd_(\S+)", text))
