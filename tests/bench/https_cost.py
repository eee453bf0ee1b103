"""CPU for TLS from clients, beside HAProxy and mitmproxy: https_cost.py [--rounds N] [MEASURE...]

The method is that of cost.py, with one P-256 certificate for both proxies. It exits 1 if a target
is missed.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable

import peers
from cost import SECONDS, Proxy, Row, medians, spell, start_retryd
from harness import connect, in_parallel, reserve_port, scope, temporary_directory
from harness.https import Interceptor, secure, trusting
from harness.tls import Authority
from rig import LOAD_CORE, PROXY_CORE, Load, Origin, cpu_us, cpu_us_a_request, pin

TUNNELS = 16


def race(
    ours: Proxy, name: str, theirs: Proxy, cost: Callable[[Proxy], float], rounds: int, most: float
) -> Row:
    results = [{"retryd": cost(ours), name: cost(theirs)} for _ in range(rounds)]
    ratio = statistics.median(each["retryd"] / each[name] for each in results)
    return Row(f"{spell(medians(results), 'us')}; retryd/{name}", ratio, most)


def through_listeners(origin: Origin, rounds: int, load: Load) -> Row:
    certificate = origin.authority.issue("localhost")
    both = temporary_directory() / "both.pem"
    both.write_bytes(certificate.cert_file.read_bytes() + certificate.key_file.read_bytes())
    port, their_port = reserve_port(), reserve_port()
    listeners = [{"address": f"127.0.0.1:{port}", "upstream": "app", "tls": certificate.settings}]
    retryd = start_retryd(f"http://127.0.0.1:{origin.port}", listeners=listeners)
    haproxy = peers.haproxy(origin.port, f"bind 127.0.0.1:{their_port} ssl crt {both}")
    return race(
        Proxy(port, retryd.process.pid),
        "haproxy",
        Proxy(their_port, haproxy.pid),
        lambda proxy: cpu_us_a_request(*proxy, load, SECONDS),
        rounds,
        1.0,
    )


def listener(origin: Origin, rounds: int) -> Row:
    return through_listeners(origin, rounds, Load(scheme="https"))


def handshake(origin: Origin, rounds: int) -> Row:
    """A new connection for each request."""
    closing = 'wrk.headers["Connection"] = "close"'
    return through_listeners(origin, rounds, Load(scheme="https", connections=16, script=closing))


def start_mitmproxy(ca: Authority, origin: Origin) -> Proxy:
    port, directory = reserve_port(), temporary_directory()
    (directory / "mitmproxy-ca.pem").write_bytes(
        ca.key_file.read_bytes() + ca.cert_file.read_bytes()
    )
    argv: list[object] = ["mitmdump", "--quiet", "--listen-host", "127.0.0.1", "-p", port]
    argv += ["--set", f"confdir={directory}"]
    argv += ["--set", f"ssl_verify_upstream_trusted_ca={origin.authority.cert_file}"]
    return Proxy(port, peers.Peer(argv, port, directory / "log").pid)


def intercepted(origin: Origin, rounds: int) -> Row:
    """wrk sends no CONNECT, so the load comes from threads that each keep one tunnel busy."""
    retryd = Interceptor(running=False)
    retryd.env.update(origin.authority.environment)
    retryd.configure(defaults=None, process={"workers": 1, "drain_timeout": 0})
    retryd.start()
    ca = Authority()
    mitmproxy = start_mitmproxy(ca, origin)
    context, target = trusting(retryd.ca, ca), f"localhost:{origin.tls_port}"
    os.sched_setaffinity(0, {LOAD_CORE})

    def cost(proxy: Proxy) -> float:
        def keep_busy(number: int) -> int:
            count = 0
            while time.monotonic() < end:
                assert clients[number].fetch(headers={"Host": target}).status == 200
                count += 1
            return count

        pin(proxy.pid, PROXY_CORE)
        with scope():
            clients = []
            for _ in range(TUNNELS):
                plain = connect(proxy.port)
                assert plain.fetch("CONNECT", target).status == 200
                clients.append(secure(plain, context, "localhost"))
                assert clients[-1].fetch(headers={"Host": target})["Server"]
            before, end = cpu_us(proxy.pid), time.monotonic() + SECONDS
            requests = sum(in_parallel(TUNNELS, keep_busy))
            return (cpu_us(proxy.pid) - before) / requests

    ours = Proxy(retryd.forward_port, retryd.process.pid)
    return race(ours, "mitmproxy", mitmproxy, cost, rounds, 0.1)


MEASURES = {each.__name__: each for each in (listener, handshake, intercepted)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"unknown measure {unknown.pop()}: choose from {', '.join(MEASURES)}")
    missed = False
    for name in options.measures or MEASURES:
        with scope():
            row = MEASURES[name](Origin(), options.rounds)
        missed |= row.value > row.target
        verdict = "MISSED" if row.value > row.target else "holds"
        print(f"{name}: {row.figures} {row.value:.3f}, at most {row.target}: {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
