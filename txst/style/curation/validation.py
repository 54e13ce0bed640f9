"""Validation: the checks that stop a run before it trains on bad data."""

from collections import Counter
from pathlib import Path

import pandas as pd

from txst.errors import UserError
from txst.ops.contracts import broken_expectations
from txst.style.config import STYLE_KINDS, Params
from txst.style.curation.manifest import Summary


def validate(kind: str, build: Path, contract: Path, params: Params, reports: Path | None = None) -> None:
    manifest = pd.read_parquet(build / kind / "manifest.parquet")
    if kind == "photos" and manifest.empty:
        raise UserError("There are no photos to train on. Add some with: txst data add photos PATH")
    faults = _style_faults(build, params) if kind == "artists" else []
    if not manifest.empty:
        tables = {
            "all": manifest,
            "kept": manifest[manifest.status == "kept"],
            "images": manifest[manifest.unusable | manifest.key.notna()],
        }
        # If a setting left every file out, there is nothing to measure, and that is not a failure.
        if kind == "photos" or not tables["images"].empty:
            faults += broken_expectations(contract, tables, params.validate_.model_dump(), reports)
    if faults:
        reasons = Counter(reason.partition(":")[0] for reason in manifest.reason[manifest.status == "rejected"])
        rejected = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common(4))
        see = [f"Rejected: {rejected}. See reports/{kind}.html or build/{kind}/manifest.parquet."] if reasons else []
        raise UserError("\n".join([f"The {kind} failed validation:", *(f"- {fault}" for fault in faults), *see]))


def _style_faults(build: Path, params: Params) -> list[str]:
    """Artists and textures may each be empty, but not both."""
    artists, textures = summaries = [Summary.read(build / kind) for kind in STYLE_KINDS]
    if unknown := [name for name in artists.unmatched_includes if name in textures.unmatched_includes]:
        return [f"styles.include names what no collection has: {', '.join(unknown)}. See `txst data list`."]
    if any(summary.styles for summary in summaries):
        return []
    if rare := artists.left_out | textures.left_out:
        best = max(rare, key=lambda style: rare[style])
        return [
            f'No style has the {params.curate.min_per_style} usable files needed; "{best}" has {rare[best]}. '
            "Add more, or lower curate.min_per_style."
        ]
    return ["There is no style to learn. Add one with: txst data add artists PATH"]
