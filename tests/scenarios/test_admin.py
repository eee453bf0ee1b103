"""The admin listener: its endpoints, and its limits."""

import os
import resource
import socket
import time
from pathlib import Path

import pytest
from harness import (
    OK,
    Gate,
    Retryd,
    Upstream,
    accepts,
    connect,
    fetch,
    request,
    temporary_directory,
    then,
    wait_until,
)


def sleeps(proxy):
    """How often retryd's own threads have gone to sleep. A sanitizer may add a restless one."""
    total = 0
    for task in Path(f"/proc/{proxy.process.pid}/task").iterdir():
        status = (task / "status").read_text()
        if task.name == str(proxy.process.pid) or "Name:\tretryd-" in status:
            total += int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return total


@pytest.mark.parametrize(
    "target, status, content_type",
    [
        ("/healthz", 200, "text/plain"),
        ("/readyz", 200, "text/plain"),
        ("/metrics", 200, "text/plain; version=0.0.4"),
        ("/status", 200, "application/json"),
        ("/status?verbose&a=%20", 200, "application/json"),
        ("/", 200, "text/html"),
        ("/page.js", 200, "text/javascript"),
        ("/metrics/more", 404, "text/plain"),
        ("/../../etc/passwd", 404, "text/plain"),
    ],
)
def test_endpoints(target, status, content_type):
    response = fetch(Retryd().admin_port, target=target)
    assert (response.status, response.complete) == (status, True)
    assert response["Content-Type"].startswith(content_type)


def test_head_gets_the_length_and_no_body():
    admin = Retryd().admin_port
    connection = connect(admin).send(request("HEAD", "/"))
    assert int(connection.read_head()["Content-Length"]) == len(fetch(admin).body)
    assert connection.read_to_end() == b""


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "PURGE"])
def test_it_is_read_only(method):
    response = fetch(Retryd().admin_port, method, "/status", body=b"x" * 500_000)
    assert (response.status, response["Allow"]) == (405, "GET, HEAD")


def test_ready_ignores_upstreams_and_ends_with_the_drain():
    upstream = Upstream(then(gate := Gate(), OK))
    proxy = Retryd(upstream, process={"drain_timeout": "30s"})
    client = proxy.connect().send(request())
    upstream.wait_for_requests(1)
    assert fetch(proxy.admin_port, target="/readyz").status == 200
    proxy.process.terminate()
    wait_until(lambda: fetch(proxy.admin_port, target="/readyz").status == 503, "the drain")
    assert fetch(proxy.admin_port, target="/healthz").status == 200
    gate.open()
    assert client.read_response().status == 200
    assert proxy.wait_for_exit() == 0


def test_allow_clients_is_applied_and_reloaded():
    proxy = Retryd(admin={"allow_clients": ["127.0.0.2/32"]})
    assert fetch(proxy.admin_port).status == 403
    assert connect(proxy.admin_port, source="127.0.0.2").fetch().status == 200
    assert proxy.reload(admin={"allow_clients": ["127.0.0.1/32"]})
    assert fetch(proxy.admin_port).status == 200


def test_a_unix_socket():
    path = temporary_directory() / "admin.sock"
    Retryd(admin={"address": f"unix:{path}"})
    assert fetch(path, target="/healthz").status == 200


def test_a_request_may_arrive_in_pieces_and_end_with_a_half_close():
    admin = Retryd().admin_port
    connection = connect(admin)
    for piece in (b"GE", b"T /hea", b"lthz HT", b"TP/1.0\r\n\r"):
        connection.send(piece)
        fetch(admin, target="/healthz")  # by now the piece has been read
    assert connection.send(b"\n").half_close().read_response().body == b"ok\n"


@pytest.mark.parametrize(
    "data, status",
    [
        (b"\x16\x03\x01\x00\xff\r\n\r\n", 400),
        (b"GET\r\n\r\n", 400),
        (b"\r\n\r\n", 400),
        (b"GET /%zz HTTP/9\r\n\r\n", 400),
        (request(headers={"Cookie": "a" * 70_000}), 431),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 100_000, 431),
        (b"GET /healthz HTTP/1.1\r\n", 408),
    ],
    ids=["tls", "no target", "empty", "version", "long field", "endless fields", "unfinished"],
)
def test_a_bad_request_is_told_so(data, status):
    proxy = Retryd(Upstream(OK))
    connection = connect(proxy.admin_port).send(data)
    assert proxy.fetch().status == 200
    assert connection.read_response().status == status


@pytest.mark.parametrize(
    "line", ["OPTIONS *", "CONNECT a:1", "GET http://a", "GET http://a:1?b", "GET /?%", "GET /#?"]
)
def test_an_odd_target_gets_an_answer(line):
    connection = connect(Retryd().admin_port).send(f"{line} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
    assert connection.read_response().status in (200, 400, 404, 405)


def test_a_browsers_large_cookie_is_no_trouble():
    assert fetch(Retryd().admin_port, headers={"Cookie": "a" * 30_000}).status == 200


def test_pipelined_requests_cannot_pile_up_replies():
    connection = connect(Retryd().admin_port).send(request(target="/metrics") * 1000)
    assert connection.read_response()["Connection"] == "close"
    assert connection.read_to_end() == b""


def test_idle_connections_are_bounded_and_lock_nobody_out():
    proxy = Retryd()
    before = proxy.descriptors()
    for _ in range(300):
        connect(proxy.admin_port)
    assert fetch(proxy.admin_port, target="/healthz").status == 200
    assert proxy.descriptors() <= before + 128


def many_upstreams(count: int) -> dict[str, dict[str, str]]:
    url = Upstream(OK).url
    return {f"{'u' * 50}{n}": {"url": f"{url}/{n}"} for n in range(count)}


def test_a_long_reply_is_written_only_as_its_client_reads():
    path = temporary_directory() / "admin.sock"  # whose buffers, unlike TCP's, do not grow
    listed = many_upstreams(300)
    proxy = Retryd(Upstream(OK), upstreams=listed, admin={"address": f"unix:{path}"})
    clients = [connect(path).send(request(target="/metrics")) for _ in range(10)]
    for client in clients:
        client.socket.recv(1, socket.MSG_PEEK)
    assert fetch(path, target="/healthz").status == 200
    assert proxy.reload(upstreams=dict.fromkeys(listed))
    assert b"uuu" not in fetch(path, target="/metrics").body
    for client in clients:
        response = client.read_response()
        assert response.complete
        assert response.body.count(b'_seconds_count{upstream="uuu') == 300
        assert b"\nretryd_reloads_total 1\n" in response.body


@pytest.mark.parametrize("version, coding", [("1.0", None), ("1.1", "chunked")])
def test_a_long_reply_is_framed_for_its_client(version, coding):
    admin = Retryd(upstreams=many_upstreams(300)).admin_port
    response = connect(admin).send(f"GET /status HTTP/{version}\r\n\r\n".encode()).read_response()
    assert (response["Transfer-Encoding"], response["Content-Length"]) == (coding, None)
    assert len(response.json()["upstreams"]) == 300
    head = connect(admin).send(f"HEAD /status HTTP/{version}\r\n\r\n".encode())
    assert head.read_head().status == 200
    assert head.read_to_end() == b""


def test_it_waits_quietly_while_descriptors_have_run_out():
    proxy = Retryd()
    pid = proxy.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    connection = connect(proxy.admin_port).send(request(target="/healthz"))
    before = sleeps(proxy)
    wait_until(lambda: sleeps(proxy) >= before + 3, "the loop to sleep between tries")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert connection.read_response().status == 200


def test_an_idle_daemon_rests_even_when_its_log_reader_has_gone():
    proxy = Retryd(Upstream(OK), log={"access": True}, running=False)
    read_end, write_end = os.pipe()
    os.close(read_end)
    proxy.start(wait=False, stderr=write_end)
    os.close(write_end)
    wait_until(lambda: accepts(proxy.port), "retryd to listen")
    proxy.fetch()
    wait_until(lambda: proxy.metric("retryd_log_lines_dropped_total"), "a lost line")

    def rests():
        before = sleeps(proxy)
        time.sleep(0.5)  # the silence is what is being watched for
        return sleeps(proxy) == before

    wait_until(rests, "half a second in which no thread wakes")
