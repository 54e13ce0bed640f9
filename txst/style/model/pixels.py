"""From pictures to tensors, and their colours."""

from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

COLOUR_MOMENTS = 8


def to_tensor(images: Iterable[Image.Image | np.ndarray]) -> Tensor:
    """RGB images of one size -> [B, 3, H, W] in 0..1, channels last in memory."""
    # NumPy does the arithmetic: torch's, on the prefetch thread, would start a second OpenMP team and slow the first.
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]) / np.float32(255)).permute(0, 3, 1, 2)


def luminance(images: Tensor) -> Tensor:
    """[B, 3, H, W] -> [B, 1, H, W]"""
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def chroma(images: Tensor) -> Tensor:
    """Red against green, and yellow against blue: [B, 3, H, W] -> [B, 2, H, W]"""
    red, green, blue = images.split(1, dim=1)
    return torch.cat([red - green, (red + green) / 2 - blue], dim=1)


def colour_moments(images: Tensor) -> Tensor:
    """The means and deviations of luminance, red against green, yellow against blue, and chroma: [B, 8]."""
    images = F.avg_pool2d(images.float(), 2)
    a, b = chroma(images).split(1, dim=1)
    planes = torch.cat([luminance(images), a, b, (a * a + b * b + 1e-4).sqrt()], dim=1)
    mean = planes.mean((2, 3), keepdim=True)
    return torch.cat([mean.flatten(1), ((planes - mean).square().mean((2, 3)) + 1e-5).sqrt()], dim=1)
