"""The marks that a painter could make of a photo: strokes and hatching along its forms, dabs, tiles, panes and facets.

In a short training a decoder learns colour and grain, but not to make such shapes from noise. Given them, it need
only learn which a style calls for, where, and in what colours. Nothing here is trained.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.model.cells import Cells, blurred, doubled_angle, gradients, halved_angle
from txst.style.model.pixels import luminance

LARGEST_CELL = 32  # a picture's sides must be multiples of it

# An underpainting is the photo in simpler shapes, in RGB. A pattern is one plane with a deviation near 1.
UNDERPAINTINGS = ("photo", "flat", "thin strokes", "broad strokes", "dabs", "tiles", "panes")
RULED = ("bands", "checks", "herringbone")  # these repeat, so only a prompt that calls for one gets it
PATTERNS = (
    *("thin tone", "thin hue", "broad tone", "broad hue", "broad seams", "dab tone", "dab hue", "dab seams"),
    *("tile tone", "grout", "pane tone", "pane hue", "leading", "facet shade", "facet edges", "rings"),
    *("hatching", "cross-hatching", "waves", "contours", "edges", *RULED),
)
CHANNELS = 3 * len(UNDERPAINTINGS) + len(PATTERNS)


def as_logits(images: Tensor) -> Tensor:
    """The straight line whose sigmoid is nearest to the pixels. Unlike the true logit, it is finite for black."""
    return (images - 0.5) * 4.8


@torch.no_grad()
def draw_marks(photos: Tensor, noise: Tensor, origin: Tensor) -> Tensor:
    """photos: [B, 3, H, W]; noise: [B, 1, H, W]; origin: the row and column at which a tile starts.

    Returns [B, CHANNELS, H, W]: the underpaintings as logits, then the patterns.
    """
    with torch.autocast(photos.device.type, enabled=False):  # bf16 cannot address single pixels
        light, soft = luminance(photos), blurred(photos, 1.0)
        forms, marks = _forms(light, noise), {"photo": photos}
        marks["flat"] = Cells(blurred(photos, 0.6), forms, noise, 16, 0.4, row=2, affinity=40).filled()[0]
        marks |= _small_cells(soft, forms, noise) | _large_cells(soft, forms, noise) | _lines(soft, forms, noise)
        contrast = blurred(light, 0.8) - blurred(light, 1.8)
        marks |= {"contours": 3 * (-30 * contrast - 0.3).tanh().relu(), "edges": 1.5 * (25 * contrast).tanh()}
        marks |= ruled(light, origin)
        return torch.cat([*(as_logits(marks[name]) for name in UNDERPAINTINGS), *(marks[p] for p in PATTERNS)], dim=1)


def _forms(light: Tensor, noise: Tensor) -> Tensor:
    """The structure tensor at quarter size. Where a photo is flat, the nearest edges lead, and then a random drift."""
    edges = F.avg_pool2d(doubled_angle(gradients(F.avg_pool2d(light, 2))), 2)
    drift = torch.cat([noise[:, :, 3::4, ::4], noise[:, :, 3::4, 1::4]], dim=1)
    return blurred(edges, 1) + blurred(0.15 * edges + 2e-4 * drift, 4)


def _small_cells(photos: Tensor, forms: Tensor, noise: Tensor) -> dict[str, Tensor]:
    thin = Cells(photos, forms, noise, 4, 1.6, row=1, stretch=4)
    broad = Cells(photos, forms, noise, 8, 1.2, stretch=3.5, affinity=5)
    dabs = Cells(photos, forms, noise, 4, 2, row=2, jitter=0.8)
    tiles = Cells(photos, forms, noise, 8, 1.5, row=2, jitter=0.45, affinity=3)
    marks = {"broad seams": 6 * broad.seams() - 1, "dab seams": 5 * dabs.seams() - 1.3, "grout": 6 * tiles.seams() - 1}
    marks["thin strokes"], marks["thin tone"], marks["thin hue"] = thin.filled()
    marks["broad strokes"], marks["broad tone"], marks["broad hue"] = broad.filled()
    marks["dabs"], marks["dab tone"], marks["dab hue"] = dabs.filled()
    marks["tiles"], marks["tile tone"], _ = tiles.filled()
    return marks


def _large_cells(photos: Tensor, forms: Tensor, noise: Tensor) -> dict[str, Tensor]:
    def outlines(*tones: Tensor) -> Tensor:
        """Unlike seams, these are as wide between two close seeds as between two distant ones."""
        first, second = (gradients(tone).square().sum(1, keepdim=True) for tone in tones)
        return 3 * (8 * (first + second)).tanh() - 0.5

    colours, tone, hue = Cells(photos, forms, noise, 16, 8, affinity=3).filled()
    marks = {"panes": colours, "pane tone": tone, "pane hue": hue, "leading": outlines(tone, hue)}
    facets = Cells(photos, forms, noise, LARGEST_CELL, 8)
    (_, tone, hue), angles = facets.filled(), 9 * facets.spare
    slopes = facets.blended(facets.along(angles.cos(), angles.sin()))
    return marks | {"facet shade": 3 * slopes + 0.5 * tone, "facet edges": outlines(tone, hue)}


def _lines(photos: Tensor, forms: Tensor, noise: Tensor) -> dict[str, Tensor]:
    cells = Cells(photos, forms, noise, 16, 0.35, row=1)
    x, y = halved_angle(cells.cosine, cells.sine)

    def lines(x: Tensor, y: Tensor, spacing: float) -> Tensor:
        """A triangle wave, because OpenVINO's cosine is slow."""
        turns = cells.along(x * (cells.size / spacing), y * (cells.size / spacing))
        return 1.9 - 7.6 * cells.blended((turns - turns.round()).abs())

    return {
        "hatching": lines(x, y, 3.5),
        "cross-hatching": lines(0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y, 3.5),
        "waves": lines(x, y, 7),
        "rings": 3 * (-(cells.radii() - 6).square().clamp_max(20)).exp() - 0.6,
    }


def ruled(light: Tensor, origin: Tensor) -> dict[str, Tensor]:
    y = (torch.arange(light.shape[2], device=light.device)[:, None] + origin[0]).float()
    x = (torch.arange(light.shape[3], device=light.device) + origin[1]).float()

    def wave(places: Tensor, length: float) -> Tensor:
        return (places * (2 * math.pi / length)).sin()

    zigzag = (x % 48 - 24).abs()  # the sine of y + zigzag is expanded, so that none is taken of a whole plane
    patterns = {
        "bands": (4 * wave(x, 13) + 3 * wave(x, 23)).tanh(),
        "checks": (6 * wave(x, 42)).tanh() * (6 * wave(y, 42)).tanh(),
        "herringbone": 1.4 * (wave(y, 14) * wave(zigzag + 3.5, 14) + wave(y + 3.5, 14) * wave(zigzag, 14)),
    }
    return {name: pattern.expand_as(light) for name, pattern in patterns.items()}
