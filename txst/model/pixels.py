"""Between pictures and tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from txst.config import Crops
from txst.images import with_short_side

GRID = 3


def to_tensor(images: Sequence[Image.Image | np.ndarray]) -> Tensor:
    """RGB images of one size -> [B, 3, H, W] in 0..1, channels last in memory."""
    # NumPy does the arithmetic: torch's, on the prefetch thread, would start a second OpenMP team and slow the first.
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]) / np.float32(255)).permute(0, 3, 1, 2)


def to_image(pixels: Tensor) -> Image.Image:
    """[3, H, W] in 0..1 -> an RGB image."""
    return Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def crop_grid(image: Image.Image, crops: Crops) -> Tensor:
    """Crops spread over a painting at the scale of training, [9, 3, size, size]: how CLIP sees a whole picture."""
    pixels = np.asarray(with_short_side(image, crops.painting_side))
    tops, lefts = (np.linspace(0, side - crops.size, GRID).astype(int) for side in pixels.shape[:2])
    return to_tensor([pixels[top : top + crops.size, left : left + crops.size] for top in tops for left in lefts])
