"""What a script says beside its dialogue: speakers' names, their marks such as (V.O.), and notes such as [music]."""

import re
from dataclasses import replace

from txst.dubbing.lines import Line

NAME = re.compile(r"[A-Z][A-Z\d .'#-]{0,40}(?:\([^()]*\))?:(?= )")

# A whole sentence in parentheses is whispered, and so spoken.
_NOTE = r"\[[^\[\]]*\]|\([^()]*(?<![.?!…])\)|\([VO]\.[OSC]\.\)"
_UNSPOKEN = re.compile(rf"^{NAME.pattern}|{_NOTE}")
_OPENING = re.compile(rf"(?:{NAME.pattern} )?(?:(?:{_NOTE}) ?)*")
_UNSEEN = re.compile(
    r"[(\[/] ?(?:V[./]?O|O[./]?[SC]|off|off[ -]?(?:screen|camera)|voice[ -]?over)\.? ?[)\]/,]|(?<=\w )(?:V\.O|O\.S)\b",
    re.IGNORECASE,
)


def spoken_words(text: str) -> list[int]:
    """Their places among the text's words."""
    blanked = _UNSPOKEN.sub(lambda match: re.sub(r"\S", "_", match[0]), text)
    return [place for place, word in enumerate(blanked.split()) if any(map(str.isalnum, word))]


def with_implied_label(line: Line) -> Line:
    """A line with no label is OFF if the script says that its speaker is unseen, or if it has only notes."""
    if line.labelled:
        return line
    opening = _OPENING.match(line.source)
    assert opening  # every part of it is optional
    if _UNSEEN.search(line.speaker) or _UNSEEN.search(opening[0]):
        return replace(line, states=(False,), labelled=True)
    return line if spoken_words(line.source) else replace(line, states=(False,))
