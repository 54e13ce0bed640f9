"""From pictures to tensors."""

from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def to_tensor(images: Iterable[Image.Image | np.ndarray]) -> Tensor:
    """RGB images of one size -> [B, 3, H, W] in 0..1, channels last in memory."""
    # NumPy does the arithmetic: torch's, on the prefetch thread, would start a second OpenMP team and slow the first.
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]) / np.float32(255)).permute(0, 3, 1, 2)
