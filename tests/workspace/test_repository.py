"""Where a workspace can be: in a larger repository, in an empty clone, moved elsewhere, and under GitHub's CI."""

import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.ops.kubeflow.backend import Run
from tests.servers import program
from tests.support import Shell
from tests.team import Clone, start_team
from tests.toy.txst_toy.product import TOY
from txst.ops.workspace import git
from txst.ops.workspace.yaml_files import read_yaml
from txst.workspace.scaffold import init

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture(scope="module")
def a(tmp_path_factory, code, server):
    folder = tmp_path_factory.mktemp("monorepo")
    settings = {"inbox.url": str(folder / "inbox"), "inbox.quiet_minutes": 0, "registry.uri": server}
    clone = start_team(folder, code, server, settings | {"cluster.default.retries": 0}, "ml/our [toy]")
    clone.add("first", [1, 2, 3], "--push")
    return clone


def test_a_scheduled_run_of_a_subfolder_takes_in_the_inbox_and_trains_on_it(a, tmp_path):
    a.shell("txst", "compile", "-o", tmp_path / "pipeline.yaml")
    shutil.copytree(a.delivery("dropped", [2]), a.outside / "inbox" / "dropped")
    run = Run(tmp_path / "pipeline.yaml", tmp_path / "run", {}, {"PYTHONPATH": a.environment["PYTHONPATH"]}).execute()
    assert "Version 1: promoted" in run.logs["promote"][0]
    assert "Taken in as numbers/dropped" in (a.outside / "inbox" / "dropped.receipt.txt").read_text()
    version = a.json("models", "show")
    assert version["git"]["commit"] == git.git(a.outside / "origin.git", "rev-parse", "main")
    assert version["stages"]["train"]["peak_bytes"] > 10**7
    assert not list((a.outside / "storage" / "txst").glob("claims/*"))
    a.add("meanwhile", [2], "--push")  # which has to merge
    assert [row["name"] for row in a.clone("b").json("data", "list")] == ["first", "dropped", "meanwhile"]


def test_the_workflow_passes_actionlint_and_its_steps_comment_the_dry_run_and_the_verdict(a, tmp_path):
    a("init", ".", "--ci", "github")
    (workflow,) = (a.outside / "a" / ".github" / "workflows").iterdir()
    assert subprocess.run([program("actionlint"), workflow], capture_output=True, text=True).stdout == ""
    job = YAML(typ="safe").load(workflow)["jobs"]["report"]
    assert job["defaults"]["run"]["working-directory"] == "ml/our [toy]/"

    (runner := a.clone("runner")).shell("git", "switch", "main")  # as for a pull request from there
    (tmp_path / "gh").write_text(f'#!/bin/sh\ntest $# = 5 && cat "$5" >> {tmp_path}/posted-on-"$3"\n')
    (tmp_path / "gh").chmod(0o755)
    given = {"RUNNER_TEMP": str(tmp_path), "PULL_REQUEST": "7", "TXST_RUN_ON": "local"}
    runner.environment = a.environment | given | {"PATH": f"{tmp_path}:{a.environment['PATH']}"}
    secrets = {"GITHUB_ENV": str(tmp_path / "env"), "AWS_ENDPOINT_URL": "", "GOOGLE_CREDENTIALS": "{}"}
    Shell(runner.root, runner.environment | secrets)("bash", "-eo", "pipefail", "-c", job["steps"][2]["run"])
    names = [line.partition("=")[0] for line in (tmp_path / "env").read_text().splitlines()]
    assert names == ["MLFLOW_TRACKING_URI", "GOOGLE_APPLICATION_CREDENTIALS"]
    for step in job["steps"][4:]:
        runner.shell("bash", "-eo", "pipefail", "-c", step["run"])
    dry_run, verdict = (tmp_path / "posted-on-7").read_text().split("### Verdict")
    assert "\n    register " in dry_run and ": experiment\n" in verdict and "The gate would pass it" in verdict


def test_init_joins_the_repository_around_it_and_commits_nothing_else(tmp_path):
    git.git(tmp_path, "init", "-q", "-b", "trunk")
    (tmp_path / ".gitignore").write_text("/ignored\n")
    git.git(tmp_path, "add", ".gitignore")
    root = init(tmp_path / "ml" / "toy", TOY).root
    assert not (root / ".git").exists() and read_yaml(root / "params.yaml")["registry"]["branch"] == "trunk"
    assert git.git(tmp_path, "status", "--porcelain") == "A  .gitignore"
    assert (init(tmp_path / "ignored", TOY).root / ".git").is_dir()
    assert (init(tmp_path / "own", TOY, own_repository=True).root / ".git").is_dir()


def test_from_the_folder_above_the_workspace_is_named(tmp_path):
    init(tmp_path / "toy", TOY)
    assert "such as toy" in Clone(tmp_path, {})("data", "list", fails=True)


def test_init_fills_an_empty_clone_and_a_failure_leaves_it_a_clone(tmp_path):
    git.git(tmp_path, "init", "-q", "--bare", "-b", "main", "origin.git")
    git.git(tmp_path, "clone", "-q", "origin.git", "clone")
    clone = Clone(tmp_path / "clone", {})
    assert "no sample" in clone("init", ".", "--pipeline", "toy", "--sample", fails=True)
    assert [path.name for path in clone.root.iterdir()] == [".git"] and not git.git(clone.root, "ls-files")
    clone("init", ".", "--pipeline", "toy")
    git.git(clone.root, "push", "-q", "origin", "HEAD")
    assert "params.yaml" in git.git(tmp_path / "origin.git", "ls-tree", "--name-only", "main")


def test_a_workspace_with_its_own_registry_can_be_moved(tmp_path, code):
    before = start_team(tmp_path, code, "")
    before.add("first", [1, 2, 3])
    before("run")
    after = Clone(before.root.rename(tmp_path / "elsewhere 100%"), before.environment)
    assert "intact" in after("models", "repair")
    after.add("second", [2])
    after("run")
    assert "champion again" in after("models", "rollback") and not before.root.exists()
