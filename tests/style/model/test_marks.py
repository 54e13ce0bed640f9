"""The parts of a network with strokes that need no training: marks, signatures, the fine pass and the budget."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.support import params, picture
from txst import UserError
from txst.style.methods.open.signatures import fit_signatures, in_grey, signature_of
from txst.style.model.finish import finish
from txst.style.model.marks import PATTERNS, UNDERPAINTINGS, draw_marks
from txst.style.model.pixels import colour_moments, to_tensor
from txst.style.training import losses


def noise(side):
    return torch.randn(1, 1, side, side, generator=torch.manual_seed(0))


def changes(plane):
    """How much a plane [H, W] changes from one row to the next, and from one column to the next."""
    return [float(plane.diff(dim=axis).abs().mean()) for axis in (0, 1)]


@pytest.mark.parametrize("pattern", ["thin tone", "broad tone", "hatching", "waves"])
def test_strokes_and_lines_follow_the_photos_forms(pattern):
    upright = (0.5 + 0.4 * (torch.arange(128) / 5).sin()).expand(1, 3, 128, 128)
    place = 3 * len(UNDERPAINTINGS) + PATTERNS.index(pattern)
    along, across = changes(draw_marks(upright, noise(128), torch.zeros(2))[0, place])
    assert across > 1.8 * along
    across, along = changes(draw_marks(upright.mT, noise(128), torch.zeros(2))[0, place])
    assert across > 1.8 * along


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_a_blank_photo_has_finite_marks_that_do_not_repeat(level):
    marks = draw_marks(torch.full((1, 3, 128, 128), level), noise(128), torch.zeros(2))[0]
    assert marks.isfinite().all()
    strokes = marks[3 * len(UNDERPAINTINGS) + PATTERNS.index("broad tone")]
    for period in (16, 32, 64):
        assert abs(np.corrcoef(strokes[period:].flatten(), strokes[:-period].flatten())[0, 1]) < 0.2


def test_the_fine_pass_keeps_an_edge_sharp_and_the_whole_as_it_was():
    canvas = torch.full((1, 3, 32, 32), 60.0)
    canvas[..., 16:] = 200
    centres = (torch.arange(256) + 0.5) / 8
    finished = finish(canvas, noise(64), centres, centres, torch.tensor([8.0]))
    enlarged = F.interpolate(canvas, 256, mode="bicubic")
    ours, plain = (int(((image > 85) & (image < 175)).sum()) for image in (finished, enlarged))
    assert ours < plain / 2
    assert (F.avg_pool2d(finished, 8) - canvas).abs().mean() < 4


def test_signatures_find_what_sets_styles_apart_and_not_what_varies_most():
    random, styles = torch.manual_seed(0), torch.arange(3).repeat(200)
    features = torch.randn(600, 1, generator=random) * 3 + 0.1 * torch.randn(600, 12, generator=random)
    features[:, :6] += 3 * F.one_hot(styles).repeat(1, 2)
    axes, signatures = fit_signatures(features[:300], styles[:300])
    found = signature_of(features[300:], axes)
    assert ((found @ signatures.T).argmax(1) == styles[300:]).float().mean() > 0.95
    right, wrong = (losses.signature(found, signatures, own, 0.15).mean() for own in (styles[300:], styles[1:301]))
    assert right < 0.2 < 2 < wrong


def test_a_grey_view_is_blind_to_a_tint():
    photo, chosen = to_tensor([picture(1)]), torch.tensor([True])
    tinted = photo + torch.tensor([0.2, 0, -0.1]).view(3, 1, 1)
    torch.testing.assert_close(in_grey(tinted, chosen), in_grey(photo, chosen), atol=1e-4, rtol=0)
    assert torch.equal(in_grey(tinted, ~chosen), tinted)


def test_the_palette_loss_charges_for_a_wash_and_most_on_skin_but_not_for_broken_colour():
    def added(colour, change):
        photo = torch.tensor(colour).view(1, 3, 1, 1).expand(1, 3, 32, 32)
        style, once = colour_moments(to_tensor([picture(1)])), torch.ones(1)
        return float(losses.palette(photo + change, photo, style, once) - losses.palette(photo, photo, style, once))

    grey, skin, green = (0.5, 0.5, 0.5), (0.75, 0.55, 0.45), torch.tensor([-0.4, 0.4, 0.4]).view(3, 1, 1)
    assert added(grey, green * (torch.arange(32) % 2 * 2 - 1)) == pytest.approx(0, abs=1e-5)
    assert added(skin, green) > added(grey, green) > 1


@pytest.mark.parametrize(
    ("budget", "widths", "crop", "step_share"),
    [(1, (128, 64, 32), 128, 1), (0.25, (104, 56, 24), 96, 0.5), ("gpu", (256, 128, 64), 256, 16)],
)
def test_the_budget_scales_width_crop_and_steps_once(budget, widths, crop, step_share):
    settings = params("open", budget=budget)
    assert (settings.network.widths, settings.crops.size, settings.stage2.open.clip_side) == (widths, crop, crop)
    assert settings.stage2.steps == step_share * params("open").stage2.steps
    pinned = settings.model_dump(by_alias=True)
    assert type(settings).model_validate(pinned).model_dump(by_alias=True) == pinned


@pytest.mark.parametrize("budget", [0, -1, 10**6, "tpu"])
def test_a_wrong_budget_is_named(budget):
    with pytest.raises(UserError, match="budget"):
        params("open", budget=budget)
