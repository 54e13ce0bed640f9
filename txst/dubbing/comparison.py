"""The gate for translators: both versions are loaded from the registry and translate the same test lines."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from txst.dubbing.card import Card
from txst.dubbing.config import GateRules, Params
from txst.dubbing.curation import read_lines
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import Line, parse_line
from txst.dubbing.scoring import line_chrf
from txst.dubbing.systems import Dubber
from txst.errors import UserError
from txst.ops.gate import Decision, paired_change
from txst.ops.lineage import Version
from txst.ops.promotion import Verdict
from txst.pages import with_verdict


@dataclass(frozen=True)
class Trial:
    chrf: list[float]  # of each line
    fit: list[float]  # 100 or 0, for each line that is on screen

    @classmethod
    def of(cls, lines: Sequence[Line], outputs: Sequence[str], fit: Fit) -> "Trial":
        seen = [(line.source, output) for line, output in zip(lines, outputs, strict=True) if line.screen != "OFF"]
        return cls(line_chrf([line.target for line in lines], outputs), [100.0 * fit.holds(*pair) for pair in seen])


def decide(challenger: Trial, champion: Trial | None, rules: GateRules) -> Decision:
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


class Comparison:
    def __init__(self, build: Path, params: Params, download: Callable[[Version, Path], Path]) -> None:
        self.build, self.params, self.download = build, params, download

    def try_out(self, version: Version) -> None:
        self._translate(version, [parse_line("Good morning.")])

    def decide(self, challenger: Version, champion: Version | None) -> Decision:
        lines = read_lines(self.build / "corpus" / "manifest.parquet", "test")
        lines = lines[:: -(-len(lines) // self.params.gate.max_lines)]
        outputs, card = self._translate(challenger, lines)
        theirs = Trial.of(lines, self._translate(champion, lines)[0], card.fit()) if champion else None
        return decide(Trial.of(lines, outputs, card.fit()), theirs, self.params.gate)

    def added_to(self, page: str, verdict: Verdict) -> str:
        return with_verdict(page, verdict)

    def _translate(self, version: Version, lines: Sequence[Line]) -> tuple[list[str], Card]:
        try:
            with tempfile.TemporaryDirectory() as folder:
                dubber = Dubber(self.download(version, Path(folder)), self.params.runtime)
                return dubber.translate(lines), dubber.card
        except (UserError, OSError, ValueError, SafetensorError) as error:
            raise UserError(
                f"Version {version.number} does not load and translate, so nothing was promoted: {error}"
            ) from error
