"""`retryd exec` stands in for its command: streams, signals, job control and the exit status."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUSY, OK, PATIENCE, Upstream, defer, spawn, temporary_directory, wait_until
from harness.command import clean_environment, complete, output, under_exec

# Prints its process id, and then the number of each signal that it takes.
LISTENER = """
import os, signal
names = "HUP INT QUIT ABRT TERM USR1 USR2 ALRM PIPE WINCH RTMIN RTMAX".split()
wanted = [getattr(signal, "SIG" + name) for name in names]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
{setup}
print(os.getpid(), flush=True)
while True:
    number = signal.sigwaitinfo(wanted).si_signo
    print(number, flush=True)
    if number == signal.SIGRTMAX:
        break
"""


class Job:
    """LISTENER under exec, in a process group of its own as a shell would start it."""

    def __init__(self, setup: str = "") -> None:
        self.env = clean_environment()
        argv = under_exec(sys.executable, "-c", LISTENER.format(setup=setup))
        self.process = spawn(argv, env=self.env, stdout=subprocess.PIPE, process_group=0)
        self.pid = self.process.pid
        self.command_pid = self.next()

    def next(self) -> int:
        assert self.process.stdout
        return int(self.process.stdout.readline())

    def rest(self) -> list[int]:
        """Ends it with the highest signal, which is delivered after any other that is pending."""
        assert self.process.stdout
        os.kill(self.pid, signal.SIGRTMAX)
        numbers = [int(line) for line in self.process.stdout]
        assert (numbers.pop(), self.process.wait()) == (signal.SIGRTMAX, 0)
        return numbers


def state(pid: int) -> str:
    """As ps shows it, and Z for one that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Terminal:
    """An interactive bash."""

    def __init__(self) -> None:
        self._fd, far = pty.openpty()
        # A suite that runs in the background has SIGINT ignored, and bash would pass that on.
        argv = ["env", "--default-signal", "setsid", "--ctty"]
        argv += ["bash", "--norc", "--noediting", "-i"]
        shell = spawn(argv, stdin=far, stdout=far, stderr=far, env=clean_environment(PS1="ready> "))
        defer(shell.wait, PATIENCE)
        defer(os.close, self._fd)
        os.close(far)
        self._unread = ""
        self.type("", "ready> ")

    def type(self, keys: str, expected: str) -> str:
        """Returns what appears before the expected text."""
        os.write(self._fd, keys.encode())
        while expected not in self._unread:
            assert select.select([self._fd], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._fd, 4096).decode()
        before, _, self._unread = self._unread.partition(expected)
        return before


def test_the_streams_and_the_exit_status_are_the_commands():
    result = complete(under_exec("sh", "-c", "cat; echo oops >&2; exit 42"), input="x" * 200_000)
    assert (result.returncode, result.stdout, result.stderr) == (42, "x" * 200_000, "oops\n")


@pytest.mark.parametrize("name", ["TERM", "INT", "KILL", "SEGV", "PIPE"])
def test_it_ends_by_the_signal_that_ended_the_command(name):
    script = f"ulimit -c 0; kill -{name} $$"
    env = clean_environment()
    result = complete(under_exec("env", "--default-signal", "sh", "-c", script), env=env)
    assert (result.returncode, result.stderr) == (-signal.Signals["SIG" + name], "")
    assert os.listdir(env["TMPDIR"]) == []


def test_a_command_that_cannot_run_is_127_or_126():
    plain = temporary_directory() / "plain"
    plain.write_text("exit 7\n")
    results = [complete(under_exec(name)) for name in ("no-such-command", plain, plain.parent)]
    assert [result.returncode for result in results] == [127, 126, 126]
    assert "no-such-command" in results[0].stderr
    plain.chmod(0o700)
    assert complete(under_exec(plain)).returncode == 7


@pytest.mark.parametrize(
    "probe",
    [
        ["grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        ["ls", "/proc/self/fd"],
    ],
)
@pytest.mark.parametrize(
    "launch",
    [
        'exec "$@"',
        "umask 027; ulimit -Sn 333; exec env --ignore-signal=HUP,INT,PIPE,CHLD"
        ' --block-signal=USR1 "$@" 7</dev/null <&- 2>&-',
    ],
)
def test_the_command_starts_as_it_would_by_itself(launch, probe):
    flags = ["--admin", f"unix:{temporary_directory()}/admin"]
    alone = complete(["sh", "-c", launch, "sh", *probe])
    assert output(complete(["sh", "-c", launch, "sh", *under_exec(*probe, flags=flags)])) == output(
        alone
    )


def test_a_pipe_closes_when_the_command_closes_it():
    reader, writer = os.pipe()
    argv = under_exec("bash", "-c", f"exec >&- {writer}>&-; read")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [writer]}
    process = spawn(argv, env=clean_environment(), **pipes)
    os.close(writer)
    with open(reader) as extra:
        assert (process.stdout.read(), extra.read(), process.poll()) == (b"", "", None)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("setup", ["", "os.setpgid(0, 0)"])
def test_each_signal_arrives_once(send, setup):
    job = Job(setup)
    for name in "HUP INT QUIT ABRT TERM USR1 USR2 ALRM PIPE WINCH RTMIN".split():
        send(job.pid, signal.Signals["SIG" + name])
        assert job.next() == signal.Signals["SIG" + name]
    assert job.rest() == []


def test_signals_to_the_group_and_to_retryd_are_told_apart():
    job = Job()
    for send in (os.killpg, os.kill, os.kill, os.killpg, os.killpg, os.kill):
        send(job.pid, signal.SIGRTMIN)  # these queue, so none is merged with the next
        assert job.next() == signal.SIGRTMIN
    assert job.rest() == []


def test_no_helper_goes_by_the_name_that_pkill_would_match():
    job = Job()
    helpers = [Path(f"/proc/{pid}") for pid in children(job.pid) if pid != job.command_pid]
    os.kill(job.pid, signal.SIGUSR1)
    job.next()
    names = [(h / "comm").read_text() + (h / "cmdline").read_text().split("\0")[0] for h in helpers]
    assert names and not any("retryd" in name for name in names)
    assert job.rest() == []


@pytest.mark.parametrize("resume", [os.kill, os.killpg])
@pytest.mark.parametrize(
    "send, stop",
    [(os.kill, signal.SIGTSTP), (os.killpg, signal.SIGTTIN), (os.killpg, signal.SIGSTOP)],
)
def test_it_stops_and_continues_with_the_command(send, stop, resume):
    job = Job()
    for _ in range(2):
        send(job.pid, stop)
        assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == stop
        wait_until(lambda: state(job.command_pid) == "T", "the command stopped")
        resume(job.pid, signal.SIGCONT)
        os.kill(job.pid, signal.SIGRTMIN)
        assert job.next() == signal.SIGRTMIN
    assert job.rest() == []


def test_a_command_that_is_paused_by_itself_does_not_leave_retryd_stopped():
    job = Job()
    os.kill(job.command_pid, signal.SIGSTOP)
    wait_until(lambda: state(job.command_pid) == "T", "the command stopped")
    os.kill(job.command_pid, signal.SIGCONT)
    assert job.rest() == []


def test_at_a_terminal_it_reads_suspends_and_is_interrupted():
    terminal = Terminal()
    command = shlex.join(under_exec("sed", "-u", "s/^/got /"))
    terminal.type(f"{command} | cat\none\n", "got one")
    assert "Stopped" in terminal.type("\x1a", "ready> ")
    terminal.type("fg\ntwo\n", "got two")
    terminal.type("\x03", "ready> ")
    terminal.type("echo status $?\n", "status 130")


def test_a_shell_that_suspends_itself_gives_the_terminal_back_and_gets_it_again():
    terminal = Terminal()
    shell = shlex.join(under_exec("bash", "--norc", "--noediting", "-i"))
    terminal.type(f"PS1=in'ner> ' {shell}\n", "inner> ")
    for _ in range(2):
        assert "Stopped" in terminal.type("suspend\n", "ready> ")
        terminal.type("fg\n", "inner> ")
        terminal.type("echo $((6 * 7))\n", "42\r\ninner> ")
    terminal.type("exit 3\n", "ready> ")
    terminal.type("echo status $?\n", "status 3")


def test_a_command_that_stops_itself_at_a_terminal_stops_the_job():
    terminal = Terminal()
    command = shlex.join(under_exec("sh", "-c", "kill -STOP $$; echo $((6 * 7))"))
    assert "Stopped" in terminal.type(f"{command}\n", "ready> ")
    terminal.type("fg\n", "42\r\nready> ")


def test_an_interrupt_from_the_terminal_arrives_once():
    script = temporary_directory() / "listener.py"
    script.write_text(LISTENER.format(setup='print("retryd is", os.getppid(), "and up")'))
    terminal = Terminal()
    pid = terminal.type(shlex.join(under_exec(sys.executable, script)) + "\n", " and up\r\n")
    terminal.type("", "\r\n")
    terminal.type("\x03", "2\r\n")
    os.kill(int(pid.split()[-1]), signal.SIGRTMAX)
    assert terminal.type("", "ready> ").replace("^C", "").split() == [str(signal.SIGRTMAX.value)]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_even_sigkill_leaves_no_file_and_no_process(send):
    job = Job()
    family = children(job.pid)
    assert job.command_pid in family and os.listdir(job.env["TMPDIR"])
    send(job.pid, signal.SIGKILL)
    wait_until(lambda: all(state(pid) == "Z" for pid in family), "every process gone")
    assert os.listdir(job.env["TMPDIR"]) == []


def test_the_proxy_serves_a_command_that_is_cleaning_up_after_sigterm():
    upstream = Upstream(BUSY, OK)
    script = f"trap 'exec curl -qfsS {upstream.url}' TERM; echo up; read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(under_exec("sh", "-c", script), env=clean_environment(), **pipes)
    process.stdout.readline()
    process.terminate()
    assert (process.stdout.read(), process.wait()) == (b"ok", 0)
