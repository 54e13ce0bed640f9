"""From what an output says of its making to a version. Anyone may have written that, so it goes into no query."""

from typing import Any

from txst.errors import UserError
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.support.console import printable
from txst.versions import verdicts


def version_that_made(registry: Registry, model: str | None, number: int | None, checksum: str | None) -> Version:
    """The checksum of its files decides, which also leads from a promotion target's copy back to the original.

    The oldest versions and exports have none. The name and the number must then do.
    """
    versions = sorted(registry.versions(), key=lambda version: version.number != number)
    if not checksum:
        found = [version for version in versions if version.number == number and model in (None, registry.name)]
    else:
        found = [version for version in versions if version.lineage and version.lineage.checksums == checksum]
    if found:
        return found[0]
    if not number:
        raise UserError("It was made by a model that has no version number, such as one in a run's build/ folder.")
    named = f"version {number}" + (f' of "{printable(model)}"' if model else "")
    is_taken = model in (None, registry.name) and versions and versions[0].number == number
    here = f"Version {number} here has other files" if is_taken else "This registry has no such version"
    raise UserError(
        f"It was made by {named}. {here}, so that is another registry's, or was deleted. "
        "Run this in that model's workspace, with its registry.uri or MLFLOW_TRACKING_URI."
    )


def facts_of(registry: Registry, version: Version) -> dict[str, Any]:
    lineage, verdict = version.lineage, verdicts.in_force(version)
    return {
        "model": registry.name,
        "version": version.number,
        "aliases": version.aliases,
        "created": version.created,
        "commit": lineage.git.commit if lineage else None,
        "uncommitted": lineage.git.uncommitted if lineage else (),
        "overrides": lineage.overrides if lineage else (),
        "data": lineage.data if lineage else {},
        "classes": lineage.classes if lineage else (),
        "verdict": verdict.outcome if verdict else None,
        "reasons": verdict.reasons if verdict else [],
        "withdrawn": version.withdrawn,
        "deleted": version.deleted,
    }
