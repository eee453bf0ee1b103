"""What a reload keeps, what it lets go of, and what takes its new settings."""

import shutil
import threading

import pytest
from harness import OK, Retryd, Upstream, chunk, head, in_parallel, request, stall, then
from harness import connect, reserve_port, wait_until
from harness.tls import Authority, TlsUpstream


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "unlisted"])
def test_an_idle_tls_connection_stays_until_what_it_trusted_changes(listed):
    authority = Authority()
    upstream = TlsUpstream(OK, certificate=authority.issue("127.0.0.1"))
    proxy = Retryd(
        upstream if listed else None,
        app={"tls": authority.settings} if listed else None,
        env=None if listed else authority.environment,
        process={"workers": 1},
    )
    for changes in {}, {"retry": {"max_retries": 1}}:
        assert proxy.fetch(target=upstream.url).status == 200
        assert proxy.reload(**changes)
    assert proxy.fetch(target=upstream.url).status == 200
    assert upstream.connections == 1
    shutil.copy(Authority().cert_file, authority.cert_file)
    assert proxy.reload()
    assert proxy.fetch(target=upstream.url).status == 502
    assert len(upstream.requests) == 3


def test_an_unlisted_host_first_seen_during_a_reload_takes_the_new_defaults():
    """Each loopback address is a new host. None listens, so each keeps its whole bucket."""
    port = reserve_port()
    proxy = Retryd(retry={"max_retries": 0}, budget={"burst": 1000}, process={"workers": 4})
    # Handing many listeners to the workers makes the reload last.
    idle = [{"address": f"unix:{proxy.directory}/{number}"} for number in range(200)]
    assert proxy.reload(listeners=proxy.config["listeners"] + idle)
    proxy.fetch(target=f"http://127.0.0.1:{port}/")

    def meet_hosts(part, burst, reloaded):
        with connect(proxy.forward_port) as client:
            for number in range(1, 100):
                if not reloaded.is_set():
                    client.fetch(target=f"http://127.{burst}.{part}.{number}:{port}/")

    for burst in range(8, 0, -1):
        reloaded = threading.Event()

        def act(part):
            if part > 0:
                return meet_hosts(part, burst, reloaded)
            assert proxy.reload(budget={"burst": burst})
            reloaded.set()

        in_parallel(5, act)
        tokens = {v for k, v in proxy.metrics().items() if k.startswith("retryd_budget_tokens")}
        assert tokens == {burst}


def test_an_open_stream_does_not_keep_the_config_that_it_began_under():
    """An upstream is listed for as long as any config that has it is alive."""
    upstream = Upstream(
        then(head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"}), chunk(b"a"), stall)
    )
    proxy = Retryd(upstream, upstreams={"bystander": {"url": "http://127.0.0.1:1"}})
    assert "bystander" in str(proxy.status())
    client = proxy.connect().send(request())
    assert (client.read_head().status, client.read_chunk()) == (200, b"a")
    assert proxy.reload(upstreams={"bystander": None})
    wait_until(lambda: "bystander" not in str(proxy.status()), "the old config to be freed")
    assert upstream.open_connections == 1
    client.reset()
