"""What stage 2 minimises for an open model. One pass yields the losses of the network and of its critic."""

import torch
from torch import Tensor

from txst.style.config import Stage2
from txst.style.model import losses
from txst.style.model.critic import Critic
from txst.style.model.encoder import FeatureMaps, statistics
from txst.style.model.painter import Painter
from txst.style.model.patch_clip import PatchClip
from txst.style.model.pixels import colour_moments
from txst.style.training.objective import Objective
from txst.style.training.open_align import TrainingPrompts
from txst.trainer import ranks
from txst.trainer.loop import Batch

NAME_STYLE_SHARE = 0.5  # of the style loss for a name, whose target is the mean of unlike paintings


class OpenObjective(Objective):
    def __init__(self, painter: Painter, critic: Critic, settings: Stage2, table: TrainingPrompts) -> None:
        super().__init__(painter, critic, settings)
        self.clip = PatchClip(painter.space.towers(), settings.open.clip_side)
        for name in ("texts", "a_photo", "colour_spread"):
            self.register_buffer(name, getattr(table, name), persistent=False)

    texts: Tensor
    a_photo: Tensor
    colour_spread: Tensor

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        encoder, photo_of, count = self.painter.encoder, batch["photo_of"], len(batch["photos"])
        with torch.no_grad():
            maps = encoder(torch.cat([batch["photos"], batch["paintings"]]))
            photos = batch["photos"][photo_of]
            photo_maps = {name: layer[photo_of] for name, layer in maps.items()}
            painting_maps = {name: layer[count:] for name, layer in maps.items()}
        outputs = self.painter(photos, batch["prompts"], batch["noise"], photo_maps, batch["origin"])
        output_maps = encoder(outputs)

        # A description's neighbours only roughly fit it, so its CLIP losses must be able to overrule them.
        trust = torch.where(batch["is_description"], self.settings.open.neighbour_trust, 1.0)
        likeness = trust * torch.where(batch["is_name"], NAME_STYLE_SHARE, 1.0)
        keep = batch["outline_weights"]
        found = {
            "style": losses.style(statistics(output_maps), batch["statistics"], self.critic.spread, likeness),
            "colour": losses.colour(colour_moments(outputs), batch["colours"], self.colour_spread, likeness),
            "content": losses.structure(output_maps, photo_maps, encoder.settings.content_layers, keep),
            "outline": losses.light_and_shade(outputs, photos, keep),
            **self._clip_losses(outputs, batch),
            **self._critic_losses(painting_maps, outputs, output_maps, trust, batch),
        }
        if self.parent:
            before = self.parent(photos, batch["prompts"], batch["noise"], photo_maps, batch["origin"])
            found["drift"] = losses.drift(outputs, before, batch["replayed"])
        return self.weighted(found)

    def _clip_losses(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The paper's two CLIP losses, on the samples prompted by text. CLIP is most of a step's cost."""
        rows, settings = batch["text_rows"], self.settings.open
        if not len(rows):
            return dict.fromkeys(("directional", "contrastive"), outputs.new_zeros(()))
        photo_of = batch["photo_of"][: len(rows)]
        with torch.no_grad():
            photos = self.clip(batch["photos"], batch["warps"])[photo_of]
        painted = self.clip(outputs[: len(rows)], batch["warps"][photo_of])
        # DDP averages the ranks' losses, so this corrects for ranks with unequal numbers of text samples.
        share = len(rows) * ranks.count() / (settings.names + settings.descriptions)
        with torch.autocast(outputs.device.type, enabled=False):  # cosines of CLIP differ in the second digit
            return {
                "directional": share * losses.directional(painted, photos, self.texts[rows], self.a_photo),
                "contrastive": share * losses.retrieval(painted - photos, self.texts, rows, self.settings.temperature),
            }

    def _critic_losses(
        self, painting_maps: FeatureMaps, outputs: Tensor, output_maps: FeatureMaps, trust: Tensor, batch: Batch
    ) -> dict[str, Tensor]:
        rows, candidates, code_of = batch["rows"], batch["candidates"], self.painter.space.code_of
        outputs_by_head = self.critic(
            self.critic.views(batch["paintings"], painting_maps),
            self.critic.views(outputs, output_maps),
            code_of(batch["prompts"]),
            code_of(batch["candidate_prompts"]),
        )
        return self.criticism(outputs_by_head, rows, candidates, batch["log_shares"], trust)
