"""Resolving a models:/ URI to a version, and the rule for which versions an alias may serve.

Anyone with access to MLflow can move an alias, so an alias alone does not show that its version passed the gate.
"""

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from txst.ops.mlflow.lineage import DELETED_TAG, HISTORY_TAG, VERDICT_TAG, lineage_in

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

ADMITTING = ("promote", "force")  # the history's actions that admit a version; a rollback only returns to one
CANARY_TAG = "txst.canary"


class Listing(NamedTuple):
    """The registry's entry for a version. A model that is not in a registry has only `files`."""

    files: str  # a URI or a folder
    number: int | None = None
    checksums: str | None = None  # the SHA-256 of checksums.json, recorded at registration
    withdrawn: str | None = None  # the reason
    deleted: str | None = None  # the reason
    verdict: dict[str, Any] | None = None
    refusal: str | None = None  # the error message, if an alias led to a version that it may not serve


class Canary(NamedTuple):
    """A version that gets a share of the champion's callers. It is stored in a tag of the registered model."""

    version: int
    champion: int  # the version that it is compared with
    share: float
    since: str  # when it began; a change of its share keeps this
    format: int = 1


def canary_of(model: "RegisteredModel") -> Canary | None:
    """None unless the alias `canary` and its tag agree, and the champion is still the one that it began beside."""
    try:
        canary = Canary(**json.loads(model.tags[CANARY_TAG]))
    except (KeyError, TypeError, ValueError):
        return None
    aliases = [str(model.aliases.get(alias)) for alias in ("canary", "champion")]
    is_readable = canary.format == 1 and isinstance(canary.share, float) and 0 < canary.share < 1
    return canary if is_readable and aliases == [str(canary.version), str(canary.champion)] else None


def parse_uri(uri: str) -> tuple[str, str | None, str | None]:
    """The name, alias and number in models:/NAME@ALIAS or models:/NAME/NUMBER."""
    name, at, alias = uri.removeprefix("models:/").partition("@")
    return (name, alias, None) if at else (name.rpartition("/")[0], None, name.rpartition("/")[2])


def look_up(client: "MlflowClient", uri: str, number: int | None = None) -> Listing:
    """The version that the URI names, or version `number` as if the URI named that."""
    name, alias, number_in_uri = parse_uri(uri)
    if alias and not number:
        version = client.get_model_version_by_alias(name, alias)
    else:
        version = client.get_model_version(name, str(number or number_in_uri))
    original, message = _original_of(client, version), None
    if alias and (why := _refusal(client, original)) and not (alias == "canary" and _is_on_trial(client, version)):
        message = (
            f"{uri} is version {version.version}, which {why}. Promote a version or roll back, "
            f"or ask for this one by its number: models:/{name}/{version.version}"
        )
    lineage, verdict = lineage_in(original.tags), json.loads(original.tags.get(VERDICT_TAG, "null"))
    return Listing(
        files=original.source,
        number=int(version.version),
        checksums=lineage.checksums if lineage else None,
        withdrawn=original.tags.get("withdrawn"),
        deleted=original.tags.get(DELETED_TAG),
        verdict=verdict and {key: verdict.get(key) for key in ("outcome", "reasons", "scores", "champion")},
        refusal=message,
    )


def refusal(client: "MlflowClient", version: "ModelVersion") -> str | None:
    """Why an alias may not serve the version, as a phrase that follows its name. None if it may."""
    return _refusal(client, _original_of(client, version))


def _original_of(client: "MlflowClient", version: "ModelVersion") -> "ModelVersion":
    """MLflow's `copy_model_version` copies the tags once, so only the original shows a later withdrawal."""
    if source := re.fullmatch(r"models:/(.+)/(\d+)", version.source):
        return _original_of(client, client.get_model_version(*source.groups()))
    return version


def _refusal(client: "MlflowClient", original: "ModelVersion") -> str | None:
    if why := original.tags.get("withdrawn"):
        return f"is withdrawn ({why})"
    outcome = json.loads(original.tags.get(VERDICT_TAG, "{}")).get("outcome")
    if outcome == "promoted" or _was_admitted(client, original):
        return None
    phrases = {"rejected": "was refused by the gate", "awaiting approval": "is awaiting approval"}
    return phrases.get(outcome, "has never passed the gate")


def _is_on_trial(client: "MlflowClient", version: "ModelVersion") -> bool:
    """A version that awaits approval has passed the gate. Whoever starts its canary approves it for that share."""
    if version.tags.get("withdrawn") or _original_of(client, version) is not version:
        return False
    canary = canary_of(client.get_registered_model(version.name))
    outcome = json.loads(version.tags.get(VERDICT_TAG, "{}")).get("outcome")
    return canary is not None and canary.version == int(version.version) and outcome == "awaiting approval"


def _was_admitted(client: "MlflowClient", version: "ModelVersion") -> bool:
    if not (history := client.get_registered_model(version.name).tags.get(HISTORY_TAG)):
        return False
    changes = map(json.loads, client.get_run(history).data.params.values())
    return any(change["action"] in ADMITTING and change["version"] == int(version.version) for change in changes)
