"""The gradients of both stages' first step. Under torchrun in a workspace, each rank saves its own."""

import os
import sys

import torch
from safetensors.torch import save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from txst.ops.workspace import Workspace
from txst.products import open_project
from txst.style.curation.dataset import read_dataset
from txst.style.methods.table import begin_stage2
from txst.style.training.stage1 import learn_reconstruction
from txst.trainer import ranks


def first_gradients(workspace):
    changes = ["stage1.steps=1", "stage2.steps=1", "stage2.identity_samples=3", "stage2.losses.contrastive=3"]
    changes += ["stage2.open.names=2", "stage2.open.paintings=3"]  # the ranks get unequal numbers of texts
    params = open_project(workspace, [*changes, "runtime.precision=fp32"]).params
    dataset, by_group, stepped = read_dataset(workspace.build), {}, set()

    def keep(optimizer, *_):
        if optimizer in stepped:  # a subclass's step calls the hook again
            return
        stepped.add(optimizer)
        for group in optimizer.param_groups:
            if gradients := [parameter.grad.flatten() for parameter in group["params"] if parameter.grad is not None]:
                by_group[str(len(by_group))] = torch.cat(gradients)

    with register_optimizer_step_pre_hook(keep):
        training = begin_stage2(dataset, params, workspace.build)
        learn_reconstruction(dataset.photos.train, training.painter.encoder, params)
        training.run()
    return by_group


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    save_file(first_gradients(Workspace.current()), os.path.join(sys.argv[1], f"{ranks.rank()}.safetensors"))
    torch.distributed.destroy_process_group()
