"""The training curves that stages leave in build/STAGE/curves.json."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Curves = Mapping[str, Sequence[tuple[int, float]]]


def read_curves(build: Path) -> Curves:
    """By STAGE/LOSS."""
    return {
        f"{path.parent.name}/{name}": points
        for path in sorted(build.glob("*/curves.json"))
        for name, points in json.loads(path.read_bytes())["curves"].items()
    }


def polyline(points: Sequence[Sequence[float]]) -> dict[str, Any]:
    """In a box of 280 by 100."""
    last, low, high = points[-1][0], min(value for _, value in points), max(value for _, value in points)
    line = " ".join(
        f"{280 * step / last:.1f},{100 - 100 * (value - low) / (high - low or 1):.1f}" for step, value in points
    )
    return {"line": line, "low": low, "high": high, "steps": int(last)}
