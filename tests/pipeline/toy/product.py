import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from txst.ingest.index import IndexEntry
from txst.ingest.transfer import copy_source
from txst.pages import with_verdict
from txst.pipeline.gate import Decision
from txst.pipeline.product import Download, Product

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
    gate_inputs = ("data/numbers", "build/evaluation", "reports/metrics.json")
    headline_metrics = ("error",)

    @cached_property
    def params(self):
        return self.read_params(Params)

    @classmethod
    def workspace_files(cls):
        names = {"dvc.yaml": "graph.yaml", "params.yaml": "params.yaml", "pipelines/toy.py": "pipeline.py"}
        return {name: FILES / source for name, source in names.items()}

    def import_collection(self, request, folder):
        remarks = copy_source(request.source, folder)[1]
        return IndexEntry(name=folder.name, layout="numbers", files=len(list(folder.rglob("*.txt")))), remarks

    def package(self, out):
        from txst.ops.mlflow.packaging import save_with_code

        save_with_code(out, self.workspace.model, "toy/mlflow_model.py", ["mlflow"], None)

    def comparison(self, download):
        return ErrorComparison(self, download)


@dataclass
class ErrorComparison:
    product: Toy
    download: Download

    def smoke_test(self, version):
        self.error(version)

    def decide(self, challenger, champion):
        error, most = self.error(challenger), self.error(champion) if champion else self.product.params.gate.max_error
        return Decision(error <= most, [f"The error is {error:g}, and may be {most:g}."], {"error": error}, {}, [])

    def added_to(self, page, verdict):
        return with_verdict(page, verdict)

    def error(self, version):
        with tempfile.TemporaryDirectory() as folder:
            return stages.error_of(self.download(version, Path(folder)), self.product.workspace)
