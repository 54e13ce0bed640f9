import math

import numpy as np
import pytest
import timm
import torch

from tests.style.models import tiny, training_for
from tests.support import params, picture
from txst import UserError
from txst.style.curation.dataset import Dataset
from txst.style.evaluation.judge import Judge, JudgeBackbone
from txst.style.evaluation.metrics import interval
from txst.style.evaluation.similarity import harmonic_mean
from txst.style.methods.compact.align import align
from txst.style.methods.paper.batches import PairedBatches
from txst.style.methods.paper.objective import PaperObjective
from txst.style.model.clip import FittedClip
from txst.style.model.encoder import Encoder, moments, statistics
from txst.style.model.network import Network, Squash, _Modulate
from txst.style.model.painter import Painter
from txst.style.model.pixels import to_tensor
from txst.style.names import Style
from txst.style.training import losses
from txst.style.training.stage2 import StyleTraining
from txst.support.progress import no_progress
from txst.trainer.hardware import Hardware
from txst.trainer.loop import train


def test_old_styles_keep_their_embeddings_when_one_is_added(trained, dataset):
    parent, grown = (
        trained.painter.space,
        Dataset(dataset.photos, {Style(name="A New"): dataset.photos, **dataset.styles}),
    )
    space = align(grown, trained.painter.encoder, tiny(), parent, None, no_progress)[0]
    assert torch.equal(space.style_embeddings[1:], parent.style_embeddings)


def warm_start(trained, data, folder, **changes):
    trained.save(folder)
    settings, parent = tiny(runtime__precision="fp32", **changes), Painter.load(folder)
    space = align(data, parent.encoder, settings, parent.space, None, no_progress)[0]
    painter = Painter(parent.encoder, space, parent.network, settings.crops)
    training = StyleTraining(painter, PairedBatches(data, settings), PaperObjective)
    training.continue_from(folder)
    return training


@pytest.fixture
def grown(dataset):
    return Dataset(dataset.photos, {**dataset.styles, Style(name="Snapshots"): dataset.photos})


def test_a_warm_start_holds_the_old_styles_to_the_parents_pictures(trained, grown, tmp_path):
    photos, old = to_tensor([picture(7).resize((64, 64))] * 2), trained.painter.space.style_embeddings

    def moved(drift):
        training = warm_start(trained, grown, tmp_path, stage2__steps=300, warm_start__drift=drift)
        training.run()
        before, after = (t.painter(photos, old, torch.zeros(2, 1, 64, 64)) for t in (trained, training))
        return (after - before).abs().mean()

    assert moved(60) < 0.6 * moved(0)


def test_only_a_new_style_changes_the_losses_of_a_warm_start(trained, dataset, grown, tmp_path):
    def first_losses(data, factor):
        training = warm_start(trained, data, tmp_path, stage2__steps=1, warm_start__attribution_factor=factor)
        return {name: points[0][1] for name, points in training.run().curves.items()}

    pressed, plain = first_losses(grown, 5), first_losses(grown, 1)
    assert pressed == pytest.approx(plain | {"attribution": 5 * plain["attribution"], "drift": 0}, abs=1e-3)
    assert first_losses(dataset, 5) == first_losses(dataset, 1)
    assert "drift" not in first_losses(dataset, 5)


def test_styles_are_drawn_evenly_in_batches_of_one_shape(dataset):
    red, blue = dataset.styles.values()

    def batches(count, favoured=()):
        styles = {Style(name=f"s{n}"): blue if n else red for n in range(count)}
        paired = PairedBatches(Dataset(dataset.photos, styles), tiny())
        paired.favour(favoured)
        return paired

    def share_of_first(draw):
        return np.mean([(draw(step)["styles"] == 0).float().mean() for step in range(300)])

    assert share_of_first(batches(8)) == pytest.approx(1 / 8, abs=0.02)
    new_share = tiny().warm_start.new_style_share
    assert share_of_first(batches(8, favoured=[0])) == pytest.approx(new_share, abs=0.02)
    favouring = batches(8, favoured=[0])(0)
    shares = dict(zip(favouring["candidates"].tolist(), favouring["log_shares"].exp().tolist(), strict=True))
    assert shares == pytest.approx({0: 8 * new_share} | dict.fromkeys(range(1, 8), 8 * (1 - new_share) / 7))
    assert not batches(8)(0)["log_shares"].any()
    assert {k: v.shape for k, v in batches(20)(0).items()} == {k: v.shape for k, v in batches(1000)(0).items()}


def test_the_settings_for_textures_change_textures_alone(dataset):
    def of_kind(kind):
        styles = {style.model_copy(update={"kind": kind}): split for style, split in dataset.styles.items()}
        return Dataset(dataset.photos, styles)

    def crops(kind, scale, side=160):
        settings = tiny(crops__painting_side=side, stage2__texture_scale=scale)
        return PairedBatches(of_kind(kind), settings)(0)["paintings"]

    def outline(kind, weight):
        settings = tiny(stage2__steps=1, stage2__texture_outline=weight, runtime__precision="fp32")
        return training_for(of_kind(kind), settings).run().curves["outline"][0][1]

    assert torch.equal(crops("artists", 0.5), crops("artists", 1))
    assert not torch.equal(crops("textures", 0.5), crops("textures", 1))
    assert torch.equal(crops("textures", 0.5), crops("artists", 1, side=80))
    assert crops("textures", 0.01).shape == crops("textures", 1).shape
    assert outline("textures", 4) == pytest.approx(4 * outline("textures", 1), rel=1e-3)
    assert outline("artists", 4) == pytest.approx(outline("artists", 1))


def test_resnet50_by_settings_alone_gives_losses_of_the_same_size(dataset):
    def first_losses(name):
        settings = tiny(encoder__name=name, stage2__steps=4)
        return {loss: points[0][1] for loss, points in training_for(dataset, settings).run().curves.items()}

    small, large = first_losses("resnet18.a1_in1k"), first_losses("resnet50.a1_in1k")
    for loss in ("style", "content", "directional", "contrastive", "critic"):
        assert 1 / 3 < large[loss] / small[loss] < 3, loss


def test_weights_that_cannot_be_loaded_are_an_error(tmp_path):
    with pytest.raises(UserError, match=r"Cannot load the weights .*encoder\.name"):
        Encoder.pretrained(params(encoder__name=str(tmp_path)).encoder)


def test_the_folded_encoder_equals_timms():
    encoder, images = Encoder.pretrained(params().encoder), to_tensor([picture(0)])
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    for ours, theirs in zip(encoder(images).values(), reference((images - encoder.mean) / encoder.std), strict=False):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("name", "third_block", "relu3_last"), [("vgg16", 3, 15), ("vgg19", 4, 17)])
def test_the_paper_profile_takes_either_vgg_and_its_decoder_mirrors_it(name, third_block, relu3_last):
    settings, vgg = params("paper"), timm.create_model(name, num_classes=0)
    encoder, images = Encoder(vgg, settings.encoder), to_tensor([picture(0)])
    expected = vgg.features[: relu3_last + 1]((images - encoder.mean) / encoder.std)
    torch.testing.assert_close(encoder(images)["relu3_last"], expected)
    network = Network(encoder, settings.network)
    widths = [kernel.shape[0] for kernel in network.kernels() if kernel.shape[-1] == 3]
    assert widths == [256] * third_block + [128] * 2 + [64] * 2
    assert network(images, encoder(images), torch.zeros(1, 512), images[:, :1]).shape == images.shape


def test_the_directional_loss_keeps_each_difference_within_one_kind(dataset, monkeypatch):
    training, seen = training_for(dataset, tiny(stage2__steps=1, runtime__precision="fp32")), []
    objective, batch = training.prepare(Hardware(torch.device("cpu"), False, False))[0], training.batches(0)
    monkeypatch.setattr(losses, "directional", lambda *given: seen.extend(given) or torch.zeros(()))
    objective(batch)
    (_, photo, prompt, origin), space, by_image = seen, training.painter.space, batch["by_image"]
    paintings = space.project(space.image_features(None, statistics(training.painter.encoder(batch["paintings"]))))
    assert 0 < by_image.sum() < len(by_image)
    torch.testing.assert_close((prompt - origin)[by_image], (paintings - photo)[by_image], atol=1e-4, rtol=0)
    texts = space.style_embeddings[batch["styles"]] - space.photo_embedding
    torch.testing.assert_close((prompt - origin)[~by_image], texts[~by_image])


def test_the_written_out_gradients_equal_autograds():
    torch.manual_seed(0)
    x, noise = torch.randn(2, 3, 4, 5, requires_grad=True), torch.randn(2, 1, 4, 5)
    factors = [torch.randn(2, 3, requires_grad=True) for _ in range(3)]
    scale, shift, grain = (factor[..., None, None] for factor in factors)
    plain = x * scale + shift + grain * noise
    expected = (plain.mean((2, 3)).square() + (plain.var((2, 3), correction=0) + 1e-5).sqrt()).sum()
    mean, deviation = moments(_Modulate.apply(x, *factors, noise))
    gradients = torch.autograd.grad((mean.square() + deviation).sum(), [x, *factors])
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, [x, *factors]))


def test_casting_frozen_weights_once_changes_no_result_and_no_weight():
    hardware, encoder = Hardware(torch.device("cpu"), True, False), Encoder.pretrained(params().encoder)
    images, exact = to_tensor([picture(0)]), {name: weight.clone() for name, weight in encoder.state_dict().items()}
    with hardware.autocast():
        expected = encoder(images)
        with hardware.frozen_weights_cast(encoder):
            assert {weight.dtype for weight in encoder.parameters()} == {torch.bfloat16}
            torch.testing.assert_close(encoder(images), expected, atol=0, rtol=0)
    torch.testing.assert_close(encoder.state_dict(), exact, atol=0, rtol=0)


def test_a_saturated_pixel_is_pulled_back():
    logits = torch.tensor([[[[0.0, 40.0, -40.0]]]], requires_grad=True)
    Squash.apply(logits).sum().backward()
    assert logits.grad.flatten().tolist() == pytest.approx([0.25, 1, -1])


def test_losses_by_hand():
    east, north, origin = torch.tensor([[[1.0, 0]], [[0, 1.0]], [[0, 0]]])
    assert losses.directional(east, origin, east, origin) == 0
    assert losses.directional(east, origin, north, origin) == 1
    old_and_new = torch.tensor([0.2, 0.9]).view(2, 1, 1, 1)
    assert losses.drift(old_and_new, 0 * old_and_new, torch.tensor([True, False])) == pytest.approx(0.1)
    pairs, everyone = torch.cat([east, east, north, north]), torch.ones(4, dtype=torch.bool)
    assert losses.contrastive(pairs, torch.tensor([0, 0, 1, 1]), everyone, 1.0) == pytest.approx(
        math.log(1 + 2 / math.e)
    )
    maps, other = ({"layer": torch.randn(4, 8, 32, 32) * 50} for _ in range(2))
    assert losses.content(maps, other, ["layer"]) == pytest.approx(1, abs=0.05)


def test_a_loss_that_is_not_finite_stops_training_with_its_name():
    weight = torch.nn.Parameter(torch.ones(()))
    with pytest.raises(UserError, match=r"step 3.*not finite for style\."):
        train(
            lambda batch: {"content": weight**2, "style": weight / batch["x"]},
            torch.optim.SGD([weight], 0.1),
            lambda step: {"x": torch.tensor(2.0 - step)},
            5,
            Hardware(torch.device("cpu"), False, False),
        )


def test_a_painting_prompt_leans_on_the_style_it_resembles():
    settings = params(clip__dimensions=2)
    space = FittedClip(settings.clip, [Style(name="a"), Style(name="b")], Encoder.blank("resnet18", settings.encoder))
    space.style_embeddings.copy_(torch.eye(2))
    assert space.image_prompt(torch.tensor([[0.8, 0.6]]))[0, 0] > 0.95


def test_intervals_resample_photos_and_not_pictures():
    low, high = interval([(photo, photo % 2) for photo in range(24) for _ in range(50)])
    assert (low, high) == pytest.approx((0.3, 0.7), abs=0.05)
    assert harmonic_mean(0.678, 0.313) == pytest.approx(0.428, abs=0.001)


def test_the_judge_looks_only_at_a_new_style_and_ends_as_if_it_had_seen_all(dataset, tmp_path, monkeypatch):
    def fit(data, memo):
        return Judge.fit(data, params().judge, Hardware.choose(params().runtime), tmp_path / memo)

    fit(Dataset(dataset.photos, dict(list(dataset.styles.items())[1:])), "memo")
    fresh, looked, look = fit(dataset, "other"), [], JudgeBackbone.embed
    monkeypatch.setattr(
        JudgeBackbone, "embed", lambda backbone, images: looked.extend(images) or look(backbone, images)
    )
    again = fit(dataset, "memo")
    assert len(looked) == 1 + 2 * 4  # the probe, and Red's paintings in colour and in grey
    assert (again.card, again.probe["weight"].tobytes()) == (fresh.card, fresh.probe["weight"].tobytes())
