"""Which of a name's addresses is dialled, and what pooled connections do when those change."""

import time

import pytest
from harness import BUSY, OK, Gate, Upstream, reply, request, reserve_port, then, wait_until
from harness.name_server import NXDOMAIN, SERVFAIL, Alias, NameServer
from harness.names import HERE, NO_RETRIES, start, twins, url_of
from harness.servers import silence

# ---- Which address is used ----


@pytest.mark.parametrize("host", ["127.0.0.3", "::1"])
def test_one_attempt_tries_every_address(host):
    names = NameServer({"app.test": ["127.0.0.2", "::1", "127.0.0.3"]})
    proxy = start(names, url_of(Upstream(OK, host=host)), retry=NO_RETRIES)
    assert proxy.fetch("POST", body=b"x").verdict == (200, 1, None)


def test_a_name_may_have_only_an_ipv6_address():
    proxy = start(NameServer({"app.test": ["::1"]}), url_of(Upstream(OK, host="::1")))
    assert proxy.fetch().verdict == (200, 1, None)


def test_a_silent_address_gives_way_to_the_next():
    upstream = Upstream(OK)
    silence(("127.0.0.2", upstream.port))
    proxy = start(NameServer({"app.test": ["127.0.0.2", *HERE]}), url_of(upstream))
    assert proxy.fetch().verdict == (200, 1, None)


@pytest.mark.parametrize("address", ["127.0.0.2", "::ffff:127.0.0.2"])
def test_deny_applies_to_what_a_name_resolves_to(address):
    upstream = Upstream(OK, host="127.0.0.2")
    names = NameServer({"app.test": Alias("inner.test"), "inner.test": [address]})
    proxy = start(names, forward={"deny": ["127.0.0.2/32"]})
    assert proxy.fetch(target=url_of(upstream)).status == 403
    assert proxy.fetch("CONNECT", f"app.test:{upstream.port}").status == 403
    assert upstream.connections == 0


def test_a_denied_address_is_skipped_and_a_name_cannot_move_to_one():
    denied, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2", "127.0.0.3"]}, ttl=0)
    proxy = start(names, forward={"deny": ["127.0.0.2/32"]})
    assert proxy.fetch(target=url_of(denied)).body == b"127.0.0.3"
    names.zone["app.test"] = ["127.0.0.2"]
    assert (proxy.fetch(target=url_of(denied)).status, denied.connections) == (403, 0)


# ---- Pooled connections ----

POOLED = {"pool_idle": "5m"}


def use_until_asked(proxy, names, count):
    def fetch():
        assert proxy.fetch().verdict == (200, 1, None)
        return len(names.asked()) >= count

    wait_until(fetch, f"{count} lookups")


def test_a_busy_connection_is_left_when_its_name_moves():
    old, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=1)
    proxy = start(names, url_of(old), timeouts=POOLED)
    assert proxy.fetch().body == b"127.0.0.2"
    names.zone["app.test"] = ["127.0.0.3"]
    wait_until(lambda: proxy.fetch().body == b"127.0.0.3", "the new address")
    old.wait_for_open_connections(0)


def test_a_breakers_probes_follow_the_name_to_a_healthy_server():
    old, _ = twins("127.0.0.2", "127.0.0.3")
    old.play(BUSY)
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=1)
    breaker = {"enabled": True, "consecutive_failures": 1, "open": "100ms", "max_open": "100ms"}
    proxy = start(names, url_of(old), timeouts=POOLED, breaker=breaker, retry=NO_RETRIES)
    assert proxy.fetch().status == 503
    names.zone["app.test"] = ["127.0.0.3"]
    wait_until(lambda: proxy.fetch().status == 200, "the breaker to close")


@pytest.mark.parametrize("entry", [HERE, NXDOMAIN, SERVFAIL], ids=str)
def test_a_connection_outlasts_an_answer_that_does_not_move_it(entry):
    upstream, names = Upstream(OK), NameServer({"app.test": HERE}, ttl=0)
    proxy = start(names, url_of(upstream), timeouts=POOLED)
    use_until_asked(proxy, names, 1)
    names.zone["app.test"] = entry
    use_until_asked(proxy, names, 3)
    assert upstream.connections == 1


@pytest.mark.parametrize("added", ["127.0.0.2", "::1"])
def test_an_added_address_takes_its_turns_and_the_old_connection_stays(added):
    old, new = twins(*HERE, added)
    names = NameServer({"app.test": HERE}, ttl=0)
    proxy = start(names, url_of(old), timeouts=POOLED)
    use_until_asked(proxy, names, 1)
    names.zone["app.test"] = [added, *HERE]
    wait_until(lambda: proxy.fetch().body == added.encode(), "the added address")
    assert [proxy.fetch().body.decode() for _ in range(6)] == [*HERE, added] * 3
    assert (old.connections, new.connections) == (1, 1)


def test_an_added_address_that_refuses_costs_no_attempt_and_closes_nothing():
    upstream, names = Upstream(OK), NameServer({"app.test": HERE}, ttl=0)
    proxy = start(names, url_of(upstream), timeouts=POOLED)
    use_until_asked(proxy, names, 1)
    names.zone["app.test"] = ["127.0.0.2", *HERE]
    use_until_asked(proxy, names, 6)
    proxy.wait_for_log("replica .*state=set-aside .*address=127.0.0.2")
    assert upstream.open_connections == upstream.connections


def test_a_failed_lookup_does_not_bring_back_an_address_given_up():
    old, _ = twins("127.0.0.2", "127.0.0.3")
    gate = Gate()
    old.play(then(gate, OK), reply(body=b"127.0.0.2"))
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=0)
    proxy = start(names, url_of(old), timeouts=POOLED)
    slow = proxy.connect().send(request())
    wait_until(lambda: old.requests, "the slow request")
    names.zone["app.test"] = ["127.0.0.3"]
    assert proxy.fetch().body == b"127.0.0.3"
    names.zone["app.test"] = SERVFAIL
    use_until_asked(proxy, names, 3)
    gate.open()
    assert slow.read_response().status == 200
    assert proxy.fetch().body == b"127.0.0.3"


def test_a_pooled_connection_never_waits_for_the_name_server():
    upstream, names = Upstream(OK), NameServer({"app.test": HERE}, ttl=0)
    proxy = start(names, url_of(upstream), timeouts=POOLED)
    use_until_asked(proxy, names, 1)
    names.ignores = lambda _: True
    use_until_asked(proxy, names, 2)
    assert (proxy.fetch().verdict, upstream.connections) == ((200, 1, None), 1)


def test_answers_that_rotate_do_not_empty_the_pool():
    upstreams = twins("127.0.0.2", "127.0.0.3")
    names = NameServer(ttl=0)
    proxy = start(names, url_of(upstreams[0]), timeouts=POOLED, retry=NO_RETRIES)
    closed = f"http://app.test:{reserve_port()}"  # a dial to it brings a fresh answer
    started = time.monotonic()
    for address in ["127.0.0.2", "127.0.0.3"] * 15:
        names.zone["app.test"] = [address]
        assert proxy.fetch(target=closed).status == 502
        assert proxy.fetch().status == 200
    assert sum(each.connections for each in upstreams) <= 2 + time.monotonic() - started


def test_a_connection_that_holds_a_login_stays_when_its_name_moves():
    old, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=0)
    proxy = start(names, url_of(old), timeouts=POOLED)
    client = proxy.connect()
    assert client.fetch(headers={"Authorization": "NTLM abc"}).body == b"127.0.0.2"
    assert proxy.fetch().body == b"127.0.0.2"  # younger, so the login's is as old when this moves
    names.zone["app.test"] = ["127.0.0.3"]
    wait_until(lambda: proxy.fetch().body == b"127.0.0.3", "the new address")
    assert client.fetch().body == b"127.0.0.2"


def test_workers_that_get_different_answers_still_reuse_connections():
    addresses = [f"127.0.0.{n}" for n in range(2, 8)]
    upstreams, names = twins(*addresses), NameServer(ttl=300)
    proxy = start(names, url_of(upstreams[0]), timeouts=POOLED, process={"workers": 4})
    clients = [proxy.connect() for _ in range(12)]
    for turn in range(120):
        names.zone["app.test"] = [addresses[turn % len(addresses)]]
        assert clients[turn % len(clients)].fetch().status == 200
    assert sum(each.connections for each in upstreams) <= 4 * 4
