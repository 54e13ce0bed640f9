"""Stage 2's batches: a few styles, each with several photos and paintings, so that the contrastive loss has pairs."""

import numpy as np
import torch

from txst.style.model.pixels import to_tensor
from txst.style.training.crops import draw_styles, sample_rng
from txst.style.training.sampling import StyleBatches
from txst.trainer import ranks
from txst.trainer.loop import Batch

NEGATIVE_STYLES = 16  # the negative classes of the attribution loss


class PairedBatches(StyleBatches):
    def __call__(self, step: int) -> Batch:
        settings, size = self.params.stage2, self.params.crops.size
        rng = np.random.default_rng([self.params.seed, step])
        chosen = self._styles(rng, settings.styles_per_batch)
        styles = np.repeat(chosen, settings.samples_per_style)
        negatives = draw_styles(self.all_styles, min(NEGATIVE_STYLES, len(self.all_styles)), rng)
        candidates = list(dict.fromkeys([*chosen, *negatives]))[: max(len(negatives), len(chosen))]
        candidates += candidates[:1] * (max(len(negatives), len(chosen)) - len(candidates))
        rows, columns = (torch.arange(size - settings.jitter) + int(rng.integers(settings.jitter + 1)) for _ in "yx")
        local = ranks.own(len(styles))  # this rank's samples
        draws = [sample_rng(self.params.seed, step, place) for place in local]
        # A second noise for each painting that is also prompted with itself.
        noises = (*draws, *draws[: len(ranks.own(settings.identity_samples))])
        by_image = np.arange(len(styles)) < settings.image_prompted_styles * settings.samples_per_style
        return {
            "styles": torch.from_numpy(styles[local]),
            "all_styles": torch.from_numpy(styles),
            "candidates": torch.tensor(candidates),
            "log_shares": self.log_shares[candidates],
            "outline_weights": self.outline_weights[styles[local]],
            "replayed": torch.from_numpy(~np.isin(styles[local], self.favoured)),
            "by_image": torch.from_numpy(by_image[local]),
            "all_by_image": torch.from_numpy(by_image),
            "photos": to_tensor([self.photo_cropper.draw(self.photos, draw) for draw in draws]),
            "paintings": to_tensor(
                [self.croppers[s].draw(self.paintings[s], draw) for s, draw in zip(styles[local], draws, strict=True)]
            ),
            "noise": torch.from_numpy(np.stack([draw.standard_normal((1, size, size), np.float32) for draw in noises])),
            "rows": rows,
            "columns": columns,
        }
