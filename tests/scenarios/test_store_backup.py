"""The commands in docs/store.md back up a running store, and restore it."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import BUSY, OK, PATIENCE, ROOT, temporary_directory, wait_until
from harness.store import Receiver, enforcing, with_outbox

BACKUP, RESTORE = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/store.md").read_text(), re.DOTALL)


def follow(commands, proxy, directory):
    script = commands.replace("/var/lib/retryd", str(proxy.store_path.parent))
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, timeout=PATIENCE)


def test_a_backup_taken_under_load_has_all_that_was_accepted_before_it():
    receiver, directory = Receiver(lambda _: BUSY), temporary_directory()
    proxy, accepted, stop = with_outbox(receiver), [], threading.Event()

    def submit():
        while not stop.wait(0.002):
            accepted.append(proxy.submit())

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(submit)
        try:
            wait_until(lambda: len(accepted) >= 20, "some deliveries")
            before = accepted[:]
            follow(BACKUP, proxy, directory)
        finally:
            stop.set()
    load.result()
    later = proxy.submit()
    assert (directory / "backup.db").stat().st_mode & 0o777 == 0o600

    with proxy.down():
        follow(RESTORE, proxy, directory)
        receiver.answer = lambda _: OK
    receiver.wait_for_keys([*before, proxy.submit()])
    assert later not in proxy.listed()


def test_a_restored_key_is_replayed():
    upstream, directory = Receiver(), temporary_directory()
    proxy = enforcing(upstream)

    def pay():
        return proxy.fetch("POST", "/pay", {"Idempotency-Key": "k"}, b"5 euros")

    assert pay().status == 200
    wait_until(lambda: pay()["Idempotent-Replayed"], "the result to be stored")
    follow(BACKUP, proxy, directory)
    with proxy.down():
        proxy.store_path.write_bytes(b"damaged" * 1000)
        follow(RESTORE, proxy, directory)
    assert (pay()["Idempotent-Replayed"], len(upstream.tries)) == ("true", 1)
