"""The MLflow run of a pipeline run. Every task finds it again by the fingerprint, so retries share it."""

import json
import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunInfo
from mlflow.exceptions import MlflowException

from txst.errors import without_credentials
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry, ignoring
from txst.ops.workspace import git
from txst.ops.workspace.request import RunRequest
from txst.ops.workspace.yaml_files import flatten

PAUSE_AFTER_FAILURE_SECONDS = 3600  # MLflow's client retries for minutes, during which nothing trains


class TrackedRun:
    _paused_until = 0.0

    def __init__(self, registry: Registry, fingerprint: str) -> None:
        """The run with this fingerprint that has no version yet, or a new one. A sweep has made its own runs."""
        self.client, self._registry, self._fingerprint = registry.client, registry, fingerprint
        if (request := RunRequest.current()).sweep:
            self.id: str = request.trial or request.sweep.id
            return
        earlier = next(iter(_open_runs(registry, fingerprint)), None)
        self.id = earlier.run_id if earlier else self._new_run()
        if earlier and earlier.status != "RUNNING":
            self.client.update_run(self.id, "RUNNING")

    def claimed(self) -> Self:
        """Takes the run for one upload of a model. Two clones that trained the same model must not mix their files.

        A parameter can be written only once, so one caller gets the run, and any other a new one.
        """
        claim = uuid.uuid4().hex
        while True:
            with ignoring("INVALID_PARAMETER_VALUE"), ignoring("BAD_REQUEST"):
                self.client.log_param(self.id, "txst.upload", claim)
            if self.client.get_run(self.id).data.params["txst.upload"] == claim:
                return self
            self.id = self._new_run()

    @staticmethod
    def close(registry: Registry, version: Version, fingerprint: str) -> None:
        """End the version's run, and any that only trained the same model again."""
        for run_id in (run.run_id for run in _open_runs(registry, fingerprint)):
            if run_id == version.run_id:
                registry.client.update_run(run_id, name=f"version {version.number}")
            registry.client.set_terminated(run_id)
            registry.client.set_tag(run_id, "txst.open", "no")

    @staticmethod
    def end_running(registry: Registry, fingerprint: str, status: str) -> None:
        """Ends the runs with this fingerprint. Unlike `close`, it leaves them open for a retry to resume."""
        if registry.client.get_experiment_by_name(registry.settings.experiment):
            for run in _open_runs(registry, fingerprint):
                if run.status == "RUNNING":
                    registry.client.set_terminated(run.run_id, status)

    def log_point(self, stage: str, step: int, losses: dict[str, float]) -> None:
        """Training goes on if the server is down, and `log_curves` fills the gap later."""
        if time.monotonic() < self._paused_until:
            return
        try:
            self._log([(f"{stage}/{name}", step, value) for name, value in losses.items()])
        except MlflowException as error:
            self._paused_until = time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
            logging.getLogger(__name__).warning("Could not log step %d: %s", step, without_credentials(str(error)))

    def log_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]]) -> None:
        """The points not logged live, such as all those of a stage that DVC had cached."""
        for name, points in curves.items():
            logged = {metric.step for metric in self.client.get_metric_history(self.id, name)}
            self._log([(name, step, value) for step, value in points if step not in logged])

    def log_data(self, hashes: Mapping[str, str]) -> None:
        """DVC's hashes by path, as the run's data sets."""
        datasets = (
            Dataset(path, md5.removesuffix(".dir"), "local", json.dumps({"uri": path})) for path, md5 in hashes.items()
        )
        self.client.log_inputs(self.id, [DatasetInput(dataset, []) for dataset in datasets])

    def log_settings(self, settings: dict[str, Any]) -> None:
        # A parameter cannot change, and the gate's rules may have since an earlier try.
        logged = self.client.get_run(self.id).data.params
        params = [Param(key, str(value)) for key, value in flatten(settings).items() if key not in logged]
        self.client.log_batch(self.id, params=params)

    def _new_run(self) -> str:
        """Its start time is that of the pipeline run, which began before the first stage that logs."""
        request, name = RunRequest.current(), f"run {self._fingerprint[:8]}"
        tags = _tags(self._registry, self._fingerprint) | origin_tags(self._registry.workspace.root, request)
        start = int(request.started * 1000) if request.started else None
        return self.client.create_run(self._registry.experiment_id(), start, tags, name).info.run_id

    def _log(self, points: list[tuple[str, int, float]]) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(key, value, now, step) for key, step, value in points])


def log_scores(client: MlflowClient, run_id: str, scores: Mapping[str, float]) -> None:
    now = int(time.time() * 1000)
    client.log_batch(run_id, [Metric(name, value, now, 0) for name, value in scores.items()])


def _tags(registry: Registry, fingerprint: str) -> dict[str, str]:
    return {"txst.model": registry.name, "txst.fingerprint": fingerprint, "txst.open": "yes"}


def origin_tags(root: Path, request: RunRequest) -> dict[str, str]:
    """The tags from which MLflow's UI shows the author and the source. On a cluster, the author is the commit's."""
    state = request.git or git.state(root)
    repository = without_credentials(request.repository or git.git(root, "remote", "get-url", "origin", check=False))
    on_kubeflow = request.repository and f"{git.git(root, 'log', '-1', '--format=%an')}, on Kubeflow"
    tags = {
        "mlflow.user": on_kubeflow or git.user(root),
        "mlflow.source.name": repository or root.name,
        "mlflow.source.type": "PROJECT",
        "mlflow.source.git.repoURL": repository,
        "mlflow.source.git.branch": state.branch,
        "mlflow.source.git.commit": state.commit,
        "kubeflow_run": request.run_id,
    }
    return {key: value for key, value in tags.items() if value}


def _open_runs(registry: Registry, fingerprint: str) -> list[RunInfo]:
    query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in _tags(registry, fingerprint).items())
    return [run.info for run in registry.client.search_runs([registry.experiment_id()], query)]
