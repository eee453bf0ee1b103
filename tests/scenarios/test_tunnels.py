"""CONNECT and Upgrade: the dial or the handshake is retried, and then bytes pass untouched."""

import random
import socket
import threading
import time

import pytest
from harness import BUSY, OK, PATIENCE, Connection, Retryd, Upstream, connect, defer, head
from harness import reply, request, reserve_port, stall, then

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCH = head("HTTP/1.1 101 Switching Protocols", UPGRADE)


def open_tunnel(kind, early_bytes=b"", **config):
    """Returns the client's end, the server's end and the proxy."""
    with socket.create_server(("127.0.0.1", reserve_port())) as listener:
        listener.settimeout(PATIENCE)
        authority = f"127.0.0.1:{listener.getsockname()[1]}"
        proxy = Retryd(**config)
        opening = {
            "connect": request("CONNECT", authority),
            "upgrade": request("GET", f"http://{authority}/", UPGRADE),
        }
        client = connect(proxy.forward_port).send(opening[kind] + early_bytes)
        server = Connection(listener.accept()[0])
    defer(server.close)
    server.socket.settimeout(PATIENCE)
    if kind == "upgrade":
        server.read_head()
        server.send(SWITCH)
    response = client.read_head()
    assert response.verdict == (200 if kind == "connect" else 101, 1, None)
    assert response["Content-Length"] is response["Transfer-Encoding"] is None
    return client, server, proxy


both_kinds = pytest.mark.parametrize("kind", ["connect", "upgrade"])


@both_kinds
def test_bytes_pass_both_ways_including_those_sent_ahead(kind):
    client, server, _ = open_tunnel(kind, early_bytes=b"\x16ahead")
    assert server.read(6) == b"\x16ahead"
    data = random.Random(1).randbytes(5_000_000)
    for sender, receiver in ((client, server), (server, client)):
        threading.Thread(target=sender.send, args=(data,)).start()
        assert receiver.read(len(data)) == data


@both_kinds
@pytest.mark.parametrize("client_first", [True, False])
def test_each_direction_closes_on_its_own(kind, client_first):
    client, server, proxy = open_tunnel(kind)
    first, second = (client, server) if client_first else (server, client)
    first.send(b"question").half_close()
    assert second.read(100) == b"question"
    second.send(b"answer").half_close()
    assert first.read(100) == b"answer"
    proxy.wait_for_metric("retryd_tunnels", 0)


@both_kinds
@pytest.mark.parametrize("client_first", [True, False])
def test_a_reset_is_passed_on_as_a_reset(kind, client_first):
    client, server, _ = open_tunnel(kind)
    first, second = (client, server) if client_first else (server, client)
    first.reset()
    with pytest.raises(ConnectionResetError):
        second.read(1)


@both_kinds
def test_a_silent_tunnel_is_closed(kind):
    client, server, _ = open_tunnel(kind, timeouts={"idle": "500ms"})
    assert client.read_to_end() == server.read_to_end() == b""


def test_traffic_in_one_direction_keeps_a_tunnel_open_past_every_timeout():
    timeouts = {"idle": "1s", "attempt": "1s", "total": "1s"}
    client, server, _ = open_tunnel("connect", timeouts=timeouts)
    for _ in range(15):
        server.send(b".")
        assert client.read(1) == b"."
        time.sleep(0.1)
    client.send(b"!")
    assert server.read(1) == b"!"


def test_a_tunnel_holds_no_place_in_the_bulkhead():
    upstream = Upstream(OK)
    proxy = Retryd(limits={"max_concurrent": 1})
    for _ in range(3):
        assert connect(proxy.forward_port).fetch("CONNECT", upstream.authority).status == 200


def test_the_dial_is_retried_under_the_budget_and_the_breaker():
    nobody = Upstream(listening=False).authority
    proxy = Retryd(
        retry={"restart_grace": 0},
        budget={"burst": 2, "min_per_second": 0},
        breaker={"consecutive_failures": 2, "open": "30s"},
    )
    verdicts = [proxy.fetch("CONNECT", nobody).verdict for _ in range(3)]
    assert verdicts == [(502, 3, "budget"), (502, 1, "breaker-open"), (503, 0, "breaker-open")]


def test_the_dial_waits_out_a_restart_and_nothing_inside_is_retried():
    upstream = Upstream(BUSY, OK, listening=False)
    proxy = Retryd(retry={"restart_grace": "25s"})
    client = connect(proxy.forward_port).send(request("CONNECT", upstream.authority))
    proxy.wait_for_metric("retryd_waiting_requests", 1)
    upstream.start()
    assert client.read_response("CONNECT").status == 200
    assert client.fetch().verdict == (503, -1, None)


def test_bytes_sent_ahead_of_a_failed_connect_are_not_a_request():
    upstream = Upstream(OK)
    client = connect(Retryd(retry={"max_retries": 0}).forward_port)
    nobody = Upstream(listening=False).authority
    client.send(request("CONNECT", nobody) + request(target=upstream.url))
    assert client.read_response().status == 502
    assert (client.read_to_end(), upstream.requests) == (b"", [])


def test_an_upgrade_is_retried_until_its_101():
    upstream = Upstream(BUSY, then(SWITCH + b"greeting", stall))
    client = Retryd(upstream).connect()
    response = client.fetch(headers=UPGRADE)
    assert (response.verdict, client.read(8)) == ((101, 2, None), b"greeting")
    for message in (*upstream.requests, response):
        assert (message["Connection"].lower(), message["Upgrade"]) == ("upgrade", "websocket")


def test_a_declined_upgrade_leaves_an_ordinary_connection():
    client = Retryd(Upstream(reply(426), OK)).connect()
    assert client.fetch(headers=UPGRADE).status == 426
    assert client.fetch().verdict == (200, 1, None)


def test_a_101_that_nobody_asked_for_is_a_bad_response():
    assert Retryd(Upstream(SWITCH), retry={"max_retries": 0}).fetch().status == 502
