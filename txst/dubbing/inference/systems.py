"""The paper's five systems and `screen-aware`, on a stored model."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import get_args

from txst.dubbing.config import System
from txst.dubbing.lengths import Fit
from txst.dubbing.lines import SCREENS, Line
from txst.dubbing.model.card import Card
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.model.translator import Translator
from txst.errors import UserError
from txst.ops.workspace.config import Runtime
from txst.support.progress import Progress, no_progress
from txst.trainer.hardware import AUTOMATIC, Hardware

SYSTEMS: tuple[System, ...] = get_args(System)
RESCORED = "ft-2tags"  # the weights whose candidates are rescored
WIDENING = 3  # a second search has this many times the candidates


def model_input(line: Line, weights: str) -> str:
    return {"ft-3tags": line.with_line_tag, "ft-2tags": line.with_span_tags}.get(weights, line.source)


class Dubber:
    def __init__(self, folder: Path, runtime: Runtime = AUTOMATIC, weights: dict[str, Path] | None = None) -> None:
        """`weights` gives, by system, a folder to use in place of the model's."""
        self.folder, self.card, self._weights = folder, Card.read(folder), weights or {}
        self.device = Hardware.choose(runtime).device
        self._loaded: tuple[str, Translator] | None = None

    def translate(
        self, lines: Sequence[Line], system: str | None = None, fit: Fit | None = None, progress: Progress = no_progress
    ) -> list[str]:
        """Returns each line's translation. A line with no letters is returned unchanged."""
        if (system := system or self.card.decoding.system) not in SYSTEMS:
            raise UserError(f'There is no system "{system}". They are: {", ".join(SYSTEMS)}.')
        fit, decoding = fit or self.card.fit(), self.card.decoding
        weights = RESCORED if system in ("syll-rescore", "screen-aware") else system
        outputs, done = [line.source for line in lines], 0
        # Each class is batched apart. Padding changes the rounding, and OFF lines must be equal across systems.
        for screen in SCREENS:
            places = [n for n, line in enumerate(lines) if line.screen == screen and any(map(str.isalpha, line.source))]
            rescores = system == "syll-rescore" or (system == "screen-aware" and screen != "OFF")
            beams, keep = (decoding.candidates, decoding.candidates) if rescores else (decoding.beams, 1)
            sources = [lines[place].source for place in places]
            texts = [model_input(lines[place], weights) for place in places]
            search = self._translator(weights).search
            results = search(texts, beams, keep, lambda count, _, before=done: progress(before + count, len(lines)))  # type: ignore[misc]
            if rescores:
                # syll-rescore follows the paper, which has no spelling filter.
                filtered = self._spelling.without_misspelt if system == "screen-aware" else list
                results = list(map(filtered, results))
                again, width = worth_a_wider_search(fit, sources, results), WIDENING * decoding.candidates
                for number, more in zip(again, search([texts[n] for n in again], width, width), strict=True):
                    results[number] = filtered(results[number] + more)
            for place, source, candidates in zip(places, sources, results, strict=True):
                outputs[place] = nearest(fit, source, candidates)
            done += len(places)
        return outputs

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling.read(self._folder_of(RESCORED))

    def _folder_of(self, weights: str) -> Path:
        return self._weights.get(weights, self.folder / weights)

    def _translator(self, weights: str) -> Translator:
        if not self._loaded or self._loaded[0] != weights:
            self._loaded = weights, Translator.load(self.card.base, self.card.languages, self._folder_of(weights))
            self._loaded[1].model.to(self.device)
        return self._loaded[1]


def nearest(fit: Fit, source: str, candidates: Sequence[str]) -> str:
    """The candidate nearest the target length, with ties going to the model's best; the source if all are empty."""
    return min(filter(None, candidates), key=lambda output: fit.miss(source, output), default=source)


def worth_a_wider_search(fit: Fit, sources: Sequence[str], results: Sequence[Sequence[str]]) -> list[int]:
    """The lines to search again because no candidate fits. Rescoring by syllables follows the paper, and has none."""
    if fit.unit == "syllables":
        return []
    return [n for n, source in enumerate(sources) if not any(fit.holds(source, output) for output in results[n])]
