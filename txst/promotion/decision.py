"""What every product's gate shares: its decision, the recorded verdict, and the test for a drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import computed_field

from txst.support.records import Record

RESAMPLES = 20_000

Outcome = Literal["promoted", "rejected", "awaiting approval", "experiment", "unchanged"]


@dataclass(frozen=True)
class Decision:
    passed: bool
    reasons: list[str]
    scores: dict[str, float]
    per_class: dict[str, dict[str, float]]  # each class's score for the challenger and the champion
    unjudged: list[str]  # classes that the gate cannot score
    last_checked: dict[str, int] = field(default_factory=dict)  # for each class, the last version scored on it


class Verdict(Record):
    """reports/verdict.json"""

    format: Literal[1] = 1
    version: int
    champion: int | None  # the version that it was compared with
    outcome: Outcome
    reasons: list[str]
    scores: dict[str, float] = {}
    per_class: dict[str, dict[str, float]] = {}
    unjudged: list[str] = []
    checked: int | None = None  # how many classes were scored
    last_checked: dict[str, int] = {}
    # Release 0.1 did not record these three.
    when: str | None = None
    who: str | None = None
    commit: str | None = None  # of the rules
    registry: str | None = None  # the promotion target that the two versions are in

    @computed_field  # type: ignore[prop-decorator]
    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"


def paired_change(items: Sequence[Sequence[float]], risk: float) -> tuple[float, float]:
    """The mean change and its upper bound, by a bootstrap over items. Each item is the changes of its outputs."""
    import numpy as np

    sums, counts = np.array([(sum(changes), len(changes)) for changes in items]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    return float(sums.sum() / counts.sum()), float(np.quantile(sums[draws].sum(1) / counts[draws].sum(1), 1 - risk))
