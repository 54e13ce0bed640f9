"""Checks of all that a run needs from outside. Each returns what it found, or raises with the remedy."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from txst.errors import UserError, without_credentials
from txst.ops.dvc import versioning
from txst.ops.dvc.storage import Store
from txst.ops.kubeflow import checkout, client
from txst.ops.workspace import git
from txst.pipeline.product import Product


class NotSetUp(UserError):
    """Needed on a cluster, but not on one machine."""


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "not set up", "failed"]
    detail: str


def run_checks(product: Product, names: Sequence[str]) -> Iterator[Finding]:
    if unknown := [name for name in names if name not in CHECKS]:
        raise UserError(f'There is no check "{unknown[0]}". They are: {", ".join(CHECKS)}.')
    for name in names or CHECKS:
        try:
            yield Finding(name, "ok", without_credentials(CHECKS[name](product)))
        except UserError as error:
            is_optional = isinstance(error, NotSetUp) and not product.params.cluster.host
            yield Finding(name, "not set up" if is_optional else "failed", without_credentials(str(error)))


def _git(product: Product) -> str:
    workspace, params = product.workspace, product.params
    if not params.cluster.repository and not git.git(workspace.root, "remote"):
        raise NotSetUp("A cluster clones the workspace. Add a remote with: git remote add origin URL")
    repository, branch = checkout.repository_of(workspace, params.cluster), params.registry.branch
    try:
        return f"{branch} of {repository} is at {checkout.resolve(repository, branch, branch).commit}"
    except UserError as error:
        raise UserError(f"{error}\nCheck the address, and GIT_USERNAME and GIT_TOKEN if it is private.") from error


def _remote(product: Product) -> str:
    workspace, params = product.workspace, product.params
    if not versioning.has_remote(workspace):
        raise NotSetUp("A cluster needs a DVC remote. Set one with: dvc remote add -d storage URL")
    stores = [Store.beside_data(workspace), *([Store.at(params.checkpoints.url)] if params.checkpoints.url else [])]
    for store in stores:
        store.write(name := f"doctor-{uuid.uuid4().hex}", b"probe")
        store.delete(name)
    if not versioning.is_pushed(workspace, [versioning.data_hash(workspace)]):
        raise UserError("The remote lacks this commit's data. Run: dvc push data.dvc")
    return f"{' and '.join(store.root for store in stores)} can be written, and the data is pushed"


def _mlflow(product: Product) -> str:
    from mlflow.exceptions import MlflowException

    workspace, params = product.workspace, product.params
    if not workspace.has_tracking_server:
        raise NotSetUp("The registry is a file in this workspace. For a cluster, set MLFLOW_TRACKING_URI to a server.")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    try:
        champion = product.registry.aliases().get("champion", "none")
    except MlflowException as error:
        remedy = (
            "Check MLFLOW_TRACKING_URI, that its server is up, and MLFLOW_TRACKING_TOKEN or _USERNAME and _PASSWORD."
        )
        raise UserError(f"{str(error)[:300]}\n{remedy}") from error
    if params.cluster.host and not params.cluster.names_tracking_server:
        raise UserError("Tasks would not find the server. Put MLFLOW_TRACKING_URI in cluster.environment.")
    return f"{workspace.tracking_uri} answers; champion: {champion}"


def _kubeflow(product: Product) -> str:
    params = product.params
    if not params.cluster.host:
        raise NotSetUp("To run on a cluster, set cluster.host in params.yaml.")
    with client.connected(params) as kubeflow:
        kubeflow.client.list_recurring_runs(page_size=1, namespace=params.cluster.namespace)
    return f"{params.cluster.host} lets you into {params.cluster.namespace}"


def _weights(product: Product) -> str:
    return f"{', '.join(product.load_pretrained())} load"


CHECKS: dict[str, Callable[[Product], str]] = {
    "git": _git,
    "remote": _remote,
    "mlflow": _mlflow,
    "kubeflow": _kubeflow,
    "weights": _weights,
}
