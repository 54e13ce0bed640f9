"""Drawing styles and crops for stage 2. The cost of a batch does not grow with the number of styles."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.training.crops import Cropper, draw_styles
from txst.trainer.loop import Batch


class StyleBatches(ABC):
    """Styles are drawn evenly, except that `favoured` ones, which a warm start adds, get a fixed share."""

    def __init__(self, dataset: Dataset, params: Params) -> None:
        self.params, self.photos = params, dataset.photos.train
        self.paintings = [split.train for split in dataset.styles.values()]
        self.all_styles = range(len(self.paintings))
        self.favour(())
        self.photo_cropper = Cropper(params.crops.photo_side, params.crops.size)
        painting_cropper = Cropper(params.crops.painting_side, params.crops.size)
        texture_cropper = Cropper(params.texture_side, params.crops.size)
        textures = [style.kind == "textures" for style in dataset.styles]
        self.croppers = [texture_cropper if texture else painting_cropper for texture in textures]
        self.outline_weights = torch.tensor([params.stage2.texture_outline if texture else 1.0 for texture in textures])

    def favour(self, favoured: Collection[int]) -> None:
        self.favoured, self.others = sorted(favoured), sorted(set(self.all_styles) - set(favoured))
        self.new_share = max(self.params.warm_start.new_style_share, len(self.favoured) / len(self.all_styles))
        self.log_shares = torch.zeros(len(self.all_styles))  # how often each is drawn, against an even draw
        if self.favoured and self.others:
            for group, share in ((self.favoured, self.new_share), (self.others, 1 - self.new_share)):
                self.log_shares[group] = math.log(share * len(self.all_styles) / len(group))

    def style_targets(self, of_crops: Tensor) -> Tensor:
        """The encoder statistics that the style loss aims at, whose spread becomes its unit."""
        return of_crops

    @abstractmethod
    def __call__(self, step: int) -> Batch:
        """This rank's part of the step's batch."""

    def _styles(self, rng: np.random.Generator, count: int) -> list[int]:
        if not (self.favoured and self.others):
            return draw_styles(self.all_styles, count, rng)
        new = int(self.new_share * count + rng.random())
        return rng.permutation(
            draw_styles(self.favoured, new, rng) + draw_styles(self.others, count - new, rng)
        ).tolist()
