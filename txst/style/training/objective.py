"""What the methods' objectives share: the losses' weights, the critic's losses, and the parent of a warm start."""

import torch
from torch import Tensor, nn

from txst.style.config import Stage2, WarmStart
from txst.style.model.painter import Painter
from txst.style.training import losses
from txst.style.training.critic import Critic, CriticOutput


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

    def weighted(self, found: dict[str, Tensor]) -> dict[str, Tensor]:
        weights = {**self.weights, "critic": 1.0}
        return {name: weights[name] * loss for name, loss in found.items() if weights[name]}

    @staticmethod
    def criticism(
        outputs_by_head: list[tuple[CriticOutput, CriticOutput, CriticOutput]],
        styles: Tensor,
        candidates: Tensor,
        log_shares: Tensor,
        weights: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The means over the critic's heads. `weights` [B] scale the network's losses for each sample."""
        per_head = [
            {
                "adversarial": losses.adversarial(fooled.realness, weights),
                "attribution": losses.attribution(fooled.attribution, styles, candidates, weights),
                "critic": losses.critic_hinge(real.realness, fake.realness)
                # Logit adjustment: new styles are oversampled, and the critic must not learn that as a prior.
                + losses.attribution(real.attribution + log_shares, styles, candidates),
            }
            for real, fake, fooled in outputs_by_head
        ]
        return {name: torch.stack([head[name] for head in per_head]).mean() for name in per_head[0]}
