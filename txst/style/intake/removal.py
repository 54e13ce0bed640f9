"""Finding the style that a user asks to remove or erase."""

from collections.abc import Mapping, Sequence

from txst.data.collections import check_out_indexes
from txst.data.index import Exclusion, Index
from txst.data.names import fold
from txst.errors import UserError
from txst.ops.dvc import versioning
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.project import Project
from txst.style.artists import parse_artist, qualifier_words
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.collection import DESCRIPTION_FILE, collections_in
from txst.style.names import Style
from txst.style.prompts.names import StyleFinder
from txst.style.vocabulary import ARTISTS
from txst.support.console import some

UNKNOWN_KIND = ""  # of a style whose collection is gone, and which only the registry still lists


def find_style(project: Project, name: str) -> Exclusion:
    """An artist who is only in the built-in vocabulary must be given by full name."""
    styles = _known_styles(project.workspace, check_out_indexes(project), project.registry.versions())
    keys = {fold(known) for style in styles for known in (style.name, *style.aliases)}
    artist = next((artist for artist in ARTISTS if fold(artist) == fold(name)), None)
    if artist and not any(f" {fold(artist)} " in f" {key} " for key in keys):
        return Exclusion(name=artist, kind=UNKNOWN_KIND)
    return _find(styles, name)


def _known_styles(workspace: Workspace, indexes: Mapping[str, Index], versions: Sequence[Version]) -> list[Style]:
    trained = (name for version in versions if version.lineage for name in version.lineage.classes)
    styles = {fold(name): Style(name=name, kind=UNKNOWN_KIND) for name in trained}
    excluded = (Style(**exclusion.model_dump()) for index in indexes.values() for exclusion in index.excluded)
    styles |= {style.key: style for style in excluded}
    for kind, index in indexes.items():
        descriptions = [workspace.data / kind / entry.name / DESCRIPTION_FILE for entry in index.collections]
        if missing := [path for path in descriptions if not path.exists()]:
            versioning.pull(workspace, *missing)
        listed = {entry.name: entry.classes for entry in index.collections}
        collections = collections_in(workspace.data / kind)
        spellings = [(collection, listed.get(collection.name, {})) for collection in collections]
        styles |= {style.key: style for style in StyleResolver(kind, spellings, ()).styles.values()}
    return list(styles.values())


def _find(styles: Sequence[Style], name: str) -> Exclusion:
    """By a whole name or alias, or by words that only one style has. A prompt may match loosely; a removal must not."""
    key = parse_artist(name).key
    exact = [s for s in styles if any(parse_artist(spelling).key == key for spelling in (s.name, *s.aliases))]
    exact = [style for style in exact if style.key == fold(name)] or exact
    equally_qualified = (style for style in styles if bool(qualifier_words(style.name)) == bool(qualifier_words(name)))
    matches = exact or [style for style in equally_qualified if f" {fold(name)} " in f" {style.key} "]
    if len(matches) > 1:
        raise UserError(f'"{name}" is ambiguous: {some([style.name for style in matches])}. Give the whole name.')
    try:
        suggestions = [] if exact else StyleFinder(styles).find(name)
    except UserError as error:
        raise UserError(f'No collection is named "{name}"; `txst data list` has them. {error}') from error
    if not matches:
        raise UserError(f'"{name}" is not the name of one style. Did you mean "{styles[suggestions[0]].name}"?')
    return Exclusion(**matches[0].model_dump())
