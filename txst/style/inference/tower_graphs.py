"""From a text or a painting to an open model's prompt, in torch. An export holds these same graphs."""

import threading
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.images import whole_picture
from txst.style.inference.graphs import as_floats
from txst.style.model.encoder import statistics
from txst.style.model.painter import Painter
from txst.style.model.pixels import colour_moments
from txst.style.model.towers import Towers
from txst.style.prompts.tokenizing import ClipTokenizer


class TowerGraph(nn.Module):
    def __init__(self, painter: Painter, towers: Towers) -> None:
        super().__init__()
        self.painter, self.towers = painter, towers
        self.eval()


class TextPrompt(TowerGraph):
    def forward(self, tokens: Tensor) -> Tensor:
        """One text in each of its wordings, padded tokens [W, L] -> its prompt [1, D]."""
        return self.painter.space.text_prompt(F.normalize(self.towers.text(tokens).mean(0, keepdim=True), dim=-1))


class PaintingPrompt(TowerGraph):
    def forward(self, pixels: Tensor) -> Tensor:
        """A painting as `whole_picture` gives it, uint8 [1, S, S, 3] -> its prompt [1, D]."""
        view = as_floats(pixels)
        features = self.towers.image(view), statistics(self.painter.encoder(view)), colour_moments(view)
        return self.painter.space.painting_prompt(*features)


class TorchTowers:
    """For a model with no export. Its space loads CLIP from the model hub when a prompt first needs it."""

    def __init__(self, painter: Painter) -> None:
        self._painter, self._lock = painter, threading.Lock()

    @cached_property
    def tokenizer(self) -> ClipTokenizer:
        bpe = self._towers.tokenizer
        return ClipTokenizer.build(bpe.encoder, sorted(bpe.bpe_ranks, key=bpe.bpe_ranks.get), bpe.context_length)

    def text_prompt(self, tokens: np.ndarray) -> np.ndarray:
        return self._run(TextPrompt, tokens)

    def painting_prompt(self, painting: Image.Image) -> np.ndarray:
        return self._run(PaintingPrompt, whole_picture(painting, self._towers.side)[None])

    @cached_property
    def _towers(self) -> Towers:
        with self._lock:
            return self._painter.space.towers()

    @torch.no_grad()
    def _run(self, graph: type[TowerGraph], inputs: np.ndarray) -> np.ndarray:
        towers = self._towers.to(self._painter.space.style_embeddings.device)  # a model on another device shares them
        return graph(self._painter, towers)(torch.tensor(inputs, device=towers.mean.device))[0].cpu().numpy()
