"""The fine pass, which takes a painted canvas to a photo's size. Nothing in it is trained.

Plain enlarging would blur. Here each pixel takes its colour from a little further inside its own stroke, so edges
come out sharp at any size. Noise that is smeared along the strokes frays those edges and leaves the marks of bristles.
Both are finer than a pixel of the canvas, so the picture, seen whole, is still the canvas.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.model.cells import blurred, doubled_angle, gradients, halved_angle
from txst.style.model.pixels import luminance

# Lengths are in pixels of the canvas.
PULL = 0.5  # how far from an edge a pixel looks for its colour
SMEAR = (-0.8, -0.27, 0.27, 0.8)  # where along a stroke the noise is averaged
FRAYING, BRISTLE_SHADE = 0.06, 0.015
SHARPENING = 0.7  # undoes the blur of interpolating twice


def finish(canvas: Tensor, noise: Tensor, rows: Tensor, columns: Tensor, scale: Tensor) -> Tensor:
    """canvas: [B, 3, h, w]; noise: [B, 1, 2h, 2w], unit normal. Returns [B, 3, H, W], all in levels of 255.

    `rows` [H] and `columns` [W] are the pixels' centres on the canvas, and `scale` [1] is how much it is enlarged.
    """
    sides = torch.stack([torch.as_tensor(side) for side in (canvas.shape[3], canvas.shape[2])])
    pixel, effect = 2 / sides.to(canvas), ((scale - 1) / 2).clamp(0, 1)  # a pixel's width and height, for grid_sample

    def centres(down: Tensor, across: Tensor) -> Tensor:
        x, y = across * pixel[0] - 1, down[:, None] * pixel[1] - 1
        return F.pad(x[None, None], (0, 0, 0, 0, 0, 1))[None] + F.pad(y[None], (0, 0, 0, 0, 1, 0))

    def sampled(source: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
        """`places` are [B, 2, H, W] until here, because OpenVINO's arithmetic is slow on a short last axis."""
        return F.grid_sample(source, places.permute(0, 2, 3, 1), mode, padding_mode="border", align_corners=False)

    # Near an edge, `side` is about the signed distance to it, and `uphill` points to its lighter side.
    detail = canvas - blurred(canvas, 0.8)
    slopes = gradients(luminance(canvas))
    steepness = (slopes.square().sum(1, keepdim=True) + 6).sqrt()
    side, uphill = (
        (luminance(detail) / steepness).clamp(-1, 1),
        effect * PULL * pixel[:, None, None] * slopes / steepness,
    )
    forms = blurred(doubled_angle(slopes), 1.5)
    x, y = halved_angle(*(forms / (forms.square().sum(1, keepdim=True) + 1e-12).sqrt()).unbind(1))

    # The strokes are smoothed along their length at twice the canvas's size, against the steps that its pixels leave.
    doubled = centres(*((torch.arange(2 * length, device=canvas.device) + 0.5) / 2 for length in canvas.shape[2:]))
    doubled = doubled.expand(canvas.shape[0], -1, -1, -1)
    along = sampled(effect * torch.stack([-y * pixel[0], x * pixel[1]], dim=1), doubled, "nearest")
    smear = [along * step + doubled for step in SMEAR]
    first, *others = (sampled(noise, places) for places in smear)
    bristles = sum(others, first).clamp(-1.5, 1.5)
    canvas = sampled(canvas + SHARPENING * detail, doubled) * (bristles * (effect * BRISTLE_SHADE / 1.5) + 1)
    side = (sampled(side, smear[0]) + sampled(side, smear[-1]) + bristles * FRAYING) * (0.8 * scale)

    places = centres(rows, columns).expand(canvas.shape[0], -1, -1, -1)
    pull = sampled(uphill, places) * sampled(side, places).clamp(-1, 1)
    return sampled(canvas, places + pull).clamp(0, 255)
