"""`txst init --ci github`: a workflow that reports on pull requests."""

import json
import re
from pathlib import Path

from txst.errors import UserError
from txst.ops.workspace import Workspace, git
from txst.workspace.template import PLATFORM_FILES

ADDED = "Committed the workflow {}. Its first lines name the variables and secrets to set on GitHub."


def add(workspace: Workspace) -> Path:
    """GitHub reads workflows only at the top of the repository, so each workspace there gets its own file."""
    folder = git.folder_in_repository(workspace.root)
    top = Path(git.git(workspace.root, "rev-parse", "--show-toplevel"))
    name = re.sub(r"\W+", "-", f"txst {folder}").strip("-")
    if (path := top / ".github" / "workflows" / f"{name}.yml").exists():
        raise UserError(f"{path} exists. Delete it first to get a new one.")
    text = (PLATFORM_FILES / "github.yml").read_text(encoding="utf-8")
    pattern = re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", folder) + "**"
    for key, value in {"NAME": name, "PATHS": pattern, "FOLDER": folder or "."}.items():
        text = text.replace(f"__{key}__", json.dumps(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    git.git(top, "add", "--force", "--", str(path))  # a global gitignore may hide dot folders
    git.commit(top, "Report on pull requests", str(path))
    return path
