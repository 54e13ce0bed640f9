"""The inbox: a folder or a bucket in which curators leave deliveries, and find a receipt beside each."""

import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from txst.data import collections, sharing
from txst.data.index import IndexEntry
from txst.data.readers.sources import ARCHIVE_SUFFIX, is_clutter, printable
from txst.data.readers.transfer import ImportRequest
from txst.errors import UserError, is_shortage
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import md5_of
from txst.ops.dvc.storage import PARALLEL_REQUESTS, Store, StoredFile, with_retries
from txst.ops.workspace import git
from txst.project import Project
from txst.support.console import counted, some
from txst.support.records import digest

RECEIPT = ".receipt.txt"  # after the delivery's name
RECORDS = ".txst"  # what was taken, by delivery; the receipts are only for people
READY = re.compile(r"(ready|_success)(\.txt)?", re.IGNORECASE)
UNFINISHED = re.compile(r"\.(part|partial|crdownload|filepart|download|tmp)$", re.IGNORECASE)


class Record(BaseModel):
    format: Literal[1] = 1
    taken: dict[str, int] = {}  # each file's size
    refused: str | None = None  # the `stamp` of the last state that was refused


@dataclass(frozen=True)
class Delivery:
    path: str  # in the inbox
    kind: str
    files: tuple[StoredFile, ...]
    is_ready: bool  # it has a READY or _SUCCESS file

    @property
    def name(self) -> str:
        name = printable(self.path.rpartition("/")[2])
        return name.rpartition(".")[0] or name if self.is_a_plain_file else ARCHIVE_SUFFIX.sub("", name)

    @property
    def sizes(self) -> dict[str, int]:
        return {printable(file.name): file.size for file in self.files if not is_clutter(file.name)}

    @property
    def stamp(self) -> str:
        return digest([(file.name, file.size, file.modified) for file in self.files])

    @property
    def is_a_plain_file(self) -> bool:
        return self.files[0].name == self.path and not ARCHIVE_SUFFIX.search(self.path)

    def why_incomplete(self, quiet_minutes: float) -> str | None:
        if unfinished := [file.name for file in self.files if UNFINISHED.search(file.name)]:
            return f"{printable(unfinished[0])} is an unfinished copy"
        if not self.is_ready and time.time() - max(file.modified for file in self.files) < 60 * quiet_minutes:
            return f"it changed within the last {quiet_minutes:g} minutes"
        return None


def store_of(project: Project) -> Store:
    """A relative path is from the workspace."""
    url = project.params.inbox.url or ""
    store = Store.at(url if "://" in url else str(project.workspace.root / Path(url).expanduser()))
    top = store.root.partition("/")[0] or store.root  # in a bucket, an empty folder does not exist
    if not with_retries(lambda: store.fs.exists(top), f"reach the inbox {url}", 0):
        raise UserError(f"The inbox {url} does not exist. Create it, or correct inbox.url in params.yaml.")
    return store


def obstacle(project: Project, *, push: bool) -> str | None:
    """Why no delivery may be taken in now, if so. Each is taken only once, so it must reach the release branch."""
    workspace, branch = project.workspace, project.params.registry.branch
    if not git.git(workspace.root, "remote"):
        return None
    state = git.state(workspace.root)
    edits = tuple(path for path in state.uncommitted if not path.endswith(versioning.CONFIG))  # a push commits that
    if reason := git.experiment_reason((), state.model_copy(update={"uncommitted": edits}), branch):
        return f"A delivery is taken in only on a clean {branch}, but {reason}. Commit, or switch branches."
    return None if push else "A delivery is taken in only once, so it must reach the team. Add --push."


def waiting(project: Project) -> list[str]:
    quiet = project.params.inbox.quiet_minutes
    return [
        f"{printable(delivery.path)}: {counted(len(delivery.sizes), 'file')} for {delivery.kind}"
        + (f", not complete: {why}" if (why := delivery.why_incomplete(quiet)) else "")
        for delivery, _ in _new(project, store_of(project))
    ]


def take_in(project: Project, announce: Callable[[str], None], *, push: bool) -> bool:
    """Says whether any was added. The receipt comes last, so a delivery is not lost if this is killed."""
    if reason := obstacle(project, push=push):
        raise UserError(reason)
    store, workspace, added = store_of(project), project.workspace, False
    with workspace.locked():
        for delivery, record in list(_new(project, store)):
            if why := delivery.why_incomplete(project.params.inbox.quiet_minutes):
                lines = [f"Waiting: {why}. A later run will take it in."]
            else:
                if push:
                    versioning.require_remotes(workspace)
                    sharing.pull(workspace)  # a colleague may have taken it in, and not written the receipt yet
                try:
                    if (lines := _add(project, store, delivery)) == []:
                        continue
                except collections.BadCollection as error:
                    if is_shortage(error):
                        raise
                    record.refused = delivery.stamp
                    lines = [f"Refused: {error}", "Correct the delivery, and the next run will try it again."]
                else:
                    if push:
                        sharing.push(workspace)
                    record.taken, added = record.taken | delivery.sizes, True
            when = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
            store.write(delivery.path + RECEIPT, "\n".join([*lines, when, ""]).encode(errors="replace"))
            store.write(_record_name(delivery), record.model_dump_json().encode())
            announce(f"Inbox, {printable(delivery.path)}. " + "\n  ".join(lines))
    return added


def stored_as(store: Store, md5: str) -> str:
    """The MD5 that a delivered file has in data/. It differs for a zip that was written again as it was added."""
    return (store.read(f"{RECORDS}/{md5}.md5") or md5.encode()).decode()


def note_erasure(project: Project, files: list[StoredFile]) -> None:
    """Tells the curators, on their receipts, why files are gone."""
    store, today = store_of(project), datetime.now(UTC).date()
    for delivery in _deliveries(project, files):
        erased = counted(len(delivery.files), "file")
        note = f"{erased} of it had to be erased on {today}. The rest was taken in before.\n"
        store.write(delivery.path + RECEIPT, (store.read(delivery.path + RECEIPT) or b"") + note.encode())


def _add(project: Project, store: Store, delivery: Delivery) -> list[str]:
    """The lines of its receipt, or none if it changed while it was copied."""
    known, key = collections.check_out_indexes(project)[delivery.kind].collections, digest(delivery.sizes)
    if earlier := next((entry for entry in known if entry.delivery == key), None):
        return _receipt(project, delivery.kind, earlier)
    taken = {entry.name.casefold() for entry in known}
    names = (delivery.name + (f" ({number})" if number > 1 else "") for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    with tempfile.TemporaryDirectory(dir=project.workspace.scratch) as folder:
        _download(store, delivery, Path(folder))
        if not any(now.stamp == delivery.stamp for now in _deliveries(project, store.files(delivery.path))):
            return []
        source = str(Path(folder) / delivery.path)
        style = None if delivery.is_a_plain_file else delivery.name  # a stray picture is no artist
        request = ImportRequest(delivery.kind, source, fallback_style=style, delivery=key)
        try:
            entry, remarks = collections.add(project, request, name)
        except collections.BadCollection as error:
            raise collections.BadCollection(str(error).replace(f"{folder}/", "")) from error
        _note_rewritten_zips(store, delivery, Path(folder), project.workspace.data / delivery.kind / name)
    return [*_receipt(project, delivery.kind, entry), *remarks]


def _note_rewritten_zips(store: Store, delivery: Delivery, downloaded: Path, collection: Path) -> None:
    for file in (file for file in delivery.files if file.name.lower().endswith(".zip")):
        stored = collection / printable(file.name.removeprefix(delivery.path).lstrip("/") or Path(file.name).name)
        if stored.is_file() and (ours := md5_of(stored)) != (theirs := md5_of(downloaded / file.name)):
            store.write(f"{RECORDS}/{theirs}.md5", ours.encode())


def _download(store: Store, delivery: Delivery, folder: Path) -> None:
    for file in delivery.files:
        if {"", ".", ".."} & set(file.name.split("/")):  # a bucket allows any key
            raise collections.BadCollection(f"{file.name} is no plain path. Remove or rename it.")
        (folder / file.name).parent.mkdir(parents=True, exist_ok=True)

    def download(file: StoredFile) -> None:
        with store.fs.open(store.path(file.name), "rb") as original, (folder / file.name).open("wb") as copy:
            shutil.copyfileobj(original, copy)

    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        list(pool.map(lambda file: with_retries(lambda: download(file), f"read {file.name}", 0), delivery.files))


def _receipt(project: Project, kind: str, entry: IndexEntry) -> list[str]:
    classes = [f"{name} ({files})" for name, files in entry.classes.items()]
    total = counted(entry.files, project.product.data.file_noun)
    taken = f"Taken in as {kind}/{entry.name}: {total}. Layout: {entry.layout}."
    return [taken, *([f"It holds {some(classes, 100)}."] if classes else [])]


def _new(project: Project, store: Store) -> Iterator[tuple[Delivery, Record]]:
    """The deliveries to take in. One that has only lost files since it was taken does not count."""
    for delivery in _deliveries(project, store.files()):
        record = Record()
        with suppress(ValueError):  # there is none, or it is damaged; the index still knows the delivery
            record = Record.model_validate_json(store.read(_record_name(delivery)) or b"")
        if not delivery.sizes.items() <= record.taken.items() and record.refused != delivery.stamp:
            yield delivery, record


def _deliveries(project: Project, files: list[StoredFile]) -> Iterator[Delivery]:
    """Each is KIND/NAME, or NAME for the product's first kind."""
    groups = defaultdict(list)
    for file in files:
        top, *rest = file.name.split("/")
        named = rest and top.lower() in project.product.data.kinds
        path = f"{top}/{rest[0]}" if named else top
        if not (is_clutter(path) or RECEIPT in path):
            groups[path, top.lower() if named else project.product.data.required_kinds[0]].append(file)
    for (path, kind), members in groups.items():
        content = tuple(file for file in members if not READY.fullmatch(file.name.removeprefix(f"{path}/")))
        if content:
            yield Delivery(path, kind, content, len(content) < len(members))


def _record_name(delivery: Delivery) -> str:
    return f"{RECORDS}/{digest(delivery.path)}.json"
