"""What retryd does with particular heads: holds them, rewrites them, or sends them only once."""

import os
import random
import subprocess

import pytest
from harness import BUSY, OK, PATIENCE, Gate, Retryd, Upstream, chunk, close, early, head, reply
from harness import fetch, request, reset, stall, temporary_directory, then
from harness.namespace import in_namespace

STREAM = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
EVENTS = chunk(b"data: 1\n\n") + chunk(b"")
KEY = {"Idempotency-Key": "k"}
LARGE = random.Random(1).randbytes(300_000)


# ---- hold_head ----


@pytest.mark.parametrize("ending", [close, reset])
@pytest.mark.parametrize("method, headers", [("GET", {}), ("POST", KEY)])
def test_a_stream_cut_before_any_output_is_retried(method, headers, ending):
    proxy = Retryd(Upstream(then(STREAM, ending), STREAM + EVENTS), retry={"hold_head": "10m"})
    response = proxy.fetch(method, headers=headers, body=b"a prompt")
    assert (response.verdict, response.body) == ((200, 2, None), b"data: 1\n\n")
    assert "reason=reset" in proxy.wait_for_log("event=retry")[0]


def test_the_first_byte_lets_the_head_go():
    upstream = Upstream(then(STREAM, chunk(b"a"), stall))
    client = Retryd(upstream, retry={"hold_head": "10m"}).connect().send(request())
    assert (client.read_head().status, client.read_chunk()) == (200, b"a")


@pytest.mark.parametrize(
    "method, retry",
    [
        ("GET", {}),
        ("GET", {"hold_head": 0}),
        ("POST", {"hold_head": "10m"}),
        ("GET", {"hold_head": "10m", "max_retries": 0}),
        ("GET", {"hold_head": "10m", "conditions": [503]}),
    ],
    ids=str,
)
def test_a_quiet_streams_head_waits_only_briefly_and_only_for_a_possible_retry(method, retry):
    gate = Gate()
    proxy = Retryd(Upstream(then(STREAM, gate, EVENTS)), retry=retry)
    client = proxy.connect().send(request(method))
    response = client.read_head()
    gate.open()
    assert client.read_body(response).body == b"data: 1\n\n"


# ---- Resuming by date ----


@pytest.mark.parametrize("modified, resumed", [("22:12:20", True), ("22:12:21", False)])
def test_a_download_resumes_on_a_last_modified_a_minute_before_its_date(modified, resumed):
    dates = {
        "Date": "Tue, 14 Nov 2023 22:13:20 GMT",
        "Last-Modified": f"Tue, 14 Nov 2023 {modified} GMT",
    }
    rest = reply(206, {**dates, "Content-Range": "bytes 1000-299999/300000"}, LARGE[1000:])
    gate = Gate()
    upstream = Upstream(then(reply(200, dates, LARGE)[: 1000 - len(LARGE)], gate, close), rest)
    client = Retryd(upstream).connect().send(request())
    response = client.read_head()
    gate.open()
    assert client.read_body(response).complete == resumed
    assert (response.body == LARGE) == resumed
    asked = [(sent["Range"], sent["If-Range"]) for sent in upstream.requests[1:]]
    assert asked == [("bytes=1000-", dates["Last-Modified"])] * resumed


# ---- Location and Host ----


def redirected(proxy, upstream, location, target="/"):
    upstream.play(reply(302, {"Location": location}))
    return proxy.fetch(target=target, headers={"Host": "near:81"})["Location"]


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_a_location_inside_the_upstreams_url_is_rewritten(prefix):
    upstream = Upstream(OK)
    proxy = Retryd(upstream.url + prefix)
    for location, wanted in {
        f"{upstream.url}{prefix}/a/b?c=d#e": "http://near:81/a/b?c=d#e",
        f"{upstream.url}{prefix}": "http://near:81/",
        f"{upstream.url}{prefix}?c": "http://near:81/?c",
        f"//{upstream.authority}{prefix}/a": "http://near:81/a",
        f"{prefix}/a?b": "/a?b",
    }.items():
        assert redirected(proxy, upstream, location) == wanted


def test_any_other_location_is_left_alone():
    upstream = Upstream(OK)
    proxy = Retryd(upstream.url + "/v1")
    for location in (
        f"{upstream.url}/v10/a",
        f"{upstream.url}/v1/../admin",
        f"{upstream.url}/v1//elsewhere.test/",
        f"https://{upstream.authority}/v1/a",
        "http://127.0.0.1:1/v1/a",
        "http://elsewhere.test/v1/a",
        "/login",
        "v1/relative",
    ):
        assert redirected(proxy, upstream, location) == location


def test_a_location_that_names_another_replica_is_rewritten():
    first, second = Upstream(OK), Upstream(OK)
    for replica in first, second:
        replica.play(reply(302, {"Location": f"{second.url}/two/a"}))
    proxy = Retryd([first.url + "/one", second.url + "/two"])
    assert [proxy.fetch()["Location"] for _ in range(2)] == ["http://app.test/a"] * 2


def test_a_forward_listener_and_rewrite_location_false_rewrite_nothing():
    upstream = Upstream(OK)
    proxy, location = Retryd(upstream), f"{upstream.url}/a"
    assert redirected(proxy, upstream, location, target=upstream.url) == location
    assert proxy.reload(app={"rewrite_location": False})
    assert redirected(proxy, upstream, location) == location


@pytest.mark.parametrize("way", ["mapped", "forward"])
def test_a_default_port_is_never_added_to_host(way):
    """In a network of its own, retryd itself can be the server on port 80, and pass Host on."""
    directory = temporary_directory()
    upstream = Upstream(OK, host=directory / "upstream")
    Retryd(
        upstream,
        app={"preserve_host": True},
        upstreams={"web": {"url": "http://127.0.0.1"}},
        listeners=[
            {"address": "127.0.0.1:80", "upstream": "app"},
            {"address": "127.0.0.2:80", "upstream": "app"},
            {"address": f"unix:{directory}/mapped", "upstream": "web"},
            {"address": f"unix:{directory}/forward"},
        ],
        launcher=in_namespace("--net", "ip link set lo up"),
    )
    target, host = ("/", "127.0.0.1") if way == "mapped" else ("http://127.0.0.2/", "127.0.0.2")
    assert fetch(directory / way, target=target).status == 200
    assert upstream.requests[0]["Host"] == host


# ---- Fields that change what is sent ----


def test_an_offer_of_h2c_is_dropped_and_the_request_is_retried_as_any_other():
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    upstream = Upstream(BUSY, OK)
    assert Retryd(upstream).fetch(headers=offer).verdict == (200, 2, None)
    for sent in upstream.requests:
        assert [sent[name] for name in offer] == [None] * 3


@pytest.mark.parametrize("failure, status", [(BUSY, 503), (reset, 502)], ids=["503", "reset"])
def test_a_request_with_a_dpop_proof_is_sent_only_once(failure, status):
    upstream = Upstream(OK, failure, OK)
    client = Retryd(upstream, retry={"unprocessed_statuses": [503]}).connect()
    client.fetch()  # so that the reset looks like a stale connection's
    assert client.fetch(headers={"DPoP": "a.b.c", **KEY}).verdict == (status, 1, "not-idempotent")
    assert len(upstream.requests) == 2


def test_stripes_sdks_are_told_not_to_retry_whenever_the_others_are():
    upstream = Upstream(BUSY)
    proxy = Retryd(upstream, retry={"max_retries": 1}, budget={"burst": 1, "min_per_second": 0})
    for method, stop, advice in [
        ("GET", "max-retries", "false"),
        ("GET", "budget", "false"),
        ("POST", "not-idempotent", None),
    ]:
        response = proxy.fetch(method)
        assert response["Retryd-Stop"] == stop
        assert (response["X-Should-Retry"], response["Stripe-Should-Retry"]) == (advice, advice)


def test_the_409_to_a_request_in_doubt_is_waited_out_past_max_retries():
    upstream = Upstream(reset, *[reply(409)] * 4, reply(201))
    proxy = Retryd(upstream, retry={"max_retries": 1})
    assert proxy.fetch("POST", headers=KEY).verdict == (201, 6, None)


def test_the_resend_on_a_stale_connection_is_logged_and_counted():
    proxy = Retryd(Upstream(OK, close, OK))
    client = proxy.connect()
    client.fetch()
    assert client.fetch("PUT", "/secret?token", body=b"a write").verdict == (200, 1, None)
    (line,) = proxy.wait_for_log("event=resend")
    assert "upstream=app method=PUT" in line and "secret" not in line
    assert proxy.metric("retryd_stale_resends_total", upstream="app") == 1


@pytest.mark.parametrize("listener", ["mapped", "forward"])
def test_curl_sends_again_without_expect_after_a_417(listener):
    upstream, file = Upstream(early(reply(417), close), OK), temporary_directory() / "file"
    body = LARGE * 4  # curl asks first only for more than 1 MiB
    file.write_bytes(body)
    proxy = Retryd(upstream)
    route = [f"http://127.0.0.1:{proxy.port}/"]
    if listener == "forward":
        route = ["-x", f"127.0.0.1:{proxy.forward_port}", f"{upstream.url}/"]
    argv = ["curl", "-qsS", "--expect100-timeout", "60", "-T", file, *route]
    output = subprocess.check_output(argv, env={"PATH": os.environ["PATH"]}, timeout=PATIENCE)
    assert output == b"ok"
    assert [sent["Expect"] for sent in upstream.requests] == ["100-continue", None]
    assert upstream.requests[1].body == body
