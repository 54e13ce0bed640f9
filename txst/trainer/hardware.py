"""Where and how a network runs: device, precision, memory layout and compilation."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from txst.errors import UserError
from txst.ops.workspace.config import Runtime

AUTOMATIC = Runtime()
COMPILE_FROM_STEPS = 20_000  # compiling takes minutes on a small machine, more than it saves a shorter run


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    compile: bool

    @classmethod
    def choose(cls, runtime: Runtime, steps: int = 0) -> "Hardware":
        if runtime.device == "cuda" and not torch.cuda.is_available():
            raise UserError("runtime.device is cuda, but torch finds no GPU. Set it to auto or cpu.")
        cuda = runtime.device != "cpu" and torch.cuda.is_available()
        # Without hardware support, bf16 is emulated and slower than fp32.
        native = torch.cuda.is_bf16_supported(False) if cuda else torch.cpu._is_avx512_bf16_supported()
        # Compiled training has never run on a GPU, so there it must be asked for.
        helps = not cuda and steps >= COMPILE_FROM_STEPS and shutil.which(os.environ.get("CXX", "g++")) is not None
        return cls(
            torch.device("cuda" if cuda else "cpu"),
            bf16=native if runtime.precision == "auto" else runtime.precision == "bf16",
            compile=helps if runtime.compile == "auto" else runtime.compile,
        )

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def frozen_weights_cast(self, module: nn.Module) -> Iterator[None]:
        """Casts frozen weights to bf16 once, where autocast would at each use, and restores them afterwards."""
        layers = [layer for layer in module.modules() if self.bf16 and isinstance(layer, nn.Conv2d | nn.Linear)]
        exact = {weight: weight.data for layer in layers for weight in layer.parameters() if not weight.requires_grad}
        for weight, values in exact.items():
            weight.data = values.bfloat16()
        try:
            yield
        finally:
            for weight, values in exact.items():
                weight.data = values

    def place(self, module: nn.Module) -> None:
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
