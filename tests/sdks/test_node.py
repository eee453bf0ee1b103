"""The SDKs from npm: their recipes in docs/clients.md, and their view of retryd's errors."""

import json

import pytest
from harness import Retryd, Upstream, reply, reset

from . import services
from .clients import NODE_CLIENT, Recipe, execute, listener, node
from .services import TEXT, service


def behind(profile, upstream, **retry):
    app = {"profile": profile, "preserve_host": profile == "aws", "retry": retry}
    return listener(Retryd(upstream, app=app))


@pytest.mark.parametrize("heading", ["OpenAI", "Anthropic"])
def test_a_base_url_in_the_environment(heading):
    name = heading.lower()
    recipe = Recipe(heading, name, reset, service(name).failing, service(name).well)
    outcomes = json.loads(execute("sh", "-ec", f"{recipe['sh']}node {NODE_CLIENT} {name} ''"))
    assert (outcomes[0].get("text"), recipe.retries) == (TEXT, ["POST", "POST"])
    assert recipe.service.requests[0].target in ("/v1/chat/completions", "/v1/messages")


def test_stripes_recipe():
    recipe = Recipe("Stripe", "stripe", reset, service("stripe").well)
    setup = recipe["js"].replace("{protocol", "{telemetry: false, protocol")
    code = f"const key = 'dummy'; {setup} stripe.customers.create().then(c => console.log(c.name))"
    assert (execute("node", "-e", code).strip(), recipe.retries) == (TEXT, ["POST"])


def test_githubs_recipe():
    recipe = Recipe("GitHub", "github", reply(500), service("github").well)
    code = f"const {{Octokit}} = require('@octokit/core'); {recipe['js']}"
    code += "octokit.request('GET /repos/a/b').then(answer => console.log(answer.data.name))"
    assert (execute("node", "-e", code).strip(), recipe.retries) == (TEXT, ["GET"])


def test_the_javascript_aws_sdks_signature_holds_on_a_retry():
    upstream = Upstream(reset, services.S3())
    assert node("aws", behind("aws", upstream))[0].get("text") == TEXT
    assert upstream.requests[1]["Retryd-Retry"] == "1"


@pytest.mark.parametrize(
    "profile, overloaded, whole",
    [
        ("openai", services.OPENAI_OVERLOADED_STREAM, services.OPENAI_STREAM),
        ("anthropic", services.ANTHROPIC_OVERLOADED_STREAM, services.ANTHROPIC_STREAM),
    ],
    ids=["openai", "anthropic"],
)
def test_an_overload_in_a_stream_fails_the_sdk_alone_and_not_behind_retryd(
    profile, overloaded, whole
):
    alone = node(f"{profile}-stream", Upstream(overloaded, whole).url)[0]
    assert "overloaded" in alone["message"].lower()
    url = behind(profile, Upstream(overloaded, whole), hold_head="20s")
    assert node(f"{profile}-stream", url)[0].get("text") == TEXT


@pytest.mark.parametrize(
    "profile, usual",
    [
        ("openai", "InternalServerError"),
        ("anthropic", "InternalServerError"),
        ("stripe", "StripeAPIError"),
        ("aws", "S3ServiceException"),
        ("github", "RequestError"),
    ],
)
def test_retryds_own_error_is_the_sdks_usual_one_with_the_cause(profile, usual):
    url = behind(profile, Upstream(listening=False), max_retries=1, restart_grace=0)
    outcome = node(profile, url)[0]
    assert outcome["error"] == usual
    assert "retryd: " in outcome["message"] and "refused" in outcome["message"]


@pytest.mark.parametrize(
    "profile, attempts", [("openai", 6), ("anthropic", 6), ("stripe", 6), ("aws", 6 + 1 + 1)]
)
def test_the_sdks_retries_do_not_multiply_retryds(profile, attempts):
    upstream = Upstream(service(profile).failing)
    assert "error" in node(profile, behind(profile, upstream))[0]
    assert len(upstream.requests) == attempts


def test_an_empty_account_is_asked_once():
    upstream = Upstream(services.NO_QUOTA)
    assert node("openai", behind("openai", upstream))[0]["error"] == "RateLimitError"
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("fault", [reply(504), reset], ids=["504", "reset"])
def test_a_batch_in_doubt_is_created_once(fault):
    upstream = Upstream(fault)
    assert node("openai-batch", behind("openai", upstream))[0]["error"] == "InternalServerError"
    assert len(upstream.requests) == 1
