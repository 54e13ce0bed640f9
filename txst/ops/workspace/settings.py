"""Declaring a setting once, in a schema, and listing the settings for `txst params` and a new params.yaml."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML, CommentedSeq, RoundTripRepresenter, SafeRepresenter

from txst.ops.workspace.yaml_files import assign, check, flatten, with_defaults
from txst.support.files import replacing

_LAST = ("gate", "registry", "record", "canary", "inbox", "checkpoints", "cluster")
HEADER = """\
# The settings that teams change most. `txst params` lists them all, and any of them can be added here.
# `txst run --set KEY=VALUE` changes one for a single run.
"""


def setting(default: Any, description: str, *, common: bool = False, **limits: Any) -> Any:
    """A schema's field. A `common` one is written into a new workspace's params.yaml."""
    return Field(default, description=description, json_schema_extra={"common": common}, **limits)


@dataclass(frozen=True)
class Setting:
    key: str  # dotted
    value: Any
    default: Any  # the schema's, whatever the profile
    description: str
    is_common: bool

    @property
    def as_yaml(self) -> str:
        is_plain_word = isinstance(self.value, str) and re.fullmatch(r"(?!null$|true$|false$)[a-z][\w./-]*", self.value)
        return self.value if is_plain_word else json.dumps(self.value, ensure_ascii=False)


def settings_of(section: BaseModel, prefix: str = "") -> Iterator[Setting]:
    """In the schema's order, except that single values come first and the platform's sections last."""
    fields = type(section).model_fields
    for name in sorted(fields, key=lambda name: (isinstance(fields[name].default, BaseModel), name in _LAST)):
        field = fields[name]
        key, value = prefix + (field.alias or name), getattr(section, name)
        if isinstance(value, BaseModel):
            yield from settings_of(value, f"{key}.")
        else:
            value, default = to_jsonable_python([value, None if field.is_required() else field.default])
            is_common = field.json_schema_extra == {"common": True}
            yield Setting(key, value, default, field.description or "", is_common)


def params_file(schema: type[BaseModel], values: Mapping[str, object]) -> str:
    """The text of a params.yaml with the common settings and those in `values`, which is by dotted key."""
    lines, opened = [], list[str]()
    for entry in settings_of(check(schema, with_defaults({}, values), "the new workspace's settings")):
        if entry.is_common or entry.key in values:
            *sections, name = entry.key.split(".")
            lines += [""] if sections[:1] != opened[:1] else []
            for depth, section in enumerate(sections):
                lines += [f"{'  ' * depth}{section}:"] if sections[: depth + 1] != opened[: depth + 1] else []
            lines.append(f"{'  ' * len(sections)}{name}: {entry.as_yaml} # {entry.description}")
            opened = sections
    return HEADER + "\n".join(lines) + "\n"


def edit_settings(path: Path, settings: Mapping[str, object]) -> None:
    """Set values in a params.yaml, by dotted key, and keep its comments, order and quotes."""
    yaml = YAML()
    yaml.Representer, yaml.preserve_quotes, yaml.width = _NullWritingRepresenter, True, 4096
    content = yaml.load(path)
    present = flatten(content)
    for key, value in settings.items():
        if isinstance(value, list | tuple) and isinstance(old := present.get(key), list) and old:
            kept = len(old) if old == list(value[: len(old)]) else 0  # items that stay keep their comments
            del old[kept:]
            old.extend(value[kept:])
        elif isinstance(value, list | tuple):  # on one line, so that the line's comment stays beside it
            assign(content, key, inline := CommentedSeq(value))
            inline.fa.set_flow_style()
        else:
            assign(content, key, value)
    with replacing(path) as partial:
        yaml.dump(content, partial)


class _NullWritingRepresenter(RoundTripRepresenter):
    """By default, ruamel writes null as nothing."""


_NullWritingRepresenter.add_representer(type(None), SafeRepresenter.represent_none)
