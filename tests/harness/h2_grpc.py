"""Real gRPC servers and channels, from grpcio. Messages are plain bytes, so there is no protobuf.

On the wire the four kinds of call differ only in how many messages go each way, so every method is
served as a stream: a generator that takes the requests and the call's context.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from .lifetime import defer
from .ports import reserve_port

Method = Callable[[Iterator[bytes], Any], Iterator[bytes]]


class GrpcUpstream:
    """Serves each method as /test/NAME."""

    def __init__(self, options: Sequence[tuple[str, int]] = (), **methods: Method) -> None:
        self.port = reserve_port()
        self.url = f"http://127.0.0.1:{self.port}"
        handlers = {name: grpc.stream_stream_rpc_method_handler(methods[name]) for name in methods}
        service = grpc.method_handlers_generic_handler("test", handlers)
        self._server = grpc.server(ThreadPoolExecutor(16), [service], options=options)
        self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()
        defer(self.stop)

    def stop(self) -> None:
        self._server.stop(None).wait()


def channel_to(port: int, authority: str = "app.test") -> Any:
    """The channel makes no retries of its own, which would hide retryd's."""
    options = [
        ("grpc.enable_retries", 0),
        ("grpc.enable_http_proxy", 0),
        ("grpc.default_authority", authority),
    ]
    channel = grpc.insecure_channel(f"ipv4:127.0.0.1:{port}", options)
    defer(channel.close)
    return channel


def metadata_of(call: Any) -> dict[str, Any]:
    return dict([*call.initial_metadata(), *call.trailing_metadata()])
