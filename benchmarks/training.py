"""Stage 2's speed, as a ratio to a plain fp32 eager loop over the same model and batches.

Run it in a workspace that has run `align` and `stage1`:  python PATH/TO/benchmarks/training.py
"""

import argparse
import time

import torch

from txst.data.dataset import read_dataset
from txst.model.hardware import Hardware
from txst.ops.workspace import Workspace, quieten_libraries
from txst.planning import pinned_params
from txst.training.loop import Watcher
from txst.training.stage2 import StyleTraining

WARMUP = 5


def begin(steps: int, batch_factor: int = 1) -> StyleTraining:
    workspace = Workspace.current()
    build = workspace.build
    weights = build / "align" / "space.safetensors", build / "stage1" / "network.safetensors"
    params = pinned_params(workspace)
    sizes = {name: batch_factor * getattr(params.stage2, name) for name in ("samples_per_style", "identity_samples")}
    params = params.model_copy(update={"stage2": params.stage2.model_copy(update=sizes)})
    training = StyleTraining.begin(read_dataset(build), params, *weights)
    training.steps = WARMUP + steps
    return training


def plain(training: StyleTraining) -> float:
    """Steps a second in fp32, with the default memory layout and Adam, reading each batch on the training thread."""
    device = Hardware.choose(training.params.runtime).device
    objective, _ = training.prepare(Hardware(device, bf16=False, compile=False))
    objective.to(memory_format=torch.contiguous_format)
    optimizer = torch.optim.Adam([p for p in objective.parameters() if p.requires_grad], 1e-4)
    times = []
    for step in range(training.steps):
        losses = objective({name: tensor.contiguous().to(device) for name, tensor in training.batches(step).items()})
        total = sum(losses.values())
        total.backward()
        optimizer.step()
        optimizer.zero_grad()
        total.item()  # waits for a GPU
        times.append(time.perf_counter())
    return rate(times)


def tuned(training: StyleTraining) -> tuple[float, float]:
    """Steps a second, and the share of the time spent waiting for data."""
    times: list[float] = []
    history = training.run(Watcher(lambda done, total: times.append(time.perf_counter())))
    return rate(times), history.seconds_waiting / history.seconds


def rate(times: list[float]) -> float:
    return (len(times) - WARMUP) / (times[-1] - times[WARMUP - 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    steps = parser.parse_args().steps
    quieten_libraries()
    baseline = plain(begin(steps))  # first, because the tuned loop changes the process's allocator
    speed, waiting = tuned(begin(steps))
    print(f"plain {baseline:.2f} steps/s, stage 2 {speed:.2f} steps/s: {speed / baseline:.2f} times")
    print(f"waiting for data: {waiting:.1%} of the time")


if __name__ == "__main__":
    main()
