"""How often `git clone`, `pip install` and `npm install` survive a flaky HTTPS server.

    scripts/bench tools [--runs 50] [--share 0.2] [TOOL ...]

The server fails that share of requests, in equal parts with a 503, a reset and a body cut halfway.
git clones one 300 kB file, and pip and npm install five such packages. The tools keep their own
retries, though npm's waits are cut to a hundredth.

Each run starts with an empty cache. Exits 1 if more than 2% of a tool's runs fail under exec.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time

from faults import mirror
from harness import scope, temporary_directory
from harness.command import clean_environment, complete, under_exec

# npm waits 10 s and then 60 s between its own tries. The number of tries is left as it is.
SHORT_WAITS = {"npm_config_fetch_retry_mintimeout": 100, "npm_config_fetch_retry_maxtimeout": 600}


def succeeds(download: mirror.Download, argv: list[str]) -> bool:
    with scope():
        directory = temporary_directory()
        env = clean_environment(**download.variables, **SHORT_WAITS)
        try:
            result = complete(argv, env=env, cwd=directory, timeout=60)
        except subprocess.TimeoutExpired:
            return False
        return result.returncode == 0 and download.is_complete(directory)


def count_successes(tool: str, wrapped: bool, runs: int, share: float) -> int:
    dice = random.Random(tool)
    with scope():
        server = mirror.Mirror(
            lambda _: dice.choice(mirror.FAULTS) if dice.random() < share else None
        )
        download = getattr(mirror, tool)(server)
        argv = under_exec(*download.argv) if wrapped else download.argv
        return sum(succeeds(download, argv) for _ in range(runs))


def median_ms(argv: list[str]) -> float:
    times = []
    with scope():
        env = clean_environment()
        for _ in range(51):
            start = time.perf_counter()
            subprocess.run(argv, env=env, check=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument("tools", nargs="*", default=["git", "pip", "npm"], metavar="TOOL")
    options = parser.parse_args()

    print(f"`retryd exec -- true` takes {median_ms(under_exec('true')):.0f} ms (median)\n")
    print("| Tool | Alone | Under `retryd exec` |\n|---|---|---|")
    met = True
    for tool in options.tools:
        alone, wrapped = (
            count_successes(tool, flag, options.runs, options.share) for flag in (False, True)
        )
        print(f"| {tool} | {alone} of {options.runs} | {wrapped} of {options.runs} |", flush=True)
        met &= wrapped >= 0.98 * options.runs
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
