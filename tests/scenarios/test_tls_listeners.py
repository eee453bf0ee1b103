"""Listeners that speak TLS, with and without client certificates."""

import shutil
import socket
import ssl

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, connect, reply, request, run, then
from harness.https import client_hello, secure, trusting
from harness.tls import Authority


class TlsRetryd(Retryd):
    """Both of its listeners speak TLS."""

    def __init__(self, upstream, tls=None, listener=None, running=True, **options):
        super().__init__(upstream, running=False, **options)
        self.authority = Authority()
        self.certificate = self.authority.issue("localhost")
        for each in self.config["listeners"]:
            each.update({"tls": {**self.certificate.settings, **(tls or {})}, **(listener or {})})
        self.configure()
        if running:
            self.start()

    def open(self, context=None, port=None, **options):
        context = context or trusting(self.authority)
        return secure(connect(port or self.port), context, "localhost", **options)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_requests_are_retried_and_large_bodies_pass_both_ways(version):
    body = bytes(range(256)) * 3000
    upstream = Upstream(BUSY, lambda peer, sent: peer.send(reply(200, body=sent.body * 8)))
    proxy = TlsRetryd(upstream)
    context = trusting(proxy.authority, alpn=["spdy/3", "http/1.1"])
    context.maximum_version = version
    client = proxy.open(context)
    response = client.fetch("PUT", body=body)
    assert response.verdict == (200, 2, None) and response.body == body * 8
    assert client.socket.selected_alpn_protocol() == "http/1.1"
    client.send(request() * 3)
    assert [client.read_response().status for _ in range(3)] == [200] * 3


def test_a_forward_listener_takes_urls_and_tunnels():
    upstream = Upstream(BUSY, OK)
    proxy = TlsRetryd(upstream)
    client = proxy.open(port=proxy.forward_port)
    assert client.fetch(target=upstream.url).verdict == (200, 2, None)
    assert client.fetch("CONNECT", upstream.authority).status == 200
    assert client.fetch().verdict == (200, -1, None)


def test_a_redirect_stays_on_https():
    upstream = Upstream(OK)
    upstream.play(reply(302, {"Location": f"{upstream.url}/next"}))
    assert TlsRetryd(upstream).open().fetch()["Location"] == "https://app.test/next"


def test_a_client_that_half_closes_without_close_notify_gets_its_answer():
    client = TlsRetryd(Upstream(OK)).open().send(request())
    socket.socket.shutdown(client.socket, socket.SHUT_WR)
    assert client.read_response().body == b"ok"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_only_clients_of_the_ca_are_served_and_they_can_resume(version):
    upstream, members = Upstream(OK), Authority()
    proxy = TlsRetryd(upstream, {"client_ca_file": str(members.cert_file)})

    def context_of(identity):
        context = trusting(proxy.authority, identity=identity)
        context.maximum_version = version
        return context

    for stranger in (None, Authority().issue("x"), members.issue("x", days=(-3, -2))):
        with pytest.raises(OSError):
            proxy.open(context_of(stranger)).fetch()
    assert "expired" in proxy.wait_for_log("handshake failed.*client=127.0.0.1", 3)[2]
    assert upstream.requests == []

    context = context_of(members.issue("x"))
    first = proxy.open(context)
    assert first.fetch().status == 200
    second = proxy.open(context, session=first.socket.session)
    assert second.fetch().status == 200 and second.socket.session_reused


def test_a_reload_reads_the_files_again_and_ends_old_sessions():
    members, successor = Authority(), Authority()
    proxy = TlsRetryd(Upstream(OK), {"client_ca_file": str(members.cert_file)})
    old_member = trusting(proxy.authority, successor, identity=members.issue("x"))
    before = proxy.open(old_member)
    assert before.fetch().status == 200

    renewed = successor.issue("localhost")
    shutil.copy(renewed.cert_file, proxy.certificate.cert_file)
    assert not proxy.reload(), "the key is still the old one"
    assert proxy.open(old_member).fetch().status == 200
    shutil.copy(renewed.key_file, proxy.certificate.key_file)
    shutil.copy(successor.cert_file, members.cert_file)
    assert proxy.reload()

    assert proxy.open(trusting(successor, identity=successor.issue("x"))).fetch().status == 200
    with pytest.raises(OSError):
        proxy.open(old_member, session=before.socket.session).fetch()
    assert before.fetch().status == 200


@pytest.mark.parametrize("sent", [0, 20, None])
def test_a_handshake_that_stalls_is_closed(sent):
    proxy = TlsRetryd(Upstream(OK), process={"client_head_timeout": "100ms"})
    proxy.connect().send(client_hello(trusting(), "localhost")[:sent]).read_to_end()
    proxy.wait_for_log("handshake failed.*took too long")
    proxy.wait_for_metric("retryd_client_connections", 0)


def test_plain_http_is_told_what_is_wrong():
    response = TlsRetryd(Upstream(OK)).fetch()
    assert response.status == 400 and b"only TLS" in response.body


def test_a_health_check_that_only_connects_is_not_logged():
    proxy = TlsRetryd(Upstream(OK))
    proxy.connect().close()
    proxy.open().close()
    assert proxy.open().fetch().status == 200
    proxy.stop()
    assert not proxy.log_lines("handshake")


def test_a_client_that_is_not_allowed_gets_no_handshake():
    proxy = TlsRetryd(Upstream(OK), listener={"allow_clients": ["127.0.0.2"]})
    assert proxy.connect().read_to_end() == b""
    assert proxy.metric("retryd_refused_connections_total") == 1


def test_one_connection_too_many_is_refused_inside_tls():
    proxy = TlsRetryd(Upstream(OK), process={"max_connections": 1})
    assert proxy.open().fetch().status == 200
    assert proxy.open().read_response().verdict == (503, 0, "overloaded")


def test_a_drain_finishes_requests_and_does_not_wait_for_handshakes():
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = TlsRetryd(upstream, process={"drain_timeout": "10m", "client_head_timeout": "10m"})
    silent, busy = proxy.connect(), proxy.open().send(request())
    upstream.wait_for_requests(1)
    proxy.process.terminate()
    assert silent.read_to_end() == b""
    gate.open()
    assert busy.read_response().status == 200
    assert proxy.wait_for_exit() == 0


@pytest.mark.parametrize(
    "tls, complaint",
    [
        ({"key_file": "/nonexistent"}, "listeners[0]: tls.key_file /nonexistent: No such file"),
        ({"client_ca_file": "/dev/null"}, "tls.client_ca_file /dev/null: not a PEM file"),
    ],
)
def test_check_and_a_start_name_a_bad_file(tls, complaint):
    proxy = TlsRetryd(Upstream(OK), tls, running=False)
    for command in (["check"], []):
        result = run(*command, "-c", proxy.config_path)
        assert result.returncode == 2 and complaint in result.stderr


def test_a_tls_section_without_a_certificate_never_serves_plaintext():
    listeners = [{"tls": {"client_ca_file": "clients.pem"}}]
    result = run("check", "-c", Retryd(listeners=listeners, running=False).config_path)
    assert result.returncode == 2 and "needs a cert_file and a key_file" in result.stderr


def test_check_warns_of_a_key_that_all_can_read():
    proxy = TlsRetryd(Upstream(OK), running=False)
    assert "warning" not in run("check", "-c", proxy.config_path).stderr
    proxy.certificate.key_file.chmod(0o644)
    assert "can be read by every user" in run("check", "-c", proxy.config_path).stderr
