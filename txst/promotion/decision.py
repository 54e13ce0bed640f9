"""What every product's gate shares: its decision, and the test for a drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

RESAMPLES = 20_000


@dataclass(frozen=True)
class Decision:
    passed: bool
    reasons: list[str]
    scores: dict[str, float]
    per_class: dict[str, dict[str, float]]  # each class's score for the challenger and the champion
    unjudged: list[str]  # classes that the gate cannot score
    last_checked: dict[str, int] = field(default_factory=dict)  # for each class, the last version scored on it


def paired_change(items: Sequence[Sequence[float]], risk: float) -> tuple[float, float]:
    """The mean change and its upper bound, by a bootstrap over items. Each item is the changes of its outputs."""
    import numpy as np

    sums, counts = np.array([(sum(changes), len(changes)) for changes in items]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    return float(sums.sum() / counts.sum()), float(np.quantile(sums[draws].sum(1) / counts[draws].sum(1), 1 - risk))
