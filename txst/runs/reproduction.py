"""Rebuilding a registered version from its lineage, in a workspace of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from txst.data.erasures import surviving_data
from txst.errors import UserError
from txst.ops.dvc import graph, versioning
from txst.ops.kubeflow.local_run import new_log, stage_environment
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import write_yaml
from txst.project import Project
from txst.runs import planning, warm_start
from txst.versions.integrity import weights_hash
from txst.versions.outputs import restore_outputs
from txst.workspace.scaffold import scaffold


def reproduce(project: Project, version: Version, out: Path, announce: Callable[[str], None]) -> bool:
    """Trains into `out` with no cached stage, and says whether the weights are the version's, bit for bit."""
    if (lineage := version.lineage) is None:
        raise UserError(f"Version {version.number} was not registered by txst, so it has no lineage to follow.")
    if version.deleted:
        raise UserError(f"Version {version.number} cannot be reproduced: its files were deleted ({version.deleted}).")
    if out.exists():
        raise UserError(f"{out} exists. Choose another folder with -o.")
    workspace, installed, training = project.workspace, planning.plan_run(project).code, project.product.stages.training
    if changed := [stage for stage in training if lineage.settings["code"][stage] != installed[stage]]:
        announce(f"The code of {', '.join(changed)} has changed since, so the weights may differ.")
    log = new_log(workspace)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder, log.open("wb") as output:
        settings = warm_start.params_of(project, lineage).pinned_values()
        for section in settings.values():
            if isinstance(section, dict) and "nodes" in section:  # all ranks run on this machine
                section.update(processes=section["processes"] * section["nodes"], nodes=1)
        settings["checkpoints"]["url"] = None  # a shared checkpoint must not shorten the training
        settings["registry"]["uri"] = None  # its curves stay out of the team's experiment
        copy = scaffold(Path(folder) / "workspace", project.product, {})
        write_yaml(copy.params, settings)
        _check_out_data(workspace, copy, surviving_data(workspace, lineage.data["data"]))
        if lineage.parent and project.registry.version(lineage.parent).deleted:  # its run has a copy
            restore_outputs(project.registry, version, ["build/parent"], copy.root)
        else:
            warm_start.write_parent(project, copy, lineage.parent)
        environment = stage_environment(RunRequest())
        environment.pop("MLFLOW_TRACKING_URI", None)
        for stage in graph.until(graph.read_graph(copy), training[-1]):
            if stage.startswith(("settings", *training)):
                announce(f"Running {stage}")
                command = [sys.executable, "-m", "txst", "stage", *stage.split("@")]
                if subprocess.run(command, cwd=copy.root, env=environment, stdout=output, stderr=output).returncode:
                    raise UserError(f"{stage} failed. The details are in {log}")
        shutil.copytree(copy.model, out)
    return weights_hash(out) == lineage.weights


def _check_out_data(workspace: Workspace, copy: Workspace, data_hash: str) -> None:
    """Fills the copy's data/ from the workspace's DVC cache and remotes."""
    with versioning.dvc(workspace) as repo:
        cache = os.path.abspath(repo.cache.local_cache_dir)
        remotes, default = dict(repo.config["remote"]), repo.config["core"].get("remote")
    with versioning.dvc(copy) as repo, repo.config.edit("local") as config:
        config["cache"]["dir"] = cache
        config["remote"].update(remotes)
        config["core"].update({"remote": default} if default else {})
    write_yaml(copy.root / "data.dvc", {"outs": [{"md5": data_hash, "hash": "md5", "path": "data"}]})
    try:
        versioning.pull(copy, copy.data)
    except UserError as error:
        raise UserError(f"The version's data ({data_hash}) is not all in DVC's cache or remote. {error}") from error
