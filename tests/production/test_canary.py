"""A canary's state in the registry: what may be one, and what ends it."""

import pytest

from tests.support import edit_settings
from tests.team import start_team
from txst.ops.mlflow import servable
from txst.ops.mlflow.history import ChampionHistory, rollback_target
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import RegistrySettings
from txst.production.canary import canary_share
from txst.serving.source import Source

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]


def test_a_canary_needs_a_pass_and_ends_with_its_champion_or_its_withdrawal(code, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    team = start_team(tmp_path, code, server, {"registry.targets": {"live": {"model": f"{tmp_path.name}-live"}}})
    registry = Registry(Workspace(team.root), RegistrySettings(model=tmp_path.name))
    source = Source(f"models:/{registry.name}@champion", tmp_path)

    def run_with(settings):
        edit_settings(team.root / "params.yaml", settings)
        team.commit("params.yaml")
        team("run")

    def refusal(alias):
        return servable.look_up(registry.client, f"models:/{registry.name}@{alias}").refusal

    team.add("first", [1, 2, 3])
    team("run")
    assert "set gate.require_approval" in team("models", "canary", 1, fails=True)
    run_with({"shrinkage": 0.9, "gate.require_approval": True})
    assert "does not pass the gate" in team("models", "canary", 2, fails=True)
    run_with({"shrinkage": 0, "phrases": ["new"]})
    assert "between 0 and 1" in team("models", "canary", 3, "--share", 5, fails=True)

    registry.set_alias("canary", 3)  # as anyone could in MLflow's UI
    assert "awaiting approval" in refusal("canary") and source.look_up().canary is None
    team("models", "canary", 3)
    since = registry.canary().since
    assert (refusal("canary"), canary_share(registry), source.look_up().canary[1].number) == (None, 0.05, 3)
    assert "awaiting approval" in refusal("challenger")
    assert team.json("models", "canary", 3, "--share", 0.2)["canary"] == servable.Canary(3, 1, 0.2, since)._asdict()
    assert "End it first" in team("models", "canary", 2, fails=True)
    assert "no record to read" in team("models", "canary", fails=True)
    assert "canary" in team.json("gc", "--dry-run", "--keep", 1)["kept"]["3"]

    team("models", "promote", 2, "--force", "--reason", "to see")
    assert rollback_target(ChampionHistory(registry).changes()) == 1
    team("models", "rollback")
    assert "canary" not in registry.aliases() and source.look_up().canary is None
    actions = [entry["action"] for entry in team.json("models", "history")]
    assert actions == ["promote", "start canary", "start canary", "force", "end canary", "rollback"]

    team("models", "promote", 1, "--to", "live")
    assert team.json("models", "canary", 3, "--to", "live")["canary"]["version"] == 2
    assert "no longer the canary" in team("models", "canary", "--end", "--registry", "live")

    assert "Its last canary was ended" in team("models", "canary", 3)
    team("models", "promote", 3, "--force", "--reason", "to see")
    team("models", "rollback")
    assert team.json("status")["awaiting_approval"] == []
    assert "Version 3 was rolled back" in team("models", "canary", 3)
    team.add("second", [2])
    team("data", "remove", "class-first")
    assert (canary_share(registry), source.look_up().canary, "canary" in registry.aliases()) == (None, None, False)
