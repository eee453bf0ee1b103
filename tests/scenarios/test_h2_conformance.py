"""RFC 9113's rules for frames and stream states, each met with bytes written by hand."""

import struct
import time

import pytest
from h2.errors import ErrorCodes as Code
from harness import Retryd, Upstream, connect, reply, stall
from harness.h2_peer import DATA, END_HEADERS, END_STREAM, HEADERS, PING, PREFACE, PRIORITY
from harness.h2_peer import GOAWAY, RST_STREAM, SETTINGS, WINDOW_UPDATE, H2Upstream, frame

PUSH_PROMISE, CONTINUATION, PADDED, INITIAL_WINDOW = 5, 9, 8, 4
GET = b"\x82\x86\x84\x01\x01a"  # from HPACK's static table, and an :authority
POST = b"\x83" + GET[1:]


def word(number):
    return struct.pack("!I", number)


def setting(key, value):
    return frame(SETTINGS, 0, struct.pack("!HI", key, value))


def get(stream_id=1, block=GET):
    return frame(HEADERS, stream_id, block, END_HEADERS | END_STREAM)


OPEN = frame(HEADERS, 1, POST, END_HEADERS)
CANCEL = frame(RST_STREAM, 1, word(Code.CANCEL))
UNFINISHED = frame(HEADERS, 1, GET[:2], END_STREAM)


def start(step, data):
    return connect(Retryd(Upstream(step)).port).send(PREFACE + frame(SETTINGS) + data)


def read_exactly(client, size):
    data = b""
    while len(data) < size:
        assert (piece := client.read(size - len(data))), "the connection closed"
        data += piece
    return data


def read_until(client, *kinds):
    """Returns the kind and the payload of the next such frame."""
    while True:
        header = read_exactly(client, 9)
        payload = read_exactly(client, int.from_bytes(header[:3], "big"))
        if header[3] in kinds:
            return header[3], payload


CONNECTION_ERRORS = {
    "data on an idle stream": (frame(DATA, 1, b"a"), Code.PROTOCOL_ERROR),
    "a reset of an idle stream": (CANCEL, Code.PROTOCOL_ERROR),
    "a window for an idle stream": (frame(WINDOW_UPDATE, 1, word(1)), Code.PROTOCOL_ERROR),
    "an even stream id": (get(2), Code.PROTOCOL_ERROR),
    "a lower stream id": (get(5) + get(3), Code.PROTOCOL_ERROR),
    "a head on stream 0": (get(0), Code.PROTOCOL_ERROR),
    "a head after a reset": (OPEN + CANCEL + get(), Code.STREAM_CLOSED),
    "a frame that is too large": (OPEN + frame(DATA, 1, bytes(16385)), Code.FRAME_SIZE_ERROR),
    "too much padding": (OPEN + frame(DATA, 1, b"\x09a", PADDED), Code.PROTOCOL_ERROR),
    "a frame inside a head": (UNFINISHED + frame(PING, 0, bytes(8)), Code.PROTOCOL_ERROR),
    "a stray continuation": (get() + frame(CONTINUATION, 1, b"", 4), Code.PROTOCOL_ERROR),
    "an index that is not there": (get(block=GET + b"\xfe"), Code.COMPRESSION_ERROR),
    "a short ping": (frame(PING, 0, bytes(6)), Code.FRAME_SIZE_ERROR),
    "a push": (OPEN + frame(PUSH_PROMISE, 1, word(2) + GET, END_HEADERS), Code.PROTOCOL_ERROR),
    "too large a first window": (setting(INITIAL_WINDOW, 2**31), Code.FLOW_CONTROL_ERROR),
    "a window that overflows": (
        frame(WINDOW_UPDATE, 0, word(2**31 - 1)),
        Code.FLOW_CONTROL_ERROR,
    ),
    "endless continuations": (UNFINISHED + frame(CONTINUATION, 1) * 999, Code.ENHANCE_YOUR_CALM),
}

# An endpoint may treat any of these as the connection's.
STREAM_ERRORS = {
    "data after the end": (get() + frame(DATA, 1, b"a"), Code.STREAM_CLOSED),
    "a head after the end": (get() + get(), Code.STREAM_CLOSED),
    "data after a reset": (OPEN + CANCEL + frame(DATA, 1, b"a"), Code.STREAM_CLOSED),
    "a second head": (OPEN + frame(HEADERS, 1, b"\0\1a\1b", END_HEADERS), Code.PROTOCOL_ERROR),
    "a pseudo-field in trailers": (OPEN + get(block=b"\x84"), Code.PROTOCOL_ERROR),
    "no path": (get(block=GET.replace(b"\x84", b"")), Code.PROTOCOL_ERROR),
    "a status in a request": (get(block=GET + b"\x88"), Code.PROTOCOL_ERROR),
    "depending on itself": (frame(PRIORITY, 1, word(1) + b"\0"), Code.PROTOCOL_ERROR),
    "a window of nothing": (OPEN + frame(WINDOW_UPDATE, 1, word(0)), Code.PROTOCOL_ERROR),
    "an overrun window": (OPEN + frame(DATA, 1, bytes(16384)) * 64, Code.FLOW_CONTROL_ERROR),
}


@pytest.mark.parametrize("name", CONNECTION_ERRORS)
def test_a_connection_error_is_named_and_closes(name):
    data, code = CONNECTION_ERRORS[name]
    client = start(stall, data)
    assert read_until(client, GOAWAY)[1][4:8] == word(code)
    assert client.read_to_end() == b""


@pytest.mark.parametrize("name", STREAM_ERRORS)
def test_a_stream_error_is_named(name):
    data, code = STREAM_ERRORS[name]
    kind, payload = read_until(start(stall, data), GOAWAY, RST_STREAM)
    assert (payload[4:8] if kind == GOAWAY else payload) == word(code)


def test_a_preface_that_goes_wrong_is_a_connection_error():
    client = connect(Retryd(Upstream(stall)).port).send(PREFACE.replace(b"SM", b"XX"))
    assert read_until(client, GOAWAY)[1][4:8] == word(Code.PROTOCOL_ERROR)


def test_what_is_unknown_or_split_or_padded_is_taken():
    data = frame(0xEE, 0, b"a") + setting(0xEE, 1) + frame(PRIORITY, 9, bytes(5))
    data += frame(HEADERS, 1, POST[:2]) + frame(CONTINUATION, 1, POST[2:], END_HEADERS)
    data += frame(DATA, 1, b"\2a\0\0", PADDED | END_STREAM)
    client = connect(Retryd(Upstream(lambda peer, got: peer.send(reply(body=got.body)))).port)
    for byte in PREFACE + frame(SETTINGS) + data:
        client.send(bytes([byte]))
    assert read_until(client, DATA, GOAWAY, RST_STREAM) == (DATA, b"a")


def test_a_window_follows_the_settings_even_below_zero():
    client = start(reply(body=b"abcdef"), setting(INITIAL_WINDOW, 3) + get())
    assert read_until(client, DATA)[1] == b"abc"
    client.send(setting(INITIAL_WINDOW, 2) + frame(WINDOW_UPDATE, 1, word(2)))
    assert read_until(client, DATA)[1] == b"d"


def test_giving_up_on_every_request_to_a_hung_upstream_is_no_flood():
    upstream = H2Upstream()
    upstream.awake = False
    proxy = Retryd(upstream.url, app={"protocol": "http2"}, timeouts={"connect": "1m"})
    client = connect(proxy.port).send(PREFACE + frame(SETTINGS))
    for first in range(1, 12_000, 2000):
        ids = range(first, first + 2000, 2)
        client.send(b"".join(map(get, ids)) + frame(PING, 0, bytes(8)))
        assert read_until(client, PING, GOAWAY)[0] == PING
        time.sleep(0.12)  # only their age tells these resets from a flood
        client.send(b"".join(frame(RST_STREAM, n, word(Code.CANCEL)) for n in ids))
