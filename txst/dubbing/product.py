"""Translation for dubbing, as the platform sees it."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, final

from txst.dubbing import stages
from txst.dubbing.config import KINDS, Params
from txst.dubbing.data import sample as sample_data
from txst.errors import UserError
from txst.data.index import IndexEntry
from txst.data.readers.transfer import ImportRequest
from txst.versions.card_contents import CardContents
from txst.promotion.decision import Verdict
from txst.product import Comparison, Download, Product
from txst.workspace.template import TOP_LEVEL

if TYPE_CHECKING:
    from typer import Typer

    from txst.ops.mlflow.lineage import Version
    from txst.serving.service import Service

FILES = Path(__file__).with_name("workspace_files")
TRAINED_SYSTEMS = ("ft", "ft-3tags", "ft-2tags")


@final
class Dubbing(Product):
    """Each method imports what it needs, because every command loads this module."""

    name = "dubbing"
    kinds = KINDS
    required_kinds = ("corpus",)

    stages = (stages.curate, stages.validate, stages.analyze, stages.prepare, stages.train, stages.evaluate)
    training_stages = ("curate", "prepare", "train")
    weight_settings = ("seed", "languages", "curate", "base", "train", "runtime")
    non_weight_modules = ("txst.dubbing.config", "txst.dubbing.evaluation")

    register_inputs = (
        *(f"build/model/{name}" for name in ("dubbing.json", "base", *TRAINED_SYSTEMS)),
        *(f"build/{name}" for name in (*TRAINED_SYSTEMS, "evaluation")),
        "reports/metrics.json",
    )
    gate_inputs = ("build/corpus/manifest.parquet",)
    card_inputs = gate_inputs
    headline_metrics = ("bleu", "chrf", "fit")

    @cached_property
    def params(self) -> Params:
        return self.read_params(Params)

    @classmethod
    def workspace_files(cls) -> Mapping[str, Path]:
        return {
            "dvc.yaml": FILES
            / "graph.yaml",  # under its own name, DVC would take it for a stage file of this repository
            "params.yaml": FILES / "params.yaml",
            "contracts": FILES / "contracts",
            "pipelines/dubbing.py": TOP_LEVEL / "pipelines" / "dubbing.py",
        }

    @classmethod
    def initial_settings(cls, profile: str | None, *, sample: bool) -> Mapping[str, object]:
        if profile not in (None, "open", "compact"):  # scripts may pass the default profile of either release
            raise UserError("--profile is for the style pipeline. For dubbing, set base.name in params.yaml.")
        return sample_data.SETTINGS if sample else {}

    def write_sample(self, folder: Path) -> Mapping[str, ImportRequest]:
        (self.workspace.root / "scene.srt").write_text(sample_data.SCRIPT)
        sample_data.write_sample(folder / "dialogue.csv")
        return {"sample": ImportRequest("corpus", str(folder))}

    def import_collection(self, request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
        from txst.dubbing.data.intake import import_collection

        return import_collection(request, folder, self.params.languages)

    def package(self, out: Path) -> None:
        from txst.dubbing.inference.packaging import package

        package(self.workspace.model, out)

    def card_contents(self) -> CardContents:
        from txst.dubbing.card_contents import card_contents

        return card_contents(self.workspace, self.params)

    def side_by_side(self, test_set: Path, download: Download, versions: Sequence["Version"]) -> str:
        from txst.dubbing.evaluation import comparison

        return comparison.Comparison(test_set / "build", self.params, download).side_by_side(versions)

    def write_test_set(self, out: Path) -> None:
        from txst.dubbing.data.curation import copy_test_lines

        (manifest,) = self.gate_inputs
        copy_test_lines(self.workspace.root / manifest, out / manifest)

    def comparison(self, test_set: Path, download: Download) -> Comparison:
        from txst.dubbing.evaluation import comparison

        return comparison.Comparison(test_set / "build", self.params, download)

    def load_pretrained(self) -> list[str]:
        from txst.dubbing.model.translator import Translator

        Translator.load(self.params.base, self.params.languages)
        return [self.params.base.name]

    @classmethod
    def service_for(cls, folder: Path) -> "type[Service] | None":
        if not (folder / "dubbing.json").is_file():
            return None
        from txst.dubbing.serving import DubbingService

        return DubbingService

    @classmethod
    def add_commands(cls, app: "Typer") -> None:
        from txst.dubbing import commands

        app.add_typer(commands.app, name="dub")

    def run_summary(self, finished: Sequence[str]) -> list[str]:
        if "evaluate" not in finished:
            return []
        metrics = json.loads((self.workspace.reports / "metrics.json").read_bytes())
        scores = "{system}: BLEU {bleu:.1f}, chrF {chrf:.1f}, and {fit:.0f}% of all test lines fit.".format(**metrics)
        caveats = ["  The screen labels are synthetic."] if metrics["synthetic_labels"] else []
        return [f"{scores} All systems: reports/report.html", *caveats]

    def usage_hints(self, verdict: Verdict) -> list[str]:
        return ["It is the champion. Try: txst dub translate SCRIPT -o OUT"]
