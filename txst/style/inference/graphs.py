"""The graphs of an export, as torch modules. The plain engine runs these same modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.inference.engine import LONGEST_CANVAS, MARGIN
from txst.style.inference.enlarging import GAIN, NOTCH, TRIAL_SCALE
from txst.style.inference.rewrites import BlockLevel, from_blocks
from txst.style.model.cells import filtered
from txst.style.model.encoder import FeatureMaps, moments, statistics
from txst.style.model.finish import finish
from txst.style.model.painter import Painter
from txst.style.model.pixels import colour_moments
from txst.style.model.towers import Towers


def as_floats(pixels: Tensor) -> Tensor:
    return pixels.float().permute(0, 3, 1, 2) * (1 / 255)


def stacked_moments(maps: FeatureMaps, layers: Sequence[str]) -> Tensor:
    """The means and the deviations of one picture's channels, [2, C], by which style attention normalises."""
    return torch.cat([torch.cat(moments(maps[name])) for name in layers], dim=1)


class Graph(nn.Module):
    towers: Towers

    def __init__(self, painter: Painter, towers: Towers | None = None) -> None:
        super().__init__()
        self.painter = painter
        self.register_module("towers", towers)  # only an open model's prompt graphs have them
        self.eval()


class Whole(Graph):
    def forward(self, photo: Tensor, embedding: Tensor, noise: Tensor) -> Tensor:
        """photo: [B, 3, H, W] in 0..1, of any size; embedding: [B, D]; noise: [B, 1, H, W]."""
        height, width = photo.shape[2:]
        rows, columns = self._mirrored(height), self._mirrored(width)
        photo, noise = (layer.index_select(2, rows).index_select(3, columns) for layer in (photo, noise))
        return self.painter(photo, embedding, noise)[:, :, MARGIN : MARGIN + height, MARGIN : MARGIN + width]

    def _mirrored(self, side: int) -> Tensor:
        stride = self.painter.network.stride
        length = (side + 2 * MARGIN + stride - 1) // stride * stride
        places = (torch.arange(length) + (2 * MARGIN * side - MARGIN)) % (2 * side)
        return torch.minimum(places, 2 * side - 1 - places)


class WholeOnCanvas(Whole):
    """For a network with strokes. It shrinks the photo as `Stylizer` does by default, and finishes the picture."""

    def forward(self, photo: Tensor, embedding: Tensor, noise: Tensor) -> Tensor:
        sides = torch.stack([torch.as_tensor(side) for side in photo.shape[2:]]).float()
        brush = torch.maximum(sides.min() / self.painter.crops.photo_side, (sides.max() / LONGEST_CANVAS).clamp_max(1))
        size: Any = (sides / brush).round().clamp_min(1).long()  # tensors, so that the graph takes any size
        height, width = size.unbind()
        # ONNX's exporter has no antialiased resizing, so each pixel of the canvas is the mean of 16 samples.
        small = F.avg_pool2d(F.interpolate(photo, (4 * height, 4 * width), mode="bilinear"), 4)
        canvas = super().forward(small, embedding, F.interpolate(noise, (height, width)))
        rows, columns = (
            (torch.arange(photo.shape[2 + axis]) + 0.5) * (side / sides[axis])
            for axis, side in enumerate((height, width))
        )
        canvas, noise = 255 * canvas, F.interpolate(noise, (2 * height, 2 * width))
        canvas = torch.where(brush > TRIAL_SCALE, _corrected(canvas, noise, brush[None]), canvas)
        return finish(canvas, noise, rows, columns, brush[None]) / 255


def _corrected(canvas: Tensor, noise: Tensor, scale: Tensor) -> Tensor:
    """What `enlarging.enlarged` does to a canvas before the fine pass."""

    def smoothed(images: Tensor, taps: np.ndarray) -> Tensor:
        return filtered(filtered(images, taps.tolist(), 2), taps.tolist(), 3)

    wanted, places = smoothed(canvas, NOTCH), np.arange(-2.75, 3, 0.5)
    rows, columns = ((torch.arange(2 * side) + 0.5) / 2 for side in canvas.shape[2:])
    lanczos = np.sinc(places) * np.sinc(places / 3)
    seen = smoothed(finish(wanted, noise, rows, columns, scale), lanczos / lanczos.sum())[:, :, 1::2, 1::2]
    return (wanted + GAIN * smoothed(wanted - seen, NOTCH)).clamp(0, 255)


class Finish(nn.Module):
    def forward(self, canvas: Tensor, noise: Tensor, rows: Tensor, columns: Tensor, scale: Tensor) -> Tensor:
        """uint8 [1, 3, h, w] -> uint8 [1, H, W, 3]; see `finish`."""
        finished = finish(canvas.float(), noise, rows, columns, scale)
        return (finished + 0.5).to(torch.uint8).permute(0, 2, 3, 1)


class Tile(Graph):
    def forward(
        self,
        pixels: Tensor,
        embedding: Tensor,
        noise: Tensor,
        of_photo: Tensor,
        share: Tensor,
        origin: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """pixels: uint8 [1, H, W, 3]; noise: [1, 1, H, W]. Returns the painted pixels and the tile's moments [2, C].

        If `share` is 1 and not 0, the whole photo's moments `of_photo` replace the tile's.
        """
        painter, photo, layers = self.painter, as_floats(pixels), self.painter.network.layers
        maps = painter.encoder(photo, layers)
        of_tile = stacked_moments(maps, layers)
        parts = (of_tile + share * (of_photo - of_tile)).split(
            [painter.encoder.channels[name] for name in layers], dim=1
        )
        used = {name: (part[:1], part[1:]) for name, part in zip(layers, parts, strict=True)}
        painted = painter.network(photo, maps, painter.code(embedding), noise, used, origin)
        levels = (painted * 255 + 0.5).permute(0, 2, 3, 1).to(torch.uint8)
        return from_blocks(levels) if isinstance(painter.network.levels[-1], BlockLevel) else levels, of_tile

    def no_moments(self) -> Tensor:
        return torch.zeros(2, sum(self.painter.encoder.channels[name] for name in self.painter.network.layers))


class Prompt(Graph):
    def forward(self, crops: Tensor) -> Tensor:
        """A painting's crops, uint8 [N, S, S, 3] -> its prompt [1, D]."""
        return self.painter.space.image_prompt(self.embed(crops))

    def embed(self, crops: Tensor) -> Tensor:
        images, space = as_floats(crops), self.painter.space
        features = space.image_features(images, statistics(self.painter.encoder(images)))
        return space.project(features.mean(0, keepdim=True))


class TextPrompt(Graph):
    def forward(self, tokens: Tensor) -> Tensor:
        """One text in each of its wordings, padded tokens [W, L] -> its prompt [1, D]."""
        return self.painter.open_space.text_prompt(F.normalize(self.towers.text(tokens).mean(0, keepdim=True), dim=-1))


class PaintingPrompt(Graph):
    def forward(self, pixels: Tensor) -> Tensor:
        """A painting as `whole_picture` gives it, uint8 [1, S, S, 3] -> its prompt [1, D]."""
        view = as_floats(pixels)
        features = self.towers.image(view), statistics(self.painter.encoder(view)), colour_moments(view)
        return self.painter.open_space.painting_prompt(*features)
