"""The least that any copy of retryd must do. scripts/check-install runs it on installed ones."""

import subprocess

from harness import BUSY, OK, PATIENCE, Retryd, Upstream
from harness.command import clean_environment, complete, output, under_exec
from harness.store import Receiver, with_outbox
from harness.tls import Authority, TlsUpstream


def test_curl_gets_past_a_failure_through_http_proxy():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(arguments=["--listen", "127.0.0.1:{forward_port}"])
    env = {"http_proxy": f"http://127.0.0.1:{proxy.forward_port}"}
    body = subprocess.check_output(["curl", "-qfsS", upstream.url], env=env, timeout=PATIENCE)
    assert (body, len(upstream.requests)) == (b"ok", 2)


def test_curl_gets_past_a_failure_over_https_under_exec():
    authority = Authority()
    upstream = TlsUpstream(BUSY, OK, certificate=authority.issue("127.0.0.1"))
    env = clean_environment(SSL_CERT_FILE=authority.cert_file)
    assert output(complete(under_exec("curl", "-qfsS", upstream.url), env=env)) == "ok"


def test_a_delivery_outlasts_a_crash():
    receiver = Receiver(lambda _: BUSY)
    proxy = with_outbox(receiver)
    delivery = proxy.submit()
    with proxy.down():
        receiver.answer = lambda _: OK
    proxy.wait_for_state("delivered", delivery)
    assert receiver.keys() == {delivery}
