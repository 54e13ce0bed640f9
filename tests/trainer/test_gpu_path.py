"""Every stage that takes a device, on one that is not the CPU. Each case runs as this module, in its own process."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import torch

from benchmarks import gpu
from tests.support import ROOT, TINY, TINY_OPEN, edit_settings, params
from tests.trainer.pretend_gpu import NAME, pretend_gpu
from txst.errors import UserError
from txst.ops.workspace import quieten_libraries
from txst.style import profiles
from txst.style.training import crops
from txst.trainer import loop
from txst.trainer.gpus import require_given_gpus
from txst.trainer.hardware import AUTOMATIC, Hardware
from txst.workspace.scaffold import init

BRIEF = {"stage1.steps": 2, "stage2.steps": 4, "judge.max_per_style": 2, "align.max_per_style": 2, "align.steps": 2}
BRIEF |= {"curate.max_per_style": 6, "evaluate.max_pictures": 8}
JUDGED = {"evaluate.prompts": ["a blueprint", "a woodcut"], "evaluate.paintings": 2, "evaluate.prompt_photos": 1}
JUDGED |= {"evaluate.clip": ["ViT-B-32-quickgelu", "openai"]}


def style(folder, device, profile):
    """Also finds how often a step of stage 2 waits for the device."""
    waits, forward = [], loop._across_ranks

    def counting(objective):
        def step(batch):
            before = device.waits
            losses = forward(objective)(batch)
            waits.append(device.waits - before)
            return losses

        return step

    loop._across_ranks = counting
    settings = (TINY_OPEN | JUDGED if profile == "open" else TINY) | BRIEF
    return gpu.measure(folder, profile, settings, (96, 64)) | {"waits in a step": max(waits)}


def dubbing(folder, device):
    from tests.dubbing.small_models import write_marian
    from txst.dubbing.product import DUBBING

    workspace = init(folder, DUBBING, sample=True)
    brief = {"curate.test_per_class": 1, "curate.rounds": 1, "train.steps": 2}
    edit_settings(workspace.params, {"base.name": write_marian(folder.with_name("marian")), **brief})
    with chdir(folder):
        training = (f"train {system}" for system in ("ft", "ft-3tags", "ft-2tags"))
        gpu.run_stages("settings", "curate", "analyze", "prepare", *training, "evaluate")
    return json.loads((workspace.reports / "metrics.json").read_bytes())


def plain_loop(folder, device):
    class Line(torch.nn.Linear):
        def forward(self, batch):
            return {"error": super().forward(batch["x"]).square().mean(), "worker": batch["pid"].mean()}

    hardware, line, here = Hardware.choose(AUTOMATIC), Line(2, 1), os.getpid()
    hardware.place(line)

    def batch_at(step):
        return {"x": torch.ones(1, 2), "pid": torch.tensor([float(os.getpid() != here)])}

    loop.CURVE_POINTS = 1
    history = loop.train(line, torch.optim.Adam(line.parameters(), fused=True), batch_at, 100, hardware)
    try:
        torch.ones(2, device=NAME) + torch.ones(2)
    except RuntimeError as error:
        return {"by workers": history.curves["worker"][0][1], "waits": device.waits, "stray": str(error)}


def on_the_pretend_gpu(tmp_path, *case):
    command = [sys.executable, "-m", __name__, tmp_path / "workspace", *case]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.cluster
@pytest.mark.parametrize("profile", ["open", "compact"])
def test_the_gpu_command_trains_resumes_evaluates_and_paints(tmp_path, profile):
    found = on_the_pretend_gpu(tmp_path, "style", profile)
    assert found["operations"] > 1000 and found["levels from the CPU's picture"] < 0.1
    assert found["waits in a step"] == 0


@pytest.mark.cluster
def test_dubbing_trains_and_translates(tmp_path):
    assert on_the_pretend_gpu(tmp_path, "dubbing")["operations"] > 1000


@pytest.mark.cluster
def test_the_loop_is_fed_pinned_batches_by_workers_and_seldom_waits(tmp_path):
    found = on_the_pretend_gpu(tmp_path, "plain_loop")
    assert (found["by workers"], found["pinned"]) == (1, 200)
    assert found["waits"] <= 100 / loop.GPU_STEPS_UNREAD + 1
    assert "same device" in found["stray"]


def test_a_pod_that_cannot_use_its_gpus_says_so(monkeypatch):
    require_given_gpus()
    monkeypatch.setenv("TXST_GPUS", "64")
    with pytest.raises(UserError, match="was given 64 GPUs"):
        require_given_gpus()


@pytest.mark.parametrize("profile", profiles.PROFILES)
def test_every_profiles_batch_divides_among_eight_gpus(profile):
    assert params(profile, stage1__processes=8, stage2__processes=4, stage2__nodes=2).stage2.ranks == 8


def test_a_nodes_ranks_share_one_budget_for_decoded_images(dataset, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    monkeypatch.setattr(crops, "CACHE_BYTES", 8 * 100_000)
    crops._recent.cache_clear()
    for step in range(20):
        crops.Cropper(96 + step % 3, 48).draw(dataset.photos.train, crops.sample_rng(0, step, 0))
    assert 0 < crops._recent(8).currsize <= 100_000
    crops._recent.cache_clear()


if __name__ == "__main__":
    quieten_libraries()
    with pretend_gpu() as pretended:
        result = globals()[sys.argv[2]](Path(sys.argv[1]), pretended, *sys.argv[3:])
    print(json.dumps(result | {"operations": pretended.operations, "pinned": pretended.pinned}))
