"""The critic: a conditional patch discriminator, used only in training. Without it the network learns only tints.

Small heads read the frozen encoder's layers, and one reads the pixels. Each gives every patch two answers:
is it a real painting in this style, and which style is it? Styles enter by their CLIP embedding, not by a
table, so the critic's size does not grow with their number.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.model.encoder import Encoder, FeatureMaps

STYLE_GAIN = 4.0  # embeddings have length 1, and at that size the heads learn the styles too slowly


class CriticOutput(NamedTuple):
    realness: Tensor  # [B, patches]
    attribution: Tensor  # [B, candidate styles], logits


class SpectralConv(nn.Conv2d):
    """Spectral norm, by one power iteration a step, however often the critic runs in that step."""

    direction: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2)
        self.register_buffer("direction", F.normalize(torch.randn(outputs), dim=0))

    def normalized_weight(self) -> Tensor:
        matrix = self.weight.flatten(1)
        with torch.no_grad():
            right = F.normalize((matrix * self.direction[:, None]).sum(0), dim=0)
            left = F.normalize((matrix * right).sum(1), dim=0)
            self.direction.copy_(left)
        return self.weight / ((matrix * right).sum(1) * left).sum()


class Head(nn.Module):
    def __init__(self, convs: list[SpectralConv], dimensions: int) -> None:
        super().__init__()
        self.convs: Any = nn.ModuleList(convs)
        self.from_style = nn.Linear(dimensions, 2 * convs[-1].out_channels)

    def forward(
        self, real: Tensor, fake: Tensor, styles: Tensor, candidates: Tensor
    ) -> tuple[CriticOutput, CriticOutput, CriticOutput]:
        """Outputs for the real and the detached fake images, which train this head; then for the network's loss."""
        weights = [(conv.normalized_weight(), conv.bias) for conv in self.convs]
        realness = self.from_style(STYLE_GAIN * styles).chunk(2, 1)[0]
        attribution = self.from_style(STYLE_GAIN * candidates).chunk(2, 1)[1]
        both = self._score(torch.cat([real, fake.detach()]), weights, realness.repeat(2, 1), attribution)
        frozen = [(weight.detach(), bias.detach()) for weight, bias in weights]
        count = len(real)
        return (
            CriticOutput(both.realness[:count], both.attribution[:count]),
            CriticOutput(both.realness[count:], both.attribution[count:]),
            self._score(fake, frozen, realness.detach(), attribution.detach()),
        )

    def _score(self, x: Tensor, weights: list, realness: Tensor, attribution: Tensor) -> CriticOutput:
        for conv, (weight, bias) in zip(self.convs, weights, strict=True):
            x = F.leaky_relu(F.conv2d(x, weight, bias, conv.stride, conv.padding), 0.2)
        x = x.permute(0, 2, 3, 1).flatten(1, 2)  # [B, patches, C]
        patches = (x @ realness[..., None])[..., 0].float()
        return CriticOutput(patches, (x.mean(1) @ attribution.T).float())


class Critic(nn.Module):
    scales: Tensor  # each layer's typical size, which normalises any backbone's features
    spread: Tensor  # of each encoder statistic over the paintings: the unit of the style loss

    def __init__(self, encoder: Encoder, dimensions: int) -> None:
        super().__init__()
        self.layers = [name for name in encoder.settings.layers if encoder.strides[name] >= 4]
        pixels = [SpectralConv(3, 32, 4, 2), SpectralConv(32, 48, 3, 2), SpectralConv(48, 96, 3, 2)]
        self.heads = nn.ModuleList([Head(pixels, dimensions)])
        for name in self.layers:
            width = 64 if encoder.strides[name] == 4 else 128
            first = SpectralConv(encoder.channels[name], width, 1)
            second = SpectralConv(width, 128, 3, stride=2 if encoder.strides[name] <= 8 else 1)
            self.heads.append(Head([first, second], dimensions))
        self.register_buffer("scales", torch.ones(len(self.layers)))
        self.register_buffer("spread", torch.ones(2 * sum(encoder.channels.values())))

    def views(self, images: Tensor, maps: FeatureMaps) -> list[Tensor]:
        """Each head's input."""
        scaled = [maps[name] / self.scales[index] for index, name in enumerate(self.layers)]
        return [(images - 0.5) * 4, *scaled]
