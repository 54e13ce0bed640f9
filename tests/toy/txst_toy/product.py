import shutil
from pathlib import Path

from txst.data.index import Exclusion, Index, IndexEntry
from txst.data.readers.transfer import copy_source
from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.product import Classes, Data, Gate, Model, Product, Prompts, Stages, Sweeping, Template
from txst.promotion.decision import Decision
from txst.support.pages import with_verdict

from . import stages
from .config import Params

FILES = Path(__file__).with_name("workspace_files")


def import_collection(project, request, folder):
    """Each collection is one class."""
    remarks, files = copy_source(request.source, folder)[1], len(list(folder.rglob("*.txt")))
    return IndexEntry(name=folder.name, layout="numbers", files=files, classes={f"class-{folder.name}": files}), remarks


def trained_classes(workspace):
    index = Index.read(workspace.data / "numbers")
    names = (name for entry in index.collections for name in entry.classes)
    return {name: () for name in names if not any(gone.matches([name]) for gone in index.excluded)}


def find_class(project, name):
    if not any(name in entry.classes for entry in Index.read(project.workspace.data / "numbers").collections):
        raise UserError(f'No collection is named "{name}".')
    return Exclusion(name=name)


def package(workspace, params, out):
    import mlflow.models

    shutil.copytree(workspace.model, out / "artifacts" / "model")
    mlflow.models.Model().save(out / "MLmodel")


def service_for(folder):
    from .service import ToyService

    return ToyService if (folder / "mean.json").exists() else None


def adopted(params, train, test):
    return {"phrases": [*params.phrases, *train], "test_phrases": [*params.test_phrases, *test]}


class ErrorComparison:
    def __init__(self, test_set, params, download):
        self.test_set, self.params, self.download = Workspace(test_set), params, download

    def smoke_test(self, version):
        float((self.download(version) / "mean.json").read_text())

    def decide(self, challenger, champion, last_checked, baseline):
        error, most = self.error(challenger), self.error(champion) if champion else self.params.gate.max_error
        return Decision(error <= most, [f"The error is {error:g}, and may be {most:g}."], {"error": error}, {}, [])

    def added_to(self, page, verdict):
        return with_verdict(page, verdict)

    def side_by_side(self, versions):
        return ""

    def error(self, version):
        return stages.error_of(self.download(version), self.test_set)


TOY = Product(
    name="toy",
    params=Params,
    template=Template({"dvc.yaml": FILES / "graph.yaml", "pipelines/toy.py": FILES / "pipeline.py"}),
    data=Data(("numbers",), ("numbers",), import_collection),
    stages=Stages((stages.train, stages.evaluate), training=("train",), advisory_modules=("txst.sweeps",)),
    model=Model(("build/model", "build/evaluation", "reports/metrics.json"), package, headline_metrics=("error",)),
    gate=Gate(("data/numbers",), ErrorComparison),
    service_for=service_for,
    prompts=Prompts(adopted),
    classes=Classes("class", ("numbers",), trained_classes, find_class),
    sweeping=Sweeping({"validation": True}, "The score is the error on one held-out number, negated."),
)
