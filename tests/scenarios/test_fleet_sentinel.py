"""Sidecars find the primary through Sentinel, and follow a failover within the budget's bound."""

import contextlib
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.allocations import FailingAllocator
from harness import Redis, scope, wait_until
from harness.fleet import SLACK, Sidecar, assert_shared, impostor, joined
from harness.redis_server import MASTER, Sentinel
from harness.tls import Authority

PASSWORD = "hunter2-secret"
BUDGET_KEY = "retryd:v1:4:test:budget:app"
BURST = 12
URL = "redis://unused.test"


def through(*sentinels, **keys):
    addresses = [each if isinstance(each, str) else each.address for each in sentinels]
    return {"sentinel": {"master": MASTER, "addresses": addresses, **keys}}


def wait_for_primary(sidecars, redis):
    for sidecar in sidecars:
        sidecar.wait_for_log(rf"fleet joined.* port={redis.port}\b")
        sidecar.wait_for_fleet(True, len(sidecars))


def calls(redis, command):
    found = re.search(rf"cmdstat_{command}:calls=(\d+)", redis.command("INFO", "commandstats"))
    return int(found[1]) if found else 0


def test_sentinels_that_are_of_no_use_are_passed_over_and_each_is_logged_once():
    redis, frozen, ignorant = Redis(), Sentinel(), Sentinel()
    frozen.freeze()
    causes = {
        Sentinel(running=False).address: "refused",
        frozen.address: "no reply in time",
        ignorant.address: "no master of that name",
        Redis().address: "unknown command",
        "nowhere.test:26379": "name",
    }
    useful = f"localhost:{Sentinel().watch(redis).port}"
    sidecars = joined(2, f"{URL}/3", fleet=through(*causes, useful))
    assert_shared(*sidecars)
    assert redis.command("-n", 3, "DBSIZE") == "2"
    sidecars[0].wait_for_log("fleet sentinel unusable", len(causes))
    beats = calls(redis, "zadd")
    wait_until(lambda: calls(redis, "zadd") >= beats + 4, "time for more dials")
    for address, cause in causes.items():
        (line,) = sidecars[0].log_lines(f"unusable.* port={address.partition(':')[2]} ")
        assert cause in line.partition("cause=")[2]
    assert not sidecars[0].log_lines("fleet fallback")


def test_a_sidecar_joins_once_a_sentinel_has_learned_of_the_master():
    sentinel = Sentinel()
    sidecar = Sidecar(URL, fleet=through(sentinel))
    assert "no sentinel names a primary" in sidecar.wait_for_log("fleet fallback")[0]
    assert sidecar.spend() == BURST
    sentinel.watch(Redis(), host="localhost")
    assert "redis=localhost" in sidecar.wait_for_log("fleet joined")[0]
    assert len(sidecar.log_lines("fleet sentinel back")) == 1


def test_the_last_primary_serves_while_every_sentinel_is_away():
    redis = Redis()
    sentinel = Sentinel().watch(redis)
    sidecars = joined(2, URL, fleet=through(sentinel))
    sentinel.kill()
    for sidecar in sidecars:
        sidecar.wait_for_log("fleet sentinel unusable")
        assert not sidecar.log_lines("fleet fallback")
    redis.command("CLIENT", "KILL", "TYPE", "normal")
    for sidecar in sidecars:
        sidecar.wait_for_log("fleet joined", 2)
    assert_shared(*sidecars)


@pytest.mark.parametrize(
    "wanted, keys", [(None, {}), (PASSWORD, {}), ("their-secret", {"password": "their-secret"})]
)
def test_a_sentinel_may_want_no_login_the_same_or_its_own(wanted, keys):
    sentinel = Sentinel(password=wanted).watch(Redis(password=PASSWORD))
    (sidecar,) = joined(1, f"redis://:{PASSWORD}@unused.test", fleet=through(sentinel, **keys))
    assert not sidecar.log_lines("level=warn event=.fleet")


def test_users_need_only_the_documented_rights():
    redis = Redis()
    rights = "+script|load +evalsha +eval +time +get +set +expire +zadd +zcard +zremrangebyscore"
    redis.command("ACL", "SETUSER", "retryd", "on", ">one", "~retryd:*", *rights.split())
    sentinel = Sentinel(password=PASSWORD).watch(redis)
    rights = "+sentinel|master +sentinel|get-master-addr-by-name"
    assert sentinel.command("ACL", "SETUSER", "asker", "on", ">two", *rights.split()) == "OK"
    fleet = through(sentinel, user="asker", password="two")
    assert_shared(*joined(2, "redis://retryd:one@unused.test", fleet=fleet))


@pytest.mark.parametrize("login", ["", f":{PASSWORD}@"])
def test_a_login_that_a_sentinel_refuses_is_logged_without_the_password(login):
    sentinel = Sentinel(password="another").watch(Redis())
    sidecar = Sidecar(f"redis://{login}unused.test", fleet=through(sentinel))
    assert "authentication failed" in sidecar.wait_for_log("fleet sentinel unusable")[0]
    assert sidecar.wait_for_fleet(False, 1).spend() == BURST
    assert PASSWORD not in sidecar.log


def test_a_replica_is_not_joined_even_if_it_takes_writes():
    replica = Redis("--replica-read-only", "no").follow(Redis())
    sidecar = Sidecar(URL, fleet=through(Sentinel().watch(replica)))
    assert "not a primary" in sidecar.wait_for_log("fleet fallback")[0]
    assert replica.command("DBSIZE") == "0"
    replica.command("REPLICAOF", "NO", "ONE")
    sidecar.wait_for_fleet(True, 1)


def test_a_sentinel_with_a_wrong_address_does_not_spoil_every_dial():
    redis, mistaken = Redis(), Sentinel().watch(Redis(running=False))
    wait_for_primary([Sidecar(URL, fleet=through(mistaken, Sentinel().watch(redis)))], redis)


@pytest.mark.parametrize(
    "replies, cause",
    [
        (b"*0\r\n*1\r\n$1\r\na\r\n", "unexpected reply"),
        (b"*0\r\n*2\r\n$1\r\na\r\n$5\r\n99999\r\n", "unexpected reply"),
        (b"*0\r\n*2\r\n$999\r\n" + b"a" * 999 + b"\r\n$1\r\n1\r\n", "unexpected reply"),
        (b"-ERR max number of clients reached\r\n", "max number of clients"),
    ],
    ids=["no port", "bad port", "long host", "full"],
)
def test_an_answer_that_names_no_server_is_logged(replies, cause):
    sidecar = Sidecar(URL, fleet=through(impostor(replies)))
    assert cause in sidecar.wait_for_log("fleet sentinel unusable")[0]


class Pair:
    """A primary, its replica, their sentinel, and two sidecars that have spent the budget."""

    def __init__(self, authority: Authority | None = None) -> None:
        self.old = Redis(authority=authority, password=PASSWORD)
        self.new = Redis(authority=authority, password=PASSWORD).follow(self.old)
        self.sentinel = Sentinel(authority=authority).watch(self.old).wait_for_replica()
        self.url = f"{'rediss' if authority else 'redis'}://:{PASSWORD}@unused.test"
        self.fleet = {**through(self.sentinel), "tls": authority and authority.settings}
        self.sidecars = joined(2, self.url, BURST, fleet=self.fleet)
        self._sent = 0

    def spend(self) -> None:
        for sidecar in self.sidecars:
            sidecar.spend(20)
            self._sent += 20

    def replicate(self) -> None:
        def caught_up() -> bool:
            return self.new.command("GET", BUDGET_KEY) == self.old.command("GET", BUDGET_KEY)

        wait_until(caught_up, "the replica to have the bucket")

    def retries(self) -> int:
        """As the upstreams count them."""
        return sum(len(sidecar.upstream.requests) for sidecar in self.sidecars) - self._sent

    @contextlib.contextmanager
    def traffic(self) -> Iterator[None]:
        """Requests that all want a retry. Each must get its upstream's answer."""
        ended = threading.Event()

        def send() -> None:
            while not ended.wait(0.1):
                self.spend()

        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(send)
            try:
                yield
            finally:
                ended.set()
            sender.result()
        self.spend()


@pytest.mark.parametrize(
    "damage, secure", [(Redis.kill, True), (Redis.freeze, False)], ids=["killed, TLS", "frozen"]
)
def test_a_spent_budget_stays_spent_while_a_lost_primary_is_replaced(damage, secure):
    pair = Pair(Authority() if secure else None)
    pair.spend()
    pair.replicate()
    with pair.traffic():
        damage(pair.old)
        pair.sentinel.hurry()
        wait_for_primary(pair.sidecars, pair.new)
        pair.old.thaw()
    assert BURST - SLACK <= pair.retries() <= BURST + SLACK
    for sidecar in pair.sidecars:
        assert len(sidecar.log_lines("fleet fallback")) == 1
        assert PASSWORD not in sidecar.log


def test_retries_made_without_a_primary_are_charged_to_the_new_one():
    pair = Pair()
    pair.old.kill()
    for sidecar in pair.sidecars:
        sidecar.wait_for_log("fleet fallback")
    pair.spend()
    assert pair.retries() == BURST
    pair.sentinel.hurry()
    wait_for_primary(pair.sidecars, pair.new)
    wait_until(lambda: re.match(r"0[. ]", pair.new.command("GET", BUDGET_KEY)), "the charges")
    pair.spend()
    assert pair.retries() <= BURST + SLACK


def test_a_planned_failover_is_followed_before_the_demotion_and_costs_nothing():
    pair = Pair()
    pair.old.command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    pair.spend()
    pair.replicate()
    pair.new.command("SCRIPT", "FLUSH")
    with pair.traffic():
        pair.sentinel.fail_over()
        wait_for_primary(pair.sidecars, pair.new)
        assert pair.old.command("ROLE").startswith("master")
        pair.old.command("ACL", "SETUSER", "default", "+@all")
        wait_until(lambda: pair.old.command("ROLE").startswith("slave"), "the demotion")
    assert BURST - SLACK <= pair.retries() <= BURST + SLACK
    assert [sidecar.metric("retryd_fleet_fallbacks_total") for sidecar in pair.sidecars] == [0, 0]
    pair.new.command("DEL", BUDGET_KEY)
    wait_until(lambda: pair.sidecars[0].spend(1), "a token from the new primary")


def test_a_primary_that_is_demoted_first_is_left_for_the_new_one():
    pair = Pair()
    pair.spend()
    pair.replicate()
    with pair.traffic():
        pair.old.command("REPLICAOF", "127.0.0.1", Redis(running=False).port)
        for sidecar in pair.sidecars:
            sidecar.wait_for_log("fleet (fallback|still away).*not a primary")
        pair.sentinel.fail_over()
        wait_for_primary(pair.sidecars, pair.new)
    assert BURST - SLACK <= pair.retries() <= BURST + SLACK


def test_writes_that_the_replica_never_got_cost_one_more_burst():
    pair = Pair()
    pair.new.command("CONFIG", "SET", "masterauth", "wrong")
    pair.new.command("CLIENT", "KILL", "TYPE", "master")
    pair.spend()
    assert pair.new.command("EXISTS", BUDGET_KEY) == "0"
    with pair.traffic():
        pair.old.kill()
        pair.sentinel.fail_over()
        wait_for_primary(pair.sidecars, pair.new)
    assert 2 * BURST - 2 * SLACK <= pair.retries() <= 2 * BURST + SLACK


def test_a_sentinel_that_missed_a_failover_is_not_believed():
    pair, forgotten = Pair(), Redis(password=PASSWORD)
    pair.sentinel.fail_over()
    wait_for_primary(pair.sidecars, pair.new)
    stale = Sentinel().watch(forgotten)
    late = Sidecar(pair.url, fleet=through(stale, pair.sentinel))
    wait_for_primary([*pair.sidecars, late], pair.new)
    joins = late.log_lines("fleet joined")
    pair.sentinel.kill()
    late.wait_for_log("fleet sentinel unusable")
    beats = calls(pair.new, "zadd")
    wait_until(lambda: calls(pair.new, "zadd") >= beats + 6, "time to go astray")
    assert late.log_lines("fleet joined") == joins


def test_a_sidecar_joins_whichever_allocation_fails():
    authority, allocator = Authority(), FailingAllocator()
    redis = Redis(authority=authority)
    sentinel = Sentinel(authority=authority).watch(redis)
    # Each of the sentinel's 40 facts would be two more turns of the same kind.
    sentinel.command("ACL", "SETUSER", "default", "-sentinel|master")
    fleet = {**through(sentinel), "tls": authority.settings}
    for turn in allocator.turns():
        with scope():
            options = {"fleet": fleet, "env": allocator.env, "admin": None, "running": False}
            sidecar = Sidecar("rediss://unused.test", **options)
            sentinel.freeze()
            sidecar.start()
            allocator.arm(turn)
            sentinel.thaw()
            wait_until(lambda: calls(redis, "zadd"), "a heartbeat")
            allocator.disarm()
        redis.command("CONFIG", "RESETSTAT")
