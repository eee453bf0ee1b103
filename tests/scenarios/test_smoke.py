"""The least that any copy of retryd must do. scripts/check-install runs it on installed ones."""

import subprocess

from harness import BUSY, OK, PATIENCE, Retryd, Upstream


def test_curl_gets_past_a_failure_through_http_proxy():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(arguments=["--listen", "127.0.0.1:{forward_port}"])
    env = {"http_proxy": f"http://127.0.0.1:{proxy.forward_port}"}
    body = subprocess.check_output(["curl", "-qfsS", upstream.url], env=env, timeout=PATIENCE)
    assert (body, len(upstream.requests)) == (b"ok", 2)
