"""Stand-ins for each service: what it answers when it is well, failing and rate limiting."""

import functools
import gzip
import hashlib
import hmac
import json
import re
import subprocess
from dataclasses import dataclass
from urllib.parse import parse_qs

from harness import Connection, Message, chunk, head, reply, temporary_directory
from harness.upstream import Step

AWS_SECRET = "dummy-secret"
TEXT = "Hello"


def json_reply(status: int, document: object, headers: dict[str, str] | None = None) -> bytes:
    fields = {"Content-Type": "application/json", **(headers or {})}
    return reply(status, fields, json.dumps(document).encode())


def event(kind: str, **data: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()


STREAM_HEAD = head(
    "HTTP/1.1 200 OK", {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
)


def stream(*events: bytes) -> bytes:
    return STREAM_HEAD + b"".join(map(chunk, [*events, b""]))


def api_error(status: int, kind: str, code: str, headers: dict[str, str] | None = None) -> bytes:
    """OpenAI, Anthropic and Stripe all put an object under `error`."""
    error = {"type": kind, "code": code, "message": code}
    return json_reply(status, {"type": "error", "error": error}, headers)


def s3_error(status: int, code: str) -> bytes:
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return reply(status, {"Content-Type": "application/xml"}, body.encode())


NO_QUOTA = api_error(429, "insufficient_quota", "insufficient_quota")

_CREATED = event("response.created", response={"id": "resp_1", "status": "in_progress"})
OPENAI_STREAM = stream(_CREATED, event("response.output_text.delta", delta=TEXT))
OPENAI_OVERLOADED_STREAM = stream(
    _CREATED, event("error", error={"code": "server_is_overloaded", "message": "Overloaded"})
)

_STARTED = event("message_start", message={"role": "assistant", "content": [], "usage": {}})
_BLOCK = event("content_block_start", index=0, content_block={"type": "text", "text": ""})
ANTHROPIC_STREAM = stream(
    _STARTED,
    _BLOCK,
    event("content_block_delta", index=0, delta={"type": "text_delta", "text": TEXT}),
    event("content_block_stop", index=0),
    event("message_stop"),
)
ANTHROPIC_OVERLOADED_STREAM = stream(
    _STARTED, _BLOCK, event("ping"), event("error", error={"type": "overloaded_error"})
)


def has_valid_signature(request: Message) -> bool:
    """Checks Signature Version 4 against the request as it arrived, as S3 does."""
    parts = dict(re.findall(r"(\w+)=([^, ]+)", request["Authorization"] or ""))
    scope = parts["Credential"].partition("/")[2]
    path, _, query = request.target.partition("?")
    pairs = sorted(each.partition("=")[::2] for each in query.split("&") if each)
    lines = [request.method, path, "&".join(map("=".join, pairs))]
    lines += [f"{name}:{request[name]}" for name in parts["SignedHeaders"].split(";")]
    unsigned = request["X-Amz-Content-Sha256"] == "UNSIGNED-PAYLOAD"
    payload = "UNSIGNED-PAYLOAD" if unsigned else hashlib.sha256(request.body).hexdigest()
    lines += ["", parts["SignedHeaders"], payload]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{AWS_SECRET}".encode()
    for text in *scope.split("/"), f"AWS4-HMAC-SHA256\n{request['X-Amz-Date']}\n{scope}\n{digest}":
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == parts["Signature"]


class S3:
    """A step that stores one object, whole or in parts."""

    def __init__(self) -> None:
        self.object = b""
        self._parts: dict[int, bytes] = {}

    def __call__(self, connection: Connection, request: Message) -> None:
        valid = has_valid_signature(request)
        connection.send(self._store(request) if valid else s3_error(403, "SignatureDoesNotMatch"))

    def _store(self, request: Message) -> bytes:
        query = parse_qs(request.target.partition("?")[2], keep_blank_values=True)
        if "uploads" in query:
            return reply(200, body=b"<Result><UploadId>1</UploadId></Result>")
        if "partNumber" in query:
            self._parts[int(query["partNumber"][0])] = request.body
        elif "uploadId" in query:
            numbers = re.findall(rb"<PartNumber>(\d+)", request.body)
            self.object = b"".join(self._parts[int(number)] for number in numbers)
            return reply(200, body=b"<Result><ETag>whole</ETag></Result>")
        else:
            self.object = request.body
        return reply(200, {"ETag": f'"{TEXT}"'})


class Git:
    """A step that serves a repository with one file, README, over version 2 of smart HTTP."""

    def __init__(self) -> None:
        self._directory = temporary_directory()
        (self._directory / "README").write_text(TEXT)
        for command in "init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a":
            self._git(command, b"")

    @functools.cache
    def _git(self, command: str, data: bytes) -> bytes:
        env = {"GIT_PROTOCOL": "version=2", "GIT_CONFIG_NOSYSTEM": "1", "PATH": "/usr/bin:/bin"}
        argv = ["git", "-C", str(self._directory), *command.split()]
        return subprocess.run(argv, input=data, env=env, capture_output=True, check=True).stdout

    def __call__(self, connection: Connection, request: Message) -> None:
        data = gzip.decompress(request.body) if request["Content-Encoding"] else request.body
        flag, kind = ("", "result") if data else ("--advertise-refs", "advertisement")
        body = self._git(f"upload-pack --stateless-rpc {flag} .", data)
        connection.send(reply(200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, body))


@dataclass
class Service:
    well: Step
    failing: bytes
    limiting: bytes


def service(profile: str) -> Service:
    """Of these, Stripe and S3 name no wait when they limit a client."""
    wait = {"Retry-After": "1"}
    match profile:
        case "openai":
            return Service(
                json_reply(200, {"choices": [{"message": {"content": TEXT}}]}),
                api_error(500, "server_error", "server_error"),
                api_error(429, "requests", "rate_limit_exceeded", wait),
            )
        case "anthropic":
            return Service(
                json_reply(200, {"content": [{"type": "text", "text": TEXT}]}),
                api_error(529, "overloaded_error", "overloaded"),
                api_error(429, "rate_limit_error", "rate_limit", wait),
            )
        case "stripe":
            return Service(
                json_reply(200, {"id": "cus_1", "object": "customer", "name": TEXT}),
                api_error(503, "api_error", "unavailable"),
                api_error(429, "invalid_request_error", "rate_limit"),
            )
        case "aws":
            return Service(S3(), s3_error(500, "InternalError"), s3_error(503, "SlowDown"))
        case "github":
            return Service(
                json_reply(200, {"name": TEXT}),
                json_reply(502, {"message": "Server Error"}),
                json_reply(403, {"message": "You have exceeded a secondary rate limit."}, wait),
            )
    return Service(Git(), reply(503), reply(429, wait))
