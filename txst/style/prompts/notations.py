"""Weights and exclusions as other tools and plain English write them. What cannot be read for sure gets a remark."""

import re
from collections.abc import Callable

from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS, weighted_parts

Parts = list[tuple[str, float]]
IsName = Callable[[str], bool]  # whether a text is nothing but the names of trained styles

_WEIGHT = r"(?P<weight>-?(?:100|\d?\d(?:[.,]\d{1,4})?|\.\d{1,4}))(?![.,]?\d)"
_TEXT = r"(?P<text>[^\W\d][^\d:%=*]{0,200}?)"
_PERCENT = r" ?(?:%|per ?cent)"
_GAP = r"(?:\s*[,;+&/|]|\s+(?:and|plus|with)\b)"
_OPENING = re.compile(r"\s*(?:(?:an? )?(?:mix|blend)(?: of|:)? |in the style of )?", re.IGNORECASE)
_EDGES = re.compile(r"^(?:[ ,;+&/|]|and )+|(?<![ ,;+&/|])(?:[ ,;+&/|]| and\b){1,9}$", re.IGNORECASE)


def _item(pattern: str) -> re.Pattern[str]:
    """One item of a list, with the separators after it. A space alone may end it, next to a number."""
    return re.compile(rf"{pattern}(?:{_GAP}{{1,2}}\s*|\s+|\.?$)", re.IGNORECASE)


_BEFORE_NEXT = rf"(?=(?:{_GAP}{{1,2}}\s*|\s+)-?\.?\d|\.?$)"
_SHARES = (
    _item(rf"{_WEIGHT}{_PERCENT} ?(?:of )?{_TEXT}{_BEFORE_NEXT}"),  # 90% A, 10% B
    _item(rf"{_TEXT}[ :=(-]{{1,3}}{_WEIGHT}{_PERCENT}\)?"),  # A 90%, B (10%)
)
_NUMBERS = (
    _item(rf"{_WEIGHT}(?: ?[*×] ?|x | x | parts? (?:of )?| ){_TEXT}{_BEFORE_NEXT}"),  # 0.9*A + 0.1*B
    _item(rf"{_TEXT}(?: ?[:=*×] ?| x ?| \(| ){_WEIGHT}\)?"),  # A=9 B=1
)
_COLONS = _item(rf"{_TEXT}:{_WEIGHT}")  # A:9 B:1
# Stable Diffusion's (A:1.8) and (A)1.8
_IN_BRACKETS = re.compile(
    rf"\({{1,3}}(?P<text>[^():]{{0,200}}[^\d():])(?P<colon>:)?(?(colon) ?|\)){_WEIGHT}(?(colon) ?\)+)"
)
_DOUBLE_COLON = re.compile(rf"::(?: ?{_WEIGHT})?")  # Midjourney's
_NOT = r"(?<!\w)(?:(?:but |and )?(?:not|no|without|except|minus)(?: like)?|--no|rather than|instead of) "
_EXCLUSION = re.compile(
    rf"(?:{_NOT}|(?<=[\s,])-(?=\w))(?P<text>[^,;:()]{{1,200}}?)(?: but |\s*(?=[,;)]|$))", re.IGNORECASE
)

_PLAINLY_EXCLUDED = re.compile(r"(?:[,;(]|\bbut|\band) ?(?i:not) |--no |\b(?:not|no|without) [A-Z]")
_PLAINLY_WEIGHTED = re.compile(
    r"::|\(\(|[^\d\s]:\d?\.?\d |[^\d\s]: ?-?\d?\.?\d+ ?[)\]}]|\d ?%.{1,200}\d ?%|^(?i:mostly|mainly) .{1,200}, a "
)
_PROPORTION = re.compile(
    r"(?<![\d.])(?:100|\d?\d)(?!\d)|(?:^|[,;] ?)[(\[{]|\w(?:\+\+|--| - )|\b(?:mostly|mainly|more|less|half|twice"
    r"|thirds?|quarters?|slightly|some|little|(?:hint|touch|bit|dash|pinch|lot)s? of)\b",
    re.IGNORECASE,
)


def parts_of(prompt: str, is_name: IsName, is_free_text: Callable[[str], bool]) -> Parts:
    """(text, weight) of each part of a prompt, in any notation."""
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        return [(prompt, 1.0)]
    prompt = _without_exclusions(prompt, is_name)
    return _in_other_notation(" ".join(prompt.split()), is_name) or weighted_parts(prompt, is_free_text)


def _in_other_notation(prompt: str, is_name: IsName) -> Parts | None:
    for pattern in (*_SHARES, _COLONS, *_NUMBERS):
        if len(parts := _listed(prompt, pattern)) > 1:
            is_whole = pattern in _SHARES and 95 <= sum(weight for _, weight in parts) <= 105
            if is_whole or pattern is _COLONS or all(is_name(text) for text, _ in parts):
                return parts
    return _double_colons(prompt) or _brackets(prompt, is_name)


def _without_exclusions(prompt: str, is_name: IsName) -> str:
    """Makes "Monet" of "Monet, not Munch". Only trained names are dropped."""
    kept = _EXCLUSION.sub(lambda match: "" if is_name(re.sub(r" n?or ", " and ", match["text"])) else match[0], prompt)
    return prompt if kept == prompt else _EDGES.sub("", kept.replace("()", "").replace(", ,", ",")) or prompt


def remark_on(text: str, weight_is_lost: bool, styles_in: Callable[[str], int]) -> str | None:
    """For a text in which a weight or an exclusion is left. `styles_in` counts the trained styles that one mentions."""
    if _PLAINLY_EXCLUDED.search(text) or any(styles_in(match["text"]) for match in _EXCLUSION.finditer(text)):
        return "Nothing can be subtracted, and to name it may add it. Leave it out of the prompt."
    if _PLAINLY_WEIGHTED.search(text) or ((weight_is_lost or _PROPORTION.search(text)) and styles_in(text) > 1):
        return 'Its proportions were not read. Give each part a weight, as in "Monet:9, Munch:1", or its own slider.'
    return None


def _listed(prompt: str, item: re.Pattern[str]) -> Parts:
    """Empty unless the whole prompt is such items."""
    parts, start = [], len(prompt) - len(_OPENING.sub("", prompt, count=1))
    while match := item.match(prompt, start):
        parts.append((match["text"].strip(), _weight(match)))
        start = match.end()
    return parts if start == len(prompt) else []


def _double_colons(prompt: str) -> Parts | None:
    marks = list(_DOUBLE_COLON.finditer(prompt))
    if not any(mark["weight"] for mark in marks):
        return None
    texts = (_EDGES.sub("", text) for text in _DOUBLE_COLON.split(prompt)[::2])
    return [(text, weight) for text, weight in zip(texts, [*map(_weight, marks), 1.0], strict=True) if text]


def _brackets(prompt: str, is_name: IsName) -> Parts | None:
    """None for a weight on a word inside a sentence, which a blend cannot express."""
    parts, start = [], 0
    for match in (*_IN_BRACKETS.finditer(prompt), None):
        between = prompt[start : match.start() if match else None]
        if text := _EDGES.sub("", between):
            before, _, after = between.partition(text)
            is_apart = (before.strip() or not start) and (after.strip() or not match)
            if not (start or match) or ":" in text or not (is_apart or is_name(text)):
                return None
            parts.append((text, 1.0))
        if match:
            parts.append((match["text"].strip(), _weight(match)))
            start = match.end()
    return parts if start else None


def _weight(match: re.Match[str]) -> float:
    return float((match["weight"] or "1").replace(",", "."))
