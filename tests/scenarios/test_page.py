"""The live page, in headless Chromium."""

import contextlib
import re
import shlex
import signal
import subprocess
import time
from datetime import datetime

import pytest
from grpc import StatusCode
from harness import BUSY, OK, Redis, Retryd, Upstream, close, connect, fetch, head, in_parallel
from harness import reply, request, reserve_port, run, stall, then, wait_until
from harness.browser import Browser
from harness.grpc_peer import GrpcServer, call, channel_to
from harness.store import Durable, Receiver, with_outbox
from harness.tls import Authority, TlsUpstream
from harness.troubles import with_a_bad_replica, with_a_broken_route, with_held_requests

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
HALF_A_BODY = head("HTTP/1.1 200 OK", {"Content-Length": "10"}) + b"hello"
UNPROTECTED = {"retry": {"max_retries": 0}, "breaker": {"enabled": False}}


@pytest.fixture(scope="module")
def chromium():
    with Browser() as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    chromium.emulate(1280, 800)
    yield chromium
    chromium.get("about:blank")
    errors = [line for line in chromium.get_log("browser") if line["source"] != "network"]
    assert errors == []


def failing_proxy(name="app"):
    proxy = Retryd(
        upstreams={name: {"url": Upstream(BUSY, OK, BUSY).url, "hosts": ["app"]}},
        retry={"max_retries": 1},
        breaker={"consecutive_failures": 2, "open": "1h", "max_open": "1h"},
        budget={"burst": 10, "ratio": 0, "min_per_second": 0},
    )
    for _ in range(4):
        proxy.fetch(target="http://app/")
    proxy.wait_for_metric("retryd_requests_total", 4)
    return proxy


def test_it_shows_what_happened_before_it_was_opened(browser):
    proxy = failing_proxy()
    browser.open(proxy.admin_port)
    assert browser.texts("#headline") == ["app is failing"]
    assert browser.texts(".breaker")[0].startswith("open, probe in")
    assert browser.texts(".success, .failures, .tokens") == ["25%", "3", "8 of 10"]
    assert browser.texts(".causes, .retried") == ["503 (2), breaker-open (1)", "retried: 503 (2)"]
    assert browser.text(".pause") == "pauses up to 60 min"
    assert browser.texts(".reason") == ["breaker-open", "max-retries"]
    assert browser.texts(".advice") == [stop["advice"] for stop in proxy.status()["stops"]]
    wait_until(lambda: "peak 0/s" not in browser.texts(".peak"), "the charts")
    lines = [line.get_attribute("d") for line in browser.find_elements("css selector", ".line")]
    assert len(lines) == 5 and all(line.startswith("M") for line in lines)


def test_one_broken_route_does_not_read_as_a_dead_upstream(browser):
    browser.open(with_a_broken_route().admin_port)
    assert browser.texts("#headline, .scopes") == ["app is strained", "for 1 caller–route pair"]
    assert "The rest are served" in browser.texts(".summary")[0]


def test_it_shows_the_ratio_the_limit_and_holds(browser):
    browser.open(with_held_requests(2).admin_port)
    shown = browser.texts(".ratio, .limit, .holds")
    assert shown == ["a success earns 0.5", "no limit", "2 held, in 1 hold"]


def test_it_shows_when_a_read_would_be_hedged(browser):
    proxy = Retryd(Upstream(OK))
    proxy.fetch()
    browser.open(proxy.admin_port)
    browser.wait_for_text(".hedge", "a hedge after 60 s")


def test_it_shows_each_replica(browser):
    proxy, bad = with_a_bad_replica()
    browser.open(proxy.admin_port)
    assert browser.texts(".replicas .failing") == [f"{bad} asked to wait 0 in flight"]
    assert browser.texts(".replicas .ok .state") == ["healthy"]


def test_it_loads_nothing_from_elsewhere(browser):
    port = failing_proxy().admin_port
    browser.open(port)
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    paths = {entry["name"].removeprefix(f"http://127.0.0.1:{port}") for entry in loaded}
    assert paths == {"/page.css", "/page.js", "/status"}
    assert fetch(port)["Content-Security-Policy"].startswith("default-src 'none';")


def test_it_follows_the_daemon_through_trouble_death_and_return(browser):
    upstream = Upstream(OK, BUSY)
    proxy = Retryd(upstream)
    proxy.fetch()
    browser.open(proxy.admin_port)
    browser.wait_for_text("#headline", "No upstream is in trouble")
    proxy.fetch()
    browser.wait_for_text("title", "app is failing")
    proxy.stop()
    browser.wait_for_text("#headline", "retryd is not answering")
    proxy.start()
    browser.wait_for_text("#headline", "No requests")
    assert browser.texts("figure, #stops li, #incidents li") == []
    assert "Started" in browser.text("#events")


def test_it_says_when_the_fleet_is_away(browser):
    redis = Redis()
    proxy = Retryd(Upstream(OK), fleet={"redis": redis.url, "name": "shop"})
    browser.open(proxy.admin_port)
    browser.wait_for_text(".fleet", "Fleet: connected. Budgets are shared by 1 sidecar.")
    assert browser.shows(".fleet")
    redis.kill()
    browser.wait_for_text("#headline", "Redis is away")
    assert "retries on its share, 1/1 of each budget" in browser.text("#detail")
    assert proxy.fetch().status == 200
    redis.start()
    browser.wait_for_text(".fleet", "Fleet: connected")
    assert browser.text("#headline") == "No upstream is in trouble"


def without_content_security_policy(port):
    def relay(connection, request):
        response = fetch(port, target=request.target)
        fields = {"Content-Type": response["Content-Type"]}
        connection.send(reply(response.status, fields, response.body))

    return Upstream(relay).port


def test_markup_in_a_name_stays_text_even_without_the_content_security_policy(browser):
    proxy = failing_proxy(MARKUP)
    assert proxy.fetch(target="http://<img/src=x>.test/").status == 400
    browser.open(without_content_security_policy(proxy.admin_port))
    assert set(browser.texts(".name")) == {MARKUP}
    assert browser.texts("#headline") == [f"{MARKUP} is failing"]
    assert browser.texts("img") == []


def test_more_hosts_than_the_daemon_remembers(browser):
    proxy, port = Retryd(retry={"max_retries": 0}), reserve_port()
    client = connect(proxy.forward_port)
    for n in range(4200):
        assert client.fetch(target=f"http://127.0.{n // 200}.{n % 200 + 1}:{port}/").status == 502
    proxy.wait_for_metric("retryd_requests_total", 4200)
    browser.open(proxy.admin_port)
    names = browser.texts("article .name")
    assert len(names) == 151 and "(other hosts)" in names
    assert browser.text("#headline") == "(other hosts) is failing"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_light_and_dark(browser, scheme):
    browser.emulate(360, 740, scheme)
    browser.open(failing_proxy("a" * 60).admin_port)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    background = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    red = int(background.removeprefix("rgb(").split(",")[0])
    assert (red < 128) == (scheme == "dark")


def test_it_shows_grpc_statuses_where_there_are_any(browser):
    proxy = Retryd(GrpcServer(StatusCode.OK, StatusCode.UNAVAILABLE).url)
    browser.open(proxy.admin_port)
    row = browser.find_element("css selector", ".grpc")
    assert not row.is_displayed()
    channel = channel_to(proxy.port)
    for _ in range(3):
        call(channel)
    browser.wait_for_text(".grpc-calls", "unavailable (2), ok (1)")
    assert row.is_displayed()
    assert browser.texts(".success") == ["33.3%"]
    assert browser.texts("#stops .extent")[0].endswith("status grpc-unavailable")


def succeeds(proxy, target="/", method="GET"):
    """Whether a client gets a whole 200."""
    with contextlib.suppress(ConnectionError):
        response = proxy.fetch(method, target)
        return response.status == 200 and response.complete
    return False


def printed(proxy):
    return run("status", "--admin", f"127.0.0.1:{proxy.admin_port}").stdout


def assert_all_agree(browser, proxy):
    """The page and the command give the headline of /status."""

    def agree():
        text, detail = (proxy.status()["headline"][key] for key in ("text", "detail"))
        shown = browser.texts("#headline, #detail") == [text, detail]
        return shown and f"{text}. {detail}" in printed(proxy)

    wait_until(agree, "one headline")


def with_upstreams(count, upstream, **options):
    """Each is named uN, and reached as http://uN/."""
    others = {f"u{n}": {"url": f"{upstream.url}/{n}", "hosts": [f"u{n}"]} for n in range(count)}
    return Retryd(upstreams=others, **options)


def test_before_any_traffic_each_listener_has_a_command_that_works(browser):
    proxy = Retryd(Upstream(OK))
    browser.open(proxy.admin_port)
    assert browser.text("#headline") == "No requests yet" and browser.shows(".command")
    commands = dict(zip(browser.texts(".role"), browser.texts(".command")))
    assert f"-x http://127.0.0.1:{proxy.forward_port} " in commands["Forward proxy"]
    assert all(command in printed(proxy) for command in commands.values())
    browser.click("#listeners button")
    assert browser.execute_script("return `${getSelection()}`") == browser.texts(".command")[0]
    output = subprocess.check_output([*shlex.split(commands["app"]), "-s", "--noproxy", "*"])
    assert output.startswith(b"HTTP/1.1 200")
    browser.wait_for_text("#headline", "No upstream is in trouble")
    assert not browser.shows(".command")


def test_an_upstream_that_never_answers_is_a_warning_while_its_clients_still_wait(browser):
    proxy = Retryd(Upstream(stall))
    for _ in range(2):
        proxy.connect().send(request())
    browser.open(proxy.admin_port)
    browser.wait_for_text("#detail", "2 requests have had no answer")
    assert browser.texts("#headline, .overdue") == ["app is strained", "2 overdue"]
    assert proxy.metric("retryd_overdue_requests") == 2
    assert proxy.metric("retryd_requests_total") == 0


@pytest.mark.parametrize(
    "hang", [stall, then(HALF_A_BODY, stall)], ids=["before the head", "in the body"]
)
def test_clients_that_give_up_count_against_the_upstream(browser, hang):
    def serve(connection, asked):
        then(hang if asked["Hang"] == "True" else OK)(connection, asked)

    upstream = Upstream(serve)
    proxy = Retryd(upstream, limits={"max_concurrent": 100}, **UNPROTECTED)
    began = time.monotonic()
    clients = [proxy.connect().send(request(headers={"Hang": str(n % 5 < 2)})) for n in range(20)]
    served = [client for n, client in enumerate(clients) if n % 5 >= 2]
    assert {client.read_response().status for client in served} == {200}
    upstream.wait_for_requests(20)
    waiting = [client for client in clients if client not in served]
    for client in waiting if hang is not stall else []:
        client.read_head()
        assert client.read(5) == b"hello"
    time.sleep(max(1, time.monotonic() - began))  # their patience, which is past the usual time
    for client in waiting:
        client.close()
    proxy.wait_for_metric("retryd_requests_total", 20)
    browser.open(proxy.admin_port)
    assert browser.texts(".success, .failures") == ["60%", "8 (8 gave up)"]
    assert browser.texts("#headline, .cause") == [
        "app is failing",
        "Clients give up waiting for its answer.",
    ]
    assert proxy.metric("retryd_abandoned_requests_total") == 8


def test_a_client_that_half_closes_or_leaves_a_stream_has_not_given_up():
    events = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + b"2\r\nhi\r\n"
    proxy = Retryd(Upstream(OK, then(events, stall)))
    proxy.process.send_signal(signal.SIGSTOP)  # so that it finds the FIN right behind the request
    client = proxy.connect().send(request()).half_close()
    proxy.process.send_signal(signal.SIGCONT)
    assert client.read_response().status == 200
    client = proxy.connect().send(request())
    client.read_head()
    assert client.read_chunk() == b"hi"
    time.sleep(0.5)
    client.reset()
    proxy.wait_for_metric("retryd_requests_total", 2)
    assert proxy.status()["upstreams"][0]["total"]["success_rate"] == 1


def test_each_cause_takes_over_from_the_one_before(browser):
    authority = Authority()
    upstream = TlsUpstream(BUSY, certificate=authority.issue("127.0.0.1"))
    tls = {"tls": authority.settings}
    proxy = Retryd(upstream, app=tls, timeouts={"pool_idle": 0}, **UNPROTECTED)
    browser.open(proxy.admin_port)
    seen = []

    def fail_until_shown(cause):
        def is_shown():
            seen.append(succeeds(proxy))
            return cause in browser.text(".cause")

        wait_until(is_shown, cause)

    fail_until_shown("It answers 503.")
    upstream.play(reply(500))
    fail_until_shown("It answers 500.")
    upstream.play(then(HALF_A_BODY, close))
    fail_until_shown("It cuts responses short.")
    expired = TlsUpstream(OK, certificate=authority.issue("127.0.0.1", days=(-2, -1)))
    assert proxy.reload(app={"url": expired.url})
    fail_until_shown("A certificate is refused: certificate has expired.")
    proxy.wait_for_metric("retryd_requests_total", len(seen))
    assert not any(seen) and proxy.status()["upstreams"][0]["total"]["failed"] == len(seen)
    assert "cause: A certificate is refused" in printed(proxy)


def test_an_upstream_that_comes_back_is_recovering_and_its_outage_stays_listed(browser):
    upstream = Upstream(reply(500))
    proxy = Retryd(upstream, retry={"max_retries": 0}, breaker={"open": "50ms"})
    began = time.time()
    seen = [succeeds(proxy) for _ in range(20)]
    proxy.wait_for_metric("retryd_requests_total", 20)
    browser.open(proxy.admin_port)
    assert browser.texts("#headline, .success") == ["app is failing", "0%"]
    assert_all_agree(browser, proxy)
    upstream.play(OK)
    wait_until(lambda: seen.append(succeeds(proxy)) or all(seen[-20:]), "20 successes")
    ended = time.time()
    browser.wait_for_text("#headline", "app is recovering")
    assert_all_agree(browser, proxy)
    share = 100 * sum(seen) / len(seen)
    wait_until(lambda: abs(float(browser.text(".success")[:-1]) - share) < 0.11, f"{share}%")
    (incident,) = proxy.status()["incidents"]
    assert began - 2 < incident["first"] <= incident["last"] < ended + 1
    assert browser.text("#incidents .name, #incidents .state") == "app was failing"
    assert browser.text("#incidents .why") == "It answers 500."
    clock, failed = re.match(
        r"(.*) to .*; (\S+) failed", browser.text("#incidents .extent")
    ).groups()
    assert int(failed.replace(",", "")) == seen.count(False)
    near = [datetime.fromtimestamp(incident["first"] + off).strftime("%T") for off in (-1, 0, 1)]
    assert clock[-8:] in near
    assert f"{seen.count(False)} failed (500)" in printed(proxy)


def test_a_dead_upstream_leads_and_single_failures_do_not_push_it_out(browser):
    dead = Upstream(listening=False)
    app = {"url": dead.url, "hosts": ["zz"], "retry": {"restart_grace": 0}}
    proxy = with_upstreams(22, Upstream(BUSY), running=False)
    proxy.configure(upstreams={"zz": app})
    proxy.start()
    assert not any(succeeds(proxy, "http://zz/") for _ in range(12))
    assert not any(succeeds(proxy, f"http://u{n}/", "POST") for n in range(22))
    proxy.wait_for_metric("retryd_requests_total", 34)
    browser.open(proxy.admin_port)
    assert browser.text("#headline") == "zz is failing"
    assert browser.text("#detail").startswith("It refuses connections.")
    assert browser.texts("article .name")[0] == browser.texts("#incidents .name")[0] == "zz"
    assert "zz" in browser.texts("#stops .name")
    assert_all_agree(browser, proxy)


def test_a_dead_upstreams_amplification_and_p99_are_what_its_clients_saw(browser):
    proxy = Retryd(
        Upstream(listening=False),
        retry={"restart_grace": 0},
        backoff={"base": "100ms", "max": "100ms"},
        breaker={"enabled": False},
    )
    ratios = []

    def ask(n):
        time.sleep(n / 10)
        began = time.monotonic()
        attempts = proxy.fetch().verdict[1]
        took = time.monotonic() - began
        ratios.append(proxy.status()["upstreams"][0]["last_minute"]["amplification"] or 0)
        return attempts, took

    attempts, took = zip(*in_parallel(10, ask))
    proxy.wait_for_metric("retryd_requests_total", 10)
    figures = proxy.status()["upstreams"][0]["total"]
    assert max(ratios) <= 6 and figures["amplification"] == sum(attempts) / 10
    assert 0 < figures["p99_ms"] <= max(took) * 1000 + 5
    browser.open(proxy.admin_port)
    wait_until(lambda: "peak 0.00×" not in browser.texts(".peak"), "the chart")
    assert 1 <= float(browser.texts(".peak")[3].strip("peak ×")) <= 6


def test_refusals_a_failed_reload_and_a_restart_are_shown(browser):
    proxy = Retryd(Upstream(OK), running=False)
    proxy.config["listeners"][1]["allow_clients"] = ["127.0.0.2"]
    proxy.configure()
    proxy.start()
    browser.open(proxy.admin_port)
    assert "retryd started" in browser.text("#notices")
    assert [proxy.fetch().status for _ in range(3)] == [403] * 3
    browser.wait_for_text("#headline", "retryd refused 3 requests with 403")
    assert "this client's address is not allowed" in browser.text("#detail")
    assert not proxy.reload(colour="red")
    browser.wait_for_text("#verdict", 'unknown key "colour"')
    assert "A reload failed" in printed(proxy) and "Refused 3 with 403" in browser.text("#events")
    assert proxy.reload(colour=None, process={"workers": 7})
    browser.wait_for_text(".restart-needed", "process.workers")
    assert "reload failed" not in browser.text("body").lower()
    proxy.stop()
    proxy.start()
    browser.wait_for_text("#notices", "retryd restarted")


def test_the_warning_stays_in_view_when_retryd_stops(browser):
    proxy = with_upstreams(20, Upstream(OK))
    browser.open(proxy.admin_port)
    browser.execute_script("scrollTo(0, 1500)")
    proxy.stop()
    browser.wait_for_text("#headline", "retryd is not answering")
    assert browser.top_of("header") < -1000 and 0 <= browser.top_of("#headline") < 100


def test_sixty_upstreams_have_links_and_a_filter_and_stay_put_while_being_read(browser):
    proxy = with_upstreams(60, Upstream(BUSY))
    browser.open(proxy.admin_port, "#upstream-u30")
    wait_until(lambda: 0 < browser.top_of("#upstream-u30") < 300, "the linked card")
    order, place = browser.texts("article .name"), browser.top_of("#upstream-u30")
    for name in "u3", "u50", "u50", "u50":
        assert not succeeds(proxy, f"http://{name}/")
    browser.wait_for_text("#headline", "u50 and 1 more are failing")
    assert browser.texts("article .name") == order
    assert abs(browser.top_of("#upstream-u30") - place) < 2

    browser.click("#headline a")
    wait_until(lambda: 0 < browser.top_of("#upstream-u50") < 300, "the failing card")
    browser.click("#sort")
    assert browser.texts("article .name")[:2] == ["u50", "u3"] and not browser.shows("#sort")

    browser.find_element("id", "filter").send_keys("U5 idle")
    assert browser.texts("article:not([hidden]) .name") == ["u5"] + [f"u5{n}" for n in range(1, 10)]
    assert browser.text("#matches") == "10 of 60 upstreams"
    browser.click("#incidents a")
    assert browser.text("#matches") == "60 upstreams"


def test_forced_breakers_and_faults_say_when_they_end(browser):
    proxy = Durable(Upstream(OK), app={"faults": {"share": "20%", "delay": "5ms"}})
    browser.open(proxy.admin_port)
    assert browser.text("#headline") == "Faults are on for app"
    assert "20% of attempts get a delay of 5 ms, from the config" in browser.text(".override")

    def command(*words):
        assert run(*words, "--control", proxy.control).returncode == 0

    command("fault", "app", "--share", "100%", "--status", "500", "--for", "5h")
    assert proxy.fetch().status == 500
    browser.wait_for_text(".cause", "It answers 500: an injected fault.")
    assert re.search(r"100% of attempts get 500, until .*, 5 h from now", browser.text(".override"))
    command("breaker", "app", "open", "--for", "3h")
    browser.wait_for_text(".breaker", "forced open")
    assert "The breaker of app is forced open. This ends in 3 h." in browser.texts("#notices li")
    assert "This ends in 3 h." in printed(proxy) and "This ends in 5 h." in printed(proxy)
    assert abs(proxy.status()["upstreams"][0]["forced"]["until"] - time.time() - 10800) < 100
    assert proxy.metric("retryd_breaker_forced", state="open") == 1
    assert proxy.metric("retryd_fault_share") == 1
    command("breaker", "app", "auto")
    command("fault", "app", "--share", "50%", "--reset")
    browser.wait_for_text(".faults", "50% of its attempts are reset")
    assert browser.text(".breaker") == "closed"


def test_it_shows_the_outbox_and_the_store(browser):
    receiver = Receiver(lambda asked: reply(410) if asked.target == "/gone" else OK)
    proxy = with_outbox(receiver, store={"max_size": "64MiB"})
    for target in "/here", "/gone", "/gone":
        proxy.submit(target)
    browser.open(proxy.admin_port)
    browser.wait_for_text("body", "1 outbox endpoint is disabled")
    wait_until(
        lambda: browser.texts(".pending, .disabled, .delivered") == ["2", "1", "1"], "the backlog"
    )
    assert browser.text(".size").endswith("of 64 MiB") and browser.text(".errors") == "0 errors"
    assert "Outbox: 2 pending" in printed(proxy) and "of 64.0 MiB; errors 0" in printed(proxy)
    assert proxy.metric("retryd_outbox_pending") == 2 and proxy.metric("retryd_store_bytes") > 0
    wait_until(lambda: 0 < proxy.metric("retryd_outbox_oldest_age_seconds") < 600, "its age")


def test_it_says_when_the_store_is_full(browser):
    proxy = with_outbox(Upstream(reply(410)), store={"max_size": "1MiB"})
    wait_until(lambda: proxy.fetch("POST", body=bytes(200_000)).status == 503, "a full store")
    browser.open(proxy.admin_port)
    assert "The store is failing" in browser.text("#headline, #notices")
    assert browser.text(".errors") != "0 errors" and "Store error" in browser.text("#events")
    assert proxy.metric("retryd_store_errors_total") >= 1
    assert "The store is failing" in printed(proxy)
