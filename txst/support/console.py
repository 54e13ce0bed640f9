"""Printing for commands. Names come from users, so nothing is read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from txst.support.progress import Progress

UNLIMITED_WIDTH = 100_000

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EncodingOption = Annotated[str | None, typer.Option(help="Of text or a zip's names, if not Unicode: cp1251, say.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=HEADING",
        help="A dialogue list's source, target, screen, start or end, by heading or number. Repeat it for each.",
    ),
]
PushFlag = Annotated[bool, typer.Option("--push", help="Then push: first the data to DVC's remote, then the commit.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace files that may not be txst's own.")]

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_remarks(remarks: Iterable[str]) -> None:
    for remark in remarks:
        print(f"Note: {remark}", file=sys.stderr)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def printable(text: str) -> str:
    """On one line, with no control character that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: " " if match[0].isspace() else repr(match[0])[1:-1], text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*("" if value is None else printable(str(value)) for value in row))
    if console.is_terminal:
        console.print(table, soft_wrap=False)
    else:  # one line for each row, so that grep finds it whole
        lines = console.render_lines(table, console.options.update_width(UNLIMITED_WIDTH), pad=False)
        console.print("\n".join("".join(part.text for part in line).rstrip() for line in lines))


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Draws on stderr, and only if that is a terminal."""
    from rich import progress

    errors = Console(stderr=True)
    with progress.Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    return decimal(int(count))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
