"""Which lines a step trains on. They depend only on the seed and the step, so a training resumes exactly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from txst.dubbing.config import Train
from txst.dubbing.data.corpus import class_counts
from txst.dubbing.lines import Line

GROUPED_STEPS = 32  # with `group_by_length`, this many steps' lines are drawn together and sorted


def oversampling(lines: Sequence[Line]) -> np.ndarray:
    """Each line's chance of being drawn, which makes OFF and MIXED lines as frequent as ON ones."""
    counts = class_counts(lines)
    weights = np.array([max(1, counts["ON"] / counts[line.screen]) for line in lines])
    return weights / weights.sum()


def lines_by_step(lines: Sequence[Line], settings: Train, seed: int) -> Callable[[int], list[Line]]:
    bounds, steps = oversampling(lines).cumsum()[:-1], GROUPED_STEPS if settings.group_by_length else 1

    @lru_cache(maxsize=1)
    def group(number: int) -> list[list[Line]]:
        rng, size = np.random.default_rng([seed, number]), settings.batch
        drawn, others = ([lines[n] for n in bounds.searchsorted(rng.random(steps * size))] for _ in range(2))
        drawn = [recut(line, other, settings.recut, rng) for line, other in zip(drawn, others, strict=True)]
        if settings.group_by_length:
            drawn.sort(key=lambda line: len(line.source) + 3 * len(line.target))  # a target takes more tokens and work
        return [drawn[place * size : (place + 1) * size] for place in rng.permutation(steps)]

    return lambda step: group(step // steps)[step % steps]


def recut(line: Line, other: Line, chance: float, rng: np.random.Generator) -> Line:
    """Makes a sentence more like a subtitle, which may hold two sentences, or start or end in the middle of one."""
    joins, starts_late, ends_early = rng.random(3) < chance
    if joins:
        states = tuple(on for _, on in line.words + other.words)
        line = Line(f"{line.source} {other.source}", states, target=f"{line.target} {other.target}", by_word=True)
    source, target = line.source, line.target
    first = source.split()[0]
    if starts_late and not target.startswith(first[:3]):  # a word that both sides start with is a name
        source = source if first.partition("'")[0] == "I" else source[0].lower() + source[1:]
        target = target[0].lower() + target[1:]
    if ends_early and all(text[-1] == "." and text[-2:-1].isalpha() for text in (source, target)):
        source, target = source[:-1], target[:-1]
    return replace(line, source=source, target=target)
