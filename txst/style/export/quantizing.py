"""Rounding to 8 bits: the tile's convolutions, for int8 kernels, and the towers' weights, for a small export."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from txst.style.inference.graphs import Tile
from txst.style.model.towers import Towers

WEIGHT_LEVELS = 63  # 7 bits: without VNNI, the processor adds pairs of products in 16 bits, where 8 would overflow
CLIPPED_SHARE = 1e-5  # of a layer's inputs, at each end


class Int8Conv(nn.Module):
    def __init__(self, conv: nn.Conv2d, low: float, high: float) -> None:
        super().__init__()
        self.conv, self.step = conv, max(high - low, 1e-6) / 255
        self.out_channels = conv.out_channels
        self.zero = round(-low / self.step)
        self.weight_steps = conv.weight.detach().abs().amax((1, 2, 3)).clamp_min(1e-8) / WEIGHT_LEVELS
        self.weight_zeros = torch.zeros(conv.out_channels, dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        x = torch.fake_quantize_per_tensor_affine(x, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(conv.weight, self.weight_steps, self.weight_zeros, 0, -128, 127)
        return F.conv2d(x, weight, conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def in_int8(tile: Tile, examples: Sequence[tuple[Tensor, ...]]) -> tuple[Tile, float]:
    """A rounded copy, and the mean difference of its pictures in levels of 255."""
    ranges: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def record_range(name: str, x: Tensor) -> None:
        low, high = np.quantile(x.numpy().ravel("K")[::7], (CLIPPED_SHARE, 1 - CLIPPED_SHARE))
        ranges[name].append((float(low), float(high)))

    convolutions = {name: layer for name, layer in tile.named_modules() if isinstance(layer, nn.Conv2d)}
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs, name=name: record_range(name, inputs[0]))
        for name, layer in convolutions.items()
    ]
    exact = [tile(*example)[0] for example in examples]
    for hook in hooks:
        hook.remove()
    rounded = copy.deepcopy(tile)
    for name, seen in ranges.items():
        lows, highs = zip(*seen, strict=True)
        rounded.set_submodule(name, Int8Conv(convolutions[name], min(0, *lows), max(0, *highs)))
    errors = [(rounded(*examples[n])[0].float() - exact[n]).abs().mean() for n in range(0, len(examples), 4)]
    return rounded, round(float(torch.stack(errors).mean()), 2)


class Int8Weights(nn.Module):
    """A parametrization that stores a matrix as int8 levels, with one step for each output channel."""

    def forward(self, levels: Tensor, steps: Tensor) -> Tensor:
        return levels.float() * steps

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        steps = weight.abs().amax(1, keepdim=True).clamp_min(1e-8) / 127
        return (weight / steps).round().to(torch.int8), steps


def with_int8_weights(towers: Towers) -> Towers:
    """A copy of a quarter the size. Its arithmetic stays in fp32."""
    rounded = Towers(copy.deepcopy(towers.clip), towers.tokenizer)
    for layer in list(rounded.modules()):
        for name, weight in list(layer.named_parameters(recurse=False)):
            # The patch convolution stays in fp32: rounding it alone takes a grey picture's cosine down to 0.98.
            if name.endswith("weight") and weight.dim() == 2:
                parametrize.register_parametrization(layer, name, Int8Weights(), unsafe=True)
    return rounded
