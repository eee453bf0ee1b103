"""Instructions for each small request, with tracing off and on: instructions.py [--baseline FILE]

callgrind counts all of retryd's threads, and none of the kernel. Two runs that differ only in how
many requests they serve are subtracted, which leaves out the start and the exit. With the program
of an earlier build as a baseline, it exits 1 if a request with tracing off has grown by over 2%.
"""

import argparse
import re
import sys
from pathlib import Path

from harness import Retryd, program, request, scope, temporary_directory, wait_until
from harness.collector import Collector
from rig import Origin

CONNECTIONS = 16
FEW_ROUNDS = 50
FIELDS = {"User-Agent": "python-requests/2.28.1", "Accept": "*/*", "Accept-Encoding": "gzip"}
MOST_GROWTH = 0.02


def await_export(proxy: Retryd, collector: Collector) -> None:
    """The queue is worked off in order, so one last sampled request shows when it is empty."""
    mark = "f" * 32
    proxy.fetch(headers={"traceparent": f"00-{mark}-{mark[:16]}-01"})
    exports = collector.requests
    wait_until(lambda: exports and mark.encode() in exports[-1].body, "the last span", 300)


def total(binary: Path, sample: str | None, rounds: int) -> int:
    output, collector = temporary_directory() / "callgrind.out", Collector()
    launcher = ["valgrind", "--tool=callgrind", "--quiet", f"--callgrind-out-file={output}"]
    tracing = {"otlp": collector.url, "sample": sample} if sample else None
    proxy = Retryd(
        f"http://127.0.0.1:{Origin().port}", binary=binary, launcher=launcher, running=False
    )
    proxy.configure(defaults=None, process={"workers": 1}, admin=None, tracing=tracing)
    proxy.start()
    clients = [proxy.connect() for _ in range(CONNECTIONS)]
    for _ in range(rounds):
        for client in clients:
            client.send(request(headers=FIELDS))
        assert all(client.read_response().status == 200 for client in clients)
    if sample:
        await_export(proxy, collector)
    proxy.stop()
    assert "spans dropped" not in proxy.log, proxy.log
    return int(re.findall(r"^totals: (\d+)", output.read_text(), re.MULTILINE)[0])


def each(binary: Path, sample: str | None, rounds: int) -> float:
    with scope():
        few, many = (total(binary, sample, count) for count in (FEW_ROUNDS, FEW_ROUNDS + rounds))
    return (many - few) / (rounds * CONNECTIONS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, metavar="FILE")
    baseline = parser.parse_args().baseline
    off = each(program(), None, 1000)
    print(f"tracing off: {off:,.0f}", flush=True)
    for sample, rounds in (("0%", 1000), ("1%", 3000), ("100%", 200)):
        cost = each(program(), sample, rounds)
        print(f"sample {sample}: {cost:,.0f}, {cost / off - 1:+.1%}", flush=True)
    if not baseline:
        return 0
    before = each(baseline, None, 1000)
    print(f"baseline: {before:,.0f}; tracing off is {off / before - 1:+.1%}")
    return int(off / before - 1 > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
