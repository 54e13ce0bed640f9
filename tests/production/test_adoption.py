"""`txst usage adopt` in a style workspace."""

import pytest
from typer.testing import CliRunner

from txst.cli import app
from txst.ops.workspace import git
from txst.products import open_project
from txst.style.config import TEST_PROMPTS

ODD = "null: [${seed}] # 'it' \"is\" *a \\ 水墨画"


@pytest.fixture
def adopt(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    workspace.params.write_text(workspace.params.read_text().replace("profile: compact", "profile: open"))
    git.commit(workspace.root, "Use the default method", "params.yaml")
    return lambda *words: CliRunner().invoke(app, ["usage", "adopt", *words])


def test_prompts_are_divided_and_committed_as_text(adopt, workspace):
    assert "Held out: cut paper" in adopt(ODD, "true", "cut paper", "--test", "lino   print").output
    params = open_project(workspace).params
    assert params.align.descriptions == (ODD, "true")
    assert params.evaluate.prompts == (*TEST_PROMPTS, "cut paper", "lino print")
    assert git.state(workspace.root).uncommitted == () and "# more texts to train on" in workspace.params.read_text()
    assert "has them all already" in adopt("TRUE", "--test", "Cut paper").output


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["Charcoal sketch!"], "is a held-out test prompt"),
        (["--train", "cut paper", "--test", "Cut Paper"], "is a held-out test prompt"),
        (["--test", "an oil painting"], "is trained on"),
        (["--test", "x" * 10_001], "at most 10000"),
        (["red\x1b[0m"], "control characters"),
        (["0123456789ab"], "no record to read"),
        (["0123456789a"], "no record to read"),
        ([], "Name the prompts"),
    ],
)
def test_a_refusal_changes_nothing(adopt, workspace, words, cause):
    before = workspace.params.read_text(), git.state(workspace.root)
    assert cause in str(adopt(*words).exception)
    assert (workspace.params.read_text(), git.state(workspace.root)) == before


def test_uncommitted_settings_and_a_method_without_descriptions_are_refused(adopt, workspace):
    workspace.params.write_text(workspace.params.read_text().replace("profile: open", "profile: compact"))
    assert "uncommitted changes" in str(adopt("neon").exception)
    git.commit(workspace.root, "Use the compact method", "params.yaml")
    assert "trains on no descriptions" in str(adopt("neon").exception)
