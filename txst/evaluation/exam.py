"""The held-out photos and the judge: what both the evaluation and the gate put a model through."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from PIL import Image, ImageOps

from txst.config import Evaluate, Params
from txst.data.dataset import read_photos
from txst.data.shards import Sample
from txst.evaluation.gate import Contestant, Mark
from txst.evaluation.judge import Judge
from txst.inference.stylizer import Stylizer
from txst.model.hardware import Hardware
from txst.names import fold


class Exam:
    def __init__(self, judge: Judge, held_out: Sequence[Sample], settings: Evaluate) -> None:
        self.judge, self.settings = judge, settings
        self.photos = [
            ImageOps.fit(sample.image(), (settings.side, settings.side)) for sample in held_out[: settings.photos]
        ]
        self._subjects = judge.eyes.look(self.photos)[1]

    @classmethod
    def of(cls, build: Path, params: Params) -> Self:
        return cls(
            Judge.load(build / "judge", Hardware.choose(params.runtime)), read_photos(build).test, params.evaluate
        )

    def mark(self, pictures: Sequence[Image.Image], items: list[int]) -> list[Mark]:
        """`pictures` were made from the photos numbered `items`."""
        features, subjects = self.judge.eyes.look(pictures)
        likeness = (subjects * self._subjects[items]).sum(1).tolist()
        return [Mark(answer, content) for answer, content in zip(self.judge.answer(features), likeness, strict=True)]

    def styles_of(self, stylizer: Stylizer) -> dict[str, int]:
        """The model's styles that the judge knows, under the judge's names, with their places in the model."""
        names = {fold(name): style.name for style in self.judge.card.styles for name in (*style.aliases, style.name)}
        return {names[style.key]: place for place, style in enumerate(stylizer.repertoire.styles) if style.key in names}

    def paint(self, stylizer: Stylizer, place: int, items: list[int]) -> list[Image.Image]:
        embedding = stylizer.repertoire.embedding(place)
        return [stylizer.paint(self.photos[item], embedding, seed=item) for item in items]

    def contestant(self, stylizer: Stylizer) -> Contestant:
        places = self.styles_of(stylizer)
        return Contestant(places, lambda style, items: self.mark(self.paint(stylizer, places[style], items), items))
