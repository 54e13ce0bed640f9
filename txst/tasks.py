"""What the Kubeflow components and dvc.yaml's commands call. `run` is the run's request on a cluster, else empty.

Workspaces and compiled pipelines import only this module, so its public names are stored data and must stay.
"""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from txst.data import inbox
from txst.errors import UserError, exit_on_user_error
from txst.monitoring import last_run
from txst.ops import events, usage
from txst.ops.dvc import graph, pinned
from txst.ops.dvc.graph import Graph, direct_needs
from txst.ops.dvc.locks import PASS, USAGE, Lock, LockEntry, hashes_of, read_locks, write_dvc_lock, write_lock
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import artifacts, checkout, claims, pods
from txst.ops.kubeflow.artifacts import StageCard
from txst.ops.kubeflow.compiling import Target
from txst.ops.kubeflow.outcome import RunOutcome
from txst.ops.kubeflow.retrying import Stopped, retried
from txst.ops.kubeflow.stage import RemoteStage, pull
from txst.ops.kubeflow.stage_components import input_names, stage_component
from txst.ops.kubeflow.trainjob import Heartbeat, TrainJobs
from txst.ops.processes import GPUS_VARIABLE, quoting_output, stop_descendants
from txst.ops.workspace import Workspace, prepare_process
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.request import REQUEST_VARIABLE, RunRequest
from txst.products import open_project
from txst.project import Project
from txst.promotion.checks import SHOWN_CHARACTERS, Checks
from txst.runs import planning, unfinished, warm_start
from txst.runs.doctor import report_from_a_pod

# For components/.
__all__ = ["Graph", "RunRequest", "StageCard", "Target", "direct_needs", "input_names", "stage_component"]
GOOD_STATES = ("COMPLETE", "SUCCEEDED")  # KFP's driver says the first, and its SDK documents the second


@retried
def resolve(
    repository: str, revision: str, release_branch: str, overrides: Sequence[str], from_scratch: bool, run_id: str
) -> str:
    options = {"overrides": tuple(overrides), "from_scratch": from_scratch}
    request = _request(repository, revision, release_branch, run_id).model_copy(update=options)
    if revision == release_branch and not overrides and _took_in_deliveries(request, release_branch):
        request = request.model_copy(update={"git": _request(repository, revision, release_branch, run_id).git})
    return request.model_dump_json()


@retried
def named_stage(run: str, stage: str, upstream: Sequence[Any], outputs: Mapping[str, Any]) -> None:
    """A stage's own component. `upstream` and `outputs` are kfp's artifacts, the first output being the lock."""
    with _task(run, stage) as project:
        lock = _stage(project, run, stage, read_locks(*(artifact.path for artifact in upstream)))
        write_lock(next(iter(outputs.values())).path, lock)
        if run:
            _show(project, stage, lock, outputs)


@retried
def dvc_stage(run: str, stage: str, upstream_locks: Sequence[str], lock: str) -> None:
    with _task(run, stage) as project:
        write_lock(lock, _stage(project, run, stage, read_locks(*upstream_locks)))


def join(locks: Sequence[str], lock: str) -> None:
    write_lock(lock, read_locks(*locks))


@retried
def register(run: str, lock: str, model: Any = None) -> int:
    """`model` is an artifact of kfp's, which gets the version's address and hashes."""
    with _task(run, "register") as project:
        from txst.versions import registration

        entries, product = read_locks(lock), project.product
        validations = [path for path in hashes_of(*entries.values()) if path.startswith("reports/validation/")]
        test_set = [path for path in product.gate.inputs if path not in product.gate.streamed_inputs]
        _pull_inputs(project, lock, [*product.model.inputs, *product.model.card_inputs, *test_set, *validations])
        used = {stage: usage.Usage(**entry[USAGE]) for stage, entry in entries.items() if USAGE in entry}
        number = registration.register(project, used)
        if model:
            model.metadata.update(registration.facts(project.registry, number) if run else {})
            Path(model.path).write_text(json.dumps(model.metadata), encoding="utf-8")
        return number


@retried
def promote(run: str, lock: str, version: int, report: str) -> dict[str, float]:
    """Copies the report to `report`, and returns the headline scores."""
    with _task(run, "promote") as project:
        from txst.promotion import gate, moves

        workspace, params, registry = project.workspace, project.params, project.registry
        _pull_inputs(project, lock, ["build/evaluation", "reports/metrics.json"])
        passes = {stage: entry[PASS] for stage, entry in read_locks(lock).items() if PASS in entry}
        was_decided = moves.standing_verdict(registry, registry.version(version)) is not None
        verdict = gate.promote(project, version, passes)
        outcome = "nothing new" if was_decided else verdict.outcome
        events.emit("outcome", outcome=outcome)
        last_run.beat(project)
        if run:
            run_id, store = RunRequest.current().run_id, Store.beside_data(workspace, params.cluster.patience_seconds)
            if not RunOutcome.read(store, run_id):  # a retry keeps the first try's outcome
                RunOutcome(
                    run_id=run_id, model=registry.name, outcome=outcome, version=version, reasons=verdict.reasons
                ).write(store)
            claims.release(store, run_id)
            print("\n".join([f"Version {version}: {outcome}", *verdict.reasons]))
        shutil.copyfile(workspace.reports / "report.html", report)
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        return {"version": version, **{name: value for name, value in metrics.items() if isinstance(value, float)}}


@retried
def resolve_sweep(repository: str, revision: str, request: str, run_id: str) -> str:
    asked = RunRequest.model_validate_json(request)
    options = {"overrides": asked.overrides, "from_scratch": asked.from_scratch, "sweep": asked.sweep}
    return _request(repository, revision, revision, run_id).model_copy(update=options).model_dump_json()


@retried
def trial(run: str, number: int, lock: str) -> None:
    """One trial of a sweep. `lock` has the stages that the trials share."""
    with _task(run, f"trial {number}") as project:
        from txst.sweeps.trials import run_trial

        number = int(number)  # a cluster passes every number as a float
        run_trial(project.registry, RunRequest.current(), number, lambda own: _trial_stages(own, read_locks(lock)))


@retried
def rank(run: str, report: str) -> None:
    """Ends a sweep, and writes its page to `report` and to its MLflow run."""
    with _task(run, "rank") as project:
        from txst.sweeps.records import Sweep
        from txst.sweeps.results import Results

        events.emit("working")
        request, patience = RunRequest.current(), project.params.cluster.patience_seconds
        assert request.sweep
        results = Results(sweep := Sweep.open(project.registry, request.sweep.id))
        Path(report).write_text(page := results.page(), encoding="utf-8")
        sweep.client.log_text(sweep.id, page, "sweep.html")
        sweep.end("FINISHED" if results.best else "FAILED")
        if run:
            claims.release(Store.beside_data(project.workspace, patience), request.run_id)


@retried
def paint_shard(job: str, config_hash: str, shard: int, shards: int) -> None:
    """One shard of `txst stylize`. A file that cannot be painted gets its row, and does not fail the task."""
    prepare_process()
    signal.signal(signal.SIGTERM, _stop)
    with exit_on_user_error(), events.task(f"shard {int(shard) + 1}"):
        from txst.style.batch.job import Job, LoadedJob
        from txst.style.batch.painting import paint_pending

        if (loaded := LoadedJob(Job.decoded(job))).config_hash != config_hash:
            raise UserError("The model, a painting or a mask has changed since the batch began. Start it again.")
        print(f"Painted {paint_pending(loaded, int(shard), int(shards), events.progress_reporter('files'))} files")


@retried
def finish_batch(job: str) -> Mapping[str, int]:
    """Returns the number of inputs that have each status."""
    with exit_on_user_error(), events.task("manifest"):
        from txst.style.batch.job import Job
        from txst.style.batch.running import finish

        return finish(Job.decoded(job))


@retried
def stop_train_jobs(namespace: str, run_id: str) -> None:
    with exit_on_user_error():
        TrainJobs(namespace, 0).stop_unfinished(run_id)


@retried
def notify(repository: str, revision: str, model: str, run_id: str, state: str) -> None:
    if state not in GOOD_STATES:
        with exit_on_user_error():
            RunOutcome(run_id=run_id, model=model, outcome="failed", reasons=[f"Kubeflow run {run_id}"]).announce()
        return
    with _task(_request(repository, revision, revision, run_id).model_dump_json(), "notify") as project:
        store = Store.beside_data(project.workspace, project.params.cluster.patience_seconds)
        if outcome := RunOutcome.read(store, run_id):
            outcome.announce()


def doctor(repository: str, revision: str, run_id: str) -> None:
    """`txst doctor pod`. The findings are printed, and left in DVC's remote if that can be reached."""
    with _task(_request(repository, revision, revision, run_id).model_dump_json(), "doctor") as project:
        report_from_a_pod(project, run_id)


def node(job: str) -> None:
    """`txst node JOB`, the command of each node of a TrainJob."""
    run, stage, upstream = json.loads(base64.b64decode(job))
    with _task(run, stage) as project:
        remote = RemoteStage(project.workspace, stage, upstream, project.params.cluster.patience_seconds)
        with Heartbeat(remote.store, remote.key).listening():
            if os.environ["PET_NODE_RANK"] == "0":
                remote.run()
            else:
                remote.run_as_worker()


def run_stage(name: str, arguments: list[str]) -> None:
    """`txst stage NAME`, which DVC runs only when that stage is stale."""
    events.emit("working")
    with events.reporting_errors(), usage.measuring(Workspace.current(), "@".join([name, *arguments])):
        if name == "settings":
            planning.pin_settings(open_project(overrides=RunRequest.current().overrides))
            return
        project = open_project(pinned=True)
        if name == "parent":
            warm_start.pin_parent(project)
        elif stage := next((stage for stage in project.product.stages.functions if stage.__name__ == name), None):
            stage(project.workspace, project.params, *arguments)
        else:
            raise UserError(f'There is no stage "{name}". dvc.yaml lists them.')


def _request(repository: str, revision: str, release_branch: str, run_id: str) -> RunRequest:
    with exit_on_user_error():
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            raise UserError("Tasks share no disk, so they need an MLflow server. Set registry.uri, and compile again.")
        state = checkout.resolve(repository, revision, release_branch)
    print(f"{revision} is {state.commit}")
    folder = os.environ.get(checkout.FOLDER_VARIABLE, "")
    return RunRequest(git=state, repository=repository, folder=folder, run_id=run_id, started=time.time())


def _took_in_deliveries(request: RunRequest, branch: str) -> bool:
    with _task(request.model_dump_json(), "resolve") as project:
        if not project.params.inbox.url:
            return False
        checkout.follow_branch(project.workspace, request.repository or "", branch)
        return inbox.take_in(project, print, push=True)


@contextmanager
def _task(run: str, name: str) -> Iterator[Project]:
    prepare_process()
    with exit_on_user_error(), events.task(name):
        if run:
            os.environ[REQUEST_VARIABLE] = run
            signal.signal(signal.SIGTERM, _stop)
            # In another process, so that this one holds no GPU memory while the stage trains.
            if GPUS_VARIABLE in os.environ and subprocess.call([sys.executable, "-m", "txst.trainer.gpus"]):
                raise Stopped(1)
        with _opened(run, name) as project:
            yield project


@contextmanager
def _opened(run: str, name: str) -> Iterator[Project]:
    request = RunRequest.current()
    if not run:
        # After `settings`, tasks read the pinned params, because params.yaml may be edited while a run goes on.
        yield open_project(overrides=request.overrides, pinned=name != "settings")
        return
    with checkout.cloned(request) as workspace:
        project = open_project(workspace, request.overrides)
        try:
            yield project
        except (Stopped, Exception) as error:
            unfinished.end_tracked_run(project, "KILLED" if isinstance(error, Stopped) else "FAILED")
            raise


def _trial_stages(request: RunRequest, lock: Lock) -> None:
    """On a cluster each stage gets a fresh clone, as in a run. The last one runs outside DVC, which stores no model."""
    assert request.sweep
    os.environ[REQUEST_VARIABLE] = request.model_dump_json()
    run, (*before, last) = os.environ[REQUEST_VARIABLE] if request.repository else "", request.sweep.own
    for stage in before:
        with _opened(run, stage) as project:
            lock = _stage(project, run, stage, lock)
    with _opened(run, last) as project:
        workspace, params, sweeping = project.workspace, project.params, project.product.sweeping
        if run and sweeping:
            RemoteStage(workspace, last, lock, params.cluster.patience_seconds).fetch()
            pull(workspace, hashes_of(*(lock[stage] for stage in sweeping.needs)), params.cluster.patience_seconds)
        status = subprocess.call(["txst", "stage", last], cwd=workspace.root)
        if status not in (128 + signal.SIGTERM, -signal.SIGTERM):  # else a retry resumes from it
            pinned.discard_checkpoints(workspace, params, last)
    if status:
        raise UserError(f"{last} ended with the status {status}. The cause is in the log.")


def _stop(number: int, frame: object) -> None:
    stop_descendants()
    raise Stopped(128 + number)


def _stage(project: Project, run: str, stage: str, lock: Lock) -> Lock:
    """Brings the stage up to date, and adds its entry to `lock`, which has those of the stages before it."""
    workspace, params, checks = project.workspace, project.params, Checks(project)
    check = checks.stage(stage)
    usage.take(workspace, stage)  # an earlier run may have left one
    if run:
        claims.claim(workspace, params.cluster.patience_seconds, stage, lock)
        lock[stage] = _bring_up_to_date(workspace, params, stage, lock)
        claims.claim(workspace, params.cluster.patience_seconds, stage, lock)
    elif check:
        with quoting_output(SHOWN_CHARACTERS):  # else its own message would be only in the log
            if graph.reproduce(workspace, stage):
                events.emit("working")
    else:
        graph.reproduce(workspace, stage)
        if used := usage.take(workspace, stage):
            lock[stage] = {USAGE: used.model_dump()}
    if check:
        if run:
            _pull_outputs(project, lock, check.metrics)
        lock[stage] = lock.get(stage, {}) | {PASS: checks.pass_of(check, workspace.root)}
    pinned.discard_checkpoints(workspace, params, stage)
    return lock


def _show(project: Project, stage: str, lock: Lock, outputs: Mapping[str, Any]) -> None:
    """The pipeline may have been compiled from another commit's dvc.yaml, so only what both name is shown."""
    workspace, request = project.workspace, RunRequest.current()
    declared = artifacts.read_cards(workspace)[stage].files
    files = {kind: file for kind, file in declared.items() if file and artifacts.OUTPUTS[kind] in outputs}
    _pull_outputs(project, lock, files.values())
    facts = {"stage": stage, "git_commit": request.git and request.git.commit, **artifacts.versioned_facts(lock[stage])}
    next(iter(outputs.values())).metadata.update(facts)
    for kind, file in files.items():
        artifacts.show(outputs[artifacts.OUTPUTS[kind]], kind, workspace.root / file)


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
    manifest = pods.train_job(name, params.for_pods, stage, settings.nodes, settings.processes, command)
    with Heartbeat(remote.store, remote.key).beating():
        TrainJobs(params.cluster.namespace, params.cluster.patience_seconds).run(manifest, RunRequest.current().run_id)
    if not (entry := remote.finished()):
        raise UserError(f"The TrainJob {name} completed but left no result. See its first node's log.")
    return entry


def _pull_inputs(project: Project, lock: str, paths: Sequence[str]) -> None:
    if RunRequest.current().repository:
        _pull_outputs(project, read_locks(lock), dict.fromkeys(("build/params.yaml", *paths)))


def _pull_outputs(project: Project, lock: Lock, paths: Iterable[str]) -> None:
    """DVC finds their hashes in dvc.lock, so `lock` goes there first."""
    write_dvc_lock(project.workspace, lock)
    pull(project.workspace, paths, project.params.cluster.patience_seconds)
