"""Each url, and each address of a name, has its own load and health."""

import re

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, connect, reply, request, then, wait_until
from harness.name_server import NameServer

BROKEN = reply(500)


@pytest.fixture(params=["urls", "addresses"])
def trio(request):
    """Three replicas and their proxy, which has had an answer from each."""
    first = Upstream(OK, host="127.0.0.2")
    replicas = [first, *(Upstream(OK, host=f"127.0.0.{n}", port=first.port) for n in (3, 4))]
    names = NameServer({"app.test": [replica.address[0] for replica in replicas]})
    url = replicas if request.param == "urls" else f"http://app.test:{first.port}"
    proxy = Retryd(url, dns=names.settings, process={"workers": 1})
    wait_until(lambda: proxy.fetch() and all(each.requests for each in replicas), "each replica")
    for replica in replicas:
        replica.requests.clear()
    return proxy, replicas


def counts(replicas):
    return [len(replica.requests) for replica in replicas]


def healthy(proxy):
    """How many of the three are in the rotation, by the log's last word on each."""
    changes = re.findall(r"event=replica .*state=(\S+) (.*)", proxy.log)
    latest = {replica: state for state, replica in changes}
    return 3 - sum(state in ("set-aside", "asked-to-wait") for state in latest.values())


def test_equals_take_turns(trio):
    proxy, replicas = trio
    for _ in range(12):
        proxy.fetch()
    assert counts(replicas) == [4, 4, 4]


def test_a_replica_that_is_stuck_gets_no_more_while_others_are_free(trio):
    proxy, replicas = trio
    replicas[0].play(then(Gate(), OK))
    for sent in 1, 2, 3:
        proxy.connect().send(request("POST"))
        wait_until(lambda: sum(counts(replicas)) == sent, "the request")
    proxy.wait_for_metric("retryd_active_attempts", 1)
    assert {proxy.fetch("POST").status for _ in range(20)} == {200}
    assert counts(replicas) == [1, 11, 11]


def test_a_failing_replica_is_set_aside_and_eased_back_in(trio):
    proxy, replicas = trio
    replicas[0].play(BROKEN)
    with proxy.connect() as client:
        statuses = [client.fetch("POST").status for _ in range(300)]
    assert 3 <= statuses.count(500) <= 15
    proxy.wait_for_log("level=warn event=replica .*state=set-aside.*127.0.0.2")
    assert healthy(proxy) == 2
    replicas[0].play(OK)
    wait_until(lambda: proxy.fetch() and counts(replicas)[0] > 40, "its share to come back")
    wait_until(lambda: healthy(proxy) == 3, "the log to say so")


def test_replicas_that_fail_alike_are_never_all_set_aside(trio):
    proxy, replicas = trio
    assert proxy.reload(breaker={"enabled": False})
    for replica in replicas:
        replica.play(BROKEN)
    assert {proxy.fetch("POST").verdict for _ in range(30)} == {(500, 1, None)}
    assert healthy(proxy) >= 1


def test_a_503_that_names_a_wait_is_retried_at_once_on_another(trio):
    proxy, replicas = trio
    replicas[0].play(reply(503, {"Retry-After": 3600}))
    verdicts = [proxy.fetch().verdict for _ in range(12)]
    assert sorted(verdicts) == [(200, 1, None)] * 11 + [(200, 2, None)]
    assert "delay_ms=0" in proxy.wait_for_log("event=retry")[0]


def test_a_wait_sets_a_replica_aside_for_max_retry_after_at_most():
    resting, other = Upstream(reply(503, {"Retry-After": 3600}), OK), Upstream(OK)
    proxy = Retryd([resting, other], retry={"max_retry_after": "200ms"})
    wait_until(lambda: proxy.fetch() and len(resting.requests) > 1, "the replica's return")
    assert resting.requests[1].time - resting.requests[0].time >= 0.19


def test_a_429_speaks_for_all(trio):
    proxy, replicas = trio
    for replica in replicas:
        replica.play(reply(429, {"Retry-After": 3600}))
    assert proxy.fetch().verdict == (429, 1, "retry-after")
    assert healthy(proxy) == 3


def test_a_request_that_failed_twice_on_one_connection_takes_another():
    balancer = Upstream(
        lambda connection, sent: connection.send(OK if sent.connection > 1 else BUSY)
    )
    assert Retryd(balancer).fetch().verdict == (200, 3, None)
    assert [sent.connection for sent in balancer.requests] == [1, 1, 2]


def tunnel_to(proxy, replica):
    return connect(proxy.forward_port).fetch("CONNECT", replica.authority)


def test_tunnels_to_a_dead_replica_open_only_its_own_breaker():
    dead, alive = Upstream(OK, listening=False), Upstream(OK)
    breaker = {"consecutive_failures": 3, "open": "1h", "max_open": "1h"}
    proxy = Retryd([dead, alive], retry={"max_retries": 0}, breaker=breaker)
    assert [tunnel_to(proxy, dead).status for _ in range(3)] == [502] * 3
    assert tunnel_to(proxy, dead).verdict == (503, 0, "breaker-open")
    assert tunnel_to(proxy, alive).status == 200
    assert {proxy.fetch("POST").verdict for _ in range(4)} == {(200, 1, None)}


def test_a_tunnel_that_waits_for_a_dead_replica_holds_up_nothing_else():
    dead, alive = Upstream(OK, listening=False), Upstream(OK)
    proxy = Retryd([dead, alive], retry={"restart_grace": "10m"})
    waiting = connect(proxy.forward_port).send(request("CONNECT", dead.authority))
    proxy.wait_for_metric("retryd_waiting_requests", 1)
    assert tunnel_to(proxy, alive).status == 200
    assert {proxy.fetch("POST").verdict for _ in range(4)} == {(200, 1, None)}
    dead.start()
    assert waiting.read_response("CONNECT").status == 200
