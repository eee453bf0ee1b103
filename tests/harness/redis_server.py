"""A redis-server and a redis-sentinel on loopback, which keep no data on disk."""

import signal
import subprocess

from .lifetime import defer, spawn, temporary_directory
from .ports import accepts, reserve_port
from .tls import Authority, Certificate
from .waiting import PATIENCE, wait_until

MASTER = "main"


class Redis:
    """`options` go on the server's command line. Each start() begins with no data.

    With an `authority` it speaks only TLS, under a `certificate` that is for 127.0.0.1 unless
    given. `password` is the default user's, and also the one that it gives to a primary.
    """

    def __init__(
        self,
        *options: object,
        running: bool = True,
        authority: Authority | None = None,
        certificate: Certificate | None = None,
        password: str | None = None,
    ) -> None:
        self.port = reserve_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'rediss' if authority else 'redis'}://{self.address}/0"
        self.directory = temporary_directory()
        self.password = password
        self._options: list[object] = ["--bind", "127.0.0.1", "--port", self.port]
        self._client: list[object] = ["redis-cli", "-p", self.port]
        if authority:
            self._speak_tls(authority, certificate or authority.issue("127.0.0.1"))
        if password:
            self._options += ["--requirepass", password]
            self._client += ["--no-auth-warning", "-a", password]
        self._options += options
        if running:
            self.start()

    def _speak_tls(self, authority: Authority, own: Certificate) -> None:
        self._options += ["--port", 0, "--tls-port", self.port, "--tls-replication", "yes"]
        self._options += ["--tls-cert-file", own.cert_file, "--tls-key-file", own.key_file]
        self._options += ["--tls-ca-cert-file", authority.cert_file, "--tls-auth-clients", "no"]
        self._client += ["--tls", "--insecure", "--cert", own.cert_file, "--key", own.key_file]

    def _program(self) -> list[object]:
        # A replica stores what its primary sends, and the next start would load that.
        (self.directory / "dump.rdb").unlink(missing_ok=True)
        login = ["--masterauth", self.password] if self.password else []
        return ["redis-server", "--save", "", "--repl-diskless-sync-delay", 0, *login]

    def start(self) -> None:
        argv = [*self._program(), *self._options]
        self.process = spawn(argv, cwd=self.directory, stdout=subprocess.DEVNULL)
        defer(self.kill)  # a frozen server would not hear SIGTERM
        wait_until(lambda: accepts(self.port), f"{argv[0]} to listen")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def command(self, *words: object) -> str:
        """What redis-cli prints for that command."""
        argv = [str(word) for word in (*self._client, *words)]
        return subprocess.check_output(argv, text=True, timeout=PATIENCE).strip()

    def follow(self, primary: "Redis") -> "Redis":
        """Becomes its replica, and waits to have caught up."""
        self.command("REPLICAOF", "127.0.0.1", primary.port)
        wait_until(lambda: "master_link_status:up" in self.command("INFO"), "the replica's sync")
        return self


class Sentinel(Redis):
    """It takes the options of a Redis, and watches nothing until it is told to."""

    def _program(self) -> list[object]:
        config = self.directory / "sentinel.conf"
        if not config.exists():
            config.write_text("sentinel resolve-hostnames yes\nsentinel announce-hostnames yes\n")
        return ["redis-sentinel", config]

    def watch(self, primary: Redis, host: str = "127.0.0.1") -> "Sentinel":
        """It starts no failover by itself, however busy the host is, until hurry()."""
        periods = ["INFO-PERIOD", 500, "PUBLISH-PERIOD", 200, "TILT-TRIGGER", 600_000]
        # A clock that steps back tilts it all the same, and would stop failovers for 30 s.
        periods += ["TILT-PERIOD", 100]
        assert self.command("SENTINEL", "DEBUG", *periods) == "OK"
        assert self.command("SENTINEL", "MONITOR", MASTER, host, primary.port, 1) == "OK"
        self._set("down-after-milliseconds", 600_000)
        if primary.password:
            self._set("auth-pass", primary.password)
        return self

    def wait_for_replica(self) -> "Sentinel":
        def known() -> bool:
            return "master-link-status\nok" in self.command("SENTINEL", "REPLICAS", MASTER)

        wait_until(known, "the sentinel to know a replica")
        return self

    def hurry(self) -> None:
        """From now on, a primary that is silent for a second and a half is replaced."""
        self._set("failover-timeout", 3000)
        self._set("down-after-milliseconds", 1500)

    def fail_over(self) -> None:
        """Promotes a replica. A sentinel on a busy host may give up, and is then asked again."""

        def promoted() -> bool:
            facts = self.command("SENTINEL", "MASTER", MASTER)
            unchanged = "config-epoch\n0\n" in facts
            if unchanged and "failover_in_progress" not in facts:
                self.command("SENTINEL", "FAILOVER", MASTER)
            return not unchanged

        wait_until(promoted, "a failover")

    def _set(self, option: str, value: object) -> None:
        assert self.command("SENTINEL", "SET", MASTER, option, value) == "OK"
