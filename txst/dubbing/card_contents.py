"""What the model card says of a dubbing model."""

import json

import pandas as pd

from txst.dubbing.config import MANIFEST, Params
from txst.dubbing.data.curation import read_lines
from txst.dubbing.lines import model_label_remarks
from txst.ops.workspace import Workspace
from txst.trainer.licences import licence_of
from txst.versions.card_contents import Backbone, CardContents, CollectionFacts

SCORES = ("bleu", "chrf", "fit")


def card_contents(workspace: Workspace, params: Params) -> CardContents:
    """The collections are counted in lines."""
    metrics, base = json.loads((workspace.reports / "metrics.json").read_bytes()), params.base.name
    lines = pd.read_parquet(workspace.root / MANIFEST, columns=["place", "split"])
    lines = lines[lines.split.isin(["train", "dev", "test"])]
    by_collection = (lines.split == "train").groupby(lines.place.str.partition("/")[0])
    limits = [
        f"It translates only from {params.languages.source} to {params.languages.target}, one line at a time.",
        f"Fit is a count of {params.decoding.fit_by}, and says nothing of lip movements.",
        "No person has rated the output.",
        *(["The screen labels are synthetic."] if metrics["synthetic_labels"] else []),
        *model_label_remarks(read_lines(workspace.root / MANIFEST)),
    ]
    served = (row for row in metrics["systems"] if row["system"] == metrics["system"])
    return CardContents(
        collections=[
            CollectionFacts(kind="corpus", name=name, trained_on=int(is_train.sum()), held_out=int((~is_train).sum()))
            for name, is_train in by_collection
        ],
        backbones=[Backbone(role="fine-tuned; part of the model", name=base, licence=licence_of(base))],
        class_noun="screen",
        per_class={row["class"]: {name: row[name]["mean"] for name in SCORES} for row in served},
        limits=limits,
    )
