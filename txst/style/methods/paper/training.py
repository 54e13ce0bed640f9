"""Stage 2 with the paper's batches and objective."""

from collections.abc import Collection

from txst.style.methods.paper.batches import PairedBatches
from txst.style.methods.paper.objective import PaperObjective
from txst.style.training.stage2 import StyleTraining


class PaperTraining(StyleTraining):
    def _batches(self, favoured: Collection[int] = ()) -> PairedBatches:
        return PairedBatches(self.dataset, self.params, favoured)

    def _objective(self) -> PaperObjective:
        return PaperObjective(self.painter, self.critic, self.params.stage2)
