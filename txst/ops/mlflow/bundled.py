"""Runs in the copy of txst that is bundled with a registered version. MLflow puts that first on the import path."""

import sys
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from txst.version import VERSION


def step_aside() -> None:
    """Switches to an installed txst that is at least as new, so that loading a version downgrades no program."""
    if not any(Version(installed.version) >= Version(VERSION) for installed in distributions(name="txst")):
        return
    code = Path(__file__).resolve().parents[3]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != code]
    for name in [name for name in sys.modules if name.partition(".")[0] == "txst"]:
        del sys.modules[name]
    import_module("txst")
