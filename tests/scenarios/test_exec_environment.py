"""What `retryd exec` puts in a command's environment, whom it serves, and what it prints."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUSY, OK, Upstream, close, reply, spawn, temporary_directory, then
from harness.command import clean_environment, complete, output, under_exec
from harness.tls import Authority, TlsUpstream

CURL = ["curl", "-qsS"]
TRUST_VARIABLES = [
    *"SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS".split(),
    *"AWS_CA_BUNDLE PIP_CERT npm_config_cafile CARGO_HTTP_CAINFO".split(),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
]
OWN_PROXY = re.compile(r"http://127\.0\.0\.1:\d+")


def environment_under_exec(**variables: object) -> dict[str, str]:
    listing = output(complete(under_exec("env", "-0"), env=clean_environment(**variables)))
    return dict(item.split("=", 1) for item in listing.split("\0")[:-1])


def file_named_by(variable: str, env: dict[str, str], cwd: Path | None = None) -> str:
    return output(complete(under_exec("sh", "-c", f'cat "${variable}"'), env=env, cwd=cwd))


def https_upstream(*script: object) -> tuple[TlsUpstream, Path]:
    authority = Authority()
    return (
        TlsUpstream(*script, certificate=authority.issue("127.0.0.1", "localhost")),
        authority.cert_file,
    )


def config(**sections: object) -> list[object]:
    path = temporary_directory() / "retryd.yaml"
    path.write_text(json.dumps(sections))
    return ["-c", path]


def test_the_proxy_variables_name_one_port_and_the_rest_pass_unchanged():
    seen = environment_under_exec(KEPT="a=b\nc", LISTEN_PID="1", NODE_USE_ENV_PROXY="0")
    (url,) = {seen[name] for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")}
    assert OWN_PROXY.fullmatch(url)
    assert (seen["KEPT"], seen["LISTEN_PID"], seen["NODE_USE_ENV_PROXY"]) == ("a=b\nc", "1", "0")
    assert environment_under_exec()["NODE_USE_ENV_PROXY"] == "1"


def test_no_proxy_is_kept_and_gains_the_metadata_addresses():
    seen = environment_under_exec(NO_PROXY="kept.test")
    assert seen["no_proxy"] == seen["NO_PROXY"]
    assert {"kept.test", "169.254.169.254"} <= set(seen["no_proxy"].split(","))
    assert environment_under_exec(no_proxy="*")["no_proxy"] == "*"


def test_a_proxy_that_retryd_cannot_use_is_left_to_the_command():
    socks = "socks5://user:sesame@127.0.0.1:1"
    script = 'echo "$https_proxy $http_proxy"'
    result = complete(under_exec("sh", "-c", script), env=clean_environment(https_proxy=socks))
    secure, plain = output(result).split()
    assert secure == socks and OWN_PROXY.fullmatch(plain)
    assert "no retries for https" in result.stderr and "sesame" not in result.stderr


@pytest.mark.parametrize("variable", TRUST_VARIABLES)
def test_a_bundle_keeps_the_old_trust_and_holds_no_key(variable):
    old, mixed = Authority(), temporary_directory() / "mixed.pem"
    mixed.write_text(old.key_file.read_text() + old.cert_file.read_text().rstrip())
    bundle = file_named_by(variable, clean_environment(**{variable: mixed}))
    assert old.cert_file.read_text() in bundle and "PRIVATE KEY" not in bundle
    assert bundle.count("BEGIN CERTIFICATE") >= 2


def test_the_bundle_keeps_the_systems_trust_and_a_directorys():
    old, directory = Authority(), temporary_directory()
    (directory / "0123abcd.0").symlink_to(old.cert_file)
    bundle = file_named_by("SSL_CERT_FILE", clean_environment(REQUESTS_CA_BUNDLE=directory))
    system = Path(ssl.get_default_verify_paths().openssl_cafile).read_text()
    assert old.cert_file.read_text() in bundle
    assert set(system.split()) <= set(bundle.split())


@pytest.mark.parametrize(
    "name, text",
    [
        (".gitconfig", '[http "https://git.test"]\n\tsslcainfo = ~/own.pem\n'),
        ("xdg/git/config", "[http]\nsslCAInfo = ~/own.pem\n"),
        ("project/.git/config", "[http]\nsslCAInfo = ~/own.pem\n"),
        (".npmrc", "cafile={home}/own.pem\n"),
        (".npmrc", "ca={inline}\n"),
        ("project/.npmrc", "ca[]={inline}\n"),
        ("prefix/etc/npmrc", "cafile={home}/own.pem\n"),
        ("prefix/pip.conf", "[global]\ncert = {home}/own.pem\n"),
        ("xdg/pip/pip.conf", "[global]\ncert: {home}/own.pem\n"),
        (".pip/pip.conf", "[global]\ncert = {home}/own.pem\n"),
        (".cargo/config.toml", '[http]\ncainfo = "{home}/own.pem" # ours\n'),
    ],
)
def test_the_bundle_keeps_a_ca_from_a_setting_that_its_variable_overrides(name, text):
    home, pem = temporary_directory(), Authority().cert_file.read_text()
    for directory in (home / "project/below", home / "prefix/bin", (home / name).parent):
        directory.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text.format(home=home, inline=json.dumps(pem)))
    (home / "own.pem").write_text(pem)
    env = clean_environment(HOME=home, XDG_CONFIG_HOME=home / "xdg")
    env["PATH"] += f":{home}/prefix/bin"
    assert pem in file_named_by("SSL_CERT_FILE", env, cwd=home / "project/below")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_settings_that_another_user_left_in_a_directory_above_are_not_read():
    shared, ca = temporary_directory(), Authority().cert_file
    (shared / "mine").mkdir()
    (shared / ".npmrc").write_text(f"cafile={ca}\n")
    shutil.chown(shared / ".npmrc", "nobody")
    bundle = file_named_by("SSL_CERT_FILE", clean_environment(), cwd=shared / "mine")
    assert ca.read_text() not in bundle


@pytest.mark.parametrize("way", ["include", "option", "pairs", "parameters"])
def test_git_keeps_its_own_ca_and_gets_retries(way):
    upstream, ca = https_upstream(BUSY, reply(200, body=b""))
    home = temporary_directory()
    (home / "managed").write_text(f"[http]\nsslCAInfo = {ca}\n")
    (home / "main").write_text('[include]\npath = managed\n[includeIf "gitdir:/none"]\npath = main')
    key = f"http.{upstream.url}.sslCAInfo"
    variables = {
        "include": {"GIT_CONFIG_SYSTEM": home / "main"},
        "pairs": {"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": ca},
        "parameters": {"GIT_CONFIG_PARAMETERS": f"'{key}'='{ca}'"},
    }.get(way, {})
    options = ["-c", f"{key}={ca}"] if way == "option" else []
    argv = under_exec("git", *options, "ls-remote", f"{upstream.url}/repo")
    result = complete(argv, env=clean_environment(**variables), cwd=home)
    assert output(result) == "" and "1 retry in all" in result.stderr


@pytest.mark.skipif(not os.path.exists("/usr/bin/npm"), reason="npm is not installed")
@pytest.mark.parametrize("has_system_cas", [True, False])
def test_npm_keeps_its_own_ca_and_gets_retries(has_system_cas):
    upstream, ca = https_upstream(BUSY, reply(200, body=b"{}"))
    url = upstream.url.replace("127.0.0.1", "localhost")
    env = clean_environment(npm_config_update_notifier="false")
    argv = under_exec("npm", "ping", "--fetch-retries=0", f"--registry={url}")
    if has_system_cas:
        Path(env["HOME"], ".npmrc").write_text(f"ca={json.dumps(ca.read_text())}\n")
    else:
        env["NODE_EXTRA_CA_CERTS"], argv = str(ca), without_system_cas(argv)
    result = complete(argv, env=env, cwd=env["TMPDIR"])
    assert result.returncode == 0 and "1 retry in all" in result.stderr, result.stderr


def test_a_host_in_no_proxy_still_verifies_by_ssl_cert_dir():
    (upstream, ca), directory = https_upstream(OK), temporary_directory()
    (directory / "0123abcd.0").symlink_to(ca)
    env = clean_environment(SSL_CERT_DIR=f"/nonexistent:{directory}", no_proxy="127.0.0.1")
    assert output(complete(under_exec(*CURL, upstream.url), env=env)) == "ok"


@pytest.mark.parametrize("package", ["certifi", "pip/_vendor/certifi"])
def test_python_keeps_the_cas_of_its_certifi_and_other_tools_do_not_gain_them(package):
    (upstream, ca), prefix = https_upstream(OK), temporary_directory()
    certifi = prefix / "lib/python3.11/site-packages" / package
    certifi.mkdir(parents=True)
    (prefix / "bin").mkdir()
    shutil.copy(ca, certifi / "cacert.pem")
    env = clean_environment(PATH=f"{prefix}/bin:/usr/bin:/bin")
    script = f"import requests; print(requests.get('{upstream.url}').text)"
    assert output(complete(under_exec("/usr/bin/python3", "-c", script), env=env)) == "ok\n"
    assert complete(under_exec(*CURL, upstream.url), env=env).returncode == 60

    pooled, pooled_ca = https_upstream(BUSY, OK)
    argv = under_exec("/usr/bin/python3", "-c", script.replace(upstream.url, pooled.url))
    assert output(complete(argv, env={**env, "SSL_CERT_FILE": str(pooled_ca)})) == "ok\n"


def without_system_cas(argv: list[str]) -> list[str]:
    """Hides the system's store from this command alone, as in an image that has none."""
    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /etc/ssl/certs && exec "$@"', "sh"]
    if complete([*hide, "true"]).returncode != 0:
        pytest.skip("no mount namespace can be made here")
    return [*hide, *argv]


@pytest.mark.parametrize(
    "named, expected",
    [
        ("NODE_EXTRA_CA_CERTS", {"NODE_EXTRA_CA_CERTS"}),
        ("npm_config_cafile", {"NODE_EXTRA_CA_CERTS", "npm_config_cafile"}),
        ("SSL_CERT_FILE", set(TRUST_VARIABLES) - {"npm_config_cafile"}),
    ],
)
def test_without_system_cas_built_in_ones_are_not_replaced(named, expected):
    env = clean_environment(**{named: Authority().cert_file})
    listing = output(complete(without_system_cas(under_exec("env")), env=env))
    assert {line.split("=")[0] for line in listing.splitlines()} & {*TRUST_VARIABLES} == expected


def test_without_system_cas_a_tool_judges_a_server_by_its_built_in_ones():
    upstream, ca = https_upstream(OK)
    script = f"""
import requests
requests.adapters.DEFAULT_CA_BUNDLE_PATH = "{ca}"
print(requests.get("{upstream.url}").text)
"""
    result = complete(without_system_cas(under_exec("/usr/bin/python3", "-c", script)))
    assert output(result) == "ok\n" and "install ca-certificates" in result.stderr


@pytest.mark.parametrize("variable", ["APT_CONFIG", "SYSTEM_WGETRC"])
def test_inherited_settings_are_extended_in_a_private_copy(variable):
    old = temporary_directory() / "settings"
    old.write_text("# inherited")
    argv = under_exec("sh", "-c", f'stat -c %a "${variable}"; cat "${variable}"')
    mode, first, added = output(complete(argv, env=clean_environment(**{variable: old}))).split(
        "\n", 2
    )
    assert (mode, first) == ("600", "# inherited") and "bundle.pem" in added


def test_javas_keystore_holds_the_bundle_and_the_jdks_own_cas():
    own, jdk = (ssl.PEM_cert_to_DER_cert(Authority().cert_file.read_text()), temporary_directory())
    (jdk / "lib/security").mkdir(parents=True)
    (jdk / "lib/security/cacerts").write_bytes(b"\xfe\xed\xfe\xed" + own + b"checksum")
    script = f'cp "${{SSL_CERT_FILE%/*}}"/bundle.* {jdk}'
    output(complete(under_exec("sh", "-c", script), env=clean_environment(JAVA_HOME=jdk)))
    keystore, count = (jdk / "bundle.jks").read_bytes(), (jdk / "bundle.pem").read_text()
    assert own in keystore
    assert int.from_bytes(keystore[8:12], "big") == count.count("BEGIN CERTIFICATE") + 1


def test_javas_options_are_extended_unless_they_name_a_proxy_or_a_trust_store():
    extended = environment_under_exec(JAVA_TOOL_OPTIONS="-Xmx1g")["JAVA_TOOL_OPTIONS"]
    assert extended.startswith("-Xmx1g ") and "-Dhttps.proxyHost=127.0.0.1" in extended
    for own in ("-Dhttps.proxyHost=proxy.test", "-Djavax.net.ssl.trustStore=own.p12"):
        assert environment_under_exec(JAVA_TOOL_OPTIONS=own)["JAVA_TOOL_OPTIONS"] == own


def test_its_files_are_found_from_any_directory_and_go_at_exit():
    directory = temporary_directory()
    argv = under_exec("sh", "-c", 'cd / && ls "$SSL_CERT_FILE"')
    listed = output(complete(argv, env=clean_environment(TMPDIR="."), cwd=directory))
    assert listed.startswith(f"{directory}/") and os.listdir(directory) == []
    assert environment_under_exec(TMPDIR="/nonexistent")["SSL_CERT_FILE"].startswith("/tmp/")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_refused():
    upstream = Upstream(OK)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = under_exec("sh", "-c", 'echo "$http_proxy"; read line')
    proxy = spawn(argv, env=clean_environment(), **pipes).stdout.readline().strip()
    ask = [*CURL, "-o/dev/null", "-w%{http_code}", "--proxy", proxy, upstream.url]
    assert (complete(ask, user="nobody").stdout, upstream.connections) == ("403", 0)
    assert output(complete(ask)) == "200"


def test_a_client_with_an_ipv6_socket_is_known_as_the_owner():
    script = f"""
import http.client, os
proxy = http.client.HTTPConnection("::ffff:127.0.0.1", int(os.environ["http_proxy"].split(":")[2]))
proxy.request("GET", "{Upstream(OK).url}/")
print(proxy.getresponse().status)
"""
    assert output(complete(under_exec(sys.executable, "-c", script))) == "200\n"


def test_each_retry_gets_a_line_with_the_host_alone_and_then_a_summary():
    upstream = Upstream(BUSY, BUSY, OK)
    result = complete(under_exec(*CURL, f"{upstream.url}/secret?token=secret"))
    *retries, summary = result.stderr.splitlines()
    assert output(result) == "ok" and "secret" not in result.stderr
    assert [re.sub(r"\d+ ms", "N ms", line) for line in retries] == [
        f"retryd: GET {upstream.url}: 503 on attempt {number}; retrying in N ms"
        for number in (1, 2)
    ]
    assert summary == "retryd: 2 retries in all; 0 requests failed for good"


def test_it_says_why_it_gives_up():
    upstream = Upstream(BUSY, OK, close)
    script = f"curl -qs {upstream.url}; curl -qs -d pay {upstream.url}"
    result = complete(under_exec("sh", "-c", script))
    lines = result.stderr.splitlines()
    assert result.returncode == 52  # an empty reply, as curl gets by itself
    assert lines[1].startswith(f"retryd: POST {upstream.url}: ") and "not-idempotent" in lines[1]
    assert lines[2:] == ["retryd: 1 retry in all; 1 request failed for good"]


@pytest.mark.parametrize("flags, script", [(["--quiet"], [BUSY, OK]), ([], [reply(404)])])
def test_it_is_silent_when_told_and_when_nothing_was_retried(flags, script):
    upstream = Upstream(*script)
    result = complete(under_exec(*CURL, upstream.url, flags=flags))
    assert (result.returncode, result.stderr, len(upstream.requests)) == (0, "", len(script))


def test_a_file_sets_the_policy_and_its_listeners_are_ignored():
    upstream = Upstream(BUSY)
    flags = config(
        listeners=[{"address": upstream.authority}], defaults={"retry": {"max_retries": 1}}
    )
    assert output(complete(under_exec(*CURL, upstream.url, flags=flags))) == "busy"
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("retry, attempts", [({"max_retries": 1}, 2), ({"hold_unsized": 0}, 1)])
def test_a_file_keeps_the_defaults_of_exec_that_it_does_not_write(retry, attempts):
    unfinished = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npack\r\n"
    upstream = Upstream(then(unfinished, close), OK)
    result = complete(under_exec(*CURL, upstream.url, flags=config(defaults={"retry": retry})))
    assert (result.returncode == 0, len(upstream.requests)) == (attempts == 2, attempts)


def test_admin_serves_while_the_command_runs():
    path = temporary_directory() / "admin"
    ask = [*CURL, "-f", "--noproxy", "*", "--unix-socket", path, "http://localhost/metrics"]
    assert "retryd_" in output(complete(under_exec(*ask, flags=["--admin", f"unix:{path}"])))
    assert not path.exists()
