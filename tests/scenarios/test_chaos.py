"""A short chaos run. tests/bench/chaos.py makes the long one."""

from faults.chaos import Chaos

REQUESTS = 10_000


def test_every_promise_holds_under_chaos():
    ledger = Chaos(seed=1, pause=0.2).run(REQUESTS)
    assert not ledger.violations
    assert ledger.counts["succeeded"] > REQUESTS / 2
    assert ledger.counts["retries and hedges"] > 0
