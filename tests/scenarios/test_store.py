"""The store's file: who may use it, its format, and what a full or damaged one does."""

import contextlib
import random
import resource
import signal
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults.crashes.syncs import WatchedDisk
from harness import BUSY, OK, Gate, Retryd, Upstream, reply, run, temporary_directory, then
from harness import defer, request, wait_until
from harness.namespace import in_namespace
from harness.store import ASYNC, Durable, Receiver, with_outbox

ON_REQUEST = {"mode": "on-request"}
MIB = 1 << 20


@contextlib.contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as connection:
        yield connection


def refusal(proxy: Durable) -> str:
    result = run("-c", proxy.config_path)
    assert result.returncode == 1, result.stderr
    return str(result.stderr)


def fill(proxy: Durable) -> list[str]:
    """Submits until one is refused, and returns the ids of the others."""
    ids = []
    for _ in range(500):
        response = proxy.fetch("POST", "/hook", ASYNC, random.randbytes(30_000))
        if response.status != 202:
            assert response.status == 503 and ids
            return ids
        ids.append(str(response["Retryd-Delivery"]))
    raise AssertionError("the store never filled")


def only_live() -> Receiver:
    return Receiver(lambda request: BUSY if request["Idempotency-Key"] else OK)


def test_without_a_store_nothing_is_opened():
    proxy = Retryd(Upstream(OK))
    assert proxy.fetch().status == 200
    names = {path.read_text() for path in Path(f"/proc/{proxy.process.pid}").glob("task/*/comm")}
    assert "retryd-worker\n" in names and not names & {"retryd-store\n", "retryd-outbox\n"}


def test_a_reload_can_add_a_store():
    receiver, path = Receiver(), temporary_directory() / "store.db"
    proxy = Retryd(receiver)
    assert proxy.fetch("POST", "/hook", ASYNC).status == 200
    assert proxy.reload(store={"path": str(path)}, app={"outbox": ON_REQUEST})
    receiver.wait_for_keys([str(proxy.fetch("POST", "/hook", ASYNC)["Retryd-Delivery"])])
    assert path.exists()


def test_its_files_are_private_even_after_a_careless_restore():
    proxy = with_outbox(only_live())
    proxy.submit()
    files = [Path(f"{proxy.store_path}{suffix}") for suffix in ("", "-wal", "-shm")]
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600] * 3
    with proxy.down():
        for path in files:
            path.chmod(0o644)
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600] * 3


def test_a_second_daemon_is_refused_and_a_backup_is_not():
    receiver = only_live()
    proxy = with_outbox(receiver)
    delivery = proxy.submit()
    second = with_outbox(receiver, store={"path": str(proxy.store_path)}, running=False)
    assert "in use by another retryd" in refusal(second)
    restored = with_outbox(Receiver(), running=False)
    with database(proxy.store_path) as source, database(restored.store_path) as copy:
        source.backup(copy)
    proxy.submit()
    restored.start()
    restored.wait_for_state("delivered", delivery)


@pytest.mark.parametrize(
    "change, words",
    [("user_version = 2", "format version 2"), ("application_id = 0", "another program's")],
)
def test_a_file_that_is_newer_or_not_ours_is_refused_untouched(change, words):
    proxy = with_outbox(Receiver())
    proxy.stop()
    with database(proxy.store_path) as store:
        store.execute(f"PRAGMA {change}")
    before = proxy.store_path.read_bytes()
    assert words in refusal(proxy)
    assert proxy.store_path.read_bytes() == before


@pytest.mark.parametrize("name, words", [("no/store.db", "No such file"), (".", "directory")])
def test_a_path_that_cannot_be_opened_is_refused(name, words):
    proxy = with_outbox(Receiver(), running=False)
    proxy.configure(store={"path": str(proxy.directory / name)})
    assert words in refusal(proxy)


def test_a_store_of_format_1_is_still_read():
    """The dump is what the first release with a store wrote, and must never be made anew."""
    receiver = Receiver()
    proxy = with_outbox(receiver, running=False)
    with database(proxy.store_path) as store:
        store.executescript(Path(__file__).with_name("store_format_1.sql").read_text())
        store.execute("UPDATE totals SET wall_us = ?", [time.time_ns() // 1000])  # just written
    proxy.start()
    proxy.wait_for_metric("retryd_outbox_pending", 1)
    assert [(sent.target, sent["X-Event"], sent.body) for sent in receiver.tries] == [
        ("/hook?n=1", "paid", b"first"),
        ("/hook?n=2", None, b"second"),
    ]
    (done,) = (id_ for id_, row in proxy.listed().items() if row["url"].endswith("/done"))
    assert done not in receiver.keys()
    (gone,) = proxy.listed("pending").values()
    proxy.outbox("enable", gone["url"])
    receiver.wait_for_keys([gone["id"]])


def test_a_full_store_refuses_drains_and_then_evicts_only_what_has_finished():
    receiver = only_live()
    proxy = with_outbox(receiver, ON_REQUEST, store={"max_size": "1MiB"})
    ids = fill(proxy)
    assert len(ids) >= 25 and set(proxy.listed("pending")) == set(ids)
    proxy.wait_for_log(r"store failed.*max_size")
    assert proxy.fetch().status == 200
    receiver.answer = lambda request: reply(400) if request.body == b"bad" else OK
    proxy.wait_for_state("delivered", *ids)
    assert receiver.keys() == {None, *ids}
    proxy.wait_for_log("store recovered")
    failed = proxy.submit("/hook", ASYNC, b"bad")
    assert proxy.fetch("POST", "/hook", ASYNC, bytes(2 * MIB)).status == 503
    for _ in range(60):
        receiver.wait_for_keys([proxy.submit("/hook", ASYNC, random.randbytes(30_000))])
    kept = proxy.listed()
    assert failed in kept and not kept.keys() & ids
    assert proxy.store_path.stat().st_size <= MIB


def test_a_reload_can_raise_max_size():
    proxy = with_outbox(only_live(), store={"max_size": "1MiB"})
    fill(proxy)
    assert proxy.reload(store={"max_size": "2MiB"})
    assert len(fill(proxy)) >= 25


def limit_files(proxy: Durable, size: int) -> None:
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_refuses_loses_nothing_and_still_drains():
    receiver = only_live()
    proxy = with_outbox(receiver, ON_REQUEST, log={"level": "warn"})
    limit_files(proxy, MIB)
    ids = fill(proxy)
    proxy.wait_for_log(r"store failed.*disk is full")
    assert proxy.fetch().status == 200
    receiver.answer = lambda _: OK
    proxy.wait_for_state("delivered", *ids)
    limit_files(proxy, resource.RLIM_INFINITY)
    assert receiver.keys() == {None, *ids}


def test_outcomes_wait_while_nothing_can_be_written():
    gate = Gate()
    receiver = Receiver(lambda request: then(gate, OK) if request["Idempotency-Key"] else OK)
    proxy = with_outbox(receiver, ON_REQUEST)
    delivery = proxy.submit("/hook", ASYNC)
    receiver.wait_for_tries(1)
    limit_files(proxy, 0)
    gate.open()
    wait_until(lambda: proxy.metric("retryd_store_errors_total") > 0, "a failed write")
    assert proxy.fetch("POST", "/hook", ASYNC).status == 503
    assert proxy.fetch().status == 200
    assert list(proxy.listed("pending")) == [delivery]
    limit_files(proxy, resource.RLIM_INFINITY)
    proxy.wait_for_state("delivered", delivery)
    proxy.wait_for_metric("retryd_store_failing", 0)
    assert [sent["Idempotency-Key"] for sent in receiver.tries] == [delivery, None]


def test_it_starts_on_a_full_disk_and_opens_the_store_when_there_is_room():
    receiver = Receiver()
    proxy = with_outbox(receiver, ON_REQUEST, launcher=["prlimit", "--fsize=16384:unlimited"])
    proxy.wait_for_log(r"store failed.*disk is full")
    assert (proxy.fetch().status, proxy.fetch("POST", "/", ASYNC).status) == (200, 503)
    limit_files(proxy, resource.RLIM_INFINITY)
    proxy.wait_for_log("store recovered")
    receiver.wait_for_keys([proxy.submit("/hook", ASYNC)])


def test_a_disk_that_hangs_refuses_what_it_has_not_begun_and_holds_back_no_response():
    def answer(sent):
        return then(gate, OK) if sent.body == b"running" else OK

    def pay(key):
        return proxy.fetch("POST", receiver.url + "/pay", {"Idempotency-Key": key}, key.encode())

    disk, gate, receiver = WatchedDisk(), Gate(), Receiver(answer)
    hooks = Receiver()
    enforced = {"url": receiver.url, "retry": {"idempotency_key": "enforce"}}
    proxy = with_outbox(hooks, ON_REQUEST, upstreams={"legacy": enforced}, env=disk.env)
    defer(disk.ready.set)
    with ThreadPoolExecutor(4) as pool:
        running = pool.submit(pay, "running")
        receiver.wait_for_tries(1)
        syncs = disk.begun
        disk.ready.clear()
        begun = proxy.connect().send(request("POST", "/begun", ASYNC))
        wait_until(lambda: disk.begun > syncs, "a sync to hang")
        gate.open()
        late = [pool.submit(pay, "late"), pool.submit(proxy.fetch, "POST", "/late", ASYNC)]
        assert proxy.fetch("POST", "/live").status == 200
        assert [each.result().status for each in [running, *late]] == [200, 503, 503]
        assert b"not answering" in late[1].result().body
    disk.ready.set()
    proxy.wait_for_state("delivered", str(begun.read_response()["Retryd-Delivery"]))
    assert [pay(key)["Idempotent-Replayed"] for key in ("running", "late")] == ["true", None]
    assert [sent.target for sent in hooks.tries] == ["/live", "/begun"]
    assert [sent.body for sent in receiver.tries] == [b"running", b"late"]


def test_another_programs_lock_refuses_requests_until_it_ends():
    receiver = Receiver()
    proxy = with_outbox(receiver)
    with database(proxy.store_path) as store:
        store.execute("BEGIN IMMEDIATE")
        assert proxy.fetch("POST").status == 503
    proxy.wait_for_log("another program has locked")
    wait_until(lambda: proxy.fetch("POST").status == 202, "the store to take requests")


@pytest.mark.parametrize("start, size", [(0, 100), (100, 40_000)], ids=["header", "tables"])
def test_a_damaged_file_is_left_as_it_is_and_proxying_goes_on(start, size):
    proxy = with_outbox(only_live(), ON_REQUEST)
    proxy.submit("/hook", ASYNC)
    with proxy.down(signal.SIGTERM), proxy.store_path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * size)
        file.seek(0)
        before = file.read()
    proxy.wait_for_log(r"store failed.*damaged")
    assert (proxy.fetch().status, proxy.fetch("POST", "/", ASYNC).status) == (200, 503)
    proxy.stop()
    assert proxy.store_path.read_bytes() == before


@pytest.mark.parametrize(
    "damage", ["DELETE FROM requests WHERE seq = 1", "UPDATE requests SET size = 9 WHERE seq = 1"]
)
def test_a_delivery_that_cannot_be_read_holds_up_no_other(damage):
    receiver = Receiver(listening=False)
    proxy = with_outbox(receiver)
    bad, good = proxy.submit(), proxy.submit()
    with proxy.down(), database(proxy.store_path) as store:
        store.execute(damage)
        receiver.start()
    proxy.wait_for_state("delivered", good)
    proxy.wait_for_state("failed", bad)
    assert receiver.keys() == {good} and proxy.log_lines(r"store failed.*damaged")
    assert proxy.fetch("POST").status == 503


def test_a_file_that_has_been_deleted_takes_nothing_new_and_still_drains():
    receiver = only_live()
    proxy = with_outbox(receiver)
    delivery = proxy.submit()
    proxy.store_path.unlink()
    proxy.wait_for_log(r"store failed.*deleted")
    assert proxy.fetch("POST").status == 503
    receiver.answer = lambda _: OK
    receiver.wait_for_keys([delivery])


def test_a_filesystem_that_fills_up_drains_and_is_used_again():
    disk, receiver = temporary_directory(), only_live()
    launcher = in_namespace("--mount", f"mount -t tmpfs -o size=3m none {disk}")
    proxy = with_outbox(receiver, store={"path": str(disk / "store.db")}, launcher=launcher)
    ids = fill(proxy)
    proxy.wait_for_log(r"store failed.*disk is full")
    receiver.answer = lambda _: OK
    proxy.wait_for_state("delivered", *ids)
    assert receiver.keys() == set(ids)
    receiver.wait_for_keys([proxy.submit(body=random.randbytes(30_000))])
