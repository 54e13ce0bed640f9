import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from tests.support import Shell, params, picture
from txst import Stylizer, UserError
from txst.style.export.copying import copy_export
from txst.style.inference import tiling
from txst.style.inference.plain import PlainEngine


@pytest.fixture(scope="module")
def model(exported):
    return exported


@pytest.fixture(scope="module")
def engines(model):
    return {name: Stylizer.load(model, name) for name in ("tuned", "plain")}


@pytest.fixture(params=["tuned", "plain"])
def stylizer(engines, request):
    return engines[request.param]


def redness(image):
    red, _, blue = np.asarray(image, float).mean((0, 1))
    return red - blue


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float))


def test_training_teaches_each_prompt_its_style(stylizer, dataset):
    red, blue = (split.test[0].image() for split in dataset.styles.values())
    prompts = ("Red", {"red": 3, "blue": 1}, "red and blue", "Blue")
    by_text = [redness(stylizer.stylize(picture(99), style)) for style in prompts]
    assert by_text == sorted(set(by_text), reverse=True)
    assert by_text[0] - by_text[-1] > 20
    by_image = [redness(stylizer.stylize(picture(99), style_image=painting)) for painting in (red, blue)]
    assert by_image[0] - by_image[1] > 20


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_painting_is_a_prompt_on_a_single_core(model):
    script = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import txst; from PIL import Image; "
        "print(txst.Stylizer.load(sys.argv[1], 'tuned').embed(style_image=Image.new('RGB', (99, 99))).ndim)"
    )
    assert Shell(model)(sys.executable, "-c", script, model).strip() == "1"


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (97, 41), (40_000, 1)])
def test_any_size_comes_back_with_its_alpha(stylizer, size):
    painted = stylizer.stylize(Image.new("RGBA", size, (9, 99, 199, 77)), "Red")
    assert (painted.size, painted.getpixel((0, 0))[3]) == (size, 77)


def test_seed_strength_and_brush(stylizer):
    first, again, other = (stylizer.stylize(picture(1), "Red", seed=seed).tobytes() for seed in (0, 0, 1))
    assert first == again != other
    assert stylizer.stylize(picture(1), "Red", strength=0).tobytes() == picture(1).tobytes()
    fine, broad = (np.asarray(stylizer.stylize(picture(1), "Red", brush=brush), float) for brush in (1, 4))
    assert np.abs(np.diff(broad, axis=1)).mean() < 0.7 * np.abs(np.diff(fine, axis=1)).mean()


def test_the_default_is_int8_near_the_plain_model_and_imports_no_torch(model, engines):
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(model / "export" / "tile.onnx").graph.node}
    assert difference(*(stylizer.stylize(picture(5), "Blue") for stylizer in engines.values())).mean() < 4
    script = "import sys, txst; txst.Stylizer.load('.'); print({'torch', 'mlflow'} & set(sys.modules))"
    assert Shell(model)(sys.executable, "-c", script).strip() == "set()"


def test_tiles_leave_no_seam_and_no_shift_of_colour(engines):
    dusk = np.linspace(0.1, 1, 1400)[:, None]  # tiles left to their own moments would disagree
    photo = np.uint8(picture(7, size=(1400, 900)) * dusk)
    stylizer = engines["plain"]
    whole, tiled = (tiling.paint(stylizer.engine, photo, stylizer.embed("Red"), 0, tile) for tile in (2048, 1024))
    error = whole.astype(float) - tiled
    assert 0 < np.abs(error).mean() < 3
    assert max(np.abs(np.diff(error.mean((axis, 2)))).max() for axis in (0, 1)) < 1


def test_threads_may_share_a_stylizer(engines):
    def paint(seed):
        return engines["tuned"].stylize(picture(seed, size=(40 + seed, 50)), "Red").tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(paint, range(8))) == list(map(paint, range(8)))


@pytest.mark.parametrize("size", [(1, 1), (97, 41)])
def test_plain_onnxruntime_paints_what_the_model_does(model, trained, size):
    exact = Stylizer(PlainEngine(trained.painter, params(runtime__precision="fp32").runtime))
    photo, noise = picture(3, size), np.random.default_rng(0).standard_normal((1, 1, *size[::-1]), dtype=np.float32)
    inputs = {"photo": np.float32(photo).transpose(2, 0, 1)[None] / 255, "embedding": exact.embed("Red")[None]}
    (painted,) = onnxruntime.InferenceSession(model / "export" / "model.onnx").run(None, {**inputs, "noise": noise})
    assert difference(painted[0].transpose(1, 2, 0) * 255, exact.stylize(photo, "Red")).max() < 1


def test_a_model_that_was_never_registered_can_be_exported(model, engines, tmp_path):
    shutil.copytree(model, tmp_path / "bare", ignore=shutil.ignore_patterns("export"))
    copy_export(str(tmp_path / "bare"), tmp_path / "out")
    pictures = (one.stylize(picture(1), "Red") for one in (Stylizer.load(tmp_path / "out"), engines["plain"]))
    assert difference(*pictures).mean() < 2
    with pytest.raises(UserError, match="not empty"):
        copy_export(str(model), tmp_path / "out")
    (tmp_path / "out" / "tile.onnx").write_text("damaged")
    with pytest.raises(UserError, match="damaged"):
        Stylizer.load(tmp_path / "out")


def test_a_photo_past_the_limit_is_refused_from_its_size(engines):
    with pytest.raises(UserError, match="limit is 100 megapixels"):
        engines["tuned"].stylize(Image.new("1", (10_001, 10_000)), "Red")


IN_THREADS = """
import gc, signal, sys, txst
from concurrent.futures import ThreadPoolExecutor
from PIL import Image

loaded, photo = [txst.Stylizer.load(sys.argv[1])], Image.new("RGB", (64, 64))
signal.alarm(120)  # ends a deadlock
loaded[0].engine.share_cores(2)
with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda _: loaded[0].stylize(photo, "Red"), range(2)))
    pool.submit(lambda: (loaded.clear(), gc.collect())).result()
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""


def test_a_model_that_other_threads_first_use_and_then_drop_leaves_the_process_sound(model, tmp_path):
    assert Shell(tmp_path)(sys.executable, "-c", IN_THREADS, model) == "handled\n"
