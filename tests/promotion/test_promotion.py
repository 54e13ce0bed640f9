"""Promotion, rollback and history, against a real MLflow server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.support import edit_settings, params, write_pictures
from txst.cleanup import removal
from txst.cli import app
from txst.data import collections
from txst.data.corrections import CORRECTIONS_FILE, Correction, Corrections
from txst.data.readers.transfer import ImportRequest
from txst.errors import UserError
from txst.ops.dvc.pinned import Identity
from txst.ops.dvc.transaction import changing_data
from txst.ops.dvc.versioning import data_hash
from txst.ops.mlflow import locating
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.mlflow.lineage import Lineage
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import git
from txst.ops.workspace.request import REQUEST_VARIABLE, RunRequest
from txst.products import open_project
from txst.project import Project
from txst.promotion import copying, gate, moves, on_change
from txst.promotion.decision import Decision
from txst.runs.warm_start import choose_parent, lost_since
from txst.style.product import STYLE
from txst.versions import integrity

# These versions have no files, so there is nothing to load.
put_to_gate, force, roll_back = (
    partial(move, smoke_test=lambda version: None) for move in (moves.put_to_gate, moves.force, moves.roll_back)
)


@pytest.fixture
def registry(server, workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    return Registry(workspace, params(registry__model=tmp_path.name).registry)


def add(registry, data="data", recipe="recipe", parent=None, styles=("Monet",)):
    lineage = Lineage(
        fingerprint=data + recipe,
        recipe=recipe,
        parent=parent,
        git=git.state(registry.workspace.root),
        overrides=(),
        settings={},
        data={"data": data},
        weights="",
        classes=styles,
        seen=styles,
    )
    return registry.create_version(registry.client.create_run(registry.experiment_id()).info.run_id, lineage)


def passing(challenger, champion):
    return Decision(True, [f"better than {champion and champion.number}"], {}, {}, [])


def changes(registry):
    return [(entry.action, entry.version) for entry in ChampionHistory(registry).entries()]


def test_a_thousand_styles_fit_in_a_versions_lineage(registry):
    styles = tuple(f"Künstler Nummer {number}" for number in range(1119))
    assert registry.version(add(registry, styles=styles).number).lineage.classes == styles


@pytest.mark.parametrize("kind", ["set", "dirty", "branch", "clean"])
def test_against_a_server_an_experiment_moves_no_alias(registry, monkeypatch, kind):
    add(registry)
    root = registry.workspace.root
    scorer = SimpleNamespace(decide=lambda *given: passing(*given[:2]), added_to=lambda page, _: page, smoke_test=id)
    monkeypatch.setattr(integrity, "test_set_of", lambda *_: nullcontext((None, None)))
    product = replace(STYLE, gate=replace(STYLE.gate, comparison=lambda *_: scorer))
    monkeypatch.setattr(gate, "_repair", lambda *_: [])
    if kind == "set":
        monkeypatch.setenv(REQUEST_VARIABLE, RunRequest(overrides=("seed=1",)).model_dump_json())
    elif kind == "dirty":
        (root / "params.yaml").write_text((root / "params.yaml").read_text() + "# edited\n")
    elif kind == "branch":
        git.git(root, "switch", "-c", "idea")
    verdict = gate.promote(Project(product, registry.workspace, [f"registry.model={registry.name}"]), 1, {})
    expected = ("promoted", {"champion": 1, "challenger": 1}) if kind == "clean" else ("experiment", {})
    assert (verdict.outcome, registry.aliases()) == expected
    assert (registry.version(1).verdict is None) == (kind != "clean")


def test_rollback_walks_back_and_refuses_the_withdrawn(registry):
    for _ in range(4):
        put_to_gate(registry, add(registry), passing)
    assert [roll_back(registry, None, "").number for _ in range(2)] == [3, 2]
    assert moves.standing_verdict(registry, registry.version(4)).outcome == "unchanged"
    registry.tag(1, "withdrawn", "trained on Monet")
    with pytest.raises(UserError, match="withdrawn"):
        roll_back(registry, None, "")
    assert registry.aliases() == {"champion": 2}


def test_a_former_champion_that_is_refused_keeps_its_verdict(registry):
    for _ in range(2):
        put_to_gate(registry, add(registry), passing)
    served_under = registry.version(1).verdict
    verdict = put_to_gate(registry, registry.version(1), lambda *_: Decision(False, ["worse"], {}, {}, []))
    assert (verdict.outcome, registry.version(1).verdict) == ("rejected", served_under)


def test_a_style_can_be_removed_after_its_collection(registry):
    workspace = registry.workspace
    add(Registry(workspace, params().registry), styles=("Edgar Degas",))
    assert [version.number for version in removal.remove(open_project(workspace), "degas").withdrawn] == [1]
    assert [style.name for style in collections.indexes(open_project(workspace))["artists"].excluded] == ["Edgar Degas"]


def test_a_withdrawn_champion_sets_no_bar_and_approval_waits(registry):
    put_to_gate(registry, add(registry), passing)
    registry.tag(1, "withdrawn", "trained on Monet")
    verdict = put_to_gate(registry, add(registry), passing, waits=True)
    assert (verdict.outcome, verdict.reasons[0], registry.aliases()) == (
        "awaiting approval",
        "better than None",
        {"champion": 1},
    )


@pytest.mark.parametrize("call", ["set_model_version_tag", "log_param", "set_registered_model_alias", "set_tag"])
def test_a_promotion_killed_at_any_write_leaves_one_entry_after_a_retry(registry, monkeypatch, call):
    version = add(registry)

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(registry.client, call, die)
        put_to_gate(registry, version, passing)
    version = registry.version(1)
    assert (moves.standing_verdict(registry, version) or put_to_gate(registry, version, passing)).promoted
    assert (changes(registry), registry.aliases()) == ([("promote", 1)], {"champion": 1})


def test_promotions_at_once_leave_a_champion_and_a_history_that_agree(registry):
    versions = [add(registry) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: put_to_gate(registry, version, passing), versions))
    champion, entries = registry.aliases()["champion"], ChampionHistory(registry).entries()
    assert sorted(entry.version for entry in entries) == [1, 2, 3, 4]
    assert entries[-1].version == champion
    assert [entry.reason for entry in entries] == [f"better than {entry.previous}" for entry in entries]


def test_an_alias_moved_in_mlflow_itself_is_respected_and_noted(registry):
    put_to_gate(registry, add(registry), passing)
    registry.set_alias("champion", add(registry).number)
    history = ChampionHistory(registry)
    assert [event.action for event in history.timeline()] == ["promote", "outside"]
    assert len(history._read()[0]) == 1  # showing it wrote nothing
    assert (changes(registry), registry.aliases()) == ([("promote", 1), ("outside", 2)], {"champion": 2})


def test_an_alias_serves_only_a_version_that_passed_or_was_forced(registry):
    def served(name=registry.name):
        try:
            return locating._ask_registry(f"models:/{name}@champion", registry.uri)[0].split("/")[-3]
        except UserError as error:
            return str(error)

    good, bad, rivals = add(registry), add(registry), []
    put_to_gate(registry, good, passing)
    put_to_gate(registry, bad, lambda *_: Decision(False, ["worse"], {}, {}, []))
    assert served() == good.run_id
    registry.set_alias("champion", bad.number)
    assert "is version 2, which was refused by the gate" in served()
    assert bad.run_id in locating._ask_registry(f"models:/{registry.name}/2", registry.uri)[0]
    with pytest.raises(UserError, match="refused by the gate here, so it is not copied"):
        copying.require_passed(registry, registry.version(2))

    # The version that was put there by hand is no rival, and no target of a rollback.
    put_to_gate(registry, add(registry), lambda ours, theirs: rivals.append(theirs.number) or passing(ours, theirs))
    assert (rivals, roll_back(registry, None, "").number) == ([1], 1)
    with pytest.raises(UserError, match="never been the champion"):
        roll_back(registry, bad, "")
    registry.set_alias("champion", bad.number)
    force(registry, bad, "the customer asked")
    assert served() == bad.run_id

    registry.client.copy_model_version(f"models:/{registry.name}/2", live := f"{registry.name}-live")
    registry.client.set_registered_model_alias(live, "champion", "1")
    assert served(live) == bad.run_id
    registry.tag(2, "withdrawn", "trained on Monet")
    assert "is withdrawn" in served() and "is withdrawn" in served(live)


def test_a_warm_start_also_faces_its_from_scratch_ancestor(registry):
    first, second, third = (add(registry, parent=parent) for parent in (None, 1, 2))
    pairs = (second, first), (third, second), (add(registry), third)
    assert [getattr(gate._baseline(registry, *pair), "number", None) for pair in pairs] == [None, 1, None]


def test_a_name_that_is_a_collection_and_a_surname_removes_neither(workspace, tmp_path):
    product = open_project(workspace)
    collections.add(
        product, ImportRequest("artists", str(write_pictures(tmp_path / "degas", [1])), "Edgar Degas"), None
    )
    with pytest.raises(UserError, match=r"(?s)remove 'Edgar Degas'.*remove artists/degas"):
        removal.remove(product, "degas")
    assert removal.remove(product, "artists/degas").collection == "artists/degas"


def test_a_champion_that_learnt_from_what_is_now_gone_is_no_parent(workspace, tmp_path):
    product, folder = open_project(workspace), workspace.data / "artists"

    def deliver(name, numbers):
        collections.add(product, ImportRequest("artists", str(write_pictures(tmp_path / name, numbers)), name), None)

    def correct(**labels):
        files = {path: Correction(key="", label=own, reason="", who="", when="") for path, own in labels.items()}
        with changing_data(workspace, "Correct", [folder / CORRECTIONS_FILE]):
            (folder / CORRECTIONS_FILE).write_bytes(Corrections(files=files).as_bytes())
        return lost_since(product, lineage)

    deliver("old", [1, 2])
    lineage = SimpleNamespace(data={"data": data_hash(workspace)})
    deliver("new", [2, 3])
    assert correct(**{"artists/new/3.jpg": None}) is None
    for path, label in (("artists/old/1.jpg", None), ("artists/old/1.jpg", "Monet"), ("artists/new/2.jpg", None)):
        assert correct(**{path: label}) == f"data/{path} was excluded or relabelled"
    assert correct() is None
    removal.remove(product, "francis bacon")  # whom only the vocabulary has
    assert lost_since(product, lineage) == "Francis Bacon was removed"
    removal.remove(product, "artists/old")
    assert "artists/old/" in lost_since(product, lineage)


def test_a_version_withdrawn_while_it_is_scored_is_not_promoted(registry):
    def withdrawing(challenger, champion):
        registry.tag(challenger.number, "withdrawn", "trained on Monet")
        return passing(challenger, champion)

    with pytest.raises(UserError, match="withdrawn"):
        put_to_gate(registry, add(registry), withdrawing)
    assert registry.aliases() == {}


def test_the_parent_is_the_champion_only_when_the_data_or_the_code_alone_differs(registry):
    def parent(data, recipe="recipe"):
        return choose_parent(Identity(recipe, data + recipe, data), {}, registry.versions())[0]

    force(registry, add(registry), "first")
    assert [parent("data"), parent("more"), parent("more", "other")] == [None, 1, None]
    reworded = Identity("recipe", "another fingerprint", "data")
    assert choose_parent(reworded, {"stage2": "new code"}, registry.versions())[0] == 1
    force(registry, add(registry, "more", parent=1), "second")
    assert [parent("more"), parent("most")] == [1, 2]
    other_evaluation = Identity("recipe", "another fingerprint", "more")
    assert choose_parent(other_evaluation, {}, registry.versions())[0] == 1
    registry.tag(2, "withdrawn", "trained on Monet")
    assert parent("most") is None


def test_on_change_runs_once_for_each_change_and_again_after_it_failed(registry):
    command = 'test -e ready || { echo not yet; exit 3; }; echo "$TXST_ACTION $TXST_PREVIOUS $TXST_VERSION" >> heard'
    registry.settings, root = registry.settings.model_copy(update={"on_change": command}), registry.workspace.root
    for _ in range(2):
        put_to_gate(registry, add(registry), passing)
    with pytest.raises(UserError, match=r"Version 2 is the champion, but .* status 3: not yet"):
        on_change.announce(registry)
    (root / "ready").touch()
    on_change.announce(registry)
    on_change.announce(registry)
    roll_back(registry, None, "")
    on_change.announce(registry)
    assert (root / "heard").read_text().splitlines() == ["promote 1 2", "rollback 2 1"]


def test_the_history_prints_a_reason_on_one_line_with_no_escape_code(registry, monkeypatch):
    force(registry, add(registry), "a \x1b[31mred\nforged line")
    edit_settings(registry.workspace.params, {"registry.model": registry.name})
    monkeypatch.chdir(registry.workspace.root)
    _, row = CliRunner().invoke(app, ["models", "history"], catch_exceptions=False).stdout.splitlines()
    assert row.endswith("a \\x1b[31mred forged line")
