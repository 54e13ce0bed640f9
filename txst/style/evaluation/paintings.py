"""The unseen paintings that prompt a model: a team's own, or else held-out ones of the collection."""

import json
import zlib
from itertools import islice
from pathlib import Path

from PIL import Image

from txst.errors import UserError
from txst.style.curation.dataset import Dataset
from txst.style.evaluation.recognition import PromptSet
from txst.style.images import SUFFIXES, read_image, write_image
from txst.style.inference.stylizer import MAX_PROMPT_ASPECT, can_be_style_image

TEAM_FOLDER = "unseen-paintings"  # a folder of the workspace, kept in git
BUILD_FOLDER = "evaluation/paintings"  # under build/, so that the gate needs none of the collection's shards
SIDE = 512


def choose_paintings(root: Path, dataset: Dataset, count: int) -> PromptSet | None:
    """None if `count` is 0, or if there are too few to tell apart."""
    if not count:
        return None
    chosen = _team_paintings(root / TEAM_FOLDER) or _held_out(dataset, count)
    return PromptSet([title for title, _ in chosen], [painting for _, painting in chosen]) if len(chosen) > 1 else None


def write_paintings(paintings: PromptSet | None, build: Path) -> None:
    index = build / BUILD_FOLDER / "titles.json"
    index.unlink(missing_ok=True)
    if paintings:
        for number, painting in enumerate(paintings.paintings):
            write_image(painting, index.with_name(f"{number}.jpg"))
        index.write_text(json.dumps(list(paintings.titles)), encoding="utf-8")


def read_paintings(build: Path) -> PromptSet | None:
    if not (index := build / BUILD_FOLDER / "titles.json").is_file():
        return None
    titles = json.loads(index.read_bytes())
    return PromptSet(titles, [read_image(index.with_name(f"{number}.jpg")) for number in range(len(titles))])


def _team_paintings(folder: Path) -> list[tuple[str, Image.Image]]:
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in SUFFIXES and path.is_file())
    if len(paths) == 1:
        raise UserError(f"{folder} holds one painting, but recognition needs at least two. Add another, or remove it.")
    paintings = {path: read_image(path, short_side=SIDE) for path in paths}
    for path, painting in paintings.items():
        if not can_be_style_image(painting):
            raise UserError(f"{path} is over {MAX_PROMPT_ASPECT} times as long as it is wide. Crop it.")
    return [(path.relative_to(folder).with_suffix("").as_posix(), painting) for path, painting in paintings.items()]


def _held_out(dataset: Dataset, count: int) -> list[tuple[str, Image.Image]]:
    """One of each style, artists first: two paintings of one style may be too alike to tell their pictures apart."""
    styles = sorted(dataset.styles, key=lambda style: (style.kind != "artists", zlib.crc32(style.name.encode())))
    each = count if len(styles) == 1 else 1
    chosen: list[tuple[str, Image.Image]] = []
    for style in styles:
        usable = (painting for sample in dataset.styles[style].test if can_be_style_image(painting := sample.image()))
        chosen += [(style.name, painting) for painting in islice(usable, each)]
        if len(chosen) == count:
            break
    return chosen
