"""The GPU path in under ten minutes: it trains the sample, stops, resumes, evaluates and paints, all on CUDA.

Run it from the checkout:  make gpu
"""

import argparse
import json
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tests.support import edit_settings
from txst import Stylizer, tasks
from txst.errors import UserError, exit_on_user_error
from txst.ops.dvc.storage import Store
from txst.ops.workspace import Workspace, quieten_libraries
from txst.products import open_project
from txst.style import profiles
from txst.style.config import KINDS, Params
from txst.style.curation.dataset import read_dataset
from txst.style.inference.plain import PlainEngine
from txst.style.intake.sample import SHOWCASE
from txst.style.methods.table import begin_stage2
from txst.style.model.painter import Painter
from txst.style.product import STYLE
from txst.trainer.checkpoints import Checkpoint
from txst.trainer.loop import Callbacks
from txst.workspace.scaffold import init

MOST_DIFFERENCE = 3.0  # between the GPU's picture and the CPU's, as a mean over levels of 0 to 255; bf16 rounds


def measure(folder: Path, profile: str, settings: Mapping[str, object], large: tuple[int, int]) -> dict[str, float]:
    """The stages run in this process, with no DVC between them."""
    workspace = init(folder, STYLE, profile, sample=True)
    edit_settings(workspace.params, {"runtime.device": "cuda", **settings})
    with chdir(workspace.root):
        run_stages("settings", *(f"curate {kind}" for kind in KINDS), "parent", "stage1", "align", "judge")
        params = open_project(workspace, pinned=True).params
        figures = train_with_a_stop(workspace, params)
        run_stages("export", "evaluate")
        figures["deception"] = json.loads((workspace.reports / "metrics.json").read_bytes())["deception"]
        return figures | paint(workspace, params, large)


def run_stages(*stages: str) -> None:
    for stage in stages:
        started, (name, *arguments) = time.perf_counter(), stage.split()
        tasks.run_stage(name, arguments)
        print(f"{stage}: {time.perf_counter() - started:.0f} s", flush=True)


def train_with_a_stop(workspace: Workspace, params: Params) -> dict[str, float]:
    """The figures are those of the resumed part, when the first steps' warming up is over."""
    build, checkpoint = workspace.build, Checkpoint(Store.at(str(workspace.scratch)), "stopped.safetensors", 3600)
    resumed: list[int] = []

    def stop_early(step: int, steps: int) -> None:
        if step == max(1, steps // 4):
            signal.raise_signal(signal.SIGTERM)

    with suppress(SystemExit):
        begin_stage2(read_dataset(build), params, build).run(Callbacks(stop_early, checkpoint=checkpoint))
    training = begin_stage2(read_dataset(build), params, build)
    curves = training.run(Callbacks(lambda step, steps: resumed.append(step), checkpoint=checkpoint))
    if not resumed or resumed[0] == 1:
        raise UserError("The training did not stop and go on from its checkpoint.")
    training.save(workspace.model)
    curves.save(build / "stage2")
    return {
        "steps per second": len(resumed) / curves.seconds,
        "share of time waiting for data": curves.seconds_waiting / curves.seconds,
    }


def paint(workspace: Workspace, params: Params, large: tuple[int, int]) -> dict[str, float]:
    def painting_on(changes: Mapping[str, str]) -> Callable[[Image.Image], np.ndarray]:
        stylizer = Stylizer(PlainEngine(Painter.load(workspace.model), params.runtime.model_copy(update=changes)))
        return lambda photo: np.asarray(stylizer.stylize(photo, stylizer.styles[0], style_image=photo), float)

    on_gpu, on_cpu = painting_on({}), painting_on({"device": "cpu", "precision": "fp32"})
    photo = Image.open(workspace.root / SHOWCASE).convert("RGB")
    small, big = photo.resize((min(512, large[0]),) * 2), photo.resize(large)
    if not (difference := float(np.abs(on_gpu(small) - on_cpu(small)).mean())) <= MOST_DIFFERENCE:
        raise UserError(f"The GPU's picture differs from the CPU's by {difference:.1f} levels on average.")
    on_gpu(big)
    started = time.perf_counter()
    on_gpu(big)
    return {"levels from the CPU's picture": difference, "seconds for a 4K picture": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="open", choices=list(profiles.PROFILES))
    parser.add_argument("--steps", type=int, default=600, help="of stage 2")
    options = parser.parse_args()
    quieten_libraries()
    with exit_on_user_error(), tempfile.TemporaryDirectory() as folder:
        if not torch.cuda.is_available():
            raise UserError(f"torch {torch.__version__} finds no GPU. It needs a CUDA build, and nvidia-smi to work.")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        figures = measure(Path(folder) / "sample", options.profile, {"stage2.steps": options.steps}, (3840, 2160))
    for name, value in figures.items():
        print(f"{name}: {value:.3g}")


if __name__ == "__main__":
    main()
