"""A model's pictures and scores for the prompts that training never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.prompt_gate import Kind, Recognition
from txst.style.evaluation.recognition import Pictures, PromptSet, clip_scores
from txst.style.evaluation.similarity import ImageTextModel, harmonic_mean
from txst.style.inference.stylizer import Stylizer

KEYS: dict[Kind, str] = {"text": "free_prompts", "painting": "unseen_paintings"}  # in metrics.json
DETAIL = 256  # pixels


@dataclass(frozen=True)
class PaintedSet:
    prompts: PromptSet
    pictures: Pictures
    details: Pictures  # the middle of each, at the size at which it was painted
    recognition: Recognition

    def summary(self, clip: ImageTextModel | None, photos: np.ndarray | None) -> dict[str, Any]:
        """The means, and each prompt's. `photos` [photos, E] are the photos' embeddings by `clip`."""
        scores = {"recognised": self.recognition.recognised, "content": self.recognition.content}
        if clip and photos is not None:
            scores["clip_content"], scores["clip_style"] = clip_scores(clip, self.prompts, self.pictures, photos)
        each = [
            {"prompt": title, **_means({name: values[place] for name, values in scores.items()})}
            for place, title in enumerate(self.prompts.titles)
        ]
        return {**_means(scores), "chance": round(self.recognition.chance, 4), "prompts": each}


def detail_of(picture: Image.Image) -> Image.Image:
    """The middle of a square picture, pixel for pixel."""
    return ImageOps.crop(picture, max(0, picture.width - DETAIL) // 2)


def paint_set(stylizer: Stylizer, evaluator: Evaluator, kind: Kind) -> PaintedSet | None:
    """None if the settings name no such prompts, or the model does not take them."""
    if (kind == "text" and not stylizer.info.takes_free_text) or not (recogniser := evaluator.recogniser(kind)):
        return None
    pictures, details = [], []
    for embedding in recogniser.prompts.embeddings(stylizer):
        painted = [evaluator.paint_photo(stylizer, embedding, item) for item in range(len(evaluator.prompt_photos))]
        pictures.append(list(map(evaluator.seen_whole, painted)))
        details.append(list(map(detail_of, painted)))
    return PaintedSet(recogniser.prompts, pictures, details, recogniser.score(pictures))


def paint_sets(stylizer: Stylizer, evaluator: Evaluator) -> dict[Kind, PaintedSet]:
    return {kind: painted for kind in KEYS if (painted := paint_set(stylizer, evaluator, kind))}


def _means(scores: dict[str, np.ndarray]) -> dict[str, float]:
    means = {name: float(values.mean()) for name, values in scores.items()}
    if "clip_style" in means:
        means["clip_f1"] = harmonic_mean(means["clip_content"], means["clip_style"])
    return {name: round(mean, 4) for name, mean in means.items()}
