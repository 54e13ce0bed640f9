"""The judge: a linear probe on a frozen backbone that no loss has seen, over the styles and "photo"."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL import Image, ImageOps
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from txst.errors import UserError, report_corruption
from txst.style.config import JudgeSettings
from txst.style.curation.dataset import Dataset
from txst.style.curation.shards import Sample, map_batches
from txst.style.model.encoder import moments
from txst.style.model.pixels import to_tensor
from txst.style.names import Style
from txst.support.progress import Progress, no_progress
from txst.trainer.feature_cache import read_features, write_features
from txst.trainer.hardware import Hardware
from txst.trainer.pretrained import loading, timm_model, transformers_model

PHOTO = "(photo)"  # in brackets, so that no style has this name
SIDE = 224
BATCH = 8
TESTED_PER_STYLE = 30
WEAK_BELOW = 0.6
SAME_BACKBONE = 0.99  # the least cosine of two signatures; another precision or processor stays far above it
_MEAN, _STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)


class JudgeBackbone:
    """`embed` gives features for telling styles apart, and a unit vector for the subject."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.hardware = hardware
        config = Path(name) / "config.json"
        self.is_vgg = "vgg" in (config.read_text() if config.is_file() else name).lower()
        self.model: Any
        if self.is_vgg:
            self.model = timm_model("judge.name", name)
        else:
            from transformers import AutoModel

            with loading("judge.name", name):
                self.model = transformers_model(AutoModel, name).eval()
        self.model.to(hardware.device)

    @torch.no_grad()
    def embed(self, images: Sequence[Image.Image]) -> tuple[np.ndarray, np.ndarray]:
        pixels = (to_tensor([ImageOps.fit(image, (SIDE, SIDE)) for image in images]) - _MEAN) / _STD
        with self.hardware.autocast():
            rows = [self._features(batch.to(self.hardware.device)) for batch in pixels.split(BATCH)]
        features, subjects = (torch.cat(part).float().cpu() for part in zip(*rows, strict=True))
        return features.numpy(), torch.nn.functional.normalize(subjects, dim=1).numpy()

    def embed_grey(self, images: Sequence[Image.Image]) -> np.ndarray:
        """The features in grey and with a flat histogram, where a palette counts for nothing."""
        return self.embed([ImageOps.equalize(image.convert("L")).convert("RGB") for image in images])[0]

    @cached_property
    def signature(self) -> np.ndarray:
        """The features of a fixed picture, which tell these weights from others of the same name."""
        return self.embed([Image.radial_gradient("L").convert("RGB")])[0][0]

    def early_blocks(self, features: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """The part of `embed`'s features that carries colour and brushwork, and little of the subject."""
        width = subjects.shape[1]
        return features[:, width:] if self.is_vgg else features[:, width:-width]

    def _features(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # The last layer encodes the subject, and earlier ones the brushwork.
        if self.is_vgg:
            last, earlier = self.model.forward_intermediates(pixels, indices=[1, 2, 3])
            subject = moments(last)[0]
            return torch.cat([subject, *(m for maps in earlier for m in moments(maps))], dim=1), subject
        output = self.model(pixels, output_hidden_states=True)
        depth, subject = len(output.hidden_states) - 1, output.last_hidden_state[:, 0]
        blocks = (output.hidden_states[depth // 4], output.hidden_states[depth // 2], output.last_hidden_state)
        return torch.cat([subject, *(block[:, 1:].mean(1) for block in blocks)], dim=1), subject


class JudgeCard(BaseModel):
    """build/judge/judge.json: the judge's classes, and how it did on held-out real works."""

    format: Literal[1] = 1
    backbone: str
    styles: list[Style]
    answers: dict[str, dict[str, int]]  # true class -> the judge's answers, counted

    @property
    def classes(self) -> list[str]:
        return [*(style.name for style in self.styles), PHOTO]

    def recall(self, name: str) -> float | None:
        answers = self.answers.get(name)
        return answers.get(name, 0) / sum(answers.values()) if answers else None

    @property
    def accuracy(self) -> float:
        """Every style counts the same, as in the deception rate."""
        recalls = [recall for style in self.styles if (recall := self.recall(style.name)) is not None]
        return float(np.mean(recalls)) if recalls else 0.0

    def judged(self, min_recall: float) -> set[str]:
        return {s.name for s in self.styles if (recall := self.recall(s.name)) is not None and recall >= min_recall}


class Judge:
    def __init__(self, card: JudgeCard, backbone: JudgeBackbone, probe: dict[str, np.ndarray]) -> None:
        self.card, self.backbone, self.probe = card, backbone, probe

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        settings: JudgeSettings,
        hardware: Hardware,
        cache: Path | None,
        progress: Progress = no_progress,
    ) -> Self:
        backbone, splits = JudgeBackbone(settings.name, hardware), [*dataset.styles.values(), dataset.photos]
        parts = [split.train[: settings.max_per_style] for split in splits]
        parts += [split.test[:TESTED_PER_STYLE] for split in splits]
        features, greys = np.split(_features_of(parts, backbone, cache, progress), 2, axis=1)
        labels = np.repeat([*range(len(splits))] * 2, [len(part) for part in parts])
        trained = sum(map(len, parts[: len(splits)]))
        probe = fit_probe(features[:trained], labels[:trained]) | {"signature": backbone.signature}
        probe |= {f"grey_{name}": values for name, values in fit_probe(greys[:trained], labels[:trained]).items()}
        judge = cls(JudgeCard(backbone=settings.name, styles=list(dataset.styles), answers={}), backbone, probe)
        classes = judge.card.classes
        for label, answer in zip(labels[trained:], judge.answer(features[trained:]), strict=True):
            counts = judge.card.answers.setdefault(classes[label], {})
            counts[answer] = counts.get(answer, 0) + 1
        return judge

    @classmethod
    def load(cls, folder: Path, hardware: Hardware) -> Self:
        with report_corruption(folder, "`txst run` makes it again.", SafetensorError):
            card = JudgeCard.model_validate_json((folder / "judge.json").read_bytes())
            probe = load_file(folder / "probe.safetensors")
        backbone = JudgeBackbone(card.backbone, hardware)
        if (fitted := probe.get("signature")) is not None and not _is_same(fitted, backbone.signature):
            raise UserError(
                f"This machine's {card.backbone} has other weights than the judge was fitted on. "
                "Run this command where the model was trained, or put those weights here."
            )
        return cls(card, backbone, probe)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_file(self.probe, folder / "probe.safetensors")
        (folder / "judge.json").write_text(self.card.model_dump_json(indent=1), encoding="utf-8")

    def answer(self, features: np.ndarray) -> list[str]:
        return self._classes(features, self.probe["weight"], self.probe["bias"])

    def answer_in_grey(self, images: Sequence[Image.Image]) -> Sequence[str | None]:
        """By a second probe, fitted on grey works. A judge that release 0.1 or 0.2 stored has none."""
        if "grey_weight" not in self.probe:
            return [None] * len(images)
        return self._classes(self.backbone.embed_grey(images), self.probe["grey_weight"], self.probe["grey_bias"])

    def _classes(self, features: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> list[str]:
        classes = self.card.classes
        return [classes[index] for index in (features @ weight.T + bias).argmax(1)]


def _is_same(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and one @ other >= SAME_BACKBONE * np.linalg.norm(one) * np.linalg.norm(other)


def _features_of(
    parts: Sequence[Sequence[Sample]], backbone: JudgeBackbone, cache: Path | None, progress: Progress
) -> np.ndarray:
    """Every sample's features in colour and in grey, side by side.

    `cache` keeps each batch's features. No batch spans two parts, so a new style changes no other's batches.
    """
    batches = [part[start : start + BATCH] for part in parts for start in range(0, len(part), BATCH)]
    # The cache key includes the backbone's signature, so other weights or another precision miss the cache.
    salt, stored = backbone.signature.tobytes() + b"and in grey", read_features(cache) if cache else {}
    # A sample's key is the hash of its original, and its size stands for how curation stored it.
    keys = [hashlib.sha256(salt + b"%a" % [(s.key, s.size) for s in batch]).hexdigest() for batch in batches]
    new = {key: batch for key, batch in zip(keys, batches, strict=True) if key not in stored}
    rows = map_batches(
        list(new.values()), lambda batch: np.hstack([backbone.embed(batch)[0], backbone.embed_grey(batch)]), progress
    )
    stored |= zip(new, rows, strict=True)
    if cache:
        write_features(cache, {key: stored[key] for key in keys})
    return np.concatenate([stored[key] for key in keys])


def fit_probe(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Logistic regression on standardised features, folded into one linear layer."""
    from sklearn.linear_model import LogisticRegression

    centre, spread = features.mean(0), features.std(0) + 1e-6
    fitted = LogisticRegression(C=0.1, max_iter=300, class_weight="balanced").fit((features - centre) / spread, labels)
    weight, bias = fitted.coef_ / spread, fitted.intercept_ - fitted.coef_ @ (centre / spread)
    if len(weight) == 1:  # with two classes there is one row, for the second against the first
        weight, bias = np.concatenate([-weight, weight]), np.concatenate([-bias, bias])
    return {"weight": np.ascontiguousarray(weight, np.float32), "bias": bias.astype(np.float32)}
