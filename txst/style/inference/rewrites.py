"""The network rewritten for OpenVINO. It computes the same pictures, for one photo at a time.

Products with the style's weights become 1x1 convolutions, which saves changing the memory layout around each.
The last level works at half size on 2x2 blocks of pixels, because int8 kernels are slow on its few channels.
"""

import copy
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.model.attention import KEY_WIDTH, StyleAttention
from txst.style.model.encoder import Moments, moments
from txst.style.model.motifs import Guides
from txst.style.model.network import Decoder, Level, Modulation, activate

LEAST_GRAIN = 1e-5  # a divisor; this much noise cannot be seen
BLOCK = 4  # pixels in a 2x2 block


def rewritten(network: Decoder) -> Decoder:
    """A copy. If its last level could be rewritten, its output is in blocks, which `from_blocks` undoes."""
    network = copy.deepcopy(network)
    last = network.levels[-1]
    assert isinstance(last, Level)
    in_blocks = network.strides[-1] == 1 and bool(last.from_coarser and not last.from_lateral and not last.blocks)
    if in_blocks:
        network.levels[-1], network.to_pixels = BlockLevel(last), _between_blocks(network.to_pixels)
    for name, module in list(network.named_modules()):
        if isinstance(module, Modulation):
            pixels = BLOCK if in_blocks and module is last.modulate else 1
            network.set_submodule(name, ConvModulation(module, pixels))
        elif isinstance(module, StyleAttention):
            network.set_submodule(name, ConvAttention(module))
        elif isinstance(module, Guides):
            network.set_submodule(name, ConvGuides(module, in_blocks=in_blocks))
    return network


def from_blocks(pixels: Tensor) -> Tensor:
    """[1, H / 2, W / 2, 2 * 2 * 3] -> [1, H, W, 3]"""
    height, width = pixels.shape[1:3]
    return pixels.reshape(height, width, 2, 6).transpose(1, 2).reshape(1, 2 * height, 2 * width, 3)


def _pointwise(x: Tensor, weights: Tensor, outputs: int, inputs: int) -> Tensor:
    """The sizes are given as plain numbers, because the exporter must know a kernel's shape."""
    return F.conv2d(x, weights.reshape(outputs, inputs, 1, 1))


def _per_channel(values: Tensor, channels: int) -> Tensor:
    """As [1, C, 1, 1]. OpenVINO takes an operation's layout from its inputs, and a convolution's is channels-last."""
    return F.conv2d(values.reshape(1, channels, 1, 1), torch.eye(channels)[..., None, None])


class ConvModulation(nn.Module):
    def __init__(self, original: Modulation, pixels: int) -> None:
        super().__init__()
        self.from_code, self.pixels = original.from_code, pixels

    def forward(self, x: Tensor, code: Tensor, noise: Tensor) -> Tensor:
        channels, pixels = self.from_code.out_features // 3, self.pixels
        scale, shift, grain = (self.from_code(code).reshape(3, channels, 1) * torch.ones(pixels)).unbind()
        if pixels > 1:
            # The clamp changes no value. It stops OpenVINO from fusing the sum below into this convolution.
            noise = F.conv2d(noise, torch.eye(pixels).repeat(channels, 1)[..., None, None]).clamp(-100, 100)
        # x * scale + shift + grain * noise, as a single chain of operations, which OpenVINO runs in one pass.
        grain = torch.where(grain.abs() < LEAST_GRAIN, LEAST_GRAIN, grain)
        ratio, grain, shift = (_per_channel(part, channels * pixels) for part in ((1 + scale) / grain, grain, shift))
        return activate((x * ratio + noise) * grain + shift)


class ConvAttention(nn.Module):
    def __init__(self, original: StyleAttention) -> None:
        super().__init__()
        self.original = original

    def forward(self, content: Tensor, code: Tensor, of_photo: Moments | None = None) -> Tensor:
        layer, channels = self.original, self.original.channels
        tokens = layer.to_tokens.out_features // channels
        style = layer.to_tokens(code).view(tokens, channels)
        (style_mean, style_std), (mean, std) = moments(style.T[None, :, :, None]), of_photo or moments(content)
        style_bar = (style - style_mean) / style_std
        keys = layer.key(style_bar) / KEY_WIDTH**0.5
        # The content's normalisation and the query are both linear, so they fold into the keys.
        to_scores = keys @ layer.query.weight / std
        offsets = keys @ layer.query.bias - (to_scores * mean).sum(1)
        weights = (_pointwise(content, to_scores, tokens, channels) + _per_channel(offsets, tokens)).softmax(1)
        attended = _pointwise(weights, (layer.value(style_bar) * style_std).T, channels, tokens)
        gain = style_std / std
        return content * _per_channel(gain, channels) + _per_channel(style_mean - gain * mean, channels) + attended


class ConvGuides(Guides):
    def __init__(self, original: Guides, *, in_blocks: bool) -> None:
        vars(self).update(vars(original))
        self.in_blocks = in_blocks

    def mixed(self, pixels: Tensor, weights: Tensor) -> Tensor:
        return _pointwise(pixels, weights[0].T, int(weights.shape[2]), int(weights.shape[1]))

    def enlarged(self, shading: Tensor) -> Tensor:
        if not self.in_blocks:
            return super().enlarged(shading)
        taps = torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25]])  # bilinear; it differs only in the cropped margin
        return F.conv2d(shading, torch.einsum("ya,xb,oi->yxoiab", taps, taps, torch.eye(3)).flatten(0, 2), padding=1)


class BlockLevel(nn.Module):
    """A level that only enlarges and modulates. Channel 4c + 2y + x holds channel c of a block's pixel (y, x)."""

    def __init__(self, original: Level) -> None:
        super().__init__()
        assert original.from_coarser
        self.narrow, self.modulate = original.from_coarser.narrow, original.modulate
        kernel = original.from_coarser.smooth.weight
        folded = kernel.new_zeros(len(kernel), 2, 2, kernel.shape[1], 3, 3)
        for y, x, a, b in product(range(2), range(2), range(3), range(3)):
            folded[:, y, x, :, (y + a + 1) // 2, (x + b + 1) // 2] += kernel[:, :, a, b]
        self.smooth = _conv(folded.flatten(0, 2), None)

    def forward(self, coarser: Tensor, lateral: list[Tensor], code: Tensor, noise: Tensor, guide: None) -> Tensor:
        return self.modulate(self.smooth(self.narrow(coarser)), code, F.pixel_unshuffle(noise, 2))


def _between_blocks(conv: nn.Conv2d) -> nn.Conv2d:
    """A 3x3 convolution on pixels, as one from `BlockLevel`'s blocks to those that `from_blocks` takes."""
    folded = conv.weight.new_zeros(2, 2, conv.out_channels, conv.in_channels, 2, 2, 3, 3)
    for y, x, a, b in product(range(2), range(2), range(3), range(3)):
        (down, row), (across, column) = divmod(y + a + 1, 2), divmod(x + b + 1, 2)
        folded[y, x, :, :, row, column, down, across] = conv.weight[:, :, a, b]
    return _conv(folded.flatten(3, 5).flatten(0, 2), None if conv.bias is None else conv.bias.repeat(BLOCK))


def _conv(weight: Tensor, bias: Tensor | None) -> nn.Conv2d:
    conv = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, bias=False, device="meta")
    conv.weight, conv.bias = nn.Parameter(weight.detach()), None if bias is None else nn.Parameter(bias.detach())
    return conv
