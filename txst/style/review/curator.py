"""A kind's pictures as curation sees them now, and a curator's corrections to them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

from txst.data import collections
from txst.data.corrections import CORRECTIONS_FILE, Correction, Corrections
from txst.data.names import display, fold
from txst.errors import UserError
from txst.ops.dvc import transaction, versioning
from txst.ops.workspace import git
from txst.project import Project
from txst.style.config import KINDS, Params
from txst.style.curation.curating import Curated, examine
from txst.style.curation.duplicate_groups import Group
from txst.style.curation.manifest import Row
from txst.style.images import allow_large_images
from txst.support.console import counted, some
from txst.support.progress import Progress, no_progress


def examined(project: Project[Params], kind: str, progress: Progress = no_progress) -> Curated:
    """Fetches the kind's files if need be. It shares the cache of the stage `curate`, so hold the workspace's lock."""
    workspace, params = project.workspace, project.params
    collections.check_out_indexes(project)
    if any(path.startswith(f"data/{kind}/") for path in versioning.data_changes(workspace).get("deleted", ())):
        versioning.pull(workspace, workspace.data / kind)
    allow_large_images()
    return examine(workspace.data / kind, workspace.scratch / "cache" / kind, params.curate, (), progress)


def correct(project: Project[Params], files: Sequence[str], style: str | None, reason: str) -> Iterator[str]:
    """Relabels the files, or with no `style` excludes them. Yields what to tell the user."""
    kinds = [kind for kind, index in collections.check_out_indexes(project).items() if index.collections]
    # If every path starts with its kind, the other kinds need not be decoded.
    named = {_under_data(project, file).partition("/")[0] for file in files}
    curated = {kind: examined(project, kind) for kind in kinds if kind in named or not named <= set(KINDS)}
    groups = {row.source: group for result in curated.values() for group in result.groups for row in group}
    finder = _RowFinder(project, [row for result in curated.values() for row in result.rows])
    selected = {row.source: row for row in map(finder.find, files)}
    who, when = git.user(project.workspace.root), datetime.now(UTC).isoformat(timespec="seconds")
    changes: dict[str, dict[str, Correction | None]] = defaultdict(dict)
    remarks: dict[str, None] = {}
    for source, row in selected.items():
        if source not in groups:
            raise UserError(f"{source} is not used as it is ({row.reason}), so there is nothing to correct.")
        kind, label = source.partition("/")[0], None
        if style is not None:
            label, remark = _label(curated[kind], style)
            remarks |= {remark: None} if remark else {}
        spared = tuple(other for other in _spared(row, groups[source], is_exclusion=not label) if other not in selected)
        remarks |= {f"Its copy stays as it is: {other}": None for other in spared}
        changes[kind][source] = Correction(
            key=row.key or "", label=label, reason=reason, who=who, when=when, spared=spared
        )
    count = counted(len(selected), "file")
    _commit(project, changes, f"Relabel {count} as {label}" if label else f"Exclude {count}")
    yield f"Relabelled {count} as {label}." if label else f"Excluded {count}."
    yield from remarks
    yield "It holds for later deliveries too. To undo it: txst data restore FILE"


def restore(project: Project[Params], files: Sequence[str]) -> str:
    collections.check_out_indexes(project)
    recorded = [source for kind in KINDS for source in _corrections(project, kind).files]
    changes: dict[str, dict[str, Correction | None]] = defaultdict(dict)
    for file in files:
        ending = "/" + _under_data(project, file)
        if len(matches := [source for source in recorded if f"/{source}".endswith(ending)]) != 1:
            known = f"These are: {some(matches or recorded)}." if recorded else "None is."
            raise UserError(f'"{file}" is not the name of one excluded or relabelled file. {known}')
        changes[matches[0].partition("/")[0]][matches[0]] = None
    count = counted(sum(map(len, changes.values())), "file")
    _commit(project, changes, f"Restore {count}")
    return f"Restored {count}."


class _RowFinder:
    """Finds a file's row by its path under data/, by the end of that path, or by the content of a local copy."""

    def __init__(self, project: Project[Params], rows: Sequence[Row]) -> None:
        self.project, self.rows, self.by_name = project, rows, defaultdict(list)
        for row in rows:
            self.by_name[row.source.rpartition("/")[2]].append(row)

    def find(self, file: str) -> Row:
        path = _under_data(self.project, file)
        matches = [row for row in self.by_name[path.rpartition("/")[2]] if f"/{row.source}".endswith(f"/{path}")]
        matches = [row for row in matches if row.source == path] or matches
        if not matches and Path(file).is_file():
            with open(file, "rb") as content:
                key = hashlib.file_digest(content, "sha256").hexdigest()[:32]
            matches = [row for row in self.rows if row.key == key]
        if not matches:
            raise UserError(f'No collection has "{file}". Give its path as `txst data review` shows it.')
        if len(matches) > 1:
            raise UserError(f'"{file}" could be {some([row.source for row in matches], 5)}. Give the whole path.')
        return matches[0]


def _under_data(project: Project[Params], file: str) -> str:
    if (path := Path(file).absolute()).is_relative_to(project.workspace.data) and ".." not in path.parts:
        return path.relative_to(project.workspace.data).as_posix()
    return Path(file).as_posix().removeprefix("data/")


def _spared(row: Row, group: Group, *, is_exclusion: bool) -> list[str]:
    """The copies that a correction skips: those under another style, or all if a duplicate is being excluded."""
    only_this = is_exclusion and row is not group[0]
    return [other.source for other in group if other is not row and (only_this or other.style != row.style)]


def _label(curated: Curated, typed: str) -> tuple[str, str]:
    """The style's name, and a remark if it is a new one."""
    if curated.summary.kind == "photos" or not typed.strip():
        raise UserError("Only a painting or a texture can be relabelled, and --style needs a name.")
    names = {fold(alias): style.name for style in curated.summary.styles for alias in style.aliases}
    names |= {fold(row.style): row.style for row in curated.rows if row.style}
    key = fold(typed)
    matches = {names[key]} if key in names else {name for other, name in names.items() if f" {key} " in f" {other} "}
    if len(matches) > 1:
        raise UserError(f'"{typed}" could be {some(sorted(matches))}. Give the full name.')
    if matches:
        return matches.pop(), ""
    hint = "".join(f" Did you mean {names[near]}?" for near in get_close_matches(key, names, n=1))
    return display(typed), f"That is a new style, and is left out until it has curate.min_per_style files.{hint}"


def _corrections(project: Project[Params], kind: str) -> Corrections:
    folder = project.workspace.data / kind
    if f"data/{kind}/{CORRECTIONS_FILE}" in versioning.data_changes(project.workspace).get("deleted", ()):
        versioning.pull(project.workspace, folder / CORRECTIONS_FILE)
    return Corrections.read(folder)


def _commit(project: Project[Params], changes: dict[str, dict[str, Correction | None]], message: str) -> None:
    contents = {}
    for kind, changed in changes.items():
        earlier = {source: old for source, old in _corrections(project, kind).files.items() if source not in changed}
        files = earlier | {source: new for source, new in changed.items() if new}
        contents[project.workspace.data / kind / CORRECTIONS_FILE] = Corrections(files=files).as_bytes()
    with transaction.changing_data(project.workspace, message, list(contents)):
        for path, content in contents.items():
            path.write_bytes(content)
