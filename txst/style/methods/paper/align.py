"""Align: a pretrained CLIP embeds each style's name, and the word "photo"."""

from pathlib import Path

import torch

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.model.clip import PHOTO, ClipSpace, PretrainedClip, prompts_for
from txst.style.model.encoder import Encoder
from txst.support.progress import Progress
from txst.trainer.curves import LossCurves


def align(
    dataset: Dataset, encoder: Encoder, params: Params, parent: ClipSpace | None, cache: Path | None, progress: Progress
) -> tuple[ClipSpace, LossCurves]:
    space = PretrainedClip(params.clip, list(dataset.styles), with_weights=True)
    space.style_embeddings.copy_(torch.stack([space.embed_text(prompts_for(style)) for style in space.styles]))
    space.photo_embedding.copy_(space.embed_text(prompts_for(PHOTO)))
    return space, LossCurves()
