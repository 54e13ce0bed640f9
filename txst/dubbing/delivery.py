"""What registering, the gate and `txst doctor` need to know of a dubbing model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from txst.dubbing.config import Params
from txst.ops.lineage import Version

TRAINING = ("curate", "prepare", "train")  # the stages that `reproduce` runs
_SYSTEMS = ("ft", "ft-3tags", "ft-2tags")
REGISTERING_READS = (
    *(f"build/model/{name}" for name in ("dubbing.json", "base", *_SYSTEMS)),
    *(f"build/{name}" for name in (*_SYSTEMS, "evaluation")),
    "reports/metrics.json",
)
GATE_READS = ("build/corpus/manifest.parquet", "build/evaluation", "reports/metrics.json")
REQUIREMENTS = ("mlflow", "torch", "transformers", "sentencepiece", "sacremoses", "pyphen", "pydantic", "ruamel.yaml")


def package(model: Path, out: Path, params: Params) -> None:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    from txst.ops.packaging import save_with_code

    signature = ModelSignature(
        Schema([ColSpec("string", "source"), ColSpec("string", "screen", required=False)]),
        Schema([ColSpec("string", "target"), ColSpec("boolean", "fits"), ColSpec("long", "version")]),
    )
    save_with_code(out, model, "dubbing/mlflow_model.py", REQUIREMENTS, signature)


def styles_of(model: Path) -> dict[str, list[str]]:
    return {}


def comparison(build: Path, params: Params, download: Callable[[Version, Path], Path]) -> Any:
    from txst.dubbing.comparison import Comparison

    return Comparison(build, params, download)


def load_pretrained(params: Params) -> list[str]:
    from txst.dubbing.translator import Translator

    Translator.load(params.base, params.languages)
    return [params.base.name]
