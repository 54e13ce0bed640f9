"""Checkpoints: one file with everything needed to resume a training exactly where it stopped."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from txst.errors import UserError
from txst.ops.dvc.storage import Store


class Position(BaseModel):
    format: Literal[1] = 1
    step: int = 0
    curves: dict[str, list[tuple[int, float]]] = {}
    recent: list[list[float]] = []  # each step's losses since the curves' last point
    checksum: str | None = None  # of the tensors; release 0.1 had none


@dataclass(frozen=True)
class TrainingState:
    objective: nn.Module
    optimizer: torch.optim.Optimizer
    extra: Sequence[Tensor] = ()

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def mutable_tensors(self) -> dict[str, Tensor]:
        """Frozen weights are left out: the stage has loaded them already."""
        groups = {"parameter": self.parameters, "buffer": list(self.objective.buffers()), "extra": self.extra}
        return {f"{kind}.{place}": tensor for kind, group in groups.items() for place, tensor in enumerate(group)}


@dataclass
class Checkpoint:
    store: Store
    name: str  # must differ for a training with other data, settings or code
    every_seconds: float
    written: float = field(default_factory=time.monotonic)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.written >= self.every_seconds

    def write(self, state: TrainingState, position: Position) -> None:
        """If the store cannot be reached, this only warns, and training goes on."""
        tensors = state.mutable_tensors() | {
            f"optimizer.{place}.{key}": value
            for place, parameter in enumerate(state.parameters)
            for key, value in state.optimizer.state.get(parameter, {}).items()
        }
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        position = position.model_copy(update={"checksum": _checksum(tensors)})
        tensors["position"] = torch.frombuffer(bytearray(position.model_dump_json(), "utf-8"), dtype=torch.uint8)
        try:
            self.store.write(self.name, save(tensors))
        except UserError as error:
            logging.getLogger(__name__).warning("No checkpoint at step %d. %s", position.step, error)
        self.written = time.monotonic()

    @torch.no_grad()
    def restore(self, state: TrainingState) -> Position:
        if (content := self.store.read(self.name)) is None:
            return Position()
        try:
            saved = load(content)
            position = Position.model_validate_json(saved.pop("position").numpy().tobytes())
            if position.checksum not in (None, _checksum(saved)):
                raise ValueError("its tensors do not match their checksum")
            for name, tensor in state.mutable_tensors().items():
                tensor.copy_(saved[name])
        except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise UserError(f"The checkpoint {self.store.path(self.name)} is damaged. Delete it: {error}") from error
        parameters = state.parameters
        for name in (name for name in saved if name.startswith("optimizer.")):
            _, place, key = name.split(".")
            parameter, value = parameters[int(place)], saved[name]
            # A fused optimizer walks memory in order, so its moments need the parameter's own layout.
            like = torch.empty_like(parameter) if key != "step" else torch.empty_like(value, device=parameter.device)
            state.optimizer.state[parameter][key] = like.copy_(value)
        return position.model_copy(update={"checksum": None})


def _checksum(tensors: dict[str, Tensor]) -> str:
    total = hashlib.sha256()
    for _, tensor in sorted(tensors.items()):
        total.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()
