"""The files that a release copies into a workspace, and the workspace's record of them."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from txst.errors import report_corruption
from txst.ops.workspace import Workspace, git
from txst.product import Product
from txst.support.files import write_atomically
from txst.version import VERSION

PACKAGE = Path(__file__).resolve().parents[1]
# The repository's top level is itself a workspace. A wheel carries a copy of those files inside the package.
TOP_LEVEL = PACKAGE / "workspace_files" if (PACKAGE / "workspace_files").is_dir() else PACKAGE.parent
PLATFORM_FILES = Path(__file__).with_name("workspace_files")
SHARED = ("Dockerfile", ".dockerignore", "requirements.lock", "components", "deploy", "pipelines/__init__.py")

ORIGIN_FILE = ".txst-origin.json"
FIRST_COMMIT = "Start a txst workspace"


def template_of(product: Product) -> dict[str, str]:
    """The text of each file that is copied into a new workspace, by its path."""
    sources = {name: TOP_LEVEL / name for name in SHARED} | {".gitignore": PLATFORM_FILES / "gitignore"}
    template = {}
    for name, source in (sources | dict(product.template.files)).items():
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file() and "__pycache__" not in path.parts:
                template[(name / path.relative_to(source)).as_posix()] = path.read_text(encoding="utf-8")
    return template


class Origin(BaseModel):
    """The release that wrote a workspace's copied files, and their text then. An upgrade merges from this base."""

    format: Literal[1] = 1
    release: str
    id: str | None = None  # the workspace's, which all its clones share; release 0.2 gave none
    files: dict[str, str]

    @classmethod
    def of(cls, template: Mapping[str, str], id: str | None = None) -> Self:
        return cls(release=VERSION, id=id or uuid.uuid4().hex, files=dict(template))

    @classmethod
    def read(cls, workspace: Workspace, template: Mapping[str, str]) -> Self:
        """Release 0.1 kept no record, but its first commit holds the files as they were copied."""
        if (path := workspace.root / ORIGIN_FILE).exists():
            with report_corruption(path, "Restore it from git, or upgrade txst."):
                return cls.model_validate_json(path.read_bytes())
        first = git.git(workspace.root, "log", "-1", "--format=%H", f"--grep=^{FIRST_COMMIT}$", check=False)
        files = {name: git.file_at(workspace.root, first, name) for name in template} if first else {}
        return cls(release="0.1.0", files={name: text for name, text in files.items() if text is not None})

    def write(self, workspace: Workspace) -> None:
        write_atomically(workspace.root / ORIGIN_FILE, self.model_dump_json(indent=1) + "\n")


def workspace_id(workspace: Workspace) -> str | None:
    return Origin.read(workspace, {}).id
