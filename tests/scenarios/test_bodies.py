"""Request bodies kept for replay: in memory, on disk, and when neither has room."""

import random
import resource

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, chunk, early, in_parallel, reply, request
from harness import open_files, reset, stall, temporary_directory, then, wait_until

MIB = 1 << 20
BODY = random.Random(1).randbytes(3 * MIB + 17)
SENT_ONCE = (503, 1, "body-too-large")
REPLAYED = (200, 2, None)

both_framings = pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])


@pytest.fixture
def spill():
    return temporary_directory()


@pytest.fixture
def start(spill):
    return lambda upstream, **sections: Retryd(upstream, env={"TMPDIR": str(spill)}, **sections)


def put(body, chunked=False):
    if not chunked:
        return request("PUT", body=body)
    pieces = [body[at : at + 50_021] for at in range(0, len(body), 50_021)]
    start = request("PUT", headers={"Transfer-Encoding": "chunked"})
    return start + b"".join(map(chunk, [*pieces, b""]))


def upload(proxy, body=BODY, chunked=False):
    return proxy.connect().send(put(body, chunked)).read_response().verdict


def assert_whole(upstream, count, body=BODY):
    assert [sent.complete and sent.body == body for sent in upstream.requests] == [True] * count


def kept(proxy):
    """The bytes in memory, and those on disk."""
    return tuple(proxy.metric(f"retryd_replay_{place}_bytes") for place in ("memory", "disk"))


def assert_released(proxy, spill):
    proxy.wait_for_metric("retryd_replay_disk_bytes", 0)
    proxy.wait_for_metric("retryd_replay_memory_bytes", 0)
    wait_until(lambda: not open_files(proxy.process.pid, spill), "the file to be closed")


@pytest.mark.parametrize(
    "size, limits, memory, disk",
    [
        (MIB, {}, MIB, 0),
        (MIB + 1, {}, 0, MIB + 1),
        (1000, {"replay_memory": 0}, 0, 1000),
        (2 * MIB, {"replay_disk": 0}, 2 * MIB, 0),
    ],
)
def test_where_a_body_is_kept(start, spill, size, limits, memory, disk):
    gate, body = Gate(), BODY[:size]
    upstream = Upstream(then(gate, BUSY), OK)
    proxy = start(upstream, process=limits)
    client = proxy.connect().send(put(body))
    upstream.wait_for_requests(1)
    assert kept(proxy) == (memory, disk)
    wait_until(lambda: len(open_files(proxy.process.pid, spill)) == int(disk > 0), "the file")
    wait_until(lambda: list(spill.iterdir()) == [], "the file to be unlinked")
    gate.open()
    assert client.read_response().verdict == REPLAYED
    assert_whole(upstream, 2, body)
    assert_released(proxy, spill)


@both_framings
def test_a_body_may_need_both_memory_and_disk(start, chunked):
    upstream = Upstream(reset, BUSY, OK)
    proxy = start(upstream, process={"replay_memory": "2MiB", "replay_disk": "1500KiB"})
    assert upload(proxy, chunked=chunked) == (200, 3, None)
    assert_whole(upstream, 3)


@both_framings
@pytest.mark.parametrize("excess, verdict", [(0, REPLAYED), (1, SENT_ONCE)])
def test_max_body_is_exact(start, chunked, excess, verdict):
    upstream = Upstream(BUSY, OK)
    proxy = start(upstream, retry={"max_body": len(BODY) - excess})
    assert upload(proxy, chunked=chunked) == verdict
    assert_whole(upstream, verdict[1])


@both_framings
@pytest.mark.parametrize("shortage", ["replay_disk", "full disk", "no directory"])
def test_a_body_with_no_room_goes_once_and_whole(start, spill, chunked, shortage):
    upstream = Upstream(BUSY, BUSY, OK)
    disk = "1MiB" if shortage == "replay_disk" else "1GiB"
    proxy = start(upstream, process={"replay_memory": "500KiB", "replay_disk": disk})
    if shortage == "full disk":
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (MIB + 1, MIB + 1))
    elif shortage == "no directory":
        spill.rmdir()
    assert upload(proxy, chunked=chunked) == SENT_ONCE
    assert_whole(upstream, 1)
    assert_released(proxy, spill)
    assert upload(proxy, BODY[:400_000]) == REPLAYED
    proxy.stop()
    assert len(proxy.log_lines(f"spill failed.*{spill}")) == (shortage != "replay_disk")


def test_memory_stands_in_for_a_disk_that_fills(start):
    upstream = Upstream(BUSY, OK)
    proxy = start(upstream)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (MIB + 1, MIB + 1))
    assert upload(proxy) == REPLAYED
    assert_whole(upstream, 2)


def test_a_body_too_large_to_keep_survives_a_refused_connection(start):
    upstream = Upstream(OK, listening=False)
    retry = {"max_body": "1KiB", "restart_grace": 0, "max_retries": 100}
    proxy = start(upstream, retry=retry, backoff={"base": "50ms", "max": "300ms"})
    message = put(BODY, chunked=True)
    client = proxy.connect().send(message[:20_000])
    proxy.wait_for_log("event=retry")
    upstream.start()
    assert client.send(message[20_000:]).read_response().status == 200
    assert_whole(upstream, 1)


@both_framings
def test_a_reset_in_the_middle_of_an_upload_is_retried(start, chunked):
    upstream = Upstream(early(lambda peer, _: peer.read(2 * MIB), reset), OK)
    assert upload(start(upstream), chunked=chunked) == REPLAYED
    assert upstream.requests[1].body == BODY


def test_a_hedge_reads_the_same_file(start):
    upstream = Upstream(stall, OK)
    assert upload(start(upstream, hedge={"after": "10ms"})) == REPLAYED
    upstream.wait_for_requests(2)
    assert upstream.requests[1].body == BODY


def test_uploads_at_once_keep_their_own_bytes(start, spill):
    def echo_a_retry(connection, sent):
        connection.send(reply(200, body=sent.body) if sent["Retryd-Retry"] else BUSY)

    proxy = start(Upstream(echo_a_retry), process={"replay_memory": "2MiB"})
    bodies = [BODY[n : n + n * 300_000] for n in range(1, 9)]
    assert all(in_parallel(8, lambda n: proxy.fetch("PUT", body=bodies[n]).body == bodies[n]))
    assert_released(proxy, spill)


def test_a_client_that_leaves_frees_what_it_had_sent(start, spill):
    proxy = start(Upstream(OK))
    client = proxy.connect().send(put(BODY)[:-MIB])
    proxy.wait_for_metric("retryd_replay_disk_bytes", len(BODY) - MIB)
    client.reset()
    assert_released(proxy, spill)


@pytest.mark.parametrize("rest, idle, status", [(b"zz\r\n", "1m", 400), (b"", "100ms", 408)])
def test_a_body_that_is_refused_is_logged_under_its_id(rest, idle, status):
    proxy = Retryd(Upstream(OK), timeouts={"idle": idle})
    start = b"PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"
    response = proxy.connect().send(start + rest).read_response()
    assert response.status == status
    [line] = proxy.wait_for_log(f"refused.*status={status}")
    assert response["Retryd-Request-Id"] in line
