"""`txst data`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from txst.data import collections, sharing
from txst.data import inbox as deliveries
from txst.data.readers.transfer import ImportRequest
from txst.errors import UserError
from txst.products import PRODUCTS, open_project
from txst.support.console import (
    ColumnOption,
    EncodingOption,
    JsonFlag,
    PushFlag,
    console,
    counted,
    print_json,
    print_table,
    some,
)

app = typer.Typer(help="Add, review and remove collections.", no_args_is_help=True)


@app.command()
def add(
    kind: Annotated[
        str, typer.Argument(help="; ".join(f"{', '.join(p.data.kinds)} for {p.name}" for p in PRODUCTS.values()) + ".")
    ],
    path: Annotated[str, typer.Argument(help="A folder, a zip or a tar; here, or at an s3:// or https:// address.")],
    name: Annotated[str | None, typer.Option(help="The collection's name. By default, PATH's.")] = None,
    style: Annotated[str | None, typer.Option(help="All of PATH is this one style.")] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A table of each file's artist: CSV, Excel, JSON Lines or Parquet.")
    ] = None,
    license: Annotated[str | None, typer.Option(help="The licence of files that have none of their own.")] = None,
    push: PushFlag = False,
    file_column: Annotated[str | None, typer.Option(help="The table's column of files, by header or number.")] = None,
    style_column: Annotated[str | None, typer.Option(help="Its column of artists, or a field of each record.")] = None,
    style_level: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The artist is the Nth folder of each file's path in PATH.")
    ] = None,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
) -> None:
    """Copy a collection into the workspace. It is versioned with DVC, and committed."""
    project, kind = open_project(), kind.lower()
    with sharing.changing(project.workspace, then_push=push):
        with console.status("Copying and versioning"):
            columns = file_column, style_column, style_level, encoding, tuple(column or ())
            entry, remarks = collections.add(project, ImportRequest(kind, path, style, labels, license, *columns), name)
        files = counted(entry.files, project.product.data.file_noun)
        console.print(f"Added {kind}/{entry.name}: {files}. Layout: {entry.layout}.")
        if entry.classes:
            styles = [f"{style} ({count})" for style, count in entry.classes.items()]
            console.print(f"{counted(len(styles), 'style')}: {some(styles, 25)}")
        for remark in remarks:
            console.print(remark)


@app.command()
def inbox(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what is waiting.")] = False,
    push: PushFlag = False,
) -> None:
    """Take in the complete deliveries at inbox.url now, as a scheduled run does."""
    project = open_project()
    if not project.params.inbox.url:
        raise UserError("There is no inbox. Set inbox.url in params.yaml to a folder or a bucket.")
    if not (lines := deliveries.waiting(project)):
        console.print("Nothing is waiting in the inbox.")
    elif dry_run:
        console.print("\n".join(lines))
    else:
        deliveries.take_in(project, console.print, push=push)


@app.command("list")
def list_collections(as_json: JsonFlag = False) -> None:
    """The collections, oldest first, the removed styles, and how many files curators have corrected."""
    indexes = collections.indexes(project := open_project())
    rows = []
    for kind, index in indexes.items():
        for entry in index.collections:
            removed = [exclusion.name for exclusion in index.excluded if exclusion.name in entry.classes]
            rows.append({"kind": kind, **entry.model_dump(), "removed": removed})
    if as_json:
        print_json(rows)
        return
    if rows:
        lines = ((row["kind"], row["name"], row["files"], some(list(row["styles"])) or row["layout"]) for row in rows)
        print_table(("kind", "name", "files", "holds"), lines)
    else:
        console.print("No collections yet. Add one with: txst data add KIND PATH")
    if removed := sorted({style.name for index in indexes.values() for style in index.excluded}):
        console.print(f"Removed styles: {', '.join(removed)}")
    with suppress(UserError):  # the indexes may be at hand while DVC's cache and remote are not
        for kind, corrections in collections.corrections(project).items():
            if labels := [correction.label for correction in corrections.files.values()]:
                excluded = labels.count(None)
                console.print(
                    f"Of the {kind}' files, {excluded:,} excluded and {len(labels) - excluded:,} relabelled. "
                    f"See: txst data review {kind}"
                )


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="A collection, as NAME or KIND/NAME, or a style.")], push: PushFlag = False
) -> None:
    """Take a collection away, or exclude a style for good. Versions that saw the style are withdrawn."""
    from txst.cleanup import removal as removing

    project = open_project()
    with sharing.changing(project.workspace, then_push=push):
        removal = removing.remove(project, name)
        if removal.excluded is None:
            console.print(f"Removed the collection {removal.collection}. The next run trains from scratch without it.")
            if removal.held:
                console.print(
                    "To exclude a style and withdraw those versions, give its full name: "
                    f"txst data remove {shlex.quote(removal.held[0])}"
                )
        else:
            console.print(f"Removed the style {removal.excluded.name}, also from later deliveries.")
        if removal.withdrawn:
            console.print(f"Withdrawn versions: {some([version.title for version in removal.withdrawn])}")
        for champion in (version for version in removal.withdrawn if "champion" in version.aliases):
            where, way = (f" in {champion.registry}", "a promotion") if champion.registry else ("", "a run")
            console.print(
                f"The champion{where} is one of them, so nothing is served until {way} or a rollback replaces it."
            )
    if removal.excluded:
        removing.require_registry_reached(project, removal.excluded.name)
