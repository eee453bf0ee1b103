"""Flags and exit codes: 0 for success, 1 for a failure at run time, 2 for bad usage."""

import re
import signal
import subprocess

import pytest
from harness import BUSY, OK, Retryd, Upstream, fetch, program, run, temporary_directory

COMMANDS = [[], ["check"], ["explain"], ["status"], ["exec"], ["ca"], ["profile"]]
COMMANDS += [["tail"], ["breaker"], ["fault"], ["outbox"]]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_version_work_everywhere(command):
    usage, version = run(*command, "--help"), run(*command, "--version")
    assert (usage.returncode, usage.stderr) == (version.returncode, version.stderr) == (0, "")
    assert "usage" in usage.stdout.lower()
    assert re.match(r"retryd \d+\.\d+", version.stdout)


@pytest.mark.parametrize(
    "arguments, culprit",
    [
        (["--lisen", "127.0.0.1:1"], "--lisen"),
        (["--listen"], "--listen"),
        (["-c"], "-c needs a value"),
        (["status", "--json", "-xy"], "unknown option -x"),
        (["--listen", "127.0.0.1:99999"], "127.0.0.1:99999"),
        (["--upstream", "gopher://localhost"], "--upstream"),
        (["chekc"], "chekc"),
        (["retryd.yaml"], "after -c"),
        (["check", "retryd.yaml"], "after -c"),
        (["check", "-c", "/dev/null", "surplus"], "surplus"),
        (["explain", "-c", "/dev/null", "GET"], "URL"),
        (["explain", "-c", "/dev/null", "GET", "/charges"], "listener's address"),
        (["exec", "--"], "needs a command"),
        (["exec", "--qiet", "--", "true"], "--qiet"),
        (["exec", "--listen", "127.0.0.1:1", "true"], "--listen"),
        (["exec", "-c", "/nonexistent/retryd.yaml", "--", "echo"], "/nonexistent/retryd.yaml"),
        (["check", "-c", "/dev/null", "--quiet"], "retryd exec"),
        (["check", "-c", "/dev/null", "--json"], "retryd status"),
        (["check", "-c", "/dev/null", "--control", "unix:/x"], "retryd tail"),
        (["ca"], "directory"),
        (["profile"], "name"),
        (["profile", "nonesuch"], "openai"),
        (["-c", "/nonexistent/retryd.yaml"], "/nonexistent/retryd.yaml"),
    ],
)
def test_bad_usage_exits_2_and_names_the_culprit(arguments, culprit):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert culprit in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "check --listen 127.0.0.1:1",
        "explain GET http://app.test/",
        "profile openai",
        "status --admin {admin}",
        "status --admin {admin} --json",
    ],
)
def test_output_that_cannot_be_written_exits_1(arguments):
    argv = [program(), *arguments.format(admin=f"127.0.0.1:{Retryd().admin_port}").split()]
    with open("/dev/full", "w") as full:
        result = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write the output" in result.stderr


def test_flags_may_stand_before_the_command_and_among_its_operands():
    before = run("-c", "/dev/null", "explain", "GET", "http://app.test/")
    among = run("explain", "GET", "-c", "/dev/null", "http://app.test/")
    assert (before.returncode, among.returncode, before.stdout) == (0, 0, among.stdout)


def test_what_follows_the_command_of_exec_is_its_own():
    result = run("exec", "sh", "-c", 'echo "$@"', "sh", "--quiet", "--", "--help")
    assert (result.returncode, result.stdout) == (0, "--quiet -- --help\n")


def test_a_bad_config_exits_2_with_its_place():
    path = temporary_directory() / "retryd.yaml"
    path.write_text("defaults:\n  retyr: {}\n")
    result = run("-c", path)
    assert result.returncode == 2
    assert f"{path}:2:3: " in result.stderr and "retry" in result.stderr.partition("retyr")[2]


def test_flags_alone_make_a_forward_proxy_with_an_admin_listener():
    upstream = Upstream(BUSY, OK)
    flags = ["--listen", "127.0.0.1:{forward_port}", "--admin=127.0.0.1:{admin_port}"]
    proxy = Retryd(arguments=flags)
    assert proxy.fetch(target=upstream.url).verdict == (200, 2, None)
    assert fetch(proxy.admin_port, target="/readyz").status == 200


def test_flags_alone_map_a_listener_and_sighup_does_no_harm():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(arguments=["--upstream", upstream.url, "--listen", "127.0.0.1:{port}"])
    proxy.process.send_signal(signal.SIGHUP)
    proxy.wait_for_log("reload")
    assert proxy.fetch().verdict == (200, 2, None)
