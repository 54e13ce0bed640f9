"""The network of the `open` profile, which paints with marks that follow the photo's forms.

    picture = sigmoid(palette(photo) + gate * marks + residual)

The prompt alone chooses the palette, and how much of each mark to use and in which ink. The decoder, which sees the
photo through style attention, gates the marks from place to place and adds what they cannot draw.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.errors import UserError
from txst.style.config import NetworkSettings
from txst.style.model import marks
from txst.style.model.encoder import Encoder, FeatureMaps
from txst.style.model.marks import CHANNELS, PATTERNS, RULED, UNDERPAINTINGS
from txst.style.model.network import Decoder, LayerMoments, Network, Squash
from txst.style.model.treatments import TONES, TREATMENTS, palette_of, treatment_weights

MARKS = "marks"  # the key under which feature maps may hold the photos' marks, if those are drawn already
GUIDES, GUIDED_STRIDES = 8, (4, 2)  # mixtures of the marks that the decoder sees, and the levels that receive them
THRESHOLD = 1.5  # a treatment shows once its score passes this, in deviations over the prompts
CHOICES = [len(UNDERPAINTINGS), 3 * len(PATTERNS), TONES, 9]  # what the prompt sets; the last is a matrix on RGB
CODE_SIZE = 0.5  # the code is held at this deviation; left to grow, it drives a style to black or white
LEAST_GATE = 0.65  # without a floor, training closes the gate, and the picture is only a filtered photo
# Where training starts: mostly strokes, each a little lighter or darker than the next.
FIRST_LOGITS = {"photo": -3.0, "flat": 1.0, "thin strokes": 1.0, "broad strokes": 1.0}
FIRST_INKS = {"thin tone": 0.2, "broad tone": 0.2}


class StrokeNetwork(Decoder):
    # Stored with the weights that were learnt on them.
    treatment_underpaintings: Tensor
    treatment_inks: Tensor
    treatment_tones: Tensor

    def __init__(self, encoder: Encoder, settings: NetworkSettings) -> None:
        super().__init__(encoder, settings, finest=2)
        if self.strides[0] < max(GUIDED_STRIDES):
            raise UserError("network.strokes needs an attention layer at 1/4 size or deeper.")
        self.code_width, self.stride = settings.code_width + len(TREATMENTS), marks.LARGEST_CELL
        self.correct = nn.Linear(settings.code_width, len(TREATMENTS) - len(RULED), bias=False)
        self.choose = nn.Linear(settings.code_width, sum(CHOICES), bias=False)
        for layer in (self.correct, self.choose):
            nn.init.zeros_(layer.weight)
        self.mix = nn.Linear(settings.code_width, GUIDES * CHANNELS)
        self.guides = nn.ModuleList(
            nn.Conv2d(GUIDES, self.widths[self.strides.index(stride)], stride, stride, bias=False)
            for stride in GUIDED_STRIDES
        )
        # The decoder stops at half size, where its kernels are efficient, and gives 2x2 pixels of RGB and gate.
        self.to_pixels = nn.Conv2d(self.widths[-1], 16, 3, padding=1)
        self.to_pixels.weight.data *= 0.3
        for name, weights in zip(("underpaintings", "inks", "tones"), treatment_weights(), strict=True):
            self.register_buffer(f"treatment_{name}", weights)

    def forward(
        self,
        photos: Tensor,
        maps: FeatureMaps,
        code: Tensor,
        noise: Tensor,
        moments: LayerMoments = None,
        origin: Tensor | None = None,
    ) -> Tensor:
        """As `Network.forward`. The code ends with the prompt's score for each treatment."""
        origin = photos.new_zeros(2) if origin is None else origin
        drawn = maps[MARKS] if MARKS in maps else marks.draw_marks(photos, noise, origin)
        code, scores = code[:, : -len(TREATMENTS)], code[:, -len(TREATMENTS) :]
        code = CODE_SIZE * F.layer_norm(code, [self.settings.code_width])
        with torch.autocast(code.device.type, enabled=False):
            weights, tint = self._weights(code.float(), scores.float())
        mixed = (weights @ drawn.flatten(2)).reshape(photos.shape[0], -1, photos.shape[2], photos.shape[3])
        plain, marked, guides = mixed.split([3, 3, GUIDES], dim=1)
        guided = {stride: layer(guides) for stride, layer in zip(GUIDED_STRIDES, self.guides, strict=True)}
        decoded = self.to_pixels(self.decode(photos, maps, code, noise, moments, guided))
        residual, gate = F.pixel_shuffle(decoded, 2).float().split([3, 1], dim=1)
        residual = 0.4 * residual + 0.6 * residual.mean(1, keepdim=True)  # colour changes more slowly than light
        gate = LEAST_GATE + 2 * (1 - LEAST_GATE) * gate.sigmoid()
        return Squash.apply(plain + tint[:, :, None, None] + gate * marked + residual)

    def _weights(self, code: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """A matrix from the marks to the plain picture, the marked one's difference from it, and the guides.

        Returns it as [B, 3 + 3 + GUIDES, CHANNELS], and the palette's constant [B, 3].
        """
        # A frozen parent's weights are held in bf16 while its child trains.
        corrections, choices, mixtures = (
            F.linear(code, layer.weight.float(), None if layer.bias is None else layer.bias.float())
            for layer in (self.correct, self.choose, self.mix)
        )
        strengths = self._strengths(0.3 * corrections, scores)
        logits, inks, tones, hues = (0.3 * choices).split(CHOICES, dim=1)

        first = logits.new_tensor([FIRST_LOGITS.get(name, -1.0) for name in UNDERPAINTINGS])
        shares = (first + 4 * logits + 3 * strengths @ self.treatment_underpaintings).softmax(1)
        palette, tint = palette_of(tones + strengths @ self.treatment_tones)
        palette, photo = palette + 0.5 * hues.reshape(-1, 3, 3), torch.eye(len(UNDERPAINTINGS), device=code.device)[:1]
        plain, under = ((palette[:, :, None] * part[:, None, :, None]).flatten(2) for part in (photo, shares - photo))

        free = torch.ones_like(inks[:, : len(PATTERNS) - len(RULED)])
        allowed = torch.cat([free, strengths[:, -len(RULED) :]], dim=1)[:, None]
        inks = inks.reshape(-1, 3, len(PATTERNS))
        inks = 0.5 * inks + inks.mean(1, keepdim=True) + inks.new_tensor([FIRST_INKS.get(name, 0) for name in PATTERNS])
        inks = allowed * inks + (strengths @ self.treatment_inks.flatten(1)).reshape(-1, 3, len(PATTERNS))

        seen = torch.cat([torch.full_like(under[:, :1], 0.4), allowed], dim=2)
        guides = 0.5 * seen * mixtures.reshape(-1, GUIDES, CHANNELS)
        return torch.cat([F.pad(plain, (0, len(PATTERNS))), torch.cat([under, inks], dim=2), guides], dim=1), tint

    def _strengths(self, corrections: Tensor, scores: Tensor) -> Tensor:
        """Of each treatment, [B, T]. A prompt gets at most one ruled pattern, and training cannot add one."""
        free, ruled = scores.split([len(TREATMENTS) - len(RULED), len(RULED)], dim=1)
        ruled = ruled * (ruled >= ruled.amax(1, keepdim=True))
        return (torch.cat([free + corrections, ruled], dim=1) - THRESHOLD).clamp(0, 1)


def network_for(encoder: Encoder, settings: NetworkSettings) -> Decoder:
    return (StrokeNetwork if settings.strokes else Network)(encoder, settings)
