"""One function for each stage of dvc.yaml.

Each imports what it needs itself. That keeps start-up short, and tells `ops.code` which code a stage depends on.
"""

from pathlib import Path
from typing import Any

from txst.config import Params
from txst.ops.events import progress_reporter
from txst.ops.workspace import Workspace


def curate(workspace: Workspace, params: Params, kind: str) -> None:
    """From a kind's collections to its manifest, its shards and the curator's page."""
    from txst.data import curation
    from txst.data.page import curation_page
    from txst.data.remote import collection_opener

    cache, out = workspace.scratch / "cache" / kind, workspace.build / kind
    include = () if kind == "photos" else params.styles.include
    opener = collection_opener(workspace, kind, params.cluster.patience_seconds)
    curated = curation.curate(workspace.data / kind, out, cache, params.curate, include, progress_reporter(), opener)
    _write(workspace.reports / f"{kind}.html", curation_page(curated))


def validate(workspace: Workspace, params: Params, kind: str) -> None:
    """Stop the run unless the manifest meets the workspace's contract."""
    from txst.data import validation

    validation.validate(kind, workspace.build, workspace.root / "contracts" / f"{kind}.yaml", params)
    _write(workspace.build / kind / "validation.json", '{"success": true}\n')


def align(workspace: Workspace, params: Params) -> None:
    """Place every style in the space that text and image prompts share."""
    from txst.data.dataset import read_dataset
    from txst.model.clip import ClipSpace
    from txst.model.encoder import Encoder
    from txst.model.painter import save_weights
    from txst.training import align as alignment
    from txst.training.loop import History
    from txst.training.open_align import align_open

    parent, encoder = _parent(workspace), Encoder.pretrained(params.encoder)
    given, out = (read_dataset(workspace.build), encoder, params, parent and parent.space), workspace.build / "align"
    space: ClipSpace
    if params.clip.open:
        space, table = align_open(*given, workspace.scratch / "embedded.safetensors", progress_reporter())
        table.save(out)
        history = History()
    else:
        space, history = alignment.align(*given, progress_reporter())
    save_weights(space, out / "space.safetensors")
    history.save(out)


def stage1(workspace: Workspace, params: Params) -> None:
    """Teach the decoder to give a photo back."""
    from txst.data.dataset import read_photos
    from txst.model.encoder import Encoder
    from txst.model.painter import save_weights
    from txst.training.launch import on_every_rank
    from txst.training.stage1 import learn_reconstruction

    with on_every_rank("stage1", params.stage1, params.runtime) as leads:
        photos, encoder = read_photos(workspace.build).train, Encoder.pretrained(params.encoder)
        network, history = learn_reconstruction(photos, encoder, params, _watcher(workspace, params, "stage1", leads))
        if leads:
            save_weights(network, workspace.build / "stage1" / "network.safetensors")
            history.save(workspace.build / "stage1")


def stage2(workspace: Workspace, params: Params) -> None:
    """Teach the network every style, starting from stage 1 or from the parent."""
    from txst.data.dataset import read_dataset
    from txst.training.launch import on_every_rank
    from txst.training.stage2 import StyleTraining

    with on_every_rank("stage2", params.stage2, params.runtime) as leads:
        dataset, build = read_dataset(workspace.build), workspace.build
        training = StyleTraining.begin(
            dataset, params, build / "align" / "space.safetensors", build / "stage1" / "network.safetensors"
        )
        if (workspace.parent / "model").exists():
            training.continue_from(workspace.parent / "model")
        history = training.run(_watcher(workspace, params, "stage2", leads))
        if leads:
            training.save(workspace.model)
            history.save(build / "stage2")


def export(workspace: Workspace, params: Params) -> None:
    """Write the model as ONNX, which is what paints in service."""
    from txst.data.dataset import read_photos
    from txst.inference import export as exporting
    from txst.model.painter import Painter

    photos = [sample.image() for sample in read_photos(workspace.build).train[: exporting.CALIBRATION_PICTURES]]
    exporting.export(Painter.load(workspace.model), workspace.build / "export", photos)


def judge(workspace: Workspace, params: Params) -> None:
    """Fit the classifier that tells the styles apart, and test it on held-out works."""
    from txst.data.dataset import read_dataset
    from txst.evaluation.judge import Judge
    from txst.model.hardware import Hardware

    dataset, memo = read_dataset(workspace.build), workspace.scratch / "judged.safetensors"
    fitted = Judge.fit(dataset, params.judge, Hardware.choose(params.runtime), memo, progress_reporter())
    fitted.save(workspace.build / "judge")


def evaluate(workspace: Workspace, params: Params) -> None:
    """Score the trained model on held-out photos, beside the do-nothing baseline."""
    import json

    from txst.data.dataset import read_dataset
    from txst.evaluation import metrics, report
    from txst.evaluation.exam import Exam
    from txst.evaluation.paintings import choose_paintings, write_paintings
    from txst.images import write_image
    from txst.inference.plain import PlainEngine
    from txst.inference.stylizer import Stylizer
    from txst.model.painter import Painter
    from txst.ops.curves import read_curves
    from txst.training.stage2 import read_spread

    plain, dataset = PlainEngine(Painter.load(workspace.model), params.runtime), read_dataset(workspace.build)
    stylizer = Stylizer(plain) if plain.hardware.device.type == "cuda" else Stylizer.load(workspace.build / "export")
    write_paintings(choose_paintings(workspace.root, dataset, params.evaluate.paintings), workspace.build)
    exam, out = Exam.of(workspace.build, params), workspace.build / "evaluation"
    scores = metrics.score(stylizer, plain, exam, dataset, read_spread(workspace.model), progress_reporter())
    summary = metrics.summarise(scores, exam, params.gate.min_judge_recall)
    _write(workspace.reports / "metrics.json", json.dumps(summary, indent=1))

    grid = report.Grid.paint(stylizer, exam, scores)
    write_image(grid.sheet(), out / "grid.jpg")
    page = report.evaluation_page(summary, grid, scores, exam, read_curves(workspace.build))
    _write(out / "report.html", page)
    _write(workspace.reports / "report.html", page)  # not DVC's, because `promote` adds the verdict to it


def _parent(workspace: Workspace) -> Any:
    from txst.model.painter import Painter

    return Painter.load(workspace.parent / "model") if (workspace.parent / "model").exists() else None


def _watcher(workspace: Workspace, params: Params, stage: str, leads: bool) -> Any:
    from txst.watching import watcher

    return watcher(workspace, params, stage, leads=leads)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
