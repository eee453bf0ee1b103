"""A short chaos run. tests/bench/chaos.py makes the long one."""

import pytest

from faults.chaos import Chaos
from faults.planted import BUGS
from harness import ROOT

REQUESTS = 10_000


def test_every_promise_holds_under_chaos():
    ledger = Chaos(seed=1, pause=0.2).run(REQUESTS)
    assert not ledger.violations
    assert ledger.counts["succeeded"] > REQUESTS / 2
    assert ledger.counts["retries and hedges"] > 0


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.summary)
def test_each_planted_bug_still_fits_the_source(bug):
    assert bug.planted_in(ROOT) != (ROOT / bug.file).read_text()
