"""The clients of a crash run, and the two upstreams that they reach through the daemon."""

import itertools
import random
import socket
import threading
import time

from harness import PATIENCE, Connection, Message, reply
from harness.wire import Headers

from .records import Breach, Records

ENDPOINTS = 3


def body_of(name: str) -> bytes:
    """Most are small, and some span many of the store's pages."""
    dice = random.Random(name)
    return dice.randbytes(dice.choice([20, 200, 200, 200, 200, 2000, 2000, 20_000]))


class Upstreams:
    """Each method is a step for an Upstream. Both take a moment, so that a crash can cut them."""

    def __init__(self, seed: int, records: Records) -> None:
        self._dice = random.Random(seed)
        self._records = records

    def receive(self, connection: Connection, request: Message) -> None:
        """Takes a delivery, or fails it in a way that calls for another try."""
        name, order, place = request["X-Name"], request["X-Order"], int(request["X-Place"] or 0)
        if not name or not request.complete:
            return connection.send(reply(400)).close()
        if request.body != body_of(name):
            self._records.violate(Breach.ALTERED, f"the body of {name}")
        self._records.identified(name, request["webhook-id"])
        if order:
            self._records.turn_began(order, place)
        time.sleep(self._dice.uniform(0, 0.004))
        status = self._dice.choices([200, 500, 503, None], [94, 2, 2, 2])[0]
        if order:
            self._records.turn_ended(order, place, status == 200)
        if status == 200:
            self._records.taken(name)
        self._answer(connection, status, b"")

    def charge(self, connection: Connection, request: Message) -> None:
        """Knows nothing of keys: it acts on each request, unless it answers 503."""
        name = request["X-Name"]
        if not name or not request.complete:
            return connection.send(reply(400)).close()
        status = self._dice.choices([201, 500, 503, None], [85, 5, 5, 5])[0]
        receipt = self._dice.randbytes(16)
        if status != 503:
            self._records.ran(name, (status, receipt) if status else None)
        time.sleep(self._dice.uniform(0, 0.01))
        self._answer(connection, status, receipt)

    @staticmethod
    def _answer(connection: Connection, status: int | None, body: bytes) -> None:
        if status:
            connection.send(reply(status, body=body))
        else:
            connection.reset()


class Client:
    """Each public method is one kind of client, and runs until `stop` is set."""

    def __init__(self, name: str, port: int, records: Records, stop: threading.Event) -> None:
        self._name, self._port, self._records, self._stop = name, port, records, stop
        self._dice = random.Random(name)
        self._connection: Connection | None = None

    def submit_once(self) -> None:
        """Has no key, so it cannot ask again when a crash takes its answer."""
        for number in self._numbers():
            self._submit(f"{self._name}-{number}", self._dice.randrange(ENDPOINTS), {})

    def submit_in_order(self) -> None:
        """Repeats each key until it is accepted, and now and then an old one."""
        for number in self._numbers():
            while not self._submit_place(number) and not self._stop.is_set():
                pass
            if self._dice.random() < 0.1:
                self._submit_place(self._dice.randint(0, number))

    def pay(self) -> None:
        """Clients of one name race for the same keys, and each goes back to earlier ones."""
        for number in self._numbers():
            while not self._pay(number) and not self._stop.is_set():
                pass
            self._pay(self._dice.randint(max(0, number - 20), number))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _numbers(self) -> "itertools.takewhile[int]":
        """The pause keeps the backlog to what the upstream can take soon after the run."""
        pauses = (self._dice.uniform(0, 0.02) for _ in itertools.count())
        return itertools.takewhile(lambda _: not self._stop.wait(next(pauses)), itertools.count())

    def _submit_place(self, place: int) -> bool:
        name, order = f"{self._name}-{place}", self._name
        fields = {"Idempotency-Key": name, "Retryd-Order": order, "X-Order": order}
        return self._submit(name, 0, {**fields, "X-Place": place})

    def _submit(self, name: str, endpoint: int, fields: dict[str, object]) -> bool:
        response = self._post(f"/hooks/{endpoint}", {"X-Name": name, **fields}, body_of(name))
        if response:
            assert response.status == 202, response
            self._records.accepted(name, response["Retryd-Delivery"])
        return response is not None

    def _pay(self, number: int) -> bool:
        """Returns whether the key is settled."""
        key = f"{self._name}-{number}"
        response = self._post("/pay", {"X-Name": key, "Idempotency-Key": key}, body_of(key))
        if not response or not response.complete or response.status == 503:
            return False
        if response.status == 502:
            self._records.count("answered as in doubt" if response["Retryd-In-Doubt"] else "unsent")
            return bool(response["Retryd-In-Doubt"])
        self._records.answered(key, (response.status, response.body))
        if response["Idempotent-Replayed"]:
            self._records.count("replayed")
        return True

    def _post(self, target: str, headers: Headers, body: bytes) -> Message | None:
        """None when the daemon is down, or dies before it answers."""
        try:
            if not self._connection:
                address = ("127.0.0.1", self._port)
                self._connection = Connection(socket.create_connection(address, PATIENCE))
            response = self._connection.fetch("POST", target, headers, body)
        except ConnectionError:
            if self._connection:
                self._records.count("requests that met a crash")
            self.close()
            self._stop.wait(0.02)
            return None
        return response
