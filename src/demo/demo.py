"""Sends the same traffic to a flaky service directly and through retryd, and compares them."""

import argparse
import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIG = Path(__file__).with_name("demo.yaml")
HOST = "127.0.0.1"
REQUESTS_PER_SECOND = 200
ROW = "  {:<34}{:>10}{:>18}{:>8}{:>17}"


@dataclass
class Ports:
    service: int
    proxy: int
    admin: int


async def get(port: int, target: str, host: str = HOST) -> tuple[int, bytes]:
    reader, writer = await asyncio.open_connection(HOST, port)
    with contextlib.closing(writer):
        writer.write(f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    if not head:
        raise ConnectionError(f"port {port} closed the connection without a response")
    return int(head.split()[1]), body


async def control(ports: Ports, command: str) -> bytes:
    return (await get(ports.service, f"/control/{command}"))[1]


async def send(ports: Ports, upstream: str | None, count: int, per_second: int) -> int:
    """Counts the successes. As with real users, a slow answer does not delay the next request."""

    async def succeeds(index: int) -> bool:
        await asyncio.sleep(index / per_second)
        if upstream is None:
            status, _ = await get(ports.service, "/")
        else:
            status, _ = await get(ports.proxy, f"http://{upstream}/", upstream)
        return status == 200

    return sum(await asyncio.gather(*map(succeeds, range(count))))


def hidden_share(count: int, successes: int, received: int) -> str:
    """The share of the service's failed answers that reached no client."""
    failures = received - successes
    return f"{max(0, 1 - (count - successes) / failures):.1%}" if failures else "-"


async def compare(ports: Ports, count: int, title: str, rows: dict[str, str | None]) -> None:
    print(
        f"\n{title}\n" + ROW.format("", "succeeded", "service received", "load", "failures hidden")
    )
    for label, upstream in rows.items():
        before = int(await control(ports, "count"))
        successes = await send(ports, upstream, count, REQUESTS_PER_SECOND)
        received = int(await control(ports, "count")) - before
        hidden = hidden_share(count, successes, received) if successes else "-"
        load = f"{received / count:.2f}x"
        print(ROW.format(label, f"{successes / count:.1%}", received, load, hidden))


async def show(ports: Ports, count: int) -> None:
    print(f"\nEach row sends {count} requests. Load is what the service received for each one.")
    flaky = {"direct": None, "retryd, with its defaults": "default"}
    await compare(ports, count, "The service fails one request in three", flaky)
    print("  While retries succeed, the budget keeps paying for them.")

    await control(ports, "down")
    down = {
        "direct": None,
        "5 retries, nothing to stop them": "unguarded",
        "retryd, with its budget alone": "budget-only",
        "retryd, with its defaults": "default",
    }
    await compare(ports, count, "The service is down and fails every request", down)
    print("  The budget stops the retries, and the breaker holds back first attempts too.")


async def keep_page_busy(ports: Ports) -> None:
    print("\nSending light traffic, with a short outage now and then. Ctrl-C stops the demo.")
    while True:
        for state, seconds in ("flaky", 45), ("down", 5):
            await control(ports, state)
            await send(ports, "default", 20 * seconds, 20)


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A free port that the system gives to nobody else, but that retryd can still listen on."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen]:
    # In a session of its own, so that Ctrl-C comes to us alone and we stop things in order.
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_listening(process: subprocess.Popen, port: int) -> bool:
    while process.poll() is None:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return True
        time.sleep(0.02)
    return False


@contextlib.contextmanager
def servers(build: Path) -> Iterator[Ports]:
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        service = enter(running(build / "retryd-flaky", stdout=subprocess.PIPE))
        assert service.stdout
        ports = Ports(
            int(service.stdout.readline()), enter(reserved_port()), enter(reserved_port())
        )
        addresses = {f"DEMO_{name.upper()}": f"{HOST}:{port}" for name, port in vars(ports).items()}
        log = enter(tempfile.TemporaryFile("w+"))
        proxy = enter(
            running(build / "retryd", "-c", CONFIG, env=os.environ | addresses, stderr=log)
        )
        if not all(wait_until_listening(proxy, port) for port in (ports.proxy, ports.admin)):
            log.seek(0)
            sys.exit(f"demo: retryd did not start:\n{log.read()}")
        yield ports


async def run(options: argparse.Namespace) -> None:
    task = asyncio.current_task()
    assert task
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)

    with servers(Path(os.environ["RETRYD_BUILD"])) as ports:
        print(f"Policies:    {CONFIG}\nStatus page: http://{HOST}:{ports.admin}/")
        await show(ports, options.requests)
        if options.stay:
            await keep_page_busy(ports)
        print("\nTo keep it running and watch the status page: scripts/demo --stay")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--stay", action="store_true", help="keep running until Ctrl-C")
    parser.add_argument("--requests", type=int, default=600, metavar="N", help="for each row")
    options = parser.parse_args()
    if options.requests < 1:
        parser.error("--requests must be at least 1")
    try:
        asyncio.run(run(options))
    except asyncio.CancelledError:
        print("\nStopped.")
    except OSError as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
