"""The control socket itself: its file, how a command finds it, and its limits."""

import contextlib
import json
import os
import socket

import pytest
from faults.allocations import FailingAllocator
from harness import OK, Retryd, Upstream, connect, defer, run, spawn, program
from harness import temporary_directory, wait_until
from harness.control import Controlled

TAIL = b'{"command": "tail"}\n'


def ask(proxy, request):
    """The lines of an answer that ends."""
    with connect(proxy.socket) as client:
        with contextlib.suppress(ConnectionError):
            client.send(request).half_close()
        return [json.loads(line) for line in client.read_to_end().split(b"\n") if line]


def follow(proxy):
    """Returns the connection and its first line."""
    client, line = connect(proxy.socket).send(TAIL), b""
    while not line.endswith(b"\n"):
        byte = client.read(1)
        assert byte, line
        line += byte
    return client, json.loads(line)


def test_the_socket_is_private_whatever_the_umask_and_needs_no_admin_address():
    proxy = Controlled(Upstream(OK), admin={"address": None}, running=False)
    proxy.start(umask=0)
    assert proxy.socket.stat().st_mode & 0o777 == 0o600
    proxy.tell("fault", "app")
    assert proxy.fetch().status == 503
    proxy.stop()
    assert not proxy.socket.exists()


def test_a_stale_socket_is_replaced_but_not_a_live_one_or_another_file():
    proxy = Controlled(Upstream(OK))
    proxy.kill()
    proxy.start()
    for path in (proxy.socket, proxy.config_path):
        rival = Retryd(admin={"control": f"unix:{path}"}, running=False)
        rival.start(wait=False)
        assert rival.wait_for_exit() == 1 and "admin.control" in rival.log
    proxy.tell("breaker", "app", "open")
    assert proxy.reload()


def test_the_socket_follows_a_reload_and_orders_outlast_it():
    proxy = Controlled(Upstream(OK))
    proxy.tell("breaker", "app", "open")
    old, proxy.socket = proxy.socket, temporary_directory() / "made/moved"
    assert proxy.reload(admin={"control": f"unix:{proxy.socket}"})
    assert not old.exists()
    proxy.tell("fault", "app", "off")

    proxy.socket.unlink()
    assert proxy.reload()
    proxy.tell("fault", "app", "off")

    assert proxy.reload(admin={"control": None})
    assert not proxy.socket.exists() and proxy.fetch().status == 503


def test_a_failed_reload_leaves_the_socket_where_it_was():
    proxy = Controlled(Upstream(OK))
    assert not proxy.reload(admin={"control": f"unix:{proxy.directory}/absent/too/control"})
    taken = {"address": Upstream(OK).authority, "control": f"unix:{proxy.directory}/new"}
    assert not proxy.reload(admin=taken)
    assert not (proxy.directory / "new").exists()
    proxy.tell("breaker", "app", "open")


def test_a_file_names_the_socket_without_the_daemons_secrets():
    headers = {"Authorization": "${DAEMONS_OWN_TOKEN}"}
    proxy = Controlled(Upstream(OK), app={"headers": headers}, env={"DAEMONS_OWN_TOKEN": "t"})
    assert run("breaker", "app", "open", "-c", proxy.config_path).returncode == 0
    assert run("fault", "app", "off", "--control", proxy.socket).returncode == 0
    assert proxy.fetch().status == 503


@pytest.mark.parametrize(
    "text, status, hint",
    [
        ("log: {}", 2, "admin.control is not set"),
        ("admin: {control: 'unix:${NO_SUCH_NAME}'}", 2, "1:18: admin.control: the environment"),
        ("admin: {control: control}", 2, "unix:PATH"),
        ("admin: {control: 'unix:${PLACE}/absent'}", 1, "is retryd running"),
    ],
)
def test_a_socket_that_cannot_be_found_is_explained(text, status, hint):
    path = temporary_directory() / "retryd.yaml"
    path.write_text(text)
    result = run("tail", "-c", path, env={**os.environ, "PLACE": str(path.parent)})
    assert result.returncode == status and hint in result.stderr


@pytest.mark.parametrize(
    "answer, hint",
    [
        (b"", "closed the connection"),
        (b"HTTP/1.1 400 Bad Request\r\n", "not that of a control socket"),
        (b'\n{"item": 1}\n', "not that of a control socket"),
        (b'{"error": "\\u001b[2J"}\n', r"\x1b[2J"),
    ],
)
def test_a_command_fails_on_any_other_answer(answer, hint):
    directory = temporary_directory()
    server = socket.create_server(str(directory / "other"), family=socket.AF_UNIX)
    defer(server.close)
    with (directory / "err").open("w") as err:
        command = spawn([program(), "fault", "app", "--control", directory / "other"], stderr=err)
    with server.accept()[0] as peer:
        peer.recv(4096)
        peer.sendall(answer)
    assert command.wait() == 1 and hint in (directory / "err").read_text()


def test_a_bad_request_gets_an_error_and_changes_nothing():
    proxy = Controlled(Upstream(OK))
    for request, hint in [
        (b"GET / HTTP/1.1\r\n\r\n", "not a JSON object"),
        (b"[]\n", "not a JSON object"),
        (b"{}\n", "no command"),
        (b'{"command": "breaker", "state": "open"}\n', "no upstream"),
        (b'{"command": "breaker", "upstream": "app"}\n', "open, closed or auto"),
        (b'{"command": "fault", "upstream": "app", "for": 5}\n', "--for"),
        (b'{"command": "fault", "upstream": "app"}', "newline"),
        (b" " * 70000, "too large"),
    ]:
        [answer] = ask(proxy, request)
        assert hint in answer["error"]
    assert proxy.fetch().status == 200


def test_a_silent_client_is_dropped_and_a_quiet_tail_is_kept():
    proxy = Controlled(Upstream(OK))
    tail, _ = follow(proxy)
    assert b"took too long" in connect(proxy.socket).read_to_end()
    assert tail.read(1) == b"\n"


def test_tails_cannot_keep_a_command_out_and_connections_are_bounded():
    proxy = Controlled(Upstream(OK))
    tails = [follow(proxy) for _ in range(33)]
    assert ["item" in line for _, line in tails] == [True] * 32 + [False]
    proxy.tell("breaker", "app", "open")

    idle = [connect(proxy.socket) for _ in range(32)]
    assert b"too many connections" in connect(proxy.socket).read_to_end()
    for client in [*idle, tails[0][0]]:
        client.close()
    wait_until(lambda: proxy.command("fault", "app").returncode == 0, "room for a command")
    wait_until(lambda: "item" in follow(proxy)[1], "room for a tail")


def test_orders_cannot_fill_the_table_of_unlisted_hosts():
    proxy = Controlled()

    def force(port, state="open"):
        order = {"command": "breaker", "upstream": f"http://app.test:{port}", "state": state}
        return ask(proxy, json.dumps(order).encode() + b"\n")[-1]

    assert all("done" in force(port) for port in range(1, 1025))
    assert "the limit is 1024" in force(2000)["error"]
    assert "done" in force(1, "auto") and "done" in force(2000)


def test_each_allocation_of_a_command_may_fail():
    allocator = FailingAllocator()
    upstream = Upstream(OK)
    proxy = Controlled(env=allocator.env)
    order = {"command": "fault", "upstream": upstream.url, "status": "418"}
    for turn in allocator.turns():
        allocator.arm(turn)
        answer = ask(proxy, json.dumps(order).encode() + b"\n")
        with contextlib.suppress(ConnectionError):
            connect(proxy.socket).send(TAIL).half_close().read_to_end()
        allocator.disarm()
        if {"done": True} in answer:
            assert proxy.fetch(target=upstream.url).status == 418
        proxy.tell("fault", upstream.url, "off")
    assert {"done": True} in answer
