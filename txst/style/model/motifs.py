"""For `network.motifs`: repeating patterns, such as dots and hatching, and the layer that feeds them to the decoder.

In a short training, a small decoder does not learn to make such shapes from noise. Given them, it need only learn
which a style calls for, and how to colour them.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.model.pixels import luminance

MOTIFS = 15
PERIOD = 128  # at half the photo's size
GUIDED_STRIDES = (4, 2)  # of the decoder's levels that receive the motifs and the photo's edges
EDGES = 2
THRESHOLD, STRONGEST = 1.5, 1.8  # a motif shows once its score passes the first, in deviations over the texts
RESTING = 0.3  # how much of a motif that is not chosen still reaches the decoder, so that it can find a use


class Guides(nn.Module):
    bank: Tensor  # [PERIOD, PERIOD, MOTIFS], stored with the weights that were learnt on it

    def __init__(self, code_width: int, widths: Sequence[int]) -> None:
        """`widths` are the decoder's at GUIDED_STRIDES."""
        super().__init__()
        self.register_buffer("bank", motifs().permute(1, 2, 0).contiguous())
        self.correct = nn.Linear(code_width, MOTIFS, bias=False)
        nn.init.zeros_(self.correct.weight)
        self.mix = nn.ModuleList(nn.Linear(code_width, (MOTIFS + EDGES) * width) for width in widths)
        self.ink = nn.Parameter(torch.full((MOTIFS, 3), -0.06))

    def strengths(self, code: Tensor, scores: Tensor) -> Tensor:
        """Of each motif, [B, MOTIFS]. CLIP's `scores` are a first guess, which training corrects."""
        return (scores + self.correct(code) - THRESHOLD).clamp(0, STRONGEST)

    def features(self, photos: Tensor, stride: int, origin: Tensor, code: Tensor, strengths: Tensor) -> Tensor:
        """What to add to the decoder's level at `stride`, [B, C, H, W]."""
        light = F.avg_pool2d(luminance(photos), stride)
        contrast = light - F.avg_pool2d(light, 5, 1, 2, count_include_pad=False)
        edges = 3 * (15 * contrast).tanh(), 5 * (12 * contrast.abs()).tanh() - 2
        patterns = self._window(photos, stride, origin).expand(photos.shape[0], -1, -1, -1)
        mix = self.mix[GUIDED_STRIDES.index(stride)](code).view(code.shape[0], MOTIFS + EDGES, -1)
        shares = 0.3 * torch.cat([strengths + RESTING, torch.ones_like(strengths[:, :EDGES])], dim=1)
        return self.mixed(torch.cat([patterns, *edges], dim=1), shares[..., None] * mix)

    def shading(self, photos: Tensor, origin: Tensor, strengths: Tensor) -> Tensor:
        """What to add to the picture's logits, so that a chosen motif shows from the first step."""
        colours = 5 * strengths[..., None] * self.ink  # stored small, so that Adam moves it five times as fast
        return self.enlarged(self.mixed(self._window(photos, 2, origin), colours).float())

    def mixed(self, pixels: Tensor, weights: Tensor) -> Tensor:
        """A 1x1 convolution with each sample's own weights: [B or 1, K, H, W] and [B, K, C] -> [B, C, H, W]."""
        mixed = pixels.flatten(2).transpose(1, 2) @ weights
        return mixed.view(weights.shape[0], pixels.shape[2], pixels.shape[3], -1).permute(0, 3, 1, 2)

    def enlarged(self, shading: Tensor) -> Tensor:
        return F.interpolate(shading, None, 2.0, "bilinear")

    def _window(self, photos: Tensor, stride: int, origin: Tensor) -> Tensor:
        """The part of the repeating motifs that lies under `photos`, [1, MOTIFS, H, W]."""
        window = self.bank
        if stride == 4:
            window = (window[::2, ::2] + window[::2, 1::2] + window[1::2, ::2] + window[1::2, 1::2]) / 4
        window, period = window.permute(2, 0, 1), 2 * len(self.bank) // stride
        for axis in (1, 0):  # columns first, because picking rows copies whole runs of memory
            places = torch.arange(photos.shape[2 + axis] // stride, device=origin.device) + origin[axis] // stride
            window = window.index_select(1 + axis, places % period)
        return window[None]


@cache
def motifs() -> Tensor:
    """[MOTIFS, PERIOD, PERIOD], each with mean 0 and deviation 1, and each joining itself at the edges."""
    random = torch.Generator().manual_seed(0)
    y, x = torch.meshgrid(torch.arange(PERIOD), torch.arange(PERIOD), indexing="ij")
    tile, next_tile, tile_tone = _cells(20, 0.5, random)
    pane, next_pane, pane_tone = _cells(7, 1.0, random)
    dot, _, dot_tone = _cells(32, 0.7, random)
    ring, _, ring_tone = _cells(8, 1.0, random)
    dots, wobble = (1.6 - dot).mul(3).sigmoid(), _blurred_noise(6, 6, random)
    patterns = [
        _line(next_tile - tile, 1.0),
        tile_tone,
        _line(next_pane - pane, 1.3),
        pane_tone,
        dots,
        dots * dot_tone,
        _line(ring - 5.5 - 1.3 * ring_tone, 0.8),
        _wave(x + y + wobble, 36),
        _wave(x - y + wobble, 36),
        _wave(y + 6 * wobble, 26),
        _wave(y + (x % 32 - 16).abs(), 16),
        _blurred_noise(0.7, 3, random),
        _blurred_noise(4, 4, random),
        (4 * _wave(x, 7)).tanh(),
        (4 * _wave(x, 6)).tanh() * (4 * _wave(y, 6)).tanh(),
    ]
    stack = torch.stack(patterns)
    return (stack - stack.mean((1, 2), keepdim=True)) / stack.std((1, 2), keepdim=True)


def _cells(across: int, jitter: float, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Voronoi cells around a jittered grid: the distances to the two nearest centres, and the nearest one's tone."""
    grid = torch.cartesian_prod(torch.arange(across), torch.arange(across))
    centres = (grid + jitter * torch.rand(grid.shape, generator=random)) * (PERIOD / across)
    offsets = (torch.arange(PERIOD)[:, None, None] - centres + PERIOD / 2) % PERIOD - PERIOD / 2
    squares, nearest = (offsets[:, None, :, 0] ** 2 + offsets[None, :, :, 1] ** 2).topk(2, largest=False)
    first, second = squares.sqrt().unbind(2)
    return first, second, torch.randn(len(centres), generator=random)[nearest[..., 0]]


def _line(distance: Tensor, width: float) -> Tensor:
    return (-((distance / width) ** 2)).exp()


def _wave(place: Tensor, repeats: int) -> Tensor:
    return (place * (2 * math.pi * repeats / PERIOD)).sin()


def _blurred_noise(down: float, across: float, random: torch.Generator) -> Tensor:
    frequencies = 2 * math.pi * torch.fft.fftfreq(PERIOD)
    blur = (-((down * frequencies[:, None]) ** 2 + (across * frequencies) ** 2) / 2).exp()
    noise = torch.fft.ifft2(torch.fft.fft2(torch.randn(PERIOD, PERIOD, generator=random)) * blur).real
    return noise / noise.std()
