"""What each profile retries, and what it makes of retryd's own errors."""

import time

import pytest
from harness import BUSY, OK, Retryd, Upstream, reply, reset, run, wait_until
from sdks import services
from sdks.services import NO_QUOTA, api_error, json_reply, s3_error, stream

QUICK = {"throttled_base": "1ms"}
KEYED = {"Idempotency-Key": "k"}
ROLE = b'data: {"choices":[{"delta":{"role":"assistant","content":"","refusal":null}}]}\n\n'
WORD = b'data: {"choices":[{"delta":{"content":"server_error"}}]}\n\n'
FAILURE = b'data: {"error":{"type":"server_error"}}\n\n'
TOO_LARGE = api_error(429, "tokens", "Request too large for m on tokens per min")
COMPLETE = "POST /bucket/key?uploadId=1"


def speaking(profile, upstream, **app):
    retry = {"hold_head": "20s"}
    return Retryd(upstream, app={"profile": profile, **app}, backoff=QUICK, retry=retry)


def aws_error(code, message="No."):
    return json_reply(400, {"__type": f"com.amazonaws.service#{code}", "message": message})


RETRIED = {
    "openai": [
        *(("POST /v1/chat/completions", reply(status)) for status in (408, 409, 429, 500, 504)),
        ("POST /v1/chat/completions", stream(ROLE, FAILURE)),
        ("POST /v1/embeddings", reset),
        ("POST /openai/deployments/d/chat/completions?api-version=1", reset),
        ("POST /v1/responses", reply(500)),
        ("POST /v1/responses", services.OPENAI_OVERLOADED_STREAM),
        ("POST /v1/batches", reply(429)),
    ],
    "anthropic": [
        ("POST /v1/messages?beta=true", reset),
        ("POST /v1/messages", services.ANTHROPIC_OVERLOADED_STREAM),
        ("POST /v1/messages/count_tokens", reply(500)),
        ("POST /v1/messages/batches", reply(529)),
    ],
    "stripe": [
        ("GET /v1/charges", reply(500)),
        ("POST /v1/charges", reply(429, {"Stripe-Should-Retry": "true"})),
    ],
    "aws": [
        ("POST /", aws_error("ProvisionedThroughputExceededException")),
        ("POST /", aws_error("LimitExceededException")),
        ("POST /", s3_error(400, "Throttling")),
        ("POST /", s3_error(503, "RequestLimitExceeded")),
        ("POST /", reply(400, {"x-amzn-ErrorType": "ThrottlingException:http://x/"}, b"{}")),
        ("PUT /bucket/key", s3_error(400, "RequestTimeout")),
        ("PUT /bucket/copy", s3_error(200, "InternalError")),
        (COMPLETE, reset),
        (COMPLETE, s3_error(500, "InternalError")),
        (COMPLETE, s3_error(200, "InternalError")),
    ],
    "github": [
        ("GET /repos/a/b", reply(500)),
        ("POST /graphql", reply(403, {"Retry-After-Ms": "1"})),
        ("POST /a/b.git/git-upload-pack", reset),
    ],
    "auto": [("POST /a.git/git-upload-pack", reset)],
}

NOT_RETRIED = {
    "openai": [
        ("POST /v1/chat/completions", NO_QUOTA),
        ("POST /v1/chat/completions", TOO_LARGE),
        ("POST /v1/chat/completions", reply(400)),
        ("POST /v1/chat/completions", stream(ROLE, WORD, FAILURE)),
        ("POST /v1/responses", reset),
        ("POST /v1/responses", reply(504)),
        ("POST /v1/threads/runs", stream(FAILURE)),
        *((f"POST /v1/{path}", reply(500)) for path in ("batches", "fine_tuning/jobs")),
        ("POST /v1/threads/t/messages", reply(500)),
    ],
    "anthropic": [
        ("POST /v1/messages", reply(500, {"X-Should-Retry": "false"})),
        ("POST /v1/messages", services.ANTHROPIC_STREAM),
        ("POST /v1/messages", stream(services.event("content_block_delta", text="api_error"))),
        ("POST /v1/messages/batches", reply(500)),
        ("POST /v1/threads/t/messages", reset),
    ],
    "stripe": [
        ("GET /v1/charges", reply(500, {"Stripe-Should-Retry": "false"})),
        ("POST /v1/charges", reply(500)),
    ],
    "aws": [
        ("POST /", reset),
        ("POST /", s3_error(503, "ServiceUnavailable")),
        ("POST /", aws_error("ValidationException", "No table is named ThrottledUsers.")),
        ("POST /", aws_error("ItemCollectionSizeLimitExceededException")),
        ("POST /bucket/key?uploads", reply(500)),
        ("GET /bucket/saved-error.xml", s3_error(200, "InternalError")),
        (COMPLETE, s3_error(200, "EntityTooSmall")),
    ],
    "github": [
        ("GET /repos/a/b", json_reply(403, {"message": "Resource not accessible"})),
        ("POST /repos/a/b/issues", reply(502)),
    ],
    "auto": [("POST /a.git/git-receive-pack", BUSY)],
    "none": [("POST /a.git/git-upload-pack", BUSY)],
}


def cases(table):
    return [
        pytest.param(profile, line, answer, id=f"{profile}-{index}")
        for profile, rows in table.items()
        for index, (line, answer) in enumerate(rows)
    ]


def attempts(profile, line, answer):
    return speaking(profile, Upstream(answer, OK)).fetch(*line.split(), body=b"{}").verdict[1]


@pytest.mark.parametrize("profile, line, answer", cases(RETRIED))
def test_these_are_retried(profile, line, answer):
    assert attempts(profile, line, answer) == 2


@pytest.mark.parametrize("profile, line, answer", cases(NOT_RETRIED))
def test_these_are_not(profile, line, answer):
    assert attempts(profile, line, answer) == 1


def test_a_secondary_limit_with_no_wait_names_a_minute():
    limit = json_reply(403, {"message": "You have exceeded a secondary rate limit."})
    proxy = speaking("github", Upstream(limit, OK), retry={"max_retry_after": "59s"})
    assert proxy.fetch().verdict == (403, 1, "retry-after")


def test_an_aws_sdks_own_retry_is_sent_once():
    proxy = speaking("aws", Upstream(reply(500)), retry={"max_retries": 1})
    for value, count in ("attempt=1; max=3", 2), ("ttl=20260101T000000Z; attempt=2; max=3", 1):
        assert proxy.fetch(headers={"amz-sdk-request": value}).verdict[1] == count


def test_a_key_that_the_user_wrote_beats_the_profiles_at_any_level():
    upstream = Upstream(reply(500), BUSY, OK)
    app = {"profile": "openai", "retry": {"safe": False}}
    proxy = Retryd(upstream, app=app, retry={"conditions": [503]})
    assert proxy.fetch().verdict == (500, 1, None)
    assert proxy.fetch("POST", "/v1/embeddings", body=b"{}").verdict == (503, 1, "not-idempotent")


@pytest.mark.parametrize(
    "profile, retry, line, answer",
    [
        ("openai", {"methods": ["GET"]}, "POST /v1/chat/completions", reset),
        ("openai", {"conditions": [503]}, "POST /v1/batches", reply(429)),
        ("openai", {"conditions": [503]}, "POST /v1/responses", reply(500)),
        ("aws", {"conditions": [503]}, COMPLETE, reset),
    ],
)
def test_a_profile_does_not_undo_a_written_key_through_another(profile, retry, line, answer):
    proxy = speaking(profile, Upstream(answer, OK), retry=retry)
    assert proxy.fetch(*line.split(), body=b"{}").verdict[1] == 1


def test_a_key_that_stays_locked_is_waited_for_past_max_retries():
    upstream = Upstream(reset, *[reply(409)] * 4, OK)
    proxy = speaking("stripe", upstream, retry={"max_retries": 1})
    assert proxy.fetch("POST", "/v1/charges", KEYED, b"a=1").verdict == (200, 6, None)


def test_a_key_that_is_still_locked_at_the_end_is_in_doubt():
    proxy = speaking("stripe", Upstream(reply(409)), retry={"max_retries": 0})
    response = proxy.fetch("POST", "/v1/charges", KEYED, b"a=1")
    assert (response.status, response["Retryd-In-Doubt"]) == (409, "true")


def test_a_write_in_doubt_tells_the_sdk_not_to_send_it_again():
    response = speaking("openai", Upstream(reply(504))).fetch("POST", "/v1/batches", body=b"{}")
    assert (response["Retryd-In-Doubt"], response["X-Should-Retry"]) == ("true", "false")


@pytest.mark.parametrize("profile", ["auto", "none", "git"])
def test_other_clients_get_a_problem_document(profile):
    response = speaking(profile, Upstream(reset), retry={"max_retries": 0}).fetch()
    assert response["Content-Type"] == "application/problem+json"
    assert set(response.json()) == {"title", "status", "detail", "error", "stop"}
    assert response.json()["error"] == "connection_terminated"


@pytest.mark.parametrize(
    "profile, limit", [("aws", s3_error(503, "SlowDown")), ("stripe", reply(429))]
)
def test_a_limit_that_names_no_wait_holds_the_requests_that_follow(profile, limit):
    upstream = Upstream(limit)
    proxy = speaking(profile, upstream, retry={"max_retries": 0})
    proxy.fetch()
    # The hold lasts a second, which a stalled machine can miss; each miss starts another.
    hasty = {"Retryd-Timeout-Ms": "200"}
    wait_until(lambda: proxy.fetch(headers=hasty).verdict == (429, 0, "throttled"), "a hold")


@pytest.mark.parametrize("listed", [True, False])
def test_a_profiles_breaker_is_the_upstreams(listed):
    """With the default pauses, which double up to 5 s, fifteen probes would take too long."""
    upstream = Upstream(reply(500))
    proxy = Retryd(upstream if listed else None, defaults={"profile": "aws"})

    def probed():
        time.sleep(0.05)  # so that the default's probe in each hundred refusals is as rare
        proxy.fetch("POST", f"{upstream.url}/", body=b"{}")
        return len(upstream.requests) >= 35

    wait_until(probed, "fifteen probes")


def test_a_preset_beats_the_profile():
    proxy = speaking("github", Upstream(BUSY, OK))
    proxy.configure(backoff=None, app={"preset": "database"})
    url = proxy.config["upstreams"]["app"]["url"]
    settings = run("explain", "-c", proxy.config_path, "GET", url).stdout
    assert "50ms" in settings, settings
