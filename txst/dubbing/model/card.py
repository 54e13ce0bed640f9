"""The metadata that is stored with a dubbing model."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from txst.dubbing.config import Base, Decoding, Unit
from txst.dubbing.languages import Languages
from txst.dubbing.lengths import Fit
from txst.errors import REPAIR_A_MODEL, UserError, report_corruption


class Card(BaseModel):
    """dubbing.json, beside a folder of weights for each trained system."""

    format: Literal[1] = 1
    languages: Languages
    base: Base
    decoding: Decoding
    syllable_ratio: float  # source over target, in the on-screen training lines
    has_tags: bool = True  # whether any training line was OFF or MIXED

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / "dubbing.json").is_file():
            raise UserError(f"{folder} holds no dubbing model: it has no dubbing.json.")
        with report_corruption(path, REPAIR_A_MODEL):
            return cls.model_validate_json(path.read_bytes())

    def fit(self, unit: Unit | None = None, ratio: float | None = None) -> Fit:
        unit = unit or self.decoding.fit_by
        ratio = ratio or (self.decoding.ratio if unit == self.decoding.fit_by else None)
        return Fit(self.languages, unit, ratio or (self.syllable_ratio if unit == "syllables" else 1.0))
