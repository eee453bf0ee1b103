"""Each allocation of an HTTP/2 exchange fails in turn. Leaks show in a build with ASan."""

from faults.allocations import FailingAllocator, armed_at_exit
from harness import Retryd, scope
from harness.h2_peer import H2Client, H2Upstream, pump_until

BODY = bytes(range(256)) * 8
SUM = [("x-sum", "7")]
GRPC = [("content-type", "application/grpc")]
MESSAGE = b"\0\0\0\0\1a"
INTERNAL_ERROR = 2


def serve_until_over(response, upstream, answer):
    """Gives `answer` each whole request, with its number."""
    answered = []

    def serve():
        for sent in upstream.requests:
            if sent.complete and sent.reset_code is None and not any(sent is a for a in answered):
                answer(sent, len(answered))
                answered.append(sent)
        return response.over

    pump_until(serve, "the end of the response")
    return response.wait()


def echo_once(proxy, upstream):
    def echo(sent, _):
        sent.respond(200, sent.wait_for_bytes(0), trailers=sent.trailers)

    response = H2Client(proxy.port).request("PUT", body=None).send(BODY, trailers=SUM)
    return serve_until_over(response, upstream, echo)


def test_a_shortage_may_refuse_or_cut_a_stream_but_not_corrupt_or_strand_it():
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            upstream = H2Upstream()
            proxy = Retryd(upstream.url, app={"protocol": "http2"}, env=allocator.env)
            allocator.arm(turn)
            response = echo_once(proxy, upstream)
            failed = allocator.disarm()
            if not failed or (response.status == 200 and response.complete):
                assert (response.status, response.body, response.trailers) == (200, BODY, SUM)


def test_a_shortage_never_gives_a_broken_grpc_call_a_good_status():
    def push_back_and_then_break_off(sent, number):
        if number == 0:
            sent.respond(
                200, fields=[*GRPC, ("grpc-status", "14"), ("grpc-retry-pushback-ms", "1")]
            )
        else:
            sent.send_head([(":status", "200"), *GRPC]).send(MESSAGE).reset(INTERNAL_ERROR)

    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            upstream = H2Upstream()
            proxy = Retryd(upstream.url, admin=None, env=allocator.env)
            allocator.arm(turn)
            call = H2Client(proxy.port).request(
                "POST", "/a/B", [*GRPC, ("grpc-timeout", "9M")], MESSAGE
            )
            serve_until_over(call, upstream, push_back_and_then_break_off)
            failed = allocator.disarm()
            status = dict([*call.headers, *call.trailers]).get("grpc-status")
            assert status != "0" and len(upstream.requests) <= 2
            assert failed or (status is not None and len(upstream.requests) == 2)


@armed_at_exit
def test_a_shortage_cannot_keep_a_drain_from_ending():
    allocator = FailingAllocator()
    for turn in allocator.turns():
        with scope():
            proxy = Retryd(admin=None, env=allocator.env)
            allocator.arm(turn)
            client = H2Client(proxy.forward_port)
            client.fetch(fields=[("host", "another.test")])  # which retryd refuses itself
            proxy.process.terminate()
            client.wait_for_close()
            assert proxy.wait_for_exit() == 0
            assert allocator.disarm() or len(client.goaways) == 2
