"""`txst data review`: every picture of a kind, the suspects first, and the page that shows them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from txst.data.erasures import surviving_data
from txst.ops.dvc.objects import MissingObject, Objects
from txst.ops.dvc.versioning import data_hash, dvc
from txst.project import Project
from txst.style.config import Params
from txst.style.curation.curating import Curated
from txst.style.curation.duplicate_groups import EXCLUDED
from txst.style.curation.manifest import Row
from txst.style.evaluation.similarity import ImageTextModel
from txst.style.review import suspects
from txst.support.files import replacing
from txst.support.pages import render
from txst.support.progress import Progress, no_progress
from txst.support.records import digest
from txst.trainer.feature_cache import read_features, write_features
from txst.trainer.hardware import Hardware

BATCH = 32
THUMBNAIL = (280, 280)
CONFLICT_SCORE = 3.0


@dataclass(frozen=True)
class Picture:
    file: str  # under data/
    key: str
    style: str | None
    is_new: bool
    score: float  # 1 or more makes it a suspect
    signs: list[str]
    reasons: list[str]
    left_out: str | None  # the reason, if it is rejected
    duplicate_of: str | None


def rank(project: Project[Params], curated: Curated, progress: Progress = no_progress) -> list[Picture]:
    params, kind = project.params, curated.summary.kind
    if not (rows := [row for row in curated.rows if row.key]):
        return []
    model = ImageTextModel("review.clip", params.review.clip, Hardware.choose(params.runtime))
    cache = project.workspace.scratch / "cache" / f"review-{kind}-{digest(params.review.clip)}.safetensors"
    features, frame_steps = _features(curated, rows, model, cache, progress)
    is_excluded = np.array([(row.reason or "").startswith(f"{EXCLUDED}:") for row in rows])
    signs = [*suspects.medium_signs(kind, suspects.medium_odds(features, model.texts), frame_steps), _duplicates(rows)]
    if kind != "photos":
        counted = ~is_excluded & [row.status != "duplicate" for row in rows]
        signs += suspects.style_signs(features, [row.style or "" for row in rows], counted)
    scores, new = np.where(is_excluded, -np.inf, [sign.scores for sign in signs]), _new_files(project, curated)

    def picture(index: int) -> Picture:
        row, raised = rows[index], [signs[n] for n in np.argsort(-scores[:, index]) if scores[n, index] >= 1]
        return Picture(
            file=row.source,
            key=row.key or "",
            style=row.style,
            is_new=row.source in new,
            score=round(max(0.0, float(scores[:, index].max())), 2),
            signs=[sign.name for sign in raised],
            reasons=[sign.reason(index) for sign in raised],
            left_out=row.reason if row.status == "rejected" else None,
            duplicate_of=row.duplicate_of,
        )

    return [picture(index) for index in np.argsort(-scores.max(0), kind="stable")]


def write_page(curated: Curated, pictures: Sequence[Picture], page: Path) -> None:
    """The thumbnails are files in a folder beside it, so that the browser loads only those that it shows."""
    (folder := page.with_suffix("")).mkdir(parents=True, exist_ok=True)
    rows = {f"{row.key}.jpg": row for row in curated.rows if row.key}
    for name, row in rows.items():
        if not (folder / name).exists():
            with replacing(folder / name) as partial:
                partial.write_bytes(curated.thumbnail(row, THUMBNAIL, quality=75))
    for stale in (path for path in folder.iterdir() if path.name not in rows):
        stale.unlink()
    unusable = [row for row in curated.rows if row.unusable]
    text = render("style/templates/review.html", kind=page.stem, pictures=list(map(vars, pictures)), unusable=unusable)
    with replacing(page) as partial:
        partial.write_text(text, encoding="utf-8")


def _features(
    curated: Curated, rows: Sequence[Row], model: ImageTextModel, cache: Path, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """CLIP's embeddings [N, E], and the frame steps [N]. An interrupted review keeps what it has measured."""
    by_key, stored = {row.key or "": row for row in rows}, read_features(cache)
    missing = [key for key in by_key if key not in stored]
    try:
        for start in range(0, len(missing), BATCH):
            progress(start, len(missing))
            keys = missing[start : start + BATCH]
            images = [Image.open(io.BytesIO(curated.jpeg(by_key[key]))).convert("RGB") for key in keys]
            # Squeezed and not cropped, because a frame is at the edges.
            embeddings = model.images([image.resize((256, 256)) for image in images])
            steps = list(map(suspects.frame_step, images))
            stored |= zip(keys, np.c_[embeddings, steps].astype(np.float32), strict=True)
    finally:
        if missing:
            write_features(cache, {key: stored[key] for key in by_key if key in stored})
    table = np.stack([stored[row.key or ""] for row in rows])
    return table[:, :-1], table[:, -1]


def _duplicates(rows: Sequence[Row]) -> suspects.Sign:
    styles = {row.source: row.style for row in rows}
    scores = [row.duplicate_of and (1.0 if styles[row.duplicate_of] == row.style else CONFLICT_SCORE) for row in rows]
    return suspects.Sign("duplicate", np.array([score or 0.0 for score in scores]), lambda n: rows[n].reason or "")


def _new_files(project: Project[Params], curated: Curated) -> set[str]:
    """Those that the champion's data lacks. With no champion, those of the last collection."""
    registry, workspace = project.registry, project.workspace
    if "champion" in registry.aliases() and (lineage := registry.version("champion").lineage):
        with dvc(workspace) as repo:
            try:
                hashes = surviving_data(workspace, lineage.data["data"]), data_hash(workspace)
                before, now = map(Objects(repo).listing, hashes)
            except MissingObject:
                pass
            else:
                unchanged = {path for path, _ in before.items() & now.items()}
                # An archive's member is as old as the archive.
                paths = {row.source: (row.source, *map(str, PurePosixPath(row.source).parents)) for row in curated.rows}
                return {source for source, ancestry in paths.items() if unchanged.isdisjoint(ancestry)}
    return {row.source for row in curated.rows if row.collection == curated.rows[-1].collection}
