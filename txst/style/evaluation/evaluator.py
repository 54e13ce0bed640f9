"""Painting held-out photos and judging the pictures, for both the evaluation and the gate."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from txst.data.names import fold
from txst.style.config import Evaluate, Params
from txst.style.curation.dataset import read_photos
from txst.style.curation.shards import Sample
from txst.style.evaluation.gate import Candidate, Judgement
from txst.style.evaluation.judge import Judge
from txst.style.evaluation.paintings import read_paintings
from txst.style.evaluation.prompt_gate import Kind
from txst.style.evaluation.recognition import PaintedSet, PromptSet, Recogniser, detail_of
from txst.style.evaluation.similarity import ImageTextModel
from txst.style.inference.stylizer import Stylizer
from txst.trainer.hardware import Hardware


class Evaluator:
    def __init__(
        self, judge: Judge, held_out: Sequence[Sample], settings: Evaluate, paintings: PromptSet | None = None
    ) -> None:
        self.judge, self.settings, self.paintings = judge, settings, paintings
        self._originals = [sample.image() for sample in held_out[: settings.photos]]
        self.photos = [self.downscaled(photo) for photo in self._originals]
        self.prompt_photos = self.photos[: settings.prompt_photos]
        self._subjects = judge.backbone.embed(self.photos)[1]
        self.photo_judgements = self.classify(self.photos, list(range(len(self.photos))))

    @classmethod
    def of(cls, build: Path, params: Params) -> Self:
        judge = Judge.load(build / "judge", Hardware.choose(params.runtime))
        paintings = read_paintings(build) if params.evaluate.paintings else None
        return cls(judge, read_photos(build).test, params.evaluate, paintings)

    @cached_property
    def clip(self) -> ImageTextModel | None:
        """The CLIP that takes the paper's scores."""
        model = self.settings.clip
        return ImageTextModel("evaluate.clip", model, self.judge.backbone.hardware) if model else None

    @cached_property
    def photos_by_clip(self) -> np.ndarray | None:
        return self.clip.images(self.photos) if self.clip else None

    def classify(self, pictures: Sequence[Image.Image], items: list[int]) -> list[Judgement]:
        """`pictures` were made from the photos numbered `items`."""
        features, subjects = self.judge.backbone.embed(pictures)
        likeness = (subjects * self._subjects[items]).sum(1).tolist()
        answers = self.judge.answer(features), likeness, self.judge.answer_in_grey(pictures), map(self.is_large, items)
        return list(map(Judgement, *answers))

    def is_large(self, item: int) -> bool:
        """Every other photo is painted at a camera's size, so that scoring both sizes takes no more pictures."""
        return self.settings.large_side is not None and item % 2 == 1

    def downscaled(self, picture: Image.Image) -> Image.Image:
        return ImageOps.fit(picture, (self.settings.side, self.settings.side))

    def paint_photo(self, stylizer: Stylizer, embedding: np.ndarray, item: int, *, large: bool = False) -> Image.Image:
        """At `evaluate.side`, or at `evaluate.large_side` if that is set and the photo `is_large` or `large` is."""
        photo, side = self.photos[item], self.settings.large_side
        if side and (large or self.is_large(item)):
            photo = ImageOps.fit(self._originals[item], (side, side))
        return stylizer.paint(photo, embedding, seed=item)

    def styles_of(self, stylizer: Stylizer) -> dict[str, int]:
        """The model's styles that the judge knows, under the judge's names, with their places in the model."""
        names = {fold(name): style.name for style in self.judge.card.styles for name in (*style.aliases, style.name)}
        return {names[style.key]: place for place, style in enumerate(stylizer.info.styles) if style.key in names}

    def paint(self, stylizer: Stylizer, place: int, items: list[int]) -> list[Image.Image]:
        embedding = stylizer.info.embedding(place)
        return [self.downscaled(self.paint_photo(stylizer, embedding, item)) for item in items]

    def candidate(self, stylizer: Stylizer) -> Candidate:
        places = self.styles_of(stylizer)
        return Candidate(places, lambda style, items: self.classify(self.paint(stylizer, places[style], items), items))

    def paint_sets(self, stylizer: Stylizer, kinds: Iterable[Kind]) -> dict[Kind, PaintedSet]:
        """A kind is left out if the settings name no such prompts, or the model does not take them."""
        sets, items = {}, range(len(self.prompt_photos))
        for kind in kinds:
            if kind == "text" and not stylizer.info.takes_free_text:
                continue
            if recogniser := self._text_recogniser if kind == "text" else self._painting_recogniser:
                prompts, pictures, details = recogniser.prompts, [], []
                for place in range(len(prompts.titles)):
                    embedding = prompts.embed(stylizer, place)
                    painted = [self.paint_photo(stylizer, embedding, item) for item in items]
                    pictures.append(list(map(self.downscaled, painted)))
                    details.append(list(map(detail_of, painted)))
                sets[kind] = PaintedSet(prompts, pictures, details, recogniser.score(pictures))
        return sets

    @cached_property
    def _text_recogniser(self) -> Recogniser | None:
        backbone, settings = self.judge.backbone, self.settings
        if not (settings.prompts and settings.text_judge):
            return None
        text_judge = ImageTextModel("evaluate.text_judge", settings.text_judge, backbone.hardware)
        return Recogniser(PromptSet(settings.prompts), backbone, self._subjects[: settings.prompt_photos], text_judge)

    @cached_property
    def _painting_recogniser(self) -> Recogniser | None:
        subjects = self._subjects[: self.settings.prompt_photos]
        return Recogniser(self.paintings, self.judge.backbone, subjects, None) if self.paintings else None
