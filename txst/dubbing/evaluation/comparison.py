"""The gate for translators: both versions are loaded from the registry and translate the same test lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from txst.dubbing.config import GateRules, Params
from txst.dubbing.data.curation import read_lines
from txst.dubbing.evaluation.scoring import line_chrf
from txst.dubbing.inference.systems import Dubber
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import Line, parse_line
from txst.dubbing.model.card import Card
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
        seen = [(line.source, output) for line, output in zip(lines, outputs, strict=True) if line.screen != "OFF"]
        return cls(line_chrf([line.target for line in lines], outputs), [100.0 * fit.holds(*pair) for pair in seen])


def decide(challenger: LineScores, champion: LineScores | None, rules: GateRules) -> Decision:
    scores: dict[str, float] = {}
    faults: list[str] = []
    merits: list[str] = []
    for name, title, floor in (
        ("chrf", "chrF per line", rules.min_chrf),
        ("fit", "On-screen fit in percent", rules.min_fit),
    ):
        if not (ours := getattr(challenger, name)):
            continue
        scores[name] = float(np.mean(ours))
        (faults if scores[name] < floor else merits).append(
            f"{title} is {scores[name]:.1f}; gate.min_{name} is {floor:g}."
        )
        if champion:
            changes = [[change] for change in np.subtract(ours, getattr(champion, name))]
            change, at_best = paired_change(changes, (1 - rules.confidence) / 2)  # the two measures share the risk
            summary = f"Against the champion, {title} changes by {change:+.1f}"
            (faults if at_best < 0 else merits).append(
                summary + (", more than chance explains." if at_best < 0 else ".")
            )
    return Decision(not faults, faults or merits, scores, {}, [])


def rotating_sample(lines: Sequence[Line], most: int, version: int) -> Sequence[Line]:
    """Every n-th line, from a start that moves on with each version. So n versions in a row cover all the lines."""
    stride = -(-len(lines) // most)
    return lines[version % stride :: stride]


class Comparison:
    def __init__(self, test_set: Path, params: Params, download: Download) -> None:
        self.build, self.params, self.download = test_set / "build", params, download

    def smoke_test(self, version: Version) -> None:
        self._translate(version, [parse_line("Good morning.")])

    def decide(
        self,
        challenger: Version,
        champion: Version | None,
        last_checked: Mapping[str, int] | None = None,
        baseline: Version | None = None,
    ) -> Decision:
        held_out = read_lines(self.build / "corpus" / "manifest.parquet", "test")
        lines = rotating_sample(held_out, self.params.gate.max_lines, challenger.number)
        outputs, card = self._translate(challenger, lines)
        theirs = LineScores.of(lines, self._translate(champion, lines)[0], card.fit()) if champion else None
        decision = decide(LineScores.of(lines, outputs, card.fit()), theirs, self.params.gate)
        return replace(
            decision, reasons=[*decision.reasons, f"Checked {len(lines):,} of {len(held_out):,} test lines."]
        )

    def added_to(self, page: str, verdict: Verdict) -> str:
        return with_verdict(page, verdict)

    def side_by_side(self, versions: Sequence[Version]) -> str:
        lines = rotating_sample(read_lines(self.build / "corpus" / "manifest.parquet", "test"), SHOWN_LINES, 0)
        outputs = {version.title: self._translate(version, lines)[0] for version in versions}
        return render("dubbing/templates/side_by_side.html", lines=lines, outputs=outputs)

    def _translate(self, version: Version, lines: Sequence[Line]) -> tuple[list[str], Card]:
        folder = self.download(version)
        try:
            dubber = Dubber(folder, self.params.runtime)
            return dubber.translate(lines), dubber.card
        except (UserError, OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise UserError(
                f"Version {version.number} does not load and translate, so no alias moved: {error}"
            ) from error
