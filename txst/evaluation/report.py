"""reports/report.html. Pictures and tables are capped, so its size does not grow with the number of styles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw

from txst.evaluation.exam import Exam
from txst.evaluation.judge import PHOTO
from txst.images import jpeg_bytes
from txst.inference.stylizer import Stylizer
from txst.ops.curves import Curves, polyline
from txst.pages import render

GRID_PHOTOS = 5
GRID_STYLES = 9
CELL = 256
MATRIX_STYLES = 16
TABLE_STYLES = 60

METRICS = {
    "deception": "Deception: the judge names the prompted style",
    "content": "Content: the judge's likeness to the photo",
    "deception_by_image": "Deception, prompted by a held-out painting",
    "content_by_image": "Content, prompted by a held-out painting",
    "clip_content": "CLIP content",
    "clip_style": "CLIP style, against the text",
    "clip_style_image": "CLIP style, against a painting",
    "clip_f1": "CLIP F1",
    "feature_content": "Encoder content loss (lower is closer)",
    "feature_style": "Encoder style loss (lower is closer)",
}


@dataclass(frozen=True)
class Grid:
    titles: list[str]
    columns: list[list[Image.Image]]

    @classmethod
    def paint(cls, stylizer: Stylizer, exam: Exam, styles: Sequence[str]) -> "Grid":
        places, items = exam.styles_of(stylizer), list(range(min(GRID_PHOTOS, len(exam.photos))))
        shown = _spread_over(styles, GRID_STYLES)
        return cls(
            ["Photo", *shown], [exam.photos[:GRID_PHOTOS], *(exam.paint(stylizer, places[s], items) for s in shown)]
        )

    def sheet(self) -> Image.Image:
        header = 24
        sheet = Image.new("RGB", (CELL * len(self.columns), header + CELL * len(self.columns[0])), "white")
        for x, (title, column) in enumerate(zip(self.titles, self.columns, strict=True)):
            ImageDraw.Draw(sheet).text((x * CELL + 4, 2), title, "black", font_size=16)
            for y, picture in enumerate(column):
                sheet.paste(picture.resize((CELL, CELL)), (x * CELL, header + y * CELL))
        return sheet


def evaluation_page(
    metrics: dict[str, Any],
    grid: Grid,
    confusions: Mapping[str, Mapping[str, Mapping[str, int]]],
    curves: Curves,
) -> str:
    """`confusions` maps a caption to the judge's answers by true style."""
    styles = sorted(metrics["styles"], key=lambda style: style["deception"])
    return render(
        "report.html",
        metrics=metrics,
        labels=METRICS,
        styles=styles[:TABLE_STYLES],
        titles=grid.titles,
        rows=[[cell(picture) for picture in row] for row in zip(*grid.columns, strict=True)],
        matrices={caption: _matrix(answers) for caption, answers in confusions.items()},
        curves={name: polyline(points) for name, points in curves.items()},
    )


def cell(picture: Image.Image) -> bytes:
    return jpeg_bytes(picture.resize((CELL, CELL)), quality=85)


def _spread_over(names: Sequence[str], count: int) -> list[str]:
    return list(names[:: -(-len(names) // count)])


def _matrix(answers: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """The most confused styles, as shares of each row."""
    worst = sorted(answers, key=lambda name: answers[name].get(name, 0) / sum(answers[name].values()))[:MATRIX_STYLES]
    names = [name for name in answers if name in worst]
    columns = names + [name for name in (PHOTO,) if name not in names]
    rows = {name: [answers[name].get(column, 0) / sum(answers[name].values()) for column in columns] for name in names}
    return {"columns": columns, "rows": rows, "total": len(answers)}
