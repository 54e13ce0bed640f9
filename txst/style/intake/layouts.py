"""Telling each file's style from how a download is laid out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from txst.data.names import fold
from txst.data.readers.containers import is_container
from txst.data.readers.sources import SourceFile
from txst.style.images import SUFFIXES
from txst.style.intake.collection import Collection

# WikiArt's folders. They name movements, and the artist is in the file name.
MOVEMENTS = frozenset(
    map(
        fold,
        """Abstract_Expressionism Action_painting Analytical_Cubism Art_Nouveau Art_Nouveau_Modern Baroque
        Color_Field_Painting Contemporary_Realism Cubism Early_Renaissance Expressionism Fauvism High_Renaissance
        Impressionism Mannerism_Late_Renaissance Minimalism Naive_Art_Primitivism New_Realism Northern_Renaissance
        Pointillism Pop_Art Post_Impressionism Realism Rococo Romanticism Symbolism Synthetic_Cubism Ukiyo_e""".split(),
    )
)
_PACKAGING = re.compile(
    r"(images?|img|data|dataset|dtd|wikiart|artists|paintings|textures|train|training|test|val|validation) ?\d*"
)
_COPIES = re.compile(
    r"(full|resized|thumbs?|thumbnails?|originals?|large|medium|small|raw"
    r"|processed|cropped|jpe?g|png) ?(size|images?)? ?\d*"
)
_NUMBERED = re.compile(r"(batch|part|shard|folder|set|disk|box|class|chunk|scans?|new folder|download)?[ \dx]*(px)?")
BY_FOLDER = "a folder per style"
_COPY_NUMBER = re.compile(r"[ _-]*\d*\.\w+$")
_ARTIST_PREFIX = re.compile(r"([^_]*[^\W\d_][^_]*)_.")


@dataclass(frozen=True)
class Layout:
    name: str
    styles: dict[str, str]  # entry name -> style, as spelt there


def is_named_as_image(entry: SourceFile) -> bool:
    return not entry.is_clutter and PurePosixPath(entry.name).suffix.lower() in SUFFIXES


def is_no_artist(folder: str) -> bool:
    return bool(_NUMBERED.fullmatch(key := fold(folder)) or _COPIES.fullmatch(key)) or key in MOVEMENTS


def recognise(kind: str, collection: Collection, entries: Sequence[SourceFile]) -> Layout:
    """Stored collections are read by this, so its rules must stay. What `add` decides is in the description."""
    layout, read_as = _as_spelt(kind, collection, entries), collection.description.read_as
    return Layout(layout.name, {name: read_as.get(style, style) for name, style in layout.styles.items()})


def possible_styles(kind: str, collection: Collection, images: Sequence[str]) -> list[list[str]]:
    """For each image, the folders of its path that could name its style, from the top."""
    skipped, folders = _wrapper_depth(collection, images), [name.rpartition("/")[0] for name in images]
    possible = {folder: _style_folders(folder.split("/")[skipped:], kind) for folder in set(folders)}
    return [possible[folder] for folder in folders]


def _as_spelt(kind: str, collection: Collection, entries: Sequence[SourceFile]) -> Layout:
    names = [entry.name for entry in entries if not entry.is_clutter and not entry.refusal]
    if kind == "photos":
        return Layout("COCO, with licences from its annotations" if collection.labels.licenses else "photos", {})
    if style := collection.description.style:
        return Layout("one style", dict.fromkeys(names, style))
    if collection.labels.styles is not None:
        return Layout("label file", collection.labels.styles)

    if level := collection.description.style_level:
        styles = {name: name.split("/")[level - 1] for name in names if name.count("/") >= level}
        return Layout(f"folders at level {level}", styles)

    images = [entry.name for entry in entries if is_named_as_image(entry) and not entry.refusal] or names
    folders = {name.rpartition("/")[0] for name in names}
    movements = {folder for folder in folders if fold(folder.rpartition("/")[2]) in MOVEMENTS}
    by_file_name = {
        name: match[1]
        for name in names
        if (match := _ARTIST_PREFIX.match(name.rpartition("/")[2])) and fold(match[1]) not in MOVEMENTS
    }
    like_wikiart = sum(name in by_file_name and name.rpartition("/")[0] in movements for name in images)
    if kind == "artists" and 2 * like_wikiart > len(images):
        return Layout("WikiArt, the artist in each file name", by_file_name)

    skipped, wrappers = _wrapper_depth(collection, images), collection.description.wrappers
    paths = {folder: [part for part in folder.split("/")[skipped:] if part not in wrappers] for folder in folders}
    style_of = {folder: next(iter(_style_folders(path, kind)), None) for folder, path in paths.items()}
    styles = {name: style for name in names if (style := style_of[name.rpartition("/")[0]])}
    # Kaggle's downloads often have smaller copies in one flat folder, each named like Edgar_Degas_12.jpg.
    known = {fold(style): style for style in style_of.values() if style}
    for name in (name for name in names if name not in styles and _COPIES.fullmatch(fold(f"/{name}".split("/")[-2]))):
        if style := known.get(fold(_COPY_NUMBER.sub("", name.rpartition("/")[2]))):
            styles[name] = style
    return Layout(BY_FOLDER, styles)


def _wrapper_depth(collection: Collection, images: Sequence[str]) -> int:
    """1 if the styles' folders all lie in one top folder, as is usual in an archive; otherwise 0."""
    tops = {name.partition("/")[0] for name in images}
    if len(tops) != 1 or not all(_style_folders(name.split("/")[1:-1]) for name in images):
        return 0
    return int(bool(collection.description.archive) or fold(tops.pop()) == fold(collection.name))


def _style_folders(folders: Sequence[str], kind: str = "") -> list[str]:
    """The folders that are not generic, as "images" is. For artists, a movement or a number is the last choice."""
    candidates = [name for name in folders if name.strip() and not is_container(name)]
    candidates = [name for name in candidates if not _PACKAGING.fullmatch(fold(name))]
    if kind == "artists":
        candidates = [name for name in candidates if not _COPIES.fullmatch(fold(name))]
        candidates = [name for name in candidates if not is_no_artist(name)] or candidates
    return candidates
