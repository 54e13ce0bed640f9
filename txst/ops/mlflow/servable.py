"""The one rule for what may be served through an alias. An alias points at a version, and does not permit it."""

import json
import re
from typing import TYPE_CHECKING

from txst.ops.mlflow.lineage import HISTORY_TAG, VERDICT_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

ADMITTING = ("promote", "force")  # the changes of champion that permit a version; a rollback only returns to one


def original_of(client: "MlflowClient", version: "ModelVersion") -> "ModelVersion":
    """A copy that MLflow made has the tags of that day, and so would miss a later withdrawal."""
    if source := re.fullmatch(r"models:/(.+)/(\d+)", version.source):
        return original_of(client, client.get_model_version(*source.groups()))
    return version


def refusal(client: "MlflowClient", version: "ModelVersion") -> str | None:
    """Why the version may not be served, as a phrase that follows its name. None if it may."""
    version = original_of(client, version)
    if why := version.tags.get("withdrawn"):
        return f"is withdrawn ({why})"
    outcome = json.loads(version.tags.get(VERDICT_TAG, "{}")).get("outcome")
    if outcome == "promoted" or _was_admitted(client, version):
        return None
    return {"rejected": "was refused by the gate", "awaiting approval": "is awaiting approval"}.get(
        outcome, "has never passed the gate"
    )


def explained(uri: str, name: str, number: int | str, why: str) -> str:
    return (
        f"{uri} is version {number}, which {why}. Promote a version or roll back, "
        f"or ask for this one by its number: models:/{name}/{number}"
    )


def _was_admitted(client: "MlflowClient", version: "ModelVersion") -> bool:
    if not (history := client.get_registered_model(version.name).tags.get(HISTORY_TAG)):
        return False
    changes = map(json.loads, client.get_run(history).data.params.values())
    return any(change["action"] in ADMITTING and change["version"] == int(version.version) for change in changes)
