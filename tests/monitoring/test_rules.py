"""The alert rules and the dashboard, with Prometheus's own promtool."""

import json
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.servers import program
from tests.support import ROOT
from txst.serving.metrics import Metrics

RULES, DASHBOARD = (ROOT / "deploy" / "monitoring" / name for name in ("alerts.yaml", "dashboard.json"))
ALERTS = {rule["alert"]: rule for rule in YAML(typ="safe").load(RULES)["groups"][0]["rules"]}
QUERIES = [target["expr"] for panel in json.loads(DASHBOARD.read_bytes())["panels"] for target in panel["targets"]]


def requests(status, version=1, route="/v1/stylize"):
    return f'txst_requests_total{{job="a", route="{route}", version="{version}", status="{status}"}}'


def bucket(seconds):
    return f'txst_request_seconds_bucket{{job="a", route="/v1/stylize", version="1", le="{seconds}"}}'


def series(name, job="a", more=""):
    return f'{name}{{job="{job}"{more}}}'


# One hour, with a sample each minute. It has a few errors, and a short outage of the registry.
HEALTHY = {
    requests(200): "0+100x60",
    requests(500): "0+1x60",
    requests(400): "0+50x60",
    **dict.fromkeys((bucket(10), bucket(30), bucket("+Inf")), "0+100x60"),
    series("txst_queue_length"): "1x60",
    series("txst_queue_length", "b"): "0x60",
    series("txst_registry_up"): "1x54 0x5",
    series("txst_behind_alias"): "0x54 1x5",
    series("txst_withdrawn"): "0x60",
    series("txst_canary_share"): "0.05x60",
    series("txst_load_failures_total", more=', version="9"'): "1x60",
    series("txst_records_lost_total"): "3x60",
}
FAULTS = {
    "nothing": ({}, None),
    "a flood of ratings": ({requests(429, "none", "/v1/feedback"): "0+900x60"}, None),
    "one deployment gone": ({series("txst_queue_length", "b"): "0x30 stale"}, 'TxstServerMissing", job="b'),
    "a bad canary": ({requests(200, 2): "0+4x60", requests(500, 2): "0+1x60"}, 'TxstErrors", job="a", version="2'),
    "a full queue": ({requests(429, "none", "refused"): "0+20x60"}, 'TxstOverloaded", job="a'),
    "slow answers": ({bucket(10): "0+80x60"}, 'TxstSlow", job="a", version="1'),
    "a withdrawal": ({series("txst_withdrawn"): "0x55 1x5"}, 'TxstWithdrawnModel", job="a'),
    "a stuck alias": ({series("txst_behind_alias"): "0x30 1x30"}, 'TxstBehindAlias", job="a'),
    "a first failed load": (
        {series("txst_load_failures_total", more=', version="2"'): "_x50 1x10"},
        'TxstLoadFailures", job="a", version="2',
    ),
    "a long outage": ({series("txst_registry_up"): "1x30 0x30"}, 'TxstRegistryDown", job="a'),
    "a failing store": ({series("txst_records_lost_total"): "0x50 7x10"}, 'TxstRecordsLost", job="a'),
}


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_firing(folder, samples, alert, *, after="60m", every="1m"):
    """Fails unless `alert`, which is a name and its labels, is the only one that fires."""
    firing = 'count without (alertstate, severity) (ALERTS{alertstate="firing"})'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    case = {
        "interval": every,
        "input_series": [{"series": name, "values": values} for name, values in samples.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": after, "exp_samples": expected}],
    }
    (path := folder / "test.json").write_text(
        json.dumps({"rule_files": [str(RULES)], "evaluation_interval": every, "tests": [case]})
    )
    assert "SUCCESS" in promtool("test", "rules", path)


def test_promtool_accepts_the_rules():
    assert f"SUCCESS: {len(ALERTS)} rules found" in promtool("check", "rules", "--lint-fatal", RULES)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_fires_its_own_alert_and_no_other(fault, tmp_path):
    changes, alert = FAULTS[fault]
    check_firing(tmp_path, HEALTHY | changes, alert)


def test_a_server_that_was_never_scraped_is_missing(tmp_path):
    check_firing(tmp_path, {"up": "1x60"}, "TxstServerMissing")


def test_a_canary_is_undecided_after_a_week(tmp_path):
    samples = {series("txst_queue_length"): "0x200", series("txst_canary_share"): "0.05x200"}
    check_firing(tmp_path, samples, 'TxstCanaryUndecided", job="a', after="8d", every="1h")


def test_the_dashboards_queries_are_promql(tmp_path):
    filled = (re.sub(r"\$__\w+", "5m", query).replace("$job", ".*") for query in QUERIES)
    rules = [{"record": f"panel_{place}", "expr": query} for place, query in enumerate(filled)]
    (path := tmp_path / "panels.json").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"SUCCESS: {len(QUERIES)} rules found" in promtool("check", "rules", path)


def test_every_metric_and_label_that_they_name_is_the_servers():
    metrics = Metrics()
    for metric in vars(metrics).values():
        if names := getattr(metric, "_labelnames", ()):
            metric.labels(*names)  # a metric with labels has no sample until then
    exported = {sample.name: {*sample.labels} for family in metrics.registry.collect() for sample in family.samples}
    for query in (*(rule["expr"] for rule in ALERTS.values()), *QUERIES):
        named = set(re.findall(r"\b(?:txst|process)_\w+", query))
        assert named and named <= exported.keys(), query
        labels = {*re.findall(r'(\w+)[=!][~=]?"', query), *", ".join(re.findall(r"by \((.*?)\)", query)).split(", ")}
        assert labels - {"job", ""} <= {label for name in named for label in exported[name]}, query
