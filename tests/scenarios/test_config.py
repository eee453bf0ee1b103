"""retryd check, explain and schema, on the examples and on files as people save them."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from harness import BUILD, ROOT, run, temporary_directory

EXAMPLES = sorted((ROOT / "conf").glob("*.yaml"))
PAYMENTS = ROOT / "conf/payments.yaml"
MANUAL = ROOT / "docs/configuration.md"
CHARGE = ["POST", "http://127.0.0.1:8081/v1/charges"]

each_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)


def saved(content: str | bytes) -> str:
    path = temporary_directory() / "retryd.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def explain(content: str | bytes, *request: str) -> str:
    result = run("explain", "-c", saved(content), *request)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module")
def schema() -> jsonschema.Draft7Validator:
    document = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(document)
    return jsonschema.Draft7Validator(document)


@each_example
def test_an_example_passes_the_check_and_the_schema_and_is_in_the_manual(path, schema):
    result = run("check", "-c", path)
    assert (result.returncode, result.stderr) == (0, "")
    schema.validate(yaml.safe_load(path.read_text()))
    assert f"(../conf/{path.name})" in MANUAL.read_text()


def test_the_manual_opens_with_a_valid_file():
    result = run(
        "check", "-c", saved(re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)[0])
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_reference_is_the_option_table():
    table = run("markdown", name="config-manual").stdout
    assert "| `max_retries` | `5` |" in table
    assert MANUAL.read_text().endswith(table), "paste in the output of `config-manual markdown`"


def test_the_reference_and_the_man_page_have_every_option(schema):
    sections = [schema.schema, *schema.schema["definitions"].values()]
    names = {name for section in sections for name in section["properties"]}
    page = BUILD / "retryd.yaml.5"
    for text in (MANUAL.read_text().partition("## Reference")[2], page.read_text()):
        assert names - set(re.findall(r"\w+", text.replace("\\fB", " "))) == set()
    groff = subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True, text=True)
    assert (groff.returncode, groff.stderr) == (0, "")


@pytest.mark.parametrize(
    "text, valid",
    [
        ("", True),
        ("defaults:\nlog: {}\nupstreams: []", True),
        ("x-a: &a {max_retries: '2'}\ndefaults: {retry: {<<: *a, methods: get}}", True),
        ("defaults: {outbox: {keep: 30d, give_up_after: 1d12h}}", True),
        ("defaults: {timeouts: {total: off, idle: 1m30s}, backoff: {base: 0, jitter: FULL}}", True),
        ("defaults: {budget: {ratio: 10%}, hedge: {after: p99.9}}", True),
        ("defaults: {retry: {conditions: [5xx, 429, reset], max_body: 1.5MB}}", True),
        ("process: {workers: auto}\ndns: {servers: }", True),
        ("retry: {}", False),
        ("defaults: {retry: {max_retrys: 1}}", False),
        ("defaults: {retry: {max_retries: -1}}", False),
        ("defaults: {retry: {max_retries: 1.5}}", False),
        ("defaults: {retry: {conditions: [timeouts]}}", False),
        ("defaults: {timeouts: {total: 30}}", False),
        ("defaults: {backoff: {jitter: some}}", False),
        ("upstreams: {a: {url: 'ftp://a'}}", False),
        ("upstreams: {a: {url: 'http://a', routes: [{budget: {}}]}}", False),
        ("listeners: [{address: 8080}]", False),
        ("fleet: {redis: 'rediss://a', tls: {server_name: b}}", True),
        ("upstreams: {a: {url: 'http://a', tls: {server_name: b}, outbox: {mode: off}}}", True),
        ("fleet: {redis: 'http://a'}", False),
    ],
)
def test_the_schema_agrees_with_the_check(text, valid, schema):
    assert run("check", "-c", saved(text)).returncode == (0 if valid else 2)
    assert schema.is_valid(yaml.safe_load(text)) == valid


def test_a_warning_goes_to_stderr_and_the_check_still_passes():
    result = run("check", "-c", saved("defaults: {preset: external}"))
    assert result.returncode == 0 and "1 warning" in result.stdout
    assert re.search(r"warning: defaults: .*unreachable", result.stderr)


def test_the_check_opens_certificates_beside_the_file():
    path = saved("upstreams:\n  a:\n    url: https://a\n    tls: {ca_file: ca.pem}\n")
    result = run("check", "-c", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"{path}:4:10: upstreams.a: ")
    assert path.replace("retryd.yaml", "ca.pem: No such file") in result.stderr


SAVINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").replace("\n \t\n", "\n  \n"),
    "other case": lambda text: text.replace("POST", "post").replace("generate", "Generate"),
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_a_file_means_the_same_however_it_was_saved(save):
    text = PAYMENTS.read_text()
    assert explain(save(text), *CHARGE) == explain(text, *CHARGE)


def bomb(level: str) -> str:
    """Each of 30 anchors holds the one before it ten times."""
    lines = (f"x-{n + 1}: &a{n + 1} {level % ', '.join([f'*a{n}'] * 10)}" for n in range(30))
    return "\n".join(["x-0: &a0 {a: b}", *lines])


@pytest.mark.parametrize(
    "text, cause",
    [
        (bomb("[%s]"), "aliases expand to too many values"),
        (bomb("{<<: [%s]}"), "aliases expand to too many values"),
        ("[" * 1_000_000, "nested too deeply"),
        ("{a: " * 1_000_000, "nested too deeply"),
        ("#" * (16 * 2**20 + 1), "too large"),
    ],
    ids=["aliases", "merges", "lists", "mappings", "size"],
)
def test_a_file_past_a_limit_is_refused_by_name(text, cause):
    result = run("check", "-c", saved(text))
    assert result.returncode == 2
    assert re.fullmatch(rf"\S+:\d+:\d+: .*{cause}: the limit is .*\n", result.stderr)


@pytest.mark.parametrize(
    "request_line, expected",
    [
        ("post http://localhost:8081/v1/charges/1?a", ["routes[0]", "yes: retryd generates"]),
        ("POST http://payments.example.com/v1/payouts", ["routes[1]", "no: POST is not in"]),
        ("GET http://payments.example.com/v1/charges", ["Route:     none", "yes: GET is in"]),
        ("GET https://other.example.com/", ["unlisted", "CONNECT tunnel", "max_retries: 5"]),
        ("CONNECT payments.example.com:443", ["only the dial", "max_retries: 3"]),
        ("GET unix:/run/a.sock", ["none has that path"]),
    ],
)
def test_explain_finds_the_route_and_says_whether_it_retries(request_line, expected):
    output = explain(PAYMENTS.read_text(), *request_line.split())
    assert [words for words in expected if words not in output] == []


@pytest.mark.parametrize(
    "text, url, expected",
    [
        ("forward: {unlisted: deny}", "http://a/", "403, because of forward.unlisted"),
        ("forward: {deny: 127.0.0.0/8}", "http://127.1/", "403, because of forward.deny"),
        ("defaults: {retry: {max_retries: 0}}", "http://a/", "no: retry.max_retries is 0"),
        ("upstreams: {a: {url: 'http://b/v1/', hosts: a}}", "http://a/c", "http://b:80/v1/c\n"),
        ("", "http://a/", "profile: git  # the default for most hosts; it only makes a git fetch"),
        ("", "http://a/", "base: 100ms"),
        ("defaults: {profile: git}", "http://a/", "base: 1s"),
        ("", "http://api.stripe.com/", "profile: stripe\n"),
        ("", "http://127.0.0.1:3128/", "a forward proxy; give the URL"),
    ],
)
def test_explain_says_what_becomes_of_a_request(text, url, expected):
    assert expected in explain(text, "GET", url)


def test_explain_says_what_is_hedged_and_warns_of_a_write():
    text = "defaults: {hedge: {after: p95}}"
    assert "Hedged:    yes\n" in explain(text, "GET", "http://a/")
    assert "after a later write" in explain(text, "PUT", "http://a/")
    assert "Hedged:" not in explain(text, "POST", "http://a/")


def test_explain_gives_each_delay_and_the_worst_case():
    text = "defaults: {backoff: {base: 2s, jitter: equal}, timeouts: {total: 10s}}"
    assert (
        "  retry 1: 1s to 2s\n"
        "  retry 2: 2s to 4s\n"
        "  retry 3: 4s to 8s, if the deadline allows\n"
        "  retry 4 and later: unreachable within timeouts.total\n\n"
        "Worst-case wait\n"
        "  in backoff: 10s\n"
    ) in explain(text, "GET", "http://a/")


def test_explain_stays_short_for_a_million_retries():
    text = "defaults: {retry: {max_retries: 1000000}, timeouts: {total: off}}"
    output = explain(text, "GET", "http://a/")
    assert "retry 1000000: 0 to 30s" in output and output.count("\n") < 200


@pytest.mark.parametrize("preset", ["api", "database", "queue", "external"])
def test_the_policy_that_explain_prints_loads_as_itself(preset):
    text = f"defaults: {{preset: {preset}, hedge: {{after: p95}}, retry: {{conditions: 5xx}}}}"
    output = explain(text, "GET", "http://a/")
    assert explain("defaults:" + output.partition("Policy")[2], "GET", "http://a/") == output


@pytest.mark.parametrize("words, cause", [(["GET", "a.example"], "URL"), (["/", "GET"], "METHOD")])
def test_explain_refuses_a_bad_request(words, cause):
    result = run("explain", *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"bad {cause}" in result.stderr
