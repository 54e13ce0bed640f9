"""A team's own stages in dvc.yaml. All of them must pass on a version before the gate may promote it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops.dvc.locks import output_hashes_in
from txst.ops.dvc.objects import overlaps
from txst.ops.dvc.pinned import PinnedRun
from txst.ops.dvc.team_stages import TeamStage, read_metrics, read_team_stages
from txst.ops.kubeflow.local_run import stage_environment
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import write_yaml
from txst.project import Project
from txst.support.records import digest

SHOWN_CHARACTERS = 2000
RUN_PARAMS = "build/params.yaml"

Pass = dict[str, Any]  # `checks`, the hash of the checks' definitions, and the stage's `metrics`


class Checks:
    """Every task constructs this, so MLflow is imported only in the methods that need it."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def stages(self) -> list[TeamStage]:
        return read_team_stages(self.project.workspace, self.project.product.built_in_stages)

    @cached_property
    def key(self) -> str:
        """Changes with a check's command, script or settings, so that an earlier pass does not count for it."""
        return digest([{stage.name: asdict(stage) for stage in self.stages}, self.project.team_sections])

    def stage(self, name: str) -> TeamStage | None:
        is_built_in = name.partition("@")[0] in self.project.product.built_in_stages
        return None if is_built_in else next((stage for stage in self.stages if stage.name == name), None)

    def pass_of(self, stage: TeamStage, root: Path) -> Pass:
        return {"checks": self.key, "metrics": read_metrics(root, stage)}

    def require(self, version: Version, passes: Mapping[str, Pass] | None = None) -> None:
        """`passes` are those of the current run. Without them or a recorded pass, the checks are run now."""
        if not self.stages or self.record(version, passes or {}):
            return
        if self.key not in version.passed_checks or any(stage.always_runs for stage in self.stages):
            self._log(version, self._run_on(version))

    def record(self, version: Version, passes: Mapping[str, Pass]) -> bool:
        """Records the pass on the version, if every check passed in this run and on the version's own results."""
        from txst.versions.outputs import output_hashes

        if not passes or any(passes.get(stage.name, {}).get("checks") != self.key for stage in self.stages):
            return False
        # A run elsewhere may have registered the version, with other weights from the same data and settings.
        ours, theirs = output_hashes_in(self.project.workspace.dvc_lock), output_hashes(self.project.registry, version)
        inputs = [Path(path) for path in self._inputs() - {RUN_PARAMS}]
        read = [out for out in ours if overlaps(Path(out), inputs)]
        if any(ours[output] != theirs.get(output) for output in read):
            return False
        self._log(version, passes)
        return True

    def _log(self, version: Version, passes: Mapping[str, Pass]) -> None:
        from txst.ops.mlflow.tracking import log_scores

        if self.key not in version.passed_checks:
            registry = self.project.registry
            metrics = {name: value for passed in passes.values() for name, value in passed["metrics"].items()}
            log_scores(registry.client, version.run_id, metrics)
            registry.record_checks(version, self.key, [stage.name for stage in self.stages])

    def _inputs(self) -> set[str]:
        """What the checks read of the data and of txst's own stages."""
        outputs = [Path(path) for stage in self.stages for path in stage.outputs]
        return {p for stage in self.stages for p in stage.inputs if not any(map(Path(p).is_relative_to, outputs))}

    def _run_on(self, version: Version) -> dict[str, Pass]:
        """Runs the checks in a temporary copy with the version's results, because build/ may hold another run's."""
        with tempfile.TemporaryDirectory(dir=self.project.workspace.scratch) as name:
            copy = Workspace(Path(name))
            self._fill(copy, version)
            for stage in self.stages:
                _run(stage, copy.root, version)
            return {stage.name: self.pass_of(stage, copy.root) for stage in self.stages}

    def _fill(self, copy: Workspace, version: Version) -> None:
        from txst.versions.outputs import restore_outputs

        root = self.project.workspace.root
        sources = [path for stage in self.stages for path in stage.sources if not path.startswith("..")]
        for path in (*filter(None, git.git(root, "ls-files", "-z").split("\0")), *sources):
            (copy.root / path).parent.mkdir(parents=True, exist_ok=True)
            if (root / path).is_file():
                shutil.copy(root / path, copy.root / path)
            elif (root / path).is_dir():
                shutil.copytree(root / path, copy.root / path, dirs_exist_ok=True)
        try:
            restore_outputs(self.project.registry, version, {RUN_PARAMS, *self._inputs()}, copy.root)
        except UserError as error:
            names = ", ".join(stage.name for stage in self.stages)
            raise UserError(f"Version {version.number} has yet to pass {names}, of dvc.yaml. {error}") from error
        copy.reports.mkdir(exist_ok=True)
        write_yaml(copy.run_params, replace(PinnedRun.read(copy), team_sections=self.project.team_sections).content)


def _run(stage: TeamStage, root: Path, version: Version) -> None:
    for command in stage.commands:
        done = subprocess.run(
            command,
            shell=True,
            executable=os.environ.get("SHELL"),  # as DVC does
            cwd=root / stage.folder,
            env=stage_environment(RunRequest()) | {"DVC_ROOT": str(root), "DVC_STAGE": stage.name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode:
            raise UserError(
                f"Version {version.number} fails the stage {stage.name} of dvc.yaml, so it was not promoted. "
                f"`{command}` exited with {done.returncode}.\n"
                + done.stdout[-SHOWN_CHARACTERS:].decode(errors="replace").strip()
            )
    if missing := [path for path in stage.outputs if not (root / path).exists()]:
        raise UserError(f"The stage {stage.name} of dvc.yaml wrote no {missing[0]}, so nothing was promoted.")
