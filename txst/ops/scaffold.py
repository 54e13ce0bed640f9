"""Writing a new workspace from the files that the package carries."""

import logging
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from txst.ops.git import git
from txst.ops.settings import assign
from txst.ops.workspace import Workspace

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the repository's own top-level files; a checkout has them beside the package.
TEMPLATE = PACKAGE / "workspace" if (PACKAGE / "workspace").is_dir() else PACKAGE.parent
FILES = (
    "dvc.yaml",
    "params.yaml",
    "Dockerfile",
    ".dockerignore",
    "requirements.lock",
    "components",
    "pipelines",
    "contracts",
    "deploy",
    "unseen-paintings",
)
IGNORED = ("/data", "/build", "/reports", "/.txst", "/mlflow.db*", "/mlruns", "__pycache__/")


def scaffold(root: Path, settings: dict[str, Any]) -> Workspace:
    """The files, git and DVC. `settings` replaces values in params.yaml, by dotted key."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    root.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        if (TEMPLATE / name).is_dir():
            shutil.copytree(TEMPLATE / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(TEMPLATE / name, root / name)
    # A further pipeline keeps its own stages, settings and contracts in its package.
    if (pipeline := settings.get("pipeline")) and (overlay := PACKAGE / pipeline / "template").is_dir():
        _lay_over(root, overlay, f"txst-{pipeline}")
    (root / ".gitignore").write_text("".join(f"{pattern}\n" for pattern in IGNORED))
    workspace = Workspace(root.resolve())
    edit_settings(workspace.params, settings)
    git(root, "init", "-q", "-b", "main")
    with Repo.init(str(root)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    return workspace


def _lay_over(root: Path, overlay: Path, name: str) -> None:
    """The settings from `registry` on are the same for every pipeline."""
    params = root / "params.yaml"
    shared = "".join(params.read_text().partition("registry:\n")[1:]).replace("stage2", "train")
    params.write_text((overlay / "settings.yaml").read_text() + shared)
    edit_settings(params, {"registry.model": name, "registry.experiment": name})
    shutil.copyfile(overlay / "graph.yaml", root / "dvc.yaml")
    shutil.rmtree(root / "unseen-paintings")
    shutil.rmtree(root / "contracts")
    shutil.copytree(overlay / "contracts", root / "contracts")


def edit_settings(params: Path, settings: dict[str, Any]) -> None:
    """Keeps the comments."""
    yaml = YAML()
    yaml.width, yaml.default_flow_style = 200, None
    yaml.representer.add_representer(type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null"))
    content = yaml.load(params)
    for key, value in settings.items():
        assign(content, key, value)
    yaml.dump(content, params)
