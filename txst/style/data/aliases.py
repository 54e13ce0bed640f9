"""Resolving a kind's spellings and aliases to one style each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from txst.errors import UserError
from txst.ingest.index import Exclusion
from txst.ingest.names import best_spelling, fold
from txst.style.data.collection import Collection
from txst.style.names import Style


class StyleResolver:
    def __init__(
        self, kind: str, collections: Sequence[tuple[Collection, Iterable[str]]], excluded: Sequence[Exclusion]
    ) -> None:
        """`collections` pairs each with the spellings found in it, in the order they were added."""
        self._leads_to: dict[str, str] = {}
        given: dict[str, str] = {}
        aliases: dict[str, set[str]] = defaultdict(set)
        for collection, _ in collections:
            for spelling, naming in collection.description.styles.items():
                key = self._key(naming.name or spelling)
                if naming.name:
                    given.setdefault(key, naming.name)
                for other in (spelling, *naming.aliases):
                    if self._leads_to.setdefault(fold(other), key) not in (key, fold(other)):
                        raise UserError(
                            f'"{other}" names a second style in {collection.name}/collection.yaml. Keep one.'
                        )
                    self._leads_to[fold(other)] = key
                    aliases[fold(other)].add(other)

        # The earliest collection's spelling stays, so that a later delivery rewrites none of its shards.
        for _, spellings in collections:
            found = defaultdict(list)
            for spelling in spellings:
                found[self._key(spelling)].append(spelling)
            for key, written in found.items():
                given.setdefault(key, best_spelling([s for s in written if fold(s) == key] or written))
        others = defaultdict(list)
        for alias_key, written_aliases in aliases.items():
            if alias_key != fold(given.get(self._key(alias_key), "")):
                others[self._key(alias_key)].append(min(written_aliases))
        self.styles = {
            key: Style(name=name, kind=kind, aliases=tuple(sorted(others[key]))) for key, name in given.items()
        }
        self._excluded = {self._key(name) for style in excluded for name in (style.name, *style.aliases)}

    def style(self, spelling: str) -> Style:
        return self.styles[self._key(spelling)]

    def is_excluded(self, style: Style) -> bool:
        return self._key(style.name) in self._excluded

    def _key(self, spelling: str) -> str:
        key, visited = fold(spelling), set()
        while key not in visited:
            visited.add(key)
            key = self._leads_to.get(key, key)
        return key
