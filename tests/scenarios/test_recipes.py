"""The recipes in docs/clients.md whose clients Debian has, and those clients' view of an error."""

import hashlib
import random

import pytest
from harness import BUSY, OK, Retryd, Upstream, early, reset, then
from sdks.clients import Recipe, execute, listener, python, snippets
from sdks.services import S3, TEXT, Git, s3_error, service

STRIPE = "import stripe\nstripe.api_key, stripe.enable_telemetry = 'dummy', False\n"
PUT = "print(s3.put_object(Bucket='bucket', Key='a b/c+d', Body=b'data')['ETag'])"


def shell(script):
    return execute("sh", "-ec", script)


def failing_once(step):
    """Fails the first attempt of every request."""
    return lambda client, request: then(step if request["Retryd-Retry"] else BUSY)(client, request)


def test_https():
    recipe = Recipe("HTTPS", "auto", failing_once(OK))
    assert (shell(recipe["sh"]), recipe.retries) == ("okok", ["GET", "GET"])


def test_the_proxy_variables():
    upstream = Upstream(BUSY, OK)
    exports = snippets("The proxy variables")["sh"].replace("3128", str(Retryd().forward_port))
    assert shell(f"{exports}curl {upstream.url}") == "ok"


def test_git():
    recipe = Recipe("Git", "github", failing_once(Git()))
    assert shell(f"{recipe['sh']}cat repo/README") == TEXT
    assert recipe.retries == ["GET", "POST", "POST"]


def test_git_shows_retryds_status():
    proxy = Retryd(Upstream(reset), retry={"max_retries": 0})
    assert "502" in shell(f"! git ls-remote {listener(proxy)}/repo.git 2>&1")


def test_stripe():
    recipe = Recipe("Stripe", "stripe", reset, BUSY, service("stripe").well)
    assert python(f"{STRIPE}{recipe['python']}print(stripe.Customer.create().name)") == TEXT
    assert recipe.retries == ["POST", "POST"]
    assert len({each["Idempotency-Key"] for each in recipe.service.requests}) == 1


def stripe_error(upstream):
    proxy = Retryd(upstream, app={"profile": "stripe"}, retry={"restart_grace": 0})
    return python(
        f"{STRIPE}stripe.api_base, stripe.max_network_retries = '{listener(proxy)}', 2\n"
        "try: stripe.Customer.create()\n"
        "except stripe.error.APIError as error: print(error.http_status, error)"
    )


def test_stripe_raises_its_usual_error_with_the_cause():
    error = stripe_error(Upstream(listening=False))
    assert error.startswith("502 retryd: ") and "refused" in error


def test_stripes_retries_do_not_multiply_retryds():
    upstream = Upstream(service("stripe").failing)
    assert stripe_error(upstream).startswith("503")
    assert len(upstream.requests) == 6


@pytest.mark.parametrize(
    "heading", ["AWS", "AWS through a mapped listener", "S3-compatible stores"]
)
def test_a_signature_holds_on_a_retry(heading):
    recipe = Recipe(heading, "aws", s3_error(500, "InternalError"), S3())
    assert (python(recipe["python"] + PUT), recipe.retries) == (f'"{TEXT}"', ["PUT"])


def boto_error(proxy, name, call):
    return python(
        "import boto3, botocore.config, botocore.exceptions\n"
        "once = botocore.config.Config(retries={'total_max_attempts': 1})\n"
        f"client = boto3.client('{name}', endpoint_url='{listener(proxy)}', config=once)\n"
        f"try: client.{call}\n"
        "except botocore.exceptions.ClientError as error: print(error)"
    )


def test_a_signature_for_the_listener_fails_as_the_manual_says():
    proxy = Retryd(Upstream(S3()), app={"profile": "aws"})
    assert "SignatureDoesNotMatch" in boto_error(proxy, "s3", "put_object(Bucket='b', Key='k')")


@pytest.mark.parametrize(
    "name, call",
    [
        ("s3", "list_buckets()"),
        ("s3", "create_multipart_upload(Bucket='bucket', Key='k')"),
        ("dynamodb", "list_tables()"),
        ("lambda", "list_functions()"),
        ("sts", "get_caller_identity()"),
        ("ec2", "describe_regions()"),
        ("route53", "list_hosted_zones()"),
    ],
)
def test_boto_raises_its_usual_error_in_each_protocol(name, call):
    proxy = Retryd(Upstream(listening=False), app={"profile": "aws"}, retry={"max_retries": 0})
    error = boto_error(proxy, name, call)
    assert "(BadGateway)" in error and "retryd: " in error and "refused" in error


def test_a_multipart_upload_needs_no_settings():
    store, size = S3(), 25 << 20

    def answer(connection, request):
        """The first attempt of each part is lost, and that of the completion fails in a 200."""
        first = "uploadId" in request.target and not request["Retryd-Retry"]
        fault = reset if request.method == "PUT" else s3_error(200, "InternalError")
        then(fault if first else store)(connection, request)

    def serve(connection, request):
        if request["Expect"]:
            connection.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        answer(connection, connection.read_body(request))

    recipe = Recipe("AWS", "aws", early(serve))
    python(
        f"{recipe['python']}import io, random, boto3.s3.transfer\n"
        "parts = boto3.s3.transfer.TransferConfig(multipart_chunksize=20 << 20)\n"
        f"s3.upload_fileobj(io.BytesIO(random.Random(1).randbytes({size})), 'b', 'k', Config=parts)"
    )
    expected = random.Random(1).randbytes(size)
    assert hashlib.sha256(store.object).digest() == hashlib.sha256(expected).digest()
    assert recipe.retries == ["PUT", "PUT", "POST"]
