"""The paper's metrics for each picture, and their means with bootstrap intervals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from txst.data.dataset import Dataset
from txst.evaluation.exam import Exam
from txst.evaluation.gate import sampling_plan
from txst.evaluation.judge import WEAK_BELOW
from txst.images import crop_grid
from txst.inference.plain import PlainEngine
from txst.inference.stylizer import Stylizer
from txst.model import losses
from txst.model.encoder import FeatureMaps, statistics
from txst.model.pixels import to_tensor
from txst.progress import Progress, no_progress

METRICS_FORMAT = 1
RESAMPLES = 1000
REFERENCES = 6  # held-out paintings of each style that pictures are compared with and prompted by

Rows = list[tuple[int, dict[str, float]]]  # (photo, that picture's scores)


@dataclass(frozen=True)
class View:
    """An image as the model's own encoder and CLIP see it."""

    maps: FeatureMaps
    statistics: Tensor
    embedding: Tensor


@dataclass
class Scores:
    model: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))  # by style
    unchanged: dict[str, Rows] = field(default_factory=lambda: defaultdict(list))  # the photo itself, as if painted
    answers: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def score(
    stylizer: Stylizer,
    plain: PlainEngine,
    exam: Exam,
    dataset: Dataset,
    spread: Tensor,
    progress: Progress = no_progress,
) -> Scores:
    """`stylizer` paints, and `plain` lends its encoder. `spread` is the style loss's unit, as training measured it."""
    places, scores = exam.styles_of(stylizer), Scores()
    held_out = {style.name: split.test[:REFERENCES] for style, split in dataset.styles.items()}
    plan = sampling_plan(list(places), len(exam.photos), exam.settings.max_pictures)
    photos = [_view(plain, photo) for photo in exam.photos]
    photo_marks = exam.mark(exam.photos, list(range(len(photos))))
    for done, (style, items) in enumerate(plan.items()):
        progress(done, len(plan))
        text = plain.painter.space.style_embeddings[places[style]]
        paintings = [_view(plain, ImageOps.fit(s.image(), exam.photos[0].size)) for s in held_out[style][: len(items)]]
        pictures = exam.paint(stylizer, places[style], items)
        for turn, (item, picture, mark) in enumerate(zip(items, pictures, exam.mark(pictures, items), strict=True)):
            painting = paintings[turn % len(paintings)] if paintings else None
            scores.answers[style][mark.answer] += 1
            for rows, view, its in (
                (scores.model, _view(plain, picture), mark),
                (scores.unchanged, photos[item], photo_marks[item]),
            ):
                judged = {"deception": float(its.answer == style), "content": its.content}
                rows[style].append((item, judged | _paper_scores(view, photos[item], text, painting, spread)))
        if paintings:
            some = items[::2]
            prompts = (
                plain.painter.space.image_prompt(torch.stack([view.embedding for view in paintings])).cpu().numpy()
            )
            pictures = [stylizer.paint(exam.photos[i], prompts[n % len(prompts)], seed=i) for n, i in enumerate(some)]
            for rows, marks in (
                (scores.model, exam.mark(pictures, some)),
                (scores.unchanged, [photo_marks[i] for i in some]),
            ):
                rows[style] += [
                    (item, {"deception_by_image": float(mark.answer == style), "content_by_image": mark.content})
                    for item, mark in zip(some, marks, strict=True)
                ]
    return scores


def summarise(scores: Scores, exam: Exam, min_judge_recall: float) -> dict[str, Any]:
    """reports/metrics.json. Intervals and styles are lists, which keeps `dvc metrics show` to the headline figures."""
    card, judged = exam.judge.card, exam.judge.card.judged(min_judge_recall)
    means, intervals = _means([row for rows in scores.model.values() for row in rows])
    styles: list[dict[str, Any]] = []
    for style, rows in scores.model.items():
        own, own_intervals = _means(rows)
        about = {"style": style, "pictures": scores.answers[style].total(), "judge_recall": card.recall(style)}
        unchanged = _means(scores.unchanged[style])[0]
        styles.append(
            {**about, "judged": style in judged, **own, "intervals": own_intervals, "unchanged_photo": unchanged}
        )
    return {
        "format": str(METRICS_FORMAT),
        **means,
        "weakest_deception": min(style["deception"] for style in styles),
        "intervals": intervals,
        "unchanged_photo": _means([row for rows in scores.unchanged.values() for row in rows])[0],
        "judge": {"backbone": card.backbone, "accuracy": round(card.accuracy, 4), "weak": card.accuracy < WEAK_BELOW},
        "styles": styles,
    }


@torch.no_grad()
def _view(plain: PlainEngine, image: Image.Image) -> View:
    encoder, crops, device = plain.painter.encoder, plain.painter.crops, plain.hardware.device
    with plain.hardware.autocast():
        maps = encoder(to_tensor([image]).to(device))
        embedding = plain.prompt.embed(torch.from_numpy(crop_grid(image, crops.painting_side, crops.size)).to(device))
    return View({name: maps[name] for name in encoder.settings.content_layers}, statistics(maps), embedding[0])


def _paper_scores(picture: View, photo: View, text: Tensor, painting: View | None, spread: Tensor) -> dict[str, float]:
    content, style = float(picture.embedding @ photo.embedding), float(picture.embedding @ text)
    scores = {
        "clip_content": content,
        "clip_style": style,
        "clip_f1": harmonic_mean(content, style),
        "feature_content": float(losses.content(picture.maps, photo.maps, list(photo.maps))),
    }
    if painting:
        scores["clip_style_image"] = float(picture.embedding @ painting.embedding)
        scores["feature_style"] = float(losses.style(picture.statistics, painting.statistics, spread))
    return scores


def harmonic_mean(first: float, second: float) -> float:
    """Of two cosines; 0 if either is not positive."""
    return 2 * first * second / (first + second) if min(first, second) > 0 else 0.0


def _means(rows: Rows) -> tuple[dict[str, float], dict[str, list[float]]]:
    by_metric = defaultdict(list)
    for photo, values in rows:
        for name, value in values.items():
            by_metric[name].append((photo, value))
    means = {name: round(float(np.mean([value for _, value in pairs])), 4) for name, pairs in by_metric.items()}
    return means, {name: interval(pairs) for name, pairs in by_metric.items()}


def interval(pairs: Sequence[tuple[int, float]]) -> list[float]:
    """95%, from (photo, value) pairs. Photos are resampled, not pictures: one photo's pictures are not independent."""
    photos, values = zip(*pairs, strict=True)
    groups = np.unique(photos, return_inverse=True)[1]
    sums, counts = np.bincount(groups, values), np.bincount(groups)
    draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    return np.quantile(sums[draws].sum(1) / counts[draws].sum(1), [0.025, 0.975]).round(4).tolist()
