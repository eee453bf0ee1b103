"""A short crash run, and what must wait for a sync. tests/bench/crashes.py makes the long run."""

import errno
import select

import pytest
from faults.crashes.planted import BUGS
from faults.crashes.records import Records
from faults.crashes.run import Crashes
from faults.crashes.syncs import WatchedDisk, accepted_before_sync, sent_before_sync
from harness import defer, request, wait_until
from harness.store import ASYNC, Receiver, with_outbox


def test_every_promise_holds_through_crashes():
    records = Crashes(seed=1).run(kills=10)
    assert not records.violations
    assert records.counts["delivered"] >= records.counts["accepted"] >= 10


def test_no_202_is_sent_before_its_sync():
    assert accepted_before_sync() == []


def test_no_enforced_request_is_sent_before_its_key_is_synced():
    assert sent_before_sync() == []


def test_a_sync_that_hangs_holds_up_its_202_and_no_live_request():
    disk, receiver = WatchedDisk(), Receiver()
    proxy = with_outbox(receiver, {"mode": "on-request"}, env=disk.env)
    defer(disk.ready.set)
    disk.ready.clear()
    client = proxy.connect().send(request("POST", "/hook", ASYNC, b"event"))
    wait_until(lambda: disk.begun > disk.last_ended, "a sync")
    assert [proxy.fetch().status for _ in range(20)] == [200] * 20
    assert not select.select([client.socket], [], [], 0)[0]
    disk.ready.set()
    assert client.read_response().status == 202


def test_a_request_whose_sync_fails_is_refused_and_not_sent():
    disk, receiver = WatchedDisk(), Receiver()
    proxy = with_outbox(receiver, env=disk.env)
    disk.error = errno.EIO
    assert proxy.fetch("POST", "/hook", body=b"refused").status == 503
    disk.error = 0
    proxy.wait_for_state("delivered", delivery := proxy.submit())
    proxy.restart()
    assert list(proxy.listed()) == [delivery]
    assert [each.body for each in receiver.tries] == [b"event"]


@pytest.mark.parametrize(
    "tries, broken",
    [("0- 0+ 0+ 1+", False), ("0+ 1+ 0+", True), ("0- 1+", True), ("0+ 2+", True), ("0 0+", True)],
)
def test_the_checker_knows_a_broken_order(tries, broken):
    """A place is taken (+), failed (-) or still in progress."""
    records = Records()
    for place, *outcome in tries.split():
        records.turn_began("a", int(place))
        if outcome:
            records.turn_ended("a", int(place), outcome == ["+"])
    assert bool(records.violations) == broken


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.summary)
def test_each_planted_bug_still_fits_the_source(bug):
    assert bug.wrong in bug.source()
