"""The paper's five losses, then the additions. Each is about 1 for unrelated images, whatever the backbone."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.model.encoder import FeatureMaps


def directional(output: Tensor, photo: Tensor, prompt: Tensor, a_photo: Tensor) -> Tensor:
    """The image should move from the photo as the prompt lies from "a photo". All are embeddings [B, D]."""
    return 1 - F.cosine_similarity(output - photo, prompt - a_photo, dim=-1, eps=1e-4).mean()


def contrastive(features: Tensor, styles: Tensor, anchors: Tensor, temperature: float) -> Tensor:
    """Eq. 2: InfoNCE in which outputs of one style are positives.

    features: [B, F] before CLIP's last projection; styles: [B] indices; anchors: [B], which rows to score.
    """
    unit = F.normalize(features.float(), dim=-1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    log_chance = ((unit @ unit.T).float() / temperature).masked_fill(itself, -1e4).log_softmax(1)
    positives = (styles[:, None] == styles) & ~itself & anchors[:, None]
    return -(log_chance * positives).sum() / positives.sum().clamp_min(1)


def style(output: Tensor, painting: Tensor, spread: Tensor) -> Tensor:
    """Distance of channel means and deviations [B, S], each in units of its spread [S] over the paintings."""
    return ((output - painting) / spread).square().mean() / 2


def content(
    output: FeatureMaps, photo: FeatureMaps, layers: Sequence[str], pool: Callable[[Tensor], Tensor] = torch.clone
) -> Tensor:
    """Feature distance from the photo, in units of the photos' own variance. `pool` averages over the ranks."""
    moments = [_power_and_means(photo[name].float()) for name in layers]
    pooled = pool(torch.cat(moments)).split([len(layer) for layer in moments])
    distances = [
        F.mse_loss(output[name].float(), photo[name].float()) / (layer[0] - layer[1:].square().mean() + 1e-8)
        for name, layer in zip(layers, pooled, strict=True)
    ]
    return torch.stack(distances).mean() / 2


def identity(output: Tensor, image: Tensor) -> Tensor:
    """An image prompted with itself comes back unchanged. Both are [B, 3, H, W]."""
    return F.l1_loss(output, image)


def outline(output: Tensor, photo: Tensor, weights: Tensor | None = None) -> Tensor:
    """Keeps the photo's blurred shapes and colours, by `weights` [B]. A cast over the whole picture costs half."""
    difference = F.avg_pool2d(output - photo, 8)
    if weights is not None:
        difference = difference * weights[:, None, None, None]
    cast = difference.mean((2, 3), keepdim=True)
    return (difference - cast).abs().mean() + 0.5 * cast.abs().mean()


def drift(output: Tensor, before: Tensor, replayed: Tensor) -> Tensor:
    """How far the `replayed` [B] pictures have moved from what the parent painted with the same noise."""
    return ((output - before).abs().mean((1, 2, 3)) * replayed).mean()


def critic_hinge(real: Tensor, fake: Tensor) -> Tensor:
    """The critic's side of the adversarial loss, on patch scores [B, patches]."""
    return F.relu(1 - real).mean() + F.relu(1 + fake).mean()


def adversarial(fake: Tensor) -> Tensor:
    return -fake.mean()


def attribution(logits: Tensor, styles: Tensor, candidates: Tensor) -> Tensor:
    """Cross-entropy of telling each image's style [B] among candidate styles [K], which may repeat."""
    right = styles[:, None] == candidates
    return (logits.logsumexp(1) - logits.masked_fill(~right, -1e4).logsumexp(1)).mean()


def _power_and_means(maps: Tensor) -> Tensor:
    return torch.cat([maps.square().mean()[None], maps.mean((0, 2, 3))])
