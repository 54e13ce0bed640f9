"""Recognition: how often an independent model matches a picture to the prompt that made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from txst.style.evaluation.judge import JudgeBackbone
from txst.style.evaluation.prompt_gate import Recognition
from txst.style.evaluation.similarity import ImageTextModel, harmonic_mean
from txst.style.inference.stylizer import Stylizer

WORDING = "a picture in the style of {}"
TIED_WITHIN = 1e-6  # cosines this close differ by rounding alone
DETAIL = 256  # pixels a side

Pictures = Sequence[Sequence[Image.Image]]  # [prompt][photo]


@dataclass(frozen=True)
class PromptSet:
    """Texts, or paintings with their titles."""

    titles: Sequence[str]
    paintings: Sequence[Image.Image] = ()

    def embed(self, stylizer: Stylizer, place: int) -> np.ndarray:
        if self.paintings:
            return stylizer.embed(style_image=self.paintings[place])
        return stylizer.embed(style=self.titles[place])


def recognised(likeness: np.ndarray) -> np.ndarray:
    """[prompt painted, photo, candidate prompt] -> 1 where the best candidate is the prompt painted, [prompts, photos].

    Each photo's mean likeness to each candidate is subtracted first, so that only what the prompt changed counts.
    Tied candidates share the point, so a model that ignores its prompt scores chance exactly.
    """
    centred = likeness - likeness.mean(0, dtype=np.float64)
    best = centred >= centred.max(2, keepdims=True) - TIED_WITHIN
    return best.diagonal(axis1=0, axis2=2).T / best.sum(2)


class Recogniser:
    """Matches pictures to one set's texts by an image-text model, or to its paintings by the judge's early blocks."""

    def __init__(
        self, prompts: PromptSet, backbone: JudgeBackbone, subjects: np.ndarray, text_judge: ImageTextModel | None
    ) -> None:
        """`subjects` [photos, W] are the photos' content embeddings. `text_judge` is only for a set of texts."""
        self.prompts, self.backbone, self.subjects, self.text_judge = prompts, backbone, subjects, text_judge
        if text_judge:
            self._candidates = text_judge.texts([WORDING.format(text) for text in prompts.titles])
        else:
            self._candidates = _centred(backbone.early_blocks(*backbone.embed(prompts.paintings)))

    def score(self, pictures: Pictures) -> Recognition:
        shape = len(pictures), len(self.subjects), -1
        flat = [picture for column in pictures for picture in column]
        features, subjects = self.backbone.embed(flat)
        if self.text_judge:
            seen = self.text_judge.images(flat)
        else:
            seen = _centred(self.backbone.early_blocks(features, subjects))
        likeness = (seen @ self._candidates.T).reshape(shape)
        return Recognition(recognised(likeness), (subjects.reshape(shape) * self.subjects).sum(2))


@dataclass(frozen=True)
class PaintedSet:
    """A model's pictures and scores for one set of prompts that training never saw."""

    prompts: PromptSet
    pictures: Pictures
    details: Pictures  # the middle of each, at the size at which it was painted
    recognition: Recognition

    def summary(self, clip: ImageTextModel | None, photos: np.ndarray | None) -> dict[str, Any]:
        """The means, and each prompt's. `photos` [photos, E] are the photos' embeddings by `clip`."""
        scores = {"recognised": self.recognition.recognised, "content": self.recognition.content}
        if clip and photos is not None:
            prompts, embeddings = self.prompts, np.stack([clip.images(column) for column in self.pictures])
            targets = clip.images(prompts.paintings) if prompts.paintings else clip.texts(prompts.titles)
            scores["clip_content"] = (embeddings * photos).sum(2)
            scores["clip_style"] = (embeddings * targets[:, None]).sum(2)
        each = [
            {"prompt": title, **_means({name: values[place] for name, values in scores.items()})}
            for place, title in enumerate(self.prompts.titles)
        ]
        return {**_means(scores), "chance": round(self.recognition.chance, 4), "prompts": each}


def detail_of(picture: Image.Image) -> Image.Image:
    """The middle of a square picture, pixel for pixel."""
    return ImageOps.crop(picture, max(0, picture.width - DETAIL) // 2)


def _means(scores: dict[str, np.ndarray]) -> dict[str, float]:
    means = {name: float(values.mean()) for name, values in scores.items()}
    if "clip_style" in means:
        means["clip_f1"] = harmonic_mean(means["clip_content"], means["clip_style"])
    return {name: round(mean, 4) for name, mean in means.items()}


def _centred(rows: np.ndarray) -> np.ndarray:
    """Unit vectors from the rows' mean. Without centring, what all pictures share dominates the cosines."""
    rows = rows - rows.mean(0, dtype=np.float64)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-3)
