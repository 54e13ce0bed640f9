"""What stage 2 minimises. One pass yields the losses of the network and of its critic, the discriminator."""

import torch
from torch import Tensor

from txst.style.model.encoder import FeatureMaps, statistics
from txst.style.training import losses
from txst.style.training.objective import Objective
from txst.trainer import ranks
from txst.trainer.loop import Batch


class PaperObjective(Objective):
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        encoder, space = self.painter.encoder, self.painter.space
        styles, by_image, count = batch["styles"], batch["by_image"], len(batch["styles"])
        with torch.no_grad():
            images = torch.cat([batch["photos"], batch["paintings"]])
            seen = _window(images, batch)
            maps = encoder(seen)
            seen_statistics = statistics(maps)
            photos, paintings = seen.split(count)
            photo_maps, painting_maps = (
                {k: v[part] for k, v in maps.items()} for part in (slice(count), slice(count, None))
            )
            photo_embeddings, painting_embeddings = space.project(space.image_features(seen, seen_statistics)).split(
                count
            )
            image_prompts = space.image_prompt(painting_embeddings, styles)
            prompts = torch.where(by_image[:, None], image_prompts, space.style_embeddings[styles])

        # The first paintings follow the photos through the network, each prompted with itself.
        repeated = len(batch["noise"]) - count
        own, inputs = slice(repeated), slice(count + repeated)
        input_maps = None if self.settings.jitter else {name: layer[inputs] for name, layer in maps.items()}
        painted = self.painter(images[inputs], torch.cat([prompts, image_prompts[own]]), batch["noise"], input_maps)
        painted = _window(painted, batch)
        outputs, unchanged = painted[:count], painted[count:]
        output_maps = encoder(outputs)
        output_statistics = statistics(output_maps)
        features = space.image_features(outputs, output_statistics)
        criticised = self.weights["adversarial"] or self.weights["attribution"]
        criticism = self._critic_losses(paintings, painting_maps, outputs, output_maps, batch) if criticised else {}
        # The collective operations come last and together, so that the ranks synchronise only once.
        whole_batch = ranks.gathered(features.float()), batch["all_styles"]
        # DDP averages the ranks' losses, so this corrects for ranks with unequal numbers of identity samples.
        identity_share = repeated * ranks.count() / self.settings.identity_samples

        found = {
            "directional": losses.directional(
                space.project(features),
                photo_embeddings,
                torch.where(by_image[:, None], painting_embeddings, prompts),
                torch.where(by_image[:, None], photo_embeddings, space.photo_embedding),
            ),
            "contrastive": losses.contrastive(*whole_batch, batch["all_by_image"], self.settings.temperature)
            + losses.contrastive(*whole_batch, ~batch["all_by_image"], self.settings.temperature),
            "style": losses.style(output_statistics, seen_statistics[count:], self.critic.spread),
            "content": losses.content(output_maps, photo_maps, encoder.settings.content_layers, ranks.averaged),
            "identity": identity_share * losses.identity(unchanged, paintings[own])
            if repeated
            else outputs.new_zeros(()),
            "outline": losses.outline(outputs, photos, batch["outline_weights"]),
            **criticism,
        }
        if self.parent:
            before = self.parent(images[:count], prompts, batch["noise"][:count], input_maps and photo_maps)
            found["drift"] = losses.drift(outputs, _window(before, batch), batch["replayed"])
        return self.weighted(found)

    def _critic_losses(
        self, paintings: Tensor, painting_maps: FeatureMaps, outputs: Tensor, output_maps: FeatureMaps, batch: Batch
    ) -> dict[str, Tensor]:
        styles, candidates, embeddings = batch["styles"], batch["candidates"], self.painter.space.style_embeddings
        outputs_by_head = self.critic(
            self.critic.views(paintings, painting_maps),
            self.critic.views(outputs, output_maps),
            embeddings[styles],
            embeddings[candidates],
        )
        return self.criticism(outputs_by_head, styles, candidates, batch["log_shares"])


def _window(images: Tensor, batch: Batch) -> Tensor:
    """The part that the losses see. It is jittered each step, against artefacts aligned with the encoder's strides."""
    if len(batch["rows"]) == images.shape[2]:
        return images
    pixels = images.permute(0, 2, 3, 1).index_select(1, batch["rows"]).index_select(2, batch["columns"])
    return pixels.permute(0, 3, 1, 2)
