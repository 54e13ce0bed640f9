"""Finding a collection's styles in what someone typed."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from txst.errors import UserError
from txst.names import PARTICLES, Style, fold

# In a sentence these are never a part of someone's name, though a whole name may be one.
_EVERYDAY_WORDS = PARTICLES | set(
    "a an and art artist as at by from i ii iii image in is it like look make me mix my of oil on or paint painted "
    "painting pattern photo picture please plus style surface texture this to with".split()
)
_FULL_NAME, _SURNAME, _OTHER_PART = range(3)


class UnknownStyle(UserError):
    pass


class StyleFinder:
    def __init__(self, styles: Sequence[Style]) -> None:
        self.styles = styles
        claims: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for index, style in enumerate(styles):
            for name in (style.name, *style.aliases):
                claims[fold(name)][_FULL_NAME].add(index)
            words = style.key.split()
            for start in range(len(words)):
                for end in range(start + 1, len(words) + 1):
                    if not _EVERYDAY_WORDS.issuperset(words[start:end]):
                        claims[" ".join(words[start:end])][_SURNAME if end == len(words) else _OTHER_PART].add(index)
        self._claims = {phrase: (min(ranks), sorted(ranks[min(ranks)])) for phrase, ranks in claims.items()}
        self._longest = max((len(phrase.split()) for phrase in claims), default=1)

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
            self._refuse_unknown_partner(prompt)
        return list(dict.fromkeys(candidates[0] for *_, candidates in matches))

    def _matches(self, words: list[str]) -> list[tuple[int, int, int, list[int]]]:
        """(start, end, rank, candidates) of the longest known phrase at each place."""
        matches, start = [], 0
        while start < len(words):
            ends = range(min(len(words), start + self._longest), start, -1)
            end = next((end for end in ends if " ".join(words[start:end]) in self._claims), None)
            if end:
                matches.append((start, end, *self._claims[" ".join(words[start:end])]))
            start = end or start + 1
        return matches

    def _refuse_unknown_partner(self, prompt: str) -> None:
        """A blend must not quietly lose a name, as "Monet and Picasso" would if it painted Monet alone."""
        parts = [part.split() for part in re.split(r"[,&+/;]|\b(?:and|plus)\b", prompt, flags=re.IGNORECASE)]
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


def names_meant(prompt: str, names: Collection[str]) -> set[str]:
    """Those of `names` that the prompt asks for, in all their spellings."""
    styles = list({fold(name): Style(name=name) for name in sorted(names)}.values())
    keys = {styles[index].key for index in StyleFinder(styles).find(prompt)}
    return {name for name in names if fold(name) in keys}
