"""The dubbing product's settings, each with its default and its description."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from txst.dubbing.languages import Languages
from txst.ops.workspace.config import Distributed, Gate, PipelineParams, Runtime
from txst.ops.workspace.settings import setting
from txst.ops.workspace.yaml_files import Section, Share

KINDS = ("corpus", "labels", "text")
MANIFEST = "build/corpus/manifest.parquet"
TRAINED_SYSTEMS = ("ft", "ft-3tags", "ft-2tags")

System = Literal["base", "ft", "ft-3tags", "ft-2tags", "syll-rescore", "screen-aware"]
Unit = Literal["syllables", "characters"]
Percent = Annotated[float, Field(ge=0, le=100)]


class Curate(Section):
    synthetic_labels: bool = setting(False, "make up screen labels for lines that have none; only to try the pipeline")
    test_per_class: PositiveInt = setting(400, "test lines of ON, of OFF and of MIXED")
    max_test_share: float = setting(0.2, "of a class, for a small corpus", gt=0, le=0.5)
    dev_share: float = setting(0.1, "of the lines that are not test lines", ge=0, le=0.5)
    rounds: int = setting(3, "each trains on new splits; the first is registered", common=True, ge=1, le=10)


class Validate(Section):
    min_lines: PositiveInt = setting(100, "fewer usable lines stop the run")
    max_rejected_share: Share = setting(0.25, "of lines that lack their source or their translation")


class Base(Section):
    name: str = setting("Helsinki-NLP/opus-mt-en-es", "a Hugging Face model, NAME@COMMIT, or a folder", common=True)
    prefix: str | None = setting(None, 'goes before each line; null gives a T5 "translate English to Spanish: "')
    source_code: str | None = setting(None, "for a multilingual model, its own code, such as eng_Latn")
    target_code: str | None = setting(None, "the same for the target language")
    min_survival: Share = setting(0.95, "share of target lines that the extended tokenizer must give back unchanged")


class Train(Distributed):
    steps: PositiveInt = setting(600, "for each of ft, ft-3tags and ft-2tags", common=True)
    batch: PositiveInt = setting(16, "over all processes, which must divide it")
    learning_rate: PositiveFloat = setting(0.0001, "a T5 wants about 0.0005", common=True)
    dropout: bool = setting(True, "false suits a training that sees no line twice")
    group_by_length: bool = setting(False, "batches of lines of like length, which train faster")
    recut: Share = setting(0, "for a corpus of sentences: the share joined, and that lose their capital or full stop")

    @model_validator(mode="after")
    def _ranks_share_the_batch(self) -> Self:
        return self.require_equal_parts(self.batch)


class Decoding(Section):
    system: System = setting("screen-aware", "what the gate scores, and `txst dub translate` uses", common=True)
    beams: PositiveInt = setting(5, "of the beam search")
    candidates: int = setting(20, "translations that rescoring chooses from", ge=2, le=100)
    int8: bool = setting(False, "a faster search on a CPU; it harms some models, such as flan-t5-small")
    fit_by: Unit = setting("syllables", "syllables or characters", common=True)
    ratio: PositiveFloat | None = setting(None, "source over target length; null is the corpus's, or 1 for characters")


class GateRules(Gate):
    min_chrf: Percent = setting(20, "the mean over the test lines", common=True)
    min_fit: Percent = setting(40, "percent of the ON and MIXED lines that fit", common=True)
    max_lines: PositiveInt = setting(300, "test lines that each version translates; the sample rotates")


class Params(PipelineParams):
    weight_sections = ("seed", "languages", "curate", "base", "train", "runtime")

    languages: Languages = Languages()
    curate: Curate = Curate()
    validate_: Validate = Field(Validate(), alias="validate")  # pydantic's base class owns the plain name
    base: Base = Base()
    train: Train = Train()
    decoding: Decoding = Decoding()
    runtime: Runtime = Runtime()
    gate: GateRules = GateRules()

    @classmethod
    def preset(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        # Batches differ in length, and torch.compile would compile each length anew.
        return {"registry.model": "txst-dubbing", "registry.experiment": "txst-dubbing", "runtime.compile": False}
