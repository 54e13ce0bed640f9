"""data/ under DVC. A change to it either completes and is committed, or leaves no trace."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.files import replacing
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.yaml_files import read_yaml


@contextmanager
def dvc(workspace: Workspace) -> Iterator[Any]:
    """DVC's Python interface, whose failures become messages."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    logging.getLogger("dvc_data").setLevel(logging.CRITICAL)  # it logs a traceback for what it then raises
    try:
        with chdir(workspace.root), Repo(str(workspace.root), _wait_for_lock=True) as repo:
            repo.scm_context.quiet = True
            yield repo
    except DvcException as error:
        raise UserError(f"DVC: {error}" + (f": {error.__cause__}" if error.__cause__ else "")) from error


def data_hash(workspace: Workspace) -> str:
    return read_yaml(workspace.root / "data.dvc")["outs"][0]["md5"]


def folder_hash(files: Mapping[str, bytes]) -> str:
    """The hash that DVC would give a folder of these files, by relative path."""
    from dvc_data.hashfile.hash_info import HashInfo
    from dvc_data.hashfile.tree import Tree

    tree = Tree()
    for path, content in files.items():
        tree.add(tuple(path.split("/")), None, HashInfo("md5", hashlib.md5(content, usedforsecurity=False).hexdigest()))
    tree.digest()
    return tree.hash_info.value


def track(workspace: Workspace, *paths: Path) -> None:
    """Record `paths` in data.dvc. The rest of data/ need not be on this machine."""
    with dvc(workspace) as repo:
        repo.add([str(path.relative_to(workspace.root)) for path in paths], glob=False, relink=False)


def pull(workspace: Workspace, *paths: Path) -> None:
    with dvc(workspace) as repo:
        targets = [str(path.relative_to(workspace.root)) for path in paths]
        (repo.pull if repo.config["core"].get("remote") else repo.checkout)(targets)


def has_remote(workspace: Workspace) -> bool:
    with dvc(workspace) as repo:
        return bool(repo.config["core"].get("remote"))


def require_remotes(workspace: Workspace, what: str = "--push") -> None:
    if not has_remote(workspace):
        raise UserError(f"{what} needs a DVC remote. Set one with: dvc remote add -d storage URL")
    if not git.git(workspace.root, "remote"):
        raise UserError(f"{what} needs a git remote. Set one with: git remote add origin URL")


def is_pushed(workspace: Workspace, hashes: Sequence[str]) -> bool:
    """DVC pushes a folder's listing after its files, so a listing in the remote shows that they are all there."""
    with dvc(workspace) as repo:
        objects = repo.cloud.get_remote_odb()
        objects.fs.fs.invalidate_cache()
        return all(objects.exists(md5) for md5 in hashes)


def push(workspace: Workspace) -> None:
    """The data goes first, so that no commit ever names files that others cannot get."""
    try:
        with dvc(workspace) as repo:
            repo.push(["data.dvc"])
        git.git(workspace.root, "-c", "push.autoSetupRemote=true", "push", "-q")
    except UserError as error:
        raise UserError(f"{error}\nThe change is committed here. Finish with: dvc push data.dvc && git push") from error


def settle_data(workspace: Workspace) -> None:
    """Make data/ and data.dvc agree before a run, so that no model is trained on unversioned files."""
    recover(workspace)
    changes = data_changes(workspace)
    if changes.get("deleted") and not changes.get("added") and not changes.get("modified"):
        try:
            pull(workspace, workspace.data)
        except UserError as error:
            raise UserError(f"Some of data/ is missing and could not be fetched. {error}") from error
    elif changes.get("deleted"):
        raise UserError(
            f"data/ was edited by hand and lacks {changes['deleted'][0]}. "
            "Keep it so with `dvc add data`, or undo the edits with `dvc pull --force data.dvc`."
        )
    elif changes:
        track(workspace, workspace.data)


def data_changes(workspace: Workspace) -> dict[str, list[str]]:
    """Files under data/ that are `added`, `modified` or `deleted` since data.dvc was written."""
    with dvc(workspace) as repo:
        out = repo.find_outs_by_path("data")[0]
        if not out.exists:
            return {"deleted": ["data"]}
        if not out.changed_checksum():
            return {}
        changes = repo.data_status(targets=["data"], granular=True)["uncommitted"]
    files = {
        kind: [path for path in paths if not path.endswith("/")] for kind, paths in changes.items() if kind != "renamed"
    }
    files["deleted"] = files.get("deleted", []) + files.pop("unknown", [])
    return {kind: paths for kind, paths in files.items() if paths}


@contextmanager
def changing_data(workspace: Workspace, message: str, paths: Sequence[Path]) -> Iterator[None]:
    """A transaction in which to create, replace or delete `paths`. Those that are folders are removed on entry."""
    journal = workspace.scratch / "undo"
    shutil.rmtree(journal, ignore_errors=True)
    journal.mkdir()
    touched = [workspace.root / "data.dvc", *paths]
    record = {
        "head": git.state(workspace.root).commit,
        "paths": {str(p.relative_to(workspace.root)): p.exists() for p in touched},
    }
    for place, path in enumerate(touched):
        if path.is_file():
            shutil.copyfile(path, journal / str(place))
    with replacing(journal / "record.json") as partial:
        partial.write_text(json.dumps(record))
    try:
        for place, path in enumerate(touched):
            if path.is_dir():
                path.rename(journal / str(place))
        yield
        track(workspace, *paths)
        git.commit(workspace.root, message, "data.dvc")
        (journal / "record.json").unlink()
    finally:
        recover(workspace)


def recover(workspace: Workspace) -> None:
    """Undo a change that did not reach its commit, also one whose process was killed."""
    journal = workspace.scratch / "undo"
    if (journal / "record.json").exists():
        record = json.loads((journal / "record.json").read_text())
        if not git.git(workspace.root, "diff", "--name-only", record["head"], "HEAD", "--", "data.dvc"):
            for place, (name, existed) in enumerate(record["paths"].items()):
                if (journal / str(place)).exists():
                    (journal / str(place)).replace(workspace.root / name)
                elif not existed:
                    shutil.rmtree(workspace.root / name, ignore_errors=True)
            git.git(workspace.root, "reset", "-q", "--", "data.dvc")
    shutil.rmtree(journal, ignore_errors=True)
