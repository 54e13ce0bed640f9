"""Fine-tuning a translator on the corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from txst.dubbing.config import Params
from txst.dubbing.lines import Line, evenly_spaced
from txst.dubbing.model.translator import Translator, model_input
from txst.dubbing.training.batches import lines_by_step
from txst.trainer import ranks
from txst.trainer.curves import LossCurves
from txst.trainer.hardware import Hardware
from txst.trainer.loop import NO_CALLBACKS, Batch, Callbacks, train

DEV_LINES = 256
DEV_BATCH = 32


class Translation(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        torch.manual_seed(int(batch["seed"]))  # dropout must not depend on where training resumed
        loss = self.model(**{name: batch[name] for name in ("input_ids", "attention_mask", "labels")}).loss
        tokens = (batch["labels"] >= 0).sum().float()
        return {"translation": loss * tokens / ranks.averaged(tokens)}  # weighs all ranks' tokens equally


def fine_tune(
    translator: Translator, system: str, lines: Sequence[Line], params: Params, callbacks: Callbacks = NO_CALLBACKS
) -> LossCurves:
    settings, lines_at = params.train, lines_by_step(lines, params.train, params.seed)

    def batch_at(step: int) -> Batch:
        seed = np.random.default_rng([params.seed, step, ranks.rank()]).integers(2**31)
        drawn = [lines_at(step)[place] for place in ranks.own(settings.batch)]
        return _encoded(translator, system, drawn) | {"seed": torch.tensor(seed)}

    objective, hardware = Translation(translator.model).train(settings.dropout), Hardware.choose(params.runtime)
    hardware.place(objective)
    trainable = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trainable, settings.learning_rate, fused=True)
    # Marian's position tables are fixed sinusoids, which it does not save. They stay in the optimizer's list, whose
    # order a checkpoint depends on.
    for layer in objective.modules():
        if "Sinusoidal" in type(layer).__name__:
            layer.requires_grad_(False)
    history = train(objective, optimizer, batch_at, settings.steps, hardware, callbacks)
    objective.eval()
    return history


@torch.no_grad()
def development_loss(translator: Translator, system: str, lines: Sequence[Line]) -> float:
    total, tokens, sample = 0.0, 0, evenly_spaced(lines, DEV_LINES)
    for start in range(0, len(sample), DEV_BATCH):
        batch = _encoded(translator, system, sample[start : start + DEV_BATCH])
        count = int((batch["labels"] >= 0).sum())
        total += count * float(translator.model(**{k: v.to(translator.model.device) for k, v in batch.items()}).loss)
        tokens += count
    return total / tokens


def _encoded(translator: Translator, system: str, lines: Sequence[Line]) -> Batch:
    return translator.encode([model_input(line, system) for line in lines], [line.target for line in lines])
