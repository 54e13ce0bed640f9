"""The prompt space of the `open` profile, in which any painting and any text has a place.

A prompt has three parts:

    1            a constant, by which `code_of` undoes the scaling to unit length
    look  [96]   principal components of a painting's encoder statistics, colours and CLIP embedding
    words [160]  principal components of a text's CLIP embedding; zero for a painting

A text borrows its look from the paintings that CLIP finds nearest to it, which gives it real brushwork. Its words
let the CLIP loss take it beyond the collection.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from txst.style.config import ClipSettings
from txst.style.model.clip import ClipSpace
from txst.style.model.encoder import Encoder, spread_of
from txst.style.model.pixels import COLOUR_MOMENTS
from txst.style.model.towers import Towers, load_towers
from txst.style.names import Style

# Each part of a code as (components, typical length).
STATISTICS, COLOURS, PICTURE, WORDS = (56, 0.8), (COLOUR_MOMENTS, 0.5), (32, 0.4), (160, 1.0)
MEASURED_WIDTH = STATISTICS[0] + COLOURS[0]
LOOK_WIDTH = MEASURED_WIDTH + PICTURE[0]
CODE_WIDTH = LOOK_WIDTH + WORDS[0]
ANCHOR = 8.0  # the constant. It outweighs the code, so that blending unit prompts is a weighted mean of their codes.
NEIGHBOURS = 8
LOOKS_MOTIF_SHARE = 0.5  # of a motif's score, beside the words', which CLIP reads more surely
ENOUGH_LOOKS = 5 * LOOK_WIDTH  # a regression on fewer paintings gives a new one motifs at random


class Components(nn.Module):
    """Principal components, half whitened: rare directions count for more, but noise is not blown up."""

    centre: Tensor
    basis: Tensor

    def __init__(self, inputs: int, components: int, length: float) -> None:
        super().__init__()
        self.length = length
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("basis", torch.zeros(inputs, components))

    def fit(self, rows: Tensor, *, standardise: bool = False) -> None:
        """rows: [N, inputs]. With fewer rows than components, the surplus components stay zero."""
        self.centre.copy_(rows.mean(0))
        unit = spread_of(rows) if standardise else torch.ones_like(self.centre)
        centred = ((rows - self.centre) / unit).double()
        variances, directions = (part.flip(-1) for part in torch.linalg.eigh(centred.T @ centred))
        count = min(self.basis.shape[1], int((variances > 1e-6 * variances[0]).sum()))
        basis = directions[:, :count] / variances[:count] ** 0.25
        basis *= self.length / (centred @ basis).square().sum(1).mean().sqrt()
        self.basis.zero_()[:, :count] = basis / unit[:, None]

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) @ self.basis


class OpenSpace(ClipSpace):
    """CLIP itself is not among its weights: training loads it by name, and an export carries it in 8 bits."""

    wordings = ("{}", "in the style of {}")  # a text's CLIP embedding is the unit mean over these
    keys: Tensor  # [M, E], the bank's paintings in CLIP's space, centred and of unit length
    looks: Tensor  # [M, LOOK_WIDTH]
    motif_axes: Tensor  # [the code's last values, motifs]

    def __init__(self, settings: ClipSettings, styles: Sequence[Style], encoder: Encoder) -> None:
        super().__init__(settings, styles, 1 + CODE_WIDTH)
        self.statistics = Components(2 * sum(encoder.channels.values()), *STATISTICS)
        self.colours = Components(COLOUR_MOMENTS, *COLOURS)
        self.picture, self.words = Components(0, *PICTURE), Components(0, *WORDS)  # sized by `fit` or by loading
        self.register_buffer("keys", torch.zeros(0, 0))
        self.register_buffer("looks", torch.zeros(0, LOOK_WIDTH))
        self.register_buffer("motif_axes", torch.zeros(0, 0))
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    def towers(self) -> Towers:
        return load_towers(self.settings.name, self.settings.pretrained).to(self.keys.device)

    def fit(self, pictures: Tensor, statistics: Tensor, colours: Tensor, texts: Tensor) -> None:
        """Choose the axes, from the collection's paintings and the training texts."""
        self.picture, self.words = Components(pictures.shape[1], *PICTURE), Components(texts.shape[1], *WORDS)
        self.statistics.fit(statistics, standardise=True)
        self.colours.fit(colours, standardise=True)
        self.picture.fit(pictures)
        self.words.fit(texts)

    def fit_motifs(self, plain: Tensor, patterned: Tensor, texts: Tensor) -> None:
        """From CLIP's view of photos as they are [E], and under each motif [motifs, E]."""
        self.motif_axes = _motif_axes(plain, patterned, texts - self.words.centre, self.words(texts))

    def fit_motifs_of_looks(self, plain: Tensor, patterned: Tensor, pictures: Tensor, looks: Tensor) -> None:
        """After `fit_motifs`, lets a painting call for a motif too, and so a style whose paintings do."""
        by_look = _motif_axes(plain, patterned, pictures - self.picture.centre, looks)
        share = LOOKS_MOTIF_SHARE * min(1, len(looks) / ENOUGH_LOOKS)
        self.motif_axes = torch.cat([share * by_look, self.motif_axes])

    def fit_ruled_motifs(self, bare: Tensor, statistics: Tensor) -> None:
        """CLIP confuses the last motifs, which are ruled patterns, so a look's score is how much of each it holds.

        `bare` [R, S] and `statistics` [N, S] are the encoder's, of those patterns alone and of the paintings.
        """
        axes, count = torch.linalg.pinv(self.statistics(bare)), len(bare)
        deviations = (self.statistics(statistics) @ axes).std(0).clamp_min(1e-6)
        self.motif_axes[:LOOK_WIDTH, -count:] = F.pad(0.6 * axes / deviations, (0, 0, 0, LOOK_WIDTH - len(axes)))
        self.motif_axes[LOOK_WIDTH:, -count:] *= 0.4

    def motif_scores(self, codes: Tensor) -> Tensor:
        return codes[:, -len(self.motif_axes) :] @ self.motif_axes

    def set_bank(self, pictures: Tensor, looks: Tensor) -> None:
        """Set the paintings that a text may borrow its look from."""
        self.keys, self.looks = F.normalize(pictures - self.picture.centre, dim=1), looks

    def look(self, pictures: Tensor, statistics: Tensor, colours: Tensor) -> Tensor:
        return torch.cat([self.measured_look(statistics, colours), self.picture(pictures)], dim=1)

    def measured_look(self, statistics: Tensor, colours: Tensor) -> Tensor:
        """The part of a look that needs no CLIP."""
        return torch.cat([self.statistics(statistics), self.colours(colours)], dim=1)

    def neighbours(self, texts: Tensor) -> Tensor:
        """[B, E] -> places in the bank [B, K]. CLIP keeps texts and images apart, so each kind is centred."""
        return ((texts - self.words.centre) @ self.keys.T).topk(min(NEIGHBOURS, len(self.keys))).indices

    def prompt(self, looks: Tensor, texts: Tensor | None = None) -> Tensor:
        words = looks.new_zeros(looks.shape[0], WORDS[0]) if texts is None else self.words(texts)
        return F.normalize(torch.cat([torch.full_like(looks[:, :1], ANCHOR), looks, words], dim=1), dim=1)

    def text_prompt(self, clip_embedding: Tensor) -> Tensor:
        """Texts' unit CLIP embeddings [B, E] -> unit prompts [B, D]."""
        return self.prompt(self.looks[self.neighbours(clip_embedding)].mean(1), clip_embedding)

    def painting_prompt(self, clip_embedding: Tensor, statistics: Tensor, colours: Tensor) -> Tensor:
        """Paintings' features, all taken on the view that `images.whole_picture` gives -> unit prompts [B, D]."""
        return self.prompt(self.look(clip_embedding, statistics, colours))

    def code_of(self, prompts: Tensor) -> Tensor:
        return prompts[:, 1:] * (ANCHOR / prompts[:, :1])

    @property
    def code_width(self) -> int:
        return CODE_WIDTH


def _motif_axes(plain: Tensor, patterned: Tensor, centred: Tensor, codes: Tensor) -> Tensor:
    """A map from `codes` [N, C] to how far their `centred` CLIP embeddings [N, E] lean to each motif, in deviations."""
    directions = patterned - patterned.mean(0)
    # Project out the direction of the plain photo, or faint motifs would score high for every realistic style.
    to_photo = F.normalize(plain - patterned.mean(0), dim=0)
    scores = centred @ (directions - (directions @ to_photo)[:, None] * to_photo).T
    return torch.linalg.pinv(codes) @ (scores / (scores.std(0) * scores.std()).sqrt())


def _take_stored_shapes(space: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The bank's size depends on the collection, and CLIP's width on a model that need not be loaded."""
    for name, buffer in space.named_buffers():
        if name != "style_embeddings" and prefix + name in stored:
            buffer.resize_(stored[prefix + name].shape)
