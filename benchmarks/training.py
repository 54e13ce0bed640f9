"""Stage 2's speed, as a ratio to a plain fp32 eager loop over the same model and batches.

Run it in a workspace that has run `align` and `stage1`:  python PATH/TO/benchmarks/training.py
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import torch

from txst.ops.workspace import Workspace, quieten_libraries
from txst.products import open_project
from txst.style.curation.dataset import read_dataset
from txst.style.methods.table import begin_stage2
from txst.style.training.stage2 import StyleTraining
from txst.trainer.hardware import Hardware
from txst.trainer.loop import Callbacks

WARMUP = 3


@cache
def begin(steps: int, batch_factor: int = 1) -> StyleTraining:
    quieten_libraries()
    workspace = Workspace.current()
    build = workspace.build
    params = open_project(workspace, pinned=True).params
    sizes = {name: batch_factor * getattr(params.stage2, name) for name in ("samples_per_style", "identity_samples")}
    counts = {name: batch_factor * getattr(params.stage2.open, name) for name in ("names", "descriptions", "paintings")}
    stage2 = params.stage2.model_copy(update=sizes | {"open": params.stage2.open.model_copy(update=counts)})
    params = params.model_copy(update={"stage2": stage2})
    training = begin_stage2(read_dataset(build), params, build)
    training.steps = WARMUP + steps
    return training


def forget() -> None:
    begin.cache_clear()


def plain(steps: int) -> float:
    """Steps a second in fp32, with the default memory layout and Adam, reading each batch on the training thread."""
    training = begin(steps)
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


def tuned(steps: int, batch_factor: int = 1) -> tuple[float, float]:
    """Steps a second, and the share of the time spent waiting for data."""
    times: list[float] = []
    history = begin(steps, batch_factor).run(Callbacks(lambda done, total: times.append(time.perf_counter())))
    return rate(times), history.seconds_waiting / history.seconds


def rate(times: list[float]) -> float:
    return (len(times) - WARMUP) / (times[-1] - times[WARMUP - 1])


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=15, help="in each turn")
    parser.add_argument("--turns", type=int, default=9, help="the two take turns, so a slow spell falls on both")
    return parser


def compare(names: tuple[str, str], turns: list[tuple[float, float]]) -> None:
    later = turns[1:]  # the first decodes the images, which a real run does only at its start
    baseline, speed = (statistics.median(speeds) for speeds in zip(*later, strict=True))
    ratios = [speed / baseline for baseline, speed in later]
    print(f"{names[0]} {baseline:.2f} steps/s, {names[1]} {speed:.2f} steps/s")
    print(f"median {statistics.median(ratios):.2f} times, from {min(ratios):.2f} to {max(ratios):.2f}")


def main() -> None:
    parser = options()
    parser.add_argument("--uncached", action="store_true", help="decode in every turn, as a large collection must")
    chosen, turns = parser.parse_args(), []
    # Apart, because the tuned loop changes its process's allocator.
    with own_process() as one, own_process() as other:
        for _ in range(1 + chosen.turns):
            if chosen.uncached:
                one.submit(forget)
                other.submit(forget)
            turns.append((one.submit(plain, chosen.steps).result(), *other.submit(tuned, chosen.steps).result()))
    compare(("plain", "stage 2"), [(baseline, speed) for baseline, speed, _ in turns])
    print(f"waiting for data: at most {max(waiting for *_, waiting in turns):.1%} of a turn")


if __name__ == "__main__":
    main()
