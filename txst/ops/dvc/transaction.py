"""Changing data/. A change either completes and is committed, or leaves no trace."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from txst.errors import report_corruption
from txst.ops.dvc.versioning import track
from txst.ops.workspace import Workspace, git
from txst.support.files import write_atomically

# The journal may hold the only copy of a folder, so it is not under .txst/, which users may delete.
JOURNAL = ".dvc/txst/undo"
RELEASE_0_1_JOURNAL = ".txst/undo"
RECORD = "record.json"


@contextmanager
def changing_data(workspace: Workspace, message: str, paths: Sequence[Path]) -> Iterator[None]:
    """A transaction in which to create, replace or delete `paths`. Those that are folders are removed on entry."""
    with workspace.locked():
        recover(workspace)
        journal, touched = workspace.root / JOURNAL, [workspace.root / "data.dvc", *paths]
        journal.mkdir(parents=True)
        (journal.parent / ".gitignore").write_text("*\n")
        record = {
            "head": git.state(workspace.root).commit,
            "message": message,
            "paths": {str(p.relative_to(workspace.root)): p.exists() for p in touched},
        }
        for place, path in enumerate(touched):
            if path.is_file():
                shutil.copy2(path, journal / str(place))
        write_atomically(journal / RECORD, json.dumps(record))
        try:
            for place, path in enumerate(touched):
                if path.is_dir():
                    shutil.move(path, journal / str(place))
            yield
            track(workspace, *paths)
            git.commit(workspace.root, message, "data.dvc")
            (journal / RECORD).unlink()
            # data.dvc's time stamp tells when git last moved it. See `working_copy.outdated_files`.
            shutil.copystat(journal / "0", workspace.root / "data.dvc")
        finally:
            recover(workspace)


def is_unfinished(workspace: Workspace) -> bool:
    """Whether a change is under way, or was killed."""
    return any((workspace.root / journal / RECORD).exists() for journal in (JOURNAL, RELEASE_0_1_JOURNAL))


def recover(workspace: Workspace) -> None:
    """Undo a change that did not reach its commit, also one whose process was killed."""
    with workspace.locked():  # a change that is under way holds the lock
        for journal in (workspace.root / JOURNAL, workspace.root / RELEASE_0_1_JOURNAL):
            if (journal / RECORD).exists():
                _undo(workspace.root, journal)
                (journal / RECORD).unlink()
            shutil.rmtree(journal, ignore_errors=True)


def _undo(root: Path, journal: Path) -> None:
    remedy = f"Delete {journal}, then run: git checkout HEAD data.dvc && dvc checkout --force data.dvc"
    with report_corruption(journal / RECORD, remedy):
        record = json.loads((journal / RECORD).read_bytes())
        since, paths = f"{record['head']}..HEAD", record["paths"]
    # The user may have pulled or committed since the kill, so a later commit of data.dvc need not be this change's.
    subjects = git.git(root, "log", "--format=%s", since, "--", "data.dvc").splitlines()
    if subjects and ("message" not in record or record["message"].strip() in subjects):
        return
    for place, (name, existed) in enumerate(paths.items()):
        if subjects and name == "data.dvc":
            continue
        if (journal / str(place)).exists():
            shutil.move(journal / str(place), root / name)
        elif not existed:
            shutil.rmtree(root / name, ignore_errors=True)
    git.git(root, "reset", "-q", "--", "data.dvc")
