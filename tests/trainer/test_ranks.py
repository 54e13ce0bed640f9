"""Distributed training and exact resume, by the command that DVC runs."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tests.servers import running, wait_until
from tests.support import BIN, TINY, Shell, edit_settings, write_pictures
from tests.trainer.gradients import first_gradients
from txst.data import collections
from txst.data.readers.transfer import ImportRequest
from txst.products import open_project
from txst.runs import planning
from txst.style import stages
from txst.style.product import STYLE
from txst.versions.integrity import weights_hash
from txst.workspace.scaffold import init

pytestmark = pytest.mark.cluster

STAGE2 = [BIN / "txst", "stage", "stage2"]


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    workspace = init(folder / "workspace", STYLE, "compact")
    edit_settings(workspace.params, TINY | {"stage2.steps": 16, "checkpoints.every_seconds": 0})
    write_pictures(folder / "artists" / "Red", range(6), tint=(255, 0, 0))
    write_pictures(folder / "artists" / "Blue", range(10, 16), tint=(0, 0, 255))
    write_pictures(folder / "photos", range(30, 38))
    for kind in ("artists", "photos"):
        collections.add(open_project(workspace), ImportRequest(kind, str(folder / kind)), None)
    params = pin(workspace)
    for kind in ("artists", "photos", "textures"):
        stages.curate(workspace, params, kind)
    stages.align(workspace, params)
    stages.stage1(workspace, params)
    return workspace


def pin(workspace, settings=None):
    edit_settings(workspace.params, settings or {})
    planning.pin_settings(open_project(workspace))
    forget(workspace)
    return open_project(workspace, pinned=True).params


def forget(workspace):
    for folder in (workspace.scratch / "checkpoints", workspace.model):
        shutil.rmtree(folder, ignore_errors=True)


def checkpoint(workspace):
    return next(workspace.scratch.glob("checkpoints/stage2-*/*.safetensors"), None)


def results(workspace):
    return weights_hash(workspace.model), (workspace.build / "stage2" / "curves.json").read_text()


def test_two_ranks_give_the_gradients_of_one(ready, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    Shell(ready.root)(*torchrun, *local, Path(__file__).with_name("gradients.py"), tmp_path)
    alone = first_gradients(ready)
    assert len(alone) == 3  # stage 1; the network and the critic of stage 2
    # One rank with other convolution kernels differs by 1e-3 too, where rounding tips a ReLU.
    for rank in (0, 1):
        for name, together in load_file(tmp_path / f"{rank}.safetensors").items():
            assert (together - alone[name]).norm() / alone[name].norm() < 1e-2, name


@pytest.mark.parametrize("processes", [1, 2])
def test_training_killed_and_run_again_ends_on_the_same_weights_in_the_same_mlflow_run(ready, processes):
    pin(ready, {"stage2.processes": processes})
    sh = Shell(ready.root)
    with running(STAGE2, ready.root) as training:
        wait_until(lambda: checkpoint(ready))
        ranks = training.children()
        os.kill(training.pid, signal.SIGKILL)
        wait_until(lambda: not any(rank.is_running() and rank.status() != "zombie" for rank in ranks), 20)
    registry = open_project(ready).registry
    runs = len(registry.client.search_runs([registry.experiment_id()]))
    assert not ready.model.exists() and "Resuming after step" in sh(*STAGE2)
    assert len(registry.client.search_runs([registry.experiment_id()])) == runs
    resumed = results(ready)
    forget(ready)
    assert "Resuming" not in sh(*STAGE2)
    assert results(ready) == resumed


def test_sigterm_writes_a_checkpoint(ready, tmp_path):
    pin(ready, {"stage2.processes": 2, "stage2.steps": 5000, "checkpoints.every_seconds": 9999})
    (events := tmp_path / "events").touch()
    with running(STAGE2, ready.root, env={**os.environ, "TXST_EVENTS": str(events)}) as training:
        wait_until(lambda: "progress" in events.read_text())
        assert not checkpoint(ready)
        training.terminate()
        assert training.wait(60)
    assert checkpoint(ready) and not ready.model.exists()


def test_a_dead_rank_fails_the_job(ready):
    pin(ready, {"stage2.processes": 2, "stage2.steps": 5000, "checkpoints.every_seconds": 0})
    with running(STAGE2, ready.root) as training:
        wait_until(lambda: checkpoint(ready))
        training.children()[-1].kill()
        assert training.wait(60)
