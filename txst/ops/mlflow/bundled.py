"""Run by the copy of txst that a registered version carries, which MLflow puts first on the import path."""

import sys
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from packaging.version import Version

from txst.version import VERSION


def step_aside() -> None:
    """Else a program that loads a version, and then imports txst, would get the version's copy and not its own."""
    if not any(Version(installed.version) >= Version(VERSION) for installed in distributions(name="txst")):
        return
    code = Path(__file__).resolve().parents[3]
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != code]
    for name in [name for name in sys.modules if name.partition(".")[0] == "txst"]:
        del sys.modules[name]
    import_module("txst")
