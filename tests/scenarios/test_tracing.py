"""Spans: which requests have them, what they say, and that a collector costs requests nothing."""

import contextlib
import time

import grpc
import pytest
from faults.allocations import FailingAllocator, armed_at_exit
from harness import BUSY, OK, Gate, Retryd, Upstream, close, reply, request, reserve_port, reset
from harness import connect, run, scope, stall, then, wait_until
from harness.collector import CLIENT, CONSUMER, EXPORTED, SERVER, Collector, spans_in
from harness.command import complete, output, under_exec
from harness.h2_grpc import GrpcUpstream, channel_to
from harness.https import Interceptor
from harness.store import with_outbox
from harness.tls import Authority, TlsUpstream

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"
STATUS, RESENDS = "http.response.status_code", "http.request.resend_count"


class Traced(Retryd):
    """It samples every request unless told otherwise."""

    def __init__(self, upstream, collector=None, tracing=(), **config):
        self.collector = collector or Collector()
        settings = {"otlp": self.collector.url, "sample": "100%", **dict(tracing)}
        super().__init__(upstream, tracing=settings, **config)

    def last_spans(self):
        """An exit sends what is queued, so these are all that there will be."""
        self.stop()
        return self.collector.last_spans()


def story(attempts):
    return [(each["retryd.attempt"], each[STATUS], each["error.type"]) for each in attempts]


def test_a_request_is_a_span_and_each_attempt_its_child():
    upstream, began = Upstream(reply(503, {"Connection": "close"}), reset, OK), time.time()
    proxy = Traced(upstream, tracing={"sample": "0%", "service_name": "café"})
    response = proxy.fetch(headers={"traceparent": SAMPLED, "tracestate": "a=1,b=2"})
    whole, *attempts = spans = proxy.collector.wait_for_spans(4)

    [export] = proxy.collector.requests
    assert (export.method, export.target) == ("POST", "/v1/traces")
    assert export["Content-Type"] == "application/json"
    assert {(each.raw["traceId"], each.raw["name"], each["service.name"]) for each in spans} == {
        (TRACE, "GET", "café")
    }
    assert (whole.parent, whole.raw["kind"], whole.raw["traceState"]) == (PARENT, SERVER, "a=1,b=2")
    assert (whole[STATUS], whole["error.type"], whole["url.scheme"]) == (200, None, "http")
    assert whole["retryd.request_id"] == response["Retryd-Request-Id"]
    assert story(attempts) == [
        ("first", 503, "503"),
        ("retry", None, "reset"),
        ("retry", 200, None),
    ]
    assert [each[RESENDS] for each in attempts] == [None, 1, 2]
    assert {(each.parent, each.raw["kind"], each["server.port"]) for each in attempts} == {
        (whole.id, CLIENT, upstream.port)
    }
    assert [(sent["traceparent"], sent["tracestate"]) for sent in upstream.requests] == [
        (each.traceparent, "a=1,b=2") for each in attempts
    ]
    instants = [whole.start, *(t for each in attempts for t in (each.start, each.end)), whole.end]
    assert instants == sorted(instants) and began - 1 < whole.start < time.time() + 1


def test_a_traceparent_that_is_not_sampled_passes_unchanged():
    upstream = Upstream(OK)
    proxy = Traced(upstream)
    proxy.fetch(headers={"traceparent": UNSAMPLED})
    assert (upstream.requests[0]["traceparent"], proxy.last_spans()) == (UNSAMPLED, [])


def test_a_share_of_the_other_requests_start_a_trace():
    upstream = Upstream(OK)
    proxy = Traced(upstream, tracing={"sample": "25%"}, log={"access": True})
    client = proxy.connect()
    for _ in range(400):
        client.fetch()
    spans = proxy.last_spans()
    traces = {each.raw["traceId"] for each in spans if each.parent == ""}
    assert 40 < len(traces) < 170 and len(spans) == 2 * len(traces)
    announced = [sent["traceparent"] for sent in upstream.requests if sent["traceparent"]]
    assert announced == [each.traceparent for each in spans[1::2]]
    assert {line.partition(" trace=")[2] for line in proxy.log_lines(" trace=")} == traces


@pytest.mark.parametrize("values", [[], [SAMPLED.upper()], [SAMPLED + "-more"], [SAMPLED] * 2])
def test_without_one_valid_traceparent_the_trace_starts_afresh(values):
    upstream = Upstream(OK)
    proxy = Traced(upstream)
    proxy.fetch(headers=[*(("traceparent", value) for value in values), ("tracestate", "a=1")])
    whole, attempt = proxy.last_spans()
    assert whole.parent == "" and whole.raw["traceId"] != TRACE and "traceState" not in whole.raw
    sent = upstream.requests[0]
    assert (sent["traceparent"], sent["tracestate"]) == (attempt.traceparent, None)


def test_a_later_version_is_followed_and_passed_on_as_the_first():
    upstream = Upstream(OK)
    proxy = Traced(upstream)
    proxy.fetch(headers={"traceparent": f"cc-{TRACE}-{PARENT}-09-what-the-future-holds"})
    whole, attempt = proxy.last_spans()
    assert (whole.parent, upstream.requests[0]["traceparent"]) == (PARENT, attempt.traceparent)


@pytest.mark.parametrize(
    "target, headers",
    [
        ("/", {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=host;traceparent, Signature=0"}),
        ("/?X-Amz-SignedHeaders=host%3Btraceparent", {}),
        ("/", {"Signature-Input": 'sig=("@method" "traceparent")'}),
    ],
)
def test_a_signed_traceparent_is_left_alone(target, headers):
    upstream = Upstream(BUSY, OK)
    proxy = Traced(upstream)
    proxy.fetch(target=target, headers={"traceparent": SAMPLED, **headers})
    assert [sent["traceparent"] for sent in upstream.requests] == [SAMPLED] * 2
    assert len(proxy.last_spans()) == 3


def test_an_upstreams_headers_can_keep_the_trace_from_it():
    upstream = Upstream(OK)
    proxy = Traced(upstream, app={"headers": {"traceparent": ""}})
    proxy.fetch(headers={"traceparent": SAMPLED})
    assert (upstream.requests[0]["traceparent"], len(proxy.last_spans())) == (None, 2)


@pytest.mark.parametrize("access", [True, False])
def test_spans_have_a_path_only_under_access_and_never_a_query(access):
    upstream = Upstream(OK)
    proxy = Traced(f"{upstream.url}/v1", log={"access": access})
    proxy.fetch(target='/private"\xff?token=SECRET', headers={"Authorization": "SECRET"})
    whole, attempt = proxy.last_spans()
    path = '/private"\\xff' if access else None
    assert whole["url.path"] == path
    assert attempt["url.full"] == (f"{upstream.url}/v1{path}" if access else upstream.url)
    body = proxy.collector.requests[0].body
    assert b"SECRET" not in body and (b"private" in body) == access


@pytest.mark.parametrize("method", ["CONNECT", "OPTIONS"])
def test_an_attempt_that_is_for_the_server_itself_has_no_path_in_its_url(method):
    upstream = Upstream(OK)
    proxy = Traced(f"{upstream.url}/v1", log={"access": True})
    if method == "CONNECT":
        response = connect(proxy.forward_port).fetch(method, upstream.authority)
    else:
        response = proxy.fetch(method, "*")
    _, attempt = proxy.collector.wait_for_spans(2)
    assert (response.status, attempt["url.full"]) == (200, upstream.url)


def test_a_clients_error_is_none_of_the_servers_and_a_made_up_method_names_no_span():
    proxy = Traced(Upstream(reply(404)))
    proxy.fetch("PURGE")
    whole, attempt = proxy.last_spans()
    assert (whole["error.type"], attempt["error.type"], whole.raw["name"]) == (None, "404", "HTTP")
    methods = whole["http.request.method"], whole["http.request.method_original"]
    assert methods == ("_OTHER", "PURGE")


def test_a_hedge_has_its_own_span_and_the_loser_is_no_error():
    def answer_the_hedge(peer, sent):
        if sent["Retryd-Retry"] and upstream.wait_for_requests(2):
            peer.send(OK)

    upstream = Upstream(answer_the_hedge)
    proxy = Traced(upstream, hedge={"after": "50ms"})
    proxy.fetch()
    _, first, hedge = proxy.last_spans()
    assert story([first, hedge]) == [("first", None, None), ("hedge", 200, None)]
    assert first["retryd.cancelled"] and first.start < hedge.start <= first.end
    sent = {each["Retryd-Retry"]: each["traceparent"] for each in upstream.requests}
    assert sent == {None: first.traceparent, "1": hedge.traceparent}


def test_a_resend_a_fallback_and_a_resume_are_in_one_story():
    body, tag = bytes(300_000), {"ETag": '"1"'}
    rest = reply(206, {**tag, "Content-Range": "bytes 299999-299999/300000"}, b"\0")
    backup = Upstream(then(reply(200, tag, body)[:-1], close), rest)
    proxy = Traced(
        Upstream(OK, close, BUSY),
        app={"fallback": "backup", "retry": {"max_retries": 0}},
        upstreams={"backup": {"url": f"http://localhost:{backup.port}"}},
    )
    client = proxy.connect()
    assert [client.fetch().body for _ in range(2)] == [b"ok", body]
    whole, *attempts = proxy.last_spans()[2:]
    assert story(attempts) == [
        ("first", None, "reset"),
        ("resend", 503, "503"),
        ("fallback", 200, "reset"),
        ("resume", 206, None),
    ]
    assert [each["retryd.upstream"] for each in attempts] == ["app", "app", "backup", "backup"]
    assert (whole["retryd.upstream"], whole["error.type"]) == ("backup", None)
    last = attempts[-1]
    assert (last["server.address"], last["network.peer.address"]) == ("localhost", "127.0.0.1")


def test_each_way_to_fail_is_told():
    cut = then(reply(200, body=bytes(300_000))[:-1], close)
    upstream = Upstream(lambda peer, sent: (cut if sent.target == "/cut" else stall)(peer, sent))
    proxy = Traced(upstream, forward={"unlisted": "deny"}, process={"workers": 1})
    assert proxy.fetch(headers={"Retryd-Timeout-Ms": 200}).status == 504
    proxy.connect().send(request(target="/cut")).read_to_end()
    assert proxy.fetch(target="http://unlisted.test/").status == 403
    client = proxy.connect().send(request(target="/left"))
    wait_until(lambda: upstream.requests[-1].target == "/left", "the last request")
    client.reset()
    spans = proxy.last_spans()
    assert [(each["retryd.outcome"], each[STATUS], each["error.type"]) for each in spans] == [
        *[("failure", 504, "504"), (None, None, "timeout")],
        *[("failure", 200, "cut"), (None, 200, "reset")],
        ("rejected", 403, None),
        *[("cancelled", None, None), (None, None, None)],
    ]
    assert spans[0]["retryd.stop"] == "deadline" and spans[3].raw["status"]["message"]


def test_an_injected_fault_is_marked():
    faults = {"share": "100%", "status": 503}
    proxy = Traced(Upstream(OK), app={"faults": faults}, retry={"max_retries": 0})
    proxy.fetch()
    _, attempt = proxy.last_spans()
    assert (attempt[STATUS], attempt["retryd.fault"]) == (503, True)


def test_of_very_many_attempts_the_first_and_the_last_are_kept():
    proxy = Traced(
        Upstream(*[BUSY] * 70, OK),
        retry={"max_retries": 70},
        backoff={"max": "1ms"},
        budget={"enabled": False},
    )
    proxy.fetch()
    whole, *attempts = proxy.last_spans()
    assert [each[RESENDS] for each in attempts] == [None, *range(1, 63), 70]
    assert whole["retryd.attempts_omitted"] == 7


@pytest.mark.parametrize("access", [True, False])
def test_a_grpc_call_has_its_status_and_its_method(access):
    codes, seen = [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.NOT_FOUND], []

    def fail(requests, context):
        seen.append(dict(context.invocation_metadata())["traceparent"])
        context.abort(codes.pop(0), str(list(requests)))

    proxy = Traced(GrpcUpstream(Call=fail).url, retry={"safe": True}, log={"access": access})
    channel_to(proxy.port).unary_unary("/test/Call").future(b"hi").exception()
    spans = proxy.last_spans()
    assert [(each["rpc.response.status_code"], each["error.type"]) for each in spans] == [
        ("NOT_FOUND", None),
        ("UNAVAILABLE", "UNAVAILABLE"),
        ("NOT_FOUND", "NOT_FOUND"),
    ]
    assert {(each.raw["name"], each["network.protocol.version"]) for each in spans} == {
        ("test/Call" if access else "grpc", "2")
    }
    assert seen == [each.traceparent for each in spans[1:]]


def test_a_request_inside_a_tunnel_is_traced_as_https():
    collector = Collector()
    proxy = Interceptor(tracing={"otlp": collector.url, "sample": "100%"})
    upstream = proxy.upstream(OK)
    proxy.open(upstream).fetch()
    whole, attempt = collector.wait_for_spans(2)
    assert (whole["url.scheme"], attempt["url.full"]) == ("https", upstream.url)


def test_each_try_of_a_delivery_is_in_the_trace_that_submitted_it():
    upstream, collector = Upstream(BUSY, OK), Collector()
    proxy = with_outbox(upstream, {"base": "10ms"}, tracing={"otlp": collector.url})
    delivery = proxy.submit(headers={"traceparent": SAMPLED})
    spans = collector.wait_for_spans(5)
    told = [
        (each.raw["kind"], each[STATUS]) for each in spans if each["retryd.delivery"] == delivery
    ]
    assert sorted(told) == [(SERVER, 202), (CONSUMER, 200), (CONSUMER, 503)]
    assert {each.raw["traceId"] for each in spans} == {TRACE}
    attempts = [each.traceparent for each in spans if each.raw["kind"] == CLIENT]
    assert [sent["traceparent"] for sent in upstream.requests] == attempts


@pytest.mark.parametrize("path", ["/otlp", "/otlp/v1/traces"])
def test_a_hosted_collector_gets_tls_and_its_headers(path):
    authority = Authority()
    collector = TlsUpstream(EXPORTED, certificate=authority.issue("127.0.0.1"))
    settings = {"otlp": collector.url + path, "tls": authority.settings, "headers": {"Key": "k"}}
    proxy = Traced(Upstream(OK), collector, settings)
    proxy.fetch()
    [export] = collector.wait_for_requests(1)
    assert (export.target, export["Key"], len(spans_in(export))) == ("/otlp/v1/traces", "k", 2)


def test_check_reads_the_collectors_tls_files():
    settings = {"otlp": "https://127.0.0.1:1", "tls": {"ca_file": "/dev/null"}}
    result = run("check", "-c", Retryd(tracing=settings, running=False).config_path)
    assert result.returncode == 2 and "tracing: tls.ca_file" in result.stderr


@pytest.mark.parametrize("local", [True, False])
def test_a_collector_is_reached_through_the_parent_unless_it_is_local(local):
    parent, collector = Collector(), Collector()
    url = collector.url if local else "http://collector.test"
    through = {"url": parent.url, "except": ["localhost"]}
    proxy = Traced(
        f"http://localhost:{Upstream(OK).port}", collector, {"otlp": url}, parent=through
    )
    proxy.fetch()
    assert len((collector if local else parent).wait_for_spans(2)) == 2


def test_an_export_is_retried_unseen_and_is_no_traffic_of_the_users():
    collector = Collector(BUSY, EXPORTED)
    faults = {"faults": {"share": "100%", "status": 418}}
    proxy = Traced(Upstream(OK), collector, log={"access": True}, defaults=faults)
    proxy.fetch()
    first, second = collector.wait_for_requests(2)
    assert first.body == second.body
    proxy.wait_for_metric("retryd_spans_exported_total", 2)
    assert (proxy.metric("retryd_requests_total"), proxy.metric("retryd_retries_total")) == (1, 0)
    assert [each["name"] for each in proxy.status()["upstreams"]] == ["app"]
    assert len(proxy.log_lines("event=(access|retry)")) == 1


def test_an_export_through_retryd_itself_makes_no_more_spans():
    collector = Collector()
    proxy = Traced(collector, collector)
    assert proxy.reload(tracing={"otlp": f"http://127.0.0.1:{proxy.port}"})
    proxy.fetch()
    export = collector.wait_for_requests(2)[1]
    assert len(spans_in(export)) == 2 and export["traceparent"].endswith("-00")
    proxy.wait_for_metric("retryd_spans_exported_total", 2)
    proxy.stop()
    assert "spans dropped" not in proxy.log


@pytest.mark.parametrize(
    "answer, dropped, cause",
    [
        (reply(400), 2, "answered 400"),
        (reply(500, body=bytes(100_000)), 2, "answered 500"),
        (reply(200, body=b'{"partialSuccess": {"rejectedSpans": "1"}}'), 1, "rejected"),
    ],
    ids=["400", "500", "partial"],
)
def test_spans_that_are_refused_are_counted_and_logged_sparingly(answer, dropped, cause):
    proxy = Traced(Upstream(OK), Collector(answer))
    for turn in (1, 2):
        proxy.fetch()
        proxy.wait_for_metric("retryd_spans_dropped_total", turn * dropped)
    [line] = proxy.wait_for_log("spans dropped")
    assert f"spans={dropped}" in line and cause in line and len(proxy.collector.requests) == 2
    proxy.stop()
    assert len(proxy.log_lines(f"spans={dropped}")) == 2


def test_a_collector_that_hangs_fills_only_a_bounded_queue():
    faults = {"share": "100%", "status": 404}
    proxy = Traced(Upstream(OK), Collector(Gate(), recording=False), app={"faults": faults})
    long, client, sent = request(target="/" + "x" * 1000), proxy.connect(), 0
    while proxy.metric("retryd_spans_dropped_total") == 0:
        assert sent < 9000, "more than the queue holds"
        for _ in range(10):
            client.send(long * 20)
            assert {client.read_response().status for _ in range(20)} == {404}
        sent += 200
    proxy.stop()
    lines = proxy.log_lines("spans dropped")
    assert sum(int(line.split("spans=")[1].split()[0]) for line in lines) == 2 * sent


def test_a_collector_that_is_away_holds_up_neither_requests_nor_the_exit():
    proxy = Traced(Upstream(OK), tracing={"otlp": f"http://127.0.0.1:{reserve_port()}"})
    assert proxy.fetch().verdict == (200, 1, None)
    proxy.stop()
    assert "spans=2" in proxy.log_lines("spans dropped")[0]


def test_tracing_follows_a_reload():
    upstream, first, second = Upstream(OK), Collector(), Collector()
    proxy = Retryd(upstream)
    assert proxy.reload(tracing={"otlp": first.url, "sample": "100%"})
    proxy.fetch()
    proxy.wait_for_metric("retryd_spans_exported_total", 2)
    assert not proxy.reload(
        tracing={"otlp": "https://127.0.0.1:1", "tls": {"ca_file": "/dev/null"}}
    )
    assert proxy.reload(tracing={"otlp": second.url, "tls": None, "service_name": "other"})
    proxy.fetch()
    assert proxy.reload(tracing=None)
    proxy.fetch(headers={"traceparent": SAMPLED})
    proxy.stop()
    assert [each["service.name"] for each in first.last_spans()] == ["retryd"] * 2
    assert [each["service.name"] for each in second.last_spans()] == ["other"] * 2
    assert upstream.requests[2]["traceparent"] == SAMPLED


def test_exec_sends_its_spans_before_it_ends():
    upstream, collector = Upstream(BUSY, OK), Collector()
    config = Traced(None, collector, admin=None, running=False).config_path
    assert output(complete(under_exec("curl", "-qfsS", upstream.url, flags=["-c", config]))) == "ok"
    assert [each[STATUS] for each in collector.last_spans()] == [200, 503, 200]


@armed_at_exit
def test_a_failed_allocation_loses_spans_at_the_most():
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            proxy = Traced(Upstream(BUSY, OK), admin=None, env=allocator.env)
            allocator.arm(turn)
            with contextlib.suppress(ConnectionError):
                assert proxy.fetch().status in (200, 503)
            spans = proxy.last_spans()
            assert allocator.disarm() or len(spans) == 3


def test_a_failed_allocation_leaves_a_reload_whole_or_undone():
    allocator = FailingAllocator()
    proxy = Traced(Upstream(OK), admin=None, env=allocator.env)
    for turn in allocator.turns():
        allocator.arm(turn)
        proxy.reload()
        allocator.disarm()
    assert (proxy.fetch().status, len(proxy.last_spans())) == (200, 2)
