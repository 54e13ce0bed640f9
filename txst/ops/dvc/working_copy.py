"""Keeping data/ in step with data.dvc, which git may have moved, while users may have edited data/."""

import os
import re
from contextlib import suppress
from pathlib import Path

from txst.errors import UserError
from txst.ops.dvc.objects import Objects, matches
from txst.ops.dvc.transaction import recover
from txst.ops.dvc.versioning import data_changes, data_hash, dvc, pull, track
from txst.ops.workspace import Workspace, git

COMMITS_SEARCHED = 30


def outdated_files(workspace: Workspace) -> set[Path]:
    """Files of another commit's data, left by a `git pull` or `git switch`. They must not pass for a user's edits.

    Such a file is older than data.dvc, and another commit holds exactly its content.
    """
    log = git.git(workspace.root, "log", "--reflog", "-m", "-p", f"-{COMMITS_SEARCHED}", "--format=", "--", "data.dvc")
    present, moved = data_hash(workspace), (workspace.root / "data.dvc").stat().st_mtime_ns
    with dvc(workspace) as repo:
        objects = Objects(repo)
        others = set(re.findall(r"[0-9a-f]{32}\.dir", log)) - {present}
        if not (listings := [md5 for md5 in others if matches(objects.cached(md5), md5)]):
            return set()
        try:
            current = objects.listing(present).items()
        except UserError:  # with the cache deleted or the remote down, the files at hand are all that there is
            return set()
        superseded = {pair for md5 in listings for pair in objects.listing(md5).items() - current}
        return {
            file
            for name, md5 in superseded
            if (file := workspace.data / name).is_file()
            and file.stat().st_mtime_ns <= moved
            and matches(file, md5)
            and matches(objects.cached(md5), md5)  # so deleting the file loses nothing
        }


def unversioned_files(workspace: Workspace) -> list[str]:
    """The files that a user has added to data/ or edited there."""
    edited = [path for kind, paths in data_changes(workspace).items() if kind != "deleted" for path in paths]
    outdated = outdated_files(workspace) if edited else set()
    return [path for path in edited if workspace.root / path not in outdated]


def catch_up(workspace: Workspace) -> None:
    """Undoes an interrupted change, and deletes outdated files. What is then missing can be pulled."""
    recover(workspace)
    for file in outdated_files(workspace):
        file.unlink()
        with suppress(OSError):  # stops at the first folder that is not empty
            for folder in file.relative_to(workspace.data).parents[:-1]:
                (workspace.data / folder).rmdir()


def remove_empty_folders(workspace: Workspace) -> None:
    """Curation would mistake an empty folder for a collection."""
    for folder, _, _ in os.walk(workspace.data, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def settle_data(workspace: Workspace) -> None:
    """Make data/ and data.dvc agree before a run, so that no model is trained on unversioned files."""
    catch_up(workspace)
    changes = data_changes(workspace)
    if changes.get("deleted") and not changes.get("added") and not changes.get("modified"):
        try:
            pull(workspace, workspace.data)
        except UserError as error:
            remedy = "If a colleague has erased it, run `git pull`."
            raise UserError(f"Some of data/ is missing and could not be fetched. {error}\n{remedy}") from error
    elif changes.get("deleted"):
        raise UserError(
            f"data/ was edited by hand and lacks {changes['deleted'][0]}. "
            "Keep it so with `dvc add data`, or undo the edits with `dvc pull --force data.dvc`."
        )
    elif changes:
        track(workspace, workspace.data)
