"""Host names: where they come from, how long they last, and which of their addresses is used."""

import os
import subprocess
import time

import pytest
from harness import BUSY, OK, PATIENCE, Gate, Retryd, Upstream, reply, request, reserve_port
from harness import temporary_directory, then, wait_until
from harness.name_server import AAAA, NXDOMAIN, SERVFAIL, A, Alias, NameServer
from harness.namespace import in_namespace
from harness.servers import silence

HERE = ["127.0.0.1"]
NO_RETRIES = {"max_retries": 0}


def start(names, url=None, search="", **sections):
    """Each worker has its own cache. Without a pool, each request looks its host up."""
    proxy = Retryd(
        url,
        dns=names.settings,
        env={"LOCALDOMAIN": search or ".", "RES_OPTIONS": "ndots:1"},
        process={"workers": 1},
        timeouts={"pool_idle": 0},
        breaker={"enabled": False},
        running=False,
    )
    proxy.configure(**sections)
    proxy.start()
    return proxy


def url_of(upstream, host="app.test"):
    return f"http://{host}:{upstream.port}"


def twins(*hosts):
    """Upstreams on one port, each of which answers with its own address."""
    first = Upstream(reply(body=hosts[0].encode()), host=hosts[0])
    others = [Upstream(reply(body=host.encode()), host=host, port=first.port) for host in hosts[1:]]
    return first, *others


def replacing(path, text):
    """A file, and a launcher under which retryd finds it at that path."""
    file = temporary_directory() / "file"
    file.write_text(text)
    return file, in_namespace("--mount", f"mount --bind {file} {path}")


# ---- Where names come from ----


def test_the_hosts_file_goes_first_and_an_edit_is_noticed():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": HERE})
    hosts, launcher = replacing("/etc/hosts", "127.0.0.2 other App.Test # a comment\n")
    proxy = Retryd(
        url_of(upstream), dns=names.settings, launcher=launcher, timeouts={"pool_idle": 0}
    )
    assert proxy.fetch().body == b"127.0.0.2"
    with hosts.open("r+") as file:  # never empty, which would send the name to DNS
        file.write("127.0.0.3")
    wait_until(lambda: proxy.fetch().body == b"127.0.0.3", "the new address")
    assert names.questions == []


def test_search_domains_are_tried_in_order():
    upstream, names = Upstream(OK), NameServer({"app.two.test": HERE})
    response = start(names, url_of(upstream, "app"), search="one.test two.test").fetch()
    assert response.verdict == (200, 1, None)
    assert names.asked() == ["app.one.test", "app.two.test"]
    assert upstream.requests[0]["Host"] == f"app:{upstream.port}"


def test_a_long_search_list_is_tried_to_its_end():
    domains = [f"d{number}.test" for number in range(10)]
    names = NameServer({"app.d9.test": HERE})
    assert start(names, url_of(Upstream(OK), "app"), " ".join(domains)).fetch().status == 200
    assert names.asked() == [f"app.{domain}" for domain in domains]


@pytest.mark.parametrize("failing", [{A}, {AAAA}, {A, AAAA}], ids=["A", "AAAA", "both"])
@pytest.mark.parametrize("found", ["app.two.test", "app"])
def test_the_search_goes_on_past_a_domain_that_fails(found, failing):
    names = NameServer({"app.one.test": [], found: HERE})
    names.fails = lambda question: question.name == "app.one.test" and question.kind in failing
    proxy = start(names, url_of(Upstream(OK), "app"), search="one.test two.test")
    assert proxy.fetch().verdict == (200, 1, None)


def test_a_host_found_past_a_failure_is_soon_looked_for_again():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.one.test": SERVFAIL, "app.two.test": ["127.0.0.3"]}, ttl=600)
    proxy = start(names, url_of(upstream, "app"), search="one.test two.test")
    assert proxy.fetch().body == b"127.0.0.3"
    names.zone["app.one.test"] = ["127.0.0.2"]
    wait_until(lambda: proxy.fetch().body == b"127.0.0.2", "the first domain's host")


def test_localhost_needs_no_name_server():
    names = NameServer()
    _, launcher = replacing("/etc/hosts", "")
    # c-ares 1.18 leaks its copy of the name when it makes up this answer.
    suppressions = temporary_directory() / "leaks"
    suppressions.write_text("leak:libcares\n")
    env = {"LSAN_OPTIONS": f"suppressions={suppressions}:print_suppressions=0"}
    url = url_of(Upstream(OK), "localhost")
    proxy = Retryd(url, dns=names.settings, launcher=launcher, env=env)
    assert (proxy.fetch().status, names.questions) == (200, [])


def test_a_final_dot_turns_the_search_off():
    names = NameServer({"app.one.test": HERE})
    proxy = start(names, url_of(Upstream(OK), "app."), search="one.test", retry=NO_RETRIES)
    assert (proxy.fetch().status, names.asked()) == (502, ["app"])


def test_a_reload_reads_resolv_conf_again():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.ns.one.test": ["127.0.0.2"], "app.ns.two.test": ["127.0.0.3"]})
    conf, launcher = replacing("/etc/resolv.conf", "search one.test\noptions ndots:5\n")
    proxy = Retryd(
        url_of(upstream, "app.ns"), dns=names.settings, launcher=launcher, timeouts={"pool_idle": 0}
    )
    assert (proxy.fetch().body, names.asked()) == (b"127.0.0.2", ["app.ns.one.test"])
    conf.write_text("search two.test\n")
    assert proxy.reload()
    assert proxy.fetch().body == b"127.0.0.3"


def test_a_reload_keeps_the_answers_until_the_servers_change():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=600)
    proxy = start(names, url_of(upstream))
    assert proxy.fetch().body == b"127.0.0.2"
    assert proxy.reload()
    assert (proxy.fetch().body, names.asked()) == (b"127.0.0.2", ["app.test"])
    assert proxy.reload(dns=NameServer({"app.test": ["127.0.0.3"]}).settings)
    assert proxy.fetch().body == b"127.0.0.3"


def test_an_answer_too_long_for_udp_is_fetched_over_tcp():
    names = NameServer({"app.test": [*HERE, *(f"127.0.1.{n}" for n in range(1, 60))]})
    assert start(names, url_of(Upstream(OK))).fetch().verdict == (200, 1, None)
    assert ("app.test", A, "tcp") in [question[:3] for question in names.questions]


@pytest.mark.parametrize("fault", ["silent", "failing", "absent"])
def test_the_next_name_server_takes_over(fault):
    first, second = NameServer({"app.test": SERVFAIL}), NameServer({"app.test": HERE}, host="::1")
    first.ignores = lambda _: fault == "silent"
    address = f"127.0.0.1:{reserve_port()}" if fault == "absent" else first.address
    proxy = start(first, url_of(Upstream(OK)), dns={"servers": [address, second.address]})
    assert proxy.fetch().verdict == (200, 1, None)


@pytest.mark.parametrize("answered", [None, AAAA], ids=["unanswered", "half answered"])
def test_a_reload_moves_a_waiting_lookup_to_the_new_server(answered):
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    old = NameServer({"app.test": ["127.0.0.2"]})
    old.ignores = lambda question: question.kind != answered
    proxy = start(old, url_of(upstream), timeouts={"connect": "1m"})
    client = proxy.connect().send(request())
    wait_until(lambda: len(old.questions) > 2, "a question to be sent again")
    assert proxy.reload(dns=NameServer({"app.test": ["127.0.0.3"]}).settings)
    assert client.read_response().body == b"127.0.0.3"


# ---- How long they last ----


def test_an_answer_is_kept_for_its_ttl_whatever_the_letter_case():
    upstream, names = Upstream(OK), NameServer({"app.test": HERE})
    proxy = start(names)
    for host in "app.test", "APP.test", "app.test":
        assert proxy.fetch(target=url_of(upstream, host)).status == 200
    assert (upstream.connections, names.asked()) == (3, ["app.test"])


def test_an_answer_with_no_ttl_serves_once():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=0)
    proxy = start(names, url_of(upstream))
    assert proxy.fetch().body == b"127.0.0.2"
    names.zone["app.test"] = ["127.0.0.3"]
    assert proxy.fetch().body == b"127.0.0.3"


@pytest.mark.parametrize("alias_ttl, address_ttl", [(1, 600), (600, 1)])
def test_an_answer_ends_with_the_shortest_ttl_in_its_chain(alias_ttl, address_ttl):
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    zone = {"app.test": Alias("real.test", alias_ttl), "real.test": ["127.0.0.2"]}
    proxy = start(NameServer(zone, ttl=address_ttl), url_of(upstream))
    assert proxy.fetch().body == b"127.0.0.2"
    zone["real.test"] = ["127.0.0.3"]
    wait_until(lambda: proxy.fetch().body == b"127.0.0.3", "the new address")


@pytest.mark.parametrize(
    "entry, cause",
    [(NXDOMAIN, "No such host"), ([], "No such host"), (SERVFAIL, "The name server failed")],
)
def test_a_miss_is_a_connect_failure_and_is_soon_forgotten(entry, cause):
    names = NameServer({"app.test": entry})
    proxy = start(names, url_of(Upstream(OK)), retry={"max_retries": 1})
    response = proxy.fetch("POST", body=b"x")
    assert response.verdict == (502, 2, "max-retries")
    assert "dns_error" in response["Proxy-Status"] and cause in response.json()["detail"]
    names.zone["app.test"] = HERE
    wait_until(lambda: proxy.fetch().status == 200, "the name to be found")


def test_a_miss_is_cached():
    names = NameServer()
    proxy = start(names, "http://app.test.", retry={"max_retries": 10}, backoff={"max": "1ms"})
    assert proxy.fetch().verdict == (502, 11, "max-retries")
    assert len(names.asked()) < 11


def test_retries_outlast_a_name_that_is_not_there_yet():
    names = NameServer()
    backoff = {"strategy": "fixed", "base": "400ms", "jitter": "none"}
    proxy = start(names, url_of(Upstream(OK)), backoff=backoff, retry={"max_retries": 20})
    client = proxy.connect().send(request("POST", body=b"x"))
    proxy.wait_for_log("event=retry")
    names.zone["app.test"] = HERE
    assert client.read_response().status == 200


# ---- Outages ----


@pytest.mark.parametrize("fault", ["fails", "ignores"])
def test_the_last_addresses_serve_until_the_name_server_is_back(fault):
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.test": ["127.0.0.2"]}, ttl=0)
    proxy = start(names, url_of(upstream), retry=NO_RETRIES)
    assert proxy.fetch().body == b"127.0.0.2"
    setattr(names, fault, lambda _: True)
    names.zone["app.test"] = ["127.0.0.3"]
    assert [proxy.fetch().body for _ in range(3)] == [b"127.0.0.2"] * 3
    setattr(names, fault, lambda _: False)
    wait_until(lambda: proxy.fetch().body == b"127.0.0.3", "the new address")


@pytest.mark.parametrize("entry", [NXDOMAIN, []], ids=str)
def test_a_name_that_is_gone_is_no_outage_even_if_another_domain_fails(entry):
    names = NameServer({"app.one.test": SERVFAIL, "app.two.test": HERE}, ttl=0)
    proxy = start(names, url_of(Upstream(OK), "app"), "one.test two.test", retry=NO_RETRIES)
    assert proxy.fetch().status == 200
    names.zone["app.two.test"] = entry
    assert "No such host" in proxy.fetch().json()["detail"]


def test_an_outage_does_not_lead_to_a_host_in_another_search_domain():
    upstream, _ = twins("127.0.0.2", "127.0.0.3")
    names = NameServer({"app.one.test": ["127.0.0.2"], "app.two.test": ["127.0.0.3"]}, ttl=0)
    proxy = start(names, url_of(upstream, "app"), search="one.test two.test")
    assert proxy.fetch().body == b"127.0.0.2"
    names.zone["app.one.test"] = SERVFAIL
    assert proxy.fetch().body == b"127.0.0.2"


@pytest.mark.parametrize("kind, host", [(A, "127.0.0.2"), (AAAA, "::1")])
def test_a_family_that_failed_is_soon_asked_for_again(kind, host):
    names = NameServer({"app.test": ["127.0.0.2", "::1"]}, ttl=600)
    names.fails = lambda question: question.kind == kind
    proxy = start(names, url_of(Upstream(OK, host=host)), retry=NO_RETRIES)
    assert proxy.fetch().status == 502
    names.fails = lambda _: False
    wait_until(lambda: proxy.fetch().status == 200, "the other family")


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


# ---- Slow and partial answers ----


def test_a_silent_name_server_delays_only_those_who_need_it():
    upstream, names = Upstream(OK), NameServer({"app.test": HERE})
    names.ignores = lambda _: True
    proxy = start(names, url_of(upstream))
    waiting = [proxy.connect().send(request()) for _ in range(20)]
    wait_until(names.asked, "a question")
    waiting.pop().reset()
    assert proxy.fetch(target=upstream.url).status == 200
    names.ignores = lambda _: False
    assert {client.read_response().status for client in waiting} == {200}
    assert len(names.asked()) < 10  # they share one question


def test_the_connect_timeout_covers_the_lookup():
    names = NameServer()
    names.ignores = lambda _: True
    proxy = start(names, "http://app.test", timeouts={"connect": "50ms"}, retry=NO_RETRIES)
    response = proxy.fetch()
    assert response.status == 504 and "name did not resolve" in response.json()["detail"]


@pytest.mark.parametrize("host", ["app.two.test", "app"])
def test_a_name_server_that_drops_ipv6_questions_costs_no_attempt(host):
    names = NameServer({"app.two.test": HERE})
    names.ignores = lambda question: question.kind == AAAA
    url = url_of(Upstream(OK), host)
    proxy = start(names, url, search="one.test two.test", timeouts={"connect": "3s"})
    assert proxy.fetch().verdict == (200, 1, None)


@pytest.mark.parametrize("entry, count", [(NXDOMAIN, 8), ([], 1)], ids=str)
def test_dropped_ipv6_questions_do_not_stall_the_search(entry, count):
    domains = [f"d{number}.test" for number in range(count)]
    names = NameServer({"app.test": HERE, **{f"app.test.{each}": entry for each in domains}})
    names.ignores = lambda question: question.kind == AAAA
    env = {"LOCALDOMAIN": " ".join(domains), "RES_OPTIONS": "ndots:5"}
    proxy = Retryd(url_of(Upstream(OK)), dns=names.settings, env=env, timeouts={"connect": "3s"})
    assert proxy.fetch().verdict == (200, 1, None)


@pytest.mark.parametrize(
    "slow, host", [({A, AAAA}, "127.0.0.1"), ({A}, "127.0.0.1"), ({AAAA}, "::1")], ids=str
)
def test_a_name_server_that_has_been_quick_may_take_its_time(slow, host):
    upstream, quick = Upstream(OK, host=host), [f"quick{number}.test" for number in range(4)]
    names = NameServer({name: [host] for name in ["app.test", *quick]})
    names.delay = lambda question: 1.3 * (question.name == "app.test" and question.kind in slow)
    proxy = start(names, search="one.test", timeouts={"connect": "1m"}, retry=NO_RETRIES)
    for name in *quick, "app.test":
        assert proxy.fetch(target=url_of(upstream, name)).verdict == (200, 1, None)


def lose_ipv6_questions(names, count):
    def ignores(question):
        return question.kind == AAAA and sum(each.kind == AAAA for each in names.questions) < count

    names.ignores = ignores


@pytest.mark.parametrize("lost, lookups", [(3, 1), (5, 2)], ids=["a resend", "a later lookup"])
def test_an_answer_that_lacks_its_ipv6_half_gets_it_from(lost, lookups):
    names = NameServer({"app.test": ["127.0.0.2", "::1"]}, ttl=600)
    lose_ipv6_questions(names, lost)
    proxy = start(names, url_of(Upstream(OK, host="::1")), retry=NO_RETRIES)
    wait_until(lambda: proxy.fetch().status == 200, "the IPv6 address")
    assert len(names.asked()) == lookups


def test_one_lost_question_does_not_lead_to_a_host_in_another_search_domain():
    upstream, _ = twins("::1", "127.0.0.3")
    names = NameServer({"app.one.test": ["::1"], "app.two.test": ["127.0.0.3"]})
    lose_ipv6_questions(names, 1)
    proxy = start(names, url_of(upstream, "app"), search="one.test two.test")
    assert proxy.fetch().body == b"::1"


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


def test_a_client_that_is_not_on_loopback_is_named_in_x_forwarded_for():
    """The address exists only in retryd's own network namespace, and is only ever a source."""
    source = "192.0.2.7"
    launcher = in_namespace("--net", f"ip link set lo up && ip address add {source} dev lo")
    upstream = Upstream(OK, host=temporary_directory() / "app.sock")
    proxy = Retryd(upstream, app={"hosts": ["app.test"]}, launcher=launcher, running=False)
    listeners = [{**each, "allow_clients": [f"{source}/32"]} for each in proxy.config["listeners"]]
    proxy.configure(listeners=listeners)
    proxy.start()

    def curl(*arguments):
        enter = ["nsenter", f"--target={proxy.process.pid}", "-U", "-n", "--preserve-credentials"]
        argv = [*enter, "curl", "-qsSf", "--interface", source, *arguments]
        subprocess.run(argv, check=True, timeout=PATIENCE, env={"PATH": os.defpath})
        return upstream.requests[-1]["X-Forwarded-For"]

    mapped = f"http://127.0.0.1:{proxy.port}/"
    assert curl(mapped) == source
    assert curl(mapped, "-H", "X-Forwarded-For: first") == f"first, {source}"
    assert curl("--proxy", f"127.0.0.1:{proxy.forward_port}", "http://app.test/") is None


def test_workers_that_get_different_answers_still_reuse_connections():
    addresses = [f"127.0.0.{n}" for n in range(2, 8)]
    upstreams, names = twins(*addresses), NameServer(ttl=300)
    proxy = start(names, url_of(upstreams[0]), timeouts=POOLED, process={"workers": 4})
    clients = [proxy.connect() for _ in range(12)]
    for turn in range(120):
        names.zone["app.test"] = [addresses[turn % len(addresses)]]
        assert clients[turn % len(clients)].fetch().status == 200
    assert sum(each.connections for each in upstreams) <= 4 * 4
