import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.urls import urls

DOCS = Path(__file__).parent.parent.parent / "docs"


@pytest.fixture(scope="module")
def metrics(server):
    server.post("/seen", {"urls": urls(5), "enqueue": True})
    server.request("POST", "/seen", b"nonsense")
    server.post("/snapshots")
    return server.get("/metrics")


def samples(metrics):
    return {x.name: x.value for family in text_string_to_metric_families(metrics) for x in family.samples}


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, which comes with Prometheus")
    return subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)


def test_the_alert_rules_and_the_manual_name_the_metrics_that_exist(metrics):
    assert samples(metrics)["urlseen_queue_pending"] == 5
    rules = yaml.safe_load((DOCS / "alerts.yml").read_text())["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"urlseen_\w+", rule["expr"])}
    assert used
    assert used <= samples(metrics).keys()
    documented = set(re.findall(r"`(urlseen_\w+)`", (DOCS / "monitoring.md").read_text()))
    assert documented == {re.sub(r"(?<=_seconds)_(bucket|count|sum)", "", x) for x in samples(metrics)}


def test_done_held_and_scheduled_urls_are_counted(serve):
    server = serve("--capacity", 100)
    server.call("PUT", "/hosts/example.org", {"budget": 3})
    server.post("/seen", {"urls": urls(7), "enqueue": True})
    ids = [claim["id"] for claim in server.post("/claim")["claims"]]
    server.post("/done", {"ids": ids, "again_seconds": [60, 60, None]})
    found = samples(server.get("/metrics"))
    names = ("done_total", "scheduled", "held", "pending", "oldest_seconds")
    assert [found[f"urlseen_queue_{name}"] for name in names] == [3, 2, 4, 0, 0]


def test_promtool_has_no_complaint(metrics):
    assert promtool("check", "metrics", input=metrics).stderr == ""
    assert promtool("check", "rules", DOCS / "alerts.yml").returncode == 0


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/"])
def test_head_is_answered_as_get_is(server, path):
    assert server.request("HEAD", path)[:2] == (200, "")
