"""A fleet whose Redis speaks TLS: whom a sidecar trusts, who it says it is, and what it logs."""

import shutil

import pytest
from harness import Redis, run, temporary_directory
from harness.fleet import Sidecar, assert_shared, joined
from harness.tls import Authority

PASSWORD = "hunter2-secret"
DEMAND = ("--tls-auth-clients", "yes")


def cause_of_fallback(sidecar):
    (line,) = sidecar.wait_for_log("fleet fallback")
    assert sidecar.wait_for_fleet(False, 1).spend() == 12
    return line.partition("cause=")[2]


def test_sidecars_share_a_bucket_with_a_login_and_a_database():
    authority = Authority()
    redis = Redis(authority=authority, password=PASSWORD)
    url = f"rediss://:{PASSWORD}@{redis.address}/2"
    assert_shared(*joined(2, url, fleet={"tls": authority.settings}))
    assert redis.command("-n", 2, "DBSIZE") == "2"


def test_the_system_s_trust_is_the_default():
    authority = Authority()
    redis = Redis(authority=authority, certificate=authority.issue("localhost"))
    url = f"rediss://localhost:{redis.port}"
    Sidecar(url, env=authority.environment).wait_for_fleet(True, 1)
    assert "TLS: " in cause_of_fallback(Sidecar(url, env=Authority().environment))


def test_server_name_replaces_the_host():
    authority = Authority()
    redis = Redis(authority=authority, certificate=authority.issue("redis.test"))
    joined(1, redis.url, fleet={"tls": {**authority.settings, "server_name": "redis.test"}})


@pytest.mark.parametrize(
    "name, days, cause", [("other.test", (-1, 1), "mismatch"), ("127.0.0.1", (-2, -1), "expired")]
)
def test_a_bad_certificate_is_named_and_gets_no_password(name, days, cause):
    authority = Authority()
    certificate = authority.issue(name, days=days)
    redis = Redis(authority=authority, certificate=certificate)
    sidecar = Sidecar(f"rediss://:{PASSWORD}@{redis.address}", fleet={"tls": authority.settings})
    assert cause in cause_of_fallback(sidecar)
    assert "cmdstat_auth" not in redis.command("INFO", "commandstats")
    assert PASSWORD not in sidecar.log


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_client_certificate_is_shown_or_its_lack_is_logged(version):
    authority = Authority()
    redis = Redis(*DEMAND, "--tls-protocols", version, authority=authority)

    def sidecar(identity):
        return Sidecar(redis.url, fleet={"tls": {**authority.settings, **identity}})

    sidecar(authority.issue("sidecar").settings).wait_for_fleet(True, 1)
    assert "requires a client certificate" in cause_of_fallback(sidecar({}))
    stranger = sidecar(Authority().issue("sidecar").settings)
    assert "refused the client certificate" in cause_of_fallback(stranger)


def test_the_wrong_scheme_is_explained():
    plain, secure = Redis(), Redis(authority=Authority())
    assert "TLS" in cause_of_fallback(Sidecar(f"rediss://{plain.address}"))
    assert "rediss://" in cause_of_fallback(Sidecar(f"redis://{secure.address}"))


def test_a_bad_certificate_is_reported_though_the_outage_began_otherwise():
    redis = Redis(authority=Authority(), running=False)
    sidecar = Sidecar(redis.url, fleet={"tls": Authority().settings})
    assert "refused" in cause_of_fallback(sidecar)
    redis.start()
    sidecar.wait_for_log("fleet still away.*TLS: .*certificate")


@pytest.mark.parametrize(
    "damage, repair", [(Redis.kill, Redis.start), (Redis.freeze, Redis.thaw)], ids=["kill", "stop"]
)
def test_a_sidecar_falls_back_and_rejoins(damage, repair):
    authority = Authority()
    redis = Redis(authority=authority)
    sidecars = joined(2, redis.url, fleet={"tls": authority.settings})
    damage(redis)
    assert [sidecar.wait_for_fleet(False, 2).spend() for sidecar in sidecars] == [6, 6]
    repair(redis)
    assert_shared(*(sidecar.wait_for_fleet(True, 2) for sidecar in sidecars))


def test_a_reload_reads_the_files_again_and_keeps_a_working_connection():
    authority, trusted = Authority(), temporary_directory() / "ca.pem"
    shutil.copy(Authority().cert_file, trusted)
    sidecar = Sidecar(Redis(authority=authority).url, fleet={"tls": {"ca_file": str(trusted)}})
    sidecar.wait_for_log("fleet fallback")
    shutil.copy(authority.cert_file, trusted)
    assert sidecar.reload()
    sidecar.wait_for_fleet(True, 1)
    assert sidecar.reload(fleet={"tls": Authority().settings})
    assert sidecar.spend(1) == 1
    assert sidecar.metric("retryd_fleet_fallbacks_total") == 1
    assert not sidecar.log_lines("restart needed")


def test_a_missing_file_fails_a_reload_a_check_and_a_start():
    authority = Authority()
    (sidecar,) = joined(1, Redis(authority=authority).url, fleet={"tls": authority.settings})
    authority.cert_file.unlink()
    assert not sidecar.reload()
    sidecar.stop()
    for command in ["check"], []:
        result = run(*command, "-c", sidecar.config_path)
        assert result.returncode == 2
        assert "fleet" in result.stderr and str(authority.cert_file) in result.stderr
