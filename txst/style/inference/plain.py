"""The model as it was trained, in torch: for a GPU, for the `paper` profile, and as the tuned engine's reference."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image

from txst.errors import UserError
from txst.ops.workspace.config import Runtime
from txst.style.images import whole_picture
from txst.style.inference.engine import (
    CANVAS_EXPORT_FORMAT,
    EXPORT_FORMAT,
    OPEN_EXPORT_FORMAT,
    Engine,
    ModelInfo,
    PromptTowers,
)
from txst.style.inference.graphs import Finish, Graph, PaintingPrompt, Prompt, TextPrompt, Tile, stacked_moments
from txst.style.model.clip import PretrainedClip, prompts_for
from txst.style.model.open_space import OpenSpace
from txst.style.model.painter import Painter
from txst.style.model.pixels import to_tensor
from txst.style.model.towers import Towers
from txst.style.names import Style
from txst.trainer.hardware import AUTOMATIC, Hardware

if TYPE_CHECKING:
    from txst.style.prompts.tokenizing import ClipTokenizer


def model_info(painter: Painter) -> ModelInfo:
    if not all(weights.isfinite().all() for weights in painter.state_dict().values()):
        raise UserError("The model's weights are damaged: some are not finite.")
    space = painter.space
    embeddings = dict(zip((style.name for style in space.styles), space.style_embeddings.tolist(), strict=True))
    is_open = isinstance(space, OpenSpace)
    canvas = painter.crops.photo_side if painter.network.settings.strokes else None
    return ModelInfo(
        format=CANVAS_EXPORT_FORMAT if canvas else OPEN_EXPORT_FORMAT if is_open else EXPORT_FORMAT,
        stride=painter.network.stride,
        crops=painter.crops,
        styles=space.styles,
        embeddings=embeddings,
        takes_free_text=is_open or isinstance(space, PretrainedClip),
        open=is_open,
        wordings=painter.open_space.wordings if is_open else (),
        canvas=canvas,
    )


class PlainEngine(Engine):
    def __init__(self, painter: Painter, runtime: Runtime = AUTOMATIC, towers: PromptTowers | None = None) -> None:
        self.painter, self.hardware, self.info = painter, Hardware.choose(runtime), model_info(painter)
        self.hardware.place(painter)
        self.tile, self.prompt = Tile(painter), Prompt(painter)
        self.no_moments = self.tile.no_moments().numpy()
        self.towers = (towers or TorchTowers(painter)) if self.info.open else None

    @torch.no_grad()
    def run(self, graph: str, *inputs: np.ndarray) -> np.ndarray:
        device, layers = self.hardware.device, self.painter.network.layers
        if graph == "moments":
            with self.hardware.autocast():
                maps = self.painter.encoder(to_tensor(inputs[0]).to(device), layers)
            return stacked_moments(maps, layers).cpu().numpy()
        tensors = [torch.tensor(array, device=device) for array in inputs]
        if graph == "tile":
            with self.hardware.autocast():
                return self.tile(*tensors)[0].cpu().numpy()
        return (self.prompt if graph == "prompt" else Finish())(*tensors).cpu().numpy()

    def text_prompt(self, text: str) -> np.ndarray | None:
        if not isinstance(space := self.painter.space, PretrainedClip):
            return None
        return space.embed_text(prompts_for(Style(name=text))).cpu().numpy()


class TorchTowers:
    """For a model with no export. Its space loads CLIP from the model hub when a prompt first needs it."""

    def __init__(self, painter: Painter) -> None:
        self._painter, self._lock = painter, threading.Lock()

    @cached_property
    def tokenizer(self) -> "ClipTokenizer":
        from txst.style.prompts.tokenizing import ClipTokenizer  # a served `paper` model lacks its library

        bpe = self._towers.tokenizer
        return ClipTokenizer.build(bpe.encoder, sorted(bpe.bpe_ranks, key=bpe.bpe_ranks.get), bpe.context_length)

    def text_prompt(self, tokens: np.ndarray) -> np.ndarray:
        return self._run(TextPrompt, tokens)

    def painting_prompt(self, painting: Image.Image) -> np.ndarray:
        return self._run(PaintingPrompt, whole_picture(painting, self._towers.side)[None])

    @cached_property
    def _towers(self) -> Towers:
        with self._lock:
            return self._painter.open_space.towers()

    @torch.no_grad()
    def _run(self, graph: type[Graph], inputs: np.ndarray) -> np.ndarray:
        towers = self._towers.to(self._painter.space.style_embeddings.device)  # a model on another device shares them
        return graph(self._painter, towers)(torch.tensor(inputs, device=towers.mean.device))[0].cpu().numpy()
