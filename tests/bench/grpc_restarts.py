"""A grpcio server fails 20% of calls and is restarted under load: 99.9% of calls must succeed."""

import random
import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
from harness import Retryd, accepts, reserve_port, scope, spawn, wait_until
from harness.grpc_peer import call, channel_to

CALLERS, RESTARTS = 32, 5
CALLS_BETWEEN = 1000
FAILING, TARGET = 0.2, 0.999


def answer(request: bytes, context: grpc.ServicerContext) -> bytes:
    if random.random() < FAILING:
        context.abort(grpc.StatusCode.UNAVAILABLE, "try again")
    return request


def serve(port: str) -> None:
    methods = {"Get": grpc.unary_unary_rpc_method_handler(answer)}
    service = grpc.method_handlers_generic_handler("shop.Orders", methods)
    server = grpc.server(ThreadPoolExecutor(8), [service])
    server.add_insecure_port(f"127.0.0.1:{port}")
    signal.signal(signal.SIGTERM, lambda *_: server.stop(grace=1))
    server.start()
    server.wait_for_termination()


def measure(ending: signal.Signals) -> bool:
    port = reserve_port()
    argv = [sys.executable, __file__, "serve", port]
    server = spawn(argv)
    wait_until(lambda: accepts(port), "the server")
    # The harness shortens the backoff, and this is a measure of the default.
    proxy = Retryd(f"http://127.0.0.1:{port}", retry={"safe": True}, backoff={"base": None})
    channel = channel_to(proxy.port)
    codes: list[str] = []
    done = threading.Event()

    def keep_calling() -> None:
        while not done.is_set():
            codes.append(call(channel).name)

    def let_calls_pass() -> None:
        goal = len(codes) + CALLS_BETWEEN
        wait_until(lambda: len(codes) >= goal, "calls")

    with ThreadPoolExecutor(CALLERS) as callers:
        try:
            for _ in range(CALLERS):
                callers.submit(keep_calling)
            for _ in range(RESTARTS):
                let_calls_pass()
                server.send_signal(ending)
                server.wait()
                server = spawn(argv)
            let_calls_pass()
        finally:
            done.set()
    lost = Counter(code for code in codes if code != "OK")
    rate = 1 - lost.total() / len(codes)
    print(f"{RESTARTS} by {ending.name}: {len(codes):,} calls, {rate:.2%} OK, lost {dict(lost)}")
    print(f"  {len(proxy.log_lines('event=cut '))} were cut after their response had begun")
    return rate >= TARGET


def main() -> int:
    if sys.argv[1:2] == ["serve"]:
        serve(sys.argv[2])
        return 0
    with scope():
        return 0 if all([measure(signal.SIGTERM), measure(signal.SIGKILL)]) else 1


if __name__ == "__main__":
    sys.exit(main())
