"""The allocations of exec and of ca fail in turn."""

from faults.allocations import FailingAllocator, armed_at_exit
from harness import program, temporary_directory
from harness.command import clean_environment, complete, under_exec
from harness.tls import Authority


@armed_at_exit
def test_exec_runs_its_command_with_all_that_it_needs_or_says_why_not():
    # Reading the profiles would take a thousand more turns, which tests of a reload have.
    allocator, authority = FailingAllocator(spared="libyaml"), Authority()
    trusted = authority.cert_file.read_text()
    inherited = {"https_proxy": "http://a:b@127.0.0.1:1", "no_proxy": "a.test"}
    env = clean_environment(**allocator.variables, **authority.environment, **inherited)
    # The command itself must not meet the failure.
    script = 'echo "$https_proxy $no_proxy"; cat "$SSL_CERT_FILE"'
    command = under_exec("env", "-u", "LD_PRELOAD", "sh", "-c", script)
    for turn in allocator.turns(step=13):  # each start reads the system's trust store
        allocator.arm(turn)
        result = complete(command, env=env)
        failed = allocator.disarm()
        if result.returncode == 0:
            proxy, exempt = result.stdout.split()[:2]
            assert proxy != inherited["https_proxy"] and "a.test" in exempt
            assert trusted in result.stdout and result.stdout.count("BEGIN CERTIFICATE") > 1
        else:
            assert failed and result.returncode > 0 and result.stderr and not result.stdout


@armed_at_exit
def test_ca_writes_both_files_or_neither():
    allocator = FailingAllocator()
    for turn in allocator.turns():
        directory = temporary_directory()
        allocator.arm(turn)
        result = complete(
            [program(), "ca", directory, "a.test"], env=clean_environment(**allocator.variables)
        )
        failed = allocator.disarm()
        assert result.returncode == 0 or (failed and result.returncode > 0 and result.stderr)
        assert len(list(directory.iterdir())) == (2 if result.returncode == 0 else 0)
