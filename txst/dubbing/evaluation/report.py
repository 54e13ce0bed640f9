"""Scoring every system on each round's test lines by class, and the report of those scores."""

from collections.abc import Sequence
from typing import Any

from txst.dubbing.evaluation.analysis import spread
from txst.dubbing.evaluation.ngrams import NgramModel
from txst.dubbing.evaluation.scoring import score
from txst.dubbing.inference.systems import SYSTEMS, Dubber
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import SCREENS, Line
from txst.support.pages import polyline, render
from txst.support.progress import Progress
from txst.trainer.curves import Curves

METRICS_FORMAT = 1
EXAMPLES = 4  # of each class
HUMAN = "human"

Outputs = dict[str, list[str]]  # by system
Scores = dict[tuple[str, str], dict[str, float]]  # by system and class


def translate_by_all(dubber: Dubber, lines: Sequence[Line], progress: Progress) -> Outputs:
    outputs: Outputs = {}
    for system in SYSTEMS:
        progress(len(outputs), len(SYSTEMS))
        outputs[system] = dubber.translate(lines, system)
    return outputs | {HUMAN: [line.target for line in lines]}


def score_by_class(lines: Sequence[Line], outputs: Outputs, fit: Fit, language_model: NgramModel) -> Scores:
    scores = {}
    for screen in ("total", *SCREENS):
        places = [place for place, line in enumerate(lines) if screen in ("total", line.screen)]
        sources, references = [lines[n].source for n in places], [lines[n].target for n in places]
        for system, texts in outputs.items() if places else ():
            chosen = [texts[place] for place in places]
            scores[system, screen] = score(sources, references, chosen) | {
                "fit": 100 * sum(map(fit.holds, sources, chosen)) / len(chosen),
                "perplexity": language_model.perplexity(chosen),
            }
    return scores


def summarise(rounds: Sequence[Scores], served: str, facts: dict[str, Any]) -> dict[str, Any]:
    """reports/metrics.json. The rows are a list, which keeps `dvc metrics show` to the served system's figures."""
    rows: list[dict[str, Any]] = []
    for system, screen in dict.fromkeys(key for scores in rounds for key in scores):
        per_round = [scores[system, screen] for scores in rounds if (system, screen) in scores]
        spreads = {name: spread([scores[name] for scores in per_round]) for name in per_round[0]}
        rows.append({"system": system, "class": screen, **spreads})
    headline = next(row for row in rows if (row["system"], row["class"]) == (served, "total"))
    means = {name: value["mean"] for name, value in headline.items() if isinstance(value, dict)}
    return {"format": str(METRICS_FORMAT), "system": served, **means, **facts, "rounds": len(rounds), "systems": rows}


def page(
    metrics: dict[str, Any], analysis: dict[str, Any], lines: Sequence[Line], outputs: Outputs, fit: Fit, curves: Curves
) -> str:
    shown = [n for screen in SCREENS for n in [n for n, line in enumerate(lines) if line.screen == screen][:EXAMPLES]]
    return render(
        "dubbing/templates/report.html",
        metrics=metrics,
        analysis=analysis,
        fit=fit,
        systems=[*SYSTEMS, HUMAN],
        classes=[screen for screen in ("total", *SCREENS) if any(row["class"] == screen for row in metrics["systems"])],
        cells={(row["system"], row["class"]): row for row in metrics["systems"]},
        examples=[
            (lines[n], {system: outputs[system][n] for system in (HUMAN, "ft-2tags", "screen-aware")}) for n in shown
        ],
        curves={name: polyline(points) for name, points in curves.items() if len(points) > 1},
    )
