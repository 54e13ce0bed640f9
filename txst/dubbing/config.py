"""A dubbing workspace's params.yaml as typed, checked objects. workspace_files/params.yaml documents each setting."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from txst.dubbing.languages import Languages
from txst.ops.workspace.config import Distributed, Gate, PipelineParams, Runtime
from txst.ops.workspace.yaml_files import Section, Share

KINDS = ("corpus", "labels", "text")

System = Literal["base", "ft", "ft-3tags", "ft-2tags", "syll-rescore", "screen-aware"]
Percent = Annotated[float, Field(ge=0, le=100)]


class Curate(Section):
    synthetic_labels: bool
    test_per_class: PositiveInt
    max_test_share: Annotated[float, Field(gt=0, le=0.5)]
    dev_share: Annotated[float, Field(ge=0, le=0.5)]
    rounds: Annotated[int, Field(ge=1, le=10)]


class Validate(Section):
    min_lines: PositiveInt
    max_rejected_share: Share


class Base(Section):
    name: str
    prefix: str | None
    source_code: str | None
    target_code: str | None
    min_survival: Share


class Train(Distributed):
    steps: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat

    @model_validator(mode="after")
    def _ranks_share_the_batch(self) -> Self:
        return self.require_equal_parts(self.batch)


class Decoding(Section):
    system: System
    beams: PositiveInt
    candidates: Annotated[int, Field(ge=2, le=100)]
    fit_by: Literal["syllables", "characters"]
    ratio: PositiveFloat | None


class GateRules(Gate):
    min_chrf: Percent
    min_fit: Percent
    max_lines: PositiveInt


class Params(PipelineParams):
    languages: Languages
    curate: Curate
    validate_: Validate = Field(alias="validate")  # pydantic's base class owns the plain name
    base: Base
    train: Train
    decoding: Decoding
    runtime: Runtime
    gate: GateRules
