"""A long chaos run, which exits 1 if it sees a promise broken.

With --planted, short runs of daemons with a bug each, which exit 1 if a bug goes unseen.
"""

import argparse
import sys
import time

from faults.chaos.ledger import Breach, Ledger
from faults.chaos.planted import BUGS, Bug, Workshop
from faults.chaos.run import Chaos
from harness import scope

PLANTED_PATIENCE = 5.0  # seconds; a false alarm would do no harm here


def print_services(ledger: Ledger) -> None:
    rows = sorted({row for tally in ledger.services.values() for row in tally})
    print(*(f"{service.name:>11}" for service in ledger.services))
    for row in rows:
        print(*(f"{tally[row]:>11,}" for tally in ledger.services.values()), "", row)
    allowances = (f"{ledger.allowance(service):>11,.0f}" for service in ledger.services)
    print(*allowances, "", "retries and hedges allowed\n")


def check_daemon(seed: int, requests: int) -> bool:
    started = time.monotonic()
    ledger = Chaos(seed).run(requests)
    print(f"{requests:,} requests from seed {seed}, in {time.monotonic() - started:.0f} s")
    print(f"The clients and the servers took {time.process_time():.0f} s of CPU\n")
    for event, count in sorted(ledger.counts.items(), key=lambda item: item[0].lower()):
        print(f"{count:>11,}  {event}")
    print()
    print_services(ledger)
    for breach in Breach:
        evidence = ledger.breaches.get(breach, [])
        print(f"{len(evidence):>11,}  times {breach.value}", *evidence[:3], sep="\n" + " " * 17)
    return not ledger.breaches


def is_caught(bug: Bug, workshop: Workshop, seed: int, requests: int) -> bool:
    started = time.monotonic()
    with scope():
        chaos = Chaos(seed, workshop.build_with(bug), PLANTED_PATIENCE, until=bug.causes)
        evidence = chaos.run(bug.requests or requests).breaches.get(bug.causes, ["MISSED"])
    print(f"{bug.summary} ({chaos.ledger.counts['requests']:,} requests,", end=" ")
    print(f"{time.monotonic() - started:.0f} s)\n    {bug.causes.value}: {evidence[0]}", flush=True)
    return bug.causes in chaos.ledger.breaches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--planted",
        nargs="?",
        const="",
        metavar="WORDS",
        help="each bug, or those with these words",
    )
    parser.add_argument("--requests", type=int, help="a million, or up to 60,000 for a planted bug")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with scope():
        if options.planted is None:
            return 0 if check_daemon(options.seed, options.requests or 1_000_000) else 1
        bugs = [bug for bug in BUGS if options.planted in bug.summary]
        if not bugs:
            parser.error(f"no planted bug has the words {options.planted!r}")
        workshop = Workshop()
        caught = [
            is_caught(bug, workshop, options.seed, options.requests or 60_000) for bug in bugs
        ]
        return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
