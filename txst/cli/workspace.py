"""`txst init` and `txst upgrade`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from txst.errors import UserError
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.settings import settings_of
from txst.products import DEFAULT, PRODUCTS, open_project, product_named
from txst.support.console import JsonFlag, console, print_json, print_table
from txst.version import VERSION
from txst.workspace import scaffold, workflow
from txst.workspace.upgrade import CONFLICT_SUFFIX, apply_upgrade, plan_upgrade

_CONFLICT = re.compile(r"(?:^.*\n){0,4}^<{7} (?s:.*?)^>{7} .*\n(?:.*\n){0,4}", re.MULTILINE)  # with 4 lines around it


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an empty clone.")],
    sample: Annotated[
        bool, typer.Option("--sample", help="Add generated data, and settings for a run of minutes.")
    ] = False,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="open|compact|paper",
            help="open (the default) takes any text; compact only its styles, and trains sooner; paper needs a GPU.",
        ),
    ] = None,
    pipeline: Annotated[
        str, typer.Option(metavar="|".join(PRODUCTS), help="The product; retrain is style transfer.")
    ] = DEFAULT,
    ci: Annotated[
        Literal["github"] | None,
        typer.Option(help="Add a workflow that reports on pull requests. DIR may then be a workspace already."),
    ] = None,
    own_repository: Annotated[
        bool, typer.Option("--own-repository", help="Inside another git repository, start a new one all the same.")
    ] = False,
) -> None:
    """Make a workspace, with git and DVC set up. Inside a git repository, it becomes a folder of that."""
    if ci and (existing := Workspace.around(folder.resolve())) == Workspace(folder.resolve()):
        console.print(workflow.ADDED.format(workflow.add(existing)))
        return
    product = product_named(pipeline)
    workspace = scaffold.init(folder, product, profile, sample=sample, own_repository=own_repository)
    if git.folder_in_repository(workspace.root):
        console.print(f"It is committed as a folder of the repository {git.enclosing_repository(folder)}.")
    if ci:
        console.print(workflow.ADDED.format(workflow.add(workspace)))
    steps = [] if sample else [f"txst data add {kind} PATH" for kind in product.data.required_kinds]
    commands = [f"cd {shlex.quote(str(folder))}", *steps, "txst run"]
    console.print("\n  ".join([f"Made the workspace {folder}. Next:", *commands]))


def params(
    prefix: Annotated[str, typer.Argument(help="Only the settings that start with this, such as gate.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Print every setting's effective value and description. Put a key into params.yaml to change it."""
    current = open_project().params
    if not (matching := [setting for setting in settings_of(current) if setting.key.startswith(prefix)]):
        raise UserError(f'No setting starts with "{prefix}". `txst params` lists them all.')
    rows = [(setting, current.is_unused(setting.key)) for setting in matching]
    if as_json:
        print_json({s.key: {"value": s.value, "description": s.description, "unused": unused} for s, unused in rows})
    else:
        for setting, unused in rows:
            note = f"(unused here) {setting.description}" if unused else setting.description
            console.print(f"{setting.key}: {setting.as_yaml}  # {note}")


def upgrade(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False) -> None:
    """Refresh the files that `txst init` copied into the workspace. Your edits and settings are kept."""
    project = open_project()
    with project.workspace.locked():
        plan = plan_upgrade(project)
        if not dry_run:
            apply_upgrade(project, plan)
    conflicts = [change for change in plan.changes if change.action == "conflict"]
    if plan.changes:
        print_table(("file", "action", ""), ((change.path, change.action, change.detail) for change in plan.changes))
    for change in conflicts:
        for conflict in _CONFLICT.finditer(change.text):
            line = change.text.count("\n", 0, conflict.start()) + 1
            console.print(f"\n{change.target}, from line {line}:\n{conflict[0]}")
    if unresolved := sorted({*plan.unresolved, *(() if dry_run else (change.path for change in conflicts))}):
        moves = [f"mv {shlex.quote(path + CONFLICT_SUFFIX)} {shlex.quote(path)}" for path in unresolved]
        raise UserError(
            f"Not upgraded yet: {', '.join(unresolved)}. The {CONFLICT_SUFFIX} file beside each has your edits and all "
            "the release's changes. Edit its marked lines, then run:\n  " + "\n  ".join(moves)
        )
    span = f"from {plan.previous_release} to {VERSION}"
    if not plan.changes and plan.previous_release == VERSION:
        console.print(f"The workspace is up to date with txst {VERSION}.")
    elif dry_run:
        console.print(f"Nothing was changed. `txst upgrade` takes the workspace {span}.")
    else:
        console.print(f"Upgraded {span}. Review with `git diff`, then add and commit.")
