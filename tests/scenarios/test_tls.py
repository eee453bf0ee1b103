"""HTTPS upstreams: trust, names, client certificates, sessions and the end of a stream."""

import contextlib
import os
import random
import re
import shutil
import socket
import ssl
import threading

import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, close, connect, defer, early, head
from harness import in_parallel, reply, request, reset, run, temporary_directory, then
from harness.name_server import NameServer
from harness.tls import Authority, Certificate, TlsUpstream, close_notify

LAST = reply(200, {"Connection": "close"}, b"ok")
UNTIL_CLOSE = head("HTTP/1.1 200 OK") + b"all of it"

both_versions = pytest.mark.parametrize(
    "version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"]
)


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def serve(authority):
    """Starts an upstream whose certificate is good for its address and for app.test."""

    def start(*script, **options):
        certificate = authority.issue("127.0.0.1", "::1", "app.test")
        return TlsUpstream(*script, certificate=certificate, **options)

    return start


@pytest.fixture
def trusting(authority):
    """Starts a retryd that has the authority as its ca_file."""

    def start(upstream, tls=(), **sections):
        return Retryd(upstream, app={"tls": {**authority.settings, **dict(tls)}}, **sections)

    return start


def assert_refused(response, cause):
    assert response.verdict == (502, 1, None)
    assert "tls_certificate_error" in response["Proxy-Status"]
    assert cause.lower() in response.json()["detail"].lower()


def resumptions(upstream):
    return [handshake.resumed for handshake in upstream.handshakes.values()]


# ---- Trust and names ----


@both_versions
@pytest.mark.parametrize("fault", [BUSY, close, close_notify, reset], ids=lambda f: f"{f!r:.22}")
def test_a_request_is_retried_over_tls(serve, trusting, version, fault):
    upstream = serve(fault, OK, version=version)
    assert trusting(upstream).fetch("PUT", body=b"x").verdict == (200, 2, None)
    assert [sent.body for sent in upstream.requests] == [b"x", b"x"]


def test_the_systems_trust_store_is_the_default_and_ca_file_replaces_it(authority, serve):
    proxy = Retryd(serve(OK), env=authority.environment)
    assert proxy.fetch().verdict == (200, 1, None)
    assert proxy.reload(app={"tls": Authority().settings})
    assert_refused(proxy.fetch(), "unable to get local issuer certificate")


def test_reading_the_systems_trust_store_holds_up_no_other_request(authority, serve):
    store = temporary_directory() / "store"
    os.mkfifo(store)
    proxy = Retryd(
        env={**authority.environment, "SSL_CERT_FILE": str(store)}, process={"workers": 1}
    )
    client = connect(proxy.forward_port).send(request(target=serve(OK).url))
    with store.open("wb") as writer:  # opens once retryd has begun to read
        assert proxy.fetch(target=Upstream(OK).url).status == 200
        writer.write(authority.cert_file.read_bytes())
    assert client.read_response().status == 200


@pytest.mark.parametrize("anchor", ["root", "intermediate", "leaf"])
def test_ca_file_may_hold_any_link_of_the_chain(authority, anchor):
    intermediate = Authority(issuer=authority)
    leaf = intermediate.issue("127.0.0.1")
    trusted = {"root": authority, "intermediate": intermediate, "leaf": leaf}[anchor]
    upstream = TlsUpstream(OK, certificate=leaf)
    assert Retryd(upstream, app={"tls": {"ca_file": str(trusted.cert_file)}}).fetch().status == 200


@both_versions
def test_a_bad_certificate_is_a_502_that_is_never_retried(authority, serve, trusting, version):
    bad = {
        "self-signed certificate": Certificate("127.0.0.1"),
        "unable to get local issuer certificate": Authority().issue("127.0.0.1"),
        "certificate has expired": authority.issue("127.0.0.1", days=(-2, -1)),
        "certificate is not yet valid": authority.issue("127.0.0.1", days=(1, 2)),
        "IP address mismatch": authority.issue("127.0.0.2", "localhost"),
        "invalid CA certificate": Certificate("127.0.0.1", issuer=authority.issue("other.test")),
    }
    upstream = serve(OK, version=version)
    proxy = trusting(upstream)
    for cause, certificate in bad.items():
        upstream.present(certificate)
        assert_refused(proxy.fetch(), cause)
    assert (upstream.connections, upstream.requests) == (len(bad), [])


def test_a_host_name_is_sent_in_sni_and_checked(authority):
    upstream = TlsUpstream(OK, certificate=authority.issue("app.test", "*.wild.test", "p*.x.test"))
    good = {"app.test": "app.test", "APP.test.": "app.test", "a.wild.test": "a.wild.test"}
    bad = ["other.test", "sub.app.test", "wild.test", "a.b.wild.test", "part.x.test"]
    names = NameServer({name: ["127.0.0.1"] for name in [*good.values(), *bad]})
    proxy = Retryd(dns=names.settings, env=authority.environment)
    for host, server_name in good.items():
        assert proxy.fetch(target=f"https://{host}:{upstream.port}/").status == 200
        assert upstream.handshakes[upstream.requests[-1].connection].server_name == server_name
    for host in bad:
        assert_refused(proxy.fetch(target=f"https://{host}:{upstream.port}/"), "hostname mismatch")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_an_address_is_checked_and_never_sent_in_sni(serve, trusting, host):
    upstream = serve(OK, host=host)
    assert trusting(upstream).fetch().status == 200
    assert upstream.handshakes[1].server_name is None


def test_server_name_replaces_the_host_in_sni_and_in_the_check(authority, trusting):
    upstream = TlsUpstream(OK, certificate=authority.issue("billing", "127.0.0.1"))
    proxy = trusting(upstream, {"server_name": "billing"})
    assert proxy.fetch().status == 200
    assert upstream.handshakes[1].server_name == "billing"
    assert upstream.requests[0]["Host"] == upstream.authority
    assert proxy.reload(app={"tls": {"server_name": "other"}})
    assert_refused(proxy.fetch(), "hostname mismatch")


def test_upstreams_at_one_address_share_no_connection_or_session(authority, serve):
    upstream = serve(OK)
    proxy = Retryd(
        upstreams={
            name: {"url": upstream.url, "hosts": [name], "tls": trusted.settings}
            for name, trusted in [("trusting", authority), ("wary", Authority())]
        },
        process={"workers": 1},
    )
    assert proxy.fetch(target="http://trusting/").status == 200
    assert_refused(proxy.fetch(target="http://wary/"), "issuer")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_1_1_is_refused_even_where_the_system_allows_it(serve, trusting):
    lax = temporary_directory() / "openssl.cnf"
    lax.write_text(
        "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
        "[c]\nMinProtocol = TLSv1\nCipherString = DEFAULT:@SECLEVEL=0\n"
    )
    upstream = serve(OK, version=ssl.TLSVersion.TLSv1_1)
    response = trusting(upstream, env={"OPENSSL_CONF": str(lax)}).fetch()
    assert (response.status, upstream.requests) == (502, [])
    assert "protocol version" in response.json()["detail"]


# ---- Ways in ----


def test_plain_http_to_a_listed_https_host_gets_retries(serve, trusting):
    upstream = serve(BUSY, OK)
    names = NameServer({"app.test": ["127.0.0.1"]})
    proxy = trusting(f"https://app.test:{upstream.port}", dns=names.settings)
    response = proxy.fetch(target=f"http://app.test:{upstream.port}/a?b")
    assert response.verdict == (200, 2, None)
    assert upstream.requests[1].target == "/a?b"


def test_an_absolute_https_target_gets_retries(authority, serve):
    upstream = serve(BUSY, OK)
    proxy = Retryd(env=authority.environment)
    assert proxy.fetch(target=f"{upstream.url}/a").verdict == (200, 2, None)
    assert (upstream.requests[1].target, upstream.requests[1]["Host"]) == ("/a", upstream.authority)


def test_an_upgrade_carries_on_over_tls(serve, trusting):
    upgrade = {"Connection": "Upgrade", "Upgrade": "echo"}
    data = random.randbytes(200_000)
    switch = head("HTTP/1.1 101 Switching Protocols", upgrade)
    upstream = serve(then(switch, lambda peer, _: peer.send(peer.read(len(data))), close_notify))
    client = trusting(upstream).connect()
    assert client.fetch(headers=upgrade).status == 101
    assert client.send(data).read_to_end() == data


# ---- Client certificates ----


@both_versions
def test_a_client_certificate_is_presented_with_its_chain(serve, trusting, version):
    clients = Authority()
    identity = Authority(issuer=clients).issue()
    upstream = serve(OK, clients=clients, version=version)
    assert trusting(upstream, identity.settings).fetch().status == 200
    assert upstream.handshakes[1].client_name == identity.name


@pytest.mark.parametrize("body", [b"", bytes(8_000_000)], ids=["bare", "upload"])
def test_a_client_certificate_is_presented_after_the_handshake(authority, serve, trusting, body):
    def ask_for_certificate(connection, sent):
        connection.socket.verify_client_post_handshake()
        connection.socket.do_handshake()
        connection.read_body(sent)

    identity = authority.issue()
    upstream = serve(early(ask_for_certificate, OK), OK, clients=authority)
    upstream.context.post_handshake_auth = True
    client = trusting(upstream, identity.settings).connect()
    assert client.fetch("PUT", body=body).verdict == (200, 1, None)
    assert upstream.handshakes[1].client_name is None and upstream.requests[0].body == body
    assert client.fetch().status == 200
    assert upstream.handshakes[1].client_name == identity.name


@both_versions
@pytest.mark.parametrize("body", [b"", bytes(500_000)], ids=["bare", "upload"])
def test_a_refused_client_certificate_is_never_retried(serve, trusting, version, body):
    upstream = serve(OK, clients=Authority(), version=version)
    proxy = trusting(upstream)
    assert_refused(proxy.fetch("PUT", body=body), "requires a client certificate")
    assert proxy.reload(app={"tls": Authority().issue().settings})
    assert_refused(proxy.fetch("PUT", body=body), "refused the client certificate")


def test_a_bad_tls_file_is_named_with_its_fault(authority):
    identity, other, locked = (authority.issue() for _ in range(3))
    locked.write_key(BestAvailableEncryption(b"passphrase"))
    faults = {
        "ca_file .*No such file": {"ca_file": "absent.pem"},
        "ca_file .*not a PEM file of certificates": {"ca_file": str(identity.key_file)},
        "key_file .*does not match": {**identity.settings, "key_file": str(other.key_file)},
        "key_file .*not a PEM private key": {**identity.settings, "key_file": str(other.cert_file)},
        "key_file .*encrypted": locked.settings,
        "cert_file .*not a usable": {**identity.settings, "cert_file": str(other.key_file)},
    }
    for message, tls in faults.items():
        proxy = Retryd("https://app.test", app={"tls": tls}, running=False)
        result = run("check", "-c", proxy.config_path)
        assert result.returncode == 2 and re.search(message, result.stderr), result.stderr


# ---- Pooling, sessions and reloads ----


@both_versions
def test_connections_are_pooled(serve, trusting, version):
    upstream = serve(OK, version=version)
    client = trusting(upstream).connect()
    assert [client.fetch().status for _ in range(5)] == [200] * 5
    assert upstream.connections == 1


@pytest.mark.parametrize("ending", [close, close_notify])
def test_a_pooled_connection_that_ends_is_dropped(serve, trusting, ending):
    gate = Gate()
    upstream = serve(then(OK, gate, ending), OK)
    client = trusting(upstream).connect()
    client.fetch()
    gate.open()
    upstream.wait_for_open_connections(0)
    assert client.fetch("POST", body=b"pay").verdict == (200, 1, None)


@both_versions
def test_a_session_is_resumed_even_after_a_reset(serve, trusting, version):
    upstream = serve(LAST, reset, LAST, version=version)
    proxy = trusting(upstream)
    assert [proxy.fetch().status for _ in range(3)] == [200] * 3
    assert resumptions(upstream) == [False, True, True, True]


def test_workers_share_sessions_under_load(authority, serve):
    upstream = serve(LAST)
    proxy = Retryd(env=authority.environment, process={"workers": 4})
    statuses = in_parallel(8, lambda _: [proxy.fetch(target=upstream.url).status for _ in range(5)])
    assert statuses == [[200] * 5] * 8
    assert resumptions(upstream).count(False) <= 8


@pytest.mark.parametrize("store", ["ca_file", "system", "system for an unlisted host"])
def test_a_reload_reads_the_trusted_certificates_again(authority, serve, store):
    upstream = serve(OK)
    proxy = Retryd(
        None if "unlisted" in store else upstream,
        app={"tls": authority.settings} if store == "ca_file" else None,
        env=None if store == "ca_file" else authority.environment,
        process={"workers": 1},
    )
    assert proxy.fetch(target=upstream.url).status == 200
    shutil.copy(Authority().cert_file, authority.cert_file)
    assert proxy.reload()
    assert_refused(proxy.fetch(target=upstream.url), "issuer")


def test_a_reload_rotates_the_client_certificate_and_spares_a_request(authority, serve, trusting):
    old, new, gate = authority.issue(), authority.issue(), Gate()
    upstream = serve(then(gate, OK), OK, clients=authority)
    proxy = trusting(upstream, old.settings)
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    shutil.copy(new.cert_file, old.cert_file)
    shutil.copy(new.key_file, old.key_file)
    assert proxy.reload()
    gate.open()
    assert [client.read_response().verdict, client.fetch().verdict] == [(200, 1, None)] * 2
    assert [each.client_name for each in upstream.handshakes.values()] == [old.name, new.name]


# ---- Broken handshakes and streams ----


def greet_with(answer):
    """The url of a server that gives each ClientHello this answer, and then closes."""
    listener = socket.create_server(("127.0.0.1", 0))
    defer(listener.close)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as sock:
                    sock.recv(4096)
                    sock.sendall(answer)

    threading.Thread(target=accept, daemon=True).start()
    return f"https://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "answer, cause",
    [(b"", "closed during the TLS handshake"), (reply(400), "does not speak TLS")],
    ids=["close", "plain"],
)
def test_a_broken_handshake_is_retried_for_any_method(trusting, answer, cause):
    response = trusting(greet_with(answer), retry={"max_retries": 2}).fetch("POST", body=b"x")
    assert (response.verdict, response["Retryd-In-Doubt"]) == ((502, 3, "max-retries"), None)
    assert cause.lower() in response.json()["detail"].lower()


def test_a_silent_handshake_runs_into_the_connect_timeout(trusting):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        proxy = trusting(url, timeouts={"connect": "100ms"}, retry={"max_retries": 1})
        assert proxy.fetch("POST", body=b"x").verdict == (504, 2, "max-retries")


@both_versions
def test_a_body_that_ends_at_close_is_whole_only_after_close_notify(serve, trusting, version):
    upstream = serve(then(UNTIL_CLOSE, close_notify), version=version)
    proxy = trusting(upstream)
    response = proxy.fetch()
    assert (response.body, response.complete) == (b"all of it", True)
    gate = Gate()
    upstream.play(then(UNTIL_CLOSE, gate, close))
    client = proxy.connect().send(request())
    response = client.read_head()
    gate.open()
    assert not client.read_body(response).complete


def test_a_framed_body_needs_no_close_notify(serve, trusting):
    chunked = head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}) + chunk(b"ok") + chunk(b"")
    proxy = trusting(serve(then(OK, close), then(chunked, close)))
    for response in proxy.fetch(), proxy.fetch():
        assert (response.body, response.complete) == (b"ok", True)


def test_an_answer_during_an_upload_is_delivered(serve, trusting):
    upstream = serve(early(reply(413, {"Connection": "close"}), Gate()))
    assert trusting(upstream).fetch("POST", body=bytes(8 << 20)).verdict == (413, 1, None)


@both_versions
def test_large_bodies_are_replayed_and_resumed(serve, trusting, version):
    data = random.randbytes(6 << 20)
    tag, cut = {"ETag": '"1"'}, 2_000_001

    def rest(connection, sent):
        start = int(sent["Range"][6:-1])
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
        connection.send(reply(206, {**tag, **span}, data[start:]))

    upstream = serve(reset, OK, then(reply(200, tag, data)[:cut], close), rest, version=version)
    proxy = trusting(upstream)
    assert proxy.fetch("PUT", body=data).verdict == (200, 2, None)
    assert [sent.body == data for sent in upstream.requests] == [True, True]
    assert proxy.fetch().body == data
