"""The processes that train together. Rank r of n takes samples r, r + n, ... of each batch; alone, it takes all."""

from typing import Any

import torch
from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own(samples: int) -> range:
    """This rank's indices among the first `samples` of a batch."""
    return range(rank(), samples, count())


def summed(tensor: Tensor) -> Tensor:
    """All-reduce: the sum over all ranks, with gradients."""
    return _Sum.apply(tensor) if count() > 1 else tensor


def averaged(tensor: Tensor) -> Tensor:
    return summed(tensor) / count()


def gathered(rows: Tensor) -> Tensor:
    """All-gather: every rank's rows in the batch's order, with gradients: [B / n, F] -> [B, F].

    Every rank must compute the same loss from them. Their gradients are then equal, and need no exchange.
    """
    if count() == 1:
        return rows
    slots = [rows if place == rank() else torch.zeros_like(rows) for place in range(count())]
    local_rows = torch.stack(slots, dim=1).flatten(0, 1)
    return summed(local_rows.detach()) + count() * (local_rows - local_rows.detach())


class _Sum(torch.autograd.Function):
    """Every rank's loss depends on every rank's part, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        distributed.all_reduce(total := tensor.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)
