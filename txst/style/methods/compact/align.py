"""Align: fit a space in which each style's name lies near crops of its paintings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.curation.shards import Sample, map_images
from txst.style.images import crop_grid
from txst.style.model.clip import PHOTO, ClipSpace, FittedClip, text_features
from txst.style.model.encoder import Encoder, spread_of, statistics
from txst.style.model.pixels import to_tensor
from txst.support.progress import Progress
from txst.trainer.curves import LossCurves
from txst.trainer.hardware import Hardware
from txst.trainer.loop import Batch, train

BATCH = 256
FEATURE_NOISE = 0.5  # keeps a projection with more inputs than paintings from overfitting


class Alignment(nn.Module):
    """CLIP's image-to-text loss, on cached features."""

    texts: Tensor
    inherited: Tensor

    def __init__(self, space: FittedClip, texts: Tensor, inherited: Tensor, temperature: float) -> None:
        super().__init__()
        self.space, self.temperature = space, temperature
        self.text_projection = nn.Linear(texts.shape[-1], space.dimensions, bias=False)
        self.register_buffer("texts", F.normalize(texts - texts.mean((0, 1)), dim=-1))
        self.register_buffer("inherited", inherited)  # a parent's embeddings, and rows of zeros for the new styles

    def text_embeddings(self) -> Tensor:
        fitted = F.normalize(self.text_projection(self.texts.mean(1)), dim=-1)
        return torch.where(self.inherited.any(1, keepdim=True), self.inherited, fitted)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        similarity = self.space.project(batch["features"]) @ self.text_embeddings().T
        return {"contrastive": F.cross_entropy(similarity / self.temperature, batch["labels"])}


def align(
    dataset: Dataset, encoder: Encoder, params: Params, parent: ClipSpace | None, cache: Path | None, progress: Progress
) -> tuple[ClipSpace, LossCurves]:
    """Styles that `parent` knows keep their embeddings."""
    torch.manual_seed(params.seed)
    space = FittedClip(params.clip, list(dataset.styles), encoder)
    classes = [split.train[: params.align.max_per_style] for split in (*dataset.styles.values(), dataset.photos)]
    features = _crop_statistics([sample for samples in classes for sample in samples], encoder, params, progress)
    inherited = torch.zeros(len(classes), space.dimensions)
    if isinstance(parent, FittedClip):
        space.load_state_dict({**parent.state_dict(), "style_embeddings": space.style_embeddings})
        known = dict(zip((style.key for style in parent.styles), parent.style_embeddings, strict=True))
        unknown = torch.zeros(space.dimensions)
        inherited = torch.stack([*(known.get(style.key, unknown) for style in space.styles), parent.photo_embedding])
    else:
        space.centre.copy_(features.mean((0, 1)))
        space.spread.copy_(spread_of(features.flatten(0, 1)))
    features.sub_(space.centre).div_(space.spread)
    counts = np.array([len(samples) for samples in classes])
    starts = counts.cumsum() - counts

    def batch_at(step: int) -> Batch:
        rng = np.random.default_rng([params.seed, step])
        labels = rng.integers(len(classes), size=BATCH)
        crops = features.numpy()[starts[labels] + rng.integers(counts[labels])]
        # From one crop, as stage 2 sees a painting, to the mean of all, as a prompt does.
        mix = np.exp(rng.standard_normal(crops.shape[:2]) * rng.uniform(0, 4, (BATCH, 1))).astype(np.float32)
        mixed = np.einsum("bcf,bc->bf", crops, mix / mix.sum(1, keepdims=True))
        mixed += FEATURE_NOISE * rng.standard_normal(mixed.shape, dtype=np.float32)
        return {"features": torch.from_numpy(mixed), "labels": torch.from_numpy(labels)}

    texts = text_features(params.clip.name, (*space.styles, PHOTO))
    objective = Alignment(space, texts, inherited, params.align.temperature)
    optimizer = torch.optim.AdamW(objective.parameters(), params.align.learning_rate, weight_decay=0.1)
    # Two linear layers: not worth a GPU, bf16 or compiling.
    curves = train(objective, optimizer, batch_at, params.align.steps, Hardware(torch.device("cpu"), False, False))
    embeddings = objective.text_embeddings().detach()
    space.style_embeddings.copy_(embeddings[:-1])
    space.photo_embedding.copy_(embeddings[-1])
    return space, curves


@torch.no_grad()
def _crop_statistics(samples: Sequence[Sample], encoder: Encoder, params: Params, progress: Progress) -> Tensor:
    """The encoder's statistics of a grid of crops of each sample, [samples, crops, statistics]."""
    hardware = Hardware.choose(params.runtime)
    hardware.place(encoder)

    def of_crops(image: Image.Image) -> Tensor:
        with hardware.autocast():
            crops = to_tensor(crop_grid(image, params.crops.painting_side, params.crops.size))
            return statistics(encoder(crops.to(hardware.device))).cpu()

    return torch.stack(map_images(samples, of_crops, progress))
