"""Artists' names as catalogues write them: inverted, with dates, with another name in brackets, or as a workshop's."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from txst.data.names import PARTICLES, fold, repair

MAX_NAME_CHARACTERS = 300  # a longer cell is no name, and is left as it is

_CIRCLE = "(?:the )?(?:workshop|studio|circle|school|followers?|manner|style|imitator|pupil|assistant|entourage|copy)"
_QUALIFIER = (
    rf"{_CIRCLE} of|(?:copy |copied )?after|(?:formerly )?attributed to|attrib\.?|ascribed to"
    r"|(?:possibly|probably)(?: by)?|(?:atelier|omgeving|navolger|school) van|toegeschreven aan|naar"
    r"|(?:atelier|[ée]cole|suiveur|taller|c[ií]rculo) de|d['’]apr[èe]s|attribu[ée] [àa]|bottega di"
    r"|(?:werkstatt|umkreis)(?: von)?|nach"
)
_IS_QUALIFIER = re.compile(f"{_QUALIFIER}|{_CIRCLE}|attributed", re.IGNORECASE)
_QUALIFIED = re.compile(rf"({_QUALIFIER})[ :]+(?=\S)", re.IGNORECASE)  # not "Studio Ghibli"
_NOT_A_MAKER = re.compile(
    r"publish(?:er|ed by)|print(?:er|ed by)|sitter|subject.*|patron|dedicatee|author|retailer|(?:former )?owner", re.I
)
_UNKNOWN = re.compile(
    r"(?:artist |maker |artiste |autor |auteur )?(?:unknown|unidentified|unattributed|anonymous|anon|anoniem"
    r"|anonyme?|anonimo|onbekend|unbekannt(?:er)?|inconnu|desconocido|ignoto|sconosciuto|not known|no artist"
    r"|desconhecido|necunoscut|nieznany|neznamy|okand|ukendt|ukjent|tuntematon|ismeretlen|неизвест\w+)(?: .*)?"
    r"|n a|none|null|nan|various(?: artists)?|[-?.]+"
)
_YEAR = r"(?:(?:ca?|circa|about|before|after|b|d|born|died|active|fl)\.? ?)*\d{3,4}s?(?:/\d{1,4})?\??"
_DATES = re.compile(
    rf"[ ,]+(?:{_YEAR} ?[-–—] ?(?:{_YEAR}|\d\d|\?)?|(?:b|d|born|died|active|fl)\.? {_YEAR})$", re.IGNORECASE
)
_NATIONALITY = re.compile(
    r"(?:(?:north|south) )?(?:american|austrian|belgian|british|canadian|chinese|czech|danish|dutch|english|finnish"
    r"|flemish|french|german|greek|hungarian|irish|italian|japanese|korean|mexican|netherlandish|norwegian|polish"
    r"|portuguese|russian|scottish|spanish|swedish|swiss|ukrainian|artist|painter)\b.*",
    re.IGNORECASE,
)
_EPITHET = re.compile(
    r"(?:the |de |der |le )?(?:elder|younger|oude|jonge|[äa]ltere|j[üu]ngere|[js]r\.?|i{1,3}|iv)", re.I
)
# A team's subdivision of an artist's work, as in "Picasso (Blue Period)".
PART_OF_A_WORK = re.compile(r"\b(?:period|phase|era|series|years|works|early|late|drawings|prints|paintings)\b", re.I)


class Artist(NamedTuple):
    name: str
    other_name: str | None = None

    @property
    def key(self) -> str:
        """The same however the name's words are ordered."""
        return " ".join(sorted(fold(self.name).split()))


def is_unknown(spelling: str) -> bool:
    return bool(_UNKNOWN.fullmatch(fold(spelling)))


def _with_preposition(qualifier: str) -> str:
    """After a name, catalogues write only "workshop" or "attributed"."""
    if _QUALIFIED.match(f"{qualifier} x"):
        return qualifier
    return f"{qualifier} {'to' if qualifier.lower() == 'attributed' else 'of'}"


def with_qualifiers(name: str, roles: Sequence[str]) -> str:
    qualifiers = (_with_preposition(role) for role in roles if _IS_QUALIFIER.fullmatch(role.strip()))
    return " ".join([*dict.fromkeys(qualifiers), name])


def name_of_makers(people: Sequence[tuple[str, Sequence[str]]]) -> str:
    """One style's name from a work's (name, roles). Publishers and sitters are dropped, and makers are joined."""
    makers = [(name, roles) for name, roles in people if not any(map(_NOT_A_MAKER.fullmatch, roles))] or people
    names = list(dict.fromkeys(with_qualifiers(name, roles) for name, roles in makers))
    return names[0] if len(names) == 1 else " and ".join(parse_artist(name).name for name in names)


def qualifier_words(name: str) -> int:
    """How many words at its start say that the work is not the artist's own: 2 for "Workshop of Rembrandt"."""
    return len(fold(match[1]).split()) if (match := _QUALIFIED.match(name)) else 0


def is_annotation(part: str) -> bool:
    """Whether it is a qualifier, an epithet, a nationality or a date."""
    patterns = _IS_QUALIFIER, _EPITHET, _NATIONALITY
    return any(pattern.fullmatch(part) for pattern in patterns) or bool(re.search(r"\d{3}|\dth c", part))


@lru_cache(maxsize=2**16)
def parse_artist(spelling: str) -> Artist:
    """Drops dates and nationalities, and moves qualifiers and epithets. Other text stays, to keep people apart.

    Stored collections are read by this, so a change here renames their artists. New rules go in intake/makers.py.
    """
    if len(spelling) > MAX_NAME_CHARACTERS or not (text := repair(spelling).strip().partition("\n")[0].strip()):
        return Artist(spelling)
    if not re.search(r"[,()\d]", text):
        return Artist(text)
    qualifiers, epithets, other_names = [], [], []

    def take_annotation(part: str) -> bool:
        """Qualifiers and epithets are kept for the name."""
        if _IS_QUALIFIER.fullmatch(part):
            qualifiers.append(_with_preposition(part))
        elif _EPITHET.fullmatch(part):
            epithets.append(part)
        return is_annotation(part)

    def without_brackets(match: re.Match[str]) -> str:
        part = match[1].strip()
        if take_annotation(part):
            return ""
        if len(part.split()) > 1 and is_name(part) and not PART_OF_A_WORK.search(part):
            other_names.append(part)
            return ""
        return match[0]

    text = _DATES.sub("", re.sub(r" ?\(([^()]*)\)", without_brackets, text.replace("_", " "))).strip(" ,")
    if match := _QUALIFIED.match(text):
        qualifiers, text = [match[1], *qualifiers], text[match.end() :]
    first, *rest = (part.strip() for part in text.split(","))
    rest = [part for part in rest if part and not take_annotation(part)]
    is_inverted = len(rest) == 1 and (is_name(rest[0]) or text.islower())  # as in "Monet, Claude"
    name = f"{rest[0]} {first}" if is_inverted else ", ".join([first, *rest])
    other = other_names[0] if len(other_names) == 1 else None
    if other and set(fold(name).split()) <= set(fold(other).split()):  # as in "Rembrandt (Rembrandt van Rijn)"
        name, other = other, name
    full_name = " ".join([*qualifiers, name, *epithets]).strip()
    if not full_name:
        return Artist(spelling)
    if qualifiers:
        return Artist(full_name if name.islower() else full_name[0].upper() + full_name[1:])
    return Artist(full_name, other)


def is_name(text: str) -> bool:
    words = text.split()
    is_list = bool({"and", "&"} & set(words))
    return not is_list and all(not word[0].islower() or word.rstrip("'’") in PARTICLES | {"d"} for word in words)
