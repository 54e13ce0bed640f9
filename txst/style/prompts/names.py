"""Finding a collection's styles in what someone typed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise

from rapidfuzz.distance import OSA

from txst.data.names import PARTICLES, fold
from txst.errors import UserError
from txst.style.artists import qualifier_words
from txst.style.names import Style

# In a sentence these are never a part of someone's name, though a whole name may be one.
_EVERYDAY_WORDS = PARTICLES | set(
    "a an and art artist as at by from i ii iii image in is it like look make me mix my of oil on or paint painted "
    "painting pattern photo picture please plus style surface texture this to with".split()
)
_FULL_NAME, _SURNAME, _OTHER_PART = range(3)  # ranks: a phrase means the styles for which it has the lowest

_SEPARATOR = re.compile(r"([,&+/;]|\b(?:and|plus)\b)", re.IGNORECASE)
_MAX_PARTS_IN_A_NAME = 3  # separators may stand inside one, as in "Gilbert and George"
_MAX_PARTS_SPELLCHECKED = 8
_EPITHET = re.compile(r"( (the elder|the younger|jr|sr|junior|senior|i{1,3}|bt|om|ch|[cdkmo]be|p?ra))+$")
# Words around a name that add nothing to it, in folded text. Each pattern goes with the kind of style that it suits.
_REQUEST = r"(?:please )?(?:(?:paint|draw|render|make)(?: it| this)?(?: look)? )?(?:an? (?:mix|blend) of )?"
_WORK = r"(?:an? )?(?:painting|picture|artwork|work|art)s?"
_WRAPPERS = [
    (re.compile(f"{_REQUEST}{wrapper}(?: please)?"), kind)
    for wrapper, kind in (
        (r"(.+?)", None),
        (rf"(?:{_WORK} )?(?:painted )?(?:in )?(?:the )?(?:style|manner)s? of (.+?)", None),
        (r"(?:in )?(?:the |an? )?(.+?)(?: s)? styles?", None),
        (rf"(?:like |as )?(?:{_WORK} )?(?:painted )?by (.+?)", "artists"),
        (r"(?:like|a la|inspired by) (.+?)", "artists"),
        (r"(.+?) (?:like|inspired|esque)", "artists"),
        (rf"(.+?) s(?: {_WORK})?", "artists"),
        (r"(?:an? )?(.+?) (?:texture|pattern|surface)s?", "textures"),
    )
]
# Only the capital tells "a Monet painting" from "a wood painting", where Grant Wood is trained.
_NAME_AS_ADJECTIVE = re.compile(r"\s*(?:[Ll]ike )?[Aa]n? +((?:[a-z]{1,3} )?[A-Z].*?) +(?:painting|artwork)\W*")


class UnknownStyle(UserError):
    pass


class StyleFinder:
    """Finds trained styles' names anywhere in a prompt, for a model that takes no free text."""

    def __init__(self, styles: Sequence[Style]) -> None:
        self.styles = styles
        self._phrases = _phrase_index(styles, _parts_of_name)
        self._longest = max((len(phrase.split()) for phrase in self._phrases), default=1)

    def find(self, prompt: str) -> list[int]:
        """The index of each style that the prompt names, by full name, alias, surname or another part of the name."""
        words = fold(prompt).split()
        matches = self._matches(words)
        for start, end, rank, _ in matches:
            # "Paul Klee" must not be taken for the only Paul there is.
            if rank == _OTHER_PART and not _EVERYDAY_WORDS.issuperset(words[end : end + 1]):
                matches = [match for match in matches if match[0] != start]
        matches = [match for match in matches if match[2] != _OTHER_PART] or matches
        if not matches:
            raise UnknownStyle(f'No style matches "{prompt}". The nearest: {self._nearest(words)}.')
        for start, end, _, candidates in matches:
            if len(candidates) > 1:
                names = ", ".join(self.styles[index].name for index in candidates[:10])
                raise UserError(f'"{" ".join(words[start:end])}" is ambiguous: {names}. Give more of the name.')
        if len(words) > sum(end - start for start, end, *_ in matches):
            self._refuse_unknown_name_in_blend(prompt)
        return list(dict.fromkeys(candidates[0] for *_, candidates in matches))

    def count(self, prompt: str) -> int:
        """How many styles the prompt mentions by full name or surname."""
        matches = self._matches(fold(prompt).split())
        return len({candidates[0] for *_, rank, candidates in matches if rank != _OTHER_PART})

    def _matches(self, words: list[str]) -> list[tuple[int, int, int, list[int]]]:
        """(start, end, rank, candidates) of the longest known phrase at each place."""
        matches, start = [], 0
        while start < len(words):
            ends = range(min(len(words), start + self._longest), start, -1)
            end = next((end for end in ends if " ".join(words[start:end]) in self._phrases), None)
            if end:
                matches.append((start, end, *self._phrases[" ".join(words[start:end])]))
            start = end or start + 1
        return matches

    def _refuse_unknown_name_in_blend(self, prompt: str) -> None:
        """A blend must not quietly lose a name, as "Monet and Picasso" would if it painted Monet alone."""
        parts = [part.split() for part in _SEPARATOR.split(prompt)[::2]]
        for before, part in pairwise(parts):
            for known, other in ((before, part), (part, before)):
                words = fold(" ".join(other)).split()
                rest = [word for word in words if word not in _EVERYDAY_WORDS]
                # A capital, or standing alone, tells a name from "Monet, with warm light".
                is_name = 0 < len(words) <= 3 and rest and (len(words) == 1 or other[-1][0].isupper())
                if is_name and self._matches(fold(" ".join(known)).split()) and not self._matches(words):
                    raise UnknownStyle(
                        f'No style matches "{" ".join(rest)}" in "{prompt}". The nearest: {self._nearest(rest)}.'
                    )

    def _nearest(self, words: list[str]) -> str:
        asked = [word for word in words if word not in _EVERYDAY_WORDS][:12] or [""]

        def likeness(style: Style) -> float:
            parts = fold(" ".join((style.name, *style.aliases))).split()
            return max(SequenceMatcher(None, word[:40], part).ratio() for word in asked for part in parts)

        return ", ".join(style.name for style in sorted(self.styles, key=likeness, reverse=True)[:5]) or "none"


class NameReader:
    """For a model that takes free text: a prompt selects trained styles only if it has nothing but their names."""

    def __init__(self, styles: Sequence[Style]) -> None:
        self.styles = styles
        ranked = _phrase_index(styles, _ways_to_name)
        self._phrases = {phrase: candidates for phrase, (_, candidates) in ranked.items()}
        self._names = {
            phrase: candidates[0]
            for phrase, (rank, candidates) in ranked.items()
            if rank != _OTHER_PART and len(candidates) == 1
        }
        for index, style in enumerate(styles):
            # Leonardo da Vinci and Rembrandt van Rijn go by the word before the particle.
            first, second, *_ = (*style.key.split(), "", "")
            if second in PARTICLES - {"the"} and self._phrases.get(first) == [index]:
                self._names[first] = index

    def named(self, prompt: str) -> list[int]:
        """The index of each style that the prompt names; none if it says anything else."""
        parts = list(self._parts(prompt))
        indexes = [index for _, index in parts if index is not None]
        return list(dict.fromkeys(indexes)) if len(indexes) == len(parts) else []

    def is_name(self, prompt: str) -> bool:
        return bool(self.named(prompt))

    def near_misses(self, prompt: str, is_word: Callable[[str], bool]) -> list[Style]:
        """The styles whose names a prompt misspells or gives too little of. `is_word` is a spelling dictionary."""
        parts = [part for part, index in self._parts(prompt) if index is None]
        if len(parts) > _MAX_PARTS_SPELLCHECKED:
            return []
        indexes = [
            index
            for part in parts
            for phrase, kind in _unwrapped(part)
            for index in self._phrases.get(phrase) or self._misspelt(phrase, is_word)
            # A first name in a list of other words, such as "gold, rose and teal", is only a word.
            if kind in (None, self.styles[index].kind) and not (phrase in self._phrases and len(parts) > 1)
        ]
        return [self.styles[index] for index in dict.fromkeys(indexes)]

    def _parts(self, prompt: str) -> Iterator[tuple[str, int | None]]:
        """Each item of a list, with the style that it names."""
        pieces, start = _SEPARATOR.split(prompt), 0  # items at even places, and separators between them
        while start < len(pieces):
            for end in range(min(len(pieces), start + 2 * _MAX_PARTS_IN_A_NAME - 1), start, -2):
                if (index := self._style_of(part := "".join(pieces[start:end]))) is not None:
                    break
            if fold(part) not in ("", "please"):
                yield part, index
            start = end + 1

    def _style_of(self, part: str) -> int | None:
        for phrase, kind in _unwrapped(part):
            if (index := self._names.get(phrase)) is not None and kind in (None, self.styles[index].kind):
                return index
        return None

    def _misspelt(self, phrase: str, is_word: Callable[[str], bool]) -> list[int]:
        words = set(phrase.split())
        is_in_dictionary = all(map(is_word, words))
        distances = {}
        for name in self._names:
            # "Money" and "soya" are words, not typos for Monet and Goya. "Claude Money" and "vangogh" are typos.
            resembles = words.intersection(name.split()) - _EVERYDAY_WORDS or name.replace(" ", "") == phrase
            if not resembles and (is_in_dictionary or (len(words) == 1 and phrase[0] != name[0])):
                continue
            if (distance := OSA.distance(phrase, name)) <= len(name) // 4:  # swapping two letters is one edit
                distances[name] = distance
        return [self._names[name] for name, distance in distances.items() if distance == min(distances.values())]


def _phrase_index(
    styles: Sequence[Style], phrases_of: Callable[[Style], Iterator[tuple[str, int]]]
) -> dict[str, tuple[int, list[int]]]:
    """For each phrase, its lowest rank and the indexes of the styles for which it has that rank."""
    by_rank: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for index, style in enumerate(styles):
        for name in (style.name, *style.aliases):
            by_rank[fold(name)][_FULL_NAME].add(index)
        for phrase, rank in phrases_of(style):
            by_rank[phrase][rank].add(index)
    return {phrase: (min(ranks), sorted(ranks[min(ranks)])) for phrase, ranks in by_rank.items()}


def _parts_of_name(style: Style) -> Iterator[tuple[str, int]]:
    """Every run of words in the name, with its rank."""
    words = style.key.split()
    if qualifier := qualifier_words(style.name):  # "Rembrandt" never means his workshop
        yield from _qualified_phrases(words, qualifier)
        return
    for start, end in combinations(range(len(words) + 1), 2):
        if not _EVERYDAY_WORDS.issuperset(words[start:end]):
            yield " ".join(words[start:end]), _SURNAME if end == len(words) else _OTHER_PART


def _ways_to_name(style: Style) -> Iterator[tuple[str, int]]:
    """The short forms of an artist's name, each with its rank."""
    if style.kind != "artists":
        return
    if qualifier := qualifier_words(style.name):
        yield from _qualified_phrases(style.key.split(), qualifier)
        return
    words = _EPITHET.sub("", style.key).split()
    epithet = style.key.split()[len(words) :]
    for start in range(len(words)):
        if not _EVERYDAY_WORDS.issuperset(surname := words[start:]):
            # The last is a catalogue's order, as in "Monet, Claude".
            yield from ((" ".join(surname + rest), _SURNAME) for rest in ([], epithet, words[:start]))
    if (first := style.key.partition(" ")[0]) not in _EVERYDAY_WORDS:
        yield first, _OTHER_PART


def _qualified_phrases(words: list[str], qualifier: int) -> Iterator[tuple[str, int]]:
    """The qualifier, followed by any start or end of the name."""
    head, name = words[:qualifier], words[qualifier:]
    parts = (part for cut in range(len(name)) for part in (name[: cut + 1], name[cut:]))
    return ((" ".join(head + part), _SURNAME) for part in parts if not _EVERYDAY_WORDS.issuperset(part))


def _unwrapped(part: str) -> Iterator[tuple[str, str | None]]:
    """What may be a name in "in the style of Monet" and the like, with the kind of style that it must then be."""
    yield (folded := fold(part)), None
    for wrapper, kind in _WRAPPERS:
        if (match := wrapper.fullmatch(folded)) and match[1] != folded:
            yield match[1], kind
    if match := _NAME_AS_ADJECTIVE.fullmatch(part):
        yield fold(match[1]), "artists"


def names_meant(prompt: str, names: Collection[str]) -> set[str]:
    """Those of `names` that the prompt asks for, in all their spellings."""
    styles = list({fold(name): Style(name=name) for name in sorted(names)}.values())
    keys = {styles[index].key for index in StyleFinder(styles).find(prompt)}
    return {name for name in names if fold(name) in keys}
