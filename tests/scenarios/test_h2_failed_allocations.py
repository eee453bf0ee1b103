"""Each allocation of an HTTP/2 exchange fails in turn. Leaks show in a build with ASan."""

from faults.allocations import FailingAllocator
from harness import Retryd, scope
from harness.h2_peer import H2Client, H2Upstream, pump_until

BODY = bytes(range(256)) * 8
SUM = [("x-sum", "7")]


def echo_once(proxy, upstream):
    answered = set()
    response = H2Client(proxy.port).request("PUT", body=None).send(BODY, trailers=SUM)

    def echo_until_over():
        for index, sent in enumerate(upstream.requests):
            if sent.complete and sent.reset_code is None and index not in answered:
                answered.add(index)
                sent.respond(200, sent.wait_for_bytes(0), trailers=sent.trailers)
        return response.over

    pump_until(echo_until_over, "the end of the response")
    return response.wait()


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
