"""The training curves that stages leave in build/STAGE/curves.json."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

Curves = Mapping[str, Sequence[tuple[int, float]]]


def read_curves(build: Path) -> Curves:
    """By STAGE/LOSS."""
    return {
        f"{path.parent.name}/{name}": points
        for path in sorted(build.glob("*/curves.json"))
        for name, points in json.loads(path.read_bytes())["curves"].items()
    }
