"""Upstreams that are reached through another proxy."""

import base64

import pytest
from harness import BUSY, OK, Retryd, Upstream, close, connect, fetch, reply, reserve_port, run
from harness import stall, then
from harness.https import Interceptor, Tinyproxy, relay, tunnel
from harness.tls import Authority, TlsUpstream


def basic(login):
    return "Basic " + base64.b64encode(login).decode()


def with_login(parent, login="user:sesame"):
    return {"url": f"http://{login}@{parent.authority}"}


def secure_upstream(*script):
    """Returns it, and the keys of an upstream that knows it by a name that nothing resolves."""
    authority = Authority()
    upstream = TlsUpstream(*script, certificate=authority.issue("api.test"))
    return upstream, {"url": f"https://api.test:{upstream.port}", "tls": authority.settings}


def test_every_kind_of_traffic_is_retried_through_tinyproxy():
    parent = Tinyproxy()
    proxy = Interceptor({"hosts": ["localhost"]}, parent={"url": parent.url})
    secure, plain = proxy.upstream(BUSY, OK), Upstream(BUSY, OK)
    assert proxy.open(secure, "localhost").fetch().verdict == (200, 2, None)
    assert proxy.open(secure, "127.0.0.1").fetch().verdict == (200, -1, None)
    assert proxy.fetch("PUT", f"{plain.url}/a?b", body=b"body").verdict == (200, 2, None)
    parent.wait_for_request(f"CONNECT localhost:{secure.port}")
    parent.wait_for_request(f"CONNECT {secure.authority}")
    parent.wait_for_request(f"PUT {plain.url}/a?b")
    assert not any(sent["Proxy-Authorization"] for sent in secure.requests + plain.requests)

    assert proxy.reload(parent={"url": parent.url.replace("sesame", "wrong")})
    response = proxy.open(secure, "localhost").fetch()
    assert response.verdict == (502, 1, None) and b"parent proxy answered 40" in response.body


def test_plain_http_goes_in_absolute_form_with_the_decoded_login():
    parent = Upstream(OK)
    proxy = Retryd("http://app.test/base", parent=with_login(parent, "us%40er:p%3A%25@ss"))
    headers = {"Host": "any.test", "Proxy-Authorization": "own"}
    for target in ("/a?b", "http://x.test?q", "http://[::1]:81/"):
        assert proxy.fetch(target=target, headers=headers).status == 200
    proxy.connect().fetch(target="http://any.test?q", headers=headers)
    proxy.fetch("OPTIONS", "*")
    assert [(sent.target, sent["Host"]) for sent in parent.requests] == [
        ("http://app.test/base/a?b", "app.test"),
        ("http://x.test/?q", "x.test"),
        ("http://[::1]:81/", "[::1]:81"),
        ("http://app.test/base/?q", "app.test"),
        ("http://app.test", "app.test"),
    ]
    assert {sent["Proxy-Authorization"] for sent in parent.requests} == {basic(b"us@er:p:%@ss")}
    proxy.fetch("TRACE")
    assert parent.requests[-1]["Proxy-Authorization"] is None


@pytest.mark.parametrize("trouble", [reply(500), reply(503), close, b"nonsense\r\n\r\n"])
def test_a_connect_that_fails_is_retried_for_any_method(trouble):
    upstream, app = secure_upstream(OK)
    parent = Upstream(trouble, then(b"HTTP/1.1 100 Continue\r\n\r\n", relay))
    proxy = Retryd(upstream, app=app, parent=with_login(parent), process={"workers": 1})
    assert proxy.fetch("POST", body=b"pay").verdict == (200, 2, None)
    assert proxy.fetch().verdict == (200, 1, None)
    assert [sent.target for sent in parent.requests] == [f"api.test:{upstream.port}"] * 2
    assert parent.requests[0]["Proxy-Authorization"] == basic(b"user:sesame")
    assert proxy.metric("retryd_retries_total", reason="connect-failure") == 1


@pytest.mark.parametrize(
    "url, status", [("https", 302), ("https", 403), ("https", 407), ("http", 407)]
)
def test_any_other_refusal_is_final_and_shows_no_login(url, status):
    parent = Upstream(reply(status))
    log = {"level": "debug", "access": True}
    proxy = Retryd(f"{url}://api.test", parent=with_login(parent), log=log)
    response = proxy.fetch("POST")
    assert response.verdict == (502, 1, None) and f"answered {status}".encode() in response.body
    assert response["Retryd-In-Doubt"] is None and len(parent.requests) == 1
    pages = [fetch(proxy.admin_port, target=path).body for path in ("/", "/status", "/metrics")]
    explained = run("explain", "-c", proxy.config_path, "GET", "http://api.test/")
    proxy.stop()
    shown = f"{response} {pages} {proxy.log} {explained}"
    assert "sesame" not in shown and basic(b"user:sesame")[6:] not in shown


def test_a_parent_that_is_down_or_silent_is_named_or_timed_out():
    once = {"max_retries": 0}
    down = Retryd(
        "https://api.test", parent={"url": f"http://127.0.0.1:{reserve_port()}"}, retry=once
    )
    assert b"parent proxy could not be reached" in down.fetch().body
    parent = {"url": Upstream(stall).url}
    silent = Retryd("https://api.test", parent=parent, retry=once, timeouts={"connect": "100ms"})
    assert silent.fetch().status == 504


def test_what_a_server_says_right_behind_the_parents_200_is_kept():
    parent = Upstream(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\n220 ready\r\n")
    client = tunnel(Retryd(parent={"url": parent.url}), "mail.test", 25)
    assert client.read(11) == b"220 ready\r\n"


def test_plain_http_that_came_in_a_tunnel_leaves_in_one():
    upstream, parent = Upstream(BUSY, OK), Upstream(relay)
    client = tunnel(Interceptor(parent={"url": parent.url}), "ws.test", upstream.port)
    assert client.fetch().verdict == (200, 2, None)
    assert [sent.method for sent in parent.requests] == ["CONNECT"]


def test_only_exceptions_and_unix_sockets_are_dialed_directly(tmp_path_factory):
    parent = Upstream(reply(200, body=b"parent"))
    first, second = Upstream(OK), Upstream(OK, host="127.0.0.2")
    local = Upstream(OK, host=tmp_path_factory.mktemp("u") / "s")
    proxy = Retryd(local, parent={"url": parent.url, "except": ["localhost", "127.0.0.2/31"]})
    targets = [first.url, f"http://localhost:{first.port}", second.url, "/"]
    assert [proxy.fetch(target=each).body for each in targets] == [b"parent", b"ok", b"ok", b"ok"]


def test_a_reload_leaves_no_connection_on_the_old_way():
    upstream, old, new = (Upstream(reply(200, body=name)) for name in (b"direct", b"old", b"new"))
    proxy = Retryd(upstream)
    for parent, body in ((None, b"direct"), (old, b"old"), (new, b"new"), (None, b"direct")):
        assert proxy.reload(parent=parent and {"url": parent.url})
        assert proxy.fetch().body == body


def test_forward_deny_refuses_literal_addresses_and_not_the_parent_itself():
    parent = Upstream(OK)
    proxy = Retryd(parent={"url": parent.url}, forward={"deny": ["127.0.0.0/8"]})
    assert proxy.fetch(target="http://127.0.0.2:1/").status == 403
    assert connect(proxy.forward_port).fetch("CONNECT", "2130706434:1").status == 403
    assert parent.connections == 0
    assert proxy.fetch(target="http://named.test/").status == 200
    assert "forward.deny can refuse only" in run("check", "-c", proxy.config_path).stderr


def test_the_daemon_reads_no_proxy_variable():
    parent = Upstream(OK)
    variables = {name: parent.url for name in ("http_proxy", "HTTP_PROXY", "all_proxy")}
    assert Retryd(Upstream(OK), env=variables).fetch().status == 200
    assert parent.connections == 0


@pytest.mark.parametrize(
    "url, complaint",
    [
        ("socks5://user:sesame@proxy.test", "only plain HTTP"),
        ("user:sesame@proxy.test:3128", "expected http://"),
        ("http://user:sesame@proxy.test:99999", "the port must be"),
        ("http://user:sesame%@proxy.test", "as %25"),
        ("http://user:sesame@proxy.test/pac", "has no path"),
        ("http://user:sesame@127.0.0.1:3128", "own listener"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, complaint):
    proxy = Retryd(text=f'parent: {{url: "{url}"}}', running=False)
    result = run("check", "-c", proxy.config_path)
    assert result.returncode == 2 and complaint in result.stderr
    assert "sesame" not in result.stderr
