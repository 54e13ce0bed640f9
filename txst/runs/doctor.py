"""Checks of all that a run needs from outside. Each returns what it found, or raises with the remedy."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from txst.errors import UserError, without_credentials
from txst.ops.dvc import versioning
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import checkout, client
from txst.ops.kubeflow.compiling import Target
from txst.ops.workspace import git
from txst.ops.workspace.request import RunRequest
from txst.project import Project

OLDEST_KFP = (2, 16)  # 2.15 would drop runAsNonRoot, and older ones refuse optional secret keys


class NotSetUp(UserError):
    """Needed on a cluster, but not on one machine."""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "not set up", "failed"]
    detail: str


def run_checks(project: Project, names: Sequence[str]) -> Iterator[Finding]:
    """`pod` starts a run on Kubeflow, so it is made only when it is named."""
    if unknown := [name for name in names if name not in (*CHECKS, "pod")]:
        raise UserError(f'There is no check "{unknown[0]}". They are: {", ".join(CHECKS)}, pod.')
    for name in names or CHECKS:
        try:
            if name == "pod":
                yield from _in_a_pod(project)
                continue
            yield Finding(name, "ok", without_credentials(CHECKS[name](project)))
        except UserError as error:
            is_optional = isinstance(error, NotSetUp) and not project.params.cluster.host
            yield Finding(name, "not set up" if is_optional else "failed", without_credentials(str(error)))


def report_from_a_pod(project: Project, run_id: str) -> None:
    """The pod has cloned the workspace already, which is its check of git."""
    findings = [Finding("git", "ok", "cloned the workspace"), *run_checks(project, ("remote", "mlflow", "weights"))]
    for finding in findings:
        print(finding.check, finding.status, finding.detail, flush=True)
    Store.beside_data(project.workspace).write(f"doctor/{run_id}.json", json.dumps([*map(asdict, findings)]).encode())


def _in_a_pod(project: Project) -> list[Finding]:
    from txst.ops.kubeflow.probe import write_probe

    workspace, params = project.workspace, project.params
    commit = checkout.require_pushed(workspace).commit or ""
    target = Target.of(workspace, params)
    with client.connected(params) as kubeflow, tempfile.TemporaryDirectory() as folder:
        run_id = kubeflow.submit(write_probe(target, commit, Path(folder) / "probe.yaml"), "txst doctor", {})
        state = kubeflow.wait(run_id, lambda state: None)
    store, name = Store.beside_data(workspace), f"doctor/{run_id}.json"
    if not (report := store.read(name)):
        raise UserError(
            f"The pod ended as {state.lower()} with no report, so it could not start, clone the workspace or write to "
            f"DVC's remote. The cause is in its log: {kubeflow.link(run_id)}"
        )
    store.delete(name)
    return [Finding(**{**finding, "check": f"pod {finding['check']}"}) for finding in json.loads(report)]


def _git(project: Project) -> str:
    workspace, params = project.workspace, project.params
    if not params.cluster.repository and not git.git(workspace.root, "remote"):
        raise NotSetUp("A cluster clones the workspace. Add a remote with: git remote add origin URL")
    repository, branch = checkout.repository_of(workspace, params.cluster), params.registry.branch
    if fault := checkout.ssh_fault(repository, params.cluster):
        raise NotSetUp(fault)
    try:
        return f"{branch} of {repository} is at {checkout.resolve(repository, branch, branch).commit}"
    except UserError as error:
        if "has no branch" in str(error):
            raise UserError(f"{repository} has no branch {branch}. Run: git push -u origin {branch}") from error
        raise UserError(f"{error}\nCheck the address, and GIT_USERNAME and GIT_TOKEN if it is private.") from error


def _remote(project: Project) -> str:
    workspace, params = project.workspace, project.params
    if not versioning.has_remote(workspace):
        raise NotSetUp("A cluster needs a DVC remote. Set one with: dvc remote add -d storage URL")
    stores = [Store.beside_data(workspace), *([Store.at(params.checkpoints.url)] if params.checkpoints.url else [])]
    for store in stores:
        try:
            store.write(name := f"doctor-{uuid.uuid4().hex}", b"probe")
        except UserError as error:
            raise UserError(
                f"Cannot write to {store.root}: {error.__cause__}\nCheck that the storage is up, and its credentials. "
                "For S3 they are AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with AWS_ENDPOINT_URL if not at Amazon."
            ) from error
        store.delete(name)
    if not versioning.is_pushed(workspace, [versioning.data_hash(workspace)]):
        raise UserError("The remote lacks this commit's data. Run: dvc push data.dvc")
    return f"{' and '.join(store.root for store in stores)} can be written, and the data is pushed"


def _mlflow(project: Project) -> str:
    from mlflow.exceptions import MlflowException

    workspace, params = project.workspace, project.params
    if not workspace.has_tracking_server:
        raise NotSetUp("The registry is a file in this workspace. For a cluster, set MLFLOW_TRACKING_URI to a server.")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    try:
        champion = project.registry.aliases().get("champion", "none")
        _write_an_artifact(project)
    except MlflowException as error:
        in_a_pod = RunRequest.current().repository
        variable = "MLFLOW_TRACKING_URI in cluster.environment" if in_a_pod else "MLFLOW_TRACKING_URI"
        remedy = (
            f"Check registry.uri or {variable}, that its server is up and has that name in --allowed-hosts, "
            "and MLFLOW_TRACKING_TOKEN or _USERNAME and _PASSWORD."
        )
        raise UserError(f"{str(error)[:300]}\n{remedy}") from error
    if params.cluster.host and not params.for_pods.names_tracking_server:
        raise UserError("Tasks would not find the server. Set registry.uri in params.yaml.")
    if address := params.for_pods.environment.get("MLFLOW_TRACKING_URI"):
        _require_allowed_host(workspace.tracking_uri, urlsplit(address).netloc)
    return f"{workspace.tracking_uri} answers and stores artifacts; champion: {champion}"


def _write_an_artifact(project: Project) -> None:
    """A server that does not proxy artifacts sends the client to its bucket, which needs other credentials."""
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # which would spoil --json
    mlflow = project.registry.client
    run = mlflow.create_run(project.registry.experiment_id(), run_name="txst doctor").info
    try:
        mlflow.log_text(run.run_id, "probe", "probe.txt")
    except Exception as error:  # the storage libraries share no base class
        raise UserError(
            f"MLflow answers, but no artifact can be written to {run.artifact_uri}: {str(error)[:300]}\n"
            "Start its server with --artifacts-destination, or give that store's credentials, and for an S3 store "
            "other than Amazon's, MLFLOW_S3_ENDPOINT_URL."
        ) from error
    finally:
        mlflow.set_terminated(run.run_id)
        mlflow.delete_run(run.run_id)


def _require_allowed_host(uri: str, pods_host: str) -> None:
    """Through a port-forward the server is called localhost, which it always allows. So this sends the pods' name."""
    import requests

    if urlsplit(uri).hostname not in ("localhost", "127.0.0.1", "::1"):
        return  # an ingress would route by the name, so only `txst doctor pod` can tell
    url = f"{uri.rstrip('/')}/api/2.0/mlflow/experiments/get"
    try:
        reply = requests.get(url, headers={"Host": pods_host}, timeout=30)
    except requests.RequestException as error:
        raise UserError(f"Cannot ask MLflow whether it allows the name {pods_host}: {error}") from error
    if reply.status_code == 403 and "Host header" in reply.text:
        raise UserError(f"MLflow refuses {pods_host}, the name that tasks use. Add it to the server's --allowed-hosts.")


def _kubeflow(project: Project) -> str:
    params = project.params
    if not params.cluster.host:
        raise NotSetUp("To run on a cluster, set cluster.host in params.yaml.")
    with client.connected(params) as kubeflow:
        release, is_too_old = kubeflow.release(), kubeflow.is_older_than(OLDEST_KFP)
        kubeflow.client.list_recurring_runs(page_size=1, namespace=params.cluster.namespace)
    if is_too_old:
        oldest = ".".join(map(str, OLDEST_KFP))
        raise UserError(f"Kubeflow Pipelines is at {release}, and txst needs {oldest} or newer.")
    return f"{params.cluster.host} lets you into {params.cluster.namespace}. To try a pod there: txst doctor pod"


def _weights(project: Project) -> str:
    return f"{', '.join(project.product.load_pretrained(project.params))} load"


CHECKS = {"git": _git, "remote": _remote, "mlflow": _mlflow, "kubeflow": _kubeflow, "weights": _weights}
