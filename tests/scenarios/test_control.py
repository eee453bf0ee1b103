"""`retryd breaker` and `retryd tail`, and how a command names an upstream."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import (
    BUSY,
    OK,
    Gate,
    Upstream,
    reply,
    reset,
    run,
    temporary_directory,
    then,
    wait_until,
)
from harness.control import Controlled, Tail

SHUT = (503, 0, "breaker-open")


@pytest.mark.parametrize("enabled", [True, False])
def test_forced_open_nothing_is_sent_through_a_reload_until_auto(enabled):
    upstream = Upstream(OK)
    proxy = Controlled(upstream, breaker={"enabled": enabled})
    assert "forced open for 10m" in proxy.tell("breaker", "app", "open")
    proxy.wait_for_log(r"breaker forced.* upstream=app state=open for=10m")
    assert proxy.reload(retry={"max_retries": 1})
    client = proxy.connect()
    assert {client.fetch(target=f"/route{n}").verdict for n in range(120)} == {SHUT}
    assert client.fetch()["Retry-After"] == "5"
    assert (upstream.connections, proxy.status()["upstreams"][0]["breaker"]) == (0, "open")

    assert json.loads(proxy.tell("breaker", "app", "auto", "--json"))["breaker"] == "auto"
    assert proxy.fetch().verdict == (200, 1, None)
    proxy.wait_for_log(r"breaker released.* upstream=app cause=command")


def test_forced_closed_a_route_that_was_shut_out_is_served():
    proxy = Controlled(Upstream(BUSY), retry={"max_retries": 0}, breaker={"open": "1h"})
    wait_until(lambda: proxy.fetch().verdict == SHUT, "the breaker to open")
    proxy.tell("breaker", "app", "closed")
    assert {proxy.fetch().verdict for _ in range(40)} == {(503, 1, "max-retries")}


def test_forced_open_requests_go_to_the_fallback():
    spare = {"spare": {"url": Upstream(OK).url}}
    proxy = Controlled(Upstream(OK), app={"fallback": "spare"}, upstreams=spare)
    proxy.tell("breaker", "app", "open")
    assert proxy.fetch("POST")["Retryd-Upstream"] == "spare"


def test_each_order_ends_by_itself_with_no_traffic_and_the_latest_sets_the_time():
    proxy = Controlled(Upstream(OK))
    proxy.tell("breaker", "app", "open", "--for", "1h")
    proxy.tell("fault", "app", "--status", "418")
    proxy.tell("breaker", "app", "open", "--for", "50ms")
    proxy.wait_for_log(r"breaker released.* cause=expired")
    assert proxy.fetch().status == 418
    proxy.tell("fault", "app", "--reset", "--for", "50ms")
    proxy.wait_for_log(r"faults off.* cause=expired")
    assert proxy.fetch().verdict == (200, 1, None)


def test_an_order_ends_when_a_reload_removes_its_upstream():
    other = Upstream(OK)
    proxy = Controlled(upstreams={"other": {"url": other.url}})
    proxy.tell("breaker", "other", "open")
    assert proxy.reload(upstreams=None)
    proxy.wait_for_log(r"breaker released.* upstream=other cause=removed")
    assert proxy.reload(upstreams={"other": {"url": other.url}})
    assert proxy.fetch(target=other.url).status == 200


def test_an_unlisted_host_is_named_by_its_url_even_before_its_first_request():
    shed, spared = Upstream(OK), Upstream(OK)
    proxy = Controlled()
    assert proxy.tell("breaker", shed.url + "/", "open").startswith(shed.url + ": ")
    assert proxy.reload()
    assert proxy.fetch(target=shed.url).verdict == SHUT
    assert proxy.fetch(target=spared.url).status == 200


def test_a_listed_upstreams_url_stands_for_it():
    upstream = Upstream(OK)
    assert Controlled(upstream).tell("breaker", upstream.url, "open").startswith("app: ")


def test_an_unknown_upstream_gets_a_suggestion():
    unlisted = Upstream(OK)
    proxy = Controlled(Upstream(OK))
    proxy.fetch(target=unlisted.url)
    for words, hint in [
        (["breaker", "apq", "open"], 'did you mean "app"?'),
        (["fault", unlisted.authority], f'did you mean "{unlisted.url}"?'),
        (["tail", "nothing-like-it"], "lists app; name an unlisted host as scheme://host:port"),
        (["breaker", unlisted.url + "/orders", "open"], "no path"),
        (["tail", "zzzzzz\x1b[2J"], r"\x1b[2J"),
    ]:
        result = proxy.command(*words)
        assert (result.returncode, result.stdout) == (1, "") and hint in result.stderr
    assert proxy.reload(forward={"unlisted": "deny"})
    assert "no request can go to" in proxy.command("fault", "http://other.test").stderr


@pytest.mark.parametrize(
    "words, culprit",
    [
        ("breaker app", "open, closed or auto"),
        ("breaker app opne", "opne"),
        ("breaker app open --for 10", "needs a unit"),
        ("breaker app open --for 0", "above 0"),
        ("breaker app auto --for 1m", "--for"),
        ("breaker app open --share 1%", "retryd fault"),
        ("breaker app open --admin 127.0.0.1:1", "--control"),
        ("fault", "an upstream"),
        ("fault app on", "'on'"),
        ("fault app off --reset", "--reset"),
        ("fault app --share 20", "20%"),
        ("fault app --share some", "--share"),
        ("fault app --status 101", "200 to 599"),
        ("fault app --status 503 --delay 1s", "only one"),
        ("tail app other", "other"),
        ("tail \udcff", "UTF-8"),
        ("fault app --delay \udcff", "UTF-8"),
    ],
)
def test_bad_usage_is_found_without_a_daemon(words, culprit):
    result = run(*words.split(), "--control", f"unix:{temporary_directory()}/absent")
    assert (result.returncode, result.stdout) == (2, "") and culprit in result.stderr


def test_tail_prints_each_request_of_its_upstream_with_all_attempts():
    other = Upstream(OK)
    proxy = Controlled(Upstream(BUSY, reset, reset, reply(203)))
    ours, everything = Tail(proxy.socket, "app", "--json"), Tail(proxy.socket, "--json")
    unlisted = Tail(proxy.socket, other.url, "--json")
    proxy.fetch(target=other.url + "/elsewhere")
    response = proxy.fetch(target="/orders?token=secret")

    assert {each["path"] for each in everything.requests(2)} == {"/elsewhere", "/orders"}
    assert [each["path"] for each in unlisted.requests(1)] == ["/elsewhere"]
    [request] = ours.requests(1)
    assert (request["id"], request["status"]) == (response["Retryd-Request-Id"], 203)
    results = [each.get("status") or each["failure"] for each in request["attempts"]]
    assert results == [503, "reset", "reset", 203]


def test_tail_prints_a_request_that_was_under_way_when_it_began():
    gate = Gate()
    upstream = Upstream(BUSY, then(gate, OK))
    proxy = Controlled(upstream)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(proxy.fetch, target="/hung")
        wait_until(lambda: len(upstream.requests) == 2, "the retry")
        tail = Tail(proxy.socket, "app", "--json")
        gate.open()
    [request] = tail.requests(1)
    assert (request["path"], request["status"], request["attempts_omitted"]) == ("/hung", 200, 2)


def test_tail_prints_text_goes_on_through_a_reload_and_says_when_the_daemon_stops():
    proxy = Controlled(Upstream(OK), retry={"max_retries": 1})
    tail = Tail(proxy.socket)
    assert proxy.reload(app={"faults": {"reset": True}})
    proxy.fetch(target="/orders")
    request, first, retry = tail.lines(3)
    print(request, first, retry, sep="\n")
    assert re.search(r"Z app GET /orders 502 [\d.]+ms failure stop=max-retries id=\w+", request)
    assert " first " in first and re.search(r" retry .* reset [\d.]+ms fault: ", retry)
    proxy.stop()
    assert tail.process.wait() == 1 and "stopping" in tail.errors


def test_a_tail_that_stops_reading_loses_lines_and_holds_nothing_up():
    proxy = Controlled(Upstream(OK))
    proxy.tell("breaker", "app", "open")
    tail = Tail(proxy.socket, "--json")
    tail.process.send_signal(signal.SIGSTOP)
    client, sent = proxy.connect(), 6000
    try:
        for _ in range(sent):
            assert client.fetch(target="/" + "x" * 300).verdict == SHUT
        proxy.tell("breaker", "app", "auto")
    finally:
        tail.process.send_signal(signal.SIGCONT)

    def missed():
        return sum(map(int, re.findall(r"missed (\d+)", tail.errors)))

    wait_until(lambda: missed() + len(tail.lines()) == sent, "each request to be accounted for")
    assert missed() > 0
