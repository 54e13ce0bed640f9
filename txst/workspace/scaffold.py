"""`txst init`: writing a new workspace from the files that the package carries."""

import logging
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from txst.data import collections
from txst.errors import UserError
from txst.ops.workspace import Workspace, git, require_empty
from txst.ops.workspace.config import FORMAT
from txst.ops.workspace.settings import params_file
from txst.product import Product
from txst.project import Project
from txst.workspace.template import FIRST_COMMIT, PLATFORM_FILES, Origin, template_of


def init(
    root: Path, product: Product, profile: str | None = None, *, sample: bool = False, own_repository: bool = False
) -> Workspace:
    """A committed workspace, in the repository around it if there is one. A failure leaves the folder as it was."""
    require_empty(root)
    template, existed = product.template, root.exists()
    if profile and not template.settings:
        raise UserError(f"The {product.name} pipeline has no profiles. Leave out --profile.")
    if sample and not template.write_sample:
        raise UserError(f"The {product.name} pipeline has no sample. Leave out --sample.")
    settings = template.settings(profile, sample) if template.settings else {}
    top = None if own_repository and not (root / ".git").exists() else git.enclosing_repository(root)
    if top and (branch := git.default_branch(top)) != "main":
        settings = {**settings, "registry.branch": branch}
    try:
        project = Project(product, scaffold(root, product, settings, in_repository=bool(top)))
        collections.write_blank_indexes(project)
        write_sample = template.write_sample if sample else None
        with tempfile.TemporaryDirectory() as folder:
            requests = write_sample(project.workspace, Path(folder)) if write_sample else {}
            git.commit(root, FIRST_COMMIT, ".")
            for name, request in requests.items():
                collections.add(project, request, name)
    except BaseException:
        if top and root.exists():
            git.git(root, "rm", "-rqf", "--cached", ".", check=False)
        for made in {*root.iterdir()} - ({root / ".git"} if top else set()) if existed else [root]:
            shutil.rmtree(made, ignore_errors=True) if made.is_dir() else made.unlink(missing_ok=True)
        raise
    return project.workspace


def scaffold(root: Path, product: Product, settings: Mapping[str, object], *, in_repository: bool = False) -> Workspace:
    """Writes the files, and sets up git and DVC. `settings` are values for params.yaml, by dotted key."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    workspace, template = Workspace(root.resolve()), template_of(product)
    for name, text in template.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    shutil.copyfile(PLATFORM_FILES / "README.md", root / "README.md")  # the team's from now on, so upgrades leave it
    values = {"format": FORMAT, "pipeline": product.name, **settings}
    workspace.params.write_text(params_file(product.params, values), encoding="utf-8")
    Origin.of(template).write(workspace)
    if not in_repository:
        git.git(root, "init", "-q", "-b", "main")
    with Repo.init(str(workspace.root), subdir=not (root / ".git").exists()) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    return workspace
