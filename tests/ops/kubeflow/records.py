"""What Kubeflow's real programs answered, to which the stubs are held. TXST_RECORD=1 makes the real tests write it."""

import json
import os
from pathlib import Path

import requests
from ruamel.yaml import YAML

FILE = Path(__file__).with_name("records.json")
LITERAL = ("status", "mode", "max_concurrency", "no_catchup", "cron", "code")  # of other fields, only the type is kept
OPAQUE = ("pipeline_spec", "runtime_config", "details")


def recorded(name):
    return json.loads(FILE.read_text())[name]


def require_recorded(name, found):
    if os.environ.get("TXST_RECORD"):
        FILE.write_text(json.dumps(json.loads(FILE.read_text()) | {name: found}, indent=1, sort_keys=True) + "\n")
    assert found == recorded(name)


def conversation(host, pipeline, namespace, **options):
    """The status and the shape of the reply to each kind of request that txst makes."""
    replies, (spec, platform) = {}, YAML(typ="safe").load_all(pipeline.read_text())

    def ask(title, method, path, body=None, **query):
        reply = requests.request(method, f"{host}/apis/v2beta1/{path}", json=body, params=query, **options)
        replies[title] = {"http": reply.status_code, "reply": _shape(reply.json())}
        return reply.json()

    def named(name):
        return json.dumps({"predicates": [{"operation": "EQUALS", "key": "display_name", "stringValue": name}]})

    ask("health", "GET", "healthz")
    ask("find no experiment", "GET", "experiments", namespace=namespace, filter=named("records"))
    experiment = ask("add an experiment", "POST", "experiments", {"display_name": "records", "namespace": namespace})
    ask("find an experiment", "GET", "experiments", namespace=namespace, filter=named("records"))
    within = {"experiment_id": experiment["experiment_id"]}
    job = {"display_name": "records", "pipeline_spec": {"pipeline_spec": spec, "platform_spec": platform}, **within}
    ask("list no schedules", "GET", "recurringruns", **within)
    timing = {"trigger": {"cron_schedule": {"cron": "0 0 3 29 2 *"}}, "max_concurrency": "1", "no_catchup": True}
    schedule = ask("add a schedule", "POST", "recurringruns", {**job, **timing, "mode": "ENABLE"})
    path = f"recurringruns/{schedule['recurring_run_id']}"
    ask("pause", "POST", f"{path}:disable")
    replies["list a paused schedule"] = {"reply": _shape(_paused(host, within, options))}
    ask("remove", "DELETE", path)
    ask("add a run", "POST", "runs", job)
    return replies


def is_part_of(part, whole):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and is_part_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return all(is_part_of(value, whole[0]) for value in part) if whole else not part
    return part == whole


def _paused(host, within, options):
    """The listing, once the schedule's controller has caught up."""
    from tests.servers import wait_until

    def listing():
        found = requests.get(f"{host}/apis/v2beta1/recurringruns", params=within, **options).json()
        return found["recurringRuns"][0].get("status") == "DISABLED" and found

    return wait_until(listing, 60)


def _shape(value, key=None):
    if key in LITERAL:
        return value
    if isinstance(value, dict) and key not in OPAQUE:
        return {name: _shape(member, name) for name, member in value.items()}
    return [_shape(member) for member in value[:1]] if isinstance(value, list) else type(value).__name__
