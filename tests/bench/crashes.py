"""Kills a loaded daemon with SIGKILL 200 times, and exits 1 if it sees a promise broken.

With --planted, short runs of daemons with a bug each, which exit 1 if a bug goes unseen.
"""

import argparse
import sys
import time
from pathlib import Path

from faults.chaos.planted import Workshop
from faults.crashes.planted import BUGS
from faults.crashes.records import Breach, Records
from faults.crashes.run import Crashes
from faults.crashes.syncs import accepted_before_sync, sent_before_sync
from harness import scope

PATIENCE = 10.0  # a planted bug's lost deliveries need not be waited for any longer


def check_syncs(records: Records, binary: Path | None = None) -> Records:
    for mark in accepted_before_sync(binary):
        records.violate(Breach.EARLY_ACCEPT, mark.decode())
    for mark in sent_before_sync(binary):
        records.violate(Breach.EARLY_SEND, mark.decode())
    return records


def check_daemon(seed: int, kills: int) -> bool:
    started = time.monotonic()
    records = check_syncs(Crashes(seed).run(kills))
    print(f"From seed {seed}, in {time.monotonic() - started:.0f} s\n")
    for event, count in sorted(records.counts.items()):
        print(f"{count:>10,}  {event}")
    print()
    for breach in Breach:
        evidence = records.violations.get(breach, [])
        print(f"{len(evidence):>10,}  times {breach.value}", *evidence[:3], sep="; ")
    return not records.violations


def check_checker(seed: int, kills: int) -> bool:
    workshop = Workshop()
    missed = 0
    for bug in BUGS:
        binary = workshop.build_with(bug)
        with scope():
            if bug.causes in (Breach.EARLY_ACCEPT, Breach.EARLY_SEND):
                records = check_syncs(Records(), binary)
            else:
                records = Crashes(seed, binary).run(kills, PATIENCE)
        evidence = records.violations.get(Breach(bug.causes))
        missed += not evidence
        verdict = f"seen {len(evidence):,} times, last: {evidence[-1]}" if evidence else "MISSED"
        print(f"{bug.summary}\n    {bug.causes.value}: {verdict}", flush=True)
    return missed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", action="store_true", help="test the checks themselves")
    parser.add_argument("--kills", type=int, help="200, or 20 for each planted bug")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    check, kills = (check_checker, 20) if options.planted else (check_daemon, 200)
    with scope():
        return 0 if check(options.seed, options.kills or kills) else 1


if __name__ == "__main__":
    sys.exit(main())
