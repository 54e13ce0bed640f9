"""reports/report.html. Pictures and tables are capped, so its size does not grow with the number of styles."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.judge import PHOTO
from txst.style.evaluation.metrics import Scores
from txst.style.evaluation.prompt_gate import CAPTIONS, KEYS, Kind
from txst.style.evaluation.recognition import PaintedSet, detail_of
from txst.style.images import jpeg_bytes
from txst.style.inference.stylizer import Stylizer
from txst.support.pages import polyline, render
from txst.trainer.curves import Curves

GRID_STYLES = 9
SHOWN_PHOTOS = 3
PROMPT_ROWS = 12
CELL = 256
MATRIX_STYLES = 16
TABLE_STYLES = 60

METRICS = {
    "deception": "Deception: the judge names the prompted style",
    "content": "Content: the judge's likeness to the photo",
    "brushwork": "Brushwork: the same as deception, with colour taken away",
    "large_deception": "Deception, on large photos alone",
    "large_content": "Content, on large photos alone",
    "large_brushwork": "Brushwork, on large photos alone",
    "deception_by_image": "Deception, prompted by a held-out painting",
    "content_by_image": "Content, prompted by a held-out painting",
    "clip_content": "{space} content",
    "clip_style": "{space} style, against the text",
    "clip_style_image": "{space} style, against a painting",
    "clip_f1": "{space} F1",
    "feature_content": "Encoder content loss (lower is closer)",
    "feature_style": "Encoder style loss (lower is closer)",
}


@dataclass(frozen=True)
class Grid:
    titles: list[str]
    columns: list[list[Image.Image]]  # the photos, then each style's pictures at the size at which they were painted

    @classmethod
    def paint(cls, stylizer: Stylizer, evaluator: Evaluator, scores: Scores) -> "Grid":
        places, photos = evaluator.styles_of(stylizer), evaluator.photos[:SHOWN_PHOTOS]
        styles = list(scores.model)[:: math.ceil(len(scores.model) / GRID_STYLES)]
        columns = [
            [evaluator.paint_photo(stylizer, embedding, item, large=True) for item in range(len(photos))]
            for embedding in (stylizer.info.embedding(places[style]) for style in styles)
        ]
        return cls(["Photo", *styles], [photos, *columns])

    def sheet(self) -> Image.Image:
        header = 24
        sheet = Image.new("RGB", (CELL * len(self.columns), header + CELL * len(self.columns[0])), "white")
        draw = ImageDraw.Draw(sheet)
        for x, (title, column) in enumerate(zip(self.titles, self.columns, strict=True)):
            # The default font has no accented letters, and a long title would run into the next.
            label = "".join(c for c in unicodedata.normalize("NFKD", title) if not unicodedata.combining(c))
            label = " ".join(label.split())
            size = next((size for size in range(16, 9, -1) if draw.textlength(label, font_size=size) < CELL - 8), 9)
            draw.rectangle((x * CELL, 0, (x + 1) * CELL, header), "white")
            draw.text((x * CELL + 4, 2), label, "black", font_size=size)
            for y, picture in enumerate(column):
                sheet.paste(ImageOps.fit(picture, (CELL, CELL)), (x * CELL, header + y * CELL))
        return sheet


def evaluation_page(metrics: dict[str, Any], grid: Grid, scores: Scores, evaluator: Evaluator, curves: Curves) -> str:
    styles = sorted(metrics["styles"], key=lambda style: style["deception"])
    space = "Prompt-space" if metrics.get("clip", {}).get("space") == "fitted" else "CLIP"
    confusions: dict[str, Mapping[str, Mapping[str, int]]] = {
        "The judge on the model's pictures": scores.answers,
        "The judge on real works": evaluator.judge.card.answers,
    }
    return render(
        "style/templates/report.html",
        metrics=metrics,
        space=space,
        labels={name: label.format(space=space) for name, label in METRICS.items()},
        styles=styles[:TABLE_STYLES],
        photos=list(map(cell, grid.columns[0])),
        rows={
            title: _with_details(pictures, list(map(detail_of, pictures)))
            for title, pictures in zip(grid.titles[1:], grid.columns[1:], strict=True)
        },
        side=grid.columns[1][0].width,
        unseen=[_section(kind, painted, evaluator) for kind, painted in scores.unseen.items()],
        matrices={caption: _matrix(answers) for caption, answers in confusions.items()},
        curves={name: polyline(points) for name, points in curves.items()},
    )


def cell(picture: Image.Image) -> bytes:
    return jpeg_bytes(ImageOps.fit(picture, (CELL, CELL)), quality=85)


def _with_details(pictures: Sequence[Image.Image], details: Sequence[Image.Image]) -> list[tuple[bytes, bytes]]:
    pairs = list(zip(pictures, details, strict=True))[:SHOWN_PHOTOS]
    return [(cell(picture), jpeg_bytes(detail, quality=85)) for picture, detail in pairs]


def _section(kind: Kind, painted: PaintedSet, evaluator: Evaluator) -> dict[str, Any]:
    """A row for each prompt, the least recognised first: its place in the set, its painting if any, its pictures."""
    paintings, shares = painted.prompts.paintings, painted.recognition.recognised.mean(1)
    rows = []
    for place in shares.argsort(kind="stable")[:PROMPT_ROWS].tolist():
        painting = cell(paintings[place]) if paintings else None
        rows.append((place, painting, _with_details(painted.pictures[place], painted.details[place])))
    judge = " ".join(evaluator.settings.text_judge or ()) if kind == "text" else evaluator.judge.card.backbone
    photos = list(map(cell, evaluator.prompt_photos[:SHOWN_PHOTOS]))
    return {"key": KEYS[kind], "caption": CAPTIONS[kind], "judge": judge, "photos": photos, "rows": rows}


def _matrix(answers: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """The most confused styles, as shares of each row."""
    worst = sorted(answers, key=lambda name: answers[name].get(name, 0) / sum(answers[name].values()))[:MATRIX_STYLES]
    names = [name for name in answers if name in worst]
    columns = names + [name for name in (PHOTO,) if name not in names]
    rows = {name: [answers[name].get(column, 0) / sum(answers[name].values()) for column in columns] for name in names}
    return {"columns": columns, "rows": rows, "total": len(answers)}
