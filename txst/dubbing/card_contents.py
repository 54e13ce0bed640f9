"""What the model card says of a dubbing model."""

import json

import pandas as pd

from txst.dubbing.config import Params
from txst.ops.workspace import Workspace
from txst.trainer.licences import licence_of
from txst.versions.card_contents import Backbone, CardContents, CollectionFacts

SCORES = ("bleu", "chrf", "fit")


def card_contents(workspace: Workspace, params: Params) -> CardContents:
    """Its counts are of lines."""
    metrics, base = json.loads((workspace.reports / "metrics.json").read_bytes()), params.base.name
    lines = pd.read_parquet(workspace.build / "corpus" / "manifest.parquet", columns=["place", "split"])
    lines = lines[lines.split.isin(["train", "dev", "test"])]
    trained = (lines.split == "train").groupby(lines.place.str.partition("/")[0])
    limits = [
        f"It translates only from {params.languages.source} to {params.languages.target}, one line at a time.",
        f"Fit is a count of {params.decoding.fit_by}, and says nothing of lip movements.",
        "No person has rated the output.",
        *(["The screen labels are synthetic."] if metrics["synthetic_labels"] else []),
    ]
    served = (row for row in metrics["systems"] if row["system"] == metrics["system"])
    return CardContents(
        collections=[
            CollectionFacts(kind="corpus", name=name, trained_on=int(own.sum()), held_out=int((~own).sum()))
            for name, own in trained
        ],
        backbones=[Backbone(role="fine-tuned; part of the model", name=base, licence=licence_of(base))],
        class_noun="screen",
        per_class={row["class"]: {name: row[name]["mean"] for name in SCORES} for row in served},
        limits=limits,
    )
