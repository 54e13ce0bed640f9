"""The paper's five losses, then txst's additions. Each is about 1 for unrelated images, whatever the backbone.

B is the batch, and D the width of an embedding. Pictures are [B, 3, H, W] in 0..1. A loss is a scalar unless it says.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.model.encoder import FeatureMaps
from txst.style.model.pixels import chroma, luminance

# A penalty starts at this loss of correlation. Without it, a bold texture lowers its losses by hiding the subject.
SUBJECT_FADES, BARRIER = 0.5, 8.0
# An everyday photo's mean chroma and its deviation, and skin's chroma over its luminance with its deviation.
PHOTO_CAST, PHOTO_CHROMA = (0.04, 0.06), 0.12
SKIN, SKIN_SPREAD = (0.32, 0.32), 0.15


def directional(output: Tensor, photo: Tensor, prompt: Tensor, a_photo: Tensor) -> Tensor:
    """Directional CLIP loss: 1 - cos(output - photo, prompt - a_photo). All are embeddings [B, D].

    CLIP keeps texts and images apart, so `a_photo` is of the prompt's kind: the text "a photo", or a photo.
    """
    return 1 - F.cosine_similarity(output - photo, prompt - a_photo, dim=-1, eps=1e-4).mean()


def contrastive(features: Tensor, styles: Tensor, anchors: Tensor, temperature: float) -> Tensor:
    """Contrastive similarity loss, Eq. 2: InfoNCE in which outputs of one style are positives.

    features: [B, F] before CLIP's last projection; styles: [B] indices; anchors: [B], which rows to score.
    """
    unit = F.normalize(features.float(), dim=-1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    log_chance = ((unit @ unit.T).float() / temperature).masked_fill(itself, -1e4).log_softmax(1)
    positives = (styles[:, None] == styles) & ~itself & anchors[:, None]
    return -(log_chance * positives).sum() / positives.sum().clamp_min(1)


def style(output: Tensor, painting: Tensor, spread: Tensor, weights: Tensor | None = None) -> Tensor:
    """Style loss: the distance of channel means and deviations [B, S], in units of the paintings' `spread` [S]."""
    return _mean(((output - painting) / spread).square(), weights) / 2


def content(
    output: FeatureMaps, photo: FeatureMaps, layers: Sequence[str], pool: Callable[[Tensor], Tensor] = torch.clone
) -> Tensor:
    """Content loss: the distance of feature maps [B, C, H, W], in units of the photos' variance.

    `pool` averages that variance's parts over the ranks.
    """
    targets = [photo[name].float() for name in layers]
    moments = [torch.cat([maps.square().mean()[None], maps.mean((0, 2, 3))]) for maps in targets]
    pooled = pool(torch.cat(moments)).split([len(layer) for layer in moments])
    distances = [
        F.mse_loss(output[name].float(), photo[name].float()) / (layer[0] - layer[1:].square().mean() + 1e-8)
        for name, layer in zip(layers, pooled, strict=True)
    ]
    return torch.stack(distances).mean() / 2


def identity(output: Tensor, image: Tensor) -> Tensor:
    """Identity loss: an image that is prompted with itself must come back unchanged. Both are [B, 3, H, W]."""
    return F.l1_loss(output, image)


# The losses below are not in the paper.


def retrieval(change: Tensor, texts: Tensor, prompted: Tensor, temperature: float) -> Tensor:
    """InfoNCE against every training text [T, E]: a picture's change [B, E] must point to its own, `prompted` [B]."""
    return F.cross_entropy(change @ texts.T / temperature, prompted)


def colour(output: Tensor, painting: Tensor, spread: Tensor, weights: Tensor) -> Tensor:
    """The style loss on colour moments [B, 8], which an encoder trained for objects hardly records."""
    return _mean(F.smooth_l1_loss(output / spread, painting / spread, reduction="none"), weights)


def signature(output: Tensor, signatures: Tensor, targets: Tensor, temperature: float, margin: float = 0) -> Tensor:
    """InfoNCE for each picture [B]: its signature [B, A] must be nearest to row `targets` [B] of `signatures` [K, A].

    The last of those has a head start of `margin` logits.
    """
    margins = F.pad(output.new_full([1], margin), (len(signatures) - 1, 0))
    return F.cross_entropy(output @ signatures.T / temperature + margins, targets, reduction="none")


def palette(output: Tensor, photo: Tensor, colours: Tensor, weights: Tensor) -> Tensor:
    """Each thing keeps its hue, at the saturation of the style's colour moments [B, 8] and with part of their cast.

    A further cast over the whole picture costs most, because it is the cheapest way to please every other loss.
    Then comes a change in skin. Colour that varies within 8 pixels, as from stroke to stroke, is free.
    """
    output, photo, colours = F.avg_pool2d(output, 8), F.avg_pool2d(photo, 8), colours[:, :, None, None]
    saturation = (colours[:, 5:7].norm(dim=1, keepdim=True) / PHOTO_CHROMA).clamp_max(1.3)
    cast = colours[:, 1:3] - saturation * photo.new_tensor(PHOTO_CAST).view(2, 1, 1)
    error = chroma(output) - saturation * chroma(photo) - (1 - saturation / 2) * cast
    from_skin = chroma(photo) / (luminance(photo) + 0.05) - photo.new_tensor(SKIN).view(2, 1, 1)
    skin = (-(from_skin / SKIN_SPREAD).square().sum(1, keepdim=True) / 2).exp()
    on_skin = (skin * error.abs()).mean((2, 3)) / (skin.mean((2, 3)) + 0.1)
    return _mean(5 * error.mean((2, 3)).abs() + 3 * on_skin + error.abs().mean((2, 3)), weights)


def structure(
    output: FeatureMaps, photo: FeatureMaps, layers: Sequence[str], weights: Tensor, free: float = 0
) -> Tensor:
    """The content loss as a correlation over space. A distance is least for a faded picture; this is not.

    The shallowest layer is pooled, so that brushwork is not penalised. Losing `free` of the correlation costs nothing.
    """

    def pattern(maps: FeatureMaps, name: str) -> Tensor:
        layer = F.avg_pool2d(maps[name].float(), 2) if name == layers[0] else maps[name].float()
        return (layer - layer.mean((2, 3), keepdim=True)).flatten(1)

    by_layer = [1 - F.cosine_similarity(pattern(output, name), pattern(photo, name), eps=1e-3) for name in layers]
    lost = torch.stack(by_layer).mean(0)
    charged = F.relu(lost - free) * (SUBJECT_FADES / (SUBJECT_FADES - free))
    return _mean(charged.square() + BARRIER * F.relu(lost - SUBJECT_FADES).square(), weights)


def outline(output: Tensor, photo: Tensor, weights: Tensor) -> Tensor:
    """Keeps the photo's blurred shapes and colours, by `weights` [B]. A cast over the whole picture costs half."""
    difference = F.avg_pool2d(output - photo, 8) * weights[:, None, None, None]
    cast = difference.mean((2, 3), keepdim=True)
    return (difference - cast).abs().mean() + 0.5 * cast.abs().mean()


def light_and_shade(output: Tensor, photo: Tensor, weights: Tensor) -> Tensor:
    """The outline loss on standardised luminance, which leaves the palette and the contrast to the style."""

    def standardised(images: Tensor) -> Tensor:
        light = luminance(F.avg_pool2d(images, 4))
        variance, mean = torch.var_mean(light, (2, 3), correction=0, keepdim=True)
        return (light - mean) / ((variance + 1e-5).sqrt() + 0.05)

    return _mean((standardised(output) - standardised(photo)).abs(), weights)


def drift(output: Tensor, before: Tensor, replayed: Tensor) -> Tensor:
    """How far the `replayed` [B] pictures have moved from what the parent painted with the same noise."""
    return ((output - before).abs().mean((1, 2, 3)) * replayed).mean()


def critic_hinge(real: Tensor, fake: Tensor) -> Tensor:
    """The critic's side of the adversarial loss, on patch scores [B, patches]."""
    return F.relu(1 - real).mean() + F.relu(1 + fake).mean()


def adversarial(fake: Tensor, weights: Tensor | None = None) -> Tensor:
    return -_mean(fake, weights)


def attribution(logits: Tensor, styles: Tensor, candidates: Tensor, weights: Tensor | None = None) -> Tensor:
    """Cross-entropy of telling each image's style [B] among candidate styles [K], which may repeat."""
    right = styles[:, None] == candidates
    return _mean(logits.logsumexp(1) - logits.masked_fill(~right, -1e4).logsumexp(1), weights)


def _mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """Of [B, ...], with each sample counted by `weights` [B]."""
    return values.mean() if weights is None else (values.reshape(len(values), -1).mean(1) * weights).mean()
