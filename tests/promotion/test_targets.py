"""Promotion to another registry, cards and comparisons, by the real commands on the toy product."""

import re

import pytest
from mlflow import MlflowClient

from tests.support import params
from tests.team import start_team
from txst.errors import UserError

pytestmark = pytest.mark.usefixtures("warm")

THERE = ("--registry", "production")


@pytest.fixture(scope="module")
def a(tmp_path_factory, code, server):
    """Version 1 has a mean of 2. Version 2 has one of 2.5, and fits its data better."""
    folder = tmp_path_factory.mktemp("staging")
    production = {"model": f"{folder.name}-live", "on_change": f'echo "$TXST_MODEL $TXST_VERSION" >> {folder}/changes'}
    clone = start_team(folder, code, server, {"registry.targets": {"production": production}})
    for name, numbers in (("first", [1, 2, 3]), ("[second](x)", [3, 3, 3])):
        clone.add(name, numbers, "--push")
        clone("run")
    return clone


def test_the_run_says_who_what_data_how_long_and_the_verdict(a, server):
    client, shown = MlflowClient(server, server), a.json("models", "show", "2")
    run = client.get_run(shown["run_id"])
    assert run.info.user_id != "unknown" and run.data.tags["mlflow.source.name"].endswith("origin.git")
    assert [own.dataset.name for own in run.inputs.dataset_inputs] == ["data", "data/numbers"]
    assert run.data.tags["mlflow.note.content"].startswith("Verdict: promoted.")
    assert "stage train" in a("models", "show", "2")
    assert [row["scores"] for row in a.json("models", "list")] == [{"error": pytest.approx(2 / 3)}, {"error": 2 / 3}]
    assert "| error | 0.67 |" in a("models", "card", "2") and "card.md" in [
        f.path for f in client.list_artifacts(run.info.run_id)
    ]


def test_compare_names_what_differs(a):
    found = a.json("models", "compare", "1", "champion")
    assert [row["name"] for row in found["data"] if row["first"] is None] == [
        "numbers/[second](x)",
        "trained on class-[second](x)",
    ]
    assert found["settings"] == [] and [row["name"] for row in found["code"]] == ["commit"]


def test_a_target_has_its_own_numbers_gate_history_and_withdrawals(a):
    assert "It has production" in a("models", "promote", "2", "--to", "prod", fails=True)
    assert "Version 1 in production: promoted" in a("models", "promote", "2", "--to", "production")
    assert "champion already" in a("models", "promote", "2", "--to", "production")
    copy, original = a.json("models", "show", "1", *THERE), a.json("models", "show", "2")
    assert (copy["weights"], copy["data"], copy["copied_from"]["version"]) == (original["weights"], original["data"], 2)
    assert [verdict["registry"] for verdict in copy["verdicts"]] == [None, "production"]
    assert "copy of version 2" in a("models", "card", *THERE)

    a("models", "promote", "1", "--to", "production")
    a("models", "rollback", *THERE)
    assert [row["aliases"] for row in a.json("models", "list")] == [[], ["challenger", "champion"]]
    assert "Withdrawn versions: 2, 1 in production" in a("data", "remove", "class-[second](x)")
    assert "withdrawn" in a("models", "promote", "2", "--to", "production", "--force", "--reason", "x", fails=True)
    history = [(entry["action"], entry["version"]) for entry in a.json("models", "history", *THERE)]
    assert history == [("promote", 1), ("promote", 2), ("rollback", 1), ("withdraw", 1)]
    assert (a.outside / "changes").read_text().split()[1::2] == ["1", "2", "1"]


def test_the_run_of_a_forced_champion_says_so(a, server):
    a("models", "promote", "1", "--force", "--reason", "the customer asked")
    run = MlflowClient(server, server).get_run(a.json("models", "show", "1")["run_id"])
    assert re.search(r"without the gate, on .*: the customer asked", run.data.tags["mlflow.note.content"])


def test_a_target_must_differ_from_the_registry():
    with pytest.raises(UserError, match="needs a uri or a model of its own"):
        params(registry__targets={"production": {"experiment": "live"}})
