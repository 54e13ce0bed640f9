"""`txst data`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from txst.console import JsonFlag, console, counted, print_json, print_table, some
from txst.products import PRODUCTS, product_of

app = typer.Typer(help="Add, list and remove collections.", no_args_is_help=True)

PushFlag = Annotated[bool, typer.Option("--push", help="Then push: first the data to DVC's remote, then the commit.")]


@app.command()
def add(
    kind: Annotated[
        str, typer.Argument(help="; ".join(f"{', '.join(p.kinds)} for {p.name}" for p in PRODUCTS.values()) + ".")
    ],
    path: Annotated[str, typer.Argument(help="A folder, a zip or a tar; here, or at an s3:// or https:// address.")],
    name: Annotated[str | None, typer.Option(help="The collection's name. By default, PATH's.")] = None,
    style: Annotated[str | None, typer.Option(help="All of PATH is this one style.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A CSV or Excel table of each file's artist.")] = None,
    license: Annotated[str | None, typer.Option(help="The licence of files that have none of their own.")] = None,
    push: PushFlag = False,
) -> None:
    """Copy a collection into the workspace. It is versioned with DVC, and committed."""
    from txst.ingest.transfer import ImportRequest
    from txst.ops.dvc import versioning
    from txst.pipeline import collections, sharing

    product, kind = product_of(), kind.lower()
    workspace = product.workspace
    with workspace.locked():
        if push:
            versioning.require_remotes(workspace)
        with console.status("Copying and versioning"):
            entry, remarks = collections.add(product, ImportRequest(kind, path, style, labels, license), name)
        files = counted(entry.files, product.file_noun)
        console.print(f"Added {kind}/{entry.name}: {files}. Layout: {entry.layout}.")
        if entry.classes:
            styles = [f"{style} ({count})" for style, count in entry.classes.items()]
            console.print(f"{counted(len(styles), 'style')}: {some(styles, 25)}")
        for remark in remarks:
            console.print(remark)
        if push:
            sharing.push(workspace)
            console.print("Pushed.")


@app.command("list")
def list_collections(as_json: JsonFlag = False) -> None:
    """The collections, oldest first, and the removed styles."""
    from txst.pipeline import collections

    indexes = collections.indexes(product_of())
    rows = [
        {
            "kind": kind,
            **entry.model_dump(),
            "removed": [s.name for s in index.excluded if s.name in entry.classes],
        }
        for kind, index in indexes.items()
        for entry in index.collections
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            ("kind", "name", "files", "holds"),
            ((r["kind"], r["name"], r["files"], some(list(r["styles"])) or r["layout"]) for r in rows),
        )
    else:
        console.print("No collections yet. Add one with: txst data add KIND PATH")
    if not as_json and (removed := sorted({style.name for index in indexes.values() for style in index.excluded})):
        console.print(f"Removed styles: {', '.join(removed)}")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="A collection, as NAME or KIND/NAME, or a style.")], push: PushFlag = False
) -> None:
    """Take a collection away, or exclude a style for good. Versions that saw the style are withdrawn."""
    from txst.ops.dvc import versioning
    from txst.pipeline import collections, sharing

    product = product_of()
    workspace = product.workspace
    with workspace.locked():
        if push:
            versioning.require_remotes(workspace)
        removal = collections.remove(product, name)
        if removal.excluded is None:
            console.print(f"Removed the collection {removal.collection}. Versions trained on it stay as they are.")
            if removal.held:
                console.print(
                    "To exclude a style and withdraw those versions, give its full name: "
                    f"txst data remove {shlex.quote(removal.held[0])}"
                )
        else:
            console.print(f"Removed the style {removal.excluded.name}, also from later deliveries.")
        if removal.withdrawn:
            console.print(f"Withdrawn versions: {some([str(version.number) for version in removal.withdrawn])}")
        if any("champion" in version.aliases for version in removal.withdrawn):
            console.print("The champion is one of them, and stays in service until a run or a rollback replaces it.")
        if push:
            sharing.push(workspace)
            console.print("Pushed.")
