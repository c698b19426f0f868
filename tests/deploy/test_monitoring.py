"""A real Prometheus, with the shipped configuration and rules, scrapes a real server."""

import json
import math
import re
import subprocess
import urllib.request
from contextlib import suppress
from urllib.error import URLError
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml

from tests.deploy.programs import DEPLOY, ROOT, needs, output_of
from tests.servers import Server, eventually, free_address

pytestmark = needs("prometheus", "promtool")

READ, WRITE = "read-token-0123456789", "write-token-0123456789"
RULES = DEPLOY / "prometheus" / "alerts.yml"
DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "equiquant.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
# What Grafana puts in the place of the dashboard's variables.
VARIABLES = {"$map": ".+", "$instance": ".+", "$__rate_interval": "1m"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("scraped"), "--read-token", READ, "--write-token", WRITE) as running:
        yield running


@pytest.fixture(scope="module")
def ask(guarded, tmp_path_factory):
    """Asks Prometheus's API. Only the target, the paths and the pace differ from the shipped configuration."""
    folder, address = tmp_path_factory.mktemp("prometheus"), free_address()
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"], job["authorization"]["credentials_file"] = [{"targets": [guarded.http]}], "token"
    (folder / "token").write_text(READ)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, **parameters):
        with opener.open(f"http://{address}/api/v1/{path}?{urlencode(parameters)}", timeout=30) as reply:
            return json.load(reply)["data"]

    def scraping():
        with suppress(URLError):
            return [value for _, value in (one["value"] for one in ask("query", query="up")["result"])] == ["1"]

    words = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *words, "--log.level=warn"], cwd=folder) as process:
        try:
            eventually(scraping, 60)
            yield ask
        finally:
            process.kill()


@pytest.fixture(scope="module")
def metrics(guarded, ask):
    """The server's metrics, once it has had every kind of work under Prometheus's eyes."""
    rng = np.random.default_rng(0)
    with guarded.client(token=WRITE) as client:
        mic, palette = client.create_scalar("mic", levels=8), client.create_vector("palette", 2, (4, 4))
        mic.update(rng.normal(0, 0.5, 50_000), "noise")
        mic.update(rng.normal(0, 1.2, 50_000))
        mic.pin("reference")
        palette.update(rng.random((5000, 2)))
        client.create_scalar("room", sample_rate=8000).update(rng.normal(size=40_000))

        def scraped():
            mic.update(rng.normal(0, 1.2, 5000))
            mic.codebook()
            gauges = ("pin_psi", "snr_decibels", "topographic_error_ratio")
            wanted = "".join(f"equiquant_{gauge} and on () " for gauge in gauges)
            return ask("query", query=wanted + "rate(equiquant_calls_total{method='GetCodebooks'}[1m]) > 0")["result"]

        eventually(scraped, 90)
    return guarded.get("/metrics", Authorization=f"Bearer {READ}").decode()


def metric_names(text):
    return set(re.findall(r"\bequiquant_[a-z_]+", text))


def exported(metrics):
    return set(re.findall(r"^# TYPE (equiquant_\w+)", metrics, re.MULTILINE))


def test_the_rules_pass_their_unit_tests():
    output_of("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yml")
    output_of("promtool", "test", "rules", RULES.with_name("alerts_test.yml"))


def test_promtool_passes_the_metrics(metrics):
    output_of("promtool", "check", "metrics", input=metrics)


@pytest.mark.usefixtures("metrics")
def test_every_dashboard_query_returns_data(ask):
    assert len(QUERIES) > 20
    for query in QUERIES:
        for variable, value in VARIABLES.items():
            query = query.replace(variable, value)
        assert any(math.isfinite(float(one["value"][1])) for one in ask("query", query=query)["result"]), query
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert ask(f"label/{label}/values", **{"match[]": metric})


def test_the_rules_use_real_metrics_and_a_healthy_server_raises_none(ask, metrics):
    assert metric_names(RULES.read_text()) <= exported(metrics)
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert {(rule["health"], rule["state"]) for rule in rules} == {("ok", "inactive")}


def test_the_manual_lists_every_metric_and_alert(metrics):
    page = (ROOT / "docs" / "monitoring.md").read_text()
    assert metric_names(page) == exported(metrics)
    assert set(re.findall(r"Equiquant\w+", page)) == set(re.findall(r"alert: (\w+)", RULES.read_text()))
