"""Muon (Jordan et al., 2024) for the decoder's kernels, beside Adam for the rest.

It gives every direction of a kernel's update the same size, so that rare styles are learnt in fewer steps.
torch.optim.Muon takes only matrices, and works in bf16, which most processors emulate slowly.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5


class AdamWithMuon(torch.optim.Adam):
    """One optimizer, so that the schedule and the checkpoint treat both parts alike."""

    def __init__(
        self, groups: list[dict[str, Any]], betas: tuple[float, float], kernels: Sequence[nn.Parameter], rate: float
    ) -> None:
        taken = set(kernels)
        rest = [group | {"params": [p for p in group["params"] if p not in taken]} for group in groups]
        super().__init__([*rest, {"params": list(kernels), "lr": rate}], betas=betas, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[-1]
        for kernel in group["params"]:
            if "momentum" not in (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
            update = orthogonalised(kernel.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
            # Scaled to the size of an Adam update, so that the two learning rates compare.
            kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)
            kernel.grad = None  # so that Adam skips it
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
