"""The `paper` profile's own backbones."""

import os

import open_clip
import pytest
import torch
from PIL import Image
from skimage import data

from tests.support import TINY, Shell, edit_settings, params, picture, write_pictures
from txst.style.model.clip import PretrainedClip
from txst.style.model.pixels import to_tensor
from txst.style.profiles import PAPER

pytestmark = pytest.mark.skipif(
    not os.environ.get("TXST_TEST_PAPER"), reason="downloads 1.1 GB, writes 4 GB, takes minutes; set TXST_TEST_PAPER=1"
)


@torch.no_grad()
def test_openais_weights_embed_as_they_do_in_open_clip():
    settings = params(clip__name=PAPER["clip.name"], clip__pretrained=PAPER["clip.pretrained"]).clip
    space = PretrainedClip(settings, [], with_weights=True)
    reference, _, preprocess = open_clip.create_model_and_transforms(settings.name, settings.pretrained)
    texts = torch.stack([space.embed_text([text]) for text in ("an astronaut", "a cat", "a cup of coffee")])
    for side in (96, 256, 512):
        photos = [Image.fromarray(one()).resize((side, side)) for one in (data.astronaut, data.cat, data.coffee)]
        embeddings = space.project(space.image_features(to_tensor(photos), None))
        expected = reference.eval().encode_image(torch.stack(list(map(preprocess, photos))), normalize=True)
        assert (embeddings * expected).sum(1).min() > 0.995  # the reference rounds to 8 bits after resizing
        assert (embeddings @ texts.T).argmax(1).tolist() == [0, 1, 2]


def test_a_space_that_awaits_stored_weights_raises_no_alarm(caplog):
    PretrainedClip(params(clip__name=PAPER["clip.name"], clip__pretrained="openai").clip, [], with_weights=False)
    assert "random" not in caplog.text


def test_the_profile_runs_end_to_end_with_real_weights_and_takes_any_text(tmp_path):
    Shell(tmp_path)("txst", "init", "ws", "--profile", "paper")
    sh = Shell(tmp_path / "ws")
    brief = {"stage1.batch": 2, "stage2.steps": 2, "stage2.styles_per_batch": 2, "stage2.image_prompted_styles": 1}
    edit_settings(sh.folder / "params.yaml", TINY | brief)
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
