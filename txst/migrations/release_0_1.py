"""The module paths that are written in the registered models and the workspaces of release 0.1."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "txst.dubbing.systems": "txst.dubbing.inference.systems",
    "txst.images": "txst.style.images",
    "txst.inference": "txst.style.inference",
    "txst.inference.stylizer": "txst.style.inference.stylizer",
    "txst.ops.cluster": "txst.ops.kubeflow",
    "txst.ops.cluster.compiling": "txst.ops.kubeflow.compiling",
    "txst.ops.graph": "txst.ops.dvc.graph",
    "txst.ops.locating": "txst.ops.mlflow.locating",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})


def install() -> None:
    sys.meta_path.append(MovedModules())
