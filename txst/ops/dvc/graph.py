"""DVC's graph of stages: reading it, running one stage, and telling what is stale."""

from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops.dvc.objects import Objects, matches
from txst.ops.dvc.versioning import dvc, pull, stages_of
from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import flatten

Graph = dict[str, list[str]]  # each stage, upstream first, and the stages that it needs
AFTER_ALL_STAGES = (None, "register", "promote")  # the values of --until with which a run goes past DVC's stages


def read_graph(workspace: Workspace) -> Graph:
    with dvc(workspace) as repo:
        needs = {
            name: [upstream.addressing for upstream in repo.index.graph[stage] if not upstream.is_data_source]
            for name, stage in stages_of(repo).items()
        }
    return {name: needs[name] for name in TopologicalSorter(needs).static_order()}


def until(graph: Graph, target: str | None) -> Graph:
    """The stages that `target` needs, and itself. `curate` stands for every `curate@KIND`."""
    if target in AFTER_ALL_STAGES:
        return graph
    wanted = {name for name in graph if target in (name, name.partition("@")[0])}
    if not wanted:
        names = dict.fromkeys([*(name.partition("@")[0] for name in graph), "register", "promote"])
        raise UserError(f'There is no stage "{target}". The stages are: {", ".join(names)}.')
    for name in reversed(graph):
        if name in wanted:
            wanted.update(graph[name])
    return {name: needs for name, needs in graph.items() if name in wanted}


def direct_needs(graph: Graph) -> Graph:
    """The transitive reduction: upstream first, and without the needs that another need implies."""
    import networkx

    reduced = networkx.transitive_reduction(networkx.DiGraph(graph))
    return {name: sorted(reduced[name]) for name in TopologicalSorter(graph).static_order()}


def reproduce(workspace: Workspace, stage: str) -> bool:
    """Says whether the stage was stale. If DVC restores damaged outputs from its cache, the stage runs again."""
    _pull_unchanged(workspace, stage)
    with dvc(workspace) as repo:
        stale = repo.reproduce([stage], single_item=True)
        if stale and not _has_intact_outputs(Objects(repo), stale[0]):
            repo.reproduce([stage], single_item=True, force=True, run_cache=False)
    return bool(stale)


def _pull_unchanged(workspace: Workspace, name: str) -> None:
    """Fetches the results that dvc.lock has for these same inputs. If nobody has pushed them, the stage runs."""
    with dvc(workspace) as repo, repo.lock:
        stage = stages_of(repo)[name]
        missing = [Path(out.fs_path) for out in stage.outs if out.use_cache and out.hash_info and not out.exists]
        if not (missing and repo.config["core"].get("remote")) or stage.changed_stage() or stage.changed_deps():
            return
    with suppress(UserError):
        pull(workspace, *missing)


def _has_intact_outputs(objects: Objects, stage: Any) -> bool:
    """Also drops the damaged objects from the cache, so that the next results replace them."""
    outputs = {Path(out.fs_path): out.hash_info.value for out in stage.outs if out.use_cache and out.hash_info}
    if objects.drop_damaged(outputs):
        return False
    damaged = {file: md5 for file, md5 in objects.files(outputs, outputs).items() if not matches(file, md5)}
    objects.drop_damaged(damaged)
    return not damaged


def staleness(
    workspace: Workspace, graph: Graph, settings: dict[str, Any], changed: Sequence[str]
) -> dict[str, list[str]]:
    """Why each stage would run, given the next run's settings and the always-run stages whose output would change."""
    flat, reasons = flatten(settings), {}
    with dvc(workspace) as repo:
        stages = stages_of(repo)
        for name, upstream in graph.items():
            stage = stages[name]
            if stage.always_changed:
                continue
            has_run = any(path.hash_info for path in stage.outs or stage.deps)
            why = _direct_changes(stage, workspace, flat) if has_run else ["it has not run yet"]
            why = why or [f"its input from {up} may change" for up in upstream if up in reasons or up in changed][:1]
            if why:
                reasons[name] = why
    return reasons


def _direct_changes(stage: Any, workspace: Workspace, settings: dict[str, Any]) -> list[str]:
    why = []
    for dependency in stage.deps:
        if dependency in stage.params and dependency.params and Path(dependency.fs_path) == workspace.run_params:
            recorded = flatten(dependency.hash_info.value or {})
            changed = [key for key, value in recorded.items() if settings.get(key) != value]
            why += ["its code changed" if key.startswith("code.") else f"{key} changed" for key in changed]
        elif dependency.workspace_status():
            why.append(f"{dependency} changed")
    return why + [f"{out} is new, missing or edited" for out in stage.outs if out.workspace_status()]
