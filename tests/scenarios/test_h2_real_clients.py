"""curl, h2load and nghttpd, in the clear and over TLS."""

import random
import re
import subprocess

import pytest
from harness import BUSY, OK, PATIENCE, Retryd, Upstream, accepts, reply, reserve_port, spawn
from harness import temporary_directory, wait_until
from harness.tls import Authority, TlsUpstream

HTTP2 = {"protocol": "http2"}


def output_of(*argv):
    words = [str(word) for word in argv]
    return subprocess.run(words, capture_output=True, timeout=PATIENCE, check=True).stdout


def curl(*words):
    """Returns the body, then the HTTP version and the number of attempts."""
    report = "\n%{http_version} %header{retryd-attempts}"
    body, _, last = output_of("curl", "-qsS", "--noproxy", "", "-w", report, *words).rpartition(
        b"\n"
    )
    return body, last.decode()


def nghttpd(files, certificate=None):
    """Serves the files, and answers a POST with its own body."""
    root, port = temporary_directory(), reserve_port()
    for name, content in files.items():
        (root / name).write_bytes(content)
    tls = [certificate.key_file, certificate.cert_file] if certificate else ["--no-tls"]
    spawn(["/usr/sbin/nghttpd", "-a", "127.0.0.1", "-d", root, "--echo-upload", port, *tls])
    wait_until(lambda: accepts(port), "nghttpd to listen")
    return f"{'https' if certificate else 'http'}://127.0.0.1:{port}"


def test_one_port_takes_both_versions():
    url = f"http://127.0.0.1:{Retryd(Upstream(BUSY, reply(200, body=b'hi'))).port}/"
    assert curl("--http2-prior-knowledge", url) == (b"hi", "2 2")
    assert curl("--http1.1", url) == (b"hi", "1.1 1")


@pytest.mark.parametrize("version", ["2", "1.1"])
def test_a_large_body_crosses_tls_on_both_sides(version):
    authority, port, data = Authority(), reserve_port(), random.randbytes(8 << 20)
    certificate, path = authority.issue("127.0.0.1"), temporary_directory() / "body"
    listener = {"address": f"127.0.0.1:{port}", "upstream": "app", "tls": certificate.settings}
    Retryd(nghttpd({}, certificate), app={**HTTP2, "tls": authority.settings}, listeners=[listener])
    path.write_bytes(data)
    words = [f"--http{version}", "--cacert", authority.cert_file, "--data-binary", f"@{path}"]
    body, report = curl(*words, f"https://127.0.0.1:{port}/")
    assert (body == data, report) == (True, f"{version} 1")


def test_http2_is_retried_inside_an_intercepted_tunnel():
    origin, interceptor = Authority(), Authority()
    upstream = TlsUpstream(BUSY, reply(200, body=b"hi"), certificate=origin.issue("127.0.0.1"))
    intercept = {"hosts": ["*"], "cert_file": str(interceptor.cert_file)}
    intercept["key_file"] = str(interceptor.key_file)
    proxy = Retryd(upstream, app={"tls": origin.settings}, forward={"intercept": intercept})
    words = ["-x", f"127.0.0.1:{proxy.forward_port}", "--cacert", interceptor.cert_file]
    assert curl(*words, upstream.url) == (b"hi", "2 2")


@pytest.mark.parametrize("protocol", ["http1", "http2"])
def test_many_streams_on_few_connections_all_succeed(protocol):
    upstream = nghttpd({"a": bytes(5000)}) if protocol == "http2" else Upstream(OK, recording=False)
    proxy = Retryd(upstream, app={"protocol": protocol})
    text = output_of("h2load", "-n3000", "-c3", "-m50", f"http://127.0.0.1:{proxy.port}/a").decode()
    assert re.findall(r"(\d+) (?:succeeded|2xx)", text) == ["3000", "3000"]
    proxy.wait_for_metric("retryd_client_connections", 0)
