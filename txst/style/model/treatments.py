"""Ready-made ways to treat a photo with marks and colour, which are the motifs of a network with strokes.

`align` shows CLIP a few photos under each, for a first guess of the prompts that call for it. A gradient could not
find that out: a trace of leading does not yet look like stained glass. Stage 2 corrects the guess.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.model.marks import PATTERNS, RULED, UNDERPAINTINGS, draw_marks

Colour = float | tuple[float, float, float]  # in logits, as grey or as RGB
WARM, GREEN = (0.4, 0.15, -0.3), (-0.25, 0.25, -0.1)
TONES = 5  # changes of saturation and of contrast, and a tint


class Treatment(NamedTuple):
    underpainting: str
    inks: dict[str, Colour]
    saturation: float = 0
    contrast: float = 0
    tint: Colour = 0


TREATMENTS = {
    "thin strokes": Treatment("thin strokes", {"thin tone": 0.35, "thin hue": (0.15, 0.1, -0.2)}),
    "broad strokes": Treatment("broad strokes", {"broad tone": 0.25, "broad seams": -0.1}),
    "dots": Treatment("dabs", {"dab tone": WARM, "dab hue": GREEN, "dab seams": 0.3}),
    "mosaic": Treatment("tiles", {"tile tone": 0.2, "grout": -0.45}),
    "leaded panes": Treatment("panes", {"pane tone": WARM, "pane hue": GREEN, "leading": -1.0}, saturation=0.6),
    "facets": Treatment("flat", {"facet shade": 0.65, "facet edges": -0.15, "contours": -0.2}, contrast=-0.25),
    "cracks": Treatment("photo", {"facet edges": -0.55, "broad seams": -0.1}),
    "rings": Treatment("photo", {"rings": 0.6}),
    "hatching": Treatment("photo", {"hatching": 0.55, "cross-hatching": 0.15, "contours": -0.4}, saturation=-0.8),
    "waves": Treatment("flat", {"waves": 0.55}),
    "drawing": Treatment("thin strokes", {"contours": -0.7, "hatching": 0.2}, saturation=-1, contrast=-0.6, tint=1.9),
    "black ink": Treatment("flat", {"contours": -0.9, "waves": 0.5}, saturation=-1, contrast=1.5),
    "vivid": Treatment("flat", {"contours": -0.7}, saturation=1.2, contrast=0.4, tint=0.4),
    "pale": Treatment("flat", {"edges": 0.2, "broad tone": 0.1}, contrast=-0.3, tint=1.1),
    "dark": Treatment("flat", {}, saturation=-0.3, tint=(-0.9, -1.2, -1.6)),
    "warm": Treatment("photo", {}, saturation=-0.9, tint=(0.5, 0.05, -0.5)),
    "cold": Treatment("flat", {}, saturation=-0.7, tint=(-0.4, 0.15, 0.8)),
    # Those of the RULED patterns come last, in that order.
    "bands": Treatment("flat", {"bands": (1.3, 0.9, 0.6)}, contrast=-0.3),
    "checks": Treatment("photo", {"checks": 1.1}, contrast=-0.3),
    "herringbone": Treatment("photo", {"herringbone": 0.5}),
}
assert tuple(TREATMENTS)[-len(RULED) :] == RULED


def treatment_weights() -> tuple[Tensor, Tensor, Tensor]:
    """Each one's underpainting, one-hot [T, UNDERPAINTINGS], its inks [T, 3, PATTERNS] and its tones [T, TONES]."""
    chosen = torch.tensor([UNDERPAINTINGS.index(treatment.underpainting) for treatment in TREATMENTS.values()])
    inks, tones = torch.zeros(len(TREATMENTS), 3, len(PATTERNS)), torch.zeros(len(TREATMENTS), TONES)
    for place, treatment in enumerate(TREATMENTS.values()):
        for pattern, ink in treatment.inks.items():
            inks[place, :, PATTERNS.index(pattern)] = torch.tensor(ink)
        tones[place, :2] = torch.tensor([treatment.saturation, treatment.contrast])
        tones[place, 2:] = torch.tensor(treatment.tint)
    return F.one_hot(chosen, len(UNDERPAINTINGS)).float(), inks, tones


def palette_of(tones: Tensor) -> tuple[Tensor, Tensor]:
    """[B, TONES] -> a matrix on RGB logits [B, 3, 3], and a tint [B, 3]."""
    saturation, contrast = (1 + tones[:, 0, None, None]).clamp(0, 3), (1 + tones[:, 1, None, None]).clamp(0.25, 3)
    grey = tones.new_tensor([[0.299, 0.587, 0.114]] * 3)
    return contrast * (grey + saturation * (torch.eye(3, device=tones.device) - grey)), tones[:, 2:]


def under_each_treatment(photo: Tensor, noise: Tensor) -> Tensor:
    """[1, 3, H, W] -> [T, 3, H, W]"""
    marks, (shares, inks, tones) = draw_marks(photo, noise, torch.zeros(2))[0], treatment_weights()
    underpaintings, patterns = marks[: -len(PATTERNS)].unflatten(0, (-1, 3)), marks[-len(PATTERNS) :]
    palettes, tints = palette_of(tones)
    chosen = torch.einsum("toc,tchw->tohw", palettes, torch.einsum("tu,uchw->tchw", shares, underpaintings))
    return (chosen + tints[:, :, None, None] + torch.einsum("tcp,phw->tchw", inks, patterns)).sigmoid()
