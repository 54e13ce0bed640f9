"""The decision on a canary: a pure function of counts, whose error rate holds however often it is asked.

Each measure compares two rates. The evidence against a claim about them is a mixture likelihood ratio: the counts'
probability under Jeffreys' prior, over their highest probability under the claim. Where the claim is true, that ratio
is bounded by a martingale of mean 1, so by Ville's inequality it ever reaches 1/risk with probability at most risk.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Literal, NamedTuple

from txst.ops.workspace.config import CanaryRules

# Latency is compared at these times, from 10 ms to a minute. They are fixed, because a limit that was chosen from the
# data would void the guarantee.
SECONDS = tuple(0.01 * 2 ** (step / 2) for step in range(26))
MAX_SLOW_RISE = 0.1  # to promote, the share of requests that are slower than allowed must surely be under this
MEASURES = 3  # they share the risk of ending a good canary

Finding = Literal["worse", "no worse", "undecided"]


class Rate(NamedTuple):
    events: int
    of: int

    @property
    def share(self) -> float:
        return self.events / self.of if self.of else 0.0


@dataclass(frozen=True)
class Side:
    errors: Rate
    bad_ratings: Rate
    slow: Sequence[Rate]  # requests over each of SECONDS, which for the canary is times canary.max_slowdown
    median_seconds: float | None = None  # only for showing


@dataclass(frozen=True)
class CanaryDecision:
    action: Literal["promote", "end", "wait"]
    findings: dict[str, Finding]
    reasons: list[str]


def decide(canary: Side, champion: Side, rules: CanaryRules) -> CanaryDecision:
    """Ends a canary that is surely worse by any measure, and promotes one that is surely within every margin."""
    risk, slow = 1 - rules.confidence, list(zip(canary.slow, champion.slow, strict=True))
    findings = {
        "errors": _finding([(canary.errors, champion.errors)], rules.max_error_rise, risk),
        "latency": _finding(slow, MAX_SLOW_RISE, risk),
        "ratings": _finding([(canary.bad_ratings, champion.bad_ratings)], rules.max_rating_drop, risk),
    }
    facts = {
        "errors": _compared(canary.errors, champion.errors, "requests failed"),
        "latency": f"its median is {canary.median_seconds or 0:.2f} s, and the champion's "
        f"{champion.median_seconds or 0:.2f} s; canary.max_slowdown is {rules.max_slowdown:g}",
        "ratings": _compared(canary.bad_ratings, champion.bad_ratings, "ratings are bad"),
    }
    worse = [name for name, finding in findings.items() if finding == "worse"]
    undecided = [name for name, finding in findings.items() if finding == "undecided"]
    reasons = [f"{name.capitalize()}, {findings[name]}: {facts[name]}." for name in worse or undecided or findings]
    return CanaryDecision("end" if worse else "wait" if undecided else "promote", findings, reasons)


def surely_exceeds(first: Rate, second: Rate, margin: float, risk: float) -> bool:
    """Whether the counts refute that the first rate is at most the second plus `margin`, which may be negative."""
    if not (first.of and second.of) or first.share - second.share <= margin:
        return False
    # The claim's likeliest rates are then on its edge, along which the log likelihood is concave.
    low, high = max(0.0, -margin), min(1.0, 1 - margin)
    for _ in range(30):
        rate = (low + high) / 2
        low, high = (rate, high) if _slope(first, rate + margin) + _slope(second, rate) > 0 else (low, rate)
    likeliest = _log_likelihood(first, rate + margin) + _log_likelihood(second, rate)
    return _log_mixture(first) + _log_mixture(second) - likeliest >= -log(risk)


def _finding(pairs: Sequence[tuple[Rate, Rate]], margin: float | None, risk: float) -> Finding:
    """Any pair may show it worse, so they share the risk. All must show it no worse, so there they need not."""
    if any(surely_exceeds(ours, theirs, 0, risk / MEASURES / len(pairs)) for ours, theirs in pairs):
        return "worse"
    is_within = margin is None or all(surely_exceeds(theirs, ours, -margin, risk) for ours, theirs in pairs)
    return "no worse" if is_within else "undecided"


def _log_likelihood(seen: Rate, rate: float) -> float:
    return seen.events * log(rate) + (seen.of - seen.events) * log(1 - rate)


def _slope(seen: Rate, rate: float) -> float:
    return seen.events / rate - (seen.of - seen.events) / (1 - rate)


def _log_mixture(seen: Rate) -> float:
    return lgamma(seen.events + 0.5) + lgamma(seen.of - seen.events + 0.5) - lgamma(seen.of + 1) - log(pi)


def _compared(ours: Rate, theirs: Rate, what: str) -> str:
    return f"{ours.events:,} of its {ours.of:,} {what}, and {theirs.events:,} of the champion's {theirs.of:,}"
