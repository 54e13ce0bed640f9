"""Recognition: how often an independent model matches a picture to the prompt that made it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from txst.style.evaluation.judge import JudgeBackbone
from txst.style.evaluation.prompt_gate import Recognition
from txst.style.evaluation.similarity import ImageTextModel
from txst.style.inference.stylizer import Stylizer

WORDING = "a picture in the style of {}"
TIED_WITHIN = 1e-6  # cosines this close differ by rounding alone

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

    def embeddings(self, stylizer: Stylizer) -> list[np.ndarray]:
        return [self.embed(stylizer, place) for place in range(len(self.titles))]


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
        self,
        prompts: PromptSet,
        backbone: JudgeBackbone,
        subjects: np.ndarray,
        text_judge: ImageTextModel | None = None,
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
        seen = (
            self.text_judge.images(flat)
            if self.text_judge
            else _centred(self.backbone.early_blocks(features, subjects))
        )
        likeness = (seen @ self._candidates.T).reshape(shape)
        return Recognition(recognised(likeness), (subjects.reshape(shape) * self.subjects).sum(2))


def clip_scores(
    clip: ImageTextModel, prompts: PromptSet, pictures: Pictures, photos: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """CLIP content and CLIP style, each [prompts, photos]. `photos` [photos, E] are the photos' CLIP embeddings."""
    embeddings = np.stack([clip.images(column) for column in pictures])
    targets = clip.images(prompts.paintings) if prompts.paintings else clip.texts(prompts.titles)
    return (embeddings * photos).sum(2), (embeddings * targets[:, None]).sum(2)


def _centred(rows: np.ndarray) -> np.ndarray:
    """Unit vectors from the rows' mean. Without centring, what all pictures share dominates the cosines."""
    rows = rows - rows.mean(0, dtype=np.float64)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-3)
