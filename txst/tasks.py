"""What the Kubeflow components and dvc.yaml's commands call. `run` is the run's request on a cluster, else empty."""

import base64
import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from txst import planning
from txst.errors import UserError, exiting_with_the_cause
from txst.ops import events, graph
from txst.ops.cluster import checkout, pods
from txst.ops.cluster.outcome import RunOutcome
from txst.ops.cluster.stage import Entry, Lock, RemoteStage, pull, read_locks, write_lock
from txst.ops.cluster.trainjob import TrainJobs
from txst.ops.lineage import REQUEST_VARIABLE, RunRequest
from txst.ops.params import PipelineParams
from txst.ops.processes import stop_descendants
from txst.ops.storage import Store
from txst.ops.workspace import Workspace, prepare_process
from txst.products import module_of


def resolve(
    repository: str, revision: str, release_branch: str, overrides: Sequence[str], from_scratch: bool, run_id: str
) -> str:
    with exiting_with_the_cause():
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            raise UserError(
                "Tasks share no disk, so they need an MLflow server. Set MLFLOW_TRACKING_URI in cluster.environment."
            )
        state = checkout.resolve(repository, revision, release_branch)
    print(f"{revision} is {state.commit}")
    return RunRequest(
        overrides=tuple(overrides), from_scratch=from_scratch, git=state, repository=repository, run_id=run_id
    ).model_dump_json()


def dvc_stage(run: str, stage: str, upstream_locks: Sequence[str], lock: str) -> None:
    with _task(run, stage) as (workspace, params):
        upstream = read_locks(map(Path, upstream_locks))
        if run:
            upstream[stage] = _bring_up_to_date(workspace, params, stage, upstream)
        else:
            graph.reproduce(workspace, stage)
        write_lock(Path(lock), upstream)
        planning.discard_checkpoints(workspace, params, stage)


def register(run: str, lock: str) -> int:
    with _task(run, "register") as (workspace, params):
        from txst import release

        _receive(workspace, params, lock, module_of(workspace, "delivery").REGISTERING_READS)
        return release.register(workspace, params)


def promote(run: str, lock: str, version: int, report: str) -> dict[str, float]:
    """Copies the report to `report`, and returns the headline scores."""
    with _task(run, "promote") as (workspace, params):
        from txst import release

        _receive(workspace, params, lock, module_of(workspace, "delivery").GATE_READS)
        was_decided = release.is_decided(workspace, params, version)
        verdict = release.promote(workspace, params, version)
        if run:
            outcome = "nothing new" if was_decided else verdict.outcome
            run_id, store = RunRequest.current().run_id, Store.beside_data(workspace, params.cluster.patience_seconds)
            if not RunOutcome.read(store, run_id):  # else this is a retry, and the first try knew better
                RunOutcome(
                    run_id=run_id,
                    model=params.registry.model,
                    outcome=outcome,
                    version=version,
                    reasons=verdict.reasons,
                ).write(store)
            print("\n".join([f"Version {version}: {outcome}", *verdict.reasons]))
        shutil.copyfile(workspace.reports / "report.html", report)
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        return {"version": version, **{name: value for name, value in metrics.items() if isinstance(value, float)}}


def notify(repository: str, revision: str, model: str, run_id: str, state: str) -> None:
    if state != "SUCCEEDED":
        with exiting_with_the_cause():
            RunOutcome(run_id=run_id, model=model, outcome="failed", reasons=[f"Kubeflow run {run_id}"]).announce()
        return
    with _task(resolve(repository, revision, revision, (), False, run_id), "notify") as (workspace, params):
        if outcome := RunOutcome.read(Store.beside_data(workspace, params.cluster.patience_seconds), run_id):
            outcome.announce()


def node(job: str) -> None:
    """`txst node JOB`, the command of each node of a TrainJob."""
    run, stage, upstream = json.loads(base64.b64decode(job))
    with _task(run, stage) as (workspace, params):
        remote = RemoteStage(workspace, stage, upstream, params.cluster.patience_seconds)
        if os.environ["PET_NODE_RANK"] == "0":
            remote.run()
        else:
            remote.assist()


def run_stage(name: str, arguments: list[str]) -> None:
    """`txst stage NAME`, which DVC runs only when that stage is stale."""
    workspace = Workspace.current()
    events.emit("working")
    with events.reporting_errors():
        stages = module_of(workspace, "stages")
        if name == "settings":
            planning.pin_settings(workspace)
        elif name == "parent":
            planning.pin_parent(workspace)
        elif getattr(getattr(stages, name, None), "__module__", None) == stages.__name__:
            getattr(stages, name)(workspace, planning.pinned_params(workspace), *arguments)
        else:
            raise UserError(f'There is no stage "{name}". dvc.yaml lists them.')


@contextmanager
def _task(run: str, name: str) -> Iterator[tuple[Workspace, PipelineParams]]:
    prepare_process()
    with exiting_with_the_cause(), events.task(name):
        if not run:
            workspace = Workspace.current()
            if name == "settings":
                yield workspace, planning.read_params(workspace, RunRequest.current().overrides)
            else:  # params.yaml may be edited while a run goes on
                yield workspace, planning.pinned_params(workspace)
            return
        os.environ[REQUEST_VARIABLE] = run
        signal.signal(signal.SIGTERM, _stop)
        with checkout.cloned(request := RunRequest.current()) as workspace:
            yield workspace, planning.read_params(workspace, request.overrides)


def _stop(number: int, frame: object) -> None:
    stop_descendants()
    sys.exit(128 + number)


def _bring_up_to_date(workspace: Workspace, params: PipelineParams, stage: str, upstream: Lock) -> Entry:
    remote = RemoteStage(workspace, stage, upstream, params.cluster.patience_seconds)
    if entry := remote.finished():
        print(f"{stage} is up to date")
        return entry
    if not (settings := params.training(stage)) or settings.nodes == 1:
        return remote.run()
    # In base64, because Kubernetes would expand $(NAME) in plain text.
    job = base64.b64encode(json.dumps([os.environ[REQUEST_VARIABLE], stage, upstream]).encode()).decode()
    name, command = f"txst-{stage.replace('@', '-')}-{remote.key[:16]}", ["txst", "node", job]
    manifest = pods.train_job(name, params.cluster, stage, settings.nodes, settings.processes, command)
    TrainJobs(params.cluster.namespace, params.cluster.patience_seconds).run(manifest)
    if not (entry := remote.finished()):
        raise UserError(f"The TrainJob {name} completed but left no result. See its first node's log.")
    return entry


def _receive(workspace: Workspace, params: PipelineParams, lock: str, paths: Sequence[str]) -> None:
    if RunRequest.current().repository:
        shutil.copyfile(lock, workspace.root / "dvc.lock")
        pull(workspace, ("build/params.yaml", *paths), params.cluster.patience_seconds)
