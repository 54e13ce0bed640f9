"""The training curves that stages leave in build/STAGE/curves.json."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

Curves = Mapping[str, Sequence[tuple[int, float]]]


class LossCurves(BaseModel):
    """Each loss as (step, mean since the point before), and where the time went."""

    curves: dict[str, list[tuple[int, float]]] = {}
    # The times are not saved, because the same training must give the same files.
    seconds: float = Field(default=0.0, exclude=True)
    seconds_waiting: float = Field(default=0.0, exclude=True)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "curves.json").write_text(self.model_dump_json())


def read_curves(build: Path) -> Curves:
    """Every stage's curves, under the name STAGE/LOSS."""
    return {
        f"{path.parent.name}/{name}": points
        for path in sorted(build.glob("*/curves.json"))
        for name, points in json.loads(path.read_bytes())["curves"].items()
    }
