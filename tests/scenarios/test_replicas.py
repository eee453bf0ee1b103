"""Lists of replicas when some of them fail. test_pool.py has the plain cases."""

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, close, reply, request, reserve_port, reset
from harness import stall, temporary_directory, then, wait_until
from harness.name_server import NameServer
from harness.servers import silence
from harness.tls import Authority, TlsUpstream


def test_refusals_cost_no_retry_token_or_breaker_count():
    alive = Upstream(OK)
    proxy = Retryd(
        [Upstream(listening=False), f"unix:{temporary_directory()}/absent", alive],
        retry={"max_retries": 0},
        budget={"burst": 1, "min_per_second": 0},
        breaker={"consecutive_failures": 1},
    )
    assert {proxy.fetch("POST", body=b"x").verdict for _ in range(6)} == {(200, 1, None)}
    assert [(sent.body, sent["Retryd-Retry"]) for sent in alive.requests] == [(b"x", None)] * 6
    assert proxy.metric("retryd_budget_tokens", upstream="app") == 1


def test_when_all_refuse_the_first_one_back_ends_the_grace():
    replicas = [Upstream(OK, listening=False) for _ in range(3)]
    proxy = Retryd(replicas, retry={"restart_grace": "30s"})
    client = proxy.connect().send(request("POST", body=b"x"))
    wait_until(lambda: proxy.metric("retryd_waiting_requests"), "the request to wait")
    replicas[2].start()
    assert client.read_response().verdict == (200, 1, None)


def test_when_all_refuse_each_round_is_one_attempt():
    replicas = [Upstream(listening=False) for _ in range(3)]
    proxy = Retryd(replicas, retry={"max_retries": 1, "restart_grace": 0})
    assert proxy.fetch().verdict == (502, 2, "max-retries")


def test_a_replica_that_comes_back_is_used_again():
    returning = Upstream(reply(body=b"back"), listening=False)
    proxy = Retryd([returning, Upstream(OK)])
    assert [proxy.fetch().body for _ in range(2)] == [b"ok"] * 2
    returning.start()
    wait_until(lambda: proxy.fetch().body == b"back", "the replica to get a request")


@pytest.mark.parametrize("fault", [BUSY, reset, close], ids=["503", "reset", "close"])
def test_one_retry_gets_past_a_broken_replica(fault):
    broken = Upstream(fault)
    proxy = Retryd([broken, Upstream(OK)], retry={"max_retries": 1})
    assert {proxy.fetch("PUT", body=b"x").status for _ in range(6)} == {200}
    assert {sent["Retryd-Retry"] for sent in broken.requests} == {None}


def test_one_retry_gets_past_a_name_that_does_not_resolve():
    urls = ["http://gone.test", Upstream(OK)]
    proxy = Retryd(urls, dns=NameServer().settings, retry={"max_retries": 1})
    assert {proxy.fetch("POST", body=b"x").status for _ in range(4)} == {200}


def test_a_replica_that_never_accepts_is_avoided():
    port = reserve_port()
    silence(("127.0.0.1", port))
    proxy = Retryd([f"http://127.0.0.1:{port}", Upstream(OK)], timeouts={"connect": "500ms"})
    responses = [proxy.fetch("POST", body=b"x") for _ in range(10)]
    assert {response.status for response in responses} == {200}
    assert 1 <= sum(response["Retryd-Attempts"] != "1" for response in responses) < 5


def test_once_all_are_tried_they_take_turns():
    replicas = [Upstream(BUSY), Upstream(BUSY)]
    assert Retryd(replicas).fetch().verdict == (503, 6, "max-retries")
    turns = [[sent["Retryd-Retry"] for sent in replica.requests] for replica in replicas]
    assert sorted(turns, key=str) == [["1", "3", "5"], [None, "2", "4"]]


def test_a_hedge_goes_to_another_replica():
    gate = Gate()
    replicas = [Upstream(then(gate, OK), stall) for _ in range(2)]
    client = Retryd(replicas, hedge={"after": "10ms"}).connect().send(request())
    for replica in replicas:
        replica.wait_for_requests(1)
    gate.open()
    assert client.read_response().verdict == (200, 2, None)


def test_each_replica_has_its_own_scheme_host_and_prefix():
    authority = Authority()
    secure = TlsUpstream(BUSY, certificate=authority.issue("127.0.0.1"))
    plain = Upstream(BUSY)
    urls = [f"{secure.url}/one", f"{plain.url}/two"]
    Retryd(urls, app={"tls": authority.settings}, retry={"max_retries": 1}).fetch(target="/a")
    seen = [(sent["Host"], sent.target) for sent in secure.requests + plain.requests]
    assert seen == [(secure.authority, "/one/a"), (plain.authority, "/two/a")]


def test_a_forward_request_for_one_replica_may_go_to_any():
    down = Upstream(listening=False)
    assert Retryd([down, Upstream(OK)]).fetch(target=down.url).verdict == (200, 1, None)


def test_a_tunnel_goes_only_to_the_replica_that_it_names():
    down, other = Upstream(listening=False), Upstream(OK)
    proxy = Retryd([down, other], retry={"restart_grace": 0})
    assert (proxy.fetch("CONNECT", down.authority).status, other.connections) == (502, 0)
