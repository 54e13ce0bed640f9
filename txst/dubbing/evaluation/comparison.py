"""The gate for translators: both versions are loaded from the registry and translate the same test lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sacrebleu import CHRF
from safetensors import SafetensorError

from txst.dubbing.config import MANIFEST, GateRules, Params
from txst.dubbing.data.curation import read_lines
from txst.dubbing.inference.systems import Dubber
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import Line, evenly_spaced, model_label_remarks, parse_line
from txst.errors import UserError
from txst.ops.mlflow.lineage import Version
from txst.product import Download
from txst.promotion.decision import Decision, paired_change
from txst.support.pages import render, with_verdict
from txst.versions.verdicts import Verdict

SHOWN_LINES = 30


@dataclass(frozen=True)
class LineScores:
    chrf: list[float]  # of each line
    fit: list[float]  # 100 or 0, for each line that is on screen

    @classmethod
    def of(cls, lines: Sequence[Line], outputs: Sequence[str], fit: Fit) -> "LineScores":
        pairs, metric = list(zip(lines, outputs, strict=True)), CHRF()
        return cls(
            [metric.sentence_score(output, [line.target]).score for line, output in pairs],
            [100.0 * fit.holds(line.source, output) for line, output in pairs if line.screen != "OFF"],
        )


def decide(challenger: LineScores, champion: LineScores | None, rules: GateRules) -> Decision:
    scores: dict[str, float] = {}
    failures: list[str] = []
    passes: list[str] = []
    for name, title in (("chrf", "chrF per line"), ("fit", "On-screen fit in percent")):
        if not (values := getattr(challenger, name)):
            continue
        scores[name], floor = float(np.mean(values)), getattr(rules, f"min_{name}")
        reason = f"{title} is {scores[name]:.1f}; gate.min_{name} is {floor:g}."
        (failures if scores[name] < floor else passes).append(reason)
        if champion:
            changes = [[change] for change in np.subtract(values, getattr(champion, name))]
            change, at_best = paired_change(changes, (1 - rules.confidence) / 2)  # the two measures share the risk
            summary = f"Against the champion, {title} changes by {change:+.1f}"
            if at_best < 0:
                failures.append(f"{summary}, more than chance explains.")
            else:
                passes.append(f"{summary}.")
    return Decision(not failures, failures or passes, scores, {}, [])


class Comparison:
    def __init__(self, test_set: Path, params: Params, download: Download) -> None:
        self.manifest, self.params, self.download = test_set / MANIFEST, params, download

    def smoke_test(self, version: Version) -> None:
        self._translate(version, [parse_line("Good morning.")])

    def decide(
        self, challenger: Version, champion: Version | None, last_checked: Mapping[str, int], baseline: Version | None
    ) -> Decision:
        held_out = read_lines(self.manifest, "test")
        lines = evenly_spaced(held_out, self.params.gate.max_lines, offset=challenger.number)
        outputs, fit = self._translate(challenger, lines)
        champion_scores = LineScores.of(lines, self._translate(champion, lines)[0], fit) if champion else None
        decision = decide(LineScores.of(lines, outputs, fit), champion_scores, self.params.gate)
        coverage = f"Checked {len(lines):,} of {len(held_out):,} test lines."
        return replace(decision, reasons=[*decision.reasons, coverage, *model_label_remarks(lines)])

    def added_to(self, page: str, verdict: Verdict) -> str:
        return with_verdict(page, verdict)

    def side_by_side(self, versions: Sequence[Version]) -> str:
        lines = evenly_spaced(read_lines(self.manifest, "test"), SHOWN_LINES)
        outputs = {version.title: self._translate(version, lines)[0] for version in versions}
        return render("dubbing/templates/side_by_side.html", lines=lines, outputs=outputs)

    def _translate(self, version: Version, lines: Sequence[Line]) -> tuple[list[str], Fit]:
        folder = self.download(version)
        try:
            dubber = Dubber(folder, self.params.runtime)
            return dubber.translate(lines), dubber.card.fit()
        except (UserError, OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise UserError(
                f"Version {version.number} does not load and translate, so no alias moved: {error}"
            ) from error
