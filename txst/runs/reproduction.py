"""Rebuilding a registered version from its lineage, in a workspace of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from txst.errors import UserError
from txst.ops.dvc import graph, versioning
from txst.ops.kubeflow.local_run import new_log, stage_environment
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import check, write_yaml
from txst.runs import planning
from txst.data.erasures import surviving_data
from txst.versions.integrity import weights_hash
from txst.product import Product
from txst.workspace.scaffold import scaffold
from txst.versions.outputs import restore_outputs


def reproduce(product: Product, version: Version, out: Path, announce: Callable[[str], None]) -> bool:
    """Trains into `out` with no cached stage, and says whether the weights are the version's, bit for bit."""
    if (lineage := version.lineage) is None:
        raise UserError(f"Version {version.number} was not registered by txst, so it has no lineage to follow.")
    if version.deleted:
        raise UserError(f"Version {version.number} cannot be reproduced: its files were deleted ({version.deleted}).")
    if out.exists():
        raise UserError(f"{out} exists. Choose another folder with -o.")
    workspace, installed, training = product.workspace, planning.plan_run(product).code, product.training_stages
    if changed := [stage for stage in training if lineage.settings["code"][stage] != installed[stage]]:
        announce(f"The code of {', '.join(changed)} has changed since, so the weights may differ.")
    log = new_log(workspace)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder, log.open("wb") as output:
        # Through the schema, so that a setting newer than the version gets its default and not a new workspace's value.
        stored = product.params.model_dump(mode="json", by_alias=True) | lineage.settings
        stored = {key: value for key, value in stored.items() if key != "code"}
        params = check(type(product.params), stored, f"the settings of version {version.number}")
        settings = params.model_dump(mode="json", by_alias=True)
        for section in settings.values():
            if isinstance(section, dict) and "nodes" in section:  # all ranks run on this machine
                section.update(processes=section["processes"] * section["nodes"], nodes=1)
        settings["checkpoints"]["url"] = None  # a shared checkpoint must not shorten the training
        settings["registry"]["uri"] = None  # its curves stay out of the team's experiment
        copy = scaffold(Path(folder) / "workspace", type(product), {})
        write_yaml(copy.params, settings)
        _check_out_data(workspace, copy, surviving_data(workspace, lineage.data["data"]))
        if lineage.parent and product.registry.version(lineage.parent).deleted:  # its run has a copy
            restore_outputs(product.registry, version, ["build/parent"], copy.root)
        else:
            planning.write_parent(copy, product.registry, lineage.parent)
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
