"""Whatever goes wrong with Redis, a sidecar serves on with its share, says so, and rejoins."""

import contextlib
import re
import socket

import pytest
from harness import Redis, defer, fetch, reserve_port, run, wait_until
from harness.fleet import SLACK, Sidecar, assert_shared, impostor, joined
from harness.name_server import NameServer

PASSWORD = "hunter2-secret"


def demote(redis):
    redis.command("REPLICAOF", "127.0.0.1", reserve_port())


def require_password(redis):
    redis.command("CONFIG", "SET", "requirepass", PASSWORD)
    redis.command("--no-auth-warning", "-a", PASSWORD, "CLIENT", "KILL", "TYPE", "normal")


def drop_password(redis):
    redis.command("--no-auth-warning", "-a", PASSWORD, "CONFIG", "SET", "requirepass", "")


def command(*words):
    return lambda redis: redis.command(*words)


# How to break it, how to mend it, and the cause in the log.
FAILURES = {
    "frozen": (Redis.freeze, Redis.thaw, "no reply in time"),
    "killed and restarted empty": (Redis.kill, Redis.start, "closed|reset|Broken pipe"),
    "read-only": (demote, command("REPLICAOF", "NO", "ONE"), "READONLY|closed|reset"),
    "out of memory": (
        command("CONFIG", "SET", "maxmemory", 1),
        command("CONFIG", "SET", "maxmemory", 0),
        "OOM",
    ),
    "password changed": (require_password, drop_password, "closed|reset|NOAUTH"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_sidecar_falls_back_to_its_share_and_rejoins(failure):
    damage, repair, cause = FAILURES[failure]
    redis = Redis()
    sidecars = joined(2, redis.url)
    damage(redis)
    for sidecar in sidecars:
        sidecar.wait_for_fleet(False, 2)
        assert sidecar.metric("retryd_fleet_connected") == 0
        assert sidecar.spend() == 6
        sidecar.earn(20)
        assert sidecar.spend() == 2
    assert "Redis is away" in run("status", "--admin", f"127.0.0.1:{sidecar.admin_port}").stdout
    assert fetch(sidecar.admin_port, target="/readyz").status == 200

    repair(redis)
    assert_shared(*(sidecar.wait_for_fleet(True, 2) for sidecar in sidecars))
    for sidecar in sidecars:
        assert len(sidecar.wait_for_log("fleet joined", 2)) == 2
        assert sidecar.log_lines("fleet fallback") == sidecar.log_lines(f"fallback.*({cause})")
        assert len(sidecar.log_lines("fleet fallback")) == 1
        assert sidecar.metric("retryd_fleet_fallbacks_total") == 1


def test_retries_go_on_before_a_freeze_is_noticed():
    redis = Redis()
    sidecar, _ = joined(2, redis.url)
    redis.freeze()
    assert sidecar.spend(3) == 3
    sidecar.wait_for_fleet(False, 2)
    assert sidecar.spend() == 3


def test_a_sidecar_exits_cleanly_with_a_call_unanswered():
    redis = Redis()
    (sidecar,) = joined(1, redis.url)
    redis.freeze()
    assert sidecar.spend(1) == 1
    sidecar.stop()


def test_a_sidecar_starts_without_redis_and_joins_later():
    redis = Redis(running=False)
    sidecars = [Sidecar(redis.url).wait_for_fleet(False, 1) for _ in range(2)]
    assert sidecars[0].spend() == 12
    assert "refused" in sidecars[0].wait_for_log("fleet fallback")[0]
    redis.start()
    assert_shared(*(sidecar.wait_for_fleet(True, 2) for sidecar in sidecars))


def test_flushed_scripts_are_loaded_again_with_no_fallback():
    redis = Redis()
    sidecars = joined(2, redis.url)
    redis.command("SCRIPT", "FLUSH")
    assert_shared(*sidecars)
    assert [sidecar.metric("retryd_fleet_fallbacks_total") for sidecar in sidecars] == [0, 0]


def test_a_link_that_flaps_does_not_refill_the_share():
    redis = Redis()
    (sidecar,) = joined(1, redis.url)
    for share in 12, 0:
        redis.kill()
        assert sidecar.wait_for_fleet(False, 1).spend() == share
        redis.start()
        assert sidecar.wait_for_fleet(True, 1).spend() >= 12 - SLACK


@pytest.mark.parametrize(
    "options, user",
    [
        (["--requirepass", "another"], ""),
        (["--requirepass", "another"], "nobody"),
        (["--rename-command", "AUTH", ""], ""),  # this server's error quotes the password
    ],
)
def test_a_refused_password_is_never_shown(options, user):
    redis = Redis(*options)
    sidecar = Sidecar(f"redis://{user}:{PASSWORD}@127.0.0.1:{redis.port}", log={"level": "debug"})
    assert "authentication failed" in sidecar.wait_for_log("fleet fallback")[0]
    assert sidecar.wait_for_fleet(False, 1).spend() == 12
    shown = [sidecar.log]
    for target in "/", "/status", "/metrics":
        shown.append(fetch(sidecar.admin_port, target=target).body.decode())
    for words in ["check"], ["explain", "GET", sidecar.upstream.url]:
        result = run(words[0], "-c", sidecar.config_path, *words[1:])
        shown += [result.stdout, result.stderr]
    assert not [text for text in shown if PASSWORD in text]


@pytest.mark.parametrize("login", ["", f":{PASSWORD}@", f"sidecar:{PASSWORD}@"])
def test_a_redis_with_too_many_clients_is_named_as_such(login):
    redis = Redis("--maxclients", "1", "--requirepass", PASSWORD)
    wait_until(lambda: takes_a_client(redis.port), "the only place")
    sidecar = Sidecar(f"redis://{login}127.0.0.1:{redis.port}")
    assert "max number of clients" in sidecar.wait_for_log("fleet fallback")[0]


def test_a_full_redis_is_named_as_such_on_a_unix_socket():
    redis = Redis("--maxclients", "1", "--unixsocket", "redis.sock")
    wait_until(lambda: takes_a_client(redis.port), "the only place")
    sidecar = Sidecar(f"unix:{redis.directory}/redis.sock")
    assert "max number of clients" in sidecar.wait_for_log("fleet fallback")[0]


def takes_a_client(port: int) -> bool:
    """The connection stays open until the test ends."""
    client = socket.create_connection(("127.0.0.1", port))
    defer(client.close)
    with contextlib.suppress(ConnectionError):
        client.sendall(b"PING\r\n")
        return client.recv(100).startswith((b"+PONG", b"-NOAUTH"))
    return False


def wait_for_three_refusals(redis, error, *login):
    def count():
        found = re.search(rf"errorstat_{error}:count=(\d+)", redis.command(*login, "INFO", "ALL"))
        return int(found[1]) if found else 0

    wait_until(lambda: count() >= 3, "3 dials")


def test_a_refusal_is_reported_though_the_outage_began_otherwise():
    redis = Redis("--requirepass", "another", running=False)
    sidecar = Sidecar(f"redis://:{PASSWORD}@127.0.0.1:{redis.port}")
    assert "refused" in sidecar.wait_for_log("fleet fallback")[0]
    redis.start()
    assert "authentication failed" in sidecar.wait_for_log("fleet still away")[0]
    wait_for_three_refusals(redis, "WRONGPASS", "--no-auth-warning", "-a", "another")
    assert len(sidecar.log_lines("fleet (fallback|still away)")) == 2


def test_a_reload_gives_the_fleet_its_new_name_servers():
    redis, ignorant = Redis(), NameServer()
    sidecar = Sidecar(f"redis://redis.test.:{redis.port}", dns=ignorant.settings)
    sidecar.wait_for_log("fleet fallback")
    assert sidecar.reload(dns=NameServer({"redis.test": ["127.0.0.1"]}).settings)
    sidecar.wait_for_fleet(True, 1)


def test_a_sidecar_keeps_dialing_until_its_password_is_taken():
    redis = Redis()
    sidecar = Sidecar(f"redis://:{PASSWORD}@127.0.0.1:{redis.port}")
    wait_for_three_refusals(redis, "ERR")
    redis.command("CONFIG", "SET", "requirepass", PASSWORD)
    sidecar.wait_for_fleet(True, 1)
    assert len(sidecar.log_lines("fleet fallback")) == 1


@pytest.mark.parametrize(
    "url, cause",
    [
        ("redis://nowhere.test/0", "name"),
        ("redis://127.0.0.1:{port}/9999", "DB index"),
        ("unix:{directory}/missing.sock", "socket file does not exist"),
    ],
)
def test_a_wrong_url_is_explained(url, cause):
    redis = Redis()
    sidecar = Sidecar(url.format(port=redis.port, directory=redis.directory))
    assert cause in sidecar.wait_for_log("fleet fallback")[0].partition("cause=")[2]
    assert sidecar.spend() == 12


@pytest.mark.parametrize(
    "error, shown",
    [
        ("LOADING Redis is loading the dataset in memory", True),
        ("BUSY Redis is busy running a script", True),
        ("DENIED Redis is running in protected mode because no password is set", True),
        ("ERR no backend is up", True),
        ("ERR invalid password", False),
        ("ERR wrong number of arguments for 'auth' command", False),
        (f"ERR unknown command 'AUTH', with args beginning with: '{PASSWORD[:9]}'", False),
        (f"ERR unexpected {PASSWORD}", False),
    ],
)
def test_only_an_error_about_the_login_is_blamed_on_it(error, shown):
    url = f"redis://:{PASSWORD}@" + impostor(f"-{error}\r\n".encode())
    line = Sidecar(url).wait_for_log("fleet fallback")[0]
    assert (error in line, "authentication failed" in line) == (shown, not shown)


DIGEST = b"$40\r\n" + b"a" * 40 + b"\r\n"


@pytest.mark.parametrize(
    "replies",
    [
        [b"HTTP/1.1 400 Bad Request\r\n\r\n"],
        [b"+OK\r\n"],
        [b"+OK\r\n+OK\r\n"],
        [DIGEST, b":0\r\n"],
        [DIGEST, b":1\r\n", b"*3\r\n:99\r\n:0\r\n:0\r\n"],
        [DIGEST + b":1\r\n:1\r\n"],
        [b"*2000000000\r\n"],
        [b"$2000000000\r\n" + b"a" * 100_000],
    ],
    ids=[
        "http",
        "no digest",
        "two replies",
        "no sidecars",
        "too many tokens",
        "unasked",
        "huge array",
        "huge text",
    ],
)
def test_replies_that_make_no_sense_are_a_failure_like_any_other(replies):
    sidecar = Sidecar(f"redis://{impostor(*replies)}")
    retries = sidecar.spend(1)
    assert "no reply in time" not in sidecar.wait_for_log("fleet fallback")[0]
    assert retries + sidecar.spend() == 12
