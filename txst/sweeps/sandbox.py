"""Where a sweep runs on this machine: a second workspace in .txst/, with its own build/, dvc.lock and DVC cache."""

import shutil

from txst.ops.workspace import Workspace, git

OWN = (".git", ".dvc", ".txst", "build", "reports", "dvc.lock", "mlruns")


def sandbox_of(workspace: Workspace) -> Workspace:
    """It links to the workspace's other folders and copies its files. Its results stay, for the next sweep."""
    sandbox = Workspace(workspace.scratch / "sweep")
    (sandbox.root / ".dvc").mkdir(parents=True, exist_ok=True)
    (sandbox.root / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    git.git(sandbox.root, "init", "-q")
    for path in sandbox.root.iterdir():
        if path.name not in OWN and (path.is_symlink() or path.is_file()):
            path.unlink()
    for path in workspace.root.iterdir():
        if path.name in OWN or path.name.startswith("mlflow.db") or (link := sandbox.root / path.name).exists():
            continue
        # Settings are copied, so that an edit during the sweep changes no trial. A weights file may be large.
        is_setting = path.is_file() and (path.suffix in (".yaml", ".dvc") or path.name.startswith("."))
        shutil.copyfile(path, link) if is_setting else link.symlink_to(path)
    (decoded := workspace.scratch / "cache").mkdir(exist_ok=True)
    (sandbox.scratch / "cache").unlink(missing_ok=True)
    (sandbox.scratch / "cache").symlink_to(decoded)
    return sandbox
