"""A dubbing model on a test set, such as IWSLT 2022's isometric lines, which all count as on screen.

`speed` times CTranslate2's search beside transformers' over 20 beams, on some lines.
`scores` scores the systems on them all.
"""

import argparse
import time
from pathlib import Path
from types import SimpleNamespace

import torch

from txst.dubbing.evaluation.scoring import score
from txst.dubbing.inference.systems import RESCORED, Dubber
from txst.dubbing.lines import evenly_spaced, parse_line
from txst.dubbing.model.card import Card
from txst.dubbing.model.search import Searcher
from txst.dubbing.model.translator import Translator
from txst.ops.mlflow.locating import locate
from txst.ops.workspace import quieten_libraries

ENGINES = {"transformers": {"convert": False}, "CTranslate2": {}, "CTranslate2 in int8": {"int8": True}}
SYSTEMS = (("ft-2tags", "syllables"), ("screen-aware", "characters"), ("screen-aware", "syllables"))


class RememberingDubber(Dubber):
    """Searches each text once at each width, so that all the systems choose from the same candidates."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.found: dict[tuple[str, int], list[str]] = {}

    def _translator(self, weights):
        searcher = super()._translator(weights)

        def search(texts, beams, keep, progress):
            new = [text for text in texts if (text, beams) not in self.found]
            self.found |= zip([(text, beams) for text in new], searcher.search(new, beams, beams), strict=True)
            return [self.found[text, beams][:keep] for text in texts]

        return SimpleNamespace(search=search)


def figures(sources: list[str], references: list[str], outputs: list[str]) -> str:
    return "BLEU {bleu:.1f}, chrF {chrf:.1f}, lc {lc:.1f}".format(**score(sources, references, outputs))


def speed(folder: Path, sources: list[str], references: list[str]) -> None:
    card, seconds = Card.read(folder), []
    texts, beams = [parse_line(source).with_span_tags for source in sources], card.decoding.candidates
    for name, options in ENGINES.items():
        translator, started = Translator.load(card.base, card.languages, folder / RESCORED), time.perf_counter()
        searcher, ready = Searcher(translator, torch.device("cpu"), **options), time.perf_counter()
        best = [found[0] for found in searcher.search(texts, beams, beams)]
        seconds.append((time.perf_counter() - ready) / len(texts))
        times = f"{ready - started:.1f} s to start, {seconds[-1]:.2f} s a line, {seconds[0] / seconds[-1]:.1f}x"
        print(f"{name}: {times}; {figures(sources, references, best)}")


def scores(dubber: Dubber, sources: list[str], references: list[str]) -> None:
    for system, unit in SYSTEMS:
        outputs = dubber.translate([*map(parse_line, sources)], system, fit := dubber.card.fit(unit))
        fitting = sum(map(fit.holds, sources, outputs)) / len(sources)
        print(f"{system}: {figures(sources, references, outputs)}; {fitting:.0%} fit in {unit}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "scores"))
    parser.add_argument("model", help="an MLflow URI or a folder")
    parser.add_argument("files", type=Path, nargs=2, help="the source and the human translation, line for line")
    parser.add_argument("--lines", type=int, default=20, help="for `speed`")
    options = parser.parse_args()
    quieten_libraries()
    sides = [path.read_text(encoding="utf-8").splitlines() for path in options.files]
    with locate(options.model) as stored:
        if options.what == "speed":
            speed(stored.folder, *(evenly_spaced(side, options.lines) for side in sides))
        else:
            scores(RememberingDubber(stored.folder), *sides)


if __name__ == "__main__":
    main()
