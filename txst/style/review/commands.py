"""`txst data review`, `exclude`, `relabel` and `restore`."""

import pkgutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.project import Project
from txst.style.config import KINDS, Params
from txst.support.console import JsonFlag, PushFlag, console, counted, print_json, progress_bar

FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Paths as the review shows them, or enough of their ends.")
]


def review(
    kind: Annotated[str | None, typer.Argument(help="artists, textures or photos; by default the first two.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a page of every picture, with the suspects first and what is new marked."""
    from txst.data import collections
    from txst.style.review import curator, ranking

    if kind and kind.lower() not in KINDS:
        raise UserError(f'There is no kind "{kind}". It must be one of {", ".join(KINDS)}.')
    wanted, ranked = [kind.lower()] if kind else ["artists", "textures"], []
    with _curating() as project:
        kinds = [name for name, index in collections.indexes(project).items() if name in wanted and index.collections]
        if not kinds:
            raise UserError(f"There is nothing to review. Add a collection with: txst data add {wanted[0]} PATH")
        for name in kinds:
            with progress_bar(f"Reading the {name}") as progress:
                curated = curator.examined(project, name, progress)
            with progress_bar(f"Ranking the {name}") as progress:
                pictures = ranking.rank(project, curated, progress)
                ranking.write_page(curated, pictures, page := project.workspace.reports / "review" / f"{name}.html")
            ranked += pictures
            if not as_json:
                signs = Counter(picture.signs[0] for picture in pictures if picture.signs)
                by_sign = ", ".join(f"{sign} {count:,}" for sign, count in signs.most_common())
                suspects = counted(signs.total(), "suspect") + (f" ({by_sign})" if signs else "")
                total, new = counted(len(pictures), "picture"), sum(picture.is_new for picture in pictures)
                console.print(f"{name.capitalize()}: {total}, {new:,} new, {suspects}.\nOpen {page}")
    if as_json:
        print_json(list(map(vars, ranked)))


def exclude(
    files: FilesArgument, reason: Annotated[str, typer.Option(help="Why; it is recorded.")], push: PushFlag = False
) -> None:
    """Leave pictures out of training, also when they are delivered again."""
    from txst.style.review import curator

    if not reason.strip():
        raise UserError('--reason needs a text, such as "a photograph".')
    with _curating(push) as project:
        console.print("\n".join(curator.correct(project, files, None, reason)))


def relabel(
    files: FilesArgument,
    style: Annotated[str, typer.Option(help="The style that they really are.")],
    reason: Annotated[str, typer.Option(help="Why; it is recorded.")] = "",
    push: PushFlag = False,
) -> None:
    """Give pictures another style, also when they are delivered again."""
    from txst.style.review import curator

    with _curating(push) as project:
        console.print("\n".join(curator.correct(project, files, style, reason)))


def restore(files: FilesArgument, push: PushFlag = False) -> None:
    """Undo `exclude` or `relabel`."""
    from txst.style.review import curator

    with _curating(push) as project:
        console.print(curator.restore(project, files))


@contextmanager
def _curating(push: bool | None = None) -> Iterator[Project[Params]]:
    """`push` is None for a command that changes no data."""
    from txst.data import sharing

    if (workspace := Workspace.current()).pipeline != "retrain":
        raise UserError("This command is for pictures, and this workspace's pipeline has none.")
    # Imported by name to avoid a cycle: the product imports these commands.
    project = Project[Params](pkgutil.resolve_name("txst.style.product:STYLE"), workspace)
    with sharing.changing(workspace, then_push=bool(push)):
        yield project
        if push is False and sharing.is_shared(workspace):
            console.print("It is committed only here. To share it: dvc push data.dvc && git push")
