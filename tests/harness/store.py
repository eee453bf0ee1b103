"""A daemon with a store, which can be killed and started again, and a receiver for its deliveries.

    receiver = Receiver(lambda request: BUSY if request.target == "/down" else OK)
    proxy = with_outbox(receiver)
    delivery = proxy.submit("/hook", body=b"paid")
    proxy.restart()
    receiver.wait_for_keys([delivery])
"""

import contextlib
import json
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .lifetime import temporary_directory
from .ports import accepts
from .retryd import Config, Retryd, merge, run
from .upstream import OK, Step, Upstream, then
from .waiting import wait_until
from .wire import Connection, Headers, Message

Target = Upstream | str | Sequence[Upstream | str] | None

ASYNC = {"Prefer": "respond-async"}


class Durable(Retryd):
    """A Retryd with a store at `store_path` and a control socket at `control_path`.

    store= and admin= add keys to those sections. Each start begins a new log.
    """

    def __init__(self, upstream: Target = None, **options: Any) -> None:
        state = temporary_directory()
        self.store_path, self.control_path = state / "store.db", state / "control"
        self.control = f"unix:{self.control_path}"
        for name, keys in {
            "store": {"path": str(self.store_path)},
            "admin": {"control": self.control},
        }.items():
            merge(keys, options.get(name, {}))
            options[name] = keys
        super().__init__(upstream, **options)

    @contextlib.contextmanager
    def down(self, how: signal.Signals = signal.SIGKILL) -> Iterator[None]:
        """Ends the daemon by SIGKILL or SIGTERM, and starts it again after the block."""
        {signal.SIGKILL: self.kill, signal.SIGTERM: self.stop}[how]()
        yield
        self.start()

    def restart(self, how: signal.Signals = signal.SIGKILL) -> None:
        with self.down(how):
            pass

    def submit(self, target: str = "/hook", headers: Headers = (), body: bytes = b"event") -> str:
        """Posts a request that the outbox must accept, and returns the delivery's id."""
        response = self.fetch("POST", target, headers, body)
        assert response.status == 202, response
        delivery = response["Retryd-Delivery"]
        assert delivery, response
        return delivery

    def command(self, *words: object) -> subprocess.CompletedProcess:
        """Runs `retryd outbox WORDS` against this daemon, whether or not that succeeds."""
        return run("outbox", *words, "--control", self.control)

    def outbox(self, *words: object) -> str:
        """The output of a `retryd outbox` command that must succeed."""
        result = self.command(*words)
        assert result.returncode == 0, result.stderr
        return str(result.stdout)

    def listed(self, state: str | None = None) -> dict[str, Any]:
        """The rows of `retryd outbox list`, by id."""
        rows = json.loads(self.outbox("list", "--json", *(["--state", state] if state else [])))
        return {row["id"]: row for row in rows}

    def wait_for_state(self, state: str, *deliveries: str) -> None:
        wait_until(
            lambda: set(deliveries) <= set(self.listed(state)), f"{deliveries} to be {state}"
        )

    def _is_ready(self) -> bool:
        controlled = "control" in self.config.get("admin", {})
        return super()._is_ready() and (not controlled or accepts(self.control_path))


def with_outbox(upstream: Target, outbox: Config | None = None, **options: Any) -> Durable:
    """Stores every request to "app", and tries again soon. `outbox` changes those keys."""
    app: Config = {"outbox": {"mode": "always", "base": "20ms", "max": "100ms"}}
    merge(app, {"outbox": outbox or {}})
    merge(app, options.pop("app", {}))
    return Durable(upstream, app=app, **options)


def enforcing(upstream: Target, retry: Config | None = None, **options: Any) -> Durable:
    """Enforces the keys of requests to "app". `retry` adds keys to that section."""
    app: Config = {"retry": {"idempotency_key": "enforce", **(retry or {})}}
    merge(app, options.pop("app", {}))
    return Durable(upstream, app=app, **options)


class Receiver(Upstream):
    """Takes the step that answer(request) returns. A test may replace `answer` at any time.

    `tries` holds each request that arrived whole, and `taken` those whose step was the bytes of
    a 2xx response. Each appears before its response is sent.
    """

    def __init__(self, answer: Callable[[Message], Step] = lambda _: OK, **options: Any) -> None:
        self.answer = answer
        self.tries: list[Message] = []
        self.taken: list[Message] = []
        super().__init__(self._receive, **options)

    def keys(self) -> set[str | None]:
        """The Idempotency-Key of each request taken: the client's own, or the delivery's id."""
        return {request["Idempotency-Key"] for request in self.taken[:]}

    def wait_for_keys(self, keys: Iterable[str]) -> None:
        wanted = set(keys)
        wait_until(lambda: wanted <= self.keys(), f"{len(wanted)} deliveries")

    def wait_for_tries(self, count: int) -> list[Message]:
        wait_until(lambda: len(self.tries) >= count, f"{count} tries")
        return self.tries

    def _receive(self, connection: Connection, request: Message) -> None:
        if not request.complete:
            connection.close()
            return
        self.tries.append(request)
        step = self.answer(request)
        if isinstance(step, bytes) and step.startswith(b"HTTP/1.1 2"):
            self.taken.append(request)
        then(step)(connection, request)
