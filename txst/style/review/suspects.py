"""Which pictures a curator should look at first.

Each sign gives a picture a score that is 1 at the sign's threshold, and a picture's suspicion is its highest.
The thresholds were set on 2,700 paintings by 47 artists; benchmarks/review.py measures the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.special import logsumexp

SUBJECTS = ("people", "a portrait", "an animal", "a street", "a room", "food", "a landscape", "an object", "a sport")
PHOTOGRAPHS = ("a photo of {}", "a snapshot of {}", "a black and white photograph of {}")
ARTWORKS = (
    "a painting of {}",
    "a drawing of {}",
    "a pop art print of {}",
    "a fresco of {}",
    "an abstract artwork of {}",
)
FRAMES = ("a framed painting", "a painting in a gilded frame", "a framed picture hanging on a wall")
CLIP_SCALE = 100  # its learnt temperature

MIN_STYLE_SIZE = 4  # pictures; a smaller style has no usual look to compare with
MIN_SHRINKAGE = 0.3
CLOSER_BY = 0.08  # another style is this much nearer than its own, as a share of the usual squared distance
OUTLIER_DEVIATIONS = 3.5
# A work by an artist whom the collection lacks is near no style, and often no outlier. But seen from the mean of all
# styles, it does not lie in the direction of its label. Its affinity is the cosine between the two directions.
MIN_AFFINITY, AFFINITY_SPREAD = 0.05, 0.2
FRAME_STEP = 12.0  # in grey levels
FRAME_SIDE = 96


@dataclass(frozen=True)
class Sign:
    name: str
    scores: np.ndarray  # for each picture
    reason: Callable[[int], str]  # given the picture's index


def style_signs(features: np.ndarray, styles: Sequence[str], included: np.ndarray) -> list[Sign]:
    """Linear discriminant analysis, with each picture left out of its own style's mean.

    Only the `included` pictures shape the styles, so that duplicates do not vouch for each other.
    """
    names, labels = np.unique(styles, return_inverse=True)
    counts, pictures = np.bincount(labels[included], minlength=len(names)), np.arange(len(labels))
    known = counts >= MIN_STYLE_SIZE
    if not known.any():
        return []
    means = np.zeros((len(names), features.shape[1]))
    np.add.at(means, labels[included], features[included])
    means /= np.maximum(counts, 1)[:, None]
    whitening = _whitening((features - means[labels])[included & known[labels]])
    points, centres = (features @ whitening).astype(np.float32), (means @ whitening).astype(np.float32)
    own_distance = ((points - centres[labels]) ** 2).sum(1)
    own_distance *= np.where(included, counts[labels] / np.maximum(counts[labels] - 1, 1), 1) ** 2
    distances = (centres**2).sum(1) - 2 * points @ centres.T  # squared, less each picture's squared norm
    distances[:, ~known] = distances[pictures, labels] = np.inf
    nearest, usual_distance = distances.argmin(1), np.median(own_distance[known[labels]]) + 1e-9
    gain = (own_distance - distances[pictures, nearest] - (points**2).sum(1)) / usual_distance

    spread = np.log(own_distance + 1e-9)
    for label in np.flatnonzero(known):
        spread[labels == label] -= np.median(spread[labels == label])
    deviation = 1.4826 * np.median(np.abs(spread[known[labels]])) + 1e-3  # the MAD, scaled as a standard deviation
    outlier_scores = spread / deviation / OUTLIER_DEVIATIONS
    if known.sum() > 1:
        centre = means[known].mean(0)
        others = counts[labels, None] * (means[labels] - centre) - included[:, None] * (features - centre)
        affinity = _cosines(features - centre, others)
        outlier_scores = np.maximum(outlier_scores, 1 + (MIN_AFFINITY - affinity) / AFFINITY_SPREAD)
    scores = (np.where(known[labels], value, 0) for value in (gain / CLOSER_BY, outlier_scores))
    return [
        Sign("other style", next(scores), lambda index: f"more like {names[nearest[index]]}"),
        Sign("outlier", next(scores), lambda index: f"unlike the rest of {styles[index]}"),
    ]


def medium_odds(features: np.ndarray, embed_texts: Callable[[Sequence[str]], np.ndarray]) -> np.ndarray:
    """CLIP's log odds [2, N] that each picture is a photograph and not an artwork, and that it shows a frame."""
    wordings = [
        [wording.format(subject) for wording in kind for subject in SUBJECTS] for kind in (PHOTOGRAPHS, ARTWORKS)
    ]
    photo, artwork, frame = (
        logsumexp(CLIP_SCALE * features @ embed_texts(texts).T, axis=1) for texts in (*wordings, FRAMES)
    )
    return np.stack([photo - artwork, frame - np.logaddexp(photo, artwork)])


def medium_signs(kind: str, odds: np.ndarray, frame_steps: np.ndarray) -> list[Sign]:
    """Textures are photographs as often as not, and their lines pass for frames."""
    photo, frame = odds
    if kind == "photos":
        return [Sign("artwork", -photo / 3, lambda _: "looks like an artwork")]
    if kind != "artists":
        return []
    framed = np.maximum(frame_steps / FRAME_STEP, frame)
    return [
        Sign("photograph", 2 + 2 * photo, lambda _: "looks like a photograph"),
        Sign("frame", np.minimum(framed, 0.9 + framed / 10), lambda _: "seems to have a frame or a border"),
    ]


def frame_step(picture: Image.Image) -> float:
    """The contrast of the weakest of four straight edges, one near each side. A frame or a mount has all four."""
    pixels = np.asarray(picture.resize((FRAME_SIDE, FRAME_SIDE), Image.Resampling.BOX), np.float32)
    steps = []
    for turns in range(4):
        band = np.rot90(pixels, turns)[2 : FRAME_SIDE // 3, FRAME_SIDE // 4 : -FRAME_SIDE // 4]
        across = np.abs(band[2:] - band[:-2]).mean(2)
        steps.append((np.quantile(across, 0.15, axis=1) - np.median(across) / 2).max())
    return float(min(steps))


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(1) / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-12)


def _whitening(residuals: np.ndarray) -> np.ndarray:
    """By the covariance within styles, shrunk the more the fewer pictures there are."""
    count, width = residuals.shape
    covariance, shrinkage = residuals.T @ residuals / count, max(MIN_SHRINKAGE, 1 - count / (4 * width))
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean() + 1e-12)
