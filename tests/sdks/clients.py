"""Runs SDKs in processes that know only dummy credentials and loopback addresses."""

import json
import os
import re
import subprocess
from typing import Any

from harness import ROOT, Retryd, Upstream, reserve_port, temporary_directory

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


class Recipe:
    """One section of docs/clients.md, with its YAML running in front of a stand-in.

    Every host that it names becomes the stand-in, and every port one of the proxy's. A loopback
    address picks no profile, so the test names the one that `auto` would.
    """

    def __init__(self, heading: str, service: Upstream, profile: str) -> None:
        page = (ROOT / "docs/clients.md").read_text()
        section = re.split(r"^#+ ", page.split(f"# {heading}\n")[1], flags=re.M)[0]
        section = re.sub(r"https?://[a-z][\w.:-]+", service.url, section)
        section = re.sub(r"\b8081\b", "{port}", re.sub(r"\b3128\b", "{forward_port}", section))
        self._blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S))
        rest = f"defaults: {{profile: {profile}}}\nadmin: {{address: '127.0.0.1:{{admin_port}}'}}\n"
        self.proxy = Retryd(text=self._blocks["yaml"] + rest)

    def __getitem__(self, language: str) -> str:
        code = self._blocks[language].replace("{port}", str(self.proxy.port))
        return code.replace("{forward_port}", str(self.proxy.forward_port))
