"""`txst upgrade`: bringing a workspace's copied files up to this release, with the team's edits kept."""

from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from txst.errors import UserError
from txst.ops.workspace import git
from txst.project import Project
from txst.support.files import write_atomically
from txst.version import VERSION
from txst.workspace.template import TOP_LEVEL, Origin, template_of

CONFLICT_SUFFIX = ".conflict"


@dataclass(frozen=True)
class Change:
    path: str
    action: Literal["add", "replace", "merge", "conflict"]
    text: str  # the file's new content; for a conflict, with git's markers around the lines at issue
    detail: str = ""

    @property
    def target(self) -> str:
        """A conflict goes into a file of its own, so that the workspace keeps running meanwhile."""
        return self.path + (CONFLICT_SUFFIX if self.action == "conflict" else "")


@dataclass(frozen=True)
class Upgrade:
    previous_release: str
    changes: list[Change]
    unresolved: list[str]  # the files whose conflicts an earlier upgrade left
    origin: Origin


def plan_upgrade(project: Project) -> Upgrade:
    root, template = project.workspace.root, template_of(project.product)
    if root == TOP_LEVEL:
        raise UserError("This is txst's own checkout, whose files are the release's. Update it with git.")
    before = Origin.read(project.workspace, template)
    after = Origin.of(template, before.id)
    if Version(before.release) > Version(VERSION):
        raise UserError(f"This workspace is from txst {before.release}, and {VERSION} is installed. Install the newer.")
    changes = []
    for name, new in after.files.items():
        current = (root / name).read_text(encoding="utf-8") if (root / name).exists() else None
        changes.append(_file_change(name, before.files.get(name), current, new))
    unresolved = [name for name in template if (root / (name + CONFLICT_SUFFIX)).exists()]
    return Upgrade(before.release, [change for change in changes if change], unresolved, after)


def apply_upgrade(project: Project, upgrade: Upgrade) -> None:
    """The record is written last, so an interrupted upgrade can simply be run again."""
    for change in upgrade.changes:
        original = project.workspace.root / change.path
        line_end = "\r\n" if original.exists() and b"\r\n" in original.read_bytes() else "\n"
        write_atomically(project.workspace.root / change.target, change.text, line_end)
    upgrade.origin.write(project.workspace)


def _file_change(name: str, base: str | None, current: str | None, new: str) -> Change | None:
    if new in (base, current):
        return None
    if current is None:
        return Change(name, "add", new) if base is None else None  # a file that the team deleted stays deleted
    if current == base:
        return Change(name, "replace", new)
    merged, is_clean = git.merge_texts(base or "", {"yours": current, f"txst {VERSION}": new})
    if not is_clean:
        return Change(name, "conflict", merged, "you and the release changed the same lines")
    return Change(name, "merge", merged, "your edits are kept") if merged != current else None
