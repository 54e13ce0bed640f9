"""`txst gc` and `txst data erase`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from txst.cleanup.deletions import Deletion
from txst.cleanup.dvc_stores import DvcStores
from txst.data import sharing
from txst.data.readers.sources import ARCHIVE_SUFFIX
from txst.errors import UserError
from txst.ops.dvc.versioning import dvc
from txst.ops.dvc.working_copy import catch_up
from txst.products import open_project
from txst.support.console import JsonFlag, console, counted, print_json, print_table, size, some

DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")]
UnsharedFlag = Annotated[
    bool, typer.Option("--unshared", help="Take your word that no other registry or project uses DVC's stores.")
]


def gc(
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Keep the last N versions of each registry.")],
    dry_run: DryRunFlag = False,
    unshared: UnsharedFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Free old versions' files, and the data, results and checkpoints that nothing needs."""
    from txst.cleanup import garbage

    project = open_project()
    with project.workspace.locked(), dvc(project.workspace) as repo:
        if not dry_run:
            catch_up(project.workspace)  # which needs old objects to tell files that a `git pull` outdated from edits
        plan = garbage.plan(project, DvcStores(project.workspace, repo), keep, unshared=unshared)
        if not dry_run:
            garbage.collect(project, plan)
    total = sum(deletion.total for deletion in plan.deletions)
    if as_json:
        spared = {"kept": plan.kept, "running": plan.running, "left": plan.left}
        print_json(spared | {"bytes": total, "deletions": _listed(plan.deletions)})
        return
    for title, reasons in plan.kept.items():
        console.print(f"Keeping version {title}: {', '.join(dict.fromkeys(reasons))}")
    if plan.running:
        console.print(f"Keeping what the unfinished runs on Kubeflow use: {some(plan.running)}")
    for line in plan.left:
        console.print(f"Leaving: {line}")
    if plan.deletions:
        _print_deletions(plan.deletions)
    console.print(f"{'Would free' if dry_run else 'Freed'} {size(total)}." if plan.deletions else "Nothing to free.")


def erase(
    name: Annotated[str, typer.Argument(metavar="STYLE", help="A style, or a whole collection as KIND/NAME.")],
    dry_run: DryRunFlag = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    unshared: UnsharedFlag = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --dry-run, print every file's name as JSON.")] = False,
) -> None:
    """Delete every copy of a style's files, and the weights that saw them. It cannot be undone."""
    from txst.cleanup.erased_copies import INBOX
    from txst.cleanup.erasure import Erasure

    if as_json and not dry_run:
        raise UserError("--json is for --dry-run. The erasure itself writes its receipt as JSON.")
    project = open_project()
    workspace = project.workspace
    with workspace.locked(), dvc(workspace) as repo:
        erasure = Erasure(project, DvcStores(workspace, repo, all_remotes=True), name, unshared=unshared)
        deletions, name = erasure.deletions(), erasure.sought.name
        versions = [version.title for _, version in erasure.exposed]
        if as_json:
            erased = {"name": name, "files": erasure.data.files, "versions": versions}
            print_json(erased | {"deletions": _listed(deletions), "not_reached": erasure.not_reached()})
        else:
            for file in erasure.data.files:
                other = erasure.data.elsewhere.get(file)
                console.print(f"data/{file}" + (f"  (the same file, filed under {other})" if other else ""))
            for file in (file for step in deletions if step.place == INBOX for file in step.sizes):
                whole = "  (the whole archive; its other files stay in data/)" if ARCHIVE_SUFFIX.search(file) else ""
                console.print(f"inbox/{file}{whole}")
            _print_deletions(deletions) if deletions else console.print(f"No copy of {name} is left within reach.")
        erasure.require_out_of_service()
        if dry_run:
            if not as_json:
                console.print("\n  ".join(["Nothing was changed. It would not reach:", *erasure.not_reached()]))
            return
        if (deletions or erasure.is_new) and not yes:
            pushed = " The change is pushed to your team." if sharing.is_shared(workspace) else ""
            _confirm(f"This erases {name} for good, with {counted(len(versions), 'version')}.{pushed} Go on?")
        receipt, failures = erasure.run()
    outcome = f"Erased {name}." if receipt.finished else f"The erasure of {name} is not finished."
    console.print(f"{outcome} The receipt is {receipt.path(workspace, name)}. Not reached:")
    console.print("\n".join(f"  {line}" for line in receipt.not_reached))
    if failures:
        raise UserError(f"{counted(len(failures), 'deletion')} failed, as listed above. Fix the access, and retry.")
    if not receipt.finished:
        raise UserError("Copies remain, as listed above.")


def _confirm(question: str) -> None:
    try:
        answer = input(f"{question} [y/N] ")
    except EOFError:
        answer = ""
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise UserError("Nothing was erased. To go on without a question, add --yes.")


def _print_deletions(deletions: Sequence[Deletion]) -> None:
    rows = ((step.place, step.what, f"{len(step.sizes):,}", size(step.total)) for step in deletions)
    print_table(("where", "what", "files", "size"), rows)


def _listed(deletions: Sequence[Deletion]) -> list[dict[str, Any]]:
    return [{"where": d.place, "what": d.what, "bytes": d.total, "files": list(d.sizes)} for d in deletions]
