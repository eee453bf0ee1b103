"""The outbox's signatures, as the Standard Webhooks project's own library judges them."""

import base64
import json
import os

from harness import BUSY, OK, Upstream
from harness.store import with_outbox

from .clients import execute

EVENT = {"type": "invoice.paid", "note": "café ☕\n"}
BODY = json.dumps(EVENT, ensure_ascii=False, indent=1).encode()

VERIFY = """
const {Webhook} = require('standardwebhooks');
const [secret, body, headers] = JSON.parse(process.argv[1]);
try {
    console.log(JSON.stringify(new Webhook(secret).verify(Buffer.from(body, 'base64'), headers)));
} catch (error) {
    console.log(JSON.stringify(error.message));
}
"""
MISMATCH = "No matching signature found"


def new_secret(size=32):
    return "whsec_" + base64.b64encode(os.urandom(size)).decode()


def verify(secret, request, body=None):
    """The event that the library found in the request, or its reason to refuse it."""
    headers = {name: request[name] for name, _ in request.headers}
    arguments = [secret, base64.b64encode(body or request.body).decode(), headers]
    return json.loads(execute("node", "-e", VERIFY, json.dumps(arguments)))


def test_each_try_is_verified_and_a_forgery_is_not():
    secret, receiver = new_secret(), Upstream(BUSY, OK)
    with_outbox(receiver, {"secret": secret}).submit(body=BODY)
    first, second = receiver.wait_for_requests(2)
    assert verify(secret, first) == verify(secret, second) == EVENT
    assert verify(new_secret(), second) == MISMATCH
    assert verify(secret, second, BODY.replace(b"paid", b"void")) == MISMATCH


def test_a_receiver_may_hold_any_secret_of_a_list():
    secrets, receiver = [new_secret(size) for size in (24, 32, 64)], Upstream(OK)
    with_outbox(receiver, {"secret": secrets}).submit(body=BODY)
    request = receiver.wait_for_requests(1)[0]
    assert [verify(secret, request) for secret in secrets] == [EVENT] * 3


def test_a_clients_own_webhook_fields_do_not_spoil_the_signature():
    secret, receiver = new_secret(), Upstream(OK)
    stale = {"Webhook-Id": "mine", "Webhook-Timestamp": 1, "Webhook-Signature": "v1,AAAA"}
    with_outbox(receiver, {"secret": secret}).submit(headers=stale, body=BODY)
    assert verify(secret, receiver.wait_for_requests(1)[0]) == EVENT
