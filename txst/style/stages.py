"""One function for each stage of dvc.yaml.

Each imports what it needs itself. That keeps start-up short, and tells `runs.code_hashes` what a stage uses.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from txst.ops.events import progress_reporter
from txst.ops.workspace import Workspace
from txst.style.config import Params

if TYPE_CHECKING:
    from txst.style.curation.dataset import Dataset

JUDGE_CACHE = "judged.safetensors"


def curate(workspace: Workspace, params: Params, kind: str) -> None:
    """From a kind's collections to its manifest, its shards and the curator's page."""
    from txst.style.curation import curating
    from txst.style.curation.page import curation_page
    from txst.style.curation.remote import collection_opener
    from txst.style.images import allow_large_images

    allow_large_images()
    cache, out = workspace.scratch / "cache" / kind, workspace.build / kind
    include = () if kind == "photos" else params.styles.include
    opener = collection_opener(workspace, kind, params.cluster.patience_seconds)
    progress = progress_reporter("images")
    curated = curating.curate(workspace.data / kind, out, cache, params.curate, include, progress, opener)
    _write(workspace.reports / f"{kind}.html", curation_page(curated))


def validate(workspace: Workspace, params: Params, kind: str) -> None:
    """Stop the run unless the manifest meets the workspace's contract."""
    from txst.runs.validation import validating
    from txst.style.curation import validation

    with validating(workspace, params, kind) as reports:
        validation.validate(kind, workspace.build, workspace.root / "contracts" / f"{kind}.yaml", params, reports)


def align(workspace: Workspace, params: Params) -> None:
    """Place every style in the space that text and image prompts share."""
    from txst.style.methods.table import METHODS
    from txst.style.model.encoder import Encoder
    from txst.style.model.painter import Painter, save_weights

    parent = Painter.load(workspace.parent / "model").space if (workspace.parent / "model").exists() else None
    dataset, encoder = _streamed_dataset(workspace, params), Encoder.pretrained(params.encoder)
    cache = workspace.scratch / "embedded.safetensors"
    space, results = METHODS[params.method].align(dataset, encoder, params, parent, cache, progress_reporter("batches"))
    save_weights(space, workspace.build / "align" / "space.safetensors")
    results.save(workspace.build / "align")


def stage1(workspace: Workspace, params: Params) -> None:
    """Train the decoder to reconstruct photos."""
    from txst.runs.callbacks import training_callbacks
    from txst.style.curation.dataset import read_photos
    from txst.style.model.encoder import Encoder
    from txst.style.model.painter import save_weights
    from txst.style.training.stage1 import learn_reconstruction
    from txst.trainer.launch import on_every_rank

    with on_every_rank("stage1", params.stage1, params.runtime) as is_main:
        photos, encoder = read_photos(workspace.build).train, Encoder.pretrained(params.encoder)
        callbacks = training_callbacks(workspace, params, "stage1", is_main=is_main)
        network, curves = learn_reconstruction(photos, encoder, params, callbacks)
        if is_main:
            save_weights(network, workspace.build / "stage1" / "network.safetensors")
            curves.save(workspace.build / "stage1")


def stage2(workspace: Workspace, params: Params) -> None:
    """Train the network on every style, starting from stage 1 or from the parent."""
    from txst.ops.workspace.request import RunRequest
    from txst.runs.callbacks import training_callbacks
    from txst.style.curation.dataset import read_dataset
    from txst.style.evaluation.forecast import Forecast, TrialScores
    from txst.style.methods.table import begin_stage2
    from txst.trainer.launch import on_every_rank

    with on_every_rank("stage2", params.stage2, params.runtime) as is_main:
        dataset, build = read_dataset(workspace.build), workspace.build
        training = begin_stage2(dataset, params, build)
        if (workspace.parent / "model").exists():
            training.continue_from(workspace.parent / "model")
        callbacks = training_callbacks(workspace, params, "stage2", is_main=is_main)
        if is_main and RunRequest.current().trial:  # a sweep keeps a trial's scores, and not its model
            from txst.sweeps.trials import Reporter

            scores = TrialScores(
                training.painter, dataset, params, build / "judge", Reporter.current(workspace, params)
            )
            training.run(replace(callbacks, progress=scores.after(callbacks.progress)))
            scores.finish()
            return
        if is_main:
            cache, is_warm = workspace.scratch / JUDGE_CACHE, training.parent is not None
            forecast = Forecast(training.painter, dataset, params, cache, is_warm=is_warm)
            callbacks = replace(callbacks, progress=forecast.after(callbacks.progress))
        curves = training.run(callbacks)
        if is_main:
            training.save(workspace.model)
            curves.save(build / "stage2")


def export(workspace: Workspace, params: Params) -> None:
    """Write the model as ONNX, which is what a served version runs."""
    from txst.style.curation.dataset import read_photos
    from txst.style.curation.remote import shard_opener
    from txst.style.export import onnx_files
    from txst.style.model.painter import Painter

    samples = read_photos(workspace.build, shard_opener(workspace, params.cluster.patience_seconds)).train
    photos = [sample.image() for sample in samples[: onnx_files.CALIBRATION_PICTURES]]
    onnx_files.export(Painter.load(workspace.model), workspace.build / "export", photos)


def judge(workspace: Workspace, params: Params) -> None:
    """Fit the classifier that tells the styles apart, and test it on held-out works."""
    from txst.style.evaluation.judge import Judge
    from txst.trainer.hardware import Hardware

    dataset, cache = _streamed_dataset(workspace, params), workspace.scratch / JUDGE_CACHE
    fitted = Judge.fit(dataset, params.judge, Hardware.choose(params.runtime), cache, progress_reporter("batches"))
    fitted.save(workspace.build / "judge")


def evaluate(workspace: Workspace, params: Params) -> None:
    """Score the trained model on held-out photos, beside the do-nothing baseline."""
    import json

    from safetensors.torch import load_file

    from txst.style.curation.dataset import read_dataset
    from txst.style.evaluation import metrics, report
    from txst.style.evaluation.evaluator import Evaluator
    from txst.style.evaluation.paintings import choose_paintings, write_paintings
    from txst.style.images import allow_large_images, write_image
    from txst.style.inference.plain import PlainEngine
    from txst.style.inference.stylizer import Stylizer
    from txst.style.model.painter import Painter
    from txst.style.training.stage2 import CRITIC_FILE
    from txst.trainer.curves import read_curves

    plain, dataset = PlainEngine(Painter.load(workspace.model), params.runtime), read_dataset(workspace.build)
    stylizer = Stylizer.load(workspace.build / "export", "tuned")  # what a CPU serves, even where a GPU trained it
    allow_large_images()  # a team's own paintings may be museum scans
    write_paintings(choose_paintings(workspace.root, dataset, params.evaluate.paintings), workspace.build)
    evaluator, out = Evaluator.of(workspace.build, params), workspace.build / "evaluation"
    spread = load_file(workspace.model / CRITIC_FILE)["spread"]  # the unit in which training measured the style loss
    scores = metrics.score(stylizer, plain, evaluator, dataset, spread, progress_reporter("prompt sets"))
    summary = metrics.summarise(scores, evaluator, params.gate.min_judge_recall)
    _write(workspace.reports / "metrics.json", json.dumps(summary, indent=1))
    _write(out / "confusion.json", json.dumps({"format": metrics.METRICS_FORMAT, **metrics.confusion(scores)}))

    grid = report.Grid.paint(stylizer, evaluator, scores)
    write_image(grid.sheet(), out / "grid.jpg")
    page = report.evaluation_page(summary, grid, scores, evaluator, read_curves(workspace.build))
    _write(out / "report.html", page)
    _write(workspace.reports / "report.html", page)  # not a DVC output, because `promote` adds the verdict to it


def _streamed_dataset(workspace: Workspace, params: Params) -> "Dataset":
    """For a stage that reads each image once. On a cluster it streams the shards from DVC's remote."""
    from txst.style.curation.dataset import read_dataset
    from txst.style.curation.remote import shard_opener

    return read_dataset(workspace.build, shard_opener(workspace, params.cluster.patience_seconds))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
