"""Style transfer, as the platform sees it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, final

from txst.support.console import some
from txst.data.index import Exclusion, Index, IndexEntry
from txst.data.names import fold
from txst.data.readers.transfer import ImportRequest
from txst.versions.card_contents import CardContents
from txst.promotion.decision import Verdict
from txst.product import Comparison, DataItem, Download, Label, Product, Removal
from txst.workspace.template import TOP_LEVEL
from txst.style import profiles, stages, summaries
from txst.style.config import KINDS, Params

if TYPE_CHECKING:
    from typer import Typer

    from txst.ops.dvc.snapshots import Snapshot
    from txst.ops.mlflow.lineage import Version
    from txst.serving.service import Service


@final
class StyleTransfer(Product):
    """Each method imports what it needs, because every command loads this module."""

    name = "retrain"
    kinds = KINDS
    required_kinds = ("artists", "photos")
    file_noun = "image"

    stages = (
        *(stages.curate, stages.validate, stages.align, stages.stage1, stages.stage2),
        *(stages.export, stages.judge, stages.evaluate),
    )
    training_stages = ("curate", "align", "stage1", "stage2")
    weight_settings = (
        *("seed", "curate", "styles", "encoder", "clip", "network", "crops"),
        *("align", "stage1", "stage2", "runtime"),
    )
    warm_start_settings = ("warm_start",)
    non_weight_modules = ("txst.style.config", "txst.style.prompts.names", "txst.style.curation.page", "txst.style.curation.remote")
    advisory_modules = ("txst.style.evaluation.forecast",)

    register_inputs = (
        *(f"build/{name}" for name in ("parent", "align", "stage1", "stage2", "model", "export", "evaluation")),
        "reports/metrics.json",
    )
    gate_inputs = ("build/judge", "build/photos/manifest.parquet", "build/photos/shards", "build/evaluation")
    streamed_inputs = ("build/photos/shards",)
    packaged_outputs = MappingProxyType({"build/export": "export"})
    card_inputs = tuple(f"build/{kind}/manifest.parquet" for kind in KINDS)
    headline_metrics = ("deception", "content")

    @cached_property
    def params(self) -> Params:
        return self.read_params(Params)

    @classmethod
    def workspace_files(cls) -> Mapping[str, Path]:
        names = ("dvc.yaml", "params.yaml", "pipelines/retrain.py", "contracts", "unseen-paintings")
        return {name: TOP_LEVEL / name for name in names}

    @classmethod
    def initial_settings(cls, profile: str | None, *, sample: bool) -> Mapping[str, object]:
        return profiles.settings_of(profile or profiles.DEFAULT, sample=sample)

    def write_sample(self, folder: Path) -> Mapping[str, ImportRequest]:
        from txst.style.intake import sample

        sample.source_photo(sample.SHOWCASE).save(self.workspace.root / sample.SHOWCASE)
        sample.write_sample(folder)
        kinds = ("photos", "artists")
        return {f"sample-{kind}": ImportRequest(kind, str(folder / kind), license=sample.LICENSE) for kind in kinds}

    def import_collection(self, request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
        from txst.style.intake.importing import import_collection

        entry, remarks = import_collection(request, folder)
        earlier, least = Index.read(self.workspace.data / request.kind).collections, self.params.curate.min_per_style
        totals = sum(
            (Counter({fold(k): n for k, n in own.classes.items()}) for own in (*earlier, entry)), Counter[str]()
        )
        if rare := [style for style in entry.classes if totals[fold(style)] < least]:
            remarks.append(f"Left out of training until it has {least} pictures (curate.min_per_style): {some(rare)}")
        return entry, remarks

    def find_class(self, name: str) -> Exclusion:
        from txst.data import collections
        from txst.style.intake.removal import find_style
        from txst.style.methods.open.vocabulary import ARTISTS

        return find_style(self.workspace, self.registry, collections.check_out_indexes(self), name, ARTISTS)

    def remove_class(self, name: str, indexes: Mapping[str, Index]) -> Removal:
        from txst.style.intake.removal import remove_style
        from txst.style.methods.open.vocabulary import ARTISTS

        return remove_style(self.workspace, self.registry, indexes, name, ARTISTS)

    def labels_in(self, snapshot: "Snapshot", sought: Exclusion) -> Mapping[DataItem, Label]:
        from txst.style.intake.stored_labels import labels_in

        return labels_in(snapshot, sought)

    def needs_placeholders(self, snapshot: "Snapshot", collection: str, erased: Set[DataItem]) -> bool:
        from txst.style.intake.stored_labels import layout_depends_on

        return layout_depends_on(snapshot, collection, erased)

    def package(self, out: Path) -> None:
        from txst.style.export.packaging import package

        export = self.workspace.build / "export"
        package(self.workspace.model, export, out, with_open_clip=bool(self.params.clip.pretrained))

    def trained_classes(self) -> Mapping[str, Sequence[str]]:
        card = json.loads((self.workspace.model / "model.json").read_bytes())
        return {style["name"]: style["aliases"] for style in card["styles"]}

    def match_classes(self, text: str, names: set[str]) -> set[str]:
        from txst.style.prompts.names import names_meant

        return names_meant(text, names)

    def card_contents(self) -> CardContents:
        from txst.style.evaluation.card_contents import card_contents

        return card_contents(self.workspace, self.params)

    def side_by_side(self, test_set: Path, download: Download, versions: Sequence["Version"]) -> str:
        from txst.style.evaluation import comparison

        return comparison.Comparison(test_set / "build", self.params, download).side_by_side(versions)

    def write_test_set(self, out: Path) -> None:
        from txst.style.curation.remote import shard_opener
        from txst.style.evaluation.held_out import write_test_set

        opener = shard_opener(self.workspace, self.params.cluster.patience_seconds)
        write_test_set(self.workspace.build, out / "build", self.params.evaluate.photos, opener)

    def comparison(self, test_set: Path, download: Download) -> Comparison:
        from txst.style.evaluation import comparison

        return comparison.Comparison(test_set / "build", self.params, download)

    def load_pretrained(self) -> list[str]:
        from txst.style.pretrained import load_pretrained

        return load_pretrained(self.params)

    @classmethod
    def service_for(cls, folder: Path) -> "type[Service] | None":
        if not any((folder / name).is_file() for name in ("model.json", "styles.json")):
            return None
        from txst.style.serving.service import StyleService

        return StyleService

    @classmethod
    def add_commands(cls, app: "Typer") -> None:
        from txst.style import commands

        app.command()(commands.stylize)
        app.command()(commands.export)

    @classmethod
    def add_data_commands(cls, app: "Typer") -> None:
        from txst.style.review import commands

        for command in (commands.review, commands.exclude, commands.relabel, commands.restore):
            app.command()(command)

    def run_summary(self, finished: Sequence[str]) -> list[str]:
        return list(summaries.run_summary(self.workspace, finished))

    def usage_hints(self, verdict: Verdict) -> list[str]:
        return list(summaries.usage_hints(self.workspace, list(self.trained_classes()), verdict))
