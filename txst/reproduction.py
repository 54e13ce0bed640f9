"""Rebuilding a registered version from its lineage, in a workspace of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from txst import planning
from txst.errors import UserError
from txst.ops import graph, versioning
from txst.ops.lineage import RunRequest, Version
from txst.ops.local_run import new_log, stage_environment
from txst.ops.registry import Registry
from txst.ops.scaffold import scaffold
from txst.ops.settings import flatten, write_yaml
from txst.ops.workspace import Workspace
from txst.products import module_of
from txst.release import weights_hash


def reproduce(
    workspace: Workspace, registry: Registry, version: Version, out: Path, announce: Callable[[str], None]
) -> bool:
    """Trains into `out` with no cached stage, and says whether the weights are the version's, bit for bit."""
    if (lineage := version.lineage) is None:
        raise UserError(f"Version {version.number} was not registered by txst, so it has no lineage to follow.")
    if out.exists():
        raise UserError(f"{out} exists. Choose another folder with -o.")
    installed, training = planning.run_settings(workspace, ())["code"], module_of(workspace, "delivery").TRAINING
    if changed := [stage for stage in training if lineage.settings["code"][stage] != installed[stage]]:
        announce(f"The code of {', '.join(changed)} has changed since, so the weights may differ.")
    log = new_log(workspace)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder, log.open("wb") as output:
        settings = flatten({key: value for key, value in lineage.settings.items() if key != "code"})
        for stage in [key.removesuffix(".nodes") for key in settings if key.endswith(".nodes")]:  # all ranks run here
            settings[f"{stage}.processes"] *= settings[f"{stage}.nodes"]
            settings[f"{stage}.nodes"] = 1
        copy = scaffold(Path(folder) / "workspace", settings)
        _check_out_data(workspace, copy, lineage.data["data"])
        planning.write_parent(copy, registry, lineage.parent)
        environment = stage_environment(RunRequest())
        environment.pop("MLFLOW_TRACKING_URI", None)  # its curves stay out of the team's experiment
        for stage in graph.until(graph.read_graph(copy), training[-1]):
            if stage.startswith(("settings", *training)):
                announce(f"Running {stage}")
                command = [sys.executable, "-m", "txst", "stage", *stage.split("@")]
                if subprocess.run(command, cwd=copy.root, env=environment, stdout=output, stderr=output).returncode:
                    raise UserError(f"{stage} failed. The details are in {log}")
        shutil.copytree(copy.model, out)
    return weights_hash(out) == lineage.weights


def _check_out_data(workspace: Workspace, copy: Workspace, data_hash: str) -> None:
    """From the workspace's own DVC cache and remotes."""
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
