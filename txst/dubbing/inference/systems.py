"""The paper's five systems and `screen-aware`, on a stored model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from txst.dubbing.config import Decoding, System
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import SCREENS, Line
from txst.dubbing.model.card import Card
from txst.dubbing.model.search import Searcher
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.model.translator import Translator, model_input
from txst.errors import UserError
from txst.ops.workspace.config import Runtime
from txst.support.progress import Progress, no_progress
from txst.trainer.hardware import AUTOMATIC, Hardware

SYSTEMS: tuple[System, ...] = get_args(System)
RESCORED = "ft-2tags"  # the weights whose candidates are rescored
WIDENING = 3  # the last search for a length in characters has this many times the candidates


class Dubber:
    def __init__(self, folder: Path, runtime: Runtime = AUTOMATIC, weights: dict[str, Path] | None = None) -> None:
        """`weights` gives, by system, a folder to use in place of the model's."""
        self.folder, self.card, self._weights = folder, Card.read(folder), weights or {}
        self.device = Hardware.choose(runtime).device
        self._loaded: tuple[str, Searcher] | None = None

    def translate(
        self, lines: Sequence[Line], system: str | None = None, fit: Fit | None = None, progress: Progress = no_progress
    ) -> list[str]:
        """Returns each line's translation. A line with no letters is returned unchanged."""
        if (system := system or self.card.decoding.system) not in SYSTEMS:
            raise UserError(f'There is no system "{system}". They are: {", ".join(SYSTEMS)}.')
        outputs, done = [line.source for line in lines], 0
        # Each class is batched apart. Padding changes the rounding, and OFF lines must be equal across systems.
        for screen in SCREENS:
            places = [n for n, line in enumerate(lines) if line.screen == screen and any(map(str.isalpha, line.source))]
            translations = self._translated(
                [lines[place] for place in places],
                RESCORED if (system, screen) == ("screen-aware", "OFF") else system,
                fit or self.card.fit(),
                lambda count, _, before=done: progress(before + count, len(lines)),  # type: ignore[misc]
            )
            for place, translation in zip(places, translations, strict=True):
                outputs[place] = translation
            done += len(places)
        return outputs

    def _translated(self, lines: Sequence[Line], system: str, fit: Fit, progress: Progress) -> list[str]:
        weights = RESCORED if system in ("syll-rescore", "screen-aware") else system
        # Weights that were trained only on ON lines would translate an <OFF> tag as a word.
        texts = [model_input(line if self.card.has_tags else replace(line, states=(True,)), weights) for line in lines]
        # syll-rescore follows the paper, which has no spelling filter and takes the nearest length.
        filtered, choose = (self._spelling.without_misspelt, likeliest) if system == "screen-aware" else (list, nearest)
        found: list[list[str]] = [[] for _ in lines]
        waiting, plan = list(range(len(lines))), searches(system, fit, self.card.decoding)
        for number, (beams, keep) in enumerate(plan):

            def report(count: int, total: int, number: int = number) -> None:
                progress(int(len(lines) * (number + count / total) / len(plan)), len(lines))

            results = self._translator(weights).search([texts[n] for n in waiting], beams, keep, report)
            for n, candidates in zip(waiting, results, strict=True):
                found[n] = filtered(found[n] + candidates)
            waiting = [n for n in waiting if not any(text and fit.holds(lines[n].source, text) for text in found[n])]
        progress(len(lines), len(lines))
        return [choose(fit, line.source, candidates) for line, candidates in zip(lines, found, strict=True)]

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling.read(self._folder_of(RESCORED))

    def _folder_of(self, weights: str) -> Path:
        return self._weights.get(weights, self.folder / weights)

    def _translator(self, weights: str) -> Searcher:
        if not self._loaded or self._loaded[0] != weights:
            translator = Translator.load(self.card.base, self.card.languages, self._folder_of(weights))
            self._loaded = weights, Searcher(translator, self.device, int8=self.card.decoding.int8)
        return self._loaded[1]


def searches(system: str, fit: Fit, decoding: Decoding) -> list[tuple[int, int]]:
    """The beams of each search, and how many of them are kept. A line goes on to the next until a candidate fits."""
    if system not in ("syll-rescore", "screen-aware"):
        return [(decoding.beams, 1)]
    widths = [decoding.beams] if system == "screen-aware" and decoding.beams < decoding.candidates else []
    widths += (
        [decoding.candidates, WIDENING * decoding.candidates] if fit.unit == "characters" else [decoding.candidates]
    )
    return [(width, width) for width in widths]


def nearest(fit: Fit, source: str, candidates: Sequence[str]) -> str:
    """The candidate nearest the target length, with ties going to the model's best; the source if all are empty."""
    return min(filter(None, candidates), key=lambda output: fit.miss(source, output), default=source)


def likeliest(fit: Fit, source: str, candidates: Sequence[str]) -> str:
    """The model's best among the candidates that fit, or else the nearest."""
    return next((text for text in candidates if text and fit.holds(source, text)), nearest(fit, source, candidates))
