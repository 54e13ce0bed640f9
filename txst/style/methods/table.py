"""Each method's two parts. `Params.method` chooses the row."""

from collections.abc import Callable
from typing import Any, NamedTuple

from txst.style.methods.compact import align as compact_align
from txst.style.methods.open import align as open_align
from txst.style.methods.open.training import OpenTraining
from txst.style.methods.paper import align as paper_align
from txst.style.methods.paper.training import PaperTraining
from txst.style.model.clip import ClipSpace
from txst.style.training.stage2 import StyleTraining


class Method(NamedTuple):
    # (dataset, encoder, params, the parent's space, a cache file, progress) -> the space, and what else to `save`.
    align: Callable[..., tuple[ClipSpace, Any]]
    training: type[StyleTraining]


METHODS = {
    "open": Method(open_align.align, OpenTraining),
    "compact": Method(compact_align.align, PaperTraining),
    "paper": Method(paper_align.align, PaperTraining),
}
