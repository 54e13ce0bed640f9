"""A Kubeflow TrainJob's life: the task that owns it follows it, and its nodes stop when that task is gone."""

import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from txst.errors import UserError
from txst.ops.dvc.storage import Store

POLL_SECONDS = 5.0
RUN_LABEL = "txst/run"
BEAT_SECONDS = 30.0
MISSED_BEATS = 6


class TrainJobs:
    def __init__(self, namespace: str, patience: float) -> None:
        from kubernetes import client, config

        try:
            config.load_config()
        except config.ConfigException as error:
            raise UserError(f"A TrainJob needs Kubernetes, and this is not a pod: {error}") from error
        self.client, self.patience = client.ApiClient(), patience
        self.path = f"/apis/trainer.kubeflow.org/v1alpha1/namespaces/{namespace}/trainjobs"

    def run(self, job: dict[str, Any], run_id: str = "") -> None:
        """Waits for the job to complete. Its name has a hash of its inputs, so a retried task reattaches to it."""
        name = job["metadata"]["name"]
        try:
            if (current := self._get(name)) and (_ending(current) or current["metadata"].get("deletionTimestamp")):
                self._delete(name)  # an earlier try, which left no result
                while self._get(name):
                    time.sleep(POLL_SECONDS)
                current = None
            if not current:
                strict = [("fieldValidation", "Strict")]
                self._request("POST", "", (409,), body=_with_owner(job, run_id), query_params=strict)
            print(f"{'Found' if current else 'Created'} the TrainJob {name}", flush=True)
            while (current := self._get(name)) and not _ending(current):
                time.sleep(POLL_SECONDS)
        except (KeyboardInterrupt, SystemExit):  # the pod has about a second left, so `stop_unfinished` makes sure
            with suppress(UserError):
                self._delete(name)
            raise
        if not current or not (ending := _ending(current)):
            raise UserError(f"The TrainJob {name} was deleted. A retry goes on from its last checkpoint.")
        if ending["type"] == "Failed":  # left in place, for its pods' logs
            raise UserError(
                f"The TrainJob {name} failed: {ending.get('message')}\n"
                f"See: kubectl logs -l jobset.sigs.k8s.io/jobset-name={name}"
            )
        self._delete(name)

    def stop_unfinished(self, run_id: str) -> None:
        """Deletes a run's jobs that would go on holding GPUs. Failed ones stay, for their pods' logs."""
        listing = self._request("GET", "", (), query_params=[("labelSelector", f"{RUN_LABEL}={run_id}")])
        for job in listing["items"]:
            if not _ending(job):
                self._delete(job["metadata"]["name"])
                print(f"Deleted the TrainJob {job['metadata']['name']}", flush=True)

    def _get(self, name: str) -> Any:
        return self._request("GET", f"/{name}", (404,))

    def _delete(self, name: str) -> None:
        self._request("DELETE", f"/{name}", (404,))

    def _request(self, method: str, suffix: str, expected: tuple[int, ...], **options: Any) -> Any:
        """None for an `expected` status. The client's own methods cannot ask for strict field validation."""
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        options |= {"auth_settings": ["BearerToken"], "response_type": "object", "_request_timeout": 30}
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return self.client.call_api(self.path + suffix, method, **options)[0]
            except (ApiException, HTTPError) as error:
                if (status := getattr(error, "status", 0)) in expected:
                    return None
                if (400 <= status < 500 and status != 429) or time.monotonic() > deadline:
                    raise UserError(
                        f"Kubernetes did not take the request for a TrainJob: {getattr(error, 'body', error)}\n"
                        "Check that Kubeflow Trainer is installed, and that deploy/ is applied in cluster.namespace."
                    ) from error
            time.sleep(POLL_SECONDS)


def _with_owner(job: dict[str, Any], run_id: str) -> dict[str, Any]:
    """Kubernetes deletes the job with this task's pod, and so with the run."""
    metadata = job["metadata"] | {"labels": job["metadata"].get("labels", {}) | {RUN_LABEL: run_id}}
    if (name := os.environ.get("KFP_POD_NAME")) and (uid := os.environ.get("KFP_POD_UID")):
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]
    return job | {"metadata": metadata}


def _ending(job: dict[str, Any]) -> dict[str, str] | None:
    conditions = job.get("status", {}).get("conditions", ())
    return next((c for c in conditions if c["type"] in ("Complete", "Failed") and c["status"] == "True"), None)


@dataclass(frozen=True)
class Heartbeat:
    """Tells the nodes that their task is gone, so that they free their GPUs.

    After a cancel the task has about a second to delete the job, and Argo may drop the exit task too.
    """

    store: Store
    key: str  # the hash of the stage's inputs

    @property
    def name(self) -> str:
        return f"heartbeats/{self.key}"

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Runs in the task."""
        with _repeating(lambda: self.store.write(self.name, uuid.uuid4().bytes)):
            yield
        self.store.delete(self.name)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Runs in a node, which gets SIGTERM when the beats stop. A storage outage is not a missed beat."""
        heard: list[bytes | None] = []

        def listen() -> None:
            beat = replace(self.store, patience=0).read(self.name)
            heard[:] = [*heard, beat] if beat in heard else [beat]
            if len(heard) == MISSED_BEATS + 1:
                print("The task that made this TrainJob is gone, so this node stops.", flush=True)
                os.kill(os.getpid(), signal.SIGTERM)

        with _repeating(listen):
            yield


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(UserError):
                action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
