"""CPU, latency and memory of retryd beside HAProxy and nginx: cost.py [--rounds N] [MEASURE...]

Rounds are interleaved and each ratio is taken within a round, since a machine's speed drifts.
It exits 1 if a target is missed.
"""

import argparse
import functools
import resource
import statistics
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import peers
from harness import Retryd, scope
from rig import PROXY_CORE, Load, Origin, apply_load, cpu_us_a_request, open_idle, open_waiting
from rig import pin, resident_bytes

SECONDS = 2
CROWD = 8000
PEERS = ("haproxy", "nginx")

# Keeps every request for /busy in its first backoff for the length of a run.
PARKING = {
    "backoff": {"base": "20m", "max": "20m", "jitter": "none"},
    "retry": {"max_retries": 1},
    "timeouts": {"total": "1h"},
    "budget": {"burst": 2 * CROWD},
    "breaker": {"enabled": False},
    "log": {"level": "error"},
}


class Proxy(NamedTuple):
    port: int
    pid: int


class Row(NamedTuple):
    figures: str
    value: float
    target: float


def start_retryd(url: str, **config: Any) -> Retryd:
    """With the default policy: retries, the budget and the breaker are all on."""
    proxy = Retryd(url, running=False)
    proxy.configure(defaults=None, process={"workers": 1, "drain_timeout": 0})
    proxy.configure(**config)
    proxy.start()
    return proxy


def line_up(
    url: str, upstream: int, haproxy: Mapping[str, Any], nginx: Mapping[str, Any], **config: Any
) -> dict[str, Proxy]:
    retryd = start_retryd(url, **config)
    started = peers.haproxy(upstream, **haproxy), peers.nginx(upstream, **nginx)
    return {
        "retryd": Proxy(retryd.port, retryd.process.pid),
        **{name: Proxy(peer.port, peer.pid) for name, peer in zip(PEERS, started)},
    }


def plain(origin: Origin, haproxy: str = "", nginx: str = "") -> dict[str, Proxy]:
    url = f"http://127.0.0.1:{origin.port}"
    return line_up(url, origin.port, {"options": haproxy}, {"options": nginx})


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def spell(figures: Mapping[str, float], unit: str) -> str:
    return ", ".join(f"{name} {value:.1f} {unit}" for name, value in figures.items())


def race(proxies: Mapping[str, Proxy], load: Load, rounds: int, target: float = 1.0) -> Row:
    results = [
        {name: cpu_us_a_request(*proxy, load, SECONDS) for name, proxy in proxies.items()}
        for _ in range(rounds)
    ]
    best = min(set(proxies) - {"retryd", "relay"}, key=medians(results).__getitem__)
    ratios = [each["retryd"] / each[best] for each in results]
    spread = f"from {min(ratios):.2f} to {max(ratios):.2f}, median"
    figures = f"{spell(medians(results), 'us')}; retryd/{best} {spread}"
    return Row(figures, statistics.median(ratios), target)


def with_floor(origin: Origin) -> dict[str, Proxy]:
    relay = peers.relay(origin.port)
    return plain(origin) | {"relay": Proxy(relay.port, relay.pid)}


def small(origin: Origin, rounds: int) -> Row:
    return race(with_floor(origin), Load(), rounds, 0.87)


def split(origin: Origin, rounds: int) -> Row:
    return race(with_floor(origin), Load("/file"), rounds, 0.87)


def download(origin: Origin, rounds: int, path: str) -> Row:
    streaming = "proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 8 64k;"
    return race(plain(origin, "option splice-response", streaming), Load(path, 16), rounds, 0.75)


def large(origin: Origin, rounds: int) -> Row:
    return download(origin, rounds, "/large")


def burst(origin: Origin, rounds: int) -> Row:
    """The body arrives all at once, which is when a congestion control that paces costs most."""
    return download(origin, rounds, "/large-file")


def connect(origin: Origin, rounds: int) -> Row:
    return race(plain(origin), Load(script='wrk.headers["Connection"] = "close"'), rounds)


def post(origin: Origin, rounds: int) -> Row:
    script = 'wrk.method = "POST"\nwrk.body = string.rep("x", 16384)'
    return race(plain(origin, nginx="client_body_buffer_size 32k;"), Load(script=script), rounds)


def tls(origin: Origin, rounds: int) -> Row:
    trust = origin.authority.cert_file
    nginx = f"proxy_ssl_verify on; proxy_ssl_trusted_certificate {trust}; proxy_ssl_name localhost;"
    proxies = line_up(
        f"https://127.0.0.1:{origin.tls_port}",
        origin.tls_port,
        {"server": f"ssl verify required ca-file {trust} verifyhost localhost"},
        {"options": nginx + "proxy_ssl_protocols TLSv1.3;", "scheme": "https"},
        app={"tls": {**origin.authority.settings, "server_name": "localhost"}},
    )
    return race(proxies, Load(), rounds)


def over_h2(origin: Origin, rounds: int, protocol: str) -> Row:
    """nginx is left out: it costs the most here, and speaks only HTTP/1 to an upstream."""
    h2 = protocol == "http2"
    port = origin.h2_port if h2 else origin.port
    retryd = start_retryd(f"http://127.0.0.1:{port}", app={"protocol": protocol})
    started = {
        "haproxy": peers.haproxy(port, bind="proto h2", server="proto h2" * h2),
        "nghttpx": peers.nghttpx(port, h2),
    }
    proxies = {"retryd": Proxy(retryd.port, retryd.process.pid)}
    proxies |= {name: Proxy(peer.port, peer.pid) for name, peer in started.items()}
    return race(proxies, Load(connections=8, streams=8), rounds, 0.9)


def latency(origin: Origin, rounds: int) -> Row:
    """wrk cannot hold a rate, so connections that each pause for 1 ms are added until they do."""
    proxies = plain(origin)
    for proxy in proxies.values():
        pin(proxy.pid, PROXY_CORE)
    half = min(apply_load(proxy.port, Load(), SECONDS).rate for proxy in proxies.values()) / 2
    load = Load(connections=8, script="delay = function() return 1 end")
    for _ in range(3):
        rate = apply_load(proxies["nginx"].port, load, 1).rate
        load.connections = max(1, round(load.connections * half / rate))

    ports = {"direct": origin.port} | {name: proxy.port for name, proxy in proxies.items()}
    results = []
    for _ in range(rounds):
        p99 = {name: apply_load(port, load, SECONDS).p99_us for name, port in ports.items()}
        results.append({name: p99[name] - p99["direct"] for name in proxies})
    added = medians(results)
    best = min(PEERS, key=added.__getitem__)
    figures = f"p99 added at {half:.0f} requests/s: {spell(added, 'us')}; retryd - {best}"
    return Row(figures, added["retryd"] - added[best], 0)


def growth(proxy: Proxy, fill: Callable[[], object]) -> float:
    apply_load(proxy.port, Load(), 1)  # so that buffers and pools are there already
    before = resident_bytes(proxy.pid)
    with scope():
        fill()
        return (resident_bytes(proxy.pid) - before) / CROWD


def idle(origin: Origin, _: int) -> Row:
    room = {"connections": CROWD + 1000}
    proxies = line_up(f"http://127.0.0.1:{origin.port}", origin.port, room, room)
    each = {
        name: growth(proxy, functools.partial(open_idle, proxy.port, CROWD))
        for name, proxy in proxies.items()
    }
    return Row(f"{spell(each, 'B')} a connection; retryd", each["retryd"], 512)


def park(proxy: Retryd, count: int) -> None:
    for parked in range(50, count + 1, 50):
        open_waiting(proxy.port, 50)
        proxy.wait_for_metric("retryd_retries_total", parked)


def waiting(origin: Origin, _: int) -> Row:
    proxy = start_retryd(f"http://127.0.0.1:{origin.port}", **PARKING)
    each = growth(Proxy(proxy.port, proxy.process.pid), lambda: park(proxy, CROWD))
    return Row("bytes for a request in backoff, with its connection", each, 2560)


def cycle(targets: list[str]) -> Load:
    listed = ", ".join(f'"{target}"' for target in targets)
    return Load(
        script=f"""
        local requests, n = {{}}, 0
        init = function()
          for i, target in ipairs({{{listed}}}) do requests[i] = wrk.format("GET", target) end
        end
        request = function() n = n % #requests + 1; return requests[n] end"""
    )


def busy(origin: Origin, rounds: int) -> Row:
    """With ten times the busy connections the kernel's own work grows, so the others are shown."""
    proxies = with_floor(origin)
    loads = Load(connections=100), Load(connections=1000)

    def ratio(proxy: Proxy) -> float:
        few, many = (cpu_us_a_request(*proxy, load, SECONDS) for load in loads)
        return many / few

    ratios = medians([{name: ratio(each) for name, each in proxies.items()} for _ in range(rounds)])
    others = ", ".join(f"{name} {ratios[name]:.2f}" for name in (*PEERS, "relay"))
    return Row(f"1000 over 100: {others}; retryd", ratios["retryd"], 1.2)


def with_open(url: str, count: int) -> tuple[Proxy, Load]:
    proxy = start_retryd(url)
    open_idle(proxy.port, count)
    return Proxy(proxy.port, proxy.process.pid), Load()


def with_waiters(url: str, count: int) -> tuple[Proxy, Load]:
    proxy = start_retryd(url, **PARKING)
    park(proxy, count)
    return Proxy(proxy.port, proxy.process.pid), Load()


def with_upstreams(url: str, count: int) -> tuple[Proxy, Load]:
    names = [f"service{n}" for n in range(count)]
    proxy = start_retryd(url, upstreams={name: {"url": url, "hosts": [name]} for name in names})
    load = cycle([f"http://{name}/" for name in names])
    return Proxy(proxy.forward_port, proxy.process.pid), load


def with_routes(url: str, count: int) -> tuple[Proxy, Load]:
    paths = [f"/v1/{n}/" for n in range(count)]
    routes = [{"path_prefix": path, "retry": {"max_retries": 2}} for path in paths]
    proxy = start_retryd(url, app={"routes": routes})
    return Proxy(proxy.port, proxy.process.pid), cycle(paths)


def with_callers(url: str, count: int) -> tuple[Proxy, Load]:
    proxy = start_retryd(url)
    script = f"""
        local requests, n = {{}}, 0
        init = function()
          for i = 1, {count} do
            requests[i] = wrk.format("GET", "/", {{Authorization = "Bearer " .. i}})
          end
        end
        request = function() n = n % #requests + 1; return requests[n] end"""
    return Proxy(proxy.port, proxy.process.pid), Load(script=script)


def with_streams(url: str, count: int) -> tuple[Proxy, Load]:
    proxy = start_retryd(url, app={"protocol": "http2"})
    return Proxy(proxy.port, proxy.process.pid), Load(connections=8, streams=count // 8)


def tenfold(
    arrange: Callable[[str, int], tuple[Proxy, Load]], few: int, h2: bool = False
) -> Callable[[Origin, int], Row]:
    def measure(origin: Origin, rounds: int) -> Row:
        url = f"http://127.0.0.1:{origin.h2_port if h2 else origin.port}"
        setups = {f"{count}:": arrange(url, count) for count in (few, 10 * few)}
        results = [
            {
                name: cpu_us_a_request(*proxy, load, SECONDS)
                for name, (proxy, load) in setups.items()
            }
            for _ in range(rounds)
        ]
        ratio = statistics.median(each[f"{10 * few}:"] / each[f"{few}:"] for each in results)
        return Row(f"{spell(medians(results), 'us')}; ratio", ratio, 1.2)

    return measure


MEASURES: dict[str, Callable[[Origin, int], Row]] = {
    **{each.__name__: each for each in (small, split, large, burst, connect, tls, post)},
    "h2": functools.partial(over_h2, protocol="http2"),
    "h2-to-h1": functools.partial(over_h2, protocol="http1"),
    **{each.__name__: each for each in (latency, idle, waiting)},
    "open": tenfold(with_open, CROWD // 10),
    "busy": busy,
    "waiters": tenfold(with_waiters, CROWD // 10),
    "upstreams": tenfold(with_upstreams, 100),
    "routes": tenfold(with_routes, 100),
    "callers": tenfold(with_callers, 100),
    "streams": tenfold(with_streams, 64, h2=True),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"unknown measure {unknown.pop()}: choose from {', '.join(MEASURES)}")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    print(*(peers.version(name) for name in PEERS), sep="; ")
    missed = False
    for name in options.measures or MEASURES:
        with scope():
            row = MEASURES[name](Origin(), options.rounds)
        missed |= row.value > row.target
        verdict = "MISSED" if row.value > row.target else "holds"
        print(f"{name}: {row.figures} {row.value:.2f}, at most {row.target}: {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
