"""Bodies flow as they come, at the pace of the slower side, and may cross in flight."""

import contextlib
import hashlib
import random
import select
import threading

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, close, early, head, reply, request
from harness import reset, stall, then

CHUNKED = {"Transfer-Encoding": "chunked"}
STREAM = head("HTTP/1.1 200 OK", CHUNKED)
CONTINUE = head("HTTP/1.1 100 Continue")
EXPECT = {"Expect": "100-continue", "Content-Length": 4}
BLOCK = random.Random(1).randbytes(1 << 16)
FLOOD_BYTES = 256 << 20  # far more than the socket buffers on the way can hold


def read_body(connection, sent):
    connection.read_body(sent)


def flood(connection):
    """Sends until the peer has stopped taking bytes, and returns how many it took."""
    total = 0
    while total < FLOOD_BYTES and select.select([], [connection.socket], [], 0.3)[1]:
        total += connection.socket.send(BLOCK)
    return total


def test_events_arrive_as_they_are_written():
    gates = [Gate(), Gate()]
    script = then(STREAM, gates[0], chunk(b"data: 1\n\n"), gates[1], chunk(b"data: 2\n\n"), stall)
    client = Retryd(Upstream(script)).connect().send(request())
    assert client.read_head().status == 200
    for number, gate in enumerate(gates, 1):
        gate.open()
        assert client.read_chunk() == b"data: %d\n\n" % number


def test_both_directions_stream_at_once():
    def shout(connection, _):
        while piece := connection.read_chunk():
            connection.send(chunk(piece.upper()))
        connection.read(2)
        connection.send(chunk(b""))

    client = Retryd(Upstream(early(STREAM, shout))).connect()
    assert client.send(request("POST", headers=CHUNKED)).read_head().status == 200
    for word in (b"one", b"two", b""):
        assert client.send(chunk(word)).read_chunk() == word.upper()


def test_a_retry_replays_what_was_kept_and_then_follows_the_upload():
    upstream = Upstream(early(lambda peer, _: peer.read_chunk(), reset), early(read_body, OK))
    client = Retryd(upstream).connect().send(request("PUT", headers=CHUNKED) + chunk(b"kept, "))
    upstream.wait_for_requests(2)
    assert client.send(chunk(b"live") + chunk(b"")).read_response().verdict == (200, 2, None)
    assert upstream.requests[1].body == b"kept, live"


@pytest.mark.parametrize("framing", [{"Content-Length": FLOOD_BYTES}, {}])
def test_a_client_that_does_not_read_holds_the_upstream_back(framing):
    taken, done = [], threading.Event()
    start = head("HTTP/1.1 200 OK", framing)
    upstream = Upstream(then(start, lambda peer, _: (taken.append(flood(peer)), done.set()), stall))
    Retryd(upstream).connect().send(request())
    assert done.wait(60) and taken[0] < FLOOD_BYTES / 4


def test_an_upstream_that_does_not_read_holds_the_client_back():
    client = Retryd(Upstream(early(Gate()))).connect()
    client.send(request("PUT", headers={"Content-Length": FLOOD_BYTES}))
    assert flood(client) < FLOOD_BYTES / 4
    client.reset()


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_intact_both_ways(chunked):
    def frame(start_line, body):
        if chunked:
            return head(start_line, {"Host": "app", **CHUNKED}) + chunk(body) + chunk(b"")
        return head(start_line, {"Host": "app", "Content-Length": len(body)}) + body

    body = random.Random(2).randbytes(6_000_001)
    upstream = Upstream(BUSY, lambda peer, sent: peer.send(frame("HTTP/1.1 200 OK", sent.body)))
    client = Retryd(upstream).connect()
    for _ in range(2):
        response = client.send(frame("PUT / HTTP/1.1", body)).read_response()
        assert hashlib.sha1(response.body).digest() == hashlib.sha1(body).digest()


def test_silence_inside_a_response_aborts_it():
    upstream = Upstream(then(STREAM + chunk(b"start"), stall))
    client = Retryd(upstream, timeouts={"idle": "300ms"}).connect().send(request())
    assert not client.read_to_end().endswith(chunk(b""))
    upstream.wait_for_open_connections(0)


def test_silence_inside_an_upload_ends_it():
    upstream = Upstream(OK)
    client = Retryd(upstream, timeouts={"idle": "300ms"}).connect()
    assert b" 200 " not in client.send(request("PUT", body=b"half")[:-2]).read_to_end()
    upstream.wait_for_open_connections(0)


def test_a_client_that_never_reads_is_dropped():
    upstream = Upstream(then(head("HTTP/1.1 200 OK"), lambda peer, _: flood(peer), stall))
    Retryd(upstream, timeouts={"idle": "300ms"}).connect().send(request())
    upstream.wait_for_requests(1)
    upstream.wait_for_open_connections(0)


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_client_that_leaves_a_quiet_stream_frees_the_upstream(leave):
    upstream = Upstream(then(STREAM, stall), OK)
    proxy = Retryd(upstream, limits={"max_concurrent": 1})
    client = proxy.connect().send(request())
    client.read_head()
    getattr(client, leave)()
    upstream.wait_for_open_connections(0)
    assert proxy.fetch().verdict == (200, 1, None)


def test_expect_is_forwarded_and_the_upstreams_100_relayed():
    upstream = Upstream(early(BUSY, close), early(CONTINUE, read_body, OK))
    client = Retryd(upstream).connect().send(request("PUT", headers=EXPECT))
    assert client.read_head().status == 100
    assert client.send(b"body").read_response().verdict == (200, 2, None)
    assert (upstream.requests[1]["Expect"], upstream.requests[1].body) == ("100-continue", b"body")


def test_no_100_is_invented():
    proxy = Retryd(Upstream(early(reply(401), stall), OK))
    response = proxy.connect().send(request("PUT", headers=EXPECT)).read_response()
    assert (response.status, response.interim) == (401, [])
    response = proxy.connect().send(request("PUT", headers=EXPECT) + b"body").read_response()
    assert (response.status, response.interim) == (200, [])


def test_an_upstream_that_ignores_expect_runs_into_the_attempt_timeout():
    proxy = Retryd(Upstream(early(stall)), timeouts={"attempt": "50ms"}, retry={"max_retries": 0})
    assert proxy.connect().send(request("PUT", headers=EXPECT)).read_response().status == 504


@pytest.mark.parametrize("ending", [close, stall, "deaf"])
def test_an_answer_during_an_upload_is_delivered(ending):
    upstream = Upstream(early(reply(413, body=b"too much"), Gate() if ending == "deaf" else ending))
    client = Retryd(upstream).connect()

    def upload():
        with contextlib.suppress(OSError):
            client.send(request("POST", body=BLOCK * 256))

    sender = threading.Thread(target=upload)
    sender.start()
    response = client.read_response()
    sender.join()
    assert (response.verdict, response.body) == ((413, 1, None), b"too much")


def test_a_client_that_reads_only_after_its_upload_still_gets_an_early_answer():
    proxy = Retryd(Upstream(early(reply(413, body=b"too much"), close)))
    assert proxy.fetch("POST", body=BLOCK * 256).body == b"too much"


def test_the_rest_of_an_answered_upload_is_never_read_as_a_request():
    upstream = Upstream(early(reply(413)), OK)
    hidden = request(target="/hidden")
    client = Retryd(upstream).connect()
    client.send(request("POST", headers={"Content-Length": len(hidden)}))
    assert client.read_response().status == 413
    upstream.play(OK)
    with contextlib.suppress(OSError):
        client.send(hidden).half_close()
    assert client.read_to_end() == b""
