"""Each allocation on the way through TLS and a parent fails in turn. ASan shows any leak."""

import contextlib
import ssl

import pytest
from faults.allocations import FailingAllocator
from harness import OK, PATIENCE, Upstream, connect, request, scope, wait_until
from harness.https import Interceptor, relay, secure, trusting


def expect_ok_or_shortage(response):
    assert response.status == 200 or response["Retryd-Stop"] == "overloaded", response


def act_as_parent(connection, sent):
    if sent.method == "CONNECT":
        relay(connection, sent)
    else:
        connection.send(OK)


def open_tunnel(proxy, upstream):
    client = connect(proxy.forward_port)
    if client.fetch("CONNECT", upstream.authority).status != 200:
        raise ConnectionRefusedError
    return client


def intercepted(proxy):
    upstream = proxy.upstream(OK)
    context = trusting(proxy.ca, proxy.public)
    expect_ok_or_shortage(secure(open_tunnel(proxy, upstream), context, "localhost").fetch())


def taken_back_from_a_tunnel(proxy):
    upstream = Upstream(OK)
    client = open_tunnel(proxy, upstream)
    client.socket.settimeout(0.02)

    def dialed_or_cut():
        with contextlib.suppress(TimeoutError):
            return client.socket.recv(1) == b""
        return upstream.connections > 0

    wait_until(dialed_or_cut, "the silence to end")
    client.socket.settimeout(PATIENCE)
    expect_ok_or_shortage(client.send(request()).read_response())


def tls_listener(proxy):
    expect_ok_or_shortage(secure(proxy.connect(), trusting(proxy.public), "localhost").fetch())


def reload(proxy):
    proxy.reload()


@pytest.mark.parametrize("work", [intercepted, taken_back_from_a_tunnel, tls_listener, reload])
def test_the_daemon_carries_on(work):
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            parent = Upstream(act_as_parent)
            proxy = Interceptor(
                upstream="http://app.test",
                parent={"url": parent.url},
                admin=None,
                env=allocator.env,
                running=False,
            )
            proxy.config["listeners"][1]["tls"] = proxy.public.issue("localhost").settings
            proxy.configure()
            proxy.start()
            allocator.arm(turn)
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                work(proxy)
            allocator.disarm()
            upstream = proxy.upstream(OK)
            assert proxy.open(upstream).fetch().verdict == (200, 1, None), "still intercepted"
