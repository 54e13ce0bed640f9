"""What the model card says of a style model."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from txst.ops.workspace import Workspace
from txst.style.config import KINDS, Params
from txst.style.inference.engine import MAX_INT8_ERROR, ModelInfo
from txst.support.console import some
from txst.trainer.licences import licence_of
from txst.versions.card_contents import Backbone, CardContents, CollectionFacts

SCORES = ("deception", "content", "judge_recall")


def card_contents(workspace: Workspace, params: Params) -> CardContents:
    metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
    return CardContents(
        collections=[facts for kind in KINDS for facts in _collections(workspace, kind)],
        backbones=[Backbone(role=role, name=name, licence=licence_of(name)) for role, name in _backbones(params)],
        class_noun="style",
        per_class={row["style"]: {name: row.get(name) for name in SCORES} for row in metrics["styles"]},
        limits=[*_limits(metrics, params), *_precision(ModelInfo.read(workspace.build / "export"))],
    )


def _collections(workspace: Workspace, kind: str) -> Iterator[CollectionFacts]:
    path, columns = workspace.build / kind / "manifest.parquet", ["collection", "split", "license"]
    for name, rows in pd.read_parquet(path, columns=columns).dropna(subset="split").groupby("collection"):
        held_out, licences = int((rows.split == "test").sum()), rows.license.value_counts().to_dict()
        yield CollectionFacts(
            kind=kind, name=name, trained_on=len(rows) - held_out, held_out=held_out, licences=licences
        )


def _backbones(params: Params) -> Iterator[tuple[str, str]]:
    yield "encodes the photo; part of the model", params.encoder.name
    if params.clip.pretrained:
        yield "reads the prompts; part of the model", f"{params.clip.name} {params.clip.pretrained}"
    else:
        yield "placed the styles' names in training", params.clip.name
    yield "judges the styles; only for scoring", params.judge.name
    if params.evaluate.clip:
        yield "takes the CLIP scores; only for scoring", " ".join(params.evaluate.clip)
    if params.clip.pretrained and params.evaluate.prompts and params.evaluate.text_judge:
        yield "judges the free prompts; only for scoring", " ".join(params.evaluate.text_judge)


def _precision(info: ModelInfo) -> Iterator[str]:
    if (error := info.int8_error) is None:
        return
    change = f"its pictures by {error:.1f} levels of 255"
    if error <= MAX_INT8_ERROR:
        yield f"It paints in int8, which changes {change}."
    else:
        yield f"It paints in fp32, which is slower, because int8 would change {change}."


def _limits(metrics: dict[str, Any], params: Params) -> Iterator[str]:
    rows, floor = metrics["styles"], params.gate.min_deception
    if params.clip.pretrained:
        yield "It takes any text. CLIP knows many artists by name, so it can imitate one who is not in the data."
    else:
        yield "It takes only the names of its styles as text."
    if not params.evaluate.clip:
        yield "evaluate.clip is null, so any CLIP scores are in the model's own space, and compare with no others."
    if weak := [row["style"] for row in rows if row["judged"] and row["deception"] < floor]:
        yield f"The judge recognises under {floor:.0%} of its pictures for {some(weak, 20)}."
    if unjudged := [row["style"] for row in rows if not row["judged"]]:
        yield f"The gate could not judge {some(unjudged, 20)}, whose real works the judge does not recognise."
    yield (
        f"Deception is how often the judge names the prompted style; for real works that is "
        f"{metrics['judge']['accuracy']:.2f}. Content is likeness to the photo. No person has rated the pictures."
    )
    if counts := [row["pictures"] for row in rows]:
        yield f"A style's scores rest on as few as {min(counts)} pictures of {params.evaluate.side} pixels a side."
