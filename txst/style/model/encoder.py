"""The frozen convolutional encoder: a timm ResNet or VGG, cut after the deepest layer in use."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from txst.errors import UserError
from txst.style.config import EncoderSettings
from txst.trainer.pretrained import timm_model

FeatureMaps = dict[str, Tensor]  # layer name -> [B, C, H, W]
Moments = tuple[Tensor, Tensor]  # channel means and deviations, each [B, C]


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any, settings: EncoderSettings) -> None:
        super().__init__()
        self.settings = settings
        self.architecture: str = backbone.pretrained_cfg["architecture"]
        if type(backbone).__name__ not in ("ResNet", "VGG"):
            raise UserError(f'encoder.name must be a ResNet or a VGG; "{settings.name}" is neither.')
        _fold_batch_norms(backbone.eval())
        steps = dict(_steps(backbone))
        steps = {_vgg_name(name, steps, settings.layers): step for name, step in steps.items()}
        if [name for name in steps if name in settings.layers] != list(settings.layers):
            raise UserError(f"encoder.layers must be layers of {self.architecture}, in order: {', '.join(steps)}.")
        self.names = list(steps)[: list(steps).index(settings.layers[-1]) + 1]
        self.steps = nn.ModuleList(steps[name] for name in self.names)
        self.register_buffer("mean", torch.tensor(backbone.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(backbone.pretrained_cfg["std"]).view(1, 3, 1, 1))
        self.requires_grad_(False)
        probe = self(torch.zeros(1, 3, 64, 64))
        self.channels = {name: maps.shape[1] for name, maps in probe.items()}
        self.strides = {name: 64 // maps.shape[2] for name, maps in probe.items()}

    def convolutions(self, layer: str) -> list[list[int]]:
        """The output channels of a VGG's convolutions up to `layer`, as one list for each scale."""
        if not self.architecture.startswith("vgg"):
            raise UserError("Only a VGG's decoder can be its mirror. Give network.widths and network.blocks.")
        scales: list[list[int]] = [[]]
        for step in self.steps[: self.names.index(layer) + 1]:
            if isinstance(step, nn.MaxPool2d):
                scales.append([])
            elif isinstance(step, nn.Conv2d):
                scales[-1].append(step.out_channels)
        return scales

    @classmethod
    def pretrained(cls, settings: EncoderSettings) -> Self:
        return cls(timm_model("encoder.name", settings.name), settings)

    @classmethod
    def blank(cls, architecture: str, settings: EncoderSettings) -> Self:
        """The same layers without the hub, to receive stored weights."""
        import timm

        return cls(timm.create_model(architecture, num_classes=0), settings)

    def forward(self, images: Tensor, layers: Sequence[str] | None = None) -> FeatureMaps:
        """images: [B, 3, H, W] in 0..1. Stops after the last of `layers`."""
        layers = layers or self.settings.layers
        x, maps = (images - self.mean) / self.std, {}
        for name, step in zip(self.names, self.steps, strict=True):
            x = step(x)
            if name in layers:
                maps[name] = x
                if len(maps) == len(layers):
                    break
        return maps


def moments(maps: Tensor) -> Moments:
    """Of [B, C, H, W], in fp32."""
    if torch.jit.is_tracing():  # an ONNX export needs plain operators, not the custom backward pass
        mean, power = maps.mean((2, 3)), (maps * maps).mean((2, 3))
    else:
        mean, power = _MeanAndPower.apply(maps.permute(0, 2, 3, 1))
    return mean, ((power - mean.square()).clamp_min(0) + 1e-5).sqrt()


class _MeanAndPower(torch.autograd.Function):
    """Of [B, H, W, C]. Autograd's own gradient makes several fp32 copies in the wrong layout: a fifth of a step."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(pixels)
        exact = pixels.to(torch.float32, copy=True)
        return exact.mean((1, 2)), exact.square_().mean((1, 2))

    @staticmethod
    def backward(ctx: Any, to_mean: Tensor, to_power: Tensor) -> Tensor:
        (pixels,) = ctx.saved_tensors
        count = pixels.shape[1] * pixels.shape[2]
        shift, scale = ((g / count).to(pixels.dtype)[:, None, None] for g in (to_mean, 2 * to_power))
        return torch.addcmul(shift, pixels, scale)


def statistics(maps: FeatureMaps) -> Tensor:
    """Every layer's moments side by side: [B, 2 * all channels]."""
    return torch.cat([moment for layer in maps.values() for moment in moments(layer)], dim=1)


def spread_of(rows: Tensor) -> Tensor:
    """Each column's deviation, with a floor for channels that are almost never active."""
    spread = rows.std(0)
    return spread + 0.1 * spread.mean()


def _steps(backbone: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, child in backbone.named_children():
        if name in ("global_pool", "pre_logits"):
            return
        if name == "features":
            yield from ((f"features.{index}", layer) for index, layer in child.named_children())
        else:
            yield name, child


def _vgg_name(name: str, steps: dict[str, nn.Module], wanted: Sequence[str]) -> str:
    """A VGG's activation may be asked for as in the papers: relu3_2, or relu3_last for the last before a pooling."""
    if not (name.startswith("features.") and isinstance(steps[name], nn.ReLU)):
        return name
    kinds = "".join({nn.ReLU: "r", nn.MaxPool2d: "|"}.get(type(step), ".") for step in steps.values())
    place = list(steps).index(name)
    blocks = kinds[: place + 1].split("|")
    aliases = [f"relu{len(blocks)}_{blocks[-1].count('r')}"]
    if kinds[place + 1 : place + 2] == "|":
        aliases.append(f"relu{len(blocks)}_last")
    return next((alias for alias in aliases if alias in wanted), name)


def _fold_batch_norms(backbone: nn.Module) -> None:
    """A frozen batch norm is a constant scale and shift, which the convolution before it can absorb."""
    for parent in list(backbone.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
