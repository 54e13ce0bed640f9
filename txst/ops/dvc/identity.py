"""Whether a run is already registered, and which version its training continues from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from txst.ops.mlflow.lineage import Version


@dataclass(frozen=True)
class Identity:
    recipe: str  # a hash of the settings and code that shape the weights
    fingerprint: str  # a hash of the data, and of all settings and code that make a version
    data: str = ""  # DVC's hash of data/


def same_as(identity: Identity, versions: Sequence[Version]) -> list[Version]:
    """The versions with this fingerprint that are neither withdrawn nor deleted, newest first."""
    same = [v for v in versions if v.lineage and v.lineage.fingerprint == identity.fingerprint and v.is_usable]
    return sorted(same, key=lambda version: -version.number)


def choose_parent(
    identity: Identity,
    versions: Sequence[Version],
    from_scratch: bool,
    unfit: Callable[[Version], str | None] = lambda _: None,
) -> tuple[int | None, str]:
    """The version that training continues from, and why. `unfit` says why a champion cannot be a parent, if so."""
    if from_scratch:
        return None, "--from-scratch was given"
    usable = {version.number: version.lineage for version in versions if version.is_usable}
    # A training that was done before keeps its parent, so that DVC finds its stages up to date.
    for number in [*(version.number for version in same_as(identity, versions)), *sorted(usable, reverse=True)]:
        lineage = usable[number]
        if lineage is None or lineage.parent not in (None, *usable):
            continue
        is_same_training = (lineage.recipe, lineage.data["data"]) == (identity.recipe, identity.data)
        if is_same_training or lineage.fingerprint == identity.fingerprint:
            return lineage.parent, f"this repeats the training of version {number}"
    champion = next((version for version in versions if "champion" in version.aliases), None)
    if champion is None:
        return None, "there is no champion"
    if champion.withdrawn:
        return None, "the champion is withdrawn"
    if champion.lineage is None or champion.lineage.recipe != identity.recipe:
        return None, "the training's settings or code differ from the champion's"
    if why := unfit(champion):
        return None, why
    return champion.number, "only the data differs from the champion's training"
