"""A scripted grpcio server, and a grpcio client that makes no retries of its own."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from .lifetime import defer


class GrpcServer:
    """Ends its calls with `codes` in turn, and repeats the last one.

    With `speaks`, a message goes before the status. `pushback` is its grpc-retry-pushback-ms.
    """

    def __init__(self, *codes: grpc.StatusCode, speaks: bool = False, pushback: str = "") -> None:
        self.codes, self.speaks, self.pushback = codes, speaks, pushback
        self.calls = 0
        methods = {"Get": grpc.unary_stream_rpc_method_handler(self._answer)}
        service = grpc.method_handlers_generic_handler("shop.Orders", methods)
        server = grpc.server(ThreadPoolExecutor(1), [service])
        self.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        defer(lambda: server.stop(None).wait())

    def _answer(self, request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        context.set_code(self.codes[min(self.calls, len(self.codes) - 1)])
        self.calls += 1
        if self.pushback:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", self.pushback)])
        if self.speaks:
            yield request


def channel_to(port: int) -> grpc.Channel:
    options = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)
    defer(channel.close)
    return channel


def call(channel: grpc.Channel) -> grpc.StatusCode:
    try:
        list(channel.unary_stream("/shop.Orders/Get")(b"order", timeout=20))
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK
