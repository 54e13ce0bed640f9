"""What stage 2 minimises. One pass yields the losses of the network and of its critic, the discriminator."""

import torch
from torch import Tensor

from txst.style.model.encoder import statistics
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
            photo_maps = {name: layer[:count] for name, layer in maps.items()}
            painting_maps = {name: layer[count:] for name, layer in maps.items()}
            embeddings = space.project(space.image_features(seen, seen_statistics))
            photo_embeddings, painting_embeddings = embeddings.split(count)
            image_prompts = space.image_prompt(painting_embeddings, styles)
            prompts = torch.where(by_image[:, None], image_prompts, space.style_embeddings[styles])

        # The first paintings follow the photos through the network, each prompted with itself.
        repeated = len(batch["noise"]) - count
        inputs = slice(count + repeated)
        input_maps = None if self.settings.jitter else {name: layer[inputs] for name, layer in maps.items()}
        painted = self.painter(
            images[inputs], torch.cat([prompts, image_prompts[:repeated]]), batch["noise"], input_maps
        )
        painted = _window(painted, batch)
        outputs, unchanged = painted[:count], painted[count:]
        output_maps = encoder(outputs)
        output_statistics = statistics(output_maps)
        features = space.image_features(outputs, output_statistics)
        criticism = {}
        if self.has_critic:
            names = space.style_embeddings[torch.cat([styles, batch["candidates"]])]
            criticism = self.critic_losses((paintings, painting_maps), (outputs, output_maps), names, styles, batch)
        # The collective operations come last and together, so that the ranks synchronise only once.
        whole_batch = ranks.gathered(features.float()), batch["all_styles"]
        # DDP averages the ranks' losses, so this corrects for ranks with unequal numbers of identity samples.
        share = repeated * ranks.count() / self.settings.identity_samples

        unweighted = {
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
            "identity": share * losses.identity(unchanged, paintings[:repeated]) if repeated else outputs.new_zeros(()),
            "outline": losses.outline(outputs, photos, batch["outline_weights"]),
            **criticism,
        }
        if self.parent:
            before = self.parent(images[:count], prompts, batch["noise"][:count], input_maps and photo_maps)
            unweighted["drift"] = losses.drift(outputs, _window(before, batch), batch["replayed"])
        return self.weighted(unweighted)


def _window(images: Tensor, batch: Batch) -> Tensor:
    """The part that the losses see. It is jittered each step, against artefacts aligned with the encoder's strides."""
    if len(batch["rows"]) == images.shape[2]:
        return images
    pixels = images.permute(0, 2, 3, 1).index_select(1, batch["rows"]).index_select(2, batch["columns"])
    return pixels.permute(0, 3, 1, 2)
