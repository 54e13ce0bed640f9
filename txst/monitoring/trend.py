"""Quality and cost over a model's versions, as figures and as a page of plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from txst.ops import usage
from txst.project import Project
from txst.support.pages import render
from txst.versions import cards, verdicts

WIDTH, HEIGHT = 520, 160  # of a plot, without its labels
MOST_LABELS = 14
COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#332288", "#44aa99", "#999999")
COSTS = {"seconds": ("Minutes", 1 / 60), "cpu_hours": ("CPU hours", 1), "gpu_hours": ("GPU hours", 1)}


@dataclass(frozen=True)
class Point:
    version: int
    created: str
    aliases: tuple[str, ...]
    verdict: str | None
    scores: dict[str, float]
    stages: dict[str, dict[str, float]]  # the costs of each that its run did not take from a cache
    total: dict[str, float]


def trend_of(project: Project, last: int) -> list[Point]:
    registry, points = project.registry, []
    for version in registry.versions()[-last:]:
        card, verdict = cards.read(registry, version), verdicts.in_force(version)
        stages = card.costs() if card else {}
        outcome = "withdrawn" if version.withdrawn else verdict.outcome if verdict else None
        scores = registry.scores(version, project.product.model.headline_metrics)
        points.append(
            Point(version.number, version.created, version.aliases, outcome, scores, stages, usage.total(stages))
        )
    return points


def trend_page(model: str, points: Sequence[Point]) -> str:
    step = WIDTH / len(points)
    places = [step * (place + 0.5) for place in range(len(points))]
    # The parts of a stage, such as curate@photos, share its colour.
    stages = dict.fromkeys(stage.partition("@")[0] for point in points for stage in point.stages)
    colours = {stage: COLOURS[place % len(COLOURS)] for place, stage in enumerate(stages)}
    scores = dict.fromkeys(name for point in points for name in point.scores)
    return render(
        "monitoring/templates/trend.html",
        model=model,
        points=points,
        width=WIDTH,
        height=HEIGHT,
        bar=min(48, 0.7 * step),
        labels=list(zip(places, points, strict=True))[:: -(1 + (len(points) - 1) // MOST_LABELS)],
        colours=colours,
        costs=COSTS,
        lines={name: _line(name, places, points) for name in scores},
        stacks={
            COSTS[cost][0]: _stack(cost, places, points) for cost in COSTS if any(p.total.get(cost) for p in points)
        },
    )


def _line(name: str, places: Sequence[float], points: Sequence[Point]) -> dict[str, Any]:
    known = [(x, point, point.scores[name]) for x, point in zip(places, points, strict=True) if name in point.scores]
    values = [value for _, _, value in known]
    margin = 0.1 * ((max(values) - min(values)) or abs(values[0]) or 1)
    low, high = min(values) - margin, max(values) + margin
    dots = [(x, HEIGHT * (high - value) / (high - low), point, value) for x, point, value in known]
    return {"low": low, "high": high, "dots": dots}


def _stack(cost: str, places: Sequence[float], points: Sequence[Point]) -> dict[str, Any]:
    highest, unit, bars = max(point.total.get(cost, 0) for point in points), COSTS[cost][1], []
    for x, point in zip(places, points, strict=True):
        top = float(HEIGHT)
        for stage, costs in point.stages.items():
            if value := costs.get(cost):
                top -= (length := HEIGHT * value / highest)
                bars.append((x, top, length, point, stage, value * unit))
    return {"low": 0, "high": highest * unit, "bars": bars}
