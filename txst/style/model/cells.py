"""A picture divided into cells around scattered seeds. Stretched along the photo's forms, they are brush strokes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

DRAWS = 4  # random numbers for each seed: two for its place, and two tones


def filtered(images: Tensor, taps: Sequence[float], axis: int) -> Tensor:
    """A filter along the rows (2) or the columns (3) of [B, C, H, W], with the edges repeated.

    After a convolution, OpenVINO would keep the channels last, where its arithmetic on a few of them is slow.
    """
    radius, length = len(taps) // 2, images.shape[axis]
    padded = F.pad(images, (radius, radius, 0, 0) if axis == 3 else (0, 0, radius, radius), mode="replicate")
    first, *others = (tap * padded.narrow(axis, start, length) for start, tap in enumerate(taps) if tap)
    return sum(others, first)


def blurred(images: Tensor, sigma: float) -> Tensor:
    radius = round(1.7 * sigma)
    weights = [math.exp(-((place / sigma) ** 2) / 2) for place in range(-radius, radius + 1)]
    taps = [weight / sum(weights) for weight in weights]
    return filtered(filtered(images, taps, 2), taps, 3)


def gradients(plane: Tensor) -> Tensor:
    """Scharr's derivatives across and down: [B, 1, H, W] -> [B, 2, H, W]."""
    slope, mean = (-0.5, 0, 0.5), (3 / 16, 10 / 16, 3 / 16)
    return torch.cat([filtered(filtered(plane, slope, axis), mean, 5 - axis) for axis in (3, 2)], dim=1)


def doubled_angle(vectors: Tensor) -> Tensor:
    """[B, 2, H, W]. Doubled, a direction and its opposite are the same, so directions can be averaged."""
    x, y = vectors.split(1, dim=1)
    return torch.cat([x * x - y * y, 2 * x * y], dim=1)


def halved_angle(cosine: Tensor, sine: Tensor) -> tuple[Tensor, Tensor]:
    """A unit vector's x and y, from those of its doubled angle."""
    x, y = (((1 + sign * cosine) / 2).clamp_min(0).sqrt() for sign in (1, -1))
    return x, torch.where(sine < 0, -y, y)


class Cells:
    """One seed in each square of `size` pixels. A pixel belongs to the nearest of the seeds in the squares around it.

    Lengths are in squares. What each seed has is laid out as [B, nearby seeds, squares], and what each pixel has of
    each seed as [B, squares, nearby seeds, a square's pixels]. OpenVINO's arithmetic is slow on a short last axis.
    """

    def __init__(
        self,
        photos: Tensor,
        forms: Tensor,
        noise: Tensor,
        size: int,
        sharpness: float,
        *,
        row: int = 0,
        jitter: float = 1.0,
        stretch: float = 1.0,
        affinity: float = 0.0,
    ) -> None:
        """`forms` is the doubled angle across the photo's forms, at any size. Each `row` of noise gives other seeds.

        `stretch` is a cell's length over its width. With `affinity`, pixels prefer a seed of their own colour.
        At a `sharpness` near 1, a cell's edge is about a pixel wide.
        """
        self.size, self.rows, self.columns = size, photos.shape[2] // size, photos.shape[3] // size
        seeds = self._seeds(photos, forms, noise, row, jitter, reach=2 if stretch > 2 else 1)
        self.x, self.y, self.cosine, self.sine, *colour, _, self.spare = seeds.unbind(1)
        self.values = seeds[:, 4:].permute(0, 3, 1, 2)  # each seed's colour, and its two tones

        # The squared distance is a quadratic in the pixel's place, so one matrix product gives all of them.
        places = (torch.arange(size, device=photos.device) + 0.5) / size - 0.5
        x, y = places.repeat(size), places[:, None].expand(size, size).flatten()
        self.powers = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y])
        mean, half = (stretch + 1 / stretch) / 2, (stretch - 1 / stretch) / 2
        xx, xy, yy = mean + half * self.cosine, half * self.sine, mean - half * self.cosine
        to_x, to_y = xx * self.x + xy * self.y, xy * self.x + yy * self.y
        # A random head start lets one stroke lie over the next.
        constant = to_x * self.x + to_y * self.y + (0.15 if stretch > 1 else 0) * self.spare
        self.steepness, terms, powers = -sharpness * size, [constant, -2 * to_x, -2 * to_y, xx, 2 * xy, yy], self.powers
        if affinity:
            terms[0] = constant + affinity * seeds[:, 4:7].square().sum(1)
            terms += [-2 * affinity * channel for channel in colour]
            pixels = photos.reshape(-1, 3, self.rows, size, self.columns, size).permute(0, 2, 4, 1, 3, 5)
            pixels = pixels.reshape(photos.shape[0], -1, 3, size * size)
            powers = torch.cat([powers.expand(*pixels.shape[:2], -1, -1), pixels], dim=2)
        self.scores = (self.steepness * torch.stack(terms, dim=1)).permute(0, 3, 2, 1) @ powers
        scores = self.scores
        if not torch.jit.is_tracing():  # torch computes slowly with the denormal numbers that distant seeds would give
            scores = (scores - scores.amax(2, keepdim=True)).clamp_min(-20)
        self.shares = scores.softmax(2)  # how much of each pixel each seed has

    def filled(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell in its seed's colour [B, 3, H, W], and in each of its two random tones [B, 1, H, W]."""
        colours, tone, other_tone = self.picture(self.values @ self.shares).split([3, 1, 1], dim=1)
        return colours, tone, other_tone

    def seams(self) -> Tensor:
        """0 inside a cell, and about 0.5 where two meet."""
        return 1 - self.blended(self.shares)

    def radii(self) -> Tensor:
        """The distance to the nearest seed, in pixels."""
        return (self.picture(self.scores.amax(2, keepdim=True)) / self.steepness).clamp_min(0).sqrt() * self.size

    def along(self, x: Tensor, y: Tensor) -> Tensor:
        """Each pixel's distance from each seed, in the seed's own direction (x, y)."""
        return torch.stack([-x * self.x - y * self.y, x, y], dim=1).permute(0, 3, 2, 1) @ self.powers[:3]

    def blended(self, values: Tensor) -> Tensor:
        weighted = values.flatten(1) * self.shares.flatten(1)
        return self.picture(weighted.view_as(values).sum(2, keepdim=True))

    def picture(self, values: Tensor) -> Tensor:
        """[B, squares, C, a square's pixels] -> [B, C, H, W]"""
        size, channels = self.size, int(values.shape[2])
        squares = values.reshape(-1, self.rows, self.columns, channels, size, size).permute(0, 3, 1, 4, 2, 5)
        return squares.reshape(-1, channels, self.rows * size, self.columns * size)

    def _seeds(self, photos: Tensor, forms: Tensor, noise: Tensor, row: int, jitter: float, reach: int) -> Tensor:
        """[B, 9, nearby seeds, squares]: place, doubled angle, colour and tones."""
        size, device, span = self.size, photos.device, 2 * reach + 1
        draws = torch.cat([noise[:, :, row::size, column::size] for column in range(DRAWS)], dim=1)
        offsets = 0.5 * jitter * (0.85 * draws[:, :2]).tanh()
        x = (torch.arange(self.columns, device=device) + 0.5 + offsets[:, 0]) / self.columns
        y = (torch.arange(self.rows, device=device)[:, None] + 0.5 + offsets[:, 1]) / self.rows
        grid = (2 * torch.stack([x, y], dim=1) - 1).permute(0, 2, 3, 1)
        colours, angles = (
            F.grid_sample(at, grid, padding_mode="border", align_corners=False) for at in (photos, forms)
        )
        angles = angles / (angles.square().sum(1, keepdim=True) + 1e-16).sqrt()
        seeds = F.pad(torch.cat([offsets, angles, colours, draws[:, 2:]], dim=1), (reach,) * 4, mode="replicate")
        # A convolution with one-hot kernels gathers each square's neighbours, and its bias moves them into place.
        steps = torch.arange(span, device=device) - float(reach)
        shifts = torch.cat([steps.repeat(span), steps[:, None].expand(span, span).flatten()])
        picks = torch.eye(span**2, device=device).view(-1, 1, span, span).repeat(9, 1, 1, 1)
        nearby = F.conv2d(seeds, picks, F.pad(shifts, (0, 7 * span**2)), groups=9)
        return nearby.reshape(photos.shape[0], 9, span**2, -1)
