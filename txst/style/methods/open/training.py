"""Stage 2 for an open model, on the table of prompts that `align` made."""

from collections.abc import Collection
from pathlib import Path
from typing import Self

from torch import Tensor

from txst.style.config import Params
from txst.style.curation.dataset import Dataset
from txst.style.methods.open.align import TrainingPrompts
from txst.style.methods.open.batches import OpenBatches
from txst.style.methods.open.objective import OpenObjective
from txst.style.model.painter import Painter
from txst.style.training.stage2 import StyleTraining


class OpenTraining(StyleTraining):
    def __init__(self, painter: Painter, dataset: Dataset, params: Params, table: TrainingPrompts) -> None:
        self.table = table
        super().__init__(painter, dataset, params)

    @classmethod
    def _after_align(cls, painter: Painter, dataset: Dataset, params: Params, folder: Path) -> Self:
        return cls(painter, dataset, params, TrainingPrompts.load(folder))

    def _batches(self, favoured: Collection[int] = ()) -> OpenBatches:
        return OpenBatches(self.dataset, self.params, self.table, favoured)

    def _objective(self) -> OpenObjective:
        return OpenObjective(self.painter, self.critic, self.params.stage2, self.table)

    def _style_targets(self, of_crops: Tensor) -> Tensor:
        """Those of whole paintings, which vary less than crops do."""
        return self.table.statistics[len(self.table.texts) :]
