"""Plain repeating patterns: cells, dots, rings, hatching, strokes, bands and checks.

In a short training, a small decoder does not learn to make such shapes from noise. Given them, it need only learn
which a style calls for, and how to colour them.
"""

import math
from functools import cache

import torch
from torch import Tensor

MOTIFS = 15
PERIOD = 128  # at half the photo's size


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
