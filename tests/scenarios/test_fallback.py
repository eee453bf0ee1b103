"""The fallback, and an upstream's `headers`: where a request may go, and what may go with it."""

import pytest
from harness import BUSY, OK, Gate, Retryd, Upstream, fetch, reply, request, reset, run, stall
from harness import temporary_directory, then

SECRET = "sk-0123456789"
HEADERS = {"Authorization": "Bearer ${KEY}", "X-Tenant": "${KEY}"}
ONCE = {"max_retries": 0}
CREDENTIALS = {
    name: "private"
    for name in "Authorization Cookie X-Api-Key api-key X-Amz-Security-Token X-Client-Secret"
    " X-Hub-Signature X-Credential X-Password".split()
}


def chain(first, second, backup=(), others=(), **app):
    upstreams = {"backup": {"url": second.url, **dict(backup)}, **dict(others)}
    app = {"fallback": "backup", **app}
    return Retryd(first, app=app, upstreams=upstreams, retry=ONCE, env={"KEY": SECRET})


def answered(response):
    return response.status, response["Retryd-Upstream"]


def test_the_fallback_gets_the_whole_request_under_its_own_policy():
    first, second = Upstream(BUSY), Upstream(BUSY, BUSY, OK)
    backup = {"url": f"{second.url}/v2", "retry": {"max_retries": 2}}
    body = bytes(range(256)) * 8192
    response = chain(first, second, backup, retry={"max_retries": 1}).fetch("PUT", "/a?b", (), body)
    assert (response.verdict, response["Retryd-Upstream"]) == ((200, 5, None), "backup")
    assert response["X-Should-Retry"] is None
    seen = [(each.target, each["Host"], each.body == body) for each in second.requests]
    assert seen == [("/v2/a?b", second.authority, True)] * 3


def test_the_access_line_counts_the_attempts_at_every_upstream():
    proxy = chain(Upstream(BUSY), Upstream(OK), retry={"max_retries": 1})
    assert proxy.reload(log={"access": True})
    assert proxy.fetch()["Retryd-Attempts"] == "3"
    proxy.stop()
    [line] = [each for each in proxy.log.splitlines() if "event=access" in each]
    assert " attempts=3 " in line


def test_a_forward_request_trades_one_urls_path_for_the_others():
    first, second = Upstream(BUSY), Upstream(OK)
    proxy = chain(first, second, {"url": f"{second.url}/openai/v1"}, url=f"{first.url}/v1")
    assert proxy.fetch(target=f"{first.url}/v1/models").status == 200
    assert second.requests[0].target == "/openai/v1/models"


@pytest.mark.parametrize("query", ["", "?q=1"])
def test_a_url_that_is_the_whole_endpoint_gains_no_slash(query):
    first, second = Upstream(BUSY), Upstream(OK)
    proxy = chain(first, second, {"url": f"{second.url}/gql"}, url=f"{first.url}/graphql")
    assert proxy.fetch(target=f"{first.url}/graphql{query}").status == 200
    assert second.requests[0].target == f"/gql{query}"


def test_a_forward_request_outside_the_url_gets_neither_headers_nor_fallback():
    first, second = Upstream(BUSY), Upstream(OK)
    proxy = chain(first, second, url=f"{first.url}/team-a", headers=HEADERS)
    assert proxy.fetch(target=f"{first.url}/team-ab/x").status == 503
    assert proxy.fetch(target=f"{first.url}/team-a/x").status == 200
    assert [each["X-Tenant"] for each in first.requests] == [None, SECRET]


def test_the_fallbacks_routes_see_the_path_that_it_gets():
    first, second = Upstream(BUSY), Upstream(BUSY, OK)
    backup = {"routes": [{"path_prefix": "/models", "retry": {"max_retries": 1}}]}
    proxy = chain(first, second, backup, url=f"{first.url}/v1")
    assert proxy.fetch(target=f"{first.url}/v1/models").verdict == (200, 3, None)


def test_a_fallbacks_redirect_does_not_lead_back_to_the_first_upstream():
    def redirect(connection, _request):
        connection.send(reply(302, {"Location": f"{second.url}/there"}))

    second = Upstream(redirect)
    assert chain(Upstream(BUSY), second).fetch()["Location"] == f"{second.url}/there"


def test_a_wait_that_does_not_fit_the_deadline_falls_back():
    first = Upstream(reply(503, {"Retry-After": "25"}))
    proxy = chain(first, Upstream(OK), retry={"max_retries": 1}, timeouts={"total": "20s"})
    assert answered(proxy.fetch()) == (200, "backup")


def test_the_first_upstreams_own_answer_names_no_upstream():
    assert answered(chain(Upstream(OK), Upstream(OK)).fetch()) == (200, None)


@pytest.mark.parametrize(
    "reason, answer, app",
    [
        ("max-retries", BUSY, {}),
        ("retry-after", reply(429, {"Retry-After": "3600"}), {"retry": {"max_retries": 1}}),
        (
            "budget",
            BUSY,
            {"retry": {"max_retries": 9}, "budget": {"burst": 1, "min_per_second": 0}},
        ),
        ("told-not-to", BUSY, {"retry": {"rules": [{"status": 503, "then": "stop"}]}}),
    ],
)
def test_these_stops_fall_back(reason, answer, app):
    proxy = chain(Upstream(answer), Upstream(OK), **app)
    assert answered(proxy.fetch()) == (200, "backup")
    assert reason in proxy.wait_for_log(r"\bfallback\b.*backup")[0]


def test_an_open_breaker_sends_any_write_on():
    first = Upstream(listening=False)
    proxy = chain(
        first, Upstream(OK), breaker={"consecutive_failures": 1, "open": "1h", "max_open": "1h"}
    )
    assert proxy.fetch("POST", body=b"x").verdict == (200, 2, None)
    assert proxy.fetch("POST", body=b"x").verdict == (200, 1, None)
    proxy.wait_for_log(r"\bfallback\b.*breaker-open")


def test_a_request_that_cannot_wait_out_a_hold_falls_back():
    first = Upstream(reply(429, {"Retry-After": "25"}))
    proxy = chain(first, Upstream(OK), timeouts={"total": "20s"})
    assert [answered(proxy.fetch()) for _ in range(2)] == [(200, "backup")] * 2
    assert len(first.requests) == 1
    proxy.wait_for_log(r"\bfallback\b.*throttled")


def test_the_excess_over_a_limit_falls_back():
    first = Upstream(then(Gate(), OK))
    proxy = chain(first, Upstream(OK), limits={"max_concurrent": 1, "max_waiting": 0})
    proxy.connect().send(request())
    first.wait_for_requests(1)
    assert answered(proxy.fetch("POST", body=b"x")) == (200, "backup")
    proxy.wait_for_log(r"\bfallback\b.*overloaded")


@pytest.mark.parametrize(
    "method, fields, answer, verdict",
    [
        ("GET", {}, reply(500), (500, 1, None)),
        ("GET", {}, reply(503, {"X-Should-Retry": "false"}), (503, 1, "told-not-to")),
        ("GET", {"Retryd-Timeout-Ms": "300"}, stall, (504, 1, "deadline")),
        ("GET", {"DPoP": "proof"}, BUSY, (503, 1, "not-idempotent")),
        ("POST", {}, BUSY, (503, 1, "not-idempotent")),
        ("POST", {"Idempotency-Key": "k"}, reset, (502, 1, "max-retries")),
        ("POST", {"Idempotency-Key": "k"}, reply(504), (504, 1, "max-retries")),
        ("PUT", {}, reset, (502, 1, "max-retries")),
    ],
)
def test_these_do_not_fall_back(method, fields, answer, verdict):
    second = Upstream(OK)
    assert chain(Upstream(answer), second).fetch(method, "/", fields, b"x").verdict == verdict
    assert second.requests == []


def test_a_write_that_a_rule_stops_falls_back_only_if_it_did_not_run():
    retry = {"unprocessed_statuses": [429], "rules": [{"status": [429, 500], "then": "stop"}]}
    proxy = chain(Upstream(reply(429), reply(500)), Upstream(OK), retry=retry)
    assert answered(proxy.fetch("POST", body=b"x")) == (200, "backup")
    assert answered(proxy.fetch("POST", body=b"x")) == (500, None)


def test_a_write_in_doubt_falls_back_under_safe():
    proxy = chain(Upstream(reset), Upstream(OK), retry={"safe": True})
    assert answered(proxy.fetch("POST", body=b"x")) == (200, "backup")


def test_a_body_that_was_not_kept_does_not_fall_back():
    second = Upstream(OK)
    proxy = chain(Upstream(BUSY), second, retry={"max_body": "1KiB"})
    assert answered(proxy.fetch("PUT", body=bytes(1 << 20))) == (503, None)
    assert second.requests == []


def test_the_deadline_is_the_first_upstreams():
    second = Upstream(OK)
    backup = {"timeouts": {"total": "1h", "propagate": True}}
    chain(Upstream(BUSY), second, backup, timeouts={"total": "25s"}).fetch()
    assert int(second.requests[0]["Retryd-Timeout-Ms"]) <= 25000


def test_fallbacks_chain_and_the_last_failure_is_relayed():
    third = Upstream(OK, reply(502, body=b"third"))
    proxy = chain(Upstream(BUSY), Upstream(BUSY), {"fallback": "c"}, {"c": {"url": third.url}})
    assert proxy.fetch().verdict == (200, 3, None)
    response = proxy.fetch()
    assert (response.verdict, response.body) == ((502, 3, "max-retries"), b"third")
    assert response["Retryd-Upstream"] == "c"


def test_an_error_takes_the_form_that_the_client_first_asked_in():
    proxy = chain(Upstream(BUSY), Upstream(listening=False), profile="stripe")
    assert "refused" in proxy.fetch().json()["error"]["message"]


@pytest.mark.parametrize("last, words", [("a", "cycle"), ("b", "cycle"), ("nobody", "nobody")])
def test_a_cycle_or_an_unknown_name_is_a_config_error(last, words):
    path = temporary_directory() / "c.yaml"
    path.write_text(
        "upstreams:\n  a: {url: 'http://127.0.0.1:1', fallback: b}\n"
        f"  b: {{url: 'http://127.0.0.1:2', fallback: {last}}}\n"
    )
    result = run("check", "-c", path)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("passed", [False, True])
def test_the_clients_credentials_pass_on_only_when_told(passed):
    second = Upstream(OK)
    others = {"Idempotency-Key": "k", "Sec-WebSocket-Key": "nonce", "X-Keyboard": "uk"}
    proxy = chain(Upstream(BUSY), second, fallback_credentials=passed)
    proxy.fetch(headers={**CREDENTIALS, **others})
    got = {name: second.requests[0][name] for name in {**CREDENTIALS, **others}}
    assert got == {**(CREDENTIALS if passed else dict.fromkeys(CREDENTIALS)), **others}


def test_a_proof_that_was_never_sent_is_a_credential_too():
    second = Upstream(OK)
    chain(Upstream(listening=False), second).fetch(headers={"DPoP": "proof"})
    assert second.requests[0]["DPoP"] is None


def test_credentials_that_one_link_drops_stay_dropped():
    third = Upstream(OK)
    backup = {"fallback": "c", "fallback_credentials": True}
    chain(Upstream(BUSY), Upstream(BUSY), backup, {"c": {"url": third.url}}).fetch(
        headers=CREDENTIALS
    )
    assert "private" not in str(third.requests[0].headers)


@pytest.mark.parametrize(
    "query, passed, status",
    [
        ("key=1", False, 503),
        ("a=1&X-Amz-Signature=2", False, 503),
        ("sv=1&sig=2", False, 503),
        ("access_token", False, 503),
        ("keys=1&q=token", False, 200),
        ("key=1", True, 200),
    ],
)
def test_a_credential_in_the_query_falls_back_only_when_told(query, passed, status):
    second = Upstream(OK)
    proxy = chain(Upstream(BUSY), second, fallback_credentials=passed)
    assert proxy.fetch(target=f"/?{query}").status == status
    assert [each.target for each in second.requests] == [f"/?{query}"] * (status == 200)


def test_headers_replace_and_remove_fields_on_every_attempt():
    upstream = Upstream(BUSY, OK)
    proxy = Retryd(upstream, app={"headers": {**HEADERS, "X-Debug": ""}}, env={"KEY": SECRET})
    proxy.fetch(headers=[("authorization", "a"), ("X-Debug", "1"), ("x-debug", "2"), ("X-B", "3")])
    seen = [(each["Authorization"], each["X-Debug"], each["X-B"]) for each in upstream.requests]
    assert seen == [(f"Bearer {SECRET}", None, "3")] * 2


def test_a_client_cannot_take_a_configured_field_off():
    upstream = Upstream(OK)
    proxy = Retryd(upstream, app={"headers": HEADERS}, env={"KEY": SECRET})
    proxy.fetch(headers={"Connection": "X-Tenant"})
    assert upstream.requests[0]["X-Tenant"] == SECRET


@pytest.mark.parametrize("passed", [False, True])
def test_each_provider_gets_only_its_own_key(passed):
    first, second = Upstream(BUSY), Upstream(OK)
    backup = {"headers": {"X-Api-Key": "second"}}
    chain(first, second, backup, headers=HEADERS, fallback_credentials=passed).fetch()
    assert (first.requests[0]["X-Tenant"], first.requests[0]["X-Api-Key"]) == (SECRET, None)
    assert second.requests[0]["X-Api-Key"] == "second"
    assert SECRET not in str(second.requests[0].headers)


def test_a_secret_reaches_no_unlisted_host_and_no_echo():
    upstream, other = Upstream(OK), Upstream(OK)
    proxy = Retryd(upstream, app={"headers": HEADERS}, env={"KEY": SECRET})
    proxy.fetch(target=f"{other.url}/", headers={"Host": upstream.authority})
    proxy.fetch("TRACE")
    echo = proxy.fetch("TRACE", headers={"Max-Forwards": "0"})
    assert SECRET not in str([other.requests[0].headers, upstream.requests[0].headers, echo.body])


def test_a_secret_is_in_no_log_page_error_or_explanation():
    proxy = Retryd(
        Upstream(reset),
        app={"headers": HEADERS},
        env={"KEY": SECRET},
        log={"level": "debug", "access": True},
    )
    error = proxy.fetch()
    texts = [str(error.headers), str(error.body)]
    assert proxy.reload()
    assert not proxy.reload(app={"headers": {"X-Bad": "${KEY}\nmore"}})
    texts.append(run("check", "-c", proxy.config_path, env=proxy.env).stderr)
    proxy.configure(app={"headers": {"X-Bad": None}})
    url = proxy.config["upstreams"]["app"]["url"]
    explained = run("explain", "-c", proxy.config_path, "GET", url, env=proxy.env)
    assert "X-Tenant" in explained.stdout, explained.stderr
    texts += [
        str(fetch(proxy.admin_port, target=page).body) for page in ("/", "/status", "/metrics")
    ]
    assert [text for text in (*texts, explained.stdout, proxy.log) if SECRET in text] == []
