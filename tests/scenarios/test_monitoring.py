"""The alert rules and the Grafana dashboard, against a real Prometheus."""

import json
import re
import subprocess
from urllib.parse import urlencode

import yaml
from harness import (
    BUSY,
    OK,
    ROOT,
    Retryd,
    Upstream,
    accepts,
    fetch,
    reserve_port,
    spawn,
    temporary_directory,
    wait_until,
)

MONITORING = ROOT / "conf/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


def start_prometheus(target_port):
    directory, port = temporary_directory(), reserve_port()
    job = {"job_name": "retryd", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [job],
        "rule_files": [str(MONITORING / "alerts.yaml")],
    }
    (directory / "prometheus.yaml").write_text(json.dumps(config))
    spawn(
        [
            "prometheus",
            f"--config.file={directory}/prometheus.yaml",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address=127.0.0.1:{port}",
            "--log.level=error",
        ]
    )
    wait_until(lambda: accepts(port) and fetch(port, target="/-/ready").status == 200, "Prometheus")
    return port


def query(port, expression):
    """The values that are numbers, with the variables that Grafana would fill in for "All"."""
    expression = re.sub(r"\$(instance|upstream)", ".+", expression)
    expression = expression.replace("$__rate_interval", "1m")
    answer = fetch(port, target="/api/v1/query?" + urlencode({"query": expression})).json()
    assert answer["status"] == "success", (expression, answer)
    return [each["value"][1] for each in answer["data"]["result"] if each["value"][1] != "NaN"]


def test_the_alerts_fire_when_they_should():
    subprocess.run(["promtool", "test", "rules", MONITORING / "alerts.test.yaml"], check=True)


def test_the_manual_lists_every_alert():
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"`(Retryd[A-Z]\w+)`", manual)) == {rule["alert"] for rule in RULES}


def test_every_query_finds_data():
    upstream = Upstream(OK)
    proxy = Retryd(upstream, retry={"max_retries": 1}, breaker={"enabled": False})
    prometheus = start_prometheus(proxy.admin_port)

    def has_data(expression):
        upstream.play(BUSY, OK, BUSY)
        proxy.fetch()
        proxy.fetch()
        return query(prometheus, expression)

    expressions = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        expressions.append(f'{metric}{{{label}!=""}}')
    for rule in RULES:
        expressions += re.findall(r"retryd_\w+(?:\{.*?\})?", rule["expr"])
    for expression in expressions:
        wait_until(lambda: has_data(expression), f"data for {expression}")
