"""The clients and the upstream of a chaos run.

The seed and a request's number decide all that either does with it. Timing does the rest.
"""

import contextlib
import random
import time
from collections.abc import Iterator

from harness import Connection, Message, chunk, connect, head, reply, stall

from .ledger import HUNG, Ledger, checksum

CHUNKED = {"Transfer-Encoding": "chunked"}

# Out of 1000 attempts. Together they ask for more retries than the budget has.
UPSTREAM_FAULTS = {
    "busy": 40,
    "close": 8,
    "reset": 8,
    "cut": 15,
    "garbage": 3,
    "slow": 5,
    "stall": 1,
    "second answer": 3,
    "last on its connection": 5,
}
CLIENT_FAULTS = {"cut upload": 3, "leave": 3, "leave after head": 3, "half-close": 3}


def _lottery(faults: dict[str, int]) -> list[str]:
    tickets = [fault for fault, share in faults.items() for _ in range(share)]
    return tickets + [""] * (1000 - len(tickets))


class Traffic:
    def __init__(self, seed: int, ledger: Ledger) -> None:
        self._seed = seed
        self._ledger = ledger
        self._noise = random.Random(seed).randbytes(300_000)
        self._upstream_faults = _lottery(UPSTREAM_FAULTS)
        self._client_faults = _lottery(CLIENT_FAULTS)

    def run_client(self, port: int, numbers: Iterator[int]) -> None:
        """Makes requests until the numbers, which all clients share, run out."""
        connection = None
        for number in numbers:
            connection = connection or connect(port)
            reusable = False
            try:
                reusable = self._ask(connection, str(number))
            except ConnectionError:
                self._ledger.count("visibly cut")
            except TimeoutError:
                self._ledger.violate(HUNG, f"request {number}")
            if not reusable:
                connection.close()
                connection = None
        if connection:
            connection.close()

    def answer(self, connection: Connection, request: Message) -> None:
        """The upstream's only step."""
        self._ledger.upstream_received(request)
        dice = self._dice(request["X-Id"], "attempt", request["Retryd-Retry"])
        fault = dice.choice(self._upstream_faults) if request.complete else "close"
        if fault in ("close", "reset"):
            getattr(connection, fault)()
        elif fault == "stall":
            stall(connection, request)
        elif fault == "garbage":
            connection.send(b"HTTP/1.1 two hundred\r\n\r\n")
        elif fault == "busy":
            connection.send(reply(503, {"X-Id": request["X-Id"], "X-Checksum": checksum(b"")}))
        else:
            self._ledger.count("upstream successes")
            self._deliver(connection, self._response(request), fault, dice)

    def _dice(self, *keys: object) -> random.Random:
        return random.Random(repr((self._seed, keys)))

    def _body(self, name: str, dice: random.Random) -> bytes:
        size = dice.randrange(len(self._noise) if dice.random() < 0.02 else 1000)
        return name.encode() + self._noise[:size]

    @staticmethod
    def _frame(line: str, headers: dict[str, str], body: bytes, dice: random.Random) -> bytes:
        headers["X-Checksum"] = checksum(body)
        if body and dice.random() < 0.3:
            return head(line, headers | CHUNKED) + chunk(body[:1]) + chunk(body[1:]) + chunk(b"")
        return head(line, headers | {"Content-Length": str(len(body))}) + body

    def _ask(self, connection: Connection, name: str) -> bool:
        """Returns whether the connection can take another request."""
        dice = self._dice(name, "request")
        method = dice.choice(["GET", "GET", "GET", "PUT", "POST", "POST"])
        headers = {"Host": "app", "X-Id": name}
        if method == "POST" and dice.random() < 0.3:
            headers["Idempotency-Key"] = name
        body = b"" if method == "GET" else b">" + self._body(name, dice)
        data = self._frame(f"{method} / HTTP/1.1", headers, body, dice)

        fault = dice.choice(self._client_faults)
        connection.send(data[: dice.randrange(len(data))] if fault == "cut upload" else data)
        if fault == "half-close":
            with contextlib.suppress(OSError):
                connection.half_close()
        elif fault:
            if fault == "leave after head":
                connection.read_head()
            dice.choice([connection.close, connection.reset])()
            self._ledger.count("abandoned by the client")
            return False
        response = connection.read_response()
        self._ledger.client_received(name, response)
        return response.complete and not fault and response["Connection"] != "close"

    def _response(self, request: Message) -> bytes:
        """The same for each attempt, so that a download can be resumed."""
        name = request["X-Id"] or ""
        dice = self._dice(name, "response")
        body = b"<" + self._body(name, dice)
        headers = {"X-Id": name, "ETag": f'"{name}"'}
        if wanted := request["Range"]:
            self._ledger.count("resumes")
            start = int(wanted.removeprefix("bytes=").partition("-")[0])
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            return reply(206, headers, body[start:])
        return self._frame("HTTP/1.1 200 OK", headers, body, dice)

    @staticmethod
    def _deliver(connection: Connection, data: bytes, fault: str, dice: random.Random) -> None:
        if fault == "slow":
            time.sleep(0.05)
        if fault == "cut":
            connection.send(data[: dice.randrange(len(data))])
            dice.choice([connection.close, connection.reset])()
        elif fault == "second answer" and len(data) < 2000:  # small enough to be read in one go
            connection.send(data + reply(200, {"X-Id": "nobody"}))
        elif fault == "last on its connection":
            connection.send(data).close()
        else:
            connection.send(data)
