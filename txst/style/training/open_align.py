"""Align, for an open model: embed the collection and the descriptions, and lay out the prompt space."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from txst.progress import Progress, no_progress
from txst.style.config import Params
from txst.style.data.dataset import Dataset
from txst.style.data.shards import Sample
from txst.style.model.clip import ClipSpace
from txst.style.model.encoder import Encoder, spread_of
from txst.style.model.open_space import OpenSpace
from txst.style.training import vocabulary
from txst.style.training.embedding import Embedder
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


def align_open(
    dataset: Dataset,
    encoder: Encoder,
    params: Params,
    parent: ClipSpace | None = None,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> tuple[OpenSpace, TrainingPrompts]:
    """A warm start keeps `parent`'s axes, because the network that it continues has learnt them."""
    space, device = OpenSpace(params.clip, list(dataset.styles), encoder), Hardware.choose(params.runtime).device
    embedder = Embedder(space.towers().to(device), encoder.to(device), space.wordings, cache)
    samples, places = paintings_of(dataset, params)
    shares = vocabulary.descriptions(params.align.descriptions, built_in=params.align.vocabulary)
    features = embedder.paintings(samples, progress)
    names, described = embedder.texts([style.name for style in space.styles], at_once=1), embedder.texts(list(shares))
    texts = torch.cat([names, described])
    if isinstance(parent, OpenSpace):
        space.load_state_dict({**parent.state_dict(), "style_embeddings": space.style_embeddings})
    else:
        space.fit(*features, texts)
        space.fit_motifs(*embedder.under_motifs(dataset.photos.train[: params.align.motif_photos]), texts)
    embedder.save()

    looks = space.look(*features)
    banked = torch.tensor([place for own in places for place in own[: max(1, MAX_BANK // len(places))]])
    space.stock_bank(features.pictures[banked], looks[banked])
    neighbours = banked[space.neighbours(described)]

    def for_texts(rows: Tensor) -> Tensor:
        """A name has the mean of its own paintings, and a description that of its neighbours."""
        return torch.cat(
            [torch.stack([rows[own.start : own.stop].mean(0) for own in places]), rows[neighbours].mean(1)]
        )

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
    )
