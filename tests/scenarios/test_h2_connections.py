"""Shared HTTP/2 connections: windows, stream limits, GOAWAY, dead peers and floods."""

import random
import select
import signal
import socket
import struct

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from harness import OK, Gate, Retryd, Upstream, connect, reply, reserve_port, then
from harness import h2_peer
from harness.h2_peer import MAX_STREAM_ID, H2Client, H2Upstream, frame, pump_until
from harness.https import Interceptor, relay, secure, trusting, tunnel
from harness.tls import Authority, TlsUpstream

HTTP2 = {"protocol": "http2"}
NO_RETRIES = {"retry": {"max_retries": 0}}
MIB = 1 << 20


def both_http2(limit=100, **settings):
    upstream = H2Upstream(limit)
    return H2Client(Retryd(upstream.url, app=HTTP2, **settings).port), upstream


def settle(stream, *peers):
    """Waits until the stream's sender can get no further."""
    before = -1
    while stream.sent != before:
        before = stream.sent
        for peer in peers * 3:
            peer.sync()


def exchange(client, upstream):
    response = client.request()
    upstream.next_request().respond(200, b"ok")
    return response.wait()


# ---- Flow control ----


def test_a_stalled_reader_stops_its_sender_and_no_neighbour():
    client, upstream = both_http2()
    data = random.randbytes(20 * MIB)
    stalled = client.request(reading=False)
    sent = upstream.next_request().respond(200, data)
    settle(sent, client, sent.peer)
    assert sent.sent < MIB
    assert exchange(client, upstream).body == b"ok"
    assert len(upstream.peers) == 1
    assert stalled.read_on().wait().body == data


def test_an_upstream_that_does_not_read_stops_the_upload_and_no_neighbour():
    client, upstream = both_http2(retry={"max_body": "64KiB"})
    exchange(client, upstream)
    data = random.randbytes(4 * MIB)
    upload = client.request("POST", body=None)
    sent = upstream.next_request()
    sent.reading = False
    settle(upload.send(data, end=True), client, sent.peer)
    assert upload.sent < MIB
    assert exchange(client, upstream).body == b"ok"
    assert sent.read_on().wait().body == data


def test_a_held_response_may_be_larger_than_a_window():
    client, upstream = both_http2(retry={"hold_response": "1MiB"})
    response, length = client.request(), [("content-length", "500000")]
    first = upstream.next_request().send_head([(":status", "200"), *length]).send(bytes(400_000))
    pump_until(lambda: first.sent == 400_000, "most of the first response to leave")
    assert response.headers == []
    first.reset(ErrorCodes.INTERNAL_ERROR)
    upstream.next_request().respond(200, bytes(500_000), length)
    assert (response.wait().verdict, len(response.body)) == ((200, 2, None), 500_000)


def test_a_tail_that_is_never_read_is_given_up():
    proxy = Retryd(Upstream(reply(200, body=bytes(70_000))), timeouts={"idle": "500ms"})
    assert H2Client(proxy.port).request(reading=False).wait_for_reset() == ErrorCodes.CANCEL


# ---- Upstream connections ----


def test_a_burst_learns_the_stream_limit_before_it_sends():
    client, upstream = both_http2(limit=3, **NO_RETRIES)
    responses = [client.request("POST") for _ in range(30)]
    for sent in [upstream.next_request() for _ in responses]:
        sent.respond()
    assert [each.wait().verdict for each in responses] == [(200, 1, None)] * 30
    assert [len(peer.streams) for peer in upstream.peers] == [3] * 10


def test_a_burst_that_alpn_turns_to_http1_gets_a_connection_each():
    authority, gate = Authority(), Gate()
    upstream = TlsUpstream(then(gate, OK), certificate=authority.issue("127.0.0.1"))
    client = H2Client(Retryd(upstream, app={"tls": authority.settings}, **NO_RETRIES).port)
    responses = [client.request("POST") for _ in range(10)]
    pump_until(lambda: len(upstream.requests) == 10, "all of them at once")
    gate.open()
    assert [each.wait().verdict for each in responses] == [(200, 1, None)] * 10


def test_alpn_lets_an_http2_request_stay_http2():
    authority = Authority()
    upstream = H2Upstream(certificate=authority.issue("127.0.0.1"))
    client = H2Client(Retryd(upstream.url, app={"tls": authority.settings}).port)
    assert (exchange(client, upstream).body, upstream.requests[0][":scheme"]) == (b"ok", "https")


def test_streams_above_a_goaway_move_together_and_the_rest_finish():
    client, upstream = both_http2(**NO_RETRIES)
    responses = [client.request("POST", body=b"pay") for _ in range(10)]
    kept, *_ = [upstream.next_request().wait() for _ in responses]
    kept.peer.go_away(kept.id)
    for sent in [upstream.next_request().wait() for _ in responses[1:]] + [kept]:
        sent.respond(200, sent.body)
    assert [(each.wait().verdict, each.body) for each in responses] == [
        ((200, 1, None), b"pay")
    ] * 10
    assert [len(peer.streams) for peer in upstream.peers] == [10, 9]
    kept.peer.wait_for_close()


def test_a_lost_connection_leaves_a_write_in_doubt_and_retries_a_read():
    client, upstream = both_http2()
    write, read = client.request("POST"), client.request()
    upstream.next_request()
    upstream.next_request().peer.close()
    upstream.next_request().respond()
    assert (write.wait().status, write["retryd-in-doubt"], read.wait().status) == (502, "true", 200)


def test_a_reset_stream_is_a_counted_retry_on_the_same_connection():
    client, upstream = both_http2()
    exchange(client, upstream)
    response = client.request()
    upstream.next_request().reset(ErrorCodes.INTERNAL_ERROR)
    upstream.next_request().respond()
    assert (response.wait().verdict, len(upstream.peers)) == ((200, 2, None), 1)


def test_a_cancel_leaves_the_connection_in_the_pool():
    client, upstream = both_http2()
    cancelled = client.request()
    sent = upstream.next_request()
    sent.peer.sync()
    cancelled.reset(ErrorCodes.CANCEL)
    assert sent.wait_for_reset() == ErrorCodes.CANCEL
    sent.peer.sync()
    assert (exchange(client, upstream).status, len(upstream.peers)) == (200, 1)


def test_a_timeout_on_a_silent_connection_is_retried_on_another():
    client, upstream = both_http2(timeouts={"attempt": "2s"}, retry={"max_retries": 1})
    exchange(client, upstream)
    upstream.peers[0].sync()
    upstream.peers[0].awake = False
    assert exchange(client, upstream).verdict == (200, 2, None)


def test_a_ping_finds_a_dead_upstream_and_spares_a_quiet_one():
    quiet_client, quiet_upstream = both_http2()
    quiet = quiet_client.request("POST")
    kept = quiet_upstream.next_request()
    client, upstream = both_http2()
    response = client.request("POST")
    upstream.next_request().peer.awake = False
    assert b"did not answer a PING" in response.wait(patience=50).body
    assert kept.peer.pings >= 1
    kept.respond()
    assert quiet.wait().status == 200


def test_a_server_that_never_greets_is_a_connect_timeout():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        response = Retryd(url, app=HTTP2, timeouts={"connect": "100ms"}, **NO_RETRIES).fetch("POST")
    assert (response.status, response["Retryd-In-Doubt"]) == (504, None)


def test_one_client_connection_uses_every_replica():
    replicas = [H2Upstream() for _ in range(3)]
    client = H2Client(Retryd([each.url for each in replicas], app=HTTP2).port)
    for _ in range(30):
        client.request()
    pump_until(lambda: sum(len(each.requests) for each in replicas) == 30, "every request")
    assert min(len(each.requests) for each in replicas) >= 5


# ---- Client connections ----


def test_a_drain_serves_the_stream_that_was_on_its_way():
    upstream = H2Upstream()
    proxy = Retryd(upstream.url, app=HTTP2, process={"drain_timeout": "20s"})
    client = H2Client(proxy.port)
    running = client.request()
    first = upstream.next_request()
    client.awake = False
    proxy.process.send_signal(signal.SIGTERM)
    pump_until(lambda: select.select([client.socket], [], [], 0)[0], "the first GOAWAY")
    crossing, client.awake = client.request("POST"), True
    for sent in (upstream.next_request(), first):
        sent.respond(200, b"ok")
    assert [each.wait().body for each in (running, crossing)] == [b"ok", b"ok"]
    client.wait_for_close()
    assert client.goaways == [(MAX_STREAM_ID, 0), (crossing.id, 0)]
    assert proxy.wait_for_exit() == 0


def test_a_reload_keeps_a_connection_unless_its_listener_goes():
    old, new = Upstream(reply(200, body=b"old")), H2Upstream()
    proxy = Retryd(old)
    client = H2Client(proxy.port)
    assert client.fetch().body == b"old"
    assert proxy.reload(app={"url": new.url, **HTTP2})
    running = client.request()
    sent = new.next_request()
    assert client.goaways == []
    assert proxy.reload(listeners=[{"address": f"127.0.0.1:{reserve_port()}"}])
    pump_until(lambda: len(client.goaways) == 2, "both GOAWAYs")
    sent.respond(200, b"new")
    assert running.wait().body == b"new"
    client.wait_for_close()


def test_an_idle_connection_is_told_to_go_and_gives_its_place_back():
    proxy = Retryd(Upstream(OK), timeouts={"idle": "1s"}, process={"max_connections": 1})
    client = H2Client(proxy.port)
    assert client.fetch().status == 200
    client.wait_for_close()
    assert client.goaways[-1] == (1, 0)
    proxy.wait_for_metric("retryd_client_connections", 0)
    assert H2Client(proxy.port).fetch().status == 200


def test_a_connection_counts_towards_max_connections():
    proxy = Retryd(Upstream(OK), process={"max_connections": 1})
    assert H2Client(proxy.port).fetch().status == 200
    assert proxy.fetch().status == 503


def test_over_tls_a_client_past_the_limit_is_steered_to_http1_to_read_why():
    authority, port = Authority(), reserve_port()
    tls = authority.issue("127.0.0.1").settings
    listener = {"address": f"127.0.0.1:{port}", "upstream": "app", "tls": tls}
    Retryd(Upstream(OK), listeners=[listener], process={"max_connections": 1})
    context = trusting(authority, alpn=["h2", "http/1.1"])
    first, second = (secure(connect(port), context, "127.0.0.1") for _ in range(2))
    assert H2Client(first.socket).fetch().status == 200
    assert second.socket.selected_alpn_protocol() == "http/1.1"
    assert second.fetch().status == 503


def test_streams_wait_for_descriptors():
    proxy = Retryd(Upstream(OK), launcher=["prlimit", "--nofile=64:64"], process={"workers": 1})
    client = H2Client(proxy.port)
    responses = [client.request() for _ in range(200)]
    assert [each.wait().verdict for each in responses] == [(200, 1, None)] * 200


def test_a_stream_that_ends_after_its_refusal_is_answered_once():
    proxy = Retryd(
        Upstream(Gate()),
        launcher=["prlimit", "--nofile=64:64"],
        process={"workers": 1, "client_head_timeout": "1s"},
        app={"timeouts": {"idle": "1h"}},
        timeouts={"idle": "2s"},
    )
    client = H2Client(proxy.port)
    client.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
    for _ in range(64):
        client.request()
    late = client.request("POST", fields=[("content-length", "0")], body=None)
    pump_until(lambda: late.status == 503, "the refusal, whose body waits for a window")
    late.send(end=True)
    client.sync()
    client.h2.increment_flow_control_window(MIB, late.id)
    assert len(late.wait().body) == int(late["content-length"])
    assert late.frames == ["HEADERS", "DATA"]


def test_a_ping_finds_a_dead_client():
    upstream = H2Upstream()
    proxy = Retryd(upstream.url, app={"timeouts": {"idle": "1h"}}, timeouts={"idle": "5s"})
    client = H2Client(proxy.port)
    client.request("POST", fields=[("content-type", "application/grpc")], body=None)
    sent = upstream.next_request()
    client.awake = False
    assert sent.wait(patience=50).reset_code == ErrorCodes.CANCEL


def test_an_unfinished_head_times_out():
    client = H2Client(Retryd(Upstream(OK), process={"client_head_timeout": "2s"}).port)
    client.sync()
    client.send_raw(frame(h2_peer.HEADERS, 1, b"\x82"))
    client.wait_for_close()
    assert [code for _, code in client.goaways] == [ErrorCodes.ENHANCE_YOUR_CALM]


def test_streams_past_the_limit_are_refused_unsent():
    upstream = H2Upstream(limit=2000)
    client = H2Client(Retryd(upstream.url, app=HTTP2).port)
    *_, extra = [client.request() for _ in range(1001)]
    assert extra.wait_for_reset() == ErrorCodes.REFUSED_STREAM
    pump_until(lambda: len(upstream.requests) == 1000, "the rest")


GET = b"\x82\x86\x84\x01\x01a"  # from HPACK's static table, and an :authority
WHOLE = h2_peer.END_HEADERS | h2_peer.END_STREAM
CANCEL = struct.pack("!I", ErrorCodes.CANCEL)


@pytest.mark.parametrize(
    "frames",
    [
        lambda n: frame(h2_peer.HEADERS, n, GET, WHOLE) + frame(h2_peer.RST_STREAM, n, CANCEL),
        lambda n: frame(h2_peer.PRIORITY, n, bytes(5)),
        lambda n: frame(h2_peer.WINDOW_UPDATE, 0, struct.pack("!I", 1)),
        lambda n: frame(h2_peer.PING, 0, bytes(8)),
        lambda n: frame(0xEE),
    ],
    ids=["resets", "priorities", "windows", "pings", "unknown"],
)
def test_too_many_control_frames_end_the_connection(frames):
    proxy = Retryd(Upstream(OK))
    client = H2Client(proxy.port)
    client.h2.receive_data = lambda _: []  # it knows nothing of these streams
    client.send_raw(b"".join(frames(n) for n in range(1, 20_000, 2)))
    client.wait_for_close()
    assert [code for _, code in client.goaways] == [ErrorCodes.ENHANCE_YOUR_CALM]
    assert H2Client(proxy.port).fetch().status == 200


def test_frames_on_closed_streams_are_errors():
    proxy = Retryd(Upstream(OK))
    client = H2Client(proxy.port)
    client.fetch()
    client.send_raw(frame(h2_peer.DATA, 1, b"late"))
    client.sync()
    assert (1, ErrorCodes.STREAM_CLOSED) in client.resets
    client.send_raw(frame(h2_peer.HEADERS, client.fetch().id, GET, WHOLE))
    client.wait_for_close()
    assert client.goaways[-1][1] == ErrorCodes.STREAM_CLOSED

    client = H2Client(proxy.port)
    client.send_raw(frame(h2_peer.HEADERS, 5, GET, WHOLE) + frame(h2_peer.HEADERS, 3, GET, WHOLE))
    client.wait_for_close()
    assert client.goaways[-1][1] == ErrorCodes.PROTOCOL_ERROR


# ---- Tunnels ----


def test_http2_in_the_clear_takes_a_connect_through_a_parent():
    parent = Upstream(relay)
    client, upstream = both_http2(parent={"url": parent.url})
    assert exchange(client, upstream).body == b"ok"
    assert [sent.method for sent in parent.requests] == ["CONNECT"]


def test_prior_knowledge_inside_a_connect_is_served():
    proxy, upstream = Interceptor(), H2Upstream()
    client = H2Client(tunnel(proxy, "127.0.0.1", upstream.port).socket)
    response = client.request()
    upstream.next_request().respond(503)
    upstream.next_request().respond(200)
    assert response.wait().verdict == (200, 2, None)


def test_a_client_that_must_come_back_for_a_tunnel_gets_a_goaway():
    proxy = Interceptor()
    upstream = proxy.upstream(OK, clients=Authority())
    client = H2Client(proxy.open(upstream, context=trusting(proxy.ca, alpn=["h2"])).socket)
    assert client.fetch().status == 502
    client.wait_for_close()
    assert client.goaways[-1] == (1, 0)
