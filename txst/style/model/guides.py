"""What an open model's decoder is given to draw with: the motifs, and the photo's edges."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.model.motifs import MOTIFS, motifs
from txst.style.model.pixels import luminance

STRIDES = (4, 2)  # of the decoder's levels that receive them
EDGES = 2
THRESHOLD, STRONGEST = 1.5, 1.8  # a motif shows once its score passes the first, in deviations over the texts
RESTING = 0.3  # how much of a motif that is not chosen still reaches the decoder, so that it can find a use


class Guides(nn.Module):
    bank: Tensor  # [PERIOD, PERIOD, MOTIFS], stored with the weights that were learnt on it

    def __init__(self, code_width: int, widths: Sequence[int]) -> None:
        """`widths` are the decoder's at STRIDES."""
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
        mix = self.mix[STRIDES.index(stride)](code).view(code.shape[0], MOTIFS + EDGES, -1)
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
