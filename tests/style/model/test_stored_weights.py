"""Stored weights must mean to today's code what they meant when their `weights_format` was introduced.

A warm start continues from any version with the same settings and format number, so nothing else notices a change.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import TINY, TINY_OPEN, params, picture
from txst import Stylizer
from txst.style.inference.plain import PlainEngine
from txst.style.methods.open.align import TrainingPrompts
from txst.style.methods.open.objective import OpenObjective
from txst.style.methods.paper.objective import PaperObjective
from txst.style.methods.table import METHODS
from txst.style.model.encoder import Encoder
from txst.style.model.painter import Painter, blank_space
from txst.style.model.strokes import network_for
from txst.style.names import Style
from txst.style.product import STYLE
from txst.style.training.critic import Critic
from txst.support.progress import no_progress

FOLDER = Path(__file__).with_name(f"weights_format_{STYLE.stages.weights_format}")
REMEDY = (
    "Weights that teams have stored no longer load, paint or train as they did. If that is intended, raise "
    "weights_format in txst/style/product.py, delete the old tests/style/model/weights_format_* folder, and record "
    "again with: TXST_RECORD_WEIGHTS=1 pytest tests/style/model/test_stored_weights.py"
)
SMALL = {"runtime.precision": "fp32", "network.code_width": 8, "network.style_tokens": 2, "align.max_per_style": 3}
SETTINGS = {
    "open": TINY_OPEN | SMALL | {"network.widths": [8] * 3, "stage2.open.names": 2, "stage2.open.descriptions": 1},
    "compact": TINY | SMALL | {"network.widths": [8] * 4, "clip.dimensions": 8, "stage2.styles_per_batch": 2},
}
# Other processors' kernels differ by under a tenth of these.
MAX_MEAN_LEVELS, LOSS_TOLERANCE = 0.05, {"rel": 1e-3, "abs": 1e-4}


def blank_networks(settings):
    """The painter, and each part whose weights a warm start loads. The frozen encoder comes from the model hub."""
    encoder = Encoder.pretrained(settings.encoder)
    space = blank_space(settings.clip, [Style(name="Red"), Style(name="Blue")], encoder)
    painter = Painter(encoder, space, network_for(encoder, settings.network), settings.crops)
    critic = Critic(encoder, space.code_width)
    return painter, {"space": space, "network": painter.network, "mapper": painter.mapper, "critic": critic}


def group(arrays, name):
    return {key.partition("/")[2]: torch.tensor(arrays[key]) for key in arrays if key.startswith(f"{name}/")}


@torch.no_grad()
def outputs(arrays, settings):
    """Loads the weights strictly. Returns a picture for each kind of prompt, and the stored batch's raw losses."""
    painter, parts = blank_networks(settings)
    for name, part in parts.items():
        part.load_state_dict(group(arrays, name), strict=True)
    prompts = {"name": {"style": "Red"}, "painting": {"style_image": picture(2)}}
    if settings.clip.open:
        prompts["text"] = {"style": "a line drawing"}
        objective = OpenObjective(painter, parts["critic"], settings.stage2, TrainingPrompts(**group(arrays, "table")))
    else:
        objective = PaperObjective(painter, parts["critic"], settings.stage2)
    objective.weights = dict.fromkeys(objective.weights, 1.0)
    losses = objective(group(arrays, "batch"))
    stylizer, photo = Stylizer(PlainEngine(painter, settings.runtime)), picture(1, (64, 48))
    return {kind: np.array(stylizer.stylize(photo, **prompt, brush=1)) for kind, prompt in prompts.items()}, losses


def record(path, settings, dataset, scratch):
    torch.manual_seed(0)
    (painter, parts), method = blank_networks(settings), METHODS[settings.method]
    painter.space, table = method.align(dataset, painter.encoder, settings, None, None, no_progress)
    table.save(scratch)
    # Random weights, because a layer that starts at zero would hide a change. They repeat, so that the file is small.
    for name in ("network", "mapper", "critic"):
        for weight in parts[name].parameters():
            values = torch.randn(101) * (0.1 if weight.ndim == 1 else weight[0].numel() ** -0.5)
            weight.data = values[torch.arange(weight.numel()) % len(values)].view_as(weight)
    groups = {name: part.state_dict() for name, part in (parts | {"space": painter.space}).items()}
    groups["table"] = vars(table) if settings.clip.open else {}
    groups["batch"] = method.stage2(dataset, settings, scratch)[0](0)
    arrays = {f"{name}/{key}": np.asarray(value) for name, values in groups.items() for key, value in values.items()}
    for name, values in zip(("pictures", "losses"), outputs(arrays, settings), strict=True):
        arrays |= {f"{name}/{key}": np.asarray(value) for key, value in values.items()}
    path.parent.mkdir(exist_ok=True)
    np.savez_compressed(path, **arrays)


@pytest.mark.parametrize("method", SETTINGS)
def test_stored_weights_paint_and_train_as_they_did(method, dataset, tmp_path):
    path, settings = FOLDER / f"{method}.npz", params(method, **SETTINGS[method])
    if os.environ.get("TXST_RECORD_WEIGHTS") and not path.exists():  # a format's recording is never replaced
        record(path, settings, dataset, tmp_path)
    assert path.exists(), f"There is no {path}. {REMEDY}"
    arrays = dict(np.load(path))
    try:
        pictures, losses = outputs(arrays, settings)
    except (RuntimeError, KeyError, TypeError) as error:
        pytest.fail(f"{error}\n{REMEDY}")
    for kind, expected in group(arrays, "pictures").items():
        assert np.abs(pictures[kind] - expected.numpy().astype(int)).mean() < MAX_MEAN_LEVELS, f"By {kind}: {REMEDY}"
    expected = {name: float(loss) for name, loss in group(arrays, "losses").items()}
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, **LOSS_TOLERANCE), REMEDY
