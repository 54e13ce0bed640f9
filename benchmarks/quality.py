"""A model's quality on your own folders, by models that no loss has seen. Prints a line of JSON for each part.

    python benchmarks/quality.py --photos PHOTOS --prompts prompts.tsv --paintings UNSEEN \\
        --styles ARTISTS TEXTURES --probe-photos OTHER_PHOTOS --sheets sheets
    python benchmarks/quality.py --showcase sheet.jpg "Claude Monet" "a rough pencil sketch"

Each part is optional. Run it in a workspace with a champion, or name a model with --model.

    recognised  the share of pictures that are matched to their own prompt among the group's: to a text by SigLIP, and
                to a painting by DINOv2's early blocks. Likeness is centred, so only what the prompt changed counts
    content     DINOv2's cosine of picture and photo
    clip_*      the paper's Table 1: OpenAI's ViT-B/32 on the whole picture, against the prompt as typed
    deception   the share of pictures that a linear probe on DINOv2 gives to the prompted style. The probe is fitted to
                three quarters of the works in --styles and --probe-photos; real_works is its accuracy on the rest

With --grey, that probe sees everything in grey and with a flat histogram, so only brushwork and form count.
"""

import argparse
import csv
import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageOps

from txst import Stylizer, UserError
from txst.ops.workspace.config import Runtime
from txst.style.evaluation.judge import PHOTO, Judge, JudgeBackbone, JudgeCard, fit_probe
from txst.style.evaluation.recognition import PaintedSet, Pictures, PromptSet, Recogniser, detail_of
from txst.style.evaluation.report import Grid
from txst.style.evaluation.similarity import ImageTextModel
from txst.style.images import SUFFIXES, read_image, write_image
from txst.style.intake.sample import SHOWCASE, source_photo
from txst.style.names import Style
from txst.trainer.hardware import Hardware

CLIP, SIGLIP, DINO = ("ViT-B-32-quickgelu", "openai"), ("ViT-B-16-SigLIP", "webli"), "facebook/dinov2-small"
EXACT = Runtime(device="auto", precision="fp32", compile=False)  # so that figures agree between machines
PAINTING = 3  # the place of the painting that stands for its folder
WORKS_PER_CLASS = 100
SHEET_ROWS = 4
SHOWCASE_PHOTOS = (SHOWCASE, "coffee.png", "chelsea.png", "rocket.jpg")
SHOWCASE_SIDE = 1536


class Benchmark:
    """Each pretrained model is loaded when a part first needs it."""

    def __init__(self, stylizer: Stylizer, photos: list[Path], args: argparse.Namespace) -> None:
        self.stylizer, self.hardware = stylizer, Hardware.choose(EXACT)
        self.pictures, self.sheets, self.side, self.grey = args.pictures, args.sheets, args.side, args.grey
        self.paths, self.photos = photos, [read_image(path) for path in photos]
        self.few = spread(range(len(photos)), args.count)
        self.backbone = JudgeBackbone(DINO, self.hardware)
        self.subjects = self.backbone.embed(self.photos)[1]

    @cached_property
    def clip(self) -> ImageTextModel:
        return ImageTextModel("CLIP in quality.py", CLIP, self.hardware)

    @cached_property
    def siglip(self) -> ImageTextModel:
        return ImageTextModel("SIGLIP in quality.py", SIGLIP, self.hardware)

    @cached_property
    def few_by_clip(self) -> np.ndarray:
        return self.clip.images([self.photos[item] for item in self.few])

    def recognition(self, group: str, prompts: PromptSet) -> dict[str, Any]:
        columns = [
            self.paint(self.embed(prompts, place), self.few, group, title) for place, title in enumerate(prompts.titles)
        ]
        self.write_sheet(group, prompts, self.few, columns)
        recogniser = Recogniser(
            prompts, self.backbone, self.subjects[self.few], None if prompts.paintings else self.siglip
        )
        figures = PaintedSet(prompts, columns, (), recogniser.score(columns)).summary(self.clip, self.few_by_clip)
        each = {prompt["prompt"]: round(prompt["recognised"], 2) for prompt in figures.pop("prompts")}
        return {"group": group, **{name: round(value, 3) for name, value in figures.items()}, "per_prompt": each}

    def deception(self, styles: dict[str, list[Path]], probe_photos: list[Path]) -> dict[str, Any]:
        prompts = PromptSet([name.replace("_", " ") for name in styles])
        embeddings = list(map(self.stylizer.embed, prompts.titles))  # a refused name should not wait for the probe
        judge, real_works = self.fit_judge({**styles, PHOTO: probe_photos})
        items = list(range(len(self.photos)))
        shown, columns, deception, content, still_photo = spread(items, SHEET_ROWS), [], {}, [], []
        for name, embedding in zip(styles, embeddings, strict=True):
            column = self.paint(embedding, items, "styles", name)
            features, subjects = self.backbone.embed(column)
            answers = np.array(judge.answer(self.probed(column) if self.grey else features))
            deception[name] = float(np.mean(answers == name))
            still_photo.append(np.mean(answers == PHOTO))
            content.append((subjects * self.subjects).sum(1).mean())
            columns.append([column[item] for item in shown])
        self.write_sheet("styles", prompts, shown, columns)
        figures = {
            "deception": np.mean(list(deception.values())),
            "weakest": min(deception.values()),
            "content": np.mean(content),
            "taken_for_photo": np.mean(still_photo),
            "real_works": real_works,
        }
        return {"group": "styles", **rounded(figures), "per_style": rounded(deception)}

    def fit_judge(self, classes: dict[str, list[Path]]) -> tuple[Judge, float]:
        """The last class is the photos. Returns the judge, and its accuracy on the styles' held-out works."""
        works = [paths[:: -(-len(paths) // WORKS_PER_CLASS)] for paths in classes.values()]
        paths, labels = [path for part in works for path in part], np.repeat(range(len(works)), list(map(len, works)))
        held = np.array([zlib.crc32(path.name.encode()) % 4 == 0 for path in paths])
        if untaught := [name for label, name in enumerate(classes) if held[labels == label].all()]:
            raise UserError(f"All the images of {untaught[0]} are held out, so the probe cannot learn it. Add more.")
        # A few at a time, because the works may be large.
        batches = (paths[start : start + 16] for start in range(0, len(paths), 16))
        features = np.concatenate([self.probed([read_image(path) for path in batch]) for batch in batches])
        card = JudgeCard(backbone=DINO, styles=[Style(name=name) for name in classes if name != PHOTO], answers={})
        judge, real = (
            Judge(card, self.backbone, fit_probe(features[~held], labels[~held])),
            held & (labels < labels[-1]),
        )
        right = np.array(judge.answer(features[real])) == np.array(card.classes)[labels[real]]
        return judge, float(right.mean()) if real.any() else 0.0

    def probed(self, images: list[Image.Image]) -> np.ndarray:
        if self.grey:
            return self.backbone.embed_grey([ImageOps.fit(image, (self.grey, self.grey)) for image in images])
        return self.backbone.embed(images)[0]

    def embed(self, prompts: PromptSet, place: int) -> np.ndarray | None:
        """None for a prompt that the model refuses."""
        try:
            return prompts.embed(self.stylizer, place)
        except UserError as error:
            print(f"Scored as the unchanged photo: {error}", file=sys.stderr)
            return None

    def paint(self, embedding: np.ndarray | None, items: list[int], group: str, title: str) -> list[Image.Image]:
        photos = [self.photos[item] for item in items]
        column = photos if embedding is None else [self.seen_whole(photo, embedding) for photo in photos]
        if self.pictures:
            for item, picture in zip(items, column, strict=True):
                write_image(picture, self.pictures / as_name(group) / as_name(title) / f"{self.paths[item].stem}.png")
        return column

    def seen_whole(self, photo: Image.Image, embedding: np.ndarray) -> Image.Image:
        resized = ImageOps.cover(photo, (self.side, self.side), Image.Resampling.LANCZOS) if self.side else photo
        return self.stylizer.paint(resized, embedding).resize(photo.size, Image.Resampling.LANCZOS)

    def write_sheet(self, group: str, prompts: PromptSet, items: list[int], columns: Pictures) -> None:
        if not self.sheets:
            return
        rows = [spread(column, SHEET_ROWS) for column in ([self.photos[item] for item in items], *columns)]
        if prompts.paintings:
            heads = [Image.new("RGB", (1, 1), "white"), *prompts.paintings]
            rows = [[head, *column] for head, column in zip(heads, rows, strict=True)]
        write_image(Grid(["Photo", *prompts.titles], rows).sheet(), self.sheets / f"{as_name(group)}.jpg")


def showcase(stylizer: Stylizer, prompts: list[str], path: Path) -> None:
    photos = [ImageOps.fit(source_photo(name), (SHOWCASE_SIDE, SHOWCASE_SIDE)) for name in SHOWCASE_PHOTOS]
    embeddings = list(map(stylizer.embed, prompts))
    columns = [[stylizer.paint(photo, embedding) for photo in photos] for embedding in embeddings]
    with_details = [[*column, detail_of(column[0])] for column in (photos, *columns)]
    write_image(Grid(["Photo", *prompts], with_details).sheet(), path)


def spread(things: Sequence[Any], count: int) -> list[Any]:
    return list(things[:: max(1, len(things) // count)][:count])


def rounded(figures: dict[str, Any]) -> dict[str, float]:
    return {name: round(float(value), 3) for name, value in figures.items()}


def as_name(text: str) -> str:
    """A prompt as one file name, and not a path."""
    return "".join(quote(c, safe="") if c in "/\\\0" else c for c in text[:80]).lstrip(".") or "_"


def images_in(folder: Path) -> list[Path]:
    if not (paths := sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)):
        raise UserError(f"There are no images in {folder}.")
    return paths


def folders_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def read_prompts(table: Path) -> dict[str, PromptSet]:
    rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    groups = defaultdict(list)
    for row in rows:
        if not (row.get("group") and row.get("prompt")):
            raise UserError(f"{table}, line {rows.line_num}: expected the columns group and prompt, split by a tab.")
        groups[row["group"]].append(row["prompt"])
    return {group: PromptSet(prompts) for group, prompts in groups.items()}


def read_paintings(folder: Path) -> PromptSet:
    chosen = {artist.name: images_in(artist)[: PAINTING + 1][-1] for artist in folders_in(folder)}
    chosen = chosen or {path.stem: path for path in images_in(folder)}
    return PromptSet(list(chosen), [read_image(path) for path in chosen.values()])


def run(args: argparse.Namespace) -> None:
    """Every input is read before the first model is loaded, so that a mistake costs no wait."""
    groups = read_prompts(args.prompts) if args.prompts else {}
    if args.paintings:
        groups["painting"] = read_paintings(args.paintings)
    if unknown := set(args.groups or ()) - set(groups):
        raise UserError(f"There is no group {min(unknown)}. The groups are: {', '.join(groups)}.")
    groups = {group: groups[group] for group in args.groups or groups}
    if lone := [group for group, prompts in groups.items() if len(prompts.titles) < 2]:
        raise UserError(f"The group {lone[0]} needs at least 2 prompts, because pictures are matched among them.")
    styles = {folder.name: images_in(folder) for root in args.styles for folder in folders_in(root)}
    if args.styles and not styles:
        raise UserError("--styles takes folders that hold a folder for each style.")
    photos, probe_photos = images_in(args.photos) if args.photos else [], images_in(args.probe_photos) if styles else []

    stylizer = Stylizer.load(args.model)
    if args.showcase:
        showcase(stylizer, args.showcase[1:], Path(args.showcase[0]))
    if groups or styles:
        benchmark = Benchmark(stylizer, photos, args)
        for group, prompts in groups.items():
            print(json.dumps(benchmark.recognition(group, prompts)), flush=True)
        if styles:
            print(json.dumps(benchmark.deception(styles, probe_photos)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", help="an MLflow URI, a model's folder or an export's")
    add("--photos", type=Path, help="a folder of photos that the model has not trained on")
    add("--prompts", type=Path, help="a tab-separated table with the columns group and prompt")
    add("--paintings", type=Path, help="unseen paintings, or a folder for each artist, of which the 4th is taken")
    add("--groups", nargs="+", help='score only these groups of --prompts; "painting" is --paintings')
    add("--count", type=int, default=8, help="photos for each prompt and painting; --styles takes all of them")
    add("--styles", type=Path, nargs="+", default=[], help="folders with a folder of real works for each style")
    add("--probe-photos", type=Path, help="other photos, from which the probe learns what is not yet painted")
    add("--side", type=int, help="enlarge each photo to this short side, paint it and shrink it again")
    add("--grey", type=int, metavar="SIDE", help="the probe sees grey at this size: 224 is near, and 112 far")
    add("--sheets", type=Path, help="write a labelled contact sheet for each part into this folder")
    add("--pictures", type=Path, help="keep the pictures in this folder, as GROUP/PROMPT/PHOTO.png")
    add("--showcase", nargs="+", metavar=("FILE", "PROMPT"), help="write a sheet of scikit-image's photos")
    args = parser.parse_args()
    scores = args.prompts or args.paintings or args.styles
    for is_wrong, remedy in (
        (not (scores or args.showcase), "give --prompts, --paintings, --styles or --showcase"),
        (scores and not args.photos, "scores need --photos"),
        (args.styles and not args.probe_photos, "--styles needs --probe-photos"),
        (args.showcase and len(args.showcase) < 2, "--showcase takes a file and then the prompts"),
        (any(side is not None and side < 16 for side in (args.side, args.grey)), "a side must be at least 16"),
        (args.count < 1, "--count must be at least 1"),
    ):
        if is_wrong:
            parser.error(remedy)
    try:
        run(args)
    except (UserError, OSError, UnicodeDecodeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
