"""Each allocation of a scrape and of a status fails in turn. ASan shows any leak."""

import contextlib

from faults.allocations import FailingAllocator
from harness import OK, Retryd, Upstream, connect


def test_a_report_is_well_formed_or_visibly_fails():
    allocator = FailingAllocator(spared="libevhtp")
    proxy = Retryd([Upstream(OK), Upstream(OK)], env=allocator.env)
    assert proxy.fetch().status == 200
    members = proxy.status().keys()
    for turn in allocator.turns():
        scraper, watcher = connect(proxy.admin_port), connect(proxy.admin_port)
        # Those two are accepted first, since libevhtp forgets one that it has no memory for.
        proxy.status()
        allocator.arm(turn)
        with scraper, watcher, contextlib.suppress(ConnectionError):
            scrape = scraper.fetch(target="/metrics")
            if scrape.status == 200 and scrape.complete:
                assert b"\nretryd_build_info{" in scrape.body and b"(null)" not in scrape.body
            status = watcher.fetch(target="/status")
            if status.status == 200 and status.complete:
                assert status.json().keys() == members
        allocator.disarm()
    assert proxy.metric("retryd_replica_healthy") == 2
