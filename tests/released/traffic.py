"""Probes of a running daemon: the headers that it adds, and what its admin listener says."""

import json
import re
from typing import Any

from harness import BUSY, OK, Gate, Message, Redis, Retryd, Upstream, close, fetch, reply
from harness import request, run, stall, then, wait_until
from harness.upstream import Step

from .shapes import shape

FIELDS = [
    *"Retryd-Attempts Retryd-Stop Retryd-In-Doubt Retryd-Retry X-Should-Retry".split(),
    *"Stripe-Should-Retry Proxy-Status Content-Type Via".split(),
]
# Their values vary.
PRESENT = ["Retry-After", "Idempotency-Key", "Retryd-Timeout-Ms"]


def _fields(message: Message) -> dict[str, Any]:
    seen: dict[str, Any] = {name: message[name] for name in FIELDS if message[name]}
    if "Proxy-Status" in seen:
        seen["Proxy-Status"] = seen["Proxy-Status"].partition("; details=")[0]
    if "Via" in seen:
        seen["Via"] = re.sub("-[0-9a-f]+$", "-ID", seen["Via"])
    return {**seen, **{name: True for name in PRESENT if message[name]}}


def _response(response: Message) -> dict[str, Any]:
    # The absence of these two is a promise as well.
    seen = {"Retryd-Stop": None, "Retryd-In-Doubt": None, **_fields(response)}
    if response["Content-Type"] == "application/problem+json":
        seen["body"] = shape(response.json())
    return {"status": response.status, **seen}


def _exchange(*script: Step, send: bytes = request(), **config: Any) -> dict[str, Any]:
    """With no script, the upstream refuses connections."""
    upstream = Upstream(*script, listening=bool(script))
    config["retry"] = {"max_retries": 1, "restart_grace": 0, **config.get("retry", {})}
    seen = _response(Retryd(upstream, **config).connect().send(send).read_response())
    if len(upstream.requests) > 1 and script[-1] is not stall:
        seen["upstream got"] = _fields(upstream.requests[-1])
    return seen


def _shut_out() -> dict[str, Any]:
    breaker = {"consecutive_failures": 1, "open": "1h", "max_open": "1h"}
    upstream = Upstream(listening=False)
    proxy = Retryd(upstream, retry={"max_retries": 0}, breaker=breaker)
    proxy.fetch()
    return _response(proxy.fetch())


def _overloaded() -> dict[str, Any]:
    gate = Gate()
    upstream = Upstream(then(gate, OK))
    proxy = Retryd(upstream, limits={"max_concurrent": 1, "max_waiting": 0})
    proxy.connect().send(request())
    upstream.wait_for_requests(1)
    seen = _response(proxy.fetch())
    gate.open()
    return seen


def _forwarded(**config: Any) -> dict[str, Any]:
    upstream = Upstream(OK)
    return _response(Retryd(**config).fetch(target=f"{upstream.url}/"))


def headers() -> dict[str, Any]:
    post, keyed = request("POST"), request("POST", headers={"Idempotency-Key": "k"})
    stripe = reply(503, {"Stripe-Should-Retry": "true"})
    slow = {"base": "10m", "max": "10m", "jitter": "none"}
    return {
        "success": _exchange(OK),
        "retried": _exchange(BUSY, OK, send=request(headers={"Retryd-Timeout-Ms": 60_000})),
        "told to": _exchange(reply(500, {"X-Should-Retry": "true"}), OK),
        "no condition": _exchange(reply(500)),
        "keyed": _exchange(BUSY, OK, send=keyed),
        "key generated": _exchange(BUSY, OK, send=post, retry={"idempotency_key": "generate"}),
        "max-retries": _exchange(stripe),
        "budget": _exchange(BUSY, budget={"burst": 0}),
        "not-idempotent": _exchange(BUSY, send=post),
        "in doubt": _exchange(close, send=post),
        "told-not-to": _exchange(reply(503, {"X-Should-Retry": "false"})),
        "retry-after": _exchange(reply(503, {"Retry-After": 3600})),
        "deadline": _exchange(BUSY, backoff=slow, timeouts={"total": "1m"}),
        "body-too-large": _exchange(BUSY, send=request("PUT", body=b"abc"), retry={"max_body": 1}),
        "refused": _exchange(),
        "timeout": _exchange(stall, timeouts={"attempt": "50ms"}),
        "breaker-open": _shut_out(),
        "overloaded": _overloaded(),
        "malformed": _exchange(OK, send=b"nonsense\r\n\r\n"),
        "max_head": _exchange(
            OK, send=request(headers={"A": "a" * 600}), process={"max_head": 512}
        ),
        "forwarded": _forwarded(),
        "unlisted": _forwarded(forward={"unlisted": "deny"}),
        "denied": _forwarded(forward={"deny": "127.0.0.0/8"}),
    }


def _after_traffic() -> Retryd:
    """Four requests, after which each member of /status and each metric has something to show."""
    upstream = Upstream(OK, BUSY, OK, BUSY)
    proxy = Retryd(upstream, retry={"max_retries": 1}, fleet={"redis": Redis().url})
    proxy.wait_for_metric("retryd_fleet_connected", 1)
    for method in "GET", "GET", "GET", "POST":
        proxy.fetch(method)
    proxy.wait_for_metric("retryd_requests_total", 4)
    return proxy


def admin_routes() -> dict[str, Any]:
    port, seen = Retryd(Upstream(OK)).admin_port, {}
    routes = [f"GET {path}" for path in "/ /status /metrics /healthz /readyz /absent".split()]
    for line in *routes, "GET /status?a=b", "HEAD /healthz", "POST /status":
        method, target = line.split()
        response = fetch(port, method, target)
        seen[line] = [response.status, response["Content-Type"]]
    return seen


def status() -> dict[str, Any]:
    proxy = _after_traffic()

    def with_history() -> Any:
        document = proxy.status()
        return sum(row[0] for row in document["upstreams"][0]["history"]) == 4 and document

    document = wait_until(with_history, "the history to have all four requests")
    upstream, stop = document["upstreams"][0], document["stops"][0]
    address = f"127.0.0.1:{proxy.admin_port}"
    table = run("status", "--admin", address).stdout
    return {
        "members": shape(document),
        "total": {name: value for name, value in upstream["total"].items() if name != "p99_ms"},
        "upstream": {name: upstream[name] for name in ("name", "listed", "breaker", "burst")},
        "history": [sum(row[column] for row in upstream["history"]) for column in range(5)],
        "stop": {name: stop[name] for name in ("upstream", "reason", "status", "count")},
        "fleet": document["fleet"],
        "no fleet": Retryd().status()["fleet"],
        "status --json": shape(json.loads(run("status", "--admin", address, "--json").stdout)),
        "columns": dict.fromkeys(re.findall("^UPSTREAM.*", table, re.MULTILINE)[0].split(), True),
    }


def metrics() -> dict[str, Any]:
    """Each metric's type and series. Only a count that the traffic decides keeps its value."""
    proxy = _after_traffic()
    text = fetch(proxy.admin_port, target="/metrics").body.decode()
    series = {
        re.sub(r'version="[^"]*"', "version", name): (
            value if re.search(r"(_total|_count|_burst)\{", name) else "any"
        )
        for name, value in proxy.metrics().items()
    }
    return {"types": dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE)), "series": series}
