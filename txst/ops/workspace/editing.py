"""Editing params.yaml without losing its comments."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from txst.ops.workspace.yaml_files import assign


def parse_yaml(text: str) -> dict[str, Any]:
    return YAML(typ="safe").load(text)


def edit_settings(params: Path, settings: Mapping[str, object]) -> None:
    params.write_text(with_values(params.read_text(encoding="utf-8"), settings), encoding="utf-8")


def with_values(text: str, settings: Mapping[str, object]) -> str:
    """`settings` replaces values, by dotted key."""
    yaml = YAML()
    yaml.width, yaml.default_flow_style = 200, None
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null"))
    content = yaml.load(text)
    for key, value in settings.items():
        assign(content, key, value)
    yaml.dump(content, output := io.StringIO())
    # ruamel keeps each comment in its column, which leaves a gap after a shorter value.
    return re.sub(r"(?m)^([^#\n]*\S) {2,}#", r"\1 #", output.getvalue())


def with_missing_settings(text: str, template: str) -> tuple[str, list[str]]:
    """Copies in each key that only `template` has, with its comments. Returns the new text and those keys.

    No existing line changes. So a section that is written on one line, in braces, gets no new keys.
    """
    lines, source, added = text.splitlines(), template.splitlines(), []
    insertions: dict[int, list[str]] = {}
    for key, at, indent, (line, column) in _missing(YAML().load(text), YAML().load(template), lines):
        start = line
        while start and source[start - 1].lstrip().startswith("#"):
            start -= 1
        block = [" " * indent + copied[column:] for copied in source[start : _end_of_block(source, line, column)]]
        is_section = not column and len(block) > 1
        insertions.setdefault(at, []).extend([""] * is_section + block)
        added.append(key)
    for at in sorted(insertions, reverse=True):
        lines[at:at] = insertions[at]
    return "\n".join(lines) + "\n", added


def _missing(
    ours: CommentedMap, theirs: CommentedMap, lines: list[str], prefix: str = ""
) -> Iterator[tuple[str, int, int, tuple[int, int]]]:
    """Each missing key, the line and the indent at which to insert it, and its line and column in the template."""
    if ours.fa.flow_style():
        return
    at, indent = ours.lc.key(next(iter(ours)))
    if not prefix and next(iter(theirs)) not in ours:
        at = len(lines)
    for key, value in theirs.items():
        if key not in ours:
            yield prefix + key, at, indent, theirs.lc.key(key)
            continue
        at = _end_of_block(lines, *ours.lc.key(key))
        if isinstance(value, CommentedMap) and value and isinstance(ours[key], CommentedMap):
            yield from _missing(ours[key], value, lines, f"{prefix}{key}.")


def _end_of_block(lines: list[str], line: int, column: int) -> int:
    """The line after the last one of the value whose key is at `line` and `column`."""
    end = line + 1
    for number in range(line + 1, len(lines)):
        content = lines[number].lstrip()
        if content and not content.startswith("#"):
            if len(lines[number]) - len(content) <= column and not content.startswith(("- ", "]", "}")):
                break
            end = number + 1
    return end
