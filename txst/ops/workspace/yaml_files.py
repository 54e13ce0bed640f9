"""Reading and writing YAML files, and checking them against a schema."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from txst.errors import UserError

Share = Annotated[float, Field(ge=0, le=1)]
Checked = TypeVar("Checked", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, content: Any) -> Any:
        """YAML reads a heading whose keys were all deleted as null."""
        if not isinstance(content, dict) or None not in content.values():
            return content
        sections = {
            field.alias or name for name, field in cls.model_fields.items() if isinstance(field.default, Section)
        }
        return {key: value for key, value in content.items() if value is not None or key not in sections}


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
    """Set the setting at a dotted key. Whether there is such a setting is for the schema to say."""
    *sections, name = key.split(".")
    for section in sections:
        if tree.get(section) is None:  # YAML reads a heading whose keys were all deleted as null
            tree[section] = {}
        if not isinstance(tree := tree[section], dict):
            raise UserError(f'There is no setting "{key}": {section} is not a section.')
    tree[name] = value


def with_defaults(tree: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `tree` in which each dotted key of `defaults` that it lacks is filled in."""
    filled = dict(tree)
    for key, value in defaults.items():
        name, _, rest = key.partition(".")
        if not rest:
            filled.setdefault(name, value)
        elif isinstance(section := filled.get(name) or {}, dict):
            filled[name] = with_defaults(section, {rest: value})
    return filled


def check(schema: type[Checked], content: dict[str, Any], origin: str) -> Checked:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        lines, has_unknown_section = [f"Correct these in {origin}:"], False
        for fault in error.errors():
            place, is_unknown = fault["loc"], fault["type"] == "extra_forbidden"
            cause = _unknown(schema, place) if is_unknown else fault["msg"].removeprefix("Value error, ")
            lines.append(f"  {'.'.join(map(str, place)) or 'settings'}: {cause}")
            has_unknown_section |= is_unknown and len(place) == 1
        if has_unknown_section and origin.startswith("params.yaml"):
            lines.append("A section of your own must be named by a stage of dvc.yaml.")
        raise UserError("\n".join(lines)) from error


def _unknown(schema: Any, place: Sequence[str | int]) -> str:
    *sections, name = map(str, place)
    for section in sections:
        field = getattr(schema, "model_fields", {}).get(section)
        schema = field and field.annotation
    near = get_close_matches(name, getattr(schema, "model_fields", ()), n=1)
    return f"unknown key. Did you mean {'.'.join([*sections, near[0]])}?" if near else "unknown key"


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
