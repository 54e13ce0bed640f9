"""Each method's `align`, batches and objective. `Params.method` chooses the row."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.methods.compact import align as compact_align
from txst.style.methods.open import align as open_align
from txst.style.methods.open.batches import OpenBatches
from txst.style.methods.open.objective import OpenObjective
from txst.style.methods.paper import align as paper_align
from txst.style.methods.paper.batches import PairedBatches
from txst.style.methods.paper.objective import PaperObjective
from txst.style.model.clip import ClipSpace
from txst.style.model.encoder import Encoder
from txst.style.model.painter import Painter, blank_space, load_weights
from txst.style.model.strokes import network_for
from txst.style.training.stage2 import Stage2Parts, StyleTraining


class Method(NamedTuple):
    # (dataset, encoder, params, the parent's space, a cache file, progress) -> the space, and what else to `save`.
    align: Callable[..., tuple[ClipSpace, Any]]
    stage2: Callable[[Dataset, Params, Path], Stage2Parts]  # the folder holds what `align` saved


def _open(dataset: Dataset, params: Params, aligned: Path) -> Stage2Parts:
    table = open_align.TrainingPrompts.load(aligned)
    return OpenBatches(dataset, params, table), partial(OpenObjective, table=table)


def _paired(dataset: Dataset, params: Params, aligned: Path) -> Stage2Parts:
    return PairedBatches(dataset, params), PaperObjective


METHODS = {
    "open": Method(open_align.align, _open),
    "compact": Method(compact_align.align, _paired),
    "paper": Method(paper_align.align, _paired),
}


def begin_stage2(dataset: Dataset, params: Params, build: Path) -> StyleTraining:
    """From the weights that `align` and `stage1` left in `build`."""
    encoder = Encoder.pretrained(params.encoder)
    space, network = blank_space(params.clip, list(dataset.styles), encoder), network_for(encoder, params.network)
    load_weights(space, build / "align" / "space.safetensors")
    load_weights(network, build / "stage1" / "network.safetensors")
    batches, objective = METHODS[params.method].stage2(dataset, params, build / "align")
    torch.manual_seed(params.seed)
    return StyleTraining(Painter(encoder, space, network, params.crops), batches, objective)
