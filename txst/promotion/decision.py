"""What every product's gate shares: its decision, and the bootstrap behind its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

RESAMPLES = 20_000


@dataclass(frozen=True)
class Decision:
    passed: bool
    reasons: list[str]
    scores: dict[str, float]
    per_class: dict[str, dict[str, float]]  # each class's score for the challenger and the champion
    unjudged: list[str]  # classes that the gate cannot score
    last_checked: dict[str, int] = field(default_factory=dict)  # for each class, the last version scored on it

    def with_faults(self, faults: list[str], *, first: bool = True) -> "Decision":
        """Any fault makes it a refusal, which lists faults only: these `first`, or after those that it has."""
        earlier = [] if self.passed else self.reasons
        return replace(self, passed=False, reasons=faults + earlier if first else earlier + faults) if faults else self


def bootstrap(
    groups: Sequence[Sequence[float]], quantiles: Sequence[float], resamples: int = RESAMPLES
) -> tuple[float, list[float]]:
    """The mean of all values, and quantiles of it. Whole groups are resampled, as their values are not independent."""
    import numpy as np

    sums, counts = np.array([(sum(group), len(group)) for group in groups]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(resamples, len(sums)))
    return float(sums.sum() / counts.sum()), np.quantile(sums[draws].sum(1) / counts[draws].sum(1), quantiles).tolist()


def paired_change(items: Sequence[Sequence[float]], risk: float) -> tuple[float, float]:
    """The mean change and its upper confidence bound. Each item holds the changes in its outputs' scores."""
    change, (upper_bound,) = bootstrap(items, [1 - risk])
    return change, upper_bound
