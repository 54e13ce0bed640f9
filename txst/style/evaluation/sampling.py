"""Which styles to score on which held-out photos, when there are too many to score them all."""

import random
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

MIN_ITEMS = 2
MIN_ITEMS_OF_NEW = 4
GROWTH = 1 / 3  # of the styles beyond the budget, the share that the gate's sample grows by
OLDEST_SHARE = 0.75  # of the gate's sample. The rest is random, so a style that was just checked may be again.

Plan = dict[str, list[int]]  # style -> the held-out items to score it on


@dataclass(frozen=True)
class Rotation:
    """Varies the gate's sample from version to version. It depends only on the challenger and the champion."""

    version: int = 0  # the challenger's number, which seeds the draw
    last_checked: Mapping[str, int] = field(default_factory=dict)  # the last version that was scored on each style


FIRST_ROTATION = Rotation()


def sampling_plan(styles: Sequence[str], items: int, budget: int) -> Plan:
    """For the evaluation: at most `budget` pictures, always of the same styles, so that versions' metrics compare."""
    each = _items_each(len(styles), items, budget)
    chosen = set(sorted(styles, key=lambda style: zlib.crc32(style.encode()))[: budget // each])
    return _round_robin({style: each for style in styles if style in chosen}, range(items))


def gate_plan(styles: Sequence[str], new: Collection[str], items: int, budget: int, rotation: Rotation) -> Plan:
    """Every new style, and a sample of the others that favours those which have gone longest unchecked."""
    each, draw = _items_each(len(styles), items, budget), random.Random(rotation.version)
    others = sorted(style for style in styles if style not in new)
    draw.shuffle(others)
    size = budget // each + round(GROWTH * max(0, len(others) - budget // each))
    oldest = set(sorted(others, key=lambda style: rotation.last_checked.get(style, 0))[: round(OLDEST_SHARE * size)])
    chosen = oldest.union([style for style in others if style not in oldest][: size - len(oldest)])
    counts = dict.fromkeys(chosen, each) | dict.fromkeys(new, max(each, min(items, MIN_ITEMS_OF_NEW)))
    return _round_robin({style: counts[style] for style in styles if style in counts}, draw.sample(range(items), items))


def _items_each(styles: int, items: int, budget: int) -> int:
    return max(min(MIN_ITEMS, items), min(items, budget // max(1, styles)))


def _round_robin(counts: Mapping[str, int], order: Sequence[int]) -> Plan:
    """Each style takes the next items in turn, so that all items are used equally."""
    plan, used = {}, 0
    for style, count in counts.items():
        plan[style], used = sorted(order[(used + k) % len(order)] for k in range(count)), used + count
    return plan
