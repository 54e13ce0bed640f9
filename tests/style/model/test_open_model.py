"""The open profile's prompt space and training, with the real CLIP."""

import copy
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

from tests.support import TINY_OPEN, params, picture, real_data
from txst import Stylizer, UserError
from txst.data.names import fold
from txst.ops.dvc.storage import Store
from txst.style import vocabulary
from txst.style.curation.dataset import Dataset, Split
from txst.style.export.onnx_files import export
from txst.style.inference import tiling
from txst.style.inference.enlarging import enlarged
from txst.style.inference.plain import PlainEngine
from txst.style.inference.tuned import TunedEngine
from txst.style.methods.open.align import align
from txst.style.methods.open.batches import OpenBatches
from txst.style.methods.open.objective import OpenObjective
from txst.style.methods.open.patch_clip import PatchClip, warped
from txst.style.model.encoder import Encoder
from txst.style.model.marks import RULED
from txst.style.model.open_space import LOOK_WIDTH, Components
from txst.style.model.painter import Painter
from txst.style.model.pixels import colour_moments, to_tensor
from txst.style.model.strokes import network_for
from txst.style.model.towers import Towers
from txst.style.model.treatments import TREATMENTS
from txst.style.names import Style
from txst.style.training import losses
from txst.style.training.muon import orthogonalised
from txst.style.training.stage2 import StyleTraining
from txst.support.progress import no_progress
from txst.trainer.checkpoints import Checkpoint
from txst.trainer.loop import Callbacks


def tiny_open(**overrides):
    exact = TINY_OPEN | {"runtime.precision": "fp32"}
    return params("open", **{key.replace(".", "__"): value for key, value in exact.items()} | overrides)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("embedded") / "embedded.safetensors"


def training_for(dataset, cache, parent=None, **overrides):
    settings = tiny_open(**overrides)
    encoder = Encoder.pretrained(settings.encoder)
    space, table = align(dataset, encoder, settings, parent, cache, no_progress)
    torch.manual_seed(0)
    painter = Painter(encoder, space, network_for(encoder, settings.network), settings.crops)
    return StyleTraining(painter, OpenBatches(dataset, settings, table), partial(OpenObjective, table=table))


@pytest.fixture(scope="module")
def learnt(dataset, cache):
    training = training_for(
        dataset,
        cache,
        stage2__steps=60,
        stage2__open__names=2,
        stage2__open__paintings=3,
        stage2__open__clip_side=32,
        stage2__open__neighbour_trust=1,
        stage2__learning_rate=0.002,
        stage2__losses__colour=60,
        stage2__losses__content=4,
        stage2__losses__palette=0,
    )
    training.run()
    return training


def redness(image):
    red, _, blue = np.asarray(image, float).mean((0, 1))
    return red - blue


def test_it_learns_names_unseen_text_and_unseen_paintings_and_is_stored_without_clip(learnt, tmp_path):
    learnt.save(tmp_path)
    assert (tmp_path / "weights.safetensors").stat().st_size < 30e6
    stylizer = Stylizer(PlainEngine(Painter.load(tmp_path)))
    red, blue = (Image.blend(picture(77), Image.new("RGB", (160, 128), tint), 0.6) for tint in ("red", "blue"))
    for warm, cold in (
        ({"style": "Red"}, {"style": "Blue"}),
        ({"style": "a scarlet canvas"}, {"style": "a deep cobalt canvas"}),
        ({"style_image": red}, {"style_image": blue}),
    ):
        assert redness(stylizer.stylize(picture(99), **warm)) - redness(stylizer.stylize(picture(99), **cold)) > 15


def test_painting_and_training_make_the_same_prompts(learnt):
    stylizer, table = Stylizer(PlainEngine(learnt.painter)), learnt.batches.table
    first = learnt.batches.samples[0].image()
    np.testing.assert_allclose(stylizer.embed(style_image=first), table.prompts[len(table.texts)], atol=1e-4)
    np.testing.assert_allclose(stylizer.embed("crimson painting"), table.prompts[2], atol=1e-4)


@pytest.fixture(scope="module")
def engines(learnt, tmp_path_factory):
    """The plain and the tuned engine, and the export's folder. The first style has ruled patterns."""
    painter, folder = copy.deepcopy(learnt.painter), tmp_path_factory.mktemp("export")
    painter.space.motif_axes.copy_(9 * painter.space.code_of(painter.space.style_embeddings)[:1].T)
    painter.space.motif_axes[:, : -len(RULED)] = 0
    export(painter, folder)
    return PlainEngine(painter, tiny_open().runtime), TunedEngine(folder), folder


def apart(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()


def test_a_cameras_canvas_gets_a_graph_of_its_own_size_which_paints_the_same(engines, monkeypatch):
    _, general, folder = engines
    monkeypatch.setattr("txst.style.inference.tuned.LEAST_FIXED_CANVAS", 0)
    fixed, side = TunedEngine(folder), general.info.canvas
    photo, embedding = np.asarray(picture(5, (side * 4 // 3, side))), general.info.embedding(1)
    assert apart(*(tiling.paint(engine, photo, embedding, 0) for engine in (general, fixed))) < 0.2
    assert [request.get_compiled_model().input(0).partial_shape.is_static for request in fixed._requests.values()] == [
        True
    ]


def test_marks_run_on_across_tiles_in_both_engines(learnt, engines):
    plain, tuned, _ = engines
    photo, embedding = np.asarray(picture(5, (420, 300))), plain.info.embedding(0)
    whole = tiling.paint(plain, photo, embedding, 0)
    assert apart(whole, tiling.paint(PlainEngine(learnt.painter), photo, embedding, 0)) > 10
    for engine in (plain, tuned):
        assert apart(whole, tiling.paint(engine, photo, embedding, 0, tile=256)) < 2


def test_the_fine_pass_is_the_same_in_tiles_and_in_both_engines(engines):
    plain, tuned, _ = engines
    canvas = np.asarray(Image.fromarray(data.astronaut()).resize((120, 90)))
    whole = tiling.finish(plain, canvas, (700, 525), 6, 0)
    for engine in (plain, tuned):
        assert apart(whole, tiling.finish(engine, canvas, (700, 525), 6, 0, tile=256)) < 0.1


def test_enlarging_hides_the_decoders_grid_and_changes_the_whole_less_than_the_fine_pass_alone(engines):
    clean = np.asarray(Image.fromarray(data.astronaut()).resize((128, 128))) // 2 + 60
    gridded = clean + np.uint8(8) * (np.arange(128, dtype=np.uint8) % 2)[:, None]
    corrected, alone = (
        np.asarray(Image.fromarray(large).resize((128, 128), Image.Resampling.LANCZOS), float)
        for large in (
            enlarged(engines[1], gridded, (768, 768), 0),
            tiling.finish(engines[1], clean + 4, (768, 768), 6, 0),
        )
    )
    assert abs((corrected - clean)[:, 1::2].mean() - (corrected - clean)[:, ::2].mean()) < 0.5
    errors = [np.abs(gaussian_filter(own - clean - 4, (1, 1, 0))).mean() for own in (corrected, alone)]
    assert errors[0] < errors[1]


def test_a_picture_seen_whole_is_the_same_at_any_size(engines):
    stylizer, photo = Stylizer(engines[1]), Image.fromarray(data.astronaut())
    small, large = (stylizer.stylize(photo.resize((side, side)), "Blue").resize((96, 96)) for side in (192, 3300))
    other_seed = stylizer.stylize(photo.resize((192, 192)), "Blue", seed=1).resize((96, 96))
    assert apart(small, large) < apart(small, other_seed) / 2


@pytest.mark.parametrize("size", [(1, 1), (2000, 3), (33, 700)])
def test_a_photo_of_any_shape_keeps_its_size(engines, size):
    assert Stylizer(engines[1]).stylize(picture(1, size), "Blue").size == size


def test_the_whole_graph_paints_a_large_photo_as_the_library_does(engines):
    plain, _, folder = engines
    photo, embedding = Image.fromarray(data.cat()).resize((576, 384)), plain.info.embedding(1)
    # The graph takes the canvas's noise from every fourth pixel of its own, so this is the library's.
    noise = np.random.default_rng(0).standard_normal((96, 144), dtype=np.float32).repeat(4, 0).repeat(4, 1)
    inputs = {"photo": to_tensor([photo]).numpy(), "embedding": embedding[None], "noise": noise[None, None]}
    (painted,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    assert apart(255 * painted[0].transpose(1, 2, 0), Stylizer(plain).paint(photo, embedding)) < 6


def test_clip_chooses_the_treatment_that_a_text_describes(dataset):
    wanted = {"a checkerboard": "checks", "a leaded church window": "leaded panes", "a line drawing": "drawing"}
    texts = [*wanted, "an oil painting", "a sunset", "velvet"]
    training = training_for(dataset, None, align__descriptions=texts, crops__photo_side=64, crops__painting_side=64)
    space, prompts = training.painter.space, training.batches.table.prompts[2 : 2 + len(texts)]
    by_words = space.code_of(prompts)[:, LOOK_WIDTH:] @ space.motif_axes[LOOK_WIDTH:]
    assert by_words[:, [list(TREATMENTS).index(name) for name in wanted.values()]].argmax(0).tolist() == [0, 1, 2]


def test_a_blend_is_the_weighted_mean_of_its_codes(learnt):
    stylizer, space = Stylizer(PlainEngine(learnt.painter)), learnt.painter.space
    red, blue = space.code_of(space.style_embeddings)
    blend = space.code_of(torch.tensor(stylizer.embed({"Red": 3, "Blue": 1}))[None])[0]
    assert (blend - (0.75 * red + 0.25 * blue)).norm() < 0.01 * (red - blue).norm()


def test_a_new_artist_is_all_that_is_embedded_and_the_old_keep_their_prompts(learnt, dataset, cache, monkeypatch):
    grown = Dataset(dataset.photos, {Style(name="Snapshots"): Split(dataset.photos.train[1:4]), **dataset.styles})
    fresh, seen, image = training_for(grown, None, learnt.painter.space), [], Towers.image
    monkeypatch.setattr(Towers, "image", lambda towers, pixels: seen.extend(pixels) or image(towers, pixels))
    cached = training_for(grown, cache, learnt.painter.space)
    assert len(seen) == 1 + 3  # the probe, and the new paintings
    torch.testing.assert_close(vars(cached.batches.table), vars(fresh.batches.table), atol=0, rtol=0)
    torch.testing.assert_close(cached.painter.space.style_embeddings[1:], learnt.painter.space.style_embeddings)
    assert len(cached.painter.space.keys) == len(learnt.painter.space.keys) + 3


def test_a_resumed_training_ends_on_the_same_weights(dataset, cache, tmp_path):
    def stop_after_two(step, steps):
        if step == 2:
            raise InterruptedError

    checkpoint = Checkpoint(Store.at(str(tmp_path)), "checkpoint", 0)
    whole, stopped, resumed = (training_for(dataset, cache, stage2__steps=4) for _ in range(3))
    whole.run()
    with pytest.raises(InterruptedError):
        stopped.run(Callbacks(stop_after_two, checkpoint=checkpoint))
    done = []
    resumed.run(Callbacks(lambda step, steps: done.append(step), checkpoint=checkpoint))
    assert done == [3, 4]
    torch.testing.assert_close(resumed.painter.state_dict(), whole.painter.state_dict(), atol=0, rtol=0)


def test_the_losses_clip_equals_the_real_one_at_its_own_size(learnt):
    towers, cat = learnt.painter.space.towers(), to_tensor([Image.fromarray(data.cat()).resize((224, 224))])
    torch.testing.assert_close(PatchClip(towers, 224)(cat)[0], towers.image(cat), atol=1e-4, rtol=0)
    texts = towers.text(towers.tokenize(["a cat", "a rocket", "a cup of coffee"]))
    assert (PatchClip(towers, 128)(warped(cat, torch.eye(2, 3)[None], 128))[0] @ texts.T).argmax() == 0
    with pytest.raises(UserError, match="multiple of CLIP's patches"):
        PatchClip(towers, 100)


def test_the_open_losses_by_hand():
    texts, change = torch.eye(2), torch.tensor([[0.1, 0.0]])
    assert losses.retrieval(change, texts, torch.tensor([0]), 0.1) == pytest.approx(np.log(1 + 1 / np.e))
    red = torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1).expand(1, 3, 4, 4)
    assert colour_moments(red)[0].tolist() == pytest.approx([0.299, 1, 0.5, 1.25**0.5, 0, 0, 0, 0], abs=0.005)
    photo, once = to_tensor([picture(1)]), torch.ones(1)
    assert losses.light_and_shade(photo + torch.tensor([0.2, 0, -0.1]).view(3, 1, 1), photo, once) < 1e-4
    assert losses.light_and_shade(1 - photo, photo, once) > 0.8
    maps = {"layer": torch.randn(1, 4, 8, 8, generator=torch.manual_seed(0))}
    assert losses.structure({"layer": 0.1 * maps["layer"] + 3}, maps, ["layer"], once) == pytest.approx(0, abs=1e-6)
    assert losses.structure({"layer": -maps["layer"]}, maps, ["layer"], once) == pytest.approx(2**2 + 8 * 1.5**2)


def test_muon_keeps_a_matrixs_directions_and_evens_their_sizes():
    evened = orthogonalised(torch.tensor([[10.0, 0], [0, -0.2], [0, 0]]))
    torch.testing.assert_close(evened, torch.tensor([[1.0, 0], [0, -1], [0, 0]]), atol=0.35, rtol=0)


def test_components_beyond_the_rows_rank_stay_zero():
    (components := Components(6, 5, 2.0)).fit(rows := torch.randn(3, 6, generator=torch.manual_seed(0)))
    assert components(rows).square().sum(1).mean() == pytest.approx(4)
    assert not components.basis[:, 2:].any()


def test_no_description_names_a_removed_artist():
    extra, removed = ["a pope after FRANCIS BACON", "teal"], ["Francis Bacon", "Jean-Auguste-Dominique Ingres"]
    gone = vocabulary.descriptions(extra).keys() - vocabulary.descriptions(extra, removed=removed).keys()
    assert gone == {"Francis Bacon", "Ingres", extra[0]}


def test_the_vocabulary_holds_no_prompt_that_the_model_is_scored_on():
    phrases = [f" {fold(phrase)} " for phrase in vocabulary.descriptions()]

    def practised(prompts):
        return [p for p in prompts if any(f" {fold(p).removeprefix('a ')} " in phrase for phrase in phrases)]

    assert practised(["a linocut", *params("open").evaluate.prompts]) == ["a linocut"]
    assert not practised(line.split("\t")[1] for line in real_data("prompts.tsv").read_text().splitlines()[1:])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"clip__pretrained": None}, "open needs a pretrained CLIP"),
        ({"stage2__processes": 3}, "a batch of 8 does not divide among 3"),
        ({"stage2__losses__identity": 1}, "must be 0"),
        ({"crops__size": 120}, "a crops.size that is a multiple of 32"),
        ({"network__motifs": True}, "set motifs to false"),
        ({"align__vocabulary": False}, "descriptions needs at least 2"),
    ],
)
def test_a_wrong_setting_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        params("open", **overrides)
