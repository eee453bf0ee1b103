"""grpcio at both ends: the cases of gRPC's interoperability suite, and then what is retried."""

import queue
import random
import threading

import grpc
import pytest
from grpc import StatusCode as Code
from harness import PATIENCE, Retryd, reserve_port
from harness.h2_grpc import GrpcUpstream, channel_to, metadata_of

SAFE = {"safe": True}
PUSHBACK = "grpc-retry-pushback-ms"


def echo(requests, _context):
    yield from requests


def serve(method, **settings):
    """Returns a channel that reaches the method, as /test/Call, through retryd."""
    return channel_to(Retryd(GrpcUpstream(Call=method).url, **settings).port)


def unary(channel, request=b"hi", timeout=PATIENCE, path="/test/Call", **options):
    call = channel.unary_unary(path).future(request, timeout=timeout, **options)
    call.exception()
    return call


def verdict(call):
    metadata = metadata_of(call)
    return call.code(), int(metadata["retryd-attempts"]), metadata.get("retryd-stop")


def converse(channel, timeout=PATIENCE):
    """Returns a function that sends a message, or None to end them, and the replies."""
    turns = queue.Queue()
    call = channel.stream_stream("/test/Call")(iter(turns.get, None), timeout=timeout)
    call.add_done_callback(lambda _: turns.put(None))
    return turns.put, call


class Flaky:
    """Reads the whole request, ends a call with each code in turn, and then echoes."""

    def __init__(self, *codes, trailers=(), head=(), messages=()):
        self.codes, self.trailers, self.head, self.messages = list(codes), trailers, head, messages
        self.metadata, self.time_left = [], []

    def __call__(self, requests, context):
        self.metadata.append(dict(context.invocation_metadata()))
        self.time_left.append(context.time_remaining())
        received = list(requests)
        if self.codes:
            if self.head:
                context.send_initial_metadata(self.head)
            yield from self.messages
            context.set_trailing_metadata(self.trailers)
            context.abort(self.codes.pop(0), "not now")
        yield from received


class Sleeper:
    """Echoes, and then stays quiet until the call is ended from outside."""

    def __init__(self):
        self.began, self.ended = threading.Event(), threading.Event()

    def __call__(self, requests, context):
        if not context.add_callback(self.ended.set):
            self.ended.set()
        self.began.set()
        yield from filter(None, requests)
        self.ended.wait(PATIENCE)


# ---- Interoperability ----


@pytest.mark.parametrize("size", [0, 271828, 3 << 20])
@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_unary_call(size, compression):
    message = random.randbytes(size // 2) + bytes(size // 2)
    call = unary(serve(echo), message, compression=compression)
    assert (verdict(call), call.result() == message) == ((Code.OK, 1, None), True)


def test_a_stream_from_the_client():
    def add_up(requests, _context):
        yield b"%d" % sum(map(len, requests))

    call = serve(add_up).stream_unary("/test/Call")
    assert call(map(bytes, [27182, 8, 1828, 45904]), timeout=PATIENCE) == b"74922"


def test_a_stream_from_the_server():
    sizes = [31415, 9, 2653, 58979]
    channel = serve(lambda _requests, _context: map(bytes, sizes))
    assert [*map(len, channel.unary_stream("/test/Call")(b"", timeout=PATIENCE))] == sizes


@pytest.mark.parametrize("sizes", [[], [27182, 0, 1828, 458979]])
def test_a_stream_both_ways_takes_turns(sizes):
    send, call = converse(serve(echo))
    for message in map(random.randbytes, sizes):
        send(message)
        assert next(call) == message
    send(None)
    assert (list(call), call.code()) == ([], Code.OK)


def test_a_server_may_speak_first_and_end_first():
    def greet(requests, context):
        context.send_initial_metadata([("greeting", "hello")])
        yield next(requests)

    send, call = converse(serve(greet))
    assert dict(call.initial_metadata())["greeting"] == "hello"
    send(b"one")
    assert (list(call), call.code()) == ([b"one"], Code.OK)


def test_metadata_crosses_both_ways():
    def reflect(requests, context):
        received = context.invocation_metadata()
        context.send_initial_metadata([item for item in received if item.key == "text"])
        context.set_trailing_metadata([item for item in received if item.key == "raw-bin"])
        yield from requests

    sent = [("text", "one"), ("text", "two, three"), ("raw-bin", b"\xab\0\xab")]
    call = unary(serve(reflect), metadata=sent)
    assert [tuple(item) for item in call.initial_metadata() if item[0] == "text"] == sent[:2]
    assert dict(call.trailing_metadata())["raw-bin"] == b"\xab\0\xab"


def test_a_status_keeps_its_message():
    message = "\t\ntest with whitespace\r\nand Unicode BMP ☺ and non-BMP 😈\t\n"
    call = unary(serve(lambda _requests, context: context.abort(Code.UNKNOWN, message)))
    assert (call.code(), call.details()) == (Code.UNKNOWN, message)


@pytest.mark.parametrize("path", ["/test/Other", "/other/Call"])
def test_what_the_server_lacks_is_unimplemented(path):
    assert verdict(unary(serve(echo), path=path)) == (Code.UNIMPLEMENTED, 1, None)


@pytest.mark.parametrize("messages", [[], [b"one"]])
def test_a_cancel_reaches_the_server_and_is_no_failure(messages):
    sleeper = Sleeper()
    proxy = Retryd(GrpcUpstream(Call=sleeper).url, retry=SAFE)
    send, call = converse(channel_to(proxy.port), timeout=None)
    assert sleeper.began.wait(PATIENCE)
    for message in messages:
        send(message)
        assert next(call) == message
    call.cancel()
    assert sleeper.ended.wait(PATIENCE)
    proxy.wait_for_metric("retryd_requests_total", 1, outcome="cancelled")


@pytest.mark.parametrize("timeout", [0.001, 0.3])
def test_a_sleeping_server_meets_the_deadline(timeout):
    channel = channel_to(Retryd(GrpcUpstream(Call=Sleeper(), Echo=echo).url).port)
    assert unary(channel, b"", timeout).code() == Code.DEADLINE_EXCEEDED
    assert unary(channel, path="/test/Echo").code() == Code.OK


def test_calls_past_the_servers_stream_limit_run_at_once():
    everyone = threading.Barrier(5)

    def meet(requests, _context):
        everyone.wait(PATIENCE)
        yield from requests

    upstream = GrpcUpstream([("grpc.max_concurrent_streams", 2)], Call=meet)
    method = channel_to(Retryd(upstream.url).port).unary_unary("/test/Call")
    calls = [method.future(b"hi", timeout=PATIENCE) for _ in range(everyone.parties)]
    assert [verdict(call) for call in calls] == [(Code.OK, 1, None)] * everyone.parties


# ---- Retries ----


@pytest.mark.parametrize(
    "code, retry, metadata, wanted",
    [
        (Code.UNAVAILABLE, {}, [], (Code.UNAVAILABLE, 1, "not-idempotent")),
        (Code.UNAVAILABLE, {}, [("idempotency-key", "k")], (Code.OK, 2, None)),
        (Code.UNAVAILABLE, SAFE, [], (Code.OK, 2, None)),
        (Code.ABORTED, SAFE, [], (Code.ABORTED, 1, None)),
        (Code.ABORTED, {**SAFE, "conditions": ["grpc-aborted"]}, [], (Code.OK, 2, None)),
        (Code.ABORTED, {"unprocessed_statuses": ["grpc-aborted"]}, [], (Code.OK, 2, None)),
        (
            Code.ABORTED,
            {"rules": [{"status": "grpc-aborted", "then": "unprocessed"}]},
            [],
            (Code.OK, 2, None),
        ),
    ],
)
def test_a_call_is_repeated_only_where_that_is_allowed(code, retry, metadata, wanted):
    flaky = Flaky(code)
    assert verdict(unary(serve(flaky, retry=retry), metadata=metadata)) == wanted
    assert len(flaky.metadata) == wanted[1]


@pytest.mark.parametrize(
    "code, pushback, retry, wanted",
    [
        (Code.UNAVAILABLE, "0", {}, (Code.OK, 2, None)),
        (Code.ABORTED, "0", {}, (Code.ABORTED, 1, None)),
        (Code.UNAVAILABLE, "-1", SAFE, (Code.UNAVAILABLE, 1, "told-not-to")),
        (Code.UNAVAILABLE, "soon", SAFE, (Code.UNAVAILABLE, 1, "told-not-to")),
    ],
)
def test_pushback_allows_or_forbids_a_retry(code, pushback, retry, wanted):
    flaky = Flaky(code, trailers=[(PUSHBACK, pushback)])
    assert verdict(unary(serve(flaky, retry=retry))) == wanted


def test_a_retry_waits_for_the_pushback_and_carries_the_time_left():
    flaky = Flaky(Code.UNAVAILABLE, trailers=[(PUSHBACK, "1200")])
    assert unary(serve(flaky), timeout=50).code() == Code.OK
    # grpcio rounds a timeout up, to three figures.
    assert flaky.time_left[1] < 49.2 and flaky.time_left[0] < 50.5
    assert [seen.get("retryd-retry") for seen in flaky.metadata] == [None, "1"]


def test_a_call_is_retried_after_a_head_but_not_after_a_message():
    retry = {**SAFE, "hold_head": "30s"}
    saved = unary(serve(Flaky(Code.UNAVAILABLE, head=[("try", "bad")]), retry=retry))
    assert (verdict(saved), metadata_of(saved).get("try")) == ((Code.OK, 2, None), None)

    send, spoken = converse(serve(Flaky(Code.UNAVAILABLE, messages=[b"part"]), retry=retry))
    send(None)
    assert (next(spoken), verdict(spoken)) == (b"part", (Code.UNAVAILABLE, 1, None))


def test_a_streaming_request_is_replayed_within_max_body():
    retry, messages = {**SAFE, "max_body": "64KiB"}, [b"one", bytes(50_000)]
    method = serve(Flaky(Code.UNAVAILABLE), retry=retry).stream_stream("/test/Call")
    assert list(method(iter(messages), timeout=PATIENCE)) == messages

    method = serve(Flaky(Code.UNAVAILABLE), retry=retry).stream_stream("/test/Call")
    call = method(iter(messages * 2), timeout=PATIENCE)
    assert verdict(call) == (Code.UNAVAILABLE, 1, "body-too-large")


def test_a_call_whose_retries_are_spent_tells_the_client_not_to_add_its_own():
    call = unary(serve(Flaky(*[Code.UNAVAILABLE] * 2), retry={**SAFE, "max_retries": 1}))
    assert verdict(call) == (Code.UNAVAILABLE, 2, "max-retries")
    assert metadata_of(call)[PUSHBACK] == "-1"


# ---- What a status counts as ----


@pytest.mark.parametrize(
    "code, outcome",
    [
        (Code.NOT_FOUND, "success"),
        (Code.UNAVAILABLE, "failure"),
        (Code.INTERNAL, "failure"),
        (Code.DEADLINE_EXCEEDED, "cancelled"),
    ],
)
def test_a_status_after_a_message_feeds_the_metrics_and_the_breaker(code, outcome):
    upstream = GrpcUpstream(Call=Flaky(*[code] * 4, messages=[b"part"]))
    proxy = Retryd(upstream.url, breaker={"consecutive_failures": 3, "open": "20s"})
    channel = channel_to(proxy.port)
    assert [unary(channel).code() for _ in range(3)] == [code] * 3
    proxy.wait_for_metric("retryd_requests_total", 3, outcome=outcome)
    shut_out = verdict(unary(channel)) == (Code.UNAVAILABLE, 0, "breaker-open")
    assert shut_out == (outcome == "failure")


# ---- retryd's own replies ----


def test_a_server_that_is_down_is_unavailable():
    retry = {"max_retries": 1, "restart_grace": 0}
    call = unary(channel_to(Retryd(f"http://127.0.0.1:{reserve_port()}", retry=retry).port))
    assert verdict(call) == (Code.UNAVAILABLE, 2, "max-retries")
    assert call.details().startswith("retryd: ")


def test_a_denied_host_is_permission_denied():
    proxy = Retryd(GrpcUpstream().url, forward={"deny": ["127.0.0.0/8"]})
    call = unary(channel_to(proxy.forward_port, f"127.0.0.1:{reserve_port()}"))
    assert call.code() == Code.PERMISSION_DENIED


def test_a_written_total_is_a_deadline():
    call = unary(serve(Sleeper(), timeouts={"total": "200ms"}), b"")
    assert (call.code(), call.details()[:8]) == (Code.DEADLINE_EXCEEDED, "retryd: ")


def test_a_written_idle_timeout_ends_a_quiet_stream():
    send, call = converse(serve(Sleeper(), timeouts={"idle": "1s"}))
    send(b"one")
    assert next(call) == b"one"
    assert (call.code(), "timeouts.idle" in call.details()) == (Code.UNAVAILABLE, True)
