"""Style transfer, as the platform sees it."""

from pathlib import Path
from typing import TYPE_CHECKING

from txst.product import Classes, Commands, Data, Gate, Model, Product, Prompts, Stages, Sweeping, Template, deferred
from txst.style import commands, profiles, stages, summaries
from txst.style.config import KINDS, STYLE_KINDS, Params
from txst.style.review import commands as review
from txst.workspace.template import TOP_LEVEL

if TYPE_CHECKING:
    from typer import Typer

    from txst.serving.service import Service


def _add_commands(app: "Typer", data: "Typer") -> None:
    app.command(cls=commands.StylizeCommand)(commands.stylize)
    for command in (commands.export, commands.trace):
        app.command()(command)
    for data_command in (review.review, review.exclude, review.relabel, review.restore):
        data.command()(data_command)


def _service_for(folder: Path) -> "type[Service] | None":
    if not any((folder / name).is_file() for name in ("model.json", "styles.json")):
        return None
    from txst.style.serving.service import StyleService

    return StyleService


STYLE = Product(
    name="retrain",
    params=Params,
    template=Template(
        {name: TOP_LEVEL / name for name in ("dvc.yaml", "pipelines/retrain.py", "contracts", "unseen-paintings")},
        profiles.initial_settings,
        deferred("txst.style.intake.sample:sample_collections"),
    ),
    data=Data(KINDS, ("artists", "photos"), deferred("txst.style.intake.importing:add_collection"), "image"),
    stages=Stages(
        functions=(
            *(stages.curate, stages.validate, stages.align, stages.stage1, stages.stage2),
            *(stages.export, stages.judge, stages.evaluate),
        ),
        training=("curate", "align", "stage1", "stage2"),
        weights_format=1,
        advisory_modules=("txst.style.evaluation.forecast", "txst.sweeps"),
    ),
    model=Model(
        inputs=(
            *(f"build/{name}" for name in ("parent", "align", "stage1", "stage2", "model", "export", "evaluation")),
            "reports/metrics.json",
        ),
        package=deferred("txst.style.export.packaging:package_build"),
        headline_metrics=("deception", "content"),
        packaged_outputs={"build/export": "export"},
        card_contents=deferred("txst.style.evaluation.card_contents:card_contents"),
        card_inputs=tuple(f"build/{kind}/manifest.parquet" for kind in KINDS),
    ),
    gate=Gate(
        inputs=("build/judge", "build/photos/manifest.parquet", "build/photos/shards", "build/evaluation"),
        comparison=deferred("txst.style.evaluation.comparison:Comparison"),
        write_test_set=deferred("txst.style.evaluation.held_out:write_test_set"),
        streamed_inputs=("build/photos/shards",),
    ),
    classes=Classes(
        noun="style",
        kinds=STYLE_KINDS,
        trained=summaries.trained_styles,
        find=deferred("txst.style.intake.removal:find_style"),
        match=deferred("txst.style.prompts.names:names_meant"),
        labels_in=deferred("txst.style.intake.stored_labels:labels_in"),
        erasing_changes_labels=deferred("txst.style.intake.stored_labels:layout_depends_on"),
    ),
    sweeping=Sweeping(
        {"curate.validation_share": 0.15},
        "The score is the harmonic mean of the gate's measures, and below 0 if one of them misses its floor.",
        needs=("judge",),
        constant=("curate.", "styles.", "judge.", "evaluate.", "gate."),
    ),
    commands=Commands(_add_commands, summaries.run_summary, summaries.usage_hints),
    load_pretrained=deferred("txst.style.pretrained:load_pretrained"),
    service_for=_service_for,
    prompts=Prompts(
        deferred("txst.style.serving.adoption:adopted_settings"),
        deferred("txst.style.serving.missing_artists:missing_artists"),
        "artists",
    ),
)
