"""Keeps the import paths of release 0.1 working, because its workspaces and registered models use them."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType

from txst.compat.moves import MOVED_MODULES, MOVED_NAMES


class OldPaths(MetaPathFinder, Loader):
    """Gives each old module a `__getattr__` that looks its names up in their new places."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in MOVED_MODULES:
            return ModuleSpec(name, self, is_package=any(other.startswith(f"{name}.") for other in MOVED_MODULES))
        if name in MOVED_NAMES and (spec := PathFinder.find_spec(name, path)):  # it exists, but some names have left
            spec.loader_state, spec.loader = spec.loader, self
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (own_loader := module.__spec__.loader_state):
            own_loader.exec_module(module)
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)


def _look_up(old_module: str, name: str) -> object:
    if place := MOVED_NAMES.get(old_module, {}).get(name):
        return resolve_name(place)
    if old_module in MOVED_MODULES and not name.startswith("__"):
        names = vars(import_module(MOVED_MODULES[old_module]))
        # A submodule is left to the import system, which finds it under its old path.
        if name in names and f"{old_module}.{name}" not in MOVED_MODULES:
            return names[name]
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


def install() -> None:
    sys.meta_path.insert(0, OldPaths())
