"""What stage 2 minimises for an open model. One pass yields the losses of the network and of its critic."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from txst.style.config import Stage2
from txst.style.methods.open.align import TrainingPrompts
from txst.style.methods.open.patch_clip import PatchClip, warped
from txst.style.methods.open.signatures import from_afar, in_grey, signature_of
from txst.style.model.encoder import FeatureMaps, statistics
from txst.style.model.marks import draw_marks
from txst.style.model.open_space import MEASURED_WIDTH
from txst.style.model.painter import Painter
from txst.style.model.pixels import colour_moments
from txst.style.model.strokes import MARKS
from txst.style.training import losses
from txst.style.training.critic import Critic
from txst.style.training.objective import Objective
from txst.trainer import ranks
from txst.trainer.loop import Batch

NAME_STYLE_SHARE = 0.5  # of the style loss for a name, whose target is the mean of unlike paintings
SIGNATURE_TEMPERATURE = 0.15
PHOTO_MARGIN = 3.0  # to pass for a photo is worse than to pass for another style
SIMPLIFICATION = 0.2  # the share of a photo's detail that strokes may drop at no cost


class OpenObjective(Objective):
    texts: Tensor
    a_photo: Tensor
    colour_spread: Tensor
    encoder_axes: Tensor
    encoder_signatures: Tensor
    clip_axes: Tensor
    clip_signatures: Tensor
    looks: Tensor  # [paintings, MEASURED_WIDTH], of unit length

    def __init__(self, painter: Painter, critic: Critic, settings: Stage2, table: TrainingPrompts) -> None:
        super().__init__(painter, critic, settings)
        self.clip = PatchClip(painter.open_space.towers(), settings.open.clip_side)
        fitted = ("encoder_axes", "encoder_signatures", "clip_axes", "clip_signatures")
        for name in ("texts", "a_photo", "colour_spread", *fitted):
            self.register_buffer(name, getattr(table, name), persistent=False)
        looks = painter.space.code_of(table.prompts[len(table.texts) :])[:, :MEASURED_WIDTH]
        self.register_buffer("looks", F.normalize(looks, dim=1), persistent=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        encoder, photo_of, view_of = self.painter.encoder, batch["photo_of"], batch["view_of"]
        with torch.no_grad():
            maps = encoder(batch["photos"], self.painter.network.layers)
            if self.painter.network.settings.strokes:
                maps[MARKS] = draw_marks(batch["photos"], batch["noise"], batch["origin"])
            photos, noise = batch["photos"][photo_of], batch["noise"][photo_of]
            inputs = photos, batch["prompts"], noise, _rows(maps, photo_of), batch["origin"]
            viewed = batch["viewed_photos"]
            photo_views, clip_views = self._views(batch["photos"][viewed], viewed, batch["is_grey_view"], batch)
            photo_maps, photo_embeddings = _rows(encoder(photo_views), view_of), self.clip(clip_views)[0][view_of]
        outputs, is_grey = self.painter(*inputs), batch["is_grey_view"][view_of]
        views, clip_views = self._views(outputs, photo_of, is_grey, batch)
        output_maps, colours = encoder(views), colour_moments(outputs)
        output_statistics, texts = statistics(output_maps), len(batch["text_rows"])
        # CLIP is most of a step's cost, so it sees only the samples that a text prompted.
        embeddings, clip_features = self.clip(clip_views[: max(1, texts)])

        # A description's neighbours only roughly fit it, so its CLIP losses must be able to overrule them.
        trust = torch.where(batch["is_description"], self.settings.open.neighbour_trust, 1.0)
        likeness = trust * torch.where(batch["is_name"], NAME_STYLE_SHARE, 1.0)
        # Only a name has both signature losses at full weight, so other prompts need less to keep the subject.
        restraint = torch.where(batch["is_name"], 1.0, self.settings.open.unnamed_restraint)
        keep = restraint * batch["outline_weights"]
        free = SIMPLIFICATION if self.painter.network.settings.strokes else 0
        with torch.autocast(outputs.device.type, enabled=False):  # cosines of CLIP differ in the second digit
            unweighted = {
                "style": losses.style(output_statistics, batch["statistics"], self.critic.spread, likeness * ~is_grey),
                "colour": losses.colour(colours, batch["colours"], self.colour_spread, likeness),
                "palette": losses.palette(outputs, photos, batch["colours"], restraint * trust),
                "content": losses.structure(output_maps, photo_maps, encoder.settings.content_layers, keep, free),
                "outline": losses.light_and_shade(outputs, photos, keep),
                "signature": (trust * self._signature_loss(output_statistics, clip_features, colours, batch)).mean(),
                **self._clip_losses(embeddings[:texts], photo_embeddings[:texts], batch["text_rows"]),
            }
        if self.has_critic:
            fake = outputs, output_maps if views is outputs else encoder(outputs)
            real = batch["paintings"], encoder(batch["paintings"])
            prompts = torch.cat([batch["prompts"], batch["candidate_prompts"]])
            unweighted |= self.critic_losses(real, fake, prompts, batch["rows"], batch, trust)
        if self.parent:
            unweighted["drift"] = losses.drift(outputs, self.parent(*inputs), batch["replayed"])
        return self.weighted(unweighted)

    def _views(self, images: Tensor, photo_of: Tensor, is_grey: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """What the encoder sees of pictures of the photos `photo_of`, and what CLIP sees."""
        warps = batch["warps"][photo_of]
        if not self.weights["signature"]:
            return images, warped(images, warps, self.clip.side)
        seen = in_grey(warped(images, warps, images.shape[2]), is_grey).contiguous(memory_format=torch.channels_last)
        small = seen if seen.shape[2] == self.clip.side else F.interpolate(seen, self.clip.side, mode="bilinear")
        return seen, from_afar(small, batch["is_far"][photo_of])

    def _signature_loss(self, by_encoder: Tensor, by_clip: Tensor, colours: Tensor, batch: Batch) -> Tensor:
        """For each sample [B]. Its picture must pass for a work of its style, or of its painting's or a neighbour's.

        CLIP does not see a picture that a painting prompted, so that must instead be told from every other painting.
        """
        styles, texts = batch["styles"], len(batch["text_rows"])
        loss = partial(losses.signature, temperature=SIGNATURE_TEMPERATURE, margin=PHOTO_MARGIN)
        looks = F.normalize(self.painter.open_space.measured_look(by_encoder[texts:], colours[texts:]), dim=1)
        by_encoder, by_clip = signature_of(by_encoder, self.encoder_axes), signature_of(by_clip[:texts], self.clip_axes)
        of_texts = loss(by_clip, self.clip_signatures, styles[:texts])
        of_paintings = loss(looks, self.looks, batch["rows"][texts:] - len(self.texts), margin=0)
        return loss(by_encoder, self.encoder_signatures, styles) + torch.cat([of_texts, of_paintings])

    def _clip_losses(self, painted: Tensor, photos: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """The paper's two CLIP losses, from the embeddings of the samples that the texts `rows` prompted."""
        if not len(rows):
            return dict.fromkeys(("directional", "contrastive"), painted.new_zeros(()))
        # DDP averages the ranks' losses, so this corrects for ranks with unequal numbers of text samples.
        share = len(rows) * ranks.count() / (self.settings.open.names + self.settings.open.descriptions)
        return {
            "directional": share * losses.directional(painted, photos, self.texts[rows], self.a_photo),
            "contrastive": share * losses.retrieval(painted - photos, self.texts, rows, self.settings.temperature),
        }


def _rows(maps: FeatureMaps, rows: Tensor) -> FeatureMaps:
    return {name: layer[rows] for name, layer in maps.items()}
