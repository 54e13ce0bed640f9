"""The `Product` record of translation for dubbing."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from txst.dubbing import commands, stages
from txst.dubbing.config import KINDS, MANIFEST, TRAINED_SYSTEMS, Params
from txst.dubbing.data import sample
from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.product import Commands, Data, Gate, Model, Product, Stages, Template, deferred
from txst.workspace.template import TOP_LEVEL

if TYPE_CHECKING:
    from txst.serving.service import Service

FILES = Path(__file__).with_name("workspace_files")


def _initial_settings(profile: str | None, is_sample: bool) -> Mapping[str, object]:
    if profile not in (None, "open", "compact"):  # a script may pass the style pipeline's default profile
        raise UserError("--profile is for the style pipeline. For dubbing, set base.name in params.yaml.")
    return sample.SETTINGS if is_sample else {}


def _load_pretrained(params: Params) -> list[str]:
    from txst.dubbing.model.translator import Translator

    Translator.load(params.base, params.languages)
    return [params.base.name]


def _service_for(folder: Path) -> "type[Service] | None":
    if not (folder / "dubbing.json").is_file():
        return None
    from txst.dubbing.serving import DubbingService

    return DubbingService


def _run_summary(workspace: Workspace, finished: Sequence[str]) -> Iterator[str]:
    if "evaluate" in finished:
        metrics = json.loads((workspace.reports / "metrics.json").read_bytes())
        scores = "{system}: BLEU {bleu:.1f}, chrF {chrf:.1f}, and {fit:.0f}% of all test lines fit.".format(**metrics)
        yield f"{scores} All systems: reports/report.html"
        if metrics["synthetic_labels"]:
            yield "  The screen labels are synthetic."
        if metrics["model_labelled"]:
            yield f"  Lines whose screen labels are model-labelled: {metrics['model_labelled']:,}"


DUBBING = Product(
    name="dubbing",
    params=Params,
    template=Template(
        {
            # If it were named dvc.yaml here, DVC would read it as a pipeline of txst's own repository.
            "dvc.yaml": FILES / "graph.yaml",
            "contracts": FILES / "contracts",
            "pipelines/dubbing.py": TOP_LEVEL / "pipelines" / "dubbing.py",
        },
        _initial_settings,
        sample.sample_collections,
    ),
    data=Data(KINDS, ("corpus",), deferred("txst.dubbing.data.intake:import_collection")),
    stages=Stages(
        functions=(stages.curate, stages.validate, stages.analyze, stages.prepare, stages.train, stages.evaluate),
        training=("curate", "prepare", "train"),
        weights_format=1,
    ),
    model=Model(
        inputs=(
            *(f"build/model/{name}" for name in ("dubbing.json", "base", *TRAINED_SYSTEMS)),
            *(f"build/{name}" for name in (*TRAINED_SYSTEMS, "evaluation")),
            "reports/metrics.json",
        ),
        package=deferred("txst.dubbing.inference.mlflow_model:package"),
        headline_metrics=("bleu", "chrf", "fit"),
        card_contents=deferred("txst.dubbing.card_contents:card_contents"),
        card_inputs=(MANIFEST,),
    ),
    gate=Gate(
        inputs=(MANIFEST,),
        comparison=deferred("txst.dubbing.evaluation.comparison:Comparison"),
        write_test_set=deferred("txst.dubbing.data.curation:write_test_set"),
    ),
    commands=Commands(
        add_to=lambda app, _: app.add_typer(commands.app, name="dub"),
        run_summary=_run_summary,
        usage_hints=lambda *_: ["It is the champion. Try: txst dub translate SCRIPT -o OUT"],
    ),
    load_pretrained=_load_pretrained,
    service_for=_service_for,
)
