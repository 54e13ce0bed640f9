"""The gate's rules for prompts that training never saw: free text, and unseen paintings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from txst.promotion.decision import Decision, paired_change
from txst.style.config import GateRules
from txst.style.evaluation.gate import sign_test

Kind = Literal["text", "painting"]
CAPTIONS: dict[Kind, str] = {"text": "free prompts", "painting": "unseen paintings"}
KEYS: dict[Kind, str] = {"text": "free_prompts", "painting": "unseen_paintings"}  # in metrics.json


@dataclass(frozen=True)
class Recognition:
    """Each picture's scores, [prompts, photos]."""

    recognised: np.ndarray
    content: np.ndarray

    @property
    def chance(self) -> float:
        return 1 / len(self.recognised)


@dataclass(frozen=True)
class PromptScores:
    takes_free_text: bool
    sets: Mapping[Kind, Recognition]


def floors(rules: GateRules) -> dict[Kind, float]:
    """For each kind of prompt that the rules cover, the share of the way from chance to 1 that a model must reach."""
    by_kind: dict[Kind, float | None] = {"text": rules.min_text_recognition, "painting": rules.min_painting_recognition}
    return {kind: floor for kind, floor in by_kind.items() if floor is not None}


def decide(styles: Decision, challenger: PromptScores, champion: PromptScores | None, rules: GateRules) -> Decision:
    """The decision on the trained styles, with these rules applied as well."""
    faults: list[str] = []
    merits: list[str] = []
    scores, risk = dict(styles.scores), (1 - rules.confidence) / len(CAPTIONS)
    if "text" in floors(rules) and champion and champion.takes_free_text and not challenger.takes_free_text:
        faults.append(
            "It takes no free text, and the champion does. To allow that, set gate.min_text_recognition to null."
        )
    for kind, floor in floors(rules).items():
        if (ours := challenger.sets.get(kind)) is None:
            continue
        share, content = float(ours.recognised.mean()), float(ours.content.mean())
        scores |= {f"{kind}_recognised": share, f"{kind}_content": content}
        # A floor of 0 is no floor: by luck alone, a weak model is below chance half of the time.
        needed = ours.chance + floor * (1 - ours.chance) if floor else 0.0
        (faults if round(share - needed, 9) < 0 else merits).append(
            f"Of its pictures from {CAPTIONS[kind]}, {share:.2f} are recognised; chance is {ours.chance:.2f}, "
            f"and gate.min_{kind}_recognition ({floor:g}) asks for {needed:.2f}."
        )
        if rules.min_unseen_content is not None and content < rules.min_unseen_content:
            faults.append(
                f"Content under {CAPTIONS[kind]} is {content:.2f}, "
                f"below gate.min_unseen_content ({rules.min_unseen_content:g})."
            )
        if champion and (theirs := champion.sets.get(kind)) is not None:
            change, upper_bound = paired_change((ours.content - theirs.content).tolist(), risk)
            if -change > rules.max_drop and upper_bound < 0:
                faults.append(
                    f"Content under {CAPTIONS[kind]} fell from {content - change:.2f} for the champion to "
                    f"{content:.2f}, more than gate.max_drop ({rules.max_drop:g})."
                )
            before = float(theirs.recognised.mean())
            scores[f"{kind}_change"] = share - before
            # Two tests must agree, because each alone is overconfident: the sign test takes one prompt's pictures as
            # independent, and the bootstrap over prompts has too narrow an interval when they are few.
            changes = ours.recognised - theirs.recognised
            fell = sign_test(changes) < risk and paired_change(changes.tolist(), risk)[1] < 0
            (faults if fell else merits).append(
                f"Recognition of {CAPTIONS[kind]} goes from the champion's {before:.2f} to {share:.2f}, "
                + ("more of a drop than chance explains." if fell else "which shows no sure drop.")
            )
    reasons = styles.reasons + merits if styles.passed else styles.reasons
    return replace(styles, reasons=reasons, scores=scores).with_faults(faults, first=False)
