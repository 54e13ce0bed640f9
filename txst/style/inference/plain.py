"""The model as it was trained, in torch: for a GPU, for the `paper` profile, and as the tuned engine's reference."""

import numpy as np
import torch
from torch import Tensor

from txst.errors import UserError
from txst.ops.workspace.config import Runtime
from txst.style.inference.engine import CANVAS_EXPORT_FORMAT, EXPORT_FORMAT, OPEN_EXPORT_FORMAT, ModelInfo, PromptTowers
from txst.style.inference.graphs import Finish, Prompt, Tile
from txst.style.inference.tower_graphs import TorchTowers
from txst.style.model.clip import PretrainedClip, prompts_for
from txst.style.model.encoder import moments
from txst.style.model.painter import Painter
from txst.style.model.pixels import to_tensor
from txst.style.names import Style
from txst.trainer.hardware import AUTOMATIC, Hardware


def model_info(painter: Painter) -> ModelInfo:
    if not all(weights.isfinite().all() for weights in painter.state_dict().values()):
        raise UserError("The model's weights are damaged: some are not finite.")
    space = painter.space
    embeddings = dict(zip((style.name for style in space.styles), space.style_embeddings.tolist(), strict=True))
    is_open = space.takes_free_text and space.reads_whole_painting
    canvas = painter.crops.photo_side if painter.network.settings.strokes else None
    return ModelInfo(
        format=CANVAS_EXPORT_FORMAT if canvas else OPEN_EXPORT_FORMAT if is_open else EXPORT_FORMAT,
        stride=painter.network.stride,
        crops=painter.crops,
        styles=space.styles,
        embeddings=embeddings,
        takes_free_text=is_open or isinstance(space, PretrainedClip),
        open=is_open,
        wordings=space.wordings if is_open else (),
        canvas=canvas,
    )


class PlainEngine:
    def __init__(self, painter: Painter, runtime: Runtime = AUTOMATIC, towers: PromptTowers | None = None) -> None:
        self.painter, self.hardware, self.info = painter, Hardware.choose(runtime), model_info(painter)
        self.hardware.place(painter)
        self.tile, self.prompt = Tile(painter), Prompt(painter)
        self.towers = (towers or TorchTowers(painter)) if self.info.open else None

    @torch.no_grad()
    def paint(
        self,
        pixels: np.ndarray,
        embedding: np.ndarray,
        noise: np.ndarray,
        moments: np.ndarray | None,
        origin: tuple[int, int] = (0, 0),
    ) -> np.ndarray:
        given = self.tile.no_moments().numpy() if moments is None else moments
        inputs = (pixels[None], embedding[None], noise[None, None], given, np.array([moments is not None], np.float32))
        with self.hardware.autocast():
            return self.tile(*map(self._tensor, (*inputs, np.array(origin))))[0][0].cpu().numpy()

    def finish(
        self, canvas: np.ndarray, noise: np.ndarray, rows: np.ndarray, columns: np.ndarray, scale: float
    ) -> np.ndarray:
        inputs = canvas[None], noise[None, None], rows, columns, np.array([scale], np.float32)
        return Finish()(*map(self._tensor, inputs))[0].cpu().numpy()

    @torch.no_grad()
    def moments(self, pixels: np.ndarray) -> np.ndarray:
        layers = self.painter.network.layers
        with self.hardware.autocast():
            maps = self.painter.encoder(to_tensor([pixels]).to(self.hardware.device), layers)
        return torch.cat([torch.cat(moments(maps[name])) for name in layers], dim=1).cpu().numpy()

    @torch.no_grad()
    def image_prompt(self, crops: np.ndarray) -> np.ndarray:
        return self.prompt(self._tensor(crops))[0].cpu().numpy()

    def text_prompt(self, text: str) -> np.ndarray | None:
        if not isinstance(space := self.painter.space, PretrainedClip):
            return None
        return space.embed_text(prompts_for(Style(name=text))).cpu().numpy()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.hardware.device)
