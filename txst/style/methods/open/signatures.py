"""What sets each style's real works apart from the others', in a frozen network's features: its signature.

A critic has to learn that from a few crops a step, and mostly finds the palette. This is fitted once, in closed form,
on all the paintings, half of them in grey. So the signature loss asks for brushwork from the first step.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.model.encoder import spread_of
from txst.style.model.pixels import luminance

SHRINKAGE = 1.0  # added to each standardised feature's variance, so that no direction of mere noise is blown up
MAX_AXES = 128


def fit_signatures(features: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
    """Fisher's linear discriminant of features [N, F] with style numbers [N].

    Returns its axes [F + 1, A], of which the last row is a constant, and each style's unit signature [styles, A].
    """
    centre, spread = features.mean(0), spread_of(features)
    standard, counts = (features - centre) / spread, styles.bincount()
    means = standard.new_zeros(len(counts), standard.shape[1]).index_add_(0, styles, standard) / counts[:, None]
    within = standard - means[styles]
    scatter = within.T @ within / len(within) + SHRINKAGE * torch.eye(standard.shape[1])
    whitened = torch.linalg.solve(scatter, means.T)
    sizes, directions = torch.linalg.eigh(means @ whitened)
    axes = (whitened @ directions / sizes.clamp_min(1e-6).sqrt())[:, 1:][:, -MAX_AXES:]  # n means span n - 1 axes
    on_features = axes / spread[:, None]
    return torch.cat([on_features, -centre[None] @ on_features]), F.normalize(means @ axes, dim=1)


def signature_of(features: Tensor, axes: Tensor) -> Tensor:
    """[B, F] -> [B, A]. It nears length 1 far from the mean picture, so even a single axis has a gradient."""
    placed = features @ axes[:-1] + axes[-1]
    return placed / (placed.square().sum(1, keepdim=True) + 1).sqrt()


def in_grey(images: Tensor, chosen: Tensor) -> Tensor:
    """The `chosen` [B] of [B, 3, H, W] lose their colour, and their overall brightness and contrast."""
    light = luminance(images)
    variance, mean = torch.var_mean(light, (2, 3), keepdim=True)
    grey = 0.5 + 0.5 * (0.6 * (light - mean) / (variance + 0.002).sqrt()).tanh()
    return torch.where(chosen[:, None, None, None], grey, images)


def from_afar(images: Tensor, chosen: Tensor) -> Tensor:
    """The `chosen` [B] lose their finest grain, so that only strokes and shapes can satisfy a loss."""
    coarse = F.interpolate(F.avg_pool2d(images, 2), images.shape[2:], mode="bilinear")
    return torch.where(chosen[:, None, None, None], coarse, images)
