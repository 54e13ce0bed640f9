"""What `txst run` prints about a style run."""

import json
import shlex
from collections.abc import Iterator, Sequence

from txst.ops.workspace import Workspace
from txst.support.console import counted, some
from txst.versions.verdicts import Verdict


def run_summary(workspace: Workspace, finished: Sequence[str]) -> Iterator[str]:
    for kind in (stage.partition("@")[2] for stage in finished if stage.startswith("curate@")):
        summary = json.loads((workspace.build / kind / "summary.json").read_bytes())
        if summary["kept"] or summary["rejected"]:
            styles = f" in {counted(len(summary['styles']), 'style')}" if kind != "photos" else ""
            others = f"{counted(summary['duplicates'], 'duplicate')}, {summary['rejected']:,} rejected or left out"
            yield f"{kind.capitalize()}: {summary['kept']:,} kept{styles}, {others} (reports/{kind}.html)"
        if rare := [f"{style} ({count})" for style, count in summary["left_out"].items()]:
            yield f"  Left out, under curate.min_per_style: {some(rare)}"
    if "evaluate" not in finished:
        return
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    yield (
        f"Deception {metrics['deception']:.2f}: how often the judge names the prompted style "
        f"({metrics['judge']['accuracy']:.2f} for real works)"
    )
    yield f"Brushwork {metrics['brushwork']:.2f}: the same with colour taken away"
    yield f"Content {metrics['content']:.2f}: likeness to the photo. Pictures and all scores: reports/report.html"
    for key, caption in (("free_prompts", "Free prompts"), ("unseen_paintings", "Unseen paintings")):
        if scores := metrics.get(key):
            yield (
                f"{caption}: {scores['recognised']:.2f} of the pictures are matched to their own prompt "
                f"(chance is {scores['chance']:.2f}), with content {scores['content']:.2f}"
            )
    if metrics["judge"]["weak"]:
        yield "  The judge is weak on real works, so the deception rate says little."


def trained_styles(workspace: Workspace) -> dict[str, list[str]]:
    """Each style of build/model, with its aliases."""
    card = json.loads((workspace.model / "model.json").read_bytes())
    return {style["name"]: style["aliases"] for style in card["styles"]}


def usage_hints(workspace: Workspace, verdict: Verdict) -> Iterator[str]:
    styles = list(trained_styles(workspace))
    yield f"It is the champion, and paints: {some(styles)}"
    new = [style for style, scores in verdict.per_class.items() if "champion" not in scores]
    yield f"Try: txst stylize PHOTO -o painted.jpg --style {shlex.quote((new or styles)[0])}"
    if free := json.loads((workspace.reports / "metrics.json").read_bytes()).get("free_prompts"):
        best = max(free["prompts"], key=lambda prompt: prompt["recognised"])["prompt"]
        yield f"It takes any other text too, such as: --style {shlex.quote(best)}"
