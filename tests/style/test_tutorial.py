"""The default profile through its life, by the tutorial's own commands. The tests build on each other."""

import io
import re
import sys
from pathlib import Path

import pytest
import requests
from PIL import Image
from safetensors.torch import load_file

from tests.servers import txst_serve
from tests.support import TINY_OPEN, Shell, edit_settings, picture
from tests.test_docs import CODE_BLOCK, DOCS
from tests.trainer import gradients
from tests.trainer.gradients import first_gradients
from txst.ops.workspace import Workspace

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]

# Few pictures and steps. The learning rates keep the two versions alike, so that the gate's comparison is no coin toss.
BRIEF = TINY_OPEN | {
    "align.max_per_style": 4,
    "judge.max_per_style": 4,
    "evaluate.large_side": None,
    "stage2.steps": 3,
    "stage2.learning_rate": 1e-6,
    "stage2.muon_learning_rate": 1e-6,
    "stage2.processes": 2,
    "gate.max_drop": 1,
}


SCRIPTS = {
    section.partition("\n")[0]: "".join(code for language, code in CODE_BLOCK.findall(section) if language == "sh")
    for section in re.split(r"^## ", (DOCS / "tutorial.md").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
}


@pytest.fixture(scope="module")
def sh(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("tutorial"))


def follow(sh, heading):
    """Runs the section's commands, and stays in the folder where they end."""
    output = sh("bash", "-ec", SCRIPTS.pop(heading) + "pwd")
    sh.folder = Path(output.splitlines()[-1])
    return output


def champion(sh):
    version = sh.json("models", "show", "champion")
    return version["version"], version["ancestors"], len(version["styles"])


def test_the_sample_is_trained_on_two_ranks_promoted_and_served(sh):
    follow(sh, "Make a workspace")
    edit_settings(sh.folder / "params.yaml", BRIEF)
    assert "Version 1: promoted" in follow(sh, "Train and promote a model")
    assert champion(sh) == (1, [], 4)

    follow(sh, "Paint")
    photo, swirls, pencil = (
        Image.open(sh.folder / name) for name in ("astronaut.png", "reports/swirls.jpg", "reports/pencil.jpg")
    )
    assert photo.size == swirls.size == pencil.size
    with txst_serve(sh.folder) as server:
        photo_file = (sh.folder / "astronaut.png").read_bytes()
        reply = requests.post(f"{server.url}/v1/stylize", {"style": "a pencil drawing"}, files={"image": photo_file})
    served = Image.open(io.BytesIO(reply.content))
    assert (reply.headers["X-Txst-Version"], served.size) == ("1", photo.size)
    assert served.tobytes() != photo.tobytes()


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


def test_a_new_artist_continues_from_the_champion_is_reproduced_bit_for_bit_and_rolled_back(sh):
    assert not re.search(r"stage1 +done", output := follow(sh, "Add a second artist"))
    assert re.search(r"stage2 +done", output) and champion(sh) == (2, [1], 5)
    assert "identical" in sh("txst", "models", "reproduce", "2")
    assert "Too green" in follow(sh, "Roll back")
    assert champion(sh) == (1, [], 4)
    assert list(SCRIPTS) == ["Install"]


def test_a_removed_artists_paintings_leave_the_model(sh):
    def banked():
        return len(load_file(sh.folder / "build" / "align" / "space.safetensors")["keys"])

    before = banked()
    assert "Withdrawn versions: 1, 2" in sh("txst", "data", "remove", "Red Poster")
    sh.run("--until", "align")
    assert sh.read("build/parent/parent.json") == {"version": None}
    assert banked() == before - 4
