"""What the methods' objectives share: the losses' weights, the critic's losses, and the parent of a warm start."""

import torch
from torch import Tensor, nn

from txst.style.config import Stage2, WarmStart
from txst.style.model.encoder import FeatureMaps
from txst.style.model.painter import Painter
from txst.style.training import losses
from txst.style.training.critic import Critic
from txst.trainer.loop import Batch

Images = tuple[Tensor, FeatureMaps]  # pictures, with the encoder's feature maps of them


class Objective(nn.Module):
    def __init__(self, painter: Painter, critic: Critic, settings: Stage2) -> None:
        super().__init__()
        self.painter, self.critic, self.settings = painter, critic, settings
        self.weights = settings.losses.model_dump()
        self.parent: Painter | None = None

    def add_styles_to(self, parent: Painter, settings: WarmStart) -> None:
        """Raises the attribution loss to separate new styles, and distils the old ones from `parent`."""
        self.weights["attribution"] *= settings.attribution_factor
        if settings.drift:
            parent.encoder, parent.space = self.painter.encoder, self.painter.space
            self.parent, self.weights["drift"] = parent.requires_grad_(False), settings.drift

    def weighted(self, unweighted: dict[str, Tensor]) -> dict[str, Tensor]:
        weights = {**self.weights, "critic": 1.0}
        return {name: weights[name] * loss for name, loss in unweighted.items() if weights[name]}

    @property
    def has_critic(self) -> bool:
        return bool(self.weights["adversarial"] or self.weights["attribution"])

    def critic_losses(
        self, real: Images, fake: Images, prompts: Tensor, labels: Tensor, batch: Batch, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The means over the critic's heads. `weights` [B] scale the network's losses for each sample.

        `prompts` [B + K, D] are the samples' and then the batch's candidates', which `labels` [B] are told among.
        """
        candidates, by_head = batch["candidates"], []
        codes = self.painter.space.code_of(prompts).split([len(labels), len(candidates)])
        for head, *views in zip(self.critic.heads, self.critic.views(*real), self.critic.views(*fake), strict=True):
            on_real, on_fake, for_network = head(*views, *codes)
            # Logit adjustment: new styles are oversampled, and the critic must not learn that as a prior.
            naming = losses.attribution(on_real.attribution + batch["log_shares"], labels, candidates)
            by_head.append(
                {
                    "adversarial": losses.adversarial(for_network.realness, weights),
                    "attribution": losses.attribution(for_network.attribution, labels, candidates, weights),
                    "critic": losses.critic_hinge(on_real.realness, on_fake.realness) + naming,
                }
            )
        return {name: torch.stack([head[name] for head in by_head]).mean() for name in by_head[0]}
