"""The inline styling of subtitles: tags as in HTML, and SubStation's overrides in braces, which SRT files have too."""

import re
from collections import deque

from txst.dubbing.formats.turns import Run, Styles

MAX_OPEN_STYLES = 30  # so that tags that are never closed cost no more than the text does

_OVERRIDE = re.compile(r"\\t\((?:[^()]|\([^()]*\))*+\)|\\[^\\]*")
_OVERRIDE_NAME = re.compile(r"\\(fn|r|t\(.*|\d?[a-zA-Z]*)")
_OF_THE_CUE = frozenset("a an pos move org fad fade clip iclip q".split())
_OF_A_SYLLABLE = frozenset("k K kf ko kt ruby rt".split())


class Markup:
    """Follows one cue's tags from row to row."""

    def __init__(self, tags: re.Pattern[str]) -> None:
        self.tags = tags  # with one group, around the whole tag
        self.open: deque[tuple[str, str]] = deque(maxlen=MAX_OPEN_STYLES)  # each style's name and tag
        self.placing = ""  # the overrides that hold for the whole cue, wherever they stand

    def runs(self, row: str) -> list[Run]:
        runs = []
        for place, part in enumerate(self.tags.split(row)):
            if place % 2 == 0 and part:
                runs.append((part, tuple(tag for _, tag in self.open)))
            elif part.startswith("<"):
                self._follow_tag(part)
            elif part:
                for override in _OVERRIDE.findall(part[1:-1]):
                    self._follow_override(override.strip())
        return runs

    def _follow_tag(self, tag: str) -> None:
        name = re.split(r"[ .>]", tag.lstrip("</").lower())[0]
        if tag.startswith("</") or name == "v":  # a voice needs no closing tag
            self._close(name)
        if not tag.startswith("</") and name.isalpha() and name not in _OF_A_SYLLABLE:
            self.open.append((name, tag))

    def _follow_override(self, override: str) -> None:
        _, name, value = _OVERRIDE_NAME.split(override, maxsplit=1)
        if name in _OF_THE_CUE:
            self.placing += override
        elif name not in _OF_A_SYLLABLE:
            if name == "r":
                self.open.clear()
            closed = self._close(name := "c" if name == "1c" else name)
            # \i0 ends an \i1. By itself, it is a style: upright words in an italic style.
            is_an_end = name in ("i", "b", "u", "s") and value == "0" and closed not in (None, override)
            if (value or name.startswith("t(")) and not is_an_end:
                self.open.append((name, override))

    def _close(self, name: str) -> str | None:
        if style := next((style for style in reversed(self.open) if style[0] == name), None):
            self.open.remove(style)
        return style and style[1]


def in_braces(overrides: Styles | str) -> str:
    return f"{{{''.join(overrides)}}}" if overrides else ""


def opening(styles: Styles) -> str:
    return "".join(style if style.startswith("<") else in_braces(style) for style in styles)


def closing(styles: Styles) -> str:
    ends = [re.sub(r"<([a-zA-Z]+).*", r"</\1>", style) for style in reversed(styles) if style.startswith("<")]
    return "".join([*ends, *(in_braces(f"{style[:2]}0") for style in styles if re.fullmatch(r"\\[ibus]1", style))])
