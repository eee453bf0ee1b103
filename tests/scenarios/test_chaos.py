"""A short chaos run. tests/bench/chaos.py makes the long one, and those with planted bugs."""

import pytest

from faults.chaos.ledger import Breach
from faults.chaos.planted import BUGS
from faults.chaos.run import Chaos

REQUESTS = 10_000


def test_every_promise_holds_under_chaos():
    ledger = Chaos(seed=1).run(REQUESTS)
    assert not ledger.breaches
    assert ledger.counts["succeeded"] > REQUESTS / 2
    for event in (
        "answered by a fallback",
        "marked in doubt",
        "requests sent into a hold",
        "results replayed",
    ):
        assert ledger.counts[event] > 0, event


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.summary)
def test_each_planted_bug_still_fits_the_source(bug):
    assert bug.wrong in bug.source()


def test_each_check_has_a_planted_bug():
    assert {bug.causes for bug in BUGS} == set(Breach)
