"""An open workspace through its life, on two ranks, by the real commands. The tests build on each other."""

import sys

import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support import TINY_OPEN, Shell, edit_settings, picture, write_pictures
from tests.trainer import gradients
from tests.trainer.gradients import first_gradients
from txst.ops.workspace import Workspace

pytestmark = pytest.mark.cluster

# Versions that hardly differ, so that the gate's comparison on two photos is no coin toss.
BRIEF = {"stage2.steps": 3, "stage2.learning_rate": 1e-6, "stage2.muon_learning_rate": 1e-6, "stage2.processes": 2}


@pytest.fixture(scope="module")
def sh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    write_pictures(folder / "art" / "Clyfford_Still", range(6), tint=(255, 0, 0))
    write_pictures(folder / "art" / "Vincent_van_Gogh", range(10, 16), tint=(0, 0, 255))
    Shell(folder)("txst", "init", "ws")
    shell = Shell(folder / "ws")
    edit_settings(shell.folder / "params.yaml", TINY_OPEN | BRIEF)
    shell("txst", "data", "add", "artists", folder / "art")
    shell("txst", "data", "add", "photos", write_pictures(folder / "photos", range(30, 38)))
    shell.run()
    return shell


def test_the_default_profile_paints_from_any_text_and_painting_with_no_torch_and_no_hub(sh, tmp_path):
    picture(1).save(photo := tmp_path / "photo.png")
    script = (
        "import sys, txst; from PIL import Image; photo = Image.open(sys.argv[1]); "
        "txst.Stylizer.load().stylize(photo, 'still life', style_image=photo).save(sys.argv[2]); "
        "print({'torch', 'open_clip', 'huggingface_hub'} & set(sys.modules))"
    )
    assert sh(sys.executable, "-c", script, photo, tmp_path / "out.png").strip() == "set()"
    assert Image.open(tmp_path / "out.png").size == (160, 128)
    assert sum(path.stat().st_size for path in (sh.folder / "mlruns").rglob("*")) < 300e6


def test_two_ranks_give_the_gradients_of_one(sh, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    sh(
        *torchrun,
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        gradients.__file__,
        tmp_path,
    )
    alone = first_gradients(Workspace(sh.folder))
    assert len(alone) == 3  # stage 1; stage 2's network by Adam, and its kernels by Muon
    for name, together in load_file(tmp_path / "1.safetensors").items():
        assert (together - alone[name]).norm() / alone[name].norm() < 1e-2, name


def test_a_new_artist_continues_from_the_champion_and_is_reproduced_bit_for_bit(sh, tmp_path):
    sh("txst", "data", "add", "artists", write_pictures(tmp_path / "late", range(40, 46)), "--style", "Edgar Degas")
    assert "stage1" not in sh.run()
    version = sh.json("models", "show", "champion")
    assert (version["version"], version["ancestors"], len(version["styles"])) == (2, [1], 3)
    assert "identical" in sh("txst", "models", "reproduce", "2")


def test_a_removed_artists_paintings_leave_the_model(sh):
    def banked():
        return len(load_file(sh.folder / "build" / "align" / "space.safetensors")["keys"])

    before = banked()
    assert "Withdrawn versions: 1, 2" in sh("txst", "data", "remove", "Clyfford Still")
    sh.run("--until", "align")
    assert sh.read("build/parent/parent.json") == {"version": None}
    assert banked() == before - 4
