"""`txst data add` in a style workspace: finding the images of a collection, and each one's style."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from txst.data.index import Index, IndexEntry
from txst.data.names import fold
from txst.data.readers.containers import is_container
from txst.data.readers.sources import READ_FAULTS, SourceFile
from txst.data.readers.text import Decoder
from txst.data.readers.transfer import ImportRequest, copy_source, first_few
from txst.errors import UserError, is_machines_fault
from txst.project import Project
from txst.style.artists import is_unknown, parse_artist
from txst.style.config import Params
from txst.style.images import looks_like_image
from txst.style.intake import label_sources
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.coco import licenses_from
from txst.style.intake.collection import DESCRIPTION_FILE, LABELS_FILE, Collection, Labels
from txst.style.intake.labels import LabelOptions, Reading
from txst.style.intake.layouts import Layout, is_named_as_image, is_no_artist, recognise
from txst.support.console import counted, some

OPTIONS = (
    'If they are all one style, add --style "NAME"; if a table names each file\'s style, add --labels FILE; '
    "if a folder does, add --style-level N."
)


def add_collection(project: Project[Params], request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    """`import_collection`, with a remark on the styles that are still too small to train on."""
    entry, remarks = import_collection(request, folder)
    earlier, least = Index.read(project.workspace.data / request.kind).collections, project.params.curate.min_per_style
    totals = sum((Counter({fold(k): n for k, n in own.classes.items()}) for own in (*earlier, entry)), Counter[str]())
    if rare := [style for style in entry.classes if totals[fold(style)] < least]:
        remarks.append(f"Left out of training until it has {least} pictures (curate.min_per_style): {some(rare)}")
    return entry, remarks


def import_collection(request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    """Fill the empty `folder`. Returns what was found, and remarks for the user."""
    _check(request)
    archive, remarks = copy_source(request.source, folder)
    delivered = Collection.read(folder)
    given = {"style": request.style, "license": request.license, "archive": archive, "style_level": request.style_level}
    given["containers"] = not archive and any(is_container(path.name) for path in folder.rglob("*") if path.is_file())
    description = delivered.description.model_copy(update={key: value for key, value in given.items() if value})
    collection = Collection(folder, description, delivered.labels)

    with collection.opened() as entries:
        entries = [entry for entry in entries if archive or entry.name not in (DESCRIPTION_FILE, LABELS_FILE)]
        readable = [entry for entry in entries if not entry.is_clutter and not entry.refusal]
        images = [entry.name for entry in readable if is_named_as_image(entry) or _holds_an_image(entry)]
        remarks += _unopened(request, readable, images)
        if request.kind == "photos":
            collection = _with_licenses(collection, readable, images)
        else:
            collection = _labelled(request, collection, readable, images, remarks)
        layout = recognise(request.kind, collection, entries)
    styles = _styles(request, collection, layout, images, remarks) if request.kind != "photos" else {}
    if unlicensed := 0 if description.license else sum(name not in collection.labels.licenses for name in images):
        remarks.append(f"{unlicensed:,} of the {len(images):,} images have no known licence.")
    collection.write()
    return IndexEntry(name=folder.name, layout=layout.name, files=len(images), classes=styles), remarks


def _check(request: ImportRequest) -> None:
    by_table = request.labels or request.file_column or request.style_column
    if request.kind == "photos" and (request.style or by_table or request.style_level):
        raise UserError("Photos have no style; leave out --style and --labels.")
    if request.style is not None and (by_table or not request.style.strip()):
        raise UserError("Give either --style with a name, or --labels.")
    if request.style_level and (by_table or request.style):
        raise UserError("--style-level takes the styles from folders. Leave out --style and the options for a table.")
    if request.labels and not request.labels.is_file():
        raise UserError(f"There is no label file {request.labels}.")


def _holds_an_image(entry: SourceFile) -> bool:
    if entry.name.lower().endswith((".json", ".txt")):  # a shard has one of each for every picture
        return False
    try:
        with entry.open() as file:
            return looks_like_image(file.read(32))
    except READ_FAULTS as error:
        if is_machines_fault(error):
            raise
        return False


def _unopened(request: ImportRequest, entries: Sequence[SourceFile], images: Sequence[str]) -> list[str]:
    """An archive inside an archive cannot be read in place."""
    inner = [entry.name for entry in entries if is_container(entry.name) and not entry.name.endswith(".parquet")]
    inner += [
        e.name for e in entries if e.name.endswith(".parquet") and not images and not Path(request.source).is_dir()
    ]
    remedy = f"{first_few(inner)} inside it cannot be read there. Unpack the outer archive, and add that folder."
    if not images:
        cause = remedy if inner else "It should be a folder, a zip or a tar of them, shards, or Parquet with images."
        raise UserError(f"{request.source} holds no images. {cause}")
    return [remedy] if inner else []


def _with_licenses(collection: Collection, entries: Sequence[SourceFile], images: Sequence[str]) -> Collection:
    stems = {name.rpartition(".")[0] for name in images}
    annotations = [e for e in entries if e.name.lower().endswith(".json") and e.name.rpartition(".")[0] not in stems]
    licenses = licenses_from(annotations, images)
    return replace(collection, labels=Labels(licenses=licenses)) if licenses else collection


def _labelled(
    request: ImportRequest,
    collection: Collection,
    entries: Sequence[SourceFile],
    images: Sequence[str],
    remarks: list[str],
) -> Collection:
    """A table that labels most of the files wins over the folders. Either way, the remarks say which it was."""
    description, decoder = collection.description, Decoder(request.encoding)
    options = LabelOptions(request.kind, request.file_column, request.style_column, decoder)
    is_asked = bool(request.labels or request.file_column or request.style_column)
    if not is_asked and (description.style or description.style_level or collection.labels.styles is not None):
        return collection
    folders = {} if is_asked else recognise(request.kind, collection, entries).styles
    by_folder = {name: folders[name] for name in images if name in folders and not is_no_artist(folders[name])}
    try:
        if request.labels:
            reading = label_sources.from_given_table(request.labels, images, options)
        else:
            reading = label_sources.from_delivery(collection.folder, entries, images, options)
    except UserError as error:
        if not by_folder:
            raise
        reading = Reading(remarks=[f"The styles are the folders', because a table could not be used. {error}"])
    if is_asked and not reading.styles:
        raise UserError(" ".join([f"No table labels a file of {request.source}.", *reading.remarks]))
    if reading.styles and 2 * len(reading.styles) < len(by_folder):
        few = f"The styles are the folders', because its tables label only {counted(len(reading.styles), 'file')}."
        reading = Reading(remarks=[f"{few} To use one all the same, give it with --labels."])
    remarks += [*decoder.remarks.values(), *reading.remarks[:6]]
    if not reading.styles:
        is_flat = folders.keys().isdisjoint(images)
        one_style = {"style": request.fallback_style} if is_flat and not reading.remarks else {}
        return replace(collection, description=description.model_copy(update=one_style))
    if reading.rows_without_file:
        more = f" and {reading.rows_without_file - 3:,} more" if reading.rows_without_file > 3 else ""
        remarks.append(f"Label rows with no file: {', '.join(reading.without_file[:3])}{more}")
    # A file with no row keeps its folder's style, if the table and the folders agree on all the others.
    shared = by_folder.keys() & reading.styles.keys()
    if shared and all(parse_artist(by_folder[name]).key == parse_artist(reading.styles[name]).key for name in shared):
        reading.styles = by_folder | reading.styles
    return replace(collection, labels=reading.labels)


def _styles(
    request: ImportRequest, collection: Collection, layout: Layout, images: Sequence[str], remarks: list[str]
) -> dict[str, int]:
    """The number of images of each."""
    spellings = Counter(layout.styles[name] for name in images if name in layout.styles)
    if not spellings and request.delivery and not remarks:
        raise UserError("It names no artist. Put the pictures into a folder that has the artist's name.")
    if not spellings:
        raise UserError("\n".join([*remarks, f"The images in {request.source} lie in no style's folder. {OPTIONS}"]))
    if unlabelled := [name for name in images if name not in layout.styles]:
        remarks.append(f"Images with no style, which will be rejected: {first_few(unlabelled)}")
    unknown = [
        own for own in spellings if request.kind == "artists" and not collection.description.style and is_unknown(own)
    ]
    if unknown:
        count = counted(sum(map(spellings.pop, unknown)), "image")
        remarks.append(f"Left out, because the artist is unknown: {count} ({first_few([*map(repr, unknown)])})")
    resolver, styles = StyleResolver(request.kind, [(collection, set(spellings))], ()), Counter[str]()
    for spelling, count_of_spelling in spellings.items():
        styles[resolver.style(spelling).name] += count_of_spelling
    merged = [style for style in resolver.styles.values() if style.name in styles and style.aliases]
    remarks += [f"{style.name} is also spelt: {'; '.join(map(repr, style.aliases[:5]))}" for style in merged[:5]]
    is_by_folders = request.kind == "artists" and collection.labels.styles is None and not collection.description.style
    if is_by_folders and (odd := [name for name in styles if is_no_artist(name)]):
        remarks.append(f"These folders look like no artist, and are taken for one: {first_few(odd)}. {OPTIONS}")
    return dict(sorted(styles.items()))
