"""Probes of the config file: each key of the first release, and what its values mean."""

import json
import re
from pathlib import Path
from typing import Any

from harness import run, temporary_directory
from harness.retryd import merge
from harness.tls import Authority

EXAMPLES = Path(__file__).with_name("conf")
URL = "http://app.test"

DURATIONS = ["0", "250ms", "1.5s", "1m30s", "8760h"]
LIMITS = ["off", *DURATIONS]
PERIODS = ["1ms", "1.5s", "2m", "8760h"]
SWITCHES = [True, False, "yes", "no", "on", "OFF"]
COUNTS = [1, "7", 1_000_000_000]
SIZES = ["0B", 512, "64KiB", "2MB", "1GiB"]
RANGES = [["127.0.0.0/8", "::1"], "10.1.2.3", ["fd00::/8"]]

# Each word that a key takes, the ends of its range, and each way to write it.
ROUTE_POLICY: dict[str, list[Any]] = {
    "retry.max_retries": [0, 3, "1000000"],
    "retry.conditions": [["connect-failure", "reset", "timeout", 429], "5xx", [], ["4XX", 503]],
    "retry.methods": [["GET", "post"], "PURGE", []],
    "retry.idempotency_key": ["ignore", "honor", "Generate"],
    "retry.unprocessed_statuses": [[429, 503], 425, []],
    "retry.max_retry_after": DURATIONS,
    "retry.restart_grace": DURATIONS,
    "retry.max_body": [*SIZES, "1024GiB"],
    "retry.hold_response": SIZES,
    "retry.resume": SWITCHES,
    "backoff.strategy": ["fixed", "linear", "exponential"],
    "backoff.jitter": ["none", "full", "equal", "decorrelated"],
    "backoff.base": DURATIONS,
    "backoff.throttled_base": DURATIONS,
    "backoff.multiplier": [1, 1.5, 1000],
    "backoff.max": DURATIONS,
    "timeouts.connect": LIMITS,
    "timeouts.attempt": LIMITS,
    "timeouts.total": LIMITS,
    "timeouts.idle": LIMITS,
    "timeouts.pool_idle": DURATIONS,
    "timeouts.propagate": SWITCHES,
    "hedge.after": ["p95", *LIMITS],
}
UPSTREAM_POLICY: dict[str, list[Any]] = {
    **ROUTE_POLICY,
    "budget.enabled": SWITCHES,
    "budget.ratio": [0, 0.1, "25%", 100],
    "budget.min_per_second": [0, 0.5, 1_000_000_000],
    "budget.burst": [0, *COUNTS],
    "budget.refund": SWITCHES,
    "breaker.enabled": SWITCHES,
    "breaker.consecutive_failures": COUNTS,
    "breaker.failure_ratio": [0.001, "50%", 1],
    "breaker.min_requests": COUNTS,
    "breaker.window": PERIODS,
    "breaker.open": PERIODS,
    "breaker.max_open": PERIODS,
    "breaker.probes": [1, 1_000_000],
    "throttle.enabled": SWITCHES,
    "throttle.k": [1, 1.5, 1000],
    "throttle.window": PERIODS,
    "limits.max_concurrent": COUNTS,
    "limits.max_waiting": [0, *COUNTS],
}
# `explain` does not show these, so they are only loaded. Nothing is bound or dialed.
OTHERS: dict[str, list[Any]] = {
    "listeners.address": ["127.0.0.1:1", "localhost:1", "[::1]:1", "unix:/run/x", "systemd:x"],
    "listeners.upstream": ["app"],
    "listeners.allow_clients": RANGES,
    "admin.address": ["127.0.0.1:2", "0.0.0.0:2", "unix:/run/y", "systemd:y"],
    "admin.allow_clients": RANGES,
    "upstreams.app.url": [URL, ["https://a.test/v1", "https://b.test:8443"], "unix:/run/z"],
    "upstreams.app.hosts": ["app", ["app:8080", "*.test"], "*"],
    "upstreams.app.preserve_host": SWITCHES,
    "upstreams.app.tls.ca_file": ["cert.pem"],
    "upstreams.app.tls.cert_file": ["cert.pem"],
    "upstreams.app.tls.key_file": ["key.pem"],
    "upstreams.app.tls.server_name": ["app.test"],
    "upstreams.app.routes.path_prefix": ["/", "/a/b"],
    "upstreams.app.routes.methods": [["POST", "put"], "GET", []],
    "forward.unlisted": ["deny", "allow"],
    "forward.deny": [*RANGES, []],
    "dns.servers": ["127.0.0.1", ["127.0.0.1:5353", "[::1]:53"], []],
    "fleet.redis": ["redis://r.test", "redis://u:p%40@r.test:1/2", "unix:/run/r?db=1"],
    "fleet.name": ["checkout", "a b"],
    "process.workers": ["auto", 1, 256],
    "process.max_connections": COUNTS,
    "process.max_head": ["256B", "16MiB"],
    "process.client_head_timeout": LIMITS,
    "process.replay_memory": [*SIZES, "1024GiB"],
    "process.replay_disk": [*SIZES, "1048576GiB"],
    "process.drain_timeout": DURATIONS,
    "log.level": ["debug", "info", "warn", "error"],
    "log.format": ["text", "json"],
    "log.access": SWITCHES,
}

# docs/upgrading.md names these, and scenarios/test_upgrading.py tests the way back.
CHANGED_DEFAULTS = {
    *"budget.ratio breaker.open breaker.max_open limits.max_concurrent".split(),
    *"timeouts.attempt timeouts.total hedge.after retry.conditions".split(),
}

REQUESTS = {
    "downloads.yaml": "GET http://127.0.0.1:8081/a.tar",
    "fleet.yaml": "GET http://inventory/items",
    "payments.yaml": "POST http://127.0.0.1:8081/v1/charges",
    "rate-limited.yaml": "POST http://api.example.com/v1",
    "retryd.yaml": "PUT http://unlisted.test/",
    "sidecar.yaml": "POST http://127.0.0.1:8081/orders",
}


def _explain(path: Path, request: str = f"GET {URL}/") -> dict[str, str]:
    """Where the request goes, and each setting by its dotted name."""
    result = run("explain", "-c", path, *request.split())
    assert result.returncode == 0, result.stderr
    summary, _, policy = result.stdout.partition("\nPolicy\n")
    shown = dict(re.findall(r"^(Upstream|Sent to|Route): +(.*)", summary, re.MULTILINE))
    shown.update(re.findall(r"^(Retried): +(\w+)", summary, re.MULTILINE))
    for section, lines in re.findall(r"^  (\w+):\n((?:    .*\n)+)", policy, re.MULTILINE):
        for key, value in re.findall(r"^    (\w+): (.*?)(?:  #.*)?$", lines, re.MULTILINE):
            shown[f"{section}.{key}"] = value
    return shown


def _write(config: dict[str, Any], directory: Path | None = None) -> Path:
    path = (directory or temporary_directory()) / "retryd.yaml"
    path.write_text(json.dumps(config))
    return path


def _rounds(table: dict[str, list[Any]]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Every key at once, until each has had all its values: by dotted name, and nested."""
    rounds = []
    for turn in range(max(map(len, table.values()))):
        flat = {key: values[turn % len(values)] for key, values in table.items()}
        nested: dict[str, Any] = {}
        for key, value in flat.items():
            for part in reversed(key.split(".")):
                value = {part: value}
            merge(nested, value)
        rounds.append((flat, nested))
    return rounds


def _at_level(level: str, policy: dict[str, Any]) -> Path:
    own: dict[str, Any] = {"defaults": {}, "upstream": policy, "route": {"routes": [policy]}}
    defaults = policy if level == "defaults" else {}
    return _write({"defaults": defaults, "upstreams": {"app": {"url": URL, **own[level]}}})


def policy_values() -> dict[str, Any]:
    """For each key and each value as it is written, the value in force, at whichever level."""
    seen: dict[str, dict[str, str]] = {key: {} for key in UPSTREAM_POLICY}
    for level in "defaults", "upstream", "route":
        for flat, policy in _rounds(ROUTE_POLICY if level == "route" else UPSTREAM_POLICY):
            shown = _explain(_at_level(level, policy))
            for key, value in flat.items():
                assert seen[key].setdefault(str(value), shown[key]) == shown[key], (level, key)
    return seen


def presets() -> dict[str, Any]:
    seen = {}
    for name in "api", "database", "queue", "external":
        for level in "defaults", "upstream", "route":
            shown = _explain(_at_level(level, {"preset": name}))
            keys = [key for key in ROUTE_POLICY if re.match("backoff|retry.max_retries", key)]
            seen[f"{name} on {level}"] = " ".join(shown[key] for key in keys)
    return seen


def other_values() -> dict[str, Any]:
    directory = Authority().cert_file.parent
    paths = (_write(config, directory) for _, config in _rounds(OTHERS))
    results = (run("check", "-c", path) for path in paths)
    return {"errors": [result.stderr for result in results if result.returncode != 0]}


def examples() -> dict[str, Any]:
    """A changed default is left out, unless the file writes its key."""
    seen: dict[str, dict[str, Any]] = {}
    for name, request in REQUESTS.items():
        path = EXAMPLES / name
        checked = run("check", "-c", path)
        written = re.findall(r"^ +(\w+): ", path.read_text(), re.MULTILINE)
        shown = {
            key: value
            for key, value in _explain(path, request).items()
            if key not in CHANGED_DEFAULTS or key.partition(".")[2] in written
        }
        seen[name] = {"check": [checked.returncode, checked.stderr], **shown}
    return seen


def schema() -> dict[str, Any]:
    """The dotted name of each key. A list's items and the upstream "app" stand for their kind."""
    document = json.loads(run("schema").stdout)

    def keys(node: dict[str, Any], path: str) -> list[str]:
        if "$ref" in node:
            return keys(document["definitions"][node["$ref"].rpartition("/")[2]], path)
        inner = {f"{path}.{key}": each for key, each in node.get("properties", {}).items()}
        if isinstance(node.get("additionalProperties"), dict):
            inner[f"{path}.app"] = node["additionalProperties"]
        for choice in node.get("allOf", []) + node.get("anyOf", []):
            if "$ref" in choice:
                return keys(choice, path)
        return [key for name, each in inner.items() for key in keys(each, name)] or [path[1:]]

    seen: dict[str, dict[str, bool]] = {}
    for key in keys(document, ""):
        section, _, name = key.rpartition(".")
        seen.setdefault(section, {})[name] = True
    return seen
