"""The paper's metrics for each picture, and their means with bootstrap intervals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from txst.promotion.decision import bootstrap
from txst.style.curation.dataset import Dataset
from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.judge import PHOTO, WEAK_BELOW
from txst.style.evaluation.prompt_gate import KEYS, Kind
from txst.style.evaluation.recognition import PaintedSet
from txst.style.evaluation.sampling import sampling_plan
from txst.style.evaluation.similarity import ImageTextModel, harmonic_mean
from txst.style.images import crop_grid
from txst.style.inference.plain import PlainEngine
from txst.style.inference.stylizer import Stylizer
from txst.style.model.encoder import FeatureMaps, statistics
from txst.style.model.pixels import to_tensor
from txst.style.training import losses
from txst.support.progress import Progress

METRICS_FORMAT = 1
RESAMPLES = 1000
REFERENCES = 6  # held-out paintings of each style that pictures are compared with and prompted by
MAX_CONFUSED = 20  # styles in the confusion matrix, which a page must fit

Rows = list[tuple[int, dict[str, float]]]  # (photo, that picture's scores)


@dataclass(frozen=True)
class Features:
    """An image as the model's own encoder sees it, and as the CLIP scores do if there are any."""

    maps: FeatureMaps
    statistics: Tensor
    embedding: np.ndarray | None


@dataclass
class Scores:
    model: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))  # by style
    unchanged: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))  # the photo itself, as if painted
    answers: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unseen: dict[Kind, PaintedSet] = field(default_factory=dict)
    clip: dict[str, str] | None = None  # the model that took the clip_* scores


class FeatureExtractor:
    """Takes the CLIP scores by `evaluate.clip`. Without one, a model that is not open is scored in its own space."""

    def __init__(self, plain: PlainEngine, clip: ImageTextModel | None) -> None:
        self.plain, self.clip = plain, clip
        self.in_own_space = clip is None and not plain.info.open

    @property
    def provenance(self) -> dict[str, str] | None:
        if not self.in_own_space:
            return {"space": "reference", "model": self.clip.name} if self.clip else None
        settings = self.plain.painter.space.settings
        if settings.pretrained:
            return {"space": "own", "model": f"{settings.name} {settings.pretrained}"}
        return {"space": "fitted", "model": "the model's own prompt space, which is not CLIP"}

    def style(self, place: int) -> np.ndarray | None:
        info = self.plain.info
        if self.clip:
            return self.clip.texts([info.styles[place].name])[0]
        return info.embedding(place) if self.in_own_space else None

    def features(self, images: Sequence[Image.Image], by_clip: np.ndarray | None = None) -> list[Features]:
        """`by_clip` holds the images' CLIP embeddings, if they are known already."""
        if self.clip and images and by_clip is None:
            by_clip = self.clip.images(images)
        return [self._features(image, None if by_clip is None else by_clip[n]) for n, image in enumerate(images)]

    @torch.no_grad()
    def _features(self, image: Image.Image, embedding: np.ndarray | None) -> Features:
        plain = self.plain
        encoder, crops, device = plain.painter.encoder, plain.painter.crops, plain.hardware.device
        with plain.hardware.autocast():
            maps = encoder(to_tensor([image]).to(device))
            if self.in_own_space:
                grid = torch.from_numpy(crop_grid(image, crops.painting_side, crops.size)).to(device)
                embedding = plain.prompt.embed(grid)[0].float().cpu().numpy()
        content_maps = {name: maps[name] for name in encoder.settings.content_layers}
        return Features(content_maps, statistics(maps), embedding)


def score(
    stylizer: Stylizer, plain: PlainEngine, evaluator: Evaluator, dataset: Dataset, spread: Tensor, progress: Progress
) -> Scores:
    """`stylizer` paints, and `plain`'s encoder gives the feature scores, with `spread` as the style loss's unit."""
    places, extractor = evaluator.styles_of(stylizer), FeatureExtractor(plain, evaluator.clip)
    spread = spread.to(plain.hardware.device)
    # Only an open model's export is sure to take every prompt that the model does.
    prompter = stylizer if plain.info.open else Stylizer(plain)
    scores, photos = Scores(clip=extractor.provenance), extractor.features(evaluator.photos, evaluator.photos_by_clip)
    held_out = {style.name: split.test[:REFERENCES] for style, split in dataset.styles.items()}
    plan = sampling_plan(list(places), len(evaluator.photos), evaluator.settings.max_pictures)
    for done, (style, items) in enumerate(plan.items()):
        progress(done, len(plan) + 1)
        text = extractor.style(places[style])
        works = [ImageOps.fit(sample.image(), evaluator.photos[0].size) for sample in held_out[style][: len(items)]]
        paintings, pictures = extractor.features(works), evaluator.paint(stylizer, places[style], items)
        judgements, prompted_items = evaluator.classify(pictures, items), items[::2] if works else []
        scores.answers[style].update(judgement.answer for judgement in judgements)
        prompts = [prompter.embed(style_image=work) for work in works[: len(prompted_items)]]
        by_image = [
            evaluator.downscaled(evaluator.paint_photo(stylizer, prompt, item))
            for item, prompt in zip(prompted_items, cycle(prompts))
        ]
        judged_by_image = evaluator.classify(by_image, prompted_items) if works else []
        as_photos = [evaluator.photo_judgements[item] for item in items]
        for rows, outputs, judged_by_name, judged_by_painting in (
            (scores.model[style], extractor.features(pictures), judgements, judged_by_image),
            (scores.unchanged[style], [photos[item] for item in items], as_photos, as_photos[::2]),
        ):
            for item, output, judgement, painting in zip(items, outputs, judged_by_name, cycle(paintings or [None])):
                rows.append(
                    (item, judgement.scores(style) | _paper_scores(output, photos[item], text, painting, spread))
                )
            for item, judgement in zip(prompted_items, judged_by_painting, strict=False):
                rows.append(
                    (item, {f"{name}_by_image": judgement.scores(style)[name] for name in ("deception", "content")})
                )
    progress(len(plan), len(plan) + 1)
    scores.unseen = evaluator.paint_sets(prompter, KEYS)
    return scores


def summarise(scores: Scores, evaluator: Evaluator, min_judge_recall: float) -> dict[str, Any]:
    """reports/metrics.json. Intervals and styles are lists, which keeps `dvc metrics show` to the headline figures."""
    card, judged = evaluator.judge.card, evaluator.judge.card.judged(min_judge_recall)
    means, intervals = _means([row for rows in scores.model.values() for row in rows])
    photos = None if evaluator.photos_by_clip is None else evaluator.photos_by_clip[: len(evaluator.prompt_photos)]
    styles: list[dict[str, Any]] = []
    for style, rows in scores.model.items():
        style_means, style_intervals = _means(rows)
        styles.append(
            {"style": style, "pictures": scores.answers[style].total(), "judge_recall": card.recall(style)}
            | {"judged": style in judged, **style_means}
            | {"intervals": style_intervals, "unchanged_photo": _means(scores.unchanged[style])[0]}
        )
    return {
        "format": str(METRICS_FORMAT),
        **means,
        "weakest_deception": min(style["deception"] for style in styles),
        "intervals": intervals,
        "unchanged_photo": _means([row for rows in scores.unchanged.values() for row in rows])[0],
        "judge": {"backbone": card.backbone, "accuracy": round(card.accuracy, 4), "weak": card.accuracy < WEAK_BELOW},
        **({"clip": scores.clip} if scores.clip else {}),
        **{KEYS[kind]: painted.summary(evaluator.clip, photos) for kind, painted in scores.unseen.items()},
        "styles": styles,
    }


def confusion(scores: Scores) -> dict[str, list[Any]]:
    """The judge's answers by prompted style. Of many styles, those with the fewest hits are shown."""
    weakest = sorted(scores.answers, key=lambda style: scores.answers[style][style] / scores.answers[style].total())
    styles = sorted(weakest[:MAX_CONFUSED])
    rows = [[scores.answers[style][answer] for answer in (*styles, PHOTO)] for style in styles]
    rows = [[*row, scores.answers[style].total() - sum(row)] for style, row in zip(styles, rows, strict=True)]
    labels = [*styles, PHOTO, "(another style)"]
    return {"labels": labels, "matrix": [*rows, *[[0] * len(labels)] * 2]}


def _paper_scores(
    picture: Features, photo: Features, text: np.ndarray | None, painting: Features | None, spread: Tensor
) -> dict[str, float]:
    scores = {}
    if picture.embedding is not None and photo.embedding is not None and text is not None:
        content, style = float(picture.embedding @ photo.embedding), float(picture.embedding @ text)
        scores = {"clip_content": content, "clip_style": style, "clip_f1": harmonic_mean(content, style)}
        if painting and painting.embedding is not None:
            scores["clip_style_image"] = float(picture.embedding @ painting.embedding)
    scores["feature_content"] = float(losses.content(picture.maps, photo.maps, list(photo.maps)))
    if painting:
        scores["feature_style"] = float(losses.style(picture.statistics, painting.statistics, spread))
    return scores


def _means(rows: Rows) -> tuple[dict[str, float], dict[str, list[float]]]:
    by_metric = defaultdict(list)
    for photo, values in rows:
        for name, value in values.items():
            by_metric[name].append((photo, value))
    means = {name: round(float(np.mean([value for _, value in pairs])), 4) for name, pairs in by_metric.items()}
    return means, {name: interval(pairs) for name, pairs in by_metric.items()}


def interval(pairs: Sequence[tuple[int, float]]) -> list[float]:
    """95%, from (photo, value) pairs. Photos are resampled, not pictures: one photo's pictures are not independent."""
    by_photo = defaultdict(list)
    for photo, value in pairs:
        by_photo[photo].append(value)
    _, bounds = bootstrap([by_photo[photo] for photo in sorted(by_photo)], [0.025, 0.975], RESAMPLES)
    return np.round(bounds, 4).tolist()
