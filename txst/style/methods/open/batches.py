"""Stage 2's batches for an open model: a few photos, each prompted by names, descriptions and paintings."""

from itertools import pairwise

import numpy as np
import torch

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.methods.open.align import TrainingPrompts, paintings_of
from txst.style.model.motifs import PERIOD
from txst.style.model.pixels import to_tensor
from txst.style.training.crops import sample_rng
from txst.style.training.sampling import StyleBatches
from txst.trainer import ranks
from txst.trainer.loop import Batch

NEGATIVES = (16, 12, 20)  # the attribution loss's negatives: names, descriptions and paintings
ZOOM, SHEAR = 0.2, 0.07  # of the random warp through which the losses see a picture
FAR_SHARE = 0.35  # of the pictures, which CLIP sees without their finest grain


class OpenBatches(StyleBatches):
    """Samples prompted by names come first, then by descriptions, then by paintings, also within each rank."""

    def __init__(self, dataset: Dataset, params: Params, table: TrainingPrompts) -> None:
        super().__init__(dataset, params)
        self.table, (self.samples, self.places) = table, paintings_of(dataset, params)
        self.style_of = np.repeat(self.all_styles, [len(span) for span in self.places])
        shares = table.shares.double().numpy()
        self.description_shares = shares / shares.sum()

    def style_targets(self, of_crops: torch.Tensor) -> torch.Tensor:
        """Those of whole paintings, which vary less than crops do."""
        return self.table.statistics[len(self.table.texts) :]

    def __call__(self, step: int) -> Batch:
        settings, size, seed = self.params.stage2.open, self.params.crops.size, self.params.seed
        rng, first_painting = np.random.default_rng([seed, step]), len(self.table.texts)
        described = rng.choice(len(self.description_shares), settings.descriptions, p=self.description_shares)
        named, shown = self._styles(rng, settings.names), self._styles(rng, settings.paintings)
        # Each sample has a real painting for the critic: one of the style's, a neighbour, or the prompt itself.
        choices = [*(self.places[s] for s in named), *self.table.neighbours[described].tolist()]
        paintings = np.array([each[rng.integers(len(each))] for each in (*choices, *(self.places[s] for s in shown))])
        rows = np.array([*named, *(len(self.all_styles) + described), *(first_painting + paintings[len(choices) :])])
        spans = pairwise((0, len(self.all_styles), first_painting, len(self.table.prompts)))
        negatives = [rng.integers(*span, size=count) for span, count in zip(spans, NEGATIVES, strict=True)]
        candidates = np.concatenate([rows, *negatives])
        # Logit adjustment for a warm start, by row of the table. A description belongs to no style.
        log_shares = torch.cat([self.log_shares, torch.zeros(len(self.table.shares)), self.log_shares[self.style_of]])

        local = np.array(ranks.own(len(rows)))  # this rank's samples
        styles, draws = self.style_of[paintings[local]], [sample_rng(seed, step, place) for place in local]
        # Samples share photos, so that each photo's marks are drawn once and each view of it is embedded once.
        numbers, photo_of = np.unique(local % settings.photos, return_inverse=True)
        photo_draws = [sample_rng(seed, step, len(rows) + number) for number in numbers]
        has_signatures = self.params.stage2.losses.signature > 0
        is_grey = has_signatures & (local < len(named)) & (local % 2 == 0)
        views, view_of = np.unique(2 * photo_of + is_grey, return_inverse=True)
        is_description = (local >= len(named)) & (local < len(choices))
        return {
            "prompts": self.table.prompts[rows[local]],
            "statistics": self.table.statistics[rows[local]],
            "colours": self.table.colours[rows[local]],
            "rows": torch.from_numpy(rows[local]),
            "styles": torch.from_numpy(styles),
            "text_rows": torch.from_numpy(rows[local[local < len(choices)]]),
            "candidates": torch.from_numpy(candidates),
            "candidate_prompts": self.table.prompts[candidates],
            "log_shares": log_shares[candidates],
            "is_name": torch.from_numpy(local < len(named)),
            "is_description": torch.from_numpy(is_description),
            "outline_weights": self.outline_weights[styles],
            "replayed": torch.from_numpy(is_description | ~np.isin(styles, self.favoured)),
            "photos": to_tensor([self.photo_cropper.draw(self.photos, draw) for draw in photo_draws]),
            "origin": torch.from_numpy(4 * rng.integers(PERIOD // 2, size=2)),
            "photo_of": torch.from_numpy(photo_of),
            "noise": torch.from_numpy(np.stack([d.standard_normal((1, size, size), np.float32) for d in photo_draws])),
            "warps": torch.from_numpy(np.stack([_warp(draw) for draw in photo_draws])),
            "is_far": torch.tensor([has_signatures and draw.random() < FAR_SHARE for draw in photo_draws]),
            "view_of": torch.from_numpy(view_of),
            "viewed_photos": torch.from_numpy(views // 2),
            "is_grey_view": torch.from_numpy(views % 2 == 1),
            "paintings": to_tensor(
                self.croppers[style].draw([self.samples[painting]], draw)
                for style, painting, draw in zip(styles, paintings[local], draws, strict=True)
            ),
        }


def _warp(rng: np.random.Generator) -> np.ndarray:
    """An affine map [2, 3]. Without this augmentation, the network learns adversarial patterns on CLIP's patch grid."""
    return (np.eye(2, 3) * (1 + rng.uniform(-ZOOM, ZOOM)) + SHEAR * rng.standard_normal((2, 3))).astype(np.float32)
