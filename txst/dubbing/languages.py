"""The two languages of a corpus or a model."""

from typing import Annotated

from pydantic import Field

from txst.ops.workspace.settings import setting
from txst.ops.workspace.yaml_files import Section

Code = Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]

_NAMES = {
    "de": ("German", "deu", "ger", "deutsch"),
    "en": ("English", "eng"),
    "es": ("Spanish", "spa", "español"),
    "fr": ("French", "fra", "fre", "français"),
    "it": ("Italian", "ita", "italiano"),
    "nl": ("Dutch", "nld", "nederlands"),
    "pt": ("Portuguese", "por", "português"),
    "ro": ("Romanian", "ron", "română"),
}


class Languages(Section):
    source: Code = setting("en", "an ISO 639 code", common=True)
    target: Code = setting("es", "an ISO 639 code", common=True)


def name_of(code: str) -> str:
    return _NAMES.get(code, (code,))[0]


def spellings(code: str) -> set[str]:
    """The ways to write a language in a column heading or a file name."""
    return {code, *(name.lower() for name in _NAMES.get(code, ()))}
