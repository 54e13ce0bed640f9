"""What registering, the gate and `txst doctor` need to know of a style model."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from txst.config import Params
from txst.ops.lineage import Version

TRAINING = ("curate", "align", "stage1", "stage2")  # the stages that `reproduce` runs
REGISTERING_READS = (
    *(f"build/{name}" for name in ("parent", "align", "stage1", "stage2", "model", "export", "evaluation")),
    "reports/metrics.json",
)
GATE_READS = (
    *(f"build/{name}" for name in ("judge", "photos/manifest.parquet", "photos/shards", "evaluation")),
    "reports/metrics.json",
)


def package(model: Path, out: Path, params: Params) -> None:
    from txst.inference import packaging

    packaging.package(model, model.with_name("export"), out, with_open_clip=bool(params.clip.pretrained))


def styles_of(model: Path) -> dict[str, list[str]]:
    """Each style's aliases, by its name."""
    return {style["name"]: style["aliases"] for style in json.loads((model / "model.json").read_bytes())["styles"]}


def comparison(build: Path, params: Params, download: Callable[[Version, Path], Path]) -> Any:
    from txst.evaluation.comparison import Comparison

    return Comparison(build, params, download)


def load_pretrained(params: Params) -> list[str]:
    """Loads, and so downloads, every pretrained model that a run needs. Returns their names."""
    from txst.evaluation.judge import Eyes
    from txst.evaluation.similarity import ImageTextModel
    from txst.model.clip import PHOTO, PretrainedClip, text_features
    from txst.model.encoder import Encoder
    from txst.model.hardware import AUTOMATIC, Hardware

    Encoder.pretrained(params.encoder)
    if params.clip.pretrained:
        PretrainedClip(params.clip, [], with_weights=True)
    else:
        text_features(params.clip.name, [PHOTO])
    hardware, evaluate = Hardware.choose(AUTOMATIC), params.evaluate
    Eyes(params.judge.name, hardware)
    names = [params.encoder.name, params.clip.name, params.judge.name]
    # Only a model with a pretrained CLIP takes free text, and so needs the text judge.
    text_judge = evaluate.text_judge if evaluate.prompts and params.clip.pretrained else None
    for setting, model in (("evaluate.clip", evaluate.clip), ("evaluate.text_judge", text_judge)):
        if model:
            ImageTextModel(setting, model, hardware)
            names.append(model[0])
    return list(dict.fromkeys(names))
