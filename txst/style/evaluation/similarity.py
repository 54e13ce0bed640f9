"""A pretrained open_clip model that compares whole pictures with texts: CLIP for its scores, SigLIP as a judge."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from txst.style.config import OpenClipModel
from txst.trainer.hardware import Hardware
from txst.trainer.pretrained import loading, pin_open_clip

BATCH = 8


class ImageTextModel:
    def __init__(self, setting: str, model: OpenClipModel, hardware: Hardware) -> None:
        """`setting` is the name that an error gives for where `model` came from."""
        import open_clip

        architecture, pretrained = model
        self.name, self.hardware = f"{architecture} {pretrained}", hardware
        # The first SigLIP repositories have no config.json from which transformers could tell the tokenizer's kind.
        is_siglip = "SigLIP" in architecture.split("-")
        with loading(setting, self.name):
            revision = pin_open_clip(architecture, pretrained)
            kind = {"tokenizer_type": "t5", "revision": revision} if is_siglip else {}
            self.model, _, self.preprocess = open_clip.create_model_and_transforms(architecture, pretrained)
            self.tokenize = open_clip.get_tokenizer(architecture, **kind)
        self.model.eval().to(hardware.device)

    def images(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Unit embeddings [N, E], after the model's own resizing."""
        batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
        pixels = (torch.stack([self.preprocess(image) for image in batch]) for batch in batches)
        return np.concatenate([self._embed(self.model.encode_image, batch) for batch in pixels])

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit embeddings [N, E] of the texts as they are typed."""
        batches = self.tokenize(list(texts)).split(BATCH)
        return np.concatenate([self._embed(self.model.encode_text, batch) for batch in batches])

    @torch.no_grad()
    def _embed(self, tower: Any, batch: torch.Tensor) -> np.ndarray:
        with self.hardware.autocast():
            return F.normalize(tower(batch.to(self.hardware.device)).float(), dim=1).cpu().numpy()


def harmonic_mean(first: float, second: float) -> float:
    """Of two cosines; 0 if either is not positive."""
    return 2 * first * second / (first + second) if min(first, second) > 0 else 0.0
