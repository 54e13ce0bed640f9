"""The copies of erased files outside DVC and MLflow: in this workspace, and in the inbox."""

from collections.abc import Iterator, Set
from pathlib import Path

from txst.cleanup.deletions import Deletion, on_disk
from txst.cleanup.dvc_stores import DvcStores
from txst.data import inbox
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import md5_of, md5_of_open
from txst.ops.dvc.storage import StoredFile
from txst.project import Project
from txst.versions import differences, verdicts

INBOX = "the inbox"
HARMLESS = ("lock", "logs", "erased")  # in .txst/


def in_data(project: Project, stores: DvcStores, erased: Set[str]) -> Iterator[Deletion]:
    """The copies in data/: those that data.dvc tracks, and those that an earlier commit left behind."""
    workspace = project.workspace
    listing, changes = stores.objects.listing(versioning.data_hash(workspace)), versioning.data_changes(workspace)
    files = {workspace.data / path for path, md5 in listing.items() if md5 in erased}
    files |= {workspace.root / path for kind in ("added", "modified") for path in changes.get(kind, ())}
    yield from on_disk("data/", workspace.root, (f for f in sorted(files) if f.is_file() and md5_of(f) in erased))


def derived(project: Project) -> Iterator[Deletion]:
    """Build outputs, reports and caches, all of which a run can recreate. A user's own files in reports/ stay."""
    workspace, reports = project.workspace, project.workspace.reports
    with versioning.dvc(workspace) as repo:
        outputs = [Path(out.fs_path) for stage in versioning.stages_of(repo).values() for out in stage.outs]
    pages = (reports / name for name in (verdicts.REPORT, "review", differences.FOLDER))
    results = {workspace.build, *pages, *(path for path in outputs if path.is_relative_to(reports))}
    yield from on_disk("build/ and the reports", workspace.root, sorted(results))
    caches = [path for path in workspace.scratch.iterdir() if path.name not in HARMLESS]
    yield from on_disk("caches and checkpoints", workspace.root, caches)


def in_inbox(project: Project, erased: Set[str], names: Set[str]) -> Iterator[Deletion]:
    """Only a file whose name is among `names` is read. An archive goes whole; what was taken of it stays in data/."""
    if not project.params.inbox.url:
        return
    store = inbox.store_of(project)

    def is_erased(file: StoredFile) -> bool:
        with store.fs.open(store.path(file.name), "rb") as content:
            return (md5 := md5_of_open(content)) in erased or inbox.stored_as(store, md5) in erased

    named = (file for file in store.files() if file.name.rpartition("/")[2] in names)
    files = list(filter(is_erased, named))

    def delete() -> None:
        inbox.note_erasure(project, files)
        store.delete_files([file.name for file in files])

    if files:
        yield Deletion(INBOX, "delivered files", {file.name: file.size for file in files}, delete)
