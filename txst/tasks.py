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

from txst.errors import UserError, exiting_with_the_cause
from txst.ops import events
from txst.ops.dvc import graph
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import checkout, pods
from txst.ops.kubeflow.outcome import RunOutcome
from txst.ops.kubeflow.stage import PASS, Lock, LockEntry, RemoteStage, pull, read_locks, write_dvc_lock, write_lock
from txst.ops.kubeflow.trainjob import TrainJobs
from txst.ops.processes import quoting_output, stop_descendants
from txst.ops.workspace import Workspace, prepare_process
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import REQUEST_VARIABLE, RunRequest
from txst.pipeline import pinned, planning
from txst.pipeline.checks import SHOWN_CHARACTERS, Checks
from txst.pipeline.product import Product
from txst.products import product_of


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
    with _task(run, stage) as product:
        workspace, params = product.workspace, product.params
        upstream = read_locks(map(Path, upstream_locks))
        checks = Checks(product)
        check = checks.stage(stage)
        if run:
            upstream[stage] = _bring_up_to_date(workspace, params, stage, upstream)
        elif check:
            with quoting_output(SHOWN_CHARACTERS):  # else its own message would be only in the log
                if graph.reproduce(workspace, stage):
                    events.emit("working")
        else:
            graph.reproduce(workspace, stage)
        if check:
            if run:
                write_dvc_lock(workspace, upstream)
                pull(workspace, check.metrics, params.cluster.patience_seconds)
            upstream[stage] = upstream.get(stage, {}) | {PASS: checks.pass_of(check, workspace.root)}
        write_lock(Path(lock), upstream)
        pinned.discard_checkpoints(workspace, params, stage)


def join(locks: Sequence[str], lock: str) -> None:
    write_lock(Path(lock), read_locks(map(Path, locks)))


def register(run: str, lock: str) -> int:
    with _task(run, "register") as product:
        from txst.pipeline import registration

        outputs = [out["path"] for entry in read_locks([Path(lock)]).values() for out in entry.get("outs", ())]
        validations = [path for path in outputs if path.startswith("reports/validation/")]
        _pull_inputs(product, lock, [*product.register_inputs, *product.gate_inputs, *validations])
        return registration.register(product)


def promote(run: str, lock: str, version: int, report: str) -> dict[str, float]:
    """Copies the report to `report`, and returns the headline scores."""
    with _task(run, "promote") as product:
        from txst.pipeline import release

        workspace, params = product.workspace, product.params
        _pull_inputs(product, lock, ["build/evaluation", "reports/metrics.json"])
        passes = {stage: entry[PASS] for stage, entry in read_locks([Path(lock)]).items() if PASS in entry}
        was_decided, verdict = release.is_decided(product, version), release.promote(product, version, passes)
        if run:
            outcome = "nothing new" if was_decided else verdict.outcome
            run_id, store = RunRequest.current().run_id, Store.beside_data(workspace, params.cluster.patience_seconds)
            if not RunOutcome.read(store, run_id):  # a retry keeps the first try's outcome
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
    with _task(resolve(repository, revision, revision, (), False, run_id), "notify") as product:
        store = Store.beside_data(product.workspace, product.params.cluster.patience_seconds)
        if outcome := RunOutcome.read(store, run_id):
            outcome.announce()


def node(job: str) -> None:
    """`txst node JOB`, the command of each node of a TrainJob."""
    run, stage, upstream = json.loads(base64.b64decode(job))
    with _task(run, stage) as product:
        remote = RemoteStage(product.workspace, stage, upstream, product.params.cluster.patience_seconds)
        if os.environ["PET_NODE_RANK"] == "0":
            remote.run()
        else:
            remote.run_as_worker()


def run_stage(name: str, arguments: list[str]) -> None:
    """`txst stage NAME`, which DVC runs only when that stage is stale."""
    events.emit("working")
    with events.reporting_errors():
        if name == "settings":
            planning.pin_settings(product_of(overrides=RunRequest.current().overrides))
            return
        product = product_of(pinned=True)
        if name == "parent":
            planning.pin_parent(product)
        elif stage := next((stage for stage in product.stages if stage.__name__ == name), None):
            stage(product.workspace, product.params, *arguments)
        else:
            raise UserError(f'There is no stage "{name}". dvc.yaml lists them.')


@contextmanager
def _task(run: str, name: str) -> Iterator[Product]:
    prepare_process()
    with exiting_with_the_cause(), events.task(name):
        if not run:
            # After `settings`, tasks read the pinned params, because params.yaml may be edited while a run goes on.
            yield product_of(overrides=RunRequest.current().overrides, pinned=name != "settings")
            return
        os.environ[REQUEST_VARIABLE] = run
        signal.signal(signal.SIGTERM, _stop)
        with checkout.cloned(request := RunRequest.current()) as workspace:
            yield product_of(workspace, request.overrides)


def _stop(number: int, frame: object) -> None:
    stop_descendants()
    sys.exit(128 + number)


def _bring_up_to_date(workspace: Workspace, params: PipelineParams, stage: str, upstream: Lock) -> LockEntry:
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


def _pull_inputs(product: Product, lock: str, paths: Sequence[str]) -> None:
    if RunRequest.current().repository:
        write_dvc_lock(product.workspace, read_locks([Path(lock)]))
        pull(product.workspace, dict.fromkeys(("build/params.yaml", *paths)), product.params.cluster.patience_seconds)
