"""What the commas in an artist's name mean: a name turned round, a title after it, or several makers."""

import re
from collections.abc import Sequence, Set

from txst.data.names import PARTICLES, fold
from txst.style.artists import MAX_NAME_CHARACTERS, is_annotation, is_name, name_of_makers, parse_artist

_RANK = "(?:duke|duchess|marquess|marquis|marchioness|earl|count|countess|viscount|viscountess|baron|baroness|baronet"
_RANK += "|bishop|comte|comtesse|vicomte|graf|freiherr|conte|chevalier|prince|princess|bt|bart)"
_TITLE = re.compile(
    rf"(?:(?:\d+(?:st|nd|rd|th)|first|second|third|\w+th) )?{_RANK}(?:-{_RANK})?(?:\.| (?:of|de|von|di)\b.*)?"
    r"|of .+|junior|senior|fils|père|sir|dame|lord|lady|(?:dr|rev|esq|inc|ltd|llc)\.?"
    r"|(?-i:(?:O\.?M|C\.?H|[CDGKMO]\.?B\.?E|K?C\.?[BV]O?|[APH]{0,2}\.?R\.?(?:A|S\.?A|W\.?S|H\.?A|I|B\.?A|E)|FRS|FSA)\.?)",
    re.IGNORECASE,
)
_BEFORE_A_NAME = frozenset({"sir", "dame", "lord", "lady", "count", "comte", "baron", "dr", "rev", "hon"})
_ROLE = re.compile(r"publisher|printer|engraver|etcher|designer|sitter|author|lithographer|maker", re.IGNORECASE)
_OUTSIDE_BRACKETS = r"(?![^()]*\))"
_COMMA, _SEMICOLON, _AND = (re.compile(mark + _OUTSIDE_BRACKETS) for mark in ("[,，、]", "[;；|]", ",? (?:and|&) "))
MIN_INVERTED_SHARE = 0.2  # with this share of "Monet, Claude", a collection is taken to turn all its names round


def respelt(spellings: Set[str]) -> dict[str, str]:
    """The spellings that `parse_artist` would misread, each with one that it reads rightly.

    "Ada Verhoef, Bruno Keller" and "García Lorca, Federico José" look alike, so the other names decide.
    """
    lines = {spelling: spelling.strip().partition("\n")[0].strip() for spelling in spellings}
    lines = {spelling: line for spelling, line in lines.items() if _is_readable(line)}
    parts = [_names_in(line) for line in lines.values()]
    inverted = [names for names in parts if len(names) == 2 and not all(map(_is_full_name, names))]
    natural = [names for names in parts if len(names) == 1]
    known = {parse_artist(", ".join(names)).key for names in (*natural, *inverted)}
    inverts = len(inverted) > MIN_INVERTED_SHARE * (len(inverted) + len(natural))
    read_as = {}
    for spelling, line in sorted(lines.items()):
        makers = [maker for part in _SEMICOLON.split(line) for maker in _makers(part.strip(), known, inverts)]
        if len(makers) > 1 and all(map(_names_in, makers)):
            read_as[spelling] = name_of_makers([_with_roles(maker) for maker in makers])
        elif (turned := _turned_round(line)) != line:
            read_as[spelling] = turned
    return read_as


def may_be_several(spelling: str) -> bool:
    names = _names_in(spelling) if _is_readable(spelling) else []
    return len(names) > 1 and all(map(_is_full_name, names))


def _is_readable(line: str) -> bool:
    """A catalogue may cut a long name short inside its brackets."""
    return 0 < len(line) <= MAX_NAME_CHARACTERS and line.count("(") == line.count(")")


def _makers(text: str, known: Set[str], inverts: bool) -> list[str]:
    if len(pair := _AND.split(text)) > 1 and all(len(_names_in(one)) == 2 for one in pair):
        return pair  # as in "Verhoef, Ada and Keller, Bruno"
    people = _people(_AND.sub(", ", text) if _COMMA.search(text) else text)
    keys = [parse_artist(_with_roles(person)[0]).key for person in people]
    if len(people) < 2 or (parse_artist(text).key in known and not (set(keys) <= known)):
        return [text] if text else []
    is_full = [_is_full_name(person) for person in people]
    are_people = all(full or key in known for full, key in zip(is_full, keys, strict=True))
    any_is_known = any(full and key in known for full, key in zip(is_full, keys, strict=True))
    if set(keys) <= known or (are_people and (any_is_known or len(people) > 2)) or (all(is_full) and not inverts):
        return people
    return [text]


def _people(text: str) -> list[str]:
    """The parts between commas. A title, a role or a date stays with the name before it."""
    people: list[str] = []
    for part in filter(None, map(str.strip, _COMMA.split(text))):
        if people and _follows_a_name(part):
            people[-1] += f", {part}"
        else:
            people.append(part)
    return people


def _names_in(text: str) -> list[str]:
    return [part for part in map(str.strip, _COMMA.split(text)) if part and not _follows_a_name(part)]


def _follows_a_name(part: str) -> bool:
    bare = re.sub(r" ?\([^()]*\)", "", part)
    is_note = is_annotation(bare) and not (parse_artist(bare).name != bare and _is_full_name(bare))
    return bool(is_note or _TITLE.fullmatch(bare) or _ROLE.fullmatch(bare))


def _is_full_name(text: str) -> bool:
    """Whether it could be no surname alone, as "Van Gogh" could, nor given names alone, as "Henri de" could."""
    artist = parse_artist(_COMMA.split(text)[0].strip())
    if re.fullmatch(r"[\u3040-\u9fff\uac00-\ud7af]{3,}", artist.name):  # Chinese, Japanese or Korean
        return True
    words = [word.lower().rstrip(".") for word in artist.name.split()]
    if not words or words[-1] in PARTICLES or len(words[-1]) < 2 or "y" in words:
        return False
    own = [word for word in words if word not in PARTICLES | _BEFORE_A_NAME]
    return bool(artist.other_name) or (len(own) > 1 and is_name(" ".join(artist.name.split()[-1:])))


def _with_roles(maker: str) -> tuple[str, Sequence[str]]:
    parts = [part.strip() for part in _COMMA.split(maker)]
    roles = [part for part in parts[1:] if _ROLE.fullmatch(part)]
    return _turned_round(", ".join(part for part in parts if part not in roles)), roles


def _turned_round(text: str) -> str:
    """With its titles kept, it has the words, and so the key, of the same name in an earlier collection."""
    first, *rest = (part.strip() for part in _COMMA.split(text))
    titles = [part for part in rest if _TITLE.fullmatch(re.sub(r" ?\([^()]*\)", "", part))]
    others = [first, *(part for part in rest if part not in titles)]
    name = parse_artist(", ".join(others)).name
    if not titles or "," in name or (len(rest) == 1 and not _is_full_name(first)):  # "Boumans, Bart" is no baronet
        return text
    for title in (parse_artist(title).name for title in titles):
        if re.search(r" (of|de|von|di)$", title) and name.endswith(f" {first}"):  # "Rutland, Violet, Duchess of"
            name = f"{name.removesuffix(first)}{title} {first}"
        else:
            name = f"{title} {name}" if fold(title) in _BEFORE_A_NAME else f"{name} {title}"
    return name
