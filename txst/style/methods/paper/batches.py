"""Stage 2's batches: photos, and paintings of a few styles. The cost does not grow with the number of styles."""

import math
from collections.abc import Collection

import numpy as np
import torch

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.training.crops import Cropper, draw_styles, sample_rng
from txst.style.model.pixels import to_tensor
from txst.trainer import ranks
from txst.trainer.loop import Batch

NEGATIVE_STYLES = 16  # the negative classes of the attribution loss


class StyleBatches:
    """This rank's part of each step's batch. Styles are drawn evenly, except that `favoured` ones get a fixed share."""

    def __init__(self, dataset: Dataset, params: Params, favoured: Collection[int] = ()) -> None:
        self.params, self.photos = params, dataset.photos.train
        self.paintings = [split.train for split in dataset.styles.values()]
        self.everyone = range(len(self.paintings))
        self.favoured, self.others = sorted(favoured), sorted(set(self.everyone) - set(favoured))
        self.new_share = max(params.warm_start.new_style_share, len(self.favoured) / len(self.everyone))
        self.log_shares = torch.zeros(len(self.everyone))  # how often each is drawn, against an even draw
        if self.favoured and self.others:
            for group, share in ((self.favoured, self.new_share), (self.others, 1 - self.new_share)):
                self.log_shares[group] = math.log(share * len(self.everyone) / len(group))
        self.photo_cropper = Cropper(params.crops.photo_side, params.crops.size)
        self.painting_cropper = Cropper(params.crops.painting_side, params.crops.size)
        texture_cropper = Cropper(params.texture_side, params.crops.size)
        textures = [style.kind == "textures" for style in dataset.styles]
        self.croppers = [texture_cropper if texture else self.painting_cropper for texture in textures]
        self.outline_weights = torch.tensor([params.stage2.texture_outline if texture else 1.0 for texture in textures])

    def __call__(self, step: int) -> Batch:
        settings, size = self.params.stage2, self.params.crops.size
        rng = np.random.default_rng([self.params.seed, step])
        chosen = self._styles(rng, settings.styles_per_batch)
        styles = np.repeat(chosen, settings.samples_per_style)
        rivals = draw_styles(self.everyone, min(NEGATIVE_STYLES, len(self.everyone)), rng)
        candidates = list(dict.fromkeys([*chosen, *rivals]))[: max(len(rivals), len(chosen))]
        candidates += candidates[:1] * (max(len(rivals), len(chosen)) - len(candidates))
        rows, columns = (torch.arange(size - settings.jitter) + int(rng.integers(settings.jitter + 1)) for _ in "yx")
        own = ranks.own(len(styles))
        draws = [sample_rng(self.params.seed, step, place) for place in own]
        # A second noise for each painting that is also prompted with itself.
        noises = (*draws, *draws[: len(ranks.own(settings.identity_samples))])
        by_image = np.arange(len(styles)) < settings.image_prompted_styles * settings.samples_per_style
        return {
            "styles": torch.from_numpy(styles[own]),
            "all_styles": torch.from_numpy(styles),
            "candidates": torch.tensor(candidates),
            "log_shares": self.log_shares[candidates],
            "outline_weights": self.outline_weights[styles[own]],
            "replayed": torch.from_numpy(~np.isin(styles[own], self.favoured)),
            "by_image": torch.from_numpy(by_image[own]),
            "all_by_image": torch.from_numpy(by_image),
            "photos": to_tensor([self.photo_cropper.draw(self.photos, draw) for draw in draws]),
            "paintings": to_tensor(
                [self.croppers[s].draw(self.paintings[s], draw) for s, draw in zip(styles[own], draws, strict=True)]
            ),
            "noise": torch.from_numpy(np.stack([draw.standard_normal((1, size, size), np.float32) for draw in noises])),
            "rows": rows,
            "columns": columns,
        }

    def _styles(self, rng: np.random.Generator, count: int) -> list[int]:
        if not (self.favoured and self.others):
            return draw_styles(self.everyone, count, rng)
        new = int(self.new_share * count + rng.random())
        return rng.permutation(
            draw_styles(self.favoured, new, rng) + draw_styles(self.others, count - new, rng)
        ).tolist()
