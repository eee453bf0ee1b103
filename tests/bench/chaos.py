"""A long chaos run, which exits 1 if it sees a promise broken.

With --planted, short runs of daemons with a bug each, which exit 1 if a bug goes unseen.
"""

import argparse
import sys
import time

from faults.chaos import Chaos
from faults.ledger import PROMISES
from faults.planted import BUGS, SourceCopy
from harness import scope

PAUSE = 1.0


def check_daemon(seed: int, requests: int) -> bool:
    started = time.monotonic()
    ledger = Chaos(seed, PAUSE).run(requests)
    print(f"{requests:,} requests from seed {seed}, in {time.monotonic() - started:.0f} s\n")
    for event, count in sorted(ledger.counts.items(), key=lambda item: item[0].lower()):
        print(f"{count:>10,}  {event}")
    print()
    for promise in PROMISES:
        evidence = ledger.violations.get(promise, [])
        print(f"{len(evidence):>10,}  times {promise}", *evidence[:3], sep="; ")
    return not ledger.violations


def check_checker(seed: int, requests: int) -> bool:
    source = SourceCopy()
    missed = 0
    for bug in BUGS:
        with scope():
            ledger = Chaos(seed, PAUSE, source.build_with(bug)).run(requests)
        evidence = ledger.violations.get(bug.breaks)
        missed += not evidence
        verdict = f"seen {len(evidence):,} times, last: {evidence[-1]}" if evidence else "MISSED"
        print(f"{bug.summary}\n    {bug.breaks}: {verdict}", flush=True)
    return missed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", action="store_true", help="test the checks themselves")
    parser.add_argument("--requests", type=int, help="a million, or 30,000 for each planted bug")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    check, requests = (check_checker, 30_000) if options.planted else (check_daemon, 1_000_000)
    with scope():
        return 0 if check(options.seed, options.requests or requests) else 1


if __name__ == "__main__":
    sys.exit(main())
