"""Resolving a kind's spellings and aliases to one style each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from txst.data.index import Exclusion
from txst.data.names import best_spelling, fold
from txst.errors import UserError
from txst.style.artists import Artist, parse_artist
from txst.style.intake.collection import Collection
from txst.style.names import Style


class StyleResolver:
    def __init__(
        self, kind: str, collections: Sequence[tuple[Collection, Iterable[str]]], excluded: Sequence[Exclusion]
    ) -> None:
        """`collections` pairs each with the spellings found in it, in the order they were added."""
        self._kind, self._leads_to = kind, dict[str, str]()
        found = [sorted(spellings) for _, spellings in collections]
        given, others = self._follow_namings([collection for collection, _ in collections])
        self._follow_other_names([spelling for spellings in found for spelling in spellings], others)
        # The earliest collection's spelling stays, so that a later delivery rewrites none of its shards.
        for spellings in found:
            by_key = defaultdict(list)
            for spelling in spellings:
                by_key[self._key(spelling)].append(self._parsed(spelling))
                others.append(spelling)
            for key, artists in by_key.items():
                names = [artist.name for artist in artists if self._plain_key(artist.name) == key]
                given.setdefault(key, best_spelling(names or [artist.name for artist in artists]))
        aliases: dict[str, dict[str, str]] = defaultdict(dict)
        for other in sorted(others, reverse=True):
            if fold(other) != fold(given.get(key := self._key(other), "")):
                aliases[key][fold(other)] = other
        self.styles = {
            key: Style(name=name, kind=kind, aliases=tuple(sorted(aliases[key].values())))
            for key, name in given.items()
        }
        self._excluded = {self._key(name) for style in excluded for name in (style.name, *style.aliases)}

    def style(self, spelling: str) -> Style:
        return self.styles[self._key(spelling)]

    def is_excluded(self, style: Style) -> bool:
        return self._key(style.name) in self._excluded

    def _follow_namings(self, collections: Sequence[Collection]) -> tuple[dict[str, str], list[str]]:
        """Returns the names that collection.yaml gives, by key, and its other spellings."""
        given: dict[str, str] = {}
        others = []
        for collection in collections:
            for spelling, naming in collection.description.styles.items():
                key = self._key(naming.name or spelling)
                if naming.name:
                    given.setdefault(key, naming.name)
                for other in (spelling, *naming.aliases):
                    if self._leads_to.setdefault(own := self._plain_key(other), key) not in (key, own):
                        raise UserError(
                            f'"{other}" names a second style in {collection.name}/collection.yaml. Keep one.'
                        )
                    self._leads_to[own] = key
                    others.append(other)
        return given, others

    def _follow_other_names(self, spellings: Sequence[str], others: list[str]) -> None:
        """After "Titian (Tiziano Vecellio)", both are his. A name that two artists claim stays its own."""
        claims = defaultdict(set)
        for artist in map(self._parsed, spellings):
            if artist.other_name:
                claims[artist.other_name].add(self._key(artist.name))
        for name, (key, *rivals) in claims.items():
            if not rivals and self._plain_key(name) not in self._leads_to and self._key(name) != key:
                self._leads_to[self._plain_key(name)] = key
                others.append(name)

    def _parsed(self, spelling: str) -> Artist:
        return parse_artist(spelling) if self._kind == "artists" else Artist(spelling)

    def _plain_key(self, spelling: str) -> str:
        return parse_artist(spelling).key if self._kind == "artists" else fold(spelling)

    def _key(self, spelling: str) -> str:
        key, visited = self._plain_key(spelling), set()
        while key not in visited:
            visited.add(key)
            key = self._leads_to.get(key, key)
        return key
