"""A new params.yaml, `txst params`, and the defaults that a workspace may rely on."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT, Shell, edit_settings
from txst.ops.workspace.config import FORMAT
from txst.ops.workspace.settings import params_file, settings_of
from txst.ops.workspace.yaml_files import flatten, read_yaml
from txst.products import PRODUCTS, open_project

# Each line has a params.yaml, and what every setting has meant for it. Add lines for a new format, and change none.
DEFAULTS = [json.loads(line) for line in Path(__file__).with_name("defaults.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("recorded", DEFAULTS, ids=lambda recorded: " ".join(map(str, recorded["file"].values())))
def test_a_default_changes_only_with_the_format(recorded):
    params = PRODUCTS[recorded["file"]["pipeline"]].params.model_validate(recorded["file"])
    today = {setting.key: setting.value for setting in settings_of(params)}
    assert {key: today[key] for key in recorded["values"]} == recorded["values"]
    assert FORMAT in {own["file"]["format"] for own in DEFAULTS}


def test_the_checkouts_params_are_a_new_workspaces():
    text = params_file(PRODUCTS["retrain"].params, {"format": FORMAT, "pipeline": "retrain"})
    assert (ROOT / "params.yaml").read_text() == text
    assert 25 <= len(flatten(read_yaml(ROOT / "params.yaml"))) <= 35


def test_params_prints_the_effective_values_with_descriptions(workspace):
    edit_settings(workspace.params, {"budget": 4, "stage2.losses.style": 2})
    found = (sh := Shell(workspace.root)).json("params")
    values = [found[key]["value"] for key in ("budget", "stage2.steps", "stage2.losses.style", "clip.open")]
    assert values == [4, 12_000, 2, False]
    assert all(row["description"] for row in found.values())
    assert (found["stage2.open.names"]["unused"], found["align.steps"]["unused"]) == (True, False)
    assert sh("txst", "params", "gate.min_con").startswith("gate.min_content: 0.4  # the judge")
    assert "No setting starts" in sh("txst", "params", "gaet", fails=True)


def test_a_section_whose_keys_were_deleted_has_its_defaults(workspace):
    workspace.params.write_text("format: 2\npipeline: retrain\ngate:\ncluster:\n  default:\n")
    params = open_project(workspace).params
    assert (params.gate.min_content, params.cluster.default.memory) == (0.4, "8Gi")
