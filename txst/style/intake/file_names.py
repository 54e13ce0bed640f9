"""Finding the file that a table's cell names: in any case, with or without its folders or its extension."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import parse_qsl, unquote

from txst.data.names import repair
from txst.style.images import SUFFIXES

_MAYBE_GARBLED = re.compile("[ãåâ][^\\x00-\\x7f]")
_IIIF_REQUEST = re.compile(r"/[^/]+/[^/]+/0/(default|native|color|gray)\.\w+$")  # after the image's identifier
MAX_CELL_CHARACTERS = 4000  # a signed URL can be long


class FileFinder:
    def __init__(self, names: Sequence[str]) -> None:
        self.file_count = len(names)
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name in names:
            path = _comparable(name)
            self._by_stem[_stem(path)].append((path, name))
        names_and_stems = (end for files in self._by_stem.values() for path, _ in files for end in _ends(path))
        self._ends = {*self._by_stem, *names_and_stems, *(f"{stem}.0" for stem in self._by_stem if stem.isdigit())}

    def __call__(self, cell: str) -> list[str]:
        """The files whose paths match `cell` best, compared from the end. It may be a URL."""
        if len(cell) > MAX_CELL_CHARACTERS:
            return []
        return next(filter(None, map(self._matches, (cell, *_paths_in_url(cell)))), [])

    def _matches(self, cell: str) -> list[str]:
        asked = _comparable(cell)
        best: dict[tuple[bool, int, bool], list[str]] = defaultdict(list)
        for path, name in self._by_stem.get(_stem(asked), ()):
            if has_suffix(asked) and asked.rpartition("/")[2] != path.rpartition("/")[2]:
                continue
            same = [a == b for a, b in zip(asked.split("/")[-2::-1], path.split("/")[-2::-1], strict=False)]
            is_as_spelt, is_whole = _ends(asked)[1] == _ends(path)[1], asked.count("/") == path.count("/") and all(same)
            best[is_as_spelt, (*same, False).index(False), is_whole].append(name)
        return best[max(best)] if best else []

    def candidates(self, cells: Sequence[str]) -> list[int]:
        """The indexes of the cells that may name a file. This is about 20 times faster than a lookup of each."""
        text = "\0".join(cells).casefold()
        if not _may_hide_a_path(text):
            return self._candidates(cells, text)
        rows, paths = zip(
            *((n, path) for n, cell in enumerate(cells) for path in (cell, *_paths_in_url(cell))), strict=True
        )
        return sorted({rows[n] for n in self._candidates(paths, "\0".join(paths).casefold())})

    def _candidates(self, cells: Sequence[str], text: str) -> list[int]:
        is_plain = text.isascii() or not _MAYBE_GARBLED.search(text)
        normalised = text if text.isascii() else unicodedata.normalize("NFKC", text).casefold()
        ends = normalised.replace("\\", "/").split("\0")
        if len(ends) != len(cells):
            return list(range(len(cells)))
        if "/" in text or "\\" in text:
            ends = [end.rpartition("/")[2] for end in ends]
        if is_plain and self._ends.isdisjoint(ends):
            return []
        return [n for n, end in enumerate(ends) if end in self._ends or (not is_plain and _MAYBE_GARBLED.search(end))]


def names_an_image(cell: str) -> bool:
    return any(map(has_suffix, (cell, *_paths_in_url(cell))))


def _may_hide_a_path(text: str) -> bool:
    return "?" in text or "#" in text or "%" in text or "/0/" in text  # the last is an IIIF request's rotation


def _paths_in_url(cell: str) -> list[str]:
    """What its file may be saved as: the path, an IIIF identifier, or a file that the query names."""
    if not _may_hide_a_path(cell):
        return []
    path, _, query = cell.partition("#")[0].partition("?")
    if "/" not in path and not has_suffix(path):  # a title, such as "Untitled #2"
        return []
    named = [value for _, value in parse_qsl(query) if has_suffix(value)]
    return [unquote(path), path, unquote(_IIIF_REQUEST.sub("", path)), *named]


def has_suffix(cell: str) -> bool:
    return f".{cell.rpartition('.')[2].lower()}" in SUFFIXES and "." in cell


def _ends(path: str) -> tuple[str, str]:
    """The file's name, with and without its extension."""
    name = path.rpartition("/")[2]
    return name, name.rpartition(".")[0] if has_suffix(name) else name


def _stem(path: str) -> str:
    """A spreadsheet drops a number's leading zeros, and pandas may add ".0"."""
    stem = _ends(path)[1]
    return number[1] if (number := re.fullmatch(r"0*([0-9]+)(?:\.0)?", stem)) else stem


def _comparable(path: str) -> str:
    return "/".join(_comparable_part(part) for part in path.replace("\\", "/").split("/") if part not in ("", "."))


@lru_cache(maxsize=4096)
def _comparable_part(part: str) -> str:
    return (part if part.isascii() else unicodedata.normalize("NFKC", repair(part))).casefold()
