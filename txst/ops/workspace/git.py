"""The git commands that txst uses."""

import getpass
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from txst.errors import UserError


class GitState(BaseModel):
    commit: str | None
    branch: str | None
    uncommitted: tuple[str, ...]


def git(root: Path, *arguments: str, check: bool = True) -> str:
    # Without the option, `git status` locks the index, and another command's commit can fail.
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    except FileNotFoundError as error:
        raise UserError("git is not installed, and a workspace needs it.") from error
    if done.returncode and check:
        raise UserError(f"git failed in {root}: {(done.stderr or done.stdout).strip()}")
    return "" if done.returncode else done.stdout.rstrip("\n")


def state(root: Path) -> GitState:
    # dvc.lock is ignored, because a run writes it. Of untracked files, only code and contracts could affect a run.
    changed = git(root, "status", "--porcelain", "--untracked-files=no", "--", ".", ":!dvc.lock").splitlines()
    unknown = git(root, "ls-files", "--others", "--exclude-standard", "txst", "components", "pipelines", "contracts")
    return GitState(
        commit=git(root, "rev-parse", "--verify", "HEAD", check=False) or None,
        branch=git(root, "branch", "--show-current") or None,
        uncommitted=(*(line[3:] for line in changed), *unknown.splitlines()),
    )


def experiment_reason(overrides: Sequence[str], state: GitState, branch: str) -> str | None:
    """Why a run against a shared registry may not move an alias, if so."""
    if overrides:
        return "the run used --set"
    if state.uncommitted:
        return f"{state.uncommitted[0]} has uncommitted changes"
    if state.branch != branch:
        return f"the run is on {state.branch or 'no branch'}, and registry.branch is {branch}"
    return None


def commit(root: Path, message: str, *paths: str) -> None:
    """Commit `paths` alone, whatever else is staged."""
    git(root, "add", "--", *paths)
    if git(root, "status", "--porcelain", "--", *paths):
        git(root, *_configured(root), "commit", "-q", "-m", message, "--", *paths)


def merge(root: Path, revision: str, *settings: str) -> None:
    """A merge that fails is aborted. Each setting is KEY=VALUE."""
    try:
        git(root, *_configured(root, *settings), "merge", "-q", "--no-edit", "--ff", revision)
    except UserError:
        git(root, "merge", "--abort", check=False)
        raise


def file_at(root: Path, commit: str, path: str) -> str | None:
    """None if the commit has no such file."""
    done = subprocess.run(["git", "show", f"{commit}:./{path}"], cwd=root, capture_output=True, encoding="utf-8")
    return None if done.returncode else done.stdout


def merge_texts(base: str, versions: dict[str, str]) -> tuple[str, bool]:
    """A three-way merge of two labelled versions. Returns the text, and whether it is free of conflict markers."""
    (our_label, ours), (their_label, theirs) = versions.items()
    with tempfile.TemporaryDirectory() as name:
        for file, text in (("ours", ours), ("base", base), ("theirs", theirs)):
            (Path(name) / file).write_text(text, encoding="utf-8")
        command = ["git", "merge-file", "-L", our_label, "-L", "base", "-L", their_label, "ours", "base", "theirs"]
        conflicts = subprocess.run(command, cwd=name).returncode
        return (Path(name) / "ours").read_text(encoding="utf-8"), not conflicts


def folder_in_repository(root: Path) -> str:
    """The workspace's path from the top of its repository, such as "ml/txst/". At the top it is empty."""
    return git(root, "rev-parse", "--show-prefix")


def enclosing_repository(folder: Path) -> Path | None:
    """The top of the repository that would track `folder`, which need not exist yet."""
    folder = folder.resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.is_dir())
    if not (top := git(nearest, "rev-parse", "--show-toplevel", check=False)):
        return None
    is_ignored = Path(top) != folder and git(nearest, "check-ignore", "--", f"{folder}/", check=False)
    return None if is_ignored else Path(top)


def default_branch(root: Path) -> str:
    """The default branch of origin. With no origin, main or master, or else the current branch."""
    head = git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD", check=False).removeprefix("origin/")
    usual = git(root, "branch", "--list", "--format=%(refname:short)", "main", "master").split()
    return head or next(iter(usual), None) or git(root, "branch", "--show-current") or "main"


def user(root: Path) -> str:
    return git(root, "config", "user.name", check=False) or getpass.getuser()


def _configured(root: Path, *settings: str) -> list[str]:
    # A fresh machine or container has no identity yet.
    missing = {"user.name": "txst", "user.email": "txst@localhost"}
    identity = [f"{key}={value}" for key, value in missing.items() if not git(root, "config", key, check=False)]
    return [part for pair in (*identity, *settings) for part in ("-c", pair)]
