"""Each SDK alone and behind retryd, in three kinds of trouble, for the table in docs/clients.md.

An SDK keeps its default retries, and retryd has only `profile` set, and for AWS `preserve_host`.
Load is attempts for each success. A tie in the outage can go either way by a call.
"""

import argparse
import random
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import Connection, Message, Retryd, Upstream, reset, scope, then
from harness.upstream import Step

from .clients import listener, node
from .services import service

PROFILES = ["openai", "anthropic", "stripe", "aws", "github", "git"]
TROUBLES = ["20% failures", "Rate limit", "Outage"]
CALLS, CALLS_A_SECOND = 200, 10
OUTAGE_SECONDS = (5, 10)


class Troubled:
    """A step that answers as the service does in one kind of trouble."""

    def __init__(self, profile: str, trouble: str) -> None:
        self._service = service(profile)
        self._choose = [self._flaky, self._limited, self._down][TROUBLES.index(trouble)]
        self._lock = threading.Lock()
        self._random = random.Random(1)
        self._deck: list[Step] = []
        # Half of what is asked for. Git makes two requests for each call.
        self._quota = CALLS_A_SECOND if profile == "git" else CALLS_A_SECOND / 2
        self._tokens, self._filled = self._quota, 0.0
        self._start = 0.0

    def __call__(self, connection: Connection, request: Message) -> None:
        with self._lock:
            self._start = self._start or time.monotonic()
            step = self._choose(time.monotonic() - self._start)
        then(step)(connection, request)

    def _flaky(self, _: float) -> Step:
        """Dealt from a deck, so that chance moves the share too little to decide a comparison."""
        if not self._deck:
            self._deck += [self._service.well] * 24
            self._deck += [self._service.failing] * 4
            self._deck += [reset] * 2
            self._random.shuffle(self._deck)
        return self._deck.pop()

    def _limited(self, now: float) -> Step:
        self._tokens = min(self._quota, self._tokens + (now - self._filled) * self._quota)
        self._filled = now
        if self._tokens < 1:
            return self._service.limiting
        self._tokens -= 1
        return self._service.well

    def _down(self, now: float) -> Step:
        start, end = OUTAGE_SECONDS
        return self._service.failing if start <= now < end else self._service.well


@dataclass
class Score:
    success: float
    load: float  # attempts that the service saw, for each call that succeeded
    seconds: float  # the mean for a call


def measure(profile: str, upstream: Upstream, url: str) -> Score:
    outcomes = node(profile, url, CALLS, CALLS_A_SECOND)
    successes = sum("text" in each for each in outcomes)
    seconds = statistics.mean(each["seconds"] for each in outcomes)
    return Score(successes / CALLS, len(upstream.requests) / max(successes, 1), seconds)


def start_retryd(profile: str, upstream: Upstream) -> Retryd:
    """With the shipped delays, not the harness's quick ones."""
    app = {"profile": profile, "preserve_host": profile == "aws"}
    return Retryd(upstream, app=app, backoff=None, timeouts=None)


def compare(profile: str) -> bool:
    """Prints the SDK's rows, and returns whether retryd met its target in all of them."""
    with scope():
        runs = []
        for trouble in TROUBLES:
            direct, proxied = (Upstream(Troubled(profile, trouble)) for _ in range(2))
            runs += [(direct, direct.url), (proxied, listener(start_retryd(profile, proxied)))]
        # Git starts three processes for each call, and six such runs would swamp a small machine.
        with ThreadPoolExecutor(3 if profile == "git" else len(runs)) as pool:
            scores = list(pool.map(lambda run: measure(profile, *run), runs))
    all_met = True
    for trouble, alone, behind in zip(TROUBLES, scores[::2], scores[1::2]):
        met = behind.success >= alone.success and behind.load <= alone.load * 1.05
        all_met &= met
        print(
            f"| {profile} | {trouble} | {alone.success:.1%} | {behind.success:.1%}"
            f" | {alone.load:.2f} | {behind.load:.2f} | {alone.seconds:.1f} | {behind.seconds:.1f}"
            f" |{'' if met else ' missed'}",
            flush=True,
        )
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-sdks compare", description=__doc__)
    parser.add_argument("profiles", nargs="*", metavar="PROFILE", help=", ".join(PROFILES))
    profiles = parser.parse_args().profiles or PROFILES
    if not set(profiles) <= set(PROFILES):
        parser.error(f"choose from {', '.join(PROFILES)}")
    print(
        "| SDK | Trouble | Success alone | with retryd | Load alone | with retryd"
        " | Seconds alone | with retryd |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    return 0 if all([compare(profile) for profile in profiles]) else 1


if __name__ == "__main__":
    sys.exit(main())
