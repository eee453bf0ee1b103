"""Retries inside CONNECT tunnels, and the tunnels that have to be left alone."""

import contextlib
import socket
import ssl
import threading

import pytest
from cryptography import x509
from harness import BUSY, OK, Upstream, connect, defer, head
from harness import in_parallel, reply, request, reserve_port, run
from harness.https import Interceptor, client_hello, relay, secure, trusting, tunnel
from harness.tls import Authority, TlsUpstream

RETRIED, SERVED, TUNNELED = (200, 2, None), (200, 1, None), (200, -1, None)


def echo_server(greeting=b""):
    """Returns its port, and a list that grows with each connection."""
    listener, accepted = socket.create_server(("127.0.0.1", 0)), []
    defer(listener.close)

    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as peer:
            accepted.append(peer)
            peer.sendall(greeting)
            while data := peer.recv(1 << 16):
                peer.sendall(data)

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1], accepted


def leaf_of(client):
    return x509.load_der_x509_certificate(client.socket.getpeercert(True))


def test_requests_inside_a_tunnel_are_retried_and_share_connections():
    proxy, body = Interceptor(process={"workers": 1}), bytes(range(256)) * 2000
    upstream = proxy.upstream(BUSY, lambda peer, sent: peer.send(reply(200, body=sent.body)))
    response = proxy.open(upstream).fetch("PUT", "/a?b=1", body=body)
    assert response.verdict == RETRIED and response.body == body
    assert proxy.open(upstream).fetch().verdict == SERVED
    assert [sent.target for sent in upstream.requests] == ["/a?b=1", "/a?b=1", "/"]
    assert upstream.connections == 1


def test_only_the_hosts_that_the_rules_pick_are_intercepted():
    rules = {"hosts": ["*.example.test", "one.test"], "except": ["pinned.example.test"]}
    proxy = Interceptor(rules, parent={"url": Upstream(relay).url})
    expected = {
        "a.b.example.test": SERVED,
        "one.test": SERVED,
        "pinned.example.test": TUNNELED,
        "example.test": TUNNELED,
        "sub.one.test": TUNNELED,
    }
    upstream = proxy.upstream(OK, names=list(expected))
    assert {host: proxy.open(upstream, host).fetch().verdict for host in expected} == expected


def test_a_request_goes_where_its_connect_said_with_its_own_host():
    proxy, decoy = Interceptor(), Upstream(OK)
    upstream = proxy.upstream(OK)
    client = proxy.open(upstream)
    assert client.fetch(headers={"Host": "Bucket.Example.test:443"}).status == 200
    assert client.fetch(target=f"{decoy.url}/a").status == 200
    assert client.fetch("OPTIONS", "*").status == 200
    assert client.fetch("CONNECT", decoy.authority).status == 403
    assert [(sent.target, sent["Host"]) for sent in upstream.requests] == [
        ("/", "Bucket.Example.test:443"),
        ("/a", decoy.authority),
        ("*", "app.test"),
    ]
    assert decoy.connections == 0


def test_a_listed_url_gives_its_routes_and_keeps_the_request_on_its_replica():
    proxy = Interceptor()
    other, named = proxy.upstream(OK), proxy.upstream(BUSY)
    routes = [{"path_prefix": "/v1/once", "retry": {"max_retries": 0}}]
    urls = [f"{other.url}/v1", f"{named.url}/v1"]
    assert proxy.reload(app={"url": urls, "routes": routes, "retry": {"max_retries": 2}})
    client = proxy.open(named)
    assert client.fetch(target="/v1/once").verdict[:2] == (503, 1)
    assert client.fetch(target="/v1/thrice").verdict[:2] == (503, 3)
    assert (named.requests[-1].target, named.requests[-1]["Host"]) == ("/v1/thrice", "app.test")
    assert other.connections == 0


def test_credentials_go_only_to_an_upstreams_own_url_and_host():
    proxy, members = Interceptor(), Authority()
    own, claimed = proxy.upstream(OK, clients=members), proxy.upstream(BUSY, clients=members)
    claimed.context.verify_mode = ssl.CERT_OPTIONAL
    identity = members.issue("retryd")
    app = {"url": own.url, "hosts": [claimed.authority], "tls": identity.settings}
    routes = [{"path_prefix": "/twice", "retry": {"max_retries": 1}}]
    assert proxy.reload(app={**app, "headers": {"X-Key": "secret"}, "routes": routes})

    client = proxy.open(own)
    assert client.fetch(headers={"Host": own.authority}).status == 200
    misdirected = client.fetch(headers={"Host": "other.test"})
    assert misdirected.status == 421 and b"Misdirected Request" in misdirected.body
    assert client.fetch(headers={"Host": "127.0.0.1:1"}).status == 421
    assert client.fetch(target="https://other.test/", headers={"Host": own.authority}).status == 421
    assert [sent["X-Key"] for sent in own.requests] == ["secret"]
    assert own.handshakes[1].client_name == identity.name

    assert proxy.open(claimed).fetch(target="/twice").verdict[:2] == (503, 2)
    assert [sent["X-Key"] for sent in claimed.requests] == [None, None]
    assert claimed.handshakes[1].client_name is None


def test_plain_http_to_an_https_urls_port_gets_no_credentials():
    upstream = Upstream(OK)
    app = {"url": f"https://{upstream.authority}", "headers": {"X-Key": "secret"}}
    client = tunnel(Interceptor(app=app), "127.0.0.1", upstream.port)
    assert client.fetch(headers={"Host": upstream.authority}).verdict == SERVED
    assert upstream.requests[0]["X-Key"] is None


def test_the_forward_guards_hold():
    upstream = Upstream(OK)
    closed = Interceptor(forward={"unlisted": "deny"})
    assert connect(closed.forward_port).fetch("CONNECT", upstream.authority).status == 403
    guarded = Interceptor(forward={"deny": ["127.0.0.0/8"]})
    assert guarded.open(upstream).fetch().status == 403
    assert tunnel(guarded, "127.0.0.1", upstream.port).send(b"\0").read_to_end() == b""
    assert upstream.connections == 0


def test_a_bad_certificate_is_a_502_inside_the_tunnel():
    proxy = Interceptor()
    unknown = TlsUpstream(OK, certificate=Authority().issue("127.0.0.1"))
    for upstream in (unknown, proxy.upstream(OK, names=["other.test"])):
        response = proxy.open(upstream).fetch(headers={"Host": "other.test"})
        assert response.verdict == (502, 1, None) and upstream.requests == []
    assert not proxy.log_lines("interception off")


def test_a_websocket_passes_through():
    upgrade = {"Connection": "upgrade", "Upgrade": "echo"}
    proxy = Interceptor()
    client = proxy.open(proxy.upstream(BUSY, head("HTTP/1.1 101 Switching", upgrade), OK))
    assert client.fetch(headers=upgrade).verdict == (101, 2, None)
    assert client.fetch().verdict == TUNNELED


# What is not HTTPS


def test_a_server_that_speaks_first_gets_a_tunnel_on_one_connection():
    port, accepted = echo_server(b"220 ready\r\n")
    client = tunnel(Interceptor(), "127.0.0.1", port)
    assert client.read(11) == b"220 ready\r\n"
    hello = client_hello(trusting(), "localhost")
    assert client.send(hello).read(len(hello)) == hello, "as after a STARTTLS"
    assert len(accepted) == 1


@pytest.mark.parametrize(
    "first",
    [
        b"SSH-2.0-client\r\n",
        b"\0\0\0\x08\x04\xd2\x16\x2f",
        b"PING",
        b"GET /key\r\n",
        request("CONNECT", "further.test:443"),
        client_hello(trusting(alpn=["postgresql"]), "localhost"),
    ],
    ids=["ssh", "binary", "unfinished", "no version", "another proxy", "other ALPN"],
)
def test_other_protocols_get_a_tunnel(first):
    client = tunnel(Interceptor(), "127.0.0.1", echo_server()[0])
    assert client.send(first).half_close().read_to_end() == first


def test_a_tunnel_that_cannot_be_dialed_is_reset_with_no_stray_reply():
    client = tunnel(Interceptor(), "127.0.0.1", reserve_port()).send(b"SSH-2.0-client\r\n")
    with pytest.raises(ConnectionResetError):
        client.read(1)


def test_plain_http_is_served_as_requests_even_right_behind_the_connect():
    proxy, upstream = Interceptor(), Upstream(BUSY, OK)
    client = connect(proxy.forward_port).send(request("CONNECT", upstream.authority) + request())
    assert client.read_response("CONNECT").status == 200
    assert client.read_response().verdict == RETRIED
    assert client.fetch().verdict == SERVED


def test_a_client_that_is_slow_to_say_hello_is_still_intercepted():
    proxy = Interceptor()
    upstream = proxy.upstream(BUSY, OK)
    plain = tunnel(proxy, "127.0.0.1", upstream.port)
    proxy.wait_for_metric("retryd_tunnels", 1)
    assert secure(plain, trusting(proxy.ca), "127.0.0.1").fetch().verdict == RETRIED
    assert proxy.metric("retryd_tunnels") == 0


@pytest.mark.parametrize("sent", [20, None])
def test_a_handshake_that_stalls_is_closed_and_is_no_refusal(sent):
    proxy = Interceptor(process={"client_head_timeout": "500ms"})
    hello = client_hello(trusting(), "localhost")[:sent]
    opening = request("CONNECT", f"127.0.0.1:{reserve_port()}")
    connect(proxy.forward_port).send(opening + hello).read_to_end()
    proxy.stop()
    assert not proxy.log_lines("interception off")


# Clients and servers that cannot be intercepted


def test_a_client_that_refuses_gets_tunnels_to_that_host_alone():
    proxy = Interceptor()
    upstream = proxy.upstream(OK)
    for pinned in [tunnel(proxy, "localhost", upstream.port) for _ in range(2)]:
        with pinned, pytest.raises(ssl.SSLCertVerificationError):
            secure(pinned, trusting(proxy.public), "localhost")
    proxy.wait_for_log("interception off.*host=localhost client=127.0.0.1")
    assert proxy.reload()
    assert proxy.open(upstream, "localhost").fetch().verdict == TUNNELED
    assert proxy.open(upstream, "127.0.0.1").fetch().verdict == SERVED
    assert proxy.open(upstream, "localhost", source="127.0.0.2").fetch().verdict == SERVED
    assert len(proxy.log_lines("interception off")) == 1


def test_a_prompt_close_is_a_refusal():
    proxy = Interceptor()
    upstream = proxy.upstream(OK)
    client = proxy.open(upstream)
    client.socket.unwrap().close()
    proxy.wait_for_log("interception off.*without a request")
    assert proxy.open(upstream).fetch().verdict == TUNNELED


def test_a_spare_connection_beside_a_busy_one_is_no_refusal():
    proxy = Interceptor()
    upstream = proxy.upstream(OK)
    spare = proxy.open(upstream)
    assert proxy.open(upstream).fetch().verdict == SERVED
    spare.close()
    proxy.wait_for_metric("retryd_client_connections", 1)
    assert proxy.open(upstream).fetch().verdict == SERVED


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_server_that_demands_the_clients_certificate_gets_tunnels(version):
    proxy, members = Interceptor(), Authority()
    upstream = proxy.upstream(OK, clients=members, version=version)
    context = trusting(proxy.ca, proxy.public, identity=members.issue("me"))
    response = proxy.open(upstream, context=context).fetch()
    assert (response.status, response["Connection"]) == (502, "close")
    assert proxy.open(upstream, context=context).fetch().verdict == TUNNELED
    proxy.wait_for_log("interception off.*requires a client certificate")


# Leaves


def test_a_leaf_names_the_sni_or_else_the_connects_host_and_is_kept():
    proxy = Interceptor()
    port = proxy.upstream(OK, names=["127.0.0.1", "named.test"]).port
    nameless = trusting(proxy.ca)
    nameless.check_hostname = False

    def leaf(host, sni):
        return leaf_of(secure(tunnel(proxy, host, port), nameless, sni))

    leaves = [leaf("127.0.0.1", "Named.test"), leaf("dotted.test.", None), leaf("::1", None)]
    extensions = [
        each.extensions.get_extension_for_class(x509.SubjectAlternativeName) for each in leaves
    ]
    assert [[str(name.value) for name in each.value] for each in extensions] == [
        ["named.test"],
        ["dotted.test"],
        ["::1"],
    ]
    assert len({each.serial_number for each in leaves}) == 3
    assert leaf("named.test", None) == leaves[0]


def test_a_leaf_names_another_host_only_if_the_servers_certificate_does():
    proxy = Interceptor()

    def reach(port):
        client = tunnel(proxy, "127.0.0.1", port)
        return secure(client, trusting(proxy.ca, proxy.public), "app.test")

    assert reach(proxy.upstream(OK, names=["127.0.0.1", "app.test"]).port).fetch().verdict == SERVED
    assert reach(proxy.upstream(OK, names=["app.test"]).port).fetch().verdict == TUNNELED
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        reach(proxy.upstream(OK).port)
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        reach(reserve_port())


def test_an_intermediate_is_sent_with_its_leaves():
    root = Authority()
    proxy = Interceptor(ca=Authority(issuer=root))
    assert proxy.open(proxy.upstream(OK), context=trusting(root)).fetch().verdict == SERVED


def test_many_clients_at_once_on_several_workers():
    proxy = Interceptor(process={"workers": 3})
    names = ["127.0.0.1", *(f"host{number}.test" for number in range(10))]
    upstream, context = proxy.upstream(OK, names=names), trusting(proxy.ca)

    def visit(number):
        plain = tunnel(proxy, "127.0.0.1", upstream.port)
        return secure(plain, context, f"host{number % 10}.test").fetch().verdict

    assert in_parallel(40, visit) == [SERVED] * 40


# The daemon's life


def test_a_reload_changes_the_authority_and_keeps_open_connections():
    proxy, successor = Interceptor(), Authority()
    upstream = proxy.upstream(OK)
    before = proxy.open(upstream)
    assert before.fetch().verdict == SERVED
    files = {"cert_file": str(successor.cert_file), "key_file": str(successor.key_file)}
    assert proxy.reload(forward={"intercept": files})
    assert proxy.open(upstream, context=trusting(successor)).fetch().verdict == SERVED

    waiting = tunnel(proxy, "127.0.0.1", upstream.port)
    proxy.wait_for_metric("retryd_tunnels", 1)
    assert proxy.reload(forward={"intercept": None})
    assert secure(waiting, trusting(proxy.public), "127.0.0.1").fetch().verdict == TUNNELED
    assert before.fetch().verdict == SERVED


def test_a_drain_lets_a_connect_that_has_had_its_200_finish():
    proxy = Interceptor(process={"drain_timeout": "10m"})
    upstream = proxy.upstream(OK)
    plain = tunnel(proxy, "127.0.0.1", upstream.port)
    proxy.process.terminate()
    proxy.wait_for_log("draining")
    with secure(plain, trusting(proxy.ca), "127.0.0.1") as client:
        assert client.fetch().verdict == SERVED
    assert proxy.wait_for_exit() == 0


def test_a_stop_cuts_connects_that_are_undecided():
    proxy = Interceptor(process={"drain_timeout": 0})
    client = tunnel(proxy, "127.0.0.1", reserve_port()).send(b"\x16\x03\x01")
    proxy.stop()
    assert client.read_to_end() == b""


@pytest.mark.parametrize(
    "rules, ca, complaint",
    [
        ({"key_file": None}, None, "needs a cert_file and a key_file"),
        ({"hosts": ["a*.test"]}, None, "a wildcard is a * in place of the first label"),
        ({"cert_file": "/nonexistent"}, None, "intercept.cert_file /nonexistent: No such file"),
        ({}, lambda: Authority().issue("x"), "not a CA's certificate"),
        ({}, lambda: Authority(days=(-3, -2)), "has expired"),
    ],
)
def test_check_names_what_is_wrong(rules, ca, complaint):
    proxy = Interceptor(rules, ca and ca(), running=False)
    result = run("check", "-c", proxy.config_path)
    assert result.returncode == 2 and complaint in result.stderr
