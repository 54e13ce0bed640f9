"""Stage 2: the network learns every style, prompted by its name or by one of its paintings."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from txst.style.config import Stage2
from txst.style.model.encoder import spread_of, statistics
from txst.style.model.painter import Painter, load_weights, save_weights
from txst.style.training.critic import Critic
from txst.style.training.muon import AdamWithMuon
from txst.style.training.objective import Objective
from txst.style.training.sampling import StyleBatches
from txst.trainer import ranks
from txst.trainer.curves import LossCurves
from txst.trainer.hardware import Hardware
from txst.trainer.loop import NO_CALLBACKS, Callbacks, train

CRITIC_FILE = "critic.safetensors"  # stored with the model, so that a later version can continue from it
CALIBRATION_BATCHES = 16
BETAS = (0.5, 0.99)
AVERAGE_OVER = 0.04  # share of the steps that the moving average of the weights remembers

MakeObjective = Callable[[Painter, Critic, Stage2], Objective]
Stage2Parts = tuple[StyleBatches, MakeObjective]


class StyleTraining:
    """Each method in methods/ supplies the batches and the objective."""

    def __init__(self, painter: Painter, batches: StyleBatches, make_objective: MakeObjective) -> None:
        self.painter, self.batches, self.make_objective = painter, batches, make_objective
        self.params, self.steps = batches.params, batches.params.stage2.steps
        painter.space.requires_grad_(False)
        self.critic = Critic(painter.encoder, painter.space.code_width)
        self.parent: Painter | None = None

    def continue_from(self, model: Path) -> None:
        """Warm start from a trained model. Its styles are replayed, and new ones get their share of each batch."""
        parent = Painter.load(model)
        self.painter.network.load_state_dict(parent.network.state_dict())
        self.painter.mapper.load_state_dict(parent.mapper.state_dict())
        load_weights(self.critic, model / CRITIC_FILE)
        self.parent = parent
        known = {style.key for style in parent.space.styles}
        new = [index for index, style in enumerate(self.painter.space.styles) if style.key not in known]
        self.batches.favour(new)
        self.steps = math.ceil(self.steps * min(1, self.params.warm_start.step_share * math.sqrt(max(1, len(new)))))

    def prepare(self, hardware: Hardware) -> tuple[Objective, torch.optim.Optimizer]:
        settings = self.params.stage2
        objective = self.make_objective(self.painter, self.critic, settings)
        if self.parent and self.batches.favoured:
            objective.add_styles_to(self.parent, self.params.warm_start)
        hardware.place(objective)
        if self.parent is None:  # a parent's critic comes calibrated
            self._calibrate(hardware)
        groups = [
            {"params": self._trained(), "lr": settings.learning_rate},
            {"params": list(self.critic.parameters()), "lr": settings.critic_learning_rate},
        ]
        if not settings.muon_learning_rate:
            return objective, torch.optim.Adam(groups, betas=BETAS, fused=True)
        return objective, AdamWithMuon(groups, BETAS, self.painter.network.kernels(), settings.muon_learning_rate)

    def run(self, callbacks: Callbacks = NO_CALLBACKS) -> LossCurves:
        hardware = Hardware.choose(self.params.runtime, self.steps)
        objective, optimizer = self.prepare(hardware)
        average = MovingAverage(self._trained(), self.steps)
        with hardware.frozen_weights_cast(objective):
            curves = train(
                objective, optimizer, self.batches, self.steps, hardware, callbacks, average.update, average.average
            )
        average.adopt()
        return curves

    def save(self, folder: Path) -> None:
        self.painter.save(folder)
        save_weights(self.critic, folder / CRITIC_FILE)

    def _trained(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.painter.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def _calibrate(self, hardware: Hardware) -> None:
        """Measure the encoder on the paintings, so that a loss's weight means the same for any backbone."""
        rows, powers = [], []
        for step in range(min(CALIBRATION_BATCHES, self.steps)):
            maps = self.painter.encoder(self.batches(step)["paintings"].to(hardware.device))
            rows.append(ranks.gathered(statistics(maps)))
            powers.append(torch.stack([maps[name].square().mean() for name in self.critic.layers]))
        self.critic.scales.copy_(ranks.averaged(torch.stack(powers).mean(0)).sqrt() + 1e-8)
        self.critic.spread.copy_(spread_of(self.batches.style_targets(torch.cat(rows))))


class MovingAverage:
    """An exponential moving average of the weights, which smooths out adversarial training's oscillation."""

    def __init__(self, parameters: list[nn.Parameter], steps: int) -> None:
        self.trained: list[Tensor] = list(parameters)
        self.average, self.memory = [weight.detach().clone() for weight in parameters], max(1.0, AVERAGE_OVER * steps)

    def update(self, step: int) -> None:
        """It is a plain mean until `memory` steps have passed. Going by `step` keeps a resumed run exact."""
        # AveragedModel would copy its step count to the GPU, and wait for that, at every step.
        get_ema_multi_avg_fn(decay=1 - 1 / min(step, self.memory))(self.average, self.trained, step)

    @torch.no_grad()
    def adopt(self) -> None:
        for weight, average in zip(self.trained, self.average, strict=True):
            weight.copy_(average)
