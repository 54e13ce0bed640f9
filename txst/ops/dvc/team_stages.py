"""The stages that a team has added to dvc.yaml."""

import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from txst.errors import report_corruption
from txst.ops.dvc.graph import read_graph
from txst.ops.dvc.objects import overlaps
from txst.ops.dvc.versioning import dvc, stages_of
from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import flatten, read_yaml


@dataclass(frozen=True)
class TeamStage:
    """Paths are relative to the workspace."""

    name: str
    commands: list[str]
    folder: str  # in which they run
    inputs: list[str]  # data, and the outputs of stages
    sources: dict[str, Any]  # the hash of each other dependency, or the values that it takes from a params file
    outputs: list[str]
    metrics: list[str]
    always_runs: bool


def read_team_stages(workspace: Workspace, built_in: Collection[str]) -> list[TeamStage]:
    """Upstream first."""
    names = [name for name in read_graph(workspace) if name.partition("@")[0] not in built_in]
    if not names:
        return []
    with dvc(workspace) as repo:
        stages = stages_of(repo)
        made = [Path(out.fs_path) for out in repo.index.outs]
        return [_described(stages[name], made, workspace.root) for name in names if not stages[name].frozen]


def sections_in_use(workspace: Workspace, built_in: Collection[str]) -> set[str]:
    """The top-level keys of params.yaml for the team's stages: their own names, and those in `params` or in ${key}.

    Every command reads params.yaml, so this reads dvc.yaml as plain YAML, without the second that importing DVC takes.
    """
    stages = read_yaml(workspace.root / "dvc.yaml").get("stages")
    keys: list[str] = []
    for name, stage in stages.items() if isinstance(stages, dict) else ():
        if name not in built_in and isinstance(stage, dict):
            keys += [name, *re.findall(r"\$\{\s*([\w-]+)", str(stage))]
            for entry in stage.get("do", stage).get("params") or ():
                by_file = entry if isinstance(entry, dict) else {"params.yaml": [entry]}
                keys += [key for listed in by_file.values() for key in listed or ()]
    return {str(key).partition(".")[0] for key in keys}


def read_metrics(root: Path, stage: TeamStage) -> dict[str, float]:
    """The numbers in its metrics files, named STAGE.KEY with only the characters that MLflow allows."""
    from dvc.fs import localfs
    from dvc.utils.serialize import ParseError, load_path

    values: dict[str, Any] = {}
    for name in stage.metrics:
        for path in sorted(filter(Path.is_file, [root / name, *(root / name).rglob("*")])):
            with report_corruption(path, f"The stage {stage.name} must write JSON, YAML or TOML there.", ParseError):
                content = load_path(str(path), localfs)
            values |= flatten(content if isinstance(content, dict) else {path.stem: content}, f"{stage.name}.")
    numbers = {key: value for key, value in values.items() if isinstance(value, int | float) and math.isfinite(value)}
    return {re.sub(r"[^\w .-]", "_", key): float(value) for key, value in numbers.items()}


def _described(stage: Any, made: list[Path], root: Path) -> TeamStage:
    def relative(entry: Any) -> str:
        return os.path.relpath(entry.fs_path, root) if entry.protocol == "local" else entry.def_path

    def is_made(dependency: Any) -> bool:
        return overlaps(Path(dependency.fs_path), made)

    return TeamStage(
        name=stage.addressing,
        commands=list(stage.cmd) if isinstance(stage.cmd, list) else stage.cmd.splitlines(),
        folder=os.path.relpath(stage.wdir, root),
        inputs=[relative(dep) for dep in stage.deps if is_made(dep)],
        sources={relative(dep): dep.get_hash().value if dep.exists else None for dep in stage.deps if not is_made(dep)},
        outputs=[relative(out) for out in stage.outs],
        metrics=[relative(out) for out in stage.outs if out.metric],
        always_runs=bool(stage.always_changed or not stage.deps),
    )
