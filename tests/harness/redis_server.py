"""A redis-server on loopback that keeps nothing on disk."""

import signal
import subprocess

from .lifetime import defer, spawn, temporary_directory
from .ports import accepts, reserve_port
from .waiting import PATIENCE, wait_until


class Redis:
    """`options` go on the server's command line. Each start() begins with no data."""

    def __init__(self, *options: str, running: bool = True) -> None:
        self.port = reserve_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.directory = temporary_directory()
        self._options = options
        if running:
            self.start()

    def start(self) -> None:
        argv = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = spawn([*argv, *self._options], cwd=self.directory, stdout=subprocess.DEVNULL)
        defer(self.kill)  # a frozen server would not hear SIGTERM
        wait_until(lambda: accepts(self.port), "redis-server to listen")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def command(self, *words: object) -> str:
        """What redis-cli prints for that command."""
        argv = ["redis-cli", "-p", str(self.port), *map(str, words)]
        return subprocess.check_output(argv, text=True, timeout=PATIENCE).strip()
