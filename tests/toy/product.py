import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from txst.data.index import INDEX_FILE, Exclusion, Index, IndexEntry
from txst.data.readers.transfer import copy_source
from txst.ops.workspace import Workspace
from txst.support.pages import with_verdict
from txst.promotion.decision import Decision
from txst.product import Download, Product, Removal

from . import stages
from .config import Params

FILES = Path(__file__).with_name("workspace_files")


class Toy(Product):
    name = "toy"
    kinds = required_kinds = ("numbers",)
    stages = (stages.train, stages.evaluate)
    training_stages = ("train",)
    weight_settings = ("shrinkage",)
    register_inputs = ("build/model", "build/evaluation", "reports/metrics.json")
    gate_inputs = ("data/numbers",)
    headline_metrics = ("error",)

    @cached_property
    def params(self):
        return self.read_params(Params)

    @classmethod
    def workspace_files(cls):
        names = {"dvc.yaml": "graph.yaml", "params.yaml": "params.yaml", "pipelines/toy.py": "pipeline.py"}
        return {name: FILES / source for name, source in names.items()}

    def import_collection(self, request, folder):
        """Each collection is one class."""
        remarks, files = copy_source(request.source, folder)[1], len(list(folder.rglob("*.txt")))
        classes = {f"class-{folder.name}": files}
        return IndexEntry(name=folder.name, layout="numbers", files=files, classes=classes), remarks

    def remove_class(self, name, indexes):
        from txst.ops.dvc.transaction import changing_data
        from txst.versions.withdrawal import withdraw_versions

        if name not in self.trained_classes():
            return super().remove_class(name, indexes)
        index, folder, removed = indexes["numbers"], self.workspace.data / "numbers", Exclusion(name=name)
        withdrawn = withdraw_versions(self.registry, removed, message := f"Remove {name}")
        with changing_data(self.workspace, message, [folder / INDEX_FILE]):
            index.model_copy(update={"excluded": (*index.excluded, removed)}).write(folder)
        return Removal(excluded=removed, withdrawn=tuple(withdrawn))

    def trained_classes(self):
        index = Index.read(self.workspace.data / "numbers")
        names = (name for entry in index.collections for name in entry.classes)
        return {name: () for name in names if Exclusion(name=name) not in index.excluded}

    def package(self, out):
        from mlflow.models import Model

        shutil.copytree(self.workspace.model, out / "artifacts" / "model")
        Model().save(out / "MLmodel")

    def comparison(self, test_set, download):
        return ErrorComparison(self, Workspace(test_set), download)


@dataclass
class ErrorComparison:
    product: Toy
    test_set: Workspace
    download: Download

    def smoke_test(self, version):
        with tempfile.TemporaryDirectory() as folder:
            float((self.download(version, Path(folder)) / "mean.json").read_text())

    def decide(self, challenger, champion, last_checked, baseline):
        error, most = self.error(challenger), self.error(champion) if champion else self.product.params.gate.max_error
        return Decision(error <= most, [f"The error is {error:g}, and may be {most:g}."], {"error": error}, {}, [])

    def added_to(self, page, verdict):
        return with_verdict(page, verdict)

    def error(self, version):
        with tempfile.TemporaryDirectory() as folder:
            return stages.error_of(self.download(version, Path(folder)), self.test_set)
