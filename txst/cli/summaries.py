"""What `txst run` says when it has finished."""

import json
import shlex

from txst.cli.output import console, counted, some
from txst.ops.workspace import Workspace


def summarise(workspace: Workspace, finished: list[str]) -> None:
    is_dubbing = workspace.pipeline == "dubbing"
    (_summarise_dubbing if is_dubbing else _summarise_styles)(workspace, finished)
    if "promote" in finished:
        verdict = json.loads((workspace.reports / "verdict.json").read_bytes())
        print_verdict(verdict)
        if verdict["outcome"] == "rejected":
            console.print(f"  If you change the gate's rules, ask again with: txst models promote {verdict['version']}")
        elif verdict["promoted"] and is_dubbing:
            console.print("It is the champion. Try: txst dub translate SCRIPT -o OUT")
        elif verdict["promoted"]:
            styles = [style["name"] for style in json.loads((workspace.model / "model.json").read_bytes())["styles"]]
            console.print(f"It is the champion, and paints: {some(styles)}")
            new = [style for style, scores in verdict["per_style"].items() if "champion" not in scores]
            console.print(f"Try: txst stylize PHOTO -o painted.jpg --style {shlex.quote((new or styles)[0])}")
            if free := json.loads((workspace.reports / "metrics.json").read_bytes()).get("free_prompts"):
                best = max(free["prompts"], key=lambda prompt: prompt["recognised"])["prompt"]
                console.print(f"It takes any other text too, such as: --style {shlex.quote(best)}")


def print_verdict(verdict: dict) -> None:
    console.print(f"Version {verdict['version']}: {verdict['outcome']}")
    for reason in verdict["reasons"]:
        console.print(f"  {reason}")
    if verdict["unjudged"]:
        console.print(f"  Unjudged, because the judge does not recognise their real works: {some(verdict['unjudged'])}")


def _summarise_styles(workspace: Workspace, finished: list[str]) -> None:
    for kind in (stage.partition("@")[2] for stage in finished if stage.startswith("curate@")):
        summary = json.loads((workspace.build / kind / "summary.json").read_bytes())
        if summary["kept"] or summary["rejected"]:
            styles = f" in {counted(len(summary['styles']), 'style')}" if kind != "photos" else ""
            others = f"{counted(summary['duplicates'], 'duplicate')}, {summary['rejected']:,} rejected"
            console.print(f"{kind.capitalize()}: {summary['kept']:,} kept{styles}, {others} (reports/{kind}.html)")
        if rare := [f"{style} ({count})" for style, count in summary["left_out"].items()]:
            console.print(f"  Left out, under curate.min_per_style: {some(rare)}")
    if "evaluate" in finished:
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        console.print(
            f"Deception {metrics['deception']:.2f}: how often the judge names the prompted style "
            f"({metrics['judge']['accuracy']:.2f} for real works)\n"
            f"Content {metrics['content']:.2f}: likeness to the photo. Pictures and all scores: reports/report.html"
        )
        for key, caption in (("free_prompts", "Free prompts"), ("unseen_paintings", "Unseen paintings")):
            if scores := metrics.get(key):
                console.print(
                    f"{caption}: {scores['recognised']:.2f} of the pictures are matched to their own prompt "
                    f"(chance is {scores['chance']:.2f}), with content {scores['content']:.2f}"
                )
        if metrics["judge"]["weak"]:
            console.print("  The judge is weak on real works, so the deception rate says little.")


def _summarise_dubbing(workspace: Workspace, finished: list[str]) -> None:
    if "evaluate" in finished:
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        console.print(
            "{system}: BLEU {bleu:.1f}, chrF {chrf:.1f}, and {fit:.0f}% of all test lines fit.".format(**metrics),
            "All systems: reports/report.html",
        )
        if metrics["synthetic_labels"]:
            console.print("  The screen labels are synthetic.")
