"""What `txst sweep --set` takes: one value, a list of them, or a range."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, YAMLError

from txst.errors import UserError

_NUMBER = r"\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(:log)?\s*")


class Axis(BaseModel):
    key: str
    values: list[Any]  # the choices, or a range's two ends
    is_range: bool = False
    is_log: bool = False

    def holds(self, value: Any) -> bool:
        if self.is_range:
            return isinstance(value, int | float) and self.values[0] <= value <= self.values[1]
        return value in self.values


def parse_axis(option: str) -> Axis:
    """KEY=A,B,C or KEY=LOW..HIGH or KEY=LOW..HIGH:log. Each value is YAML, so `[1,2],[3,4]` is two lists."""
    key, equals, text = (part.strip() for part in option.partition("="))
    if not (key and equals and text):
        raise UserError(f'--set takes KEY=A,B,C or KEY=LOW..HIGH, such as seed=0,1,2, not "{option}".')
    if ends := _RANGE.fullmatch(text):
        low, high = (int(end) if end.lstrip("+-").isdigit() else float(end) for end in ends.groups()[:2])
        if not -math.inf < low < high < math.inf:
            raise UserError(f'In --set "{option}", the range must go from a lower number to a higher one.')
        if ends[3] and low <= 0:
            raise UserError(f'In --set "{option}", a logarithmic range must start above 0.')
        return Axis(key=key, values=[low, high], is_range=True, is_log=bool(ends[3]))
    try:
        values = json.loads(json.dumps(YAML(typ="safe").load(f"[{text}]"), allow_nan=False))
    except (YAMLError, TypeError, ValueError) as error:
        raise UserError(f'The values in --set "{option}" are not plain YAML; put each text in quotes.') from error
    if not isinstance(values, list) or not values or any(value in values[:at] for at, value in enumerate(values)):
        raise UserError(f'--set "{option}" must list each value once.')
    return Axis(key=key, values=values)


def as_overrides(values: Mapping[str, Any]) -> tuple[str, ...]:
    """In the form that `txst run --set` takes."""
    return tuple(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
