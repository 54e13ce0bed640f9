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
        """`collections` pairs each collection with the spellings found in it, in the order they were added."""
        self._kind, self._alias_of = kind, dict[str, str]()
        self._names: dict[str, str] = {}  # the name to display, by key
        self._spellings: list[str] = []
        sorted_spellings = [sorted(spellings) for _, spellings in collections]
        for collection, _ in collections:
            self._add_declared_aliases(collection)
        self._add_bracketed_aliases(spelling for spellings in sorted_spellings for spelling in spellings)
        # The earliest collection's spelling stays, so that a later delivery rewrites none of its shards.
        for spellings in sorted_spellings:
            by_key = defaultdict(list)
            for spelling in spellings:
                by_key[self._key(spelling)].append(self._parsed(spelling))
                self._spellings.append(spelling)
            for key, artists in by_key.items():
                names = [artist.name for artist in artists if self._plain_key(artist.name) == key]
                self._names.setdefault(key, best_spelling(names or [artist.name for artist in artists]))
        aliases: dict[str, dict[str, str]] = defaultdict(dict)
        for other in sorted(self._spellings, reverse=True):
            if fold(other) != fold(self._names.get(key := self._key(other), "")):
                aliases[key][fold(other)] = other
        self.styles = {
            key: Style(name=name, kind=kind, aliases=tuple(sorted(aliases[key].values())))
            for key, name in self._names.items()
        }
        self._excluded = {self._key(name) for style in excluded for name in (style.name, *style.aliases)}

    def style(self, spelling: str) -> Style:
        return self.styles[self._key(spelling)]

    def is_excluded(self, style: Style) -> bool:
        return self._key(style.name) in self._excluded

    def _add_declared_aliases(self, collection: Collection) -> None:
        for spelling, naming in collection.description.styles.items():
            key = self._key(naming.name or spelling)
            if naming.name:
                self._names.setdefault(key, naming.name)
            for alias in (spelling, *naming.aliases):
                if self._alias_of.setdefault(plain_key := self._plain_key(alias), key) not in (key, plain_key):
                    raise UserError(f'"{alias}" names a second style in {collection.name}/collection.yaml. Keep one.')
                self._alias_of[plain_key] = key
                self._spellings.append(alias)

    def _add_bracketed_aliases(self, spellings: Iterable[str]) -> None:
        """After "Titian (Tiziano Vecellio)", both names mean Titian. A name that two artists share is no alias."""
        artists_of = defaultdict(set)
        for artist in map(self._parsed, spellings):
            if artist.other_name:
                artists_of[artist.other_name].add(self._key(artist.name))
        for name, (key, *rivals) in artists_of.items():
            if not rivals and self._plain_key(name) not in self._alias_of and self._key(name) != key:
                self._alias_of[self._plain_key(name)] = key
                self._spellings.append(name)

    def _parsed(self, spelling: str) -> Artist:
        return parse_artist(spelling) if self._kind == "artists" else Artist(spelling)

    def _plain_key(self, spelling: str) -> str:
        return parse_artist(spelling).key if self._kind == "artists" else fold(spelling)

    def _key(self, spelling: str) -> str:
        key, visited = self._plain_key(spelling), set()
        while key not in visited:
            visited.add(key)
            key = self._alias_of.get(key, key)
        return key
