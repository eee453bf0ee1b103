"""The live page, in headless Chromium."""

import os
import shutil

import pytest
from grpc import StatusCode
from harness import (
    BUSY,
    OK,
    Redis,
    Retryd,
    Upstream,
    connect,
    fetch,
    reply,
    reserve_port,
    wait_until,
)
from harness.grpc_peer import GrpcServer, call, channel_to
from harness.troubles import with_a_bad_replica, with_a_broken_route, with_held_requests
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.ignore_local_proxy_environment_variables()
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.get("about:blank")
    chromium.get_log("browser")


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return browser.execute_script(script, selector)


def wait_for_text(browser, selector, text):
    wait_until(lambda: text in "".join(texts(browser, selector)), f"{text!r} in {selector}")


def open_page(browser, port):
    browser.get(f"http://127.0.0.1:{port}/")
    wait_for_text(browser, "#updated", "Updated")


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
    open_page(browser, proxy.admin_port)
    assert texts(browser, "#headline") == ["app is failing"]
    assert texts(browser, ".breaker")[0].startswith("open, probe in")
    assert texts(browser, ".tokens, .success, .causes") == ["8 of 10", "25%", "503 (2)"]
    assert texts(browser, ".reason") == ["breaker-open", "max-retries"]
    assert texts(browser, ".advice") == [stop["advice"] for stop in proxy.status()["stops"]]
    wait_until(lambda: "peak 0/s" not in texts(browser, ".peak"), "the charts")
    lines = [line.get_attribute("d") for line in browser.find_elements("css selector", ".line")]
    assert len(lines) == 5 and all(line.startswith("M") for line in lines)
    assert browser.get_log("browser") == []


def test_one_broken_route_does_not_read_as_a_dead_upstream(browser):
    open_page(browser, with_a_broken_route().admin_port)
    assert texts(browser, "#headline, .scopes") == ["app is strained", "for 1 caller–route pair"]
    assert "The rest are served" in texts(browser, ".summary")[0]


def test_it_shows_the_ratio_the_limit_and_holds(browser):
    open_page(browser, with_held_requests(2).admin_port)
    shown = texts(browser, ".ratio, .limit, .holds")
    assert shown == ["a success earns 0.5", "no limit", "2 held, in 1 hold"]


def test_it_shows_each_replica(browser):
    proxy, bad = with_a_bad_replica()
    open_page(browser, proxy.admin_port)
    assert texts(browser, ".replicas .failing") == [f"{bad} asked to wait 0 in flight"]
    assert texts(browser, ".replicas .ok .state") == ["healthy"]


def test_it_loads_nothing_from_elsewhere(browser):
    port = failing_proxy().admin_port
    open_page(browser, port)
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    paths = {entry["name"].removeprefix(f"http://127.0.0.1:{port}") for entry in loaded}
    assert paths == {"/page.css", "/page.js", "/status"}
    assert fetch(port)["Content-Security-Policy"].startswith("default-src 'none';")


def test_it_follows_the_daemon_through_trouble_death_and_return(browser):
    upstream = Upstream(OK, BUSY)
    proxy = Retryd(upstream)
    proxy.fetch()
    open_page(browser, proxy.admin_port)
    wait_for_text(browser, "#headline", "No upstream is in trouble")
    proxy.fetch()
    wait_for_text(browser, "title", "app is failing")
    proxy.stop()
    wait_for_text(browser, "#headline", "retryd is not answering")
    proxy.start()
    wait_for_text(browser, "#headline", "No requests")
    assert texts(browser, "figure, #stops li") == []


def test_it_says_when_the_fleet_is_away(browser):
    redis = Redis()
    proxy = Retryd(Upstream(OK), fleet={"redis": redis.url, "name": "shop"})
    open_page(browser, proxy.admin_port)
    wait_for_text(browser, "#fleet", "Fleet connected")
    redis.kill()
    wait_for_text(browser, "#fleet", "Redis is away")
    assert browser.find_element("id", "fleet").is_displayed()


def without_content_security_policy(port):
    def relay(connection, request):
        response = fetch(port, target=request.target)
        fields = {"Content-Type": response["Content-Type"]}
        connection.send(reply(response.status, fields, response.body))

    return Upstream(relay).port


def test_markup_in_a_name_stays_text_even_without_the_content_security_policy(browser):
    proxy = failing_proxy(MARKUP)
    assert proxy.fetch(target="http://<img/src=x>.test/").status == 400
    open_page(browser, without_content_security_policy(proxy.admin_port))
    assert set(texts(browser, ".name")) == {MARKUP}
    assert texts(browser, "#headline") == [f"{MARKUP} is failing"]
    assert texts(browser, "img") == []


def test_more_hosts_than_the_daemon_remembers(browser):
    proxy, port = Retryd(retry={"max_retries": 0}), reserve_port()
    client = connect(proxy.forward_port)
    for n in range(4200):
        assert client.fetch(target=f"http://127.0.{n // 200}.{n % 200 + 1}:{port}/").status == 502
    proxy.wait_for_metric("retryd_requests_total", 4200)
    open_page(browser, proxy.admin_port)
    names = texts(browser, "article .name")
    assert len(names) == 151 and "(other hosts)" in names
    assert texts(browser, "#headline")[0].endswith("and 148 more are failing")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_light_and_dark(browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    open_page(browser, failing_proxy("a" * 60).admin_port)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    background = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
    red = int(background.removeprefix("rgb(").split(",")[0])
    assert (red < 128) == (scheme == "dark")


def test_it_shows_grpc_statuses_where_there_are_any(browser):
    proxy = Retryd(GrpcServer(StatusCode.OK, StatusCode.UNAVAILABLE).url)
    open_page(browser, proxy.admin_port)
    row = browser.find_element("css selector", ".grpc")
    assert not row.is_displayed()
    channel = channel_to(proxy.port)
    for _ in range(3):
        call(channel)
    wait_for_text(browser, ".grpc-calls", "unavailable (2), ok (1)")
    assert row.is_displayed()
    assert texts(browser, ".success") == ["33.3%"]
    assert texts(browser, ".extent")[0].endswith("status grpc-unavailable")
