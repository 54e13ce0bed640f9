"""The `paper` profile's real architectures through the whole pipeline, with random weights from folders."""

import os

import open_clip
import pytest
import timm
from PIL import Image
from safetensors.torch import save_file
from timm.models._hub import save_for_hf

from tests.support import TINY, Shell, picture, write_pictures
from txst.ops.scaffold import edit_settings


@pytest.mark.skipif(
    not os.environ.get("TXST_TEST_PAPER"), reason="writes 6 GB and takes minutes; set TXST_TEST_PAPER=1"
)
def test_the_paper_profile_runs_end_to_end_and_takes_any_text(tmp_path):
    for name in ("vgg19", "vgg16"):
        save_for_hf(timm.create_model(name), str(tmp_path / name), safe_serialization=True)
    save_file(open_clip.create_model("ViT-B-32-quickgelu").state_dict(), tmp_path / "clip.safetensors")
    Shell(tmp_path)("txst", "init", "ws", "--profile", "paper")
    sh = Shell(tmp_path / "ws")
    weights = {"encoder.name": "vgg19", "judge.name": "vgg16", "clip.pretrained": "clip.safetensors"}
    brief = {"stage1.batch": 2, "stage2.steps": 2, "stage2.styles_per_batch": 2, "stage2.image_prompted_styles": 1}
    edit_settings(
        sh.folder / "params.yaml", TINY | brief | {key: str(tmp_path / name) for key, name in weights.items()}
    )
    write_pictures(tmp_path / "art" / "Monet", range(4))
    write_pictures(tmp_path / "art" / "Titian", range(4, 8))
    sh("txst", "data", "add", "artists", tmp_path / "art")
    sh("txst", "data", "add", "photos", write_pictures(tmp_path / "photos", range(10, 16)))
    sh.run()
    assert list(sh.read("build/stage2/curves.json")["curves"]) == [
        "directional",
        "contrastive",
        "style",
        "content",
        "identity",
    ]
    picture(0).save(tmp_path / "photo.png")
    sh("txst", "stylize", tmp_path / "photo.png", "-o", "out.png", "--style", "stained glass at dusk")
    assert Image.open(sh.folder / "out.png").size == (160, 128)
