"""The trained network: style attention at each scale, and a decoder that mirrors the encoder.

The decoder normalises nothing over space, so what it learns on small crops holds on whole photos.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.errors import UserError
from txst.style.config import NetworkSettings
from txst.style.model.attention import StyleAttention
from txst.style.model.encoder import Encoder, FeatureMaps, Moments
from txst.style.model.motifs import GUIDED_STRIDES, MOTIFS, Guides

COLOUR_STRIDE = 4  # with a finer view of the photo, the decoder copies it and the result looks photographic
SATURATED = 6.0  # beyond this logit a pixel is within one level of black or white

ByStride = dict[int, Tensor]
LayerMoments = dict[str, Moments] | None  # the whole photo's at each attention layer, when only a tile is painted


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


class _Modulate(torch.autograd.Function):
    """x * scale + shift + grain * noise, for x [B, C, H, W], noise [B, 1, H, W] and the rest [B, C].

    Written out because autograd would fill a whole feature map, in the wrong layout, for each factor's gradient.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, grain: Tensor, noise: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)
        sources = torch.stack([torch.ones_like(noise), noise], dim=-1).flatten(1, 3)  # [B, H * W, 2]
        ctx.save_for_backward(pixels, scale, sources)
        added = (sources @ torch.stack([shift, grain], dim=1)).view(pixels.shape)
        return added.addcmul_(pixels, scale[:, None, None]).permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        pixels, scale, sources = ctx.saved_tensors
        gradient = to_output.permute(0, 2, 3, 1).contiguous()
        to_shift, to_grain = (sources.transpose(1, 2) @ gradient.flatten(1, 2)).unbind(1)
        to_x = (gradient * scale[:, None, None]).permute(0, 3, 1, 2)
        return to_x, (gradient * pixels).sum((1, 2)), to_shift, to_grain, None


class Squash(torch.autograd.Function):
    """A sigmoid whose gradient pulls saturated logits back. A plain one has none there, and the output stays white."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        pixels = logits.sigmoid()
        ctx.save_for_backward(logits, pixels)
        return pixels

    @staticmethod
    def backward(ctx: Any, to_pixels: Tensor) -> Tensor:
        logits, pixels = ctx.saved_tensors
        overshoot = F.softshrink(logits, SATURATED).clamp(-1, 1)
        return to_pixels * pixels * (1 - pixels) + overshoot * to_pixels.abs().mean((1, 2, 3), keepdim=True)


class Modulation(nn.Module):
    """Per channel, the style sets a scale, a shift and how much noise to add; then the activation."""

    def __init__(self, channels: int, code_width: int) -> None:
        super().__init__()
        self.from_code = nn.Linear(code_width, 3 * channels)
        nn.init.zeros_(self.from_code.weight)
        nn.init.zeros_(self.from_code.bias)

    def forward(self, x: Tensor, code: Tensor, noise: Tensor) -> Tensor:
        scale, shift, grain = self.from_code(code).chunk(3, dim=1)
        if torch.jit.is_tracing():  # an ONNX export needs plain operators, not the custom backward pass
            scale, shift, grain = (factor[:, :, None, None] for factor in (1 + scale, shift, grain))
            return activate(x * scale + shift + grain * noise)
        return activate(_Modulate.apply(x, 1 + scale, shift, grain, noise.to(x.dtype)))


class Block(nn.Module):
    def __init__(self, channels: int, code_width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.modulate = Modulation(channels, code_width)
        self.second = nn.Conv2d(channels, channels, 3, padding=1, bias=False)

    def forward(self, x: Tensor, code: Tensor, noise: Tensor) -> Tensor:
        return x + self.second(self.modulate(self.first(x), code, noise))


class Layer(nn.Module):
    """One of a mirrored VGG's convolutions."""

    def __init__(self, channels: int, code_width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(self.conv.weight, 0.2)  # with no shortcut, the default would fade the signal
        self.modulate = Modulation(channels, code_width)

    def forward(self, x: Tensor, code: Tensor, noise: Tensor) -> Tensor:
        return self.modulate(self.conv(x), code, noise)


class Enlarge(nn.Module):
    """Narrow, repeat each pixel, then convolve: a transposed convolution would leave a checkerboard."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.smooth = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        with torch.autocast(x.device.type, enabled=False):  # autocast would upsample in fp32
            x = F.interpolate(x, scale_factor=2.0)
        return self.smooth(x)


class Level(nn.Module):
    """One scale of the decoder: takes in the coarser level and whatever is read from the photo at this scale."""

    def __init__(self, coarser: int, lateral: int, channels: int, blocks: Iterable[nn.Module], code_width: int) -> None:
        super().__init__()
        self.from_coarser = Enlarge(coarser, channels) if coarser else None
        self.from_lateral = nn.Conv2d(lateral, channels, 1, bias=False) if lateral else None
        self.modulate = Modulation(channels, code_width)
        self.blocks = nn.ModuleList(blocks)

    def forward(
        self, coarser: Tensor | None, lateral: list[Tensor], code: Tensor, noise: Tensor, guide: Tensor | None = None
    ) -> Tensor:
        parts = []
        if self.from_coarser is not None and coarser is not None:
            parts.append(self.from_coarser(coarser))
        if self.from_lateral is not None:
            parts.append(self.from_lateral(torch.cat(lateral, dim=1)))
        if guide is not None:
            parts.append(guide)
        x = self.modulate(sum(parts[1:], parts[0]), code, noise[:, :1])
        for index, block in enumerate(self.blocks, start=1):
            channel = index % noise.shape[1]
            x = block(x, code, noise[:, channel : channel + 1])
        return x


class Decoder(nn.Module):
    """Style attention, and the levels from the deepest attention layer up to 1/`finest` of the photo's size."""

    to_pixels: nn.Conv2d

    def __init__(self, encoder: Encoder, settings: NetworkSettings, finest: int) -> None:
        super().__init__()
        self.settings, self.code_width = settings, settings.code_width
        self.layers = encoder.settings.attention_layers
        self.layer_strides = [encoder.strides[name] for name in self.layers]
        self.widths, counts, block = _shape(encoder, settings)
        self.strides = [finest * 2**level for level in reversed(range(len(self.widths)))]
        self.stride = max(self.layer_strides)  # a picture's sides must be multiples of it
        if self.strides[0] != self.stride:
            raise UserError(
                f"The deepest attention layer is at 1/{self.stride} size, "
                f"so network.widths needs {(self.stride // finest).bit_length()} entries."
            )
        channels = [encoder.channels[name] for name in self.layers]
        self.attention = nn.ModuleList(StyleAttention(c, settings.code_width, settings.style_tokens) for c in channels)
        self.levels = nn.ModuleList()
        for stride, coarser, width, count in zip(self.strides, (0, *self.widths), self.widths, counts, strict=False):
            lateral = sum(c for c, at in zip(channels, self.layer_strides, strict=True) if at == stride)
            lateral += 3 if stride == COLOUR_STRIDE else 0  # the photo's own colours
            blocks = (block(width, settings.code_width) for _ in range(count))
            self.levels.append(Level(coarser, lateral, width, blocks, settings.code_width))

    @property
    def has_motifs(self) -> bool:
        return self.settings.strokes or self.settings.motifs

    def kernels(self) -> list[nn.Parameter]:
        """The hidden convolutions' weights."""
        return [weight for weight in self.levels.parameters() if weight.ndim == 4]

    def decode(
        self, photos: Tensor, maps: FeatureMaps, code: Tensor, noise: Tensor, moments: LayerMoments, guided: ByStride
    ) -> Tensor:
        """The finest level's features. `guided` holds what to add to a level, by its stride."""
        x = None
        for stride, level in zip(self.strides, self.levels, strict=True):
            lateral = [
                attend(maps[name], code, moments and moments[name])
                for name, at, attend in zip(self.layers, self.layer_strides, self.attention, strict=True)
                if at == stride
            ]
            if stride == COLOUR_STRIDE:
                lateral.append(((F.avg_pool2d(photos, stride) - 0.5) * 8).to(code.dtype))
            x = level(x, lateral, code, F.pixel_unshuffle(noise, stride), guided.get(stride))
        assert x is not None
        return x


class Network(Decoder):
    """The decoder makes every pixel itself."""

    def __init__(self, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__(encoder, settings, finest=1)
        self.to_pixels = nn.Conv2d(self.widths[-1], 3, 3, padding=1)
        self.guides = None
        if settings.motifs:
            if self.strides[0] < max(GUIDED_STRIDES):
                raise UserError("network.motifs needs an attention layer at 1/4 size or deeper.")
            guided = [self.widths[self.strides.index(stride)] for stride in GUIDED_STRIDES]
            self.guides, self.code_width = Guides(settings.code_width, guided), settings.code_width + MOTIFS

    def forward(
        self,
        photos: Tensor,
        maps: FeatureMaps,
        code: Tensor,
        noise: Tensor,
        moments: LayerMoments = None,
        origin: Tensor | None = None,
    ) -> Tensor:
        """photos: [B, 3, H, W] in 0..1; code: [B, code_width]; noise: [B, 1, H, W], unit normal.

        `origin` is the row and column at which a tile starts, so that a motif runs on from one tile to the next.
        """
        if not self.guides:
            return Squash.apply(self.to_pixels(self.decode(photos, maps, code, noise, moments, {})).float())
        origin = torch.zeros(2, dtype=torch.long, device=photos.device) if origin is None else origin
        code, scores = code[:, :-MOTIFS], code[:, -MOTIFS:]
        strengths = self.guides.strengths(code, scores)
        guided = {stride: self.guides.features(photos, stride, origin, code, strengths) for stride in GUIDED_STRIDES}
        logits = self.to_pixels(self.decode(photos, maps, code, noise, moments, guided)).float()
        return Squash.apply(logits + self.guides.shading(photos, origin, strengths))


def _shape(encoder: Encoder, settings: NetworkSettings) -> tuple[Sequence[int], Sequence[int], type[Block | Layer]]:
    """Each level's width and number of blocks, deepest first, and the kind of block."""
    if settings.widths and settings.blocks:
        return settings.widths, settings.blocks, Block
    # A mirror has as many convolutions at each scale as the encoder, and each level begins with one of its own.
    scales = encoder.convolutions(max(encoder.settings.attention_layers, key=encoder.names.index))[::-1]
    return [scale[-1] for scale in scales], [len(scale) - 1 for scale in scales], Layer


def prompt_mapper(dimensions: int, code_width: int) -> nn.Module:
    """From a unit CLIP embedding [B, D] to the style code [B, code_width]."""
    first = nn.Linear(dimensions, code_width)
    nn.init.normal_(first.weight)  # the input has length 1, not variance 1
    return nn.Sequential(first, nn.LeakyReLU(0.2), nn.Linear(code_width, code_width))
