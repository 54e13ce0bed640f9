"""Which folders of a download only wrap the others, as Takeout/Google Photos does, and so name no style."""

import re
from collections.abc import Sequence
from statistics import median_low

from txst.data.names import fold
from txst.style.artists import PART_OF_A_WORK, parse_artist
from txst.style.intake.layouts import is_no_artist
from txst.style.vocabulary import ARTISTS

# What a cloud, a camera or a backup puts around people's own folders.
_EXPORT = re.compile(
    r"(takeout|drive download|onedrive|dcim|photos from)( \d\w*)*|google (photos|fotos?|drive|фото|フォト|포토|相册)"
    r"|(my |icloud )?drive|shared drives|dropbox|icloud photos|(my )?(pictures|documents)|desktop|downloads"
)
_HOLDER_WORDS = re.compile(
    r"\b(art|artworks?|artists|painters|collections?|exports?|backups?|archives?|library|photos|pictures|images|scans"
    r"|files|styles|textures|museum|gallery|project|shared?|users|home|volumes?|delivery|dataset|final|my|new|misc)\b"
)
_SUBJECT_WORDS = re.compile(
    r"\b(oils?|water ?colou?rs?|pastels?|sketch(es|books?)?|stud(y|ies)|etchings|engravings|woodcuts|lithographs"
    r"|portraits?|(land|sea|city)scapes?|still li[fv]es?|nudes|flowers|details|views|scenes|on (paper|canvas))\b"
)
_LIKE_A_TITLE = re.compile(r"^the |(ies|[^aeiouns]s)$")  # "Water Lilies" or "Old Masters"
_PLAINLY_NOT, _UNCLEAR, _LIKE_A_NAME, _KNOWN_ARTIST = range(4)
_KNOWN_KEYS = frozenset(parse_artist(name).key for name in ARTISTS)


def wrappers_in(paths: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """`paths` has each image's folders. One that holds all the others wraps them, unless it is more like an artist."""
    exports = sorted(filter(lambda name: _EXPORT.fullmatch(fold(name)), {name for path in paths for name in path}))
    paths = [kept for path in paths if (kept := [name for name in path if name not in exports])]
    chain: list[str] = []
    while len(below := {path[len(chain)] for path in paths if path[len(chain) :]}) == 1:
        chain += below
    loose = sum(len(path) <= len(chain) for path in paths)
    if below:
        # Pictures that lie loose beside subfolders suggest one artist's folder, so they settle a tie.
        rival = max(map(_likeness, chain), default=_PLAINLY_NOT)
        likeness = median_low(map(_likeness, below)) if rival else max(map(_likeness, below))
        if (likeness > rival or (likeness == rival > _PLAINLY_NOT and not loose)) and 2 * loose < len(paths):
            return (*exports, *(name for name in chain if name not in below))
    depth = min(map(len, paths), default=0)  # no image may lose its style
    style = max(chain[:depth], key=_likeness, default=None)
    return (*exports, *chain[: chain.index(style) if style else 0])


def _likeness(folder: str) -> int:
    """How much it looks like an artist's name."""
    artist = parse_artist(folder)
    if artist.key in _KNOWN_KEYS:
        return _KNOWN_ARTIST
    words = fold(artist.name)
    patterns = _HOLDER_WORDS, _SUBJECT_WORDS, PART_OF_A_WORK, re.compile(r"\d")
    if is_no_artist(folder) or any(pattern.search(words) for pattern in patterns):
        return _PLAINLY_NOT
    has_surname = " " in words or max(words, default="") > "\u3000"  # East Asian names have no space
    return _LIKE_A_NAME if has_surname and not _LIKE_A_TITLE.search(words) else _UNCLEAR
