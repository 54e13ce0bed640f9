"""An open model's prompts, through the real CLIP, in each engine and in the served model."""

import base64
import copy
import io
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import mlflow.pyfunc
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from skimage import data
from torch.nn import functional as F
from typer.testing import CliRunner

from tests.style.models import tiny
from tests.support import ROOT, Shell, picture
from txst import Stylizer, UserError
from txst.cli import app
from txst.errors import PromptRemark
from txst.style.export.onnx_files import export
from txst.style.export.packaging import package
from txst.style.images import jpeg_bytes, whole_picture
from txst.style.inference.plain import PlainEngine
from txst.style.model.clip import ClipSpace
from txst.style.model.encoder import Encoder
from txst.style.model.network import Network
from txst.style.model.open_space import OpenSpace
from txst.style.model.painter import Painter
from txst.style.model.towers import load_towers
from txst.style.names import Style
from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS

NAMES = ("Vincent van Gogh", "Claude Monet", "Edvard Munch", "Diego Rivera", "Henri Rousseau", "Théodore Rousseau")
LONG = "a quiet harbour in thick paint, " * 14 + "and a purple giraffe"

pytestmark = pytest.mark.filterwarnings("error::txst.PromptRemark")


class ClipItself(OpenSpace):
    """An open space whose prompts are CLIP's own embeddings, so that they can be compared with open_clip's."""

    code_of, code_width = ClipSpace.code_of, ClipSpace.code_width
    wordings = ("{}", "in the style of {}, painted")

    def __init__(self, settings, towers):
        ClipSpace.__init__(self, settings, [Style(name=name) for name in NAMES], towers.dimensions)
        self.style_embeddings.copy_(towers.text(towers.tokenize(NAMES)))
        self.towers = lambda: towers

    def text_prompt(self, clip_embedding):
        return clip_embedding

    def painting_prompt(self, clip_embedding, statistics, colours):
        return clip_embedding


@pytest.fixture(scope="module")
def towers():
    return load_towers("ViT-B-32-quickgelu", "openai")


@pytest.fixture(scope="module")
def painter(towers):
    settings = tiny()
    torch.manual_seed(0)
    encoder = Encoder.pretrained(settings.encoder)
    network = Network(encoder, settings.network)
    for weights in network.parameters():  # layers that start at zero would hide the prompt
        weights.data += 0.02 * torch.randn_like(weights)
    return Painter(encoder, ClipItself(settings.clip, towers), network, settings.crops).eval()


@pytest.fixture(scope="module")
def model(painter, tmp_path_factory):
    painter.save(folder := tmp_path_factory.mktemp("open") / "model")
    export(painter, folder / "export")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def tuned(model):
    return Stylizer.load(model)


def clip_embedding(towers, text):
    tokens = towers.tokenize([wording.format(text) for wording in ClipItself.wordings])
    return F.normalize(towers.clip.encode_text(tokens, normalize=True).mean(0), dim=0).numpy()


def linked_copy(folder, out):
    return shutil.copytree(folder, out, copy_function=os.link)


def test_tokens_are_open_clips(tuned, towers):
    texts = [
        "Cézanne's CAFÉ, naïve; Ce\u0301zanne CÃ©zanne",
        "🎨🖌️ 👩‍👩‍👧 neon!!! ...",
        "black &amp;amp; white &lt;b&gt; &#233; <i>&eacute;</i>",
        " tabs\tand\u00a0odd\u2003spaces\u200b\r\n\x1c\x85end ",
        "葛飾北斎の浮世絵 Ван Гог ΟΔΟΣ İstanbul ستاره कमल 수묵화",
        "1920s 16:9 ½ ２０ ﬁne “quoted” it’s I'LL {} {0} \x00 \ud83d",
        LONG,
    ]
    for text in texts:
        ours, theirs = tuned.engine.towers.tokenizer([text])[0], towers.tokenize([text])[0]
        assert ours.tolist() == theirs[: theirs.argmax() + 1].tolist()


@pytest.mark.parametrize("text", ["still life", "Van Gogh at night in blue", "Monet and Picasso", "{0} {a} {"])
def test_free_text_goes_whole_to_the_text_tower(tuned, towers, text):
    assert tuned.embed(text) @ clip_embedding(towers, text) > 0.995


def test_the_towers_in_8_bits_agree_with_those_in_torch(painter, tuned):
    exact = Stylizer(PlainEngine(painter))
    assert exact.embed("pop art") @ tuned.embed("pop art") > 0.995
    paintings = [Image.fromarray(data.cat()), Image.fromarray(data.astronaut()).convert("LA")]
    ours, theirs = (np.stack([one.embed(style_image=each) for each in paintings]) for one in (tuned, exact))
    assert (ours * theirs).sum(1).min() > 0.995
    assert (ours @ np.stack([tuned.embed("a cat"), tuned.embed("an astronaut")]).T).argmax(1).tolist() == [0, 1]


def test_names_give_the_trained_styles_and_blend(tuned):
    monet, munch = map(tuned.info.embedding, (1, 2))
    assert np.allclose(tuned.embed("in the style of Monet"), monet, atol=1e-6)
    assert np.allclose(tuned.embed("Monet and Munch"), (monet + munch) / np.linalg.norm(monet + munch), atol=1e-6)


@pytest.mark.parametrize(
    ("prompt", "meant"),
    [
        ("Van Gohg", '"Vincent van Gogh"'),
        ("in the style of Monnet", '"Claude Monet"'),
        ("vangogh", '"Vincent van Gogh"'),
        ("Claude Money", '"Claude Monet"'),
        ("Monet and Edward Munch", '"Edvard Munch"'),
        ("Rousseau", '"Henri Rousseau" or "Théodore Rousseau"'),
        ("Claude", '"Claude Monet"'),
    ],
)
def test_a_near_miss_is_painted_from_its_text_with_a_remark(tuned, towers, prompt, meant):
    with pytest.warns(PromptRemark, match=f"trained style {meant}\\?"):
        assert tuned.embed(prompt) @ clip_embedding(towers, prompt) > 0.995


def test_a_file_or_a_weight_inside_a_text_gets_a_remark(tuned):
    assert "style image" in tuned.remarks("art/Painting.JPG")[0]
    assert "leave out the space" in tuned.remarks("pop art: 2")[0]
    assert tuned.remarks(["still life: 1920", "a 16:9", "a jpeg"]) == []


def test_a_path_in_place_of_an_image_is_a_users_error(tuned, tmp_path):
    for painting in ("painting.jpg", tmp_path, (picture(1), 2)):
        with pytest.raises(UserError, match="takes a PIL image"):
            tuned.embed(style_image=painting)
    with pytest.raises(UserError, match="must be a PIL image"):
        tuned.stylize("photo.jpg", "Monet")


def test_ordinary_text_gets_no_remark(tuned):
    assert (
        tuned.remarks(
            ["money", "lunch", "genet", "hunch", "river", "a month, much", "Picasso", "Monet at dusk", "Monet"]
        )
        == []
    )


def test_a_remark_quotes_exactly_what_the_text_tower_did_not_read(tuned, towers):
    (remark,) = tuned.remarks(LONG)
    dropped = remark.split('"')[1]
    assert dropped.endswith("purple giraffe")
    kept = LONG.removesuffix(dropped)
    assert tuned.remarks(kept) == [] != tuned.remarks(kept + dropped.split()[0])
    assert tuned.embed(LONG, warn=False) @ clip_embedding(towers, kept) > 0.995
    assert "Left out" in tuned.remarks("浮世絵" * 500)[0]


@pytest.mark.parametrize("prompt", ["", " \n", "\u200b"])
def test_an_empty_prompt_is_an_error(tuned, prompt):
    with pytest.raises(UserError, match="empty"):
        tuned.embed(prompt)


def test_a_prompt_over_the_limit_is_an_error(tuned):
    with pytest.raises(UserError, match=f"at most {MAX_PROMPT_CHARACTERS:,} characters"):
        tuned.embed("a" * (MAX_PROMPT_CHARACTERS + 1))


def test_a_repeated_text_runs_no_tower_and_threads_may_share_one(tuned):
    engine = copy.copy(tuned.engine)
    engine.towers, runs = copy.copy(engine.towers), []
    engine.towers.text_prompt = lambda tokens: runs.append(tokens) or tuned.engine.towers.text_prompt(tokens)
    stylizer, texts = Stylizer(engine), ["ink", "a pencil sketch", "gold leaf"]
    with ThreadPoolExecutor(3) as pool:
        first = list(pool.map(stylizer.embed, texts))
    assert np.array_equal(first, [stylizer.embed(text) for text in texts])
    assert np.array_equal(first, [tuned.embed(text) for text in texts])
    assert len(runs) == len(texts)


def test_a_name_reads_no_tower(model, tmp_path):
    folder = linked_copy(model / "export", tmp_path / "export")
    for name in ("text.onnx", "prompt.onnx", "tokenizer.json"):
        (folder / name).unlink()
        (folder / name).write_text("damaged")
    stylizer = Stylizer.load(folder)
    assert stylizer.stylize(picture(1), "Monet").size == picture(1).size
    for prompt in ({"style": "pop art"}, {"style_image": picture(2)}):
        with pytest.raises(UserError, match="damaged"):
            stylizer.embed(**prompt)


def test_free_prompts_need_no_torch_no_hub_and_no_folder_after_loading(model, tmp_path):
    linked_copy(model, tmp_path / "download")
    script = (
        "import shutil, sys, txst, PIL.Image; stylizer = txst.Stylizer.load('download'); shutil.rmtree('download');"
        "photo = PIL.Image.new('RGB', (40, 30)); stylizer.stylize(photo, 'pop art', style_image=photo);"
        "print({'torch', 'open_clip', 'huggingface_hub', 'transformers'} & set(sys.modules))"
    )
    assert Shell(tmp_path)(sys.executable, "-c", script).strip() == "set()"


def test_the_plain_engine_takes_the_towers_from_the_export(model, painter, tuned, monkeypatch):
    monkeypatch.setattr(Painter, "load", lambda folder: painter)  # a model card cannot name this file's space
    monkeypatch.setattr(painter.space, "towers", None)
    assert np.array_equal(Stylizer.load(model, "plain").embed("pop art"), tuned.embed("pop art"))


def test_plain_onnxruntime_runs_the_towers_as_the_docs_say(model, tuned, tmp_path, monkeypatch):
    (tmp_path / "exported").symlink_to(model / "export")
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "painting.md").read_text(), re.DOTALL)
    exec(example, results := {})
    assert results["embedding"][0] @ tuned.embed("A rough pencil sketch") > 0.999
    painting, session = Image.fromarray(data.cat()), onnxruntime.InferenceSession("exported/prompt.onnx")
    (embedding,) = session.run(None, {"pixels": whole_picture(painting, 224)[None]})
    assert embedding[0] @ tuned.embed(style_image=painting) > 0.999


def test_an_open_export_has_a_format_that_older_releases_refuse(model):
    assert json.loads((model / "export" / "styles.json").read_bytes())["format"] == 2


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("still life: 1920", {"still life: 1920": 1}),
        ("a 16:9", {"a 16:9": 1}),
        ("16:9:2", {"16:9": 2}),
        ("blue:infinity", {"blue:infinity": 1}),
        ("pop art:0.25", {"pop art": 0.25}),
        ("Monet: 3", {"Monet": 3}),
        ("Van Gohg", {"Van Gohg": 1}),
        ("Monet:9,black and white:0,5", {"Monet": 9, "black and white": 0.5}),
        ("Monet: 2 and a 16:9, wide", {"Monet": 2, "a 16:9, wide": 1}),
    ],
)
def test_the_command_tells_a_weight_from_punctuation_and_prints_remarks(tuned, tmp_path, monkeypatch, typed, meant):
    monkeypatch.setattr(Stylizer, "load", lambda *_: tuned)  # spares compiling the text tower for each case
    picture(1).save(photo := tmp_path / "photo.png")
    arguments = ["stylize", photo, "-o", tmp_path / "out.png", "--model", "m", "--style", typed, "--style", "Munch"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    expected = tuned.paint(picture(1), tuned.embed(meant | {"Munch": 1}, warn=False))
    assert Image.open(tmp_path / "out.png").tobytes() == expected.tobytes()
    assert expected.tobytes() != tuned.stylize(picture(1), "Munch").tobytes()
    assert ("Vincent van Gogh" in result.stderr) == (typed == "Van Gohg")


def test_the_served_model_is_small_needs_no_torch_and_returns_remarks(model, tuned, tmp_path, monkeypatch):
    bare = shutil.copytree(model, tmp_path / "model", ignore=shutil.ignore_patterns("export"))
    package(bare, model / "export", out := tmp_path / "packaged", with_open_clip=True)
    assert sum(file.stat().st_size for file in out.rglob("*")) < 300e6
    requirements = (out / "requirements.txt").read_text()
    assert "tokenizers" in requirements
    assert "torch" not in requirements
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow puts the version's copy of the package first
    rows = pd.DataFrame({"image": jpeg_bytes(picture(1)), "style": ["pop art", "Van Gohg"]})
    Image.linear_gradient("L").resize(picture(1).size).save(mask := io.BytesIO(), "PNG")
    rows["mask"], rows["keep_colours"] = [base64.b64encode(mask.getvalue()).decode(), None], [0.5, None]
    rows["spare_faces"] = True
    reply = mlflow.pyfunc.load_model(out).predict(rows)
    assert list(reply) == ["image", "version", "remarks"]
    assert list(reply["remarks"]) == ["", *tuned.remarks("Van Gohg")]
    expected = tuned.stylize(
        Image.open(io.BytesIO(rows["image"][0])), "pop art", mask=Image.open(mask), keep_colours=0.5
    )
    script = "import sys, mlflow; mlflow.pyfunc.load_model(sys.argv[1]); import txst; print(txst.__file__)"
    assert Shell(tmp_path)(sys.executable, "-c", script, out).strip() == str(ROOT / "txst" / "__init__.py")
    assert Image.open(io.BytesIO(reply["image"][0])).tobytes() == expected.tobytes()
    shutil.rmtree(out)
