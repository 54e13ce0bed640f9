"""A workspace: the folder that a team owns, and the paths in it."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from txst.errors import UserError
from txst.ops.processes import CORES_VARIABLE

# These libraries send telemetry, or print notices, unless told not to.
QUIET = {
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # else transformers asks an outside service to convert .bin weights
    "DVC_NO_ANALYTICS": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "TRANSFORMERS_VERBOSITY": "error",
}


def quieten_libraries() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)


def prepare_process() -> None:
    """For txst's own processes, not for a program that imports it."""
    quieten_libraries()
    if CORES_VARIABLE in os.environ:
        os.environ.setdefault("OMP_NUM_THREADS", os.environ[CORES_VARIABLE])
    gc.set_threshold(100_000)  # at the default, a fifth of each task's start-up is spent collecting during imports
    atexit.register(gc.freeze)  # else, with torch loaded, the last collection delays each exit by seconds


def require_empty(root: Path) -> None:
    """An empty clone counts as empty."""
    if root.exists() and (not root.is_dir() or any(path.name != ".git" for path in root.iterdir())):
        raise UserError(f"{root} exists and is not empty. Choose a new folder.")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """The workspace that contains `folder`, if any."""
        for path in (folder, *folder.parents):
            if (path / "dvc.yaml").is_file() and (path / "params.yaml").is_file():
                return cls(path)
        return None

    @classmethod
    def current(cls) -> Self:
        if workspace := cls.around(Path.cwd()):
            return workspace
        if below := sorted(file.parent.name for file in Path.cwd().glob("*/dvc.yaml") if cls.around(file.parent)):
            raise UserError(f"This folder is in no txst workspace. Change into one, such as {below[0]}.")
        raise UserError("This folder is in no txst workspace. Change into one, or make one with: txst init DIR")

    @property
    def pipeline(self) -> str:
        from txst.ops.workspace.yaml_files import read_yaml

        return str(read_yaml(self.params).get("pipeline"))

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def dvc_lock(self) -> Path:
        return self.root / "dvc.lock"

    @property
    def run_params(self) -> Path:
        """params.yaml as this run sees it, with the hashes of the code."""
        return self.build / "params.yaml"

    @property
    def model(self) -> Path:
        return self.build / "model"

    @property
    def parent(self) -> Path:
        return self.build / "parent"

    @property
    def scratch(self) -> Path:
        """Logs, locks and caches. Deleting it changes no result."""
        (self.root / ".txst").mkdir(exist_ok=True)
        return self.root / ".txst"

    @property
    def tracking_uri(self) -> str:
        """The environment comes first, because a pod or a port-forward knows the server by another name."""
        return os.environ.get("MLFLOW_TRACKING_URI") or self._registry_uri() or self.local_tracking_uri

    def _registry_uri(self) -> str | None:
        from txst.ops.workspace.yaml_files import read_yaml

        registry = read_yaml(self.params).get("registry") if self.params.exists() else None
        return str(registry["uri"]) if isinstance(registry, dict) and registry.get("uri") else None

    @property
    def local_tracking_uri(self) -> str:
        # mlflow.db is where a plain `mlflow ui` looks.
        escaped = str(self.root / "mlflow.db").replace("%", "%25").replace("?", "%3F")
        return f"sqlite:///{escaped}"

    @property
    def has_tracking_server(self) -> bool:
        return not self.tracking_uri.startswith("sqlite:")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One command at a time may change the data or the build. The lock is reentrant."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.scratch / "lock", is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print("Waiting for another txst command in this workspace to finish.", file=sys.stderr)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
