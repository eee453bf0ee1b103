"""`retryd outbox`: what it shows, what it hides, what it changes and what it refuses."""

import datetime
import json
import subprocess
import time

import pytest
from faults.allocations import FailingAllocator
from harness import BUSY, OK, Retryd, Upstream, connect, in_parallel, program, reply, run
from harness import temporary_directory, wait_until
from harness.backlog import multiply_backlog
from harness.store import Receiver, with_outbox

GONE, REFUSED = reply(410), reply(400)
UNKNOWN_ID = "msg_" + "0" * 28


def by_path(request):
    """Answers /410 with 410, and so on. A 429 asks for an hour."""
    return reply(int(request.target[1:4]), {"Retry-After": 3600})


def seconds_until(text):
    return datetime.datetime.fromisoformat(text).timestamp() - time.time()


def show(proxy, delivery):
    return json.loads(proxy.outbox("show", delivery, "--json"))


def endpoints(proxy):
    return {row["url"]: row for row in json.loads(proxy.outbox("endpoints", "--json"))}


def wait_until_disabled(proxy, url):
    wait_until(lambda: endpoints(proxy)[url]["state"] == "disabled", f"{url} to be disabled")


def refusal(result):
    assert result.stdout == ""
    return result.returncode, result.stderr.splitlines()[0]


def test_an_empty_outbox_says_so():
    proxy = with_outbox(Receiver())
    assert [proxy.outbox(verb) for verb in ("list", "endpoints")] == [
        "No deliveries.\n",
        "No endpoints.\n",
    ]
    assert proxy.listed() == endpoints(proxy) == {}


def test_list_shows_each_state():
    receiver = Receiver(by_path)
    proxy = with_outbox(receiver)
    done, failed, waiting = (proxy.submit(target) for target in ("/200", "/400", "/429"))
    wait_until(lambda: all(row["last_status"] for row in proxy.listed().values()), "three tries")

    rows = proxy.listed()
    assert list(rows) == [done, failed, waiting]
    assert rows[done] == {
        "id": done,
        "state": "delivered",
        "method": "POST",
        "url": f"{receiver.url}/200",
        "tries": 1,
        "last_status": 200,
        "next_try": None,
    }
    assert 3000 < seconds_until(rows[waiting]["next_try"]) < 7300
    for state, delivery in {"delivered": done, "failed": failed, "pending": waiting}.items():
        assert list(proxy.listed(state)) == [delivery]

    titles, _, second, _ = proxy.outbox("list").splitlines()
    assert second.split() == [failed, "failed", "1", "400", "-", "POST", f"{receiver.url}/400"]
    assert titles.index("URL") == second.index("http://")


def test_show_says_why_a_try_got_no_answer():
    proxy = with_outbox(Upstream(listening=False))
    delivery = proxy.submit(headers={"Content-Type": "text/plain"}, body=b"12345")
    assert "refused" in wait_until(lambda: show(proxy, delivery)["last_error"], "a failed try")
    shown = show(proxy, delivery)
    assert (shown["state"], shown["upstream"], shown["last_status"]) == ("pending", "app", None)
    assert -600 < seconds_until(shown["accepted"]) <= seconds_until(shown["last_try"]) + 1 < 3
    assert {"name": "Content-Type", "value": "text/plain"} in shown["headers"]
    assert ["body_size", "5"] in map(str.split, proxy.outbox("show", delivery).splitlines())


def test_no_credential_is_shown_or_logged():
    receiver = Receiver(by_path)
    proxy = with_outbox(receiver)
    headers = {"Authorization": "Bearer hush", "Cookie": "a=hush", "X-Home-Made-Auth": "hush"}
    delivery, url = proxy.submit("/410?code=hush", headers, b"hush"), f"{receiver.url}/410"
    wait_until_disabled(proxy, url)
    commands = [["list"], ["endpoints"], ["show", delivery], ["retry", delivery]]
    commands.append(["enable", f"{url}?code=hush"])
    said = "".join(proxy.outbox(*words, *flag) for words in commands for flag in ([], ["--json"]))
    proxy.wait_for_log("enabled by hand", 2)
    assert "Authorization: (hidden)" in said
    assert "hush" not in said + proxy.log


def test_a_requests_bytes_cannot_drive_the_terminal_and_can_be_typed():
    receiver = Receiver(lambda _: GONE)
    proxy = with_outbox(receiver)
    delivery = proxy.submit("/\x9b2J\xff", {"User-Agent": "a\tb\x9b31m"})
    url = rf"{receiver.url}/\x9b2J\xff"
    wait_until_disabled(proxy, url)
    said = proxy.outbox("list") + proxy.outbox("endpoints") + proxy.outbox("show", delivery)
    assert said.isascii() and said.replace("\n", "").isprintable()
    assert said.count(url) == 3 and r"User-Agent: a\x09b\x9b31m" in said

    receiver.answer = lambda _: OK
    proxy.outbox("enable", url)
    receiver.wait_for_keys([delivery])


def test_retry_sends_a_finished_delivery_again():
    receiver = Receiver(lambda _: REFUSED)
    proxy = with_outbox(receiver)
    proxy.wait_for_state("failed", delivery := proxy.submit())
    receiver.answer = lambda _: OK
    assert proxy.outbox("retry", delivery) == f"{delivery} is pending.\n"
    proxy.wait_for_state("delivered", delivery)
    assert proxy.listed()[delivery]["tries"] == 2
    assert delivery in proxy.wait_for_log("delivery retried by hand")[0]


def test_retry_says_what_a_delivery_still_waits_for():
    receiver = Receiver(by_path)
    proxy = with_outbox(receiver)
    kept = proxy.submit("/410")
    wait_until_disabled(proxy, f"{receiver.url}/410")
    assert "its endpoint, which is disabled" in proxy.outbox("retry", kept)


def test_a_dropped_delivery_is_gone_for_good():
    receiver = Receiver(lambda request: BUSY if request.body == b"first" else OK)
    proxy = with_outbox(receiver)
    first, second = (proxy.submit("/", {"Retryd-Order": 1}, body) for body in (b"first", b"next"))
    assert proxy.listed()[second]["next_try"] is None
    assert proxy.outbox("drop", first) == f"{first} is dropped.\n"
    receiver.wait_for_keys([second])
    assert first in proxy.wait_for_log("delivery dropped by hand")[0]
    proxy.restart()
    assert list(proxy.listed()) == [second]


def test_endpoints_shows_a_backlog_and_enable_lets_it_go():
    receiver = Receiver(lambda _: GONE)
    proxy = with_outbox(receiver)
    url, kept = f"{receiver.url}/hook", [proxy.submit("/hook?n=0")]
    wait_until_disabled(proxy, url)
    kept.append(proxy.submit("/hook?n=1"))
    row = endpoints(proxy)[url]
    assert (row["upstream"], row["pending"], row["next_try"]) == ("app", 2, None)
    line = proxy.outbox("endpoints").splitlines()[1]
    assert line.split() == ["disabled", "2", row["oldest"], "-", url]

    receiver.answer = lambda _: OK
    assert proxy.outbox("enable", url) == f"{url} is enabled.\n"
    receiver.wait_for_keys(kept)
    logged = proxy.wait_for_log("endpoint enabled by hand")[0]
    assert receiver.authority in logged and "/hook" not in logged


def test_a_list_of_many_pages_has_each_row_once():
    receiver = Receiver(by_path)
    proxy = with_outbox(receiver)
    ids = {}
    for state, status in {"delivered": 200, "failed": 400, "pending": 410}.items():
        shares = in_parallel(10, lambda n: [proxy.submit(f"/{status}/{n}/{m}") for m in range(20)])
        ids[state] = sorted(sum(shares, []))
    for state, wanted in ids.items():
        proxy.wait_for_state(state, *wanted)
    for state, wanted in ids.items():
        rows = json.loads(proxy.outbox("list", "--json", "--state", state))
        assert sorted(row["id"] for row in rows) == wanted
    assert len(proxy.outbox("list").splitlines()) == 1 + 600
    assert sum(row["pending"] for row in json.loads(proxy.outbox("endpoints", "--json"))) == 200


def test_a_reader_that_stalls_holds_up_nothing_and_gets_what_was_there():
    receiver = Receiver(lambda _: GONE)
    proxy = with_outbox(receiver)
    proxy.submit()
    wait_until_disabled(proxy, f"{receiver.url}/hook")
    with proxy.down():
        multiply_backlog(proxy.store_path, 10_000)
    question = b'{"command": "outbox", "verb": "list"}\n'
    stalled, leaving = (connect(proxy.control_path).send(question) for _ in range(2))
    assert stalled.read(1) and leaving.read(1)
    leaving.close()
    proxy.submit()
    lines = stalled.read_to_end().split()
    assert (len(lines), json.loads(lines[-1])) == (10_000 + 1, {"done": True})


def test_what_does_not_exist_is_an_error_and_changes_nothing():
    proxy = with_outbox(Receiver())
    proxy.wait_for_state("delivered", delivery := proxy.submit())
    same_row = UNKNOWN_ID[:20] + delivery[20:]
    for verb in ("show", "retry", "drop"):
        status, message = refusal(proxy.command(verb, same_row))
        assert status == 1 and f"there is no delivery {same_row}" in message
    assert refusal(proxy.command("drop", "7\x1b[2J")) == (
        1,
        r"retryd: '7\x1b[2J' is not a delivery's id, as Retryd-Delivery gives it",
    )
    for url in ("http://127.0.0.1:1/hook", "nonsense", ""):
        status, message = refusal(proxy.command("enable", url))
        assert status == 1 and "no such endpoint" in message
    assert list(proxy.listed("delivered")) == [delivery]
    proxy.stop()
    assert not proxy.log_lines("by hand")


@pytest.mark.parametrize(
    "words, message",
    [
        (["lst"], "did you mean"),
        (["show"], "outbox show needs a delivery's id"),
        (["enable"], "outbox enable needs an endpoint's URL"),
        (["list", "pending"], "unexpected argument 'pending'"),
        (["drop", UNKNOWN_ID, "more"], "unexpected argument 'more'"),
        (["list", "--state", "done"], "--state takes pending, delivered or failed"),
        (["endpoints", "--state", "failed"], "--state is an option of `retryd outbox list`"),
    ],
)
def test_a_mistake_in_the_command_line_is_named(words, message):
    status, said = refusal(run("outbox", *words, "--control", temporary_directory() / "none"))
    assert status == 2 and message in said


@pytest.mark.parametrize(
    "members", [{}, {"verb": 7}, {"verb": "show"}, {"verb": "list", "operand": "done"}]
)
def test_the_daemon_refuses_a_senseless_request(members):
    question = json.dumps({"command": "outbox", **members}).encode() + b"\n"
    answer = connect(with_outbox(Receiver()).control_path).send(question).read_to_end()
    assert list(json.loads(answer)) == ["error"]


def test_a_daemon_with_no_store_says_so():
    control = f"unix:{temporary_directory()}/control"
    Retryd(admin={"control": control})
    status, message = refusal(run("outbox", "list", "--control", control))
    assert status == 1 and "store.path is not set" in message


def test_output_that_cannot_be_written_is_an_error():
    argv = [program(), "outbox", "list", "--control", with_outbox(Receiver()).control]
    with open("/dev/full", "w") as full:
        result = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write the output" in result.stderr


@pytest.mark.parametrize("verb", ["list", "endpoints", "show"])
def test_a_failed_allocation_gives_an_error_or_the_whole_answer(verb):
    allocator, receiver = FailingAllocator(), Receiver(lambda _: GONE)
    proxy = with_outbox(receiver, env=allocator.env)
    delivery = proxy.submit(headers={"User-Agent": "test"})
    wait_until_disabled(proxy, f"{receiver.url}/hook")
    request = {"command": "outbox", "verb": verb, "operand": delivery if verb == "show" else ""}

    def ask():
        with connect(proxy.control_path) as connection:
            try:
                return connection.send(json.dumps(request).encode() + b"\n").read_to_end().strip()
            except ConnectionError:
                return b""

    whole = ask()
    for turn in allocator.turns():
        allocator.arm(turn)
        answer = ask()
        allocator.disarm()
        assert answer == whole or b'"done"' not in answer
    assert ask() == whole and b'"done"' in whole
