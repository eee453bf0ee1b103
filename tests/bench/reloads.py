"""Under wrk, 100 reloads and 10 restarts behind an activated socket must lose no request."""

import re
import signal
import subprocess
import sys
from collections.abc import Callable

from harness import Retryd, reserve_port, scope, spawn, wait_until
from harness.activation import activated
from rig import Origin

RELOADS, RESTARTS = 100, 10
REQUESTS_BETWEEN = 200


def loses_nothing(
    title: str, proxy: Retryd, port: int, close: bool, times: int, change: Callable[[], object]
) -> bool:
    argv = ["wrk", "-t1", "-c32", "-d5m", "--timeout", "30s", f"http://127.0.0.1:{port}/"]
    load = spawn(argv + ["-H", "Connection: close"] * close, stdout=subprocess.PIPE, text=True)
    for _ in range(times):
        goal = proxy.metric("retryd_requests_total") + REQUESTS_BETWEEN
        wait_until(lambda: proxy.metric("retryd_requests_total") >= goal, "traffic")
        change()
    load.send_signal(signal.SIGINT)
    report = load.communicate()[0]
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    trouble = "".join(re.findall(r"(?:Socket errors|Non-2xx.*):(.*)", report))
    lost = sum(map(int, re.findall(r"\d+", trouble)))
    clients = "a connection for each request" if close else "kept connections"
    print(f"{times} {title}, {clients}: {requests:,} requests, {lost} lost")
    return lost == 0


def reloads(url: str, close: bool) -> bool:
    proxy = Retryd(url, process={"workers": 2})

    def reload() -> None:
        assert proxy.reload(), proxy.log

    return loses_nothing("reloads", proxy, proxy.port, close, RELOADS, reload)


def restarts(url: str) -> bool:
    port = reserve_port()
    launcher, options = activated("web", port)
    listeners = [{"address": "systemd:web", "upstream": "app"}]
    proxy = Retryd(url, listeners=listeners, launcher=launcher, running=False)
    proxy.start(**options)

    def restart() -> None:
        proxy.stop()
        proxy.start(**options)

    return loses_nothing("restarts", proxy, port, True, RESTARTS, restart)


def main() -> int:
    with scope():
        url = f"http://127.0.0.1:{Origin().port}"
        return 0 if all([reloads(url, close=False), reloads(url, close=True), restarts(url)]) else 1


if __name__ == "__main__":
    sys.exit(main())
