"""Looking names up: where answers come from, how long they last, and what an outage does."""

import pytest
from harness import OK, Retryd, Upstream, request, reserve_port, temporary_directory, wait_until
from harness.name_server import AAAA, NXDOMAIN, SERVFAIL, A, Alias, NameServer
from harness.names import HERE, NO_RETRIES, start, twins, url_of
from harness.namespace import in_namespace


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
