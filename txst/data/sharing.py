"""Pushing a change of the data, or a run. If a colleague pushed first, the two changes are merged."""

import glob
import json
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ruamel.yaml import YAML

from txst.data.corrections import CORRECTIONS_FILE, Corrections
from txst.data.index import INDEX_FILE, Index
from txst.errors import UserError
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import Objects, listing_of, md5_of
from txst.ops.dvc.working_copy import catch_up
from txst.ops.workspace import Workspace, git
from txst.support.console import console

ATTEMPTS = 4
UPSTREAM = "@{upstream}"

Value = TypeVar("Value")


def is_shared(workspace: Workspace) -> bool:
    """Whether it has both a git remote and a DVC remote."""
    return bool(git.git(workspace.root, "remote")) and versioning.has_remote(workspace)


@contextmanager
def changing(workspace: Workspace, *, then_push: bool) -> Iterator[None]:
    """Wraps a command that changes the data: it holds the workspace's lock, and implements --push."""
    with workspace.locked():
        if then_push:
            versioning.require_remotes(workspace)
        yield
        if then_push:
            push(workspace)
            console.print("Pushed.")


def push(workspace: Workspace) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            return versioning.push(workspace)
        except UserError:
            if not (attempts_left and is_behind(workspace)):
                raise
        try:
            _merge_upstream(workspace)
        except UserError as error:
            raise UserError(
                f"The change is committed here, but a colleague pushed first, and the two do not merge. {error}\n"
                "Undo yours with `git reset --keep HEAD~`, run `git pull`, and repeat the command."
            ) from error
    return None


def pull(workspace: Workspace) -> None:
    """Merges what colleagues have pushed."""
    if not is_behind(workspace):
        return
    if git.git(workspace.root, "rev-list", "-1", f"{UPSTREAM}..HEAD"):
        _merge_upstream(workspace)
    else:  # a fast-forward needs no listing of this clone's data, which an erasure may have deleted
        git.merge(workspace.root, UPSTREAM)
        catch_up(workspace)


def push_run(workspace: Workspace) -> None:
    """The results go first, so that no pushed dvc.lock names files that others cannot get."""
    with workspace.locked():
        with versioning.dvc(workspace) as repo:
            repo.push(list(versioning.stages_of(repo)))
        git.commit(workspace.root, "Record a run", "dvc.lock")
        try:
            push(workspace)
        except UserError as error:
            raise UserError(
                f"The run's results are in DVC's remote, and its dvc.lock is committed here but not pushed. {error}"
            ) from error


def three_way(base: Mapping[str, Value], ours: Mapping[str, Value], theirs: Mapping[str, Value]) -> dict[str, Value]:
    """Each key takes the side that changed it. Their keys come first, so the order that is pushed stays."""
    merged = {}
    for key in {**theirs, **ours}:
        before, our, their = base.get(key), ours.get(key), theirs.get(key)
        if our != their and before not in (our, their):
            raise UserError(f"Both changed {key}.")
        if (value := their if our == before else our) is not None:
            merged[key] = value
    return merged


def is_behind(workspace: Workspace) -> bool:
    git.git(workspace.root, "fetch", "-q", check=False)
    return bool(git.git(workspace.root, "rev-list", "-1", f"HEAD..{UPSTREAM}", check=False))


def _merge_upstream(workspace: Workspace) -> None:
    root = workspace.root
    commits = git.git(root, "merge-base", "HEAD", UPSTREAM), "HEAD", UPSTREAM
    with versioning.dvc(workspace) as repo:
        objects = Objects(repo)
        listings = [versioning.data_listing(objects, versioning.data_hash(workspace, commit)) for commit in commits]
        indexes = {}
        for name in {name for listing in listings for name in listing}:
            if merge := _MERGERS.get(name.partition("/")[2]):
                hashes = [listing.pop(name, None) for listing in listings]
                content = merge([objects.read(md5, name) if md5 else None for md5 in hashes])
                indexes[name] = objects.store(md5_of(content), content)
        files = three_way(*listings) | indexes
        md5 = objects.store(*listing_of(files))
    with tempfile.TemporaryDirectory() as name:
        # git cannot merge two hashes, so a merge driver hands it the result. One git command then makes the commit.
        merged, attributes = Path(name) / "merged", Path(name) / "attributes"
        YAML().dump(versioning.data_file(md5, len(files)), merged)
        pattern = json.dumps(f"/{glob.escape(git.folder_in_repository(root))}data.dvc", ensure_ascii=False)
        attributes.write_text(f"{pattern} merge=txst\n", encoding="utf-8")
        options = f"core.attributesFile={attributes}", f"merge.txst.driver=cp {shlex.quote(str(merged))} %A"
        git.merge(root, UPSTREAM, *options)
    catch_up(workspace)
    if missing := [path for name in indexes if not (path := workspace.data / name).exists()]:
        versioning.pull(workspace, *missing)


def _merge_indexes(contents: list[bytes | None]) -> bytes:
    sides = list(map(Index.parse, contents))
    collections = three_way(*({entry.name: entry for entry in side.collections} for side in sides))
    excluded = three_way(*({entry.name: entry for entry in side.excluded} for side in sides))
    return Index(collections=tuple(collections.values()), excluded=tuple(excluded.values())).as_bytes()


def _merge_corrections(contents: list[bytes | None]) -> bytes:
    return Corrections(files=three_way(*(Corrections.parse(content).files for content in contents))).as_bytes()


_MERGERS = {INDEX_FILE: _merge_indexes, CORRECTIONS_FILE: _merge_corrections}  # each takes base, ours and theirs
