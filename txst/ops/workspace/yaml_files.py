"""Reading and writing YAML files, and checking them against a schema."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from txst.errors import UserError

Share = Annotated[float, Field(ge=0, le=1)]
Checked = TypeVar("Checked", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = YAML(typ="safe").load(path.read_bytes())
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return content


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    YAML().dump(content, path)


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def assign(tree: dict[str, Any], key: str, value: Any) -> None:
    """Replace the setting at a dotted key, which must exist."""
    known = flatten(tree)
    if key not in known:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(key, known, n=1))
        raise UserError(f'There is no setting "{key}".{hint} See params.yaml for all of them.')
    *sections, name = key.split(".")
    for section in sections:
        tree = tree[section]
    tree[name] = value


def check(schema: type[Checked], content: dict[str, Any], origin: str) -> Checked:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        faults = [
            f"  {'.'.join(map(str, fault['loc'])) or 'settings'}: "
            + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
            for fault in error.errors()
        ]
        if any(fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1 for fault in error.errors()):
            faults += ["A section of your own must be named by a stage of dvc.yaml."] * origin.startswith("params.yaml")
        raise UserError("\n".join([f"Correct these in {origin}:", *faults])) from error


def load(schema: type[Checked], path: Path, overrides: Sequence[str] = ()) -> Checked:
    return check(schema, read_overridden(path, overrides), f"{path.name} or --set" if overrides else path.name)


def read_overridden(path: Path, overrides: Sequence[str]) -> dict[str, Any]:
    """Read `path`, with each KEY=VALUE of `overrides` applied in memory only."""
    content = read_yaml(path)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f'--set takes KEY=VALUE, such as seed=1, not "{override}".')
        try:
            assign(content, key.strip(), YAML(typ="safe").load(text))
        except YAMLError as error:
            raise UserError(f'The value in --set "{override}" is not valid YAML; put it in quotes.') from error
    return content
