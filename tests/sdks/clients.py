"""Runs SDKs in processes that know only dummy credentials and loopback addresses."""

import json
import os
import re
import subprocess
from typing import Any

from harness import ROOT, Retryd, reserve_port, temporary_directory
from harness.tls import Authority, TlsUpstream
from harness.upstream import Step

from .services import AWS_SECRET

NODE_CLIENT = ROOT / "tests/sdks/client.js"


def environment() -> dict[str, str]:
    """Nothing is inherited, so no real key, proxy or config file can take part."""
    nowhere = f"http://127.0.0.1:{reserve_port()}"
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(temporary_directory()),
        "NODE_PATH": str(ROOT / "build/sdks/node_modules"),
        "OPENAI_BASE_URL": nowhere,
        "ANTHROPIC_BASE_URL": nowhere,
        "ANTHROPIC_OPEN_TELEMETRY": "false",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
    }


def execute(*argv: object) -> str:
    """Runs a command in an empty directory, and returns its output."""
    env = environment()
    words = [str(word) for word in argv]
    result = subprocess.run(
        words, env=env, cwd=env["HOME"], capture_output=True, text=True, timeout=150
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def node(call: str, url: str, count: int = 1, rate: float = 1) -> list[dict[str, Any]]:
    """How each call of client.js ended: `text`, or else `error` and `message`."""
    return json.loads(execute("node", NODE_CLIENT, call, url, count, rate))


def python(code: str) -> str:
    return execute("/usr/bin/python3", "-c", code).strip()


def listener(proxy: Retryd) -> str:
    return f"http://127.0.0.1:{proxy.port}"


def snippets(heading: str) -> dict[str, str]:
    """The code in one section of docs/clients.md, by language."""
    page = (ROOT / "docs/clients.md").read_text()
    section = re.split(r"^#+ ", page.split(f"# {heading}\n")[1], flags=re.M)[0]
    return dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S))


class Recipe:
    """One section of docs/clients.md, with its YAML running in front of a stand-in that has TLS.

    Every host that it names becomes the stand-in, and every port one of the proxy's. A loopback
    address picks no profile, so the test names the one that `auto` would.
    """

    def __init__(self, heading: str, profile: str, *script: Step) -> None:
        authority = Authority()
        self.service = TlsUpstream(*script, certificate=authority.issue("127.0.0.1"))
        self._snippets = snippets(heading)
        self._proxy = Retryd(env=authority.environment, running=False)
        defaults = f"defaults: {{profile: {profile}, backoff: {{base: 1ms}}}}\n"
        admin = "admin: {address: '127.0.0.1:{admin_port}'}\n"
        self._proxy.configure(text=self["yaml"] + defaults + admin)
        self._proxy.start()

    def __getitem__(self, language: str) -> str:
        ports = {"8081": self._proxy.port, "3128": self._proxy.forward_port}
        code = re.sub(
            r"\b(8081|3128)\b", lambda port: str(ports[port[0]]), self._snippets[language]
        )
        return re.sub(r"://[a-z][\w.-]+", f"://{self.service.authority}", code)

    @property
    def retries(self) -> list[str]:
        """The methods of the requests that retryd, and not the client, sent again."""
        return [each.method for each in self.service.requests if each["Retryd-Retry"]]
