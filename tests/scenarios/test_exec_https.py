"""Real tools under `retryd exec`, each against a flaky HTTPS server with a private CA."""

import collections
import os
import socket

import pytest
from faults import mirror
from harness import BUSY, OK, Retryd, Upstream, close, head, reply, reserve_port, reset
from harness import temporary_directory, then
from harness.command import clean_environment, complete, output, under_exec
from harness.https import Interceptor
from harness.tls import Authority, TlsUpstream

CURL = ["curl", "-qfsS"]
TOOLS = "curl wget requests git pip npm apt".split()


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_succeeds_though_each_request_meets_every_fault(tool):
    if tool == "npm" and not os.path.exists("/usr/bin/npm"):
        pytest.skip("npm is not installed")
    tries = collections.Counter()

    def fault(request):
        tries[request.target, request.body] += 1
        return dict(enumerate(mirror.FAULTS, 1)).get(tries[request.target, request.body])

    server = mirror.Mirror(fault)
    download, directory = getattr(mirror, tool)(server), temporary_directory()
    env = clean_environment(**download.variables)
    for path in (directory, env["TMPDIR"]):
        os.chmod(path, 0o777)  # run by root, apt downloads as another user
    result = complete(under_exec(*download.argv), env=env, cwd=directory)
    assert result.returncode == 0 and download.is_complete(directory), result.stderr
    assert set(server.faults) == set(mirror.FAULTS)
    # The retries were retryd's, and not the tool's own.
    assert result.stderr.count("retrying") == len(server.faults), result.stderr


def https_upstream(*script):
    authority = Authority()
    return TlsUpstream(*script, certificate=authority.issue("127.0.0.1")), authority.cert_file


def test_a_ca_that_one_tools_variable_names_serves_every_tool():
    upstream, ca = https_upstream(BUSY, OK)
    env = clean_environment(NODE_EXTRA_CA_CERTS=ca)
    assert output(complete(under_exec(*CURL, upstream.url), env=env)) == "ok"


def test_the_command_judges_a_certificate_that_retryd_cannot_verify():
    upstream, ca = https_upstream(OK)
    assert complete(under_exec(*CURL, upstream.url)).returncode == 60
    assert upstream.requests == []
    for trust in (["-k"], ["--cacert", ca]):
        assert output(complete(under_exec(*CURL, *trust, upstream.url))) == "ok"


@pytest.mark.parametrize("name, status", [("127.0.0.1", 60), ("app.test", 0)])
def test_the_command_judges_a_server_that_it_calls_by_another_name(name, status):
    authority = Authority()
    upstream = TlsUpstream(OK, certificate=authority.issue(name))
    argv = under_exec(*CURL, "--connect-to", f"::{upstream.authority}", "https://app.test/")
    result = complete(argv, env=clean_environment(SSL_CERT_FILE=authority.cert_file))
    assert (result.returncode, len(upstream.requests)) == (status, int(status == 0))


def test_a_client_certificate_still_reaches_the_server():
    authority = Authority()
    upstream = TlsUpstream(OK, certificate=authority.issue("127.0.0.1"), clients=authority)
    client = authority.issue("client.test")
    argv = under_exec(*CURL, "--cert", client.cert_file, "--key", client.key_file, upstream.url)
    assert output(complete(argv, env=clean_environment(SSL_CERT_FILE=authority.cert_file))) == "ok"


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "all_proxy"])
def test_an_inherited_proxy_becomes_the_parent(variable):
    upstream, ca = https_upstream(BUSY, OK)
    parent = Retryd(forward={"unlisted": "deny"})
    env = clean_environment(SSL_CERT_FILE=ca, **{variable: f"127.0.0.1:{parent.forward_port}"})
    refused = complete(under_exec(*CURL, upstream.url), env=env)
    assert "403" in refused.stderr and upstream.connections == 0
    env[variable] = f"http://127.0.0.1:{Retryd().forward_port}/"
    assert output(complete(under_exec(*CURL, upstream.url), env=env)) == "ok"


def test_each_scheme_keeps_its_own_parent_and_no_proxy_its_exceptions():
    (secure, ca), plain, parent = https_upstream(OK), Upstream(BUSY), Upstream(OK)
    env = clean_environment(SSL_CERT_FILE=ca, http_proxy=parent.url)
    assert output(complete(under_exec(*CURL, secure.url, plain.url), env=env)) == "okok"
    assert [request.target for request in parent.requests] == [f"{plain.url}/"]

    plain.play(BUSY, OK)
    unaware = under_exec(*CURL, "--noproxy", "", plain.url)
    assert output(complete(unaware, env={**env, "no_proxy": "127.0.0.0/8"})) == "ok"
    assert (len(plain.requests), len(parent.requests)) == (2, 1)


def test_one_exec_works_inside_another():
    upstream, ca = https_upstream(BUSY, OK)
    argv = under_exec(*under_exec(*CURL, upstream.url))
    result = complete(argv, env=clean_environment(SSL_CERT_FILE=ca))
    assert output(result) == "ok" and "no retries" not in result.stderr


def test_a_parent_that_intercepts_takes_the_probe_for_no_refusal():
    parent = Interceptor()
    upstream = parent.upstream(OK)
    url = f"http://127.0.0.1:{parent.forward_port}"
    env = clean_environment(SSL_CERT_FILE=parent.ca.cert_file, https_proxy=url)
    assert output(complete(under_exec(*CURL, upstream.url), env=env)) == "ok"
    assert not parent.log_lines("interception off")


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_cannot_be_reached_fails_the_command(scheme, version):
    config = temporary_directory() / "once.yaml"
    config.write_text("defaults: {retry: {max_retries: 1}}")
    url = f"{scheme}://127.0.0.1:{reserve_port()}"
    result = complete(under_exec("curl", "-qs", version, url, flags=["-c", config]))
    assert result.returncode != 0 and result.stdout == ""
    assert "the connection was refused" in result.stderr


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_the_reset_does_not_make_curl_send_a_post_again(version):
    upstream, ca = https_upstream(OK, then(b"HTTP/1.1 2", close))
    argv = under_exec("curl", "-qs", version, "-d", "pay", upstream.url, upstream.url)
    result = complete(argv, env=clean_environment(SSL_CERT_FILE=ca))
    assert result.returncode != 0 and (result.stdout, len(upstream.requests)) == ("ok", 2)


def test_plain_http_keeps_the_commands_host():
    upstream = Upstream(OK)
    assert output(complete(under_exec(*CURL, "-H", "Host: app.test", upstream.url))) == "ok"
    assert upstream.requests[0]["Host"] == "app.test"


def close_after(raw):
    """A step that ends with these bytes, which bypass TLS, and then a FIN."""

    def step(peer, _):
        with socket.socket(fileno=os.dup(peer.socket.fileno())) as plain:
            plain.sendall(raw)
        peer.close()

    return step


def test_a_body_may_end_without_close_notify_but_a_cut_that_shows_is_retried():
    unsized = head("HTTP/1.0 200 OK")
    record = b"\x17\x03\x03\x00\x40part"
    cuts = [then(unsized + b"cut", close_after(record[:size])) for size in (2, 5, 9)]
    cuts += [then(unsized + b"cut", reset), then(reply(200, body=b"longer")[:-1], close)]
    upstream, ca = https_upstream(*cuts, then(unsized + b"whole", close))
    result = complete(under_exec(*CURL, upstream.url), env=clean_environment(SSL_CERT_FILE=ca))
    assert (output(result), len(upstream.requests)) == ("whole", 6)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_large_head_passes(version):
    upstream, ca = https_upstream(reply(200, {f"X-{n}": "a" * 35000 for n in "ab"}, body=b"ok"))
    argv = under_exec(*CURL, version, upstream.url)
    assert output(complete(argv, env=clean_environment(SSL_CERT_FILE=ca))) == "ok"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_after_a_head_that_retryd_cannot_read_the_command_gets_a_tunnel(version):
    upstream, ca = https_upstream(b"HTTP/1.1 200 OK\r\nX Bad: 1\r\nContent-Length: 2\r\n\r\nok")
    argv = under_exec("curl", "-qs", version, upstream.url, upstream.url)
    result = complete(argv, env=clean_environment(SSL_CERT_FILE=ca))
    assert output(result) == "ok" and "no retries for 127.0.0.1" in result.stderr
