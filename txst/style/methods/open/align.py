"""Align, for an open model: embed the collection and the descriptions, and lay out the prompt space."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from txst.style import vocabulary
from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.curation.shards import Sample
from txst.style.methods.open.embedding import Embedder
from txst.style.methods.open.patch_clip import PatchClip
from txst.style.methods.open.signatures import fit_signatures
from txst.style.model.clip import ClipSpace
from txst.style.model.encoder import Encoder, spread_of
from txst.style.model.open_space import OpenSpace
from txst.support.progress import Progress
from txst.trainer.hardware import Hardware

PROMPTS_FILE = "prompts.safetensors"
MAX_BANK = 8192  # paintings that a model stores for texts to borrow from, 20 MB


@dataclass(frozen=True)
class TrainingPrompts:
    """What stage 2 draws from. The rows of `prompts` are the styles' names, the descriptions, then the paintings."""

    prompts: Tensor  # [rows, D]
    statistics: Tensor  # [rows, S], the style loss's target
    colours: Tensor  # [rows, COLOUR_MOMENTS], the colour loss's target
    colour_spread: Tensor  # [COLOUR_MOMENTS], over the paintings
    texts: Tensor  # [names + descriptions, E], CLIP's unit embeddings
    a_photo: Tensor  # [E], of the text "a photo"
    neighbours: Tensor  # [descriptions, K], the paintings that each borrows its look from
    shares: Tensor  # [descriptions], how often each is drawn
    # From `fit_signatures`, on the encoder's features and on CLIP's. The last signature is that of photos.
    encoder_axes: Tensor
    encoder_signatures: Tensor
    clip_axes: Tensor
    clip_signatures: Tensor

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: tensor.contiguous() for name, tensor in vars(self).items()}, folder / PROMPTS_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_file(folder / PROMPTS_FILE))


def paintings_of(dataset: Dataset, params: Params) -> tuple[list[Sample], list[range]]:
    """The paintings that an open model learns from, and each style's places among them."""
    by_style = [split.train[: params.align.max_per_style] for split in dataset.styles.values()]
    ends = accumulate(map(len, by_style), initial=0)
    return [sample for samples in by_style for sample in samples], [range(*span) for span in pairwise(ends)]


def align(
    dataset: Dataset, encoder: Encoder, params: Params, parent: ClipSpace | None, cache: Path | None, progress: Progress
) -> tuple[OpenSpace, TrainingPrompts]:
    """A warm start keeps `parent`'s axes, because the network that it continues has learnt them."""
    space, hardware = OpenSpace(params.clip, list(dataset.styles), encoder), Hardware.choose(params.runtime)
    device = hardware.device
    embedder = Embedder(space.towers().to(device), encoder.to(device), space.wordings, cache, hardware)
    samples, places = paintings_of(dataset, params)
    shares = vocabulary.descriptions(
        params.align.descriptions, built_in=params.align.vocabulary, removed=dataset.removed
    )
    features = embedder.paintings([samples[span.start : span.stop] for span in places], progress)
    names, described = embedder.texts([style.name for style in space.styles], at_once=1), embedder.texts(list(shares))
    texts = torch.cat([names, described])
    if isinstance(parent, OpenSpace):
        space.load_state_dict({**parent.state_dict(), "style_embeddings": space.style_embeddings})
    else:
        space.fit(*features, texts)
        views = embedder.under_motifs(dataset.photos.train[: params.align.motif_photos], strokes=params.network.strokes)
        space.fit_motifs(*views, texts)
        if params.network.strokes:
            space.fit_motifs_of_looks(*views, features.pictures, space.look(*features))
            space.fit_ruled_motifs(embedder.ruled_patterns(), features.statistics)
    signatures = _signatures(dataset, embedder, params)
    embedder.save()

    looks = space.look(*features)
    banked = torch.tensor([place for span in places for place in span[: max(1, MAX_BANK // len(places))]])
    space.set_bank(features.pictures[banked], looks[banked])
    neighbours = banked[space.neighbours(described)]

    def for_texts(rows: Tensor) -> Tensor:
        """A name has the mean of its style's paintings, and a description that of its neighbours."""
        of_names = torch.stack([rows[span.start : span.stop].mean(0) for span in places])
        return torch.cat([of_names, rows[neighbours].mean(1)])

    prompts = torch.cat([space.prompt(for_texts(looks), texts), space.prompt(looks)])
    space.style_embeddings.copy_(prompts[: len(names)])
    with torch.no_grad():
        a_photo = embedder.towers.text(embedder.towers.tokenize(["a photo"]))[0].cpu()
    return space, TrainingPrompts(
        prompts=prompts,
        statistics=torch.cat([for_texts(features.statistics), features.statistics]),
        colours=torch.cat([for_texts(features.colours), features.colours]),
        colour_spread=spread_of(features.colours),
        texts=texts,
        a_photo=a_photo,
        neighbours=neighbours,
        shares=torch.tensor(list(shares.values())),
        **signatures,
    )


def _signatures(dataset: Dataset, embedder: Embedder, params: Params) -> dict[str, Tensor]:
    """The signatures of the styles, and of photos as one more style, which no picture should be taken for."""
    crops, clip = params.crops, PatchClip(embedder.towers, params.stage2.open.clip_side)
    sides = [params.texture_side if style.kind == "textures" else crops.painting_side for style in dataset.styles]
    by_style = [
        embedder.crops(split.train[: params.align.max_per_style], side, crops.size, clip)
        for split, side in zip((*dataset.styles.values(), dataset.photos), (*sides, crops.photo_side), strict=True)
    ]
    styles = torch.tensor([style for style, (rows, _) in enumerate(by_style) for _ in rows])
    fitted = {}
    for name, features in zip(("encoder", "clip"), zip(*by_style, strict=True), strict=True):
        fitted[f"{name}_axes"], fitted[f"{name}_signatures"] = fit_signatures(torch.cat(features), styles)
    return fitted
