"""Every YAML example in the README and the manual loads, as a reader would paste it."""

import ipaddress
import re
import shutil
import textwrap
from pathlib import Path

import pytest
import yaml
from harness import ROOT, run, temporary_directory
from harness.tls import Authority

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/configuration.md").read_text()


def examples(pattern: str) -> list[object]:
    found = []
    for page in PAGES:
        text = page.read_text()
        for match in re.finditer(pattern, text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, match.start()) + 1
            if match[1]:
                found.append(pytest.param(textwrap.dedent(match[1]), id=f"{page.name}:{line}"))
    assert found, pattern
    return found


def make_certificates(directory: Path) -> None:
    """The files that the examples name, which a reader has made beforehand."""
    authority = Authority()
    server = authority.issue("app.test")
    (directory / "ca").mkdir()
    for name, source in {
        "ca/ca.pem": authority.cert_file,
        "ca/ca-key.pem": authority.key_file,
        "clients.pem": authority.cert_file,
        "server.pem": server.cert_file,
        "server-key.pem": server.key_file,
    }.items():
        shutil.copy(source, directory / name)


def check(text: str) -> str:
    """What `retryd check` has against the text, or nothing."""
    directory = temporary_directory()
    make_certificates(directory)
    path = directory / "retryd.yaml"
    path.write_text(text.replace("/etc/retryd/", f"{directory}/"))
    result = run("check", "-c", path)
    return f"exit {result.returncode}: {result.stderr}" if result.returncode != 0 else ""


@pytest.mark.parametrize("text", examples(r"^ *```ya?ml\n(.*?)^ *```"))
def test_a_fenced_example_loads(text):
    is_kubernetes = any("apiVersion" in (each or {}) for each in yaml.safe_load_all(text))
    assert is_kubernetes or check(text) == ""


# The second branch steps over other code spans, so that the text between two is not taken for one.
@pytest.mark.parametrize("text", examples(r"`([\[{][^`]*[\]}]|[a-z_.]+: [^`]+)`|`[^`\n]+`"))
def test_an_inline_example_is_yaml_to_retryd(text):
    assert check(f"x-example:\n  {text}\n") == ""


@pytest.mark.parametrize("path", re.findall(r"^### (\S+)$", REFERENCE, re.M))
def test_the_defaults_in_the_reference_can_be_pasted(path):
    table = REFERENCE.partition(f"### {path}\n")[2].partition("###")[0]
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)`", table, re.M)
    text = "".join(f"{key}: {value}\n" for key, value in rows)
    if path.endswith(".rules[]"):
        text += "status: 500\nthen: retry\n"
    if path == "listeners[].tls":
        text += "cert_file: server.pem\nkey_file: server-key.pem\n"
    for key in reversed(path.split(".")):
        text = textwrap.indent(text, "  ")
        if key == "NAME":
            text += "  url: http://app.test\n"
        if key.endswith("[]"):
            text = "  -\n" + textwrap.indent(text or "  {}\n", "  ")
        text = f"{key.removesuffix('[]')}:\n{text}"
    assert check(text) == ""


def test_no_proxy_holds_each_single_address_that_is_denied():
    denied = yaml.safe_load(re.findall(r"^\| `deny` \| `(.*?)`", REFERENCE, re.M)[0])
    networks = [ipaddress.ip_network(each) for each in denied]
    single = {str(each.network_address) for each in networks if each.num_addresses == 1}
    no_proxy = re.findall(r"export no_proxy=(\S+)", (ROOT / "docs/clients.md").read_text())[0]
    assert single and single <= set(no_proxy.split(","))
