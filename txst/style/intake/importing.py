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
from txst.data.readers.transfer import ImportRequest, bins_in, copy_source
from txst.errors import UserError, is_machines_fault
from txst.project import Project
from txst.style.artists import is_unknown, parse_artist
from txst.style.config import Params
from txst.style.images import looks_like_image
from txst.style.intake import label_sources
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.coco import licenses_from
from txst.style.intake.collection import DESCRIPTION_FILE, Collection, Labels
from txst.style.intake.labels import LabelOptions, TableLabels
from txst.style.intake.layouts import BY_FOLDER, Layout, is_named_as_image, is_no_artist, possible_styles, recognise
from txst.style.intake.makers import may_be_several, respelt
from txst.style.intake.wrappers import wrappers_in
from txst.support.console import counted, some

LABELLING_HINT = (
    'If they are all one style, add --style "NAME"; if a table names each file\'s style, add --labels FILE; '
    "if a folder does, add --style-level N."
)


def add_collection(project: Project[Params], request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    """`import_collection`, with a remark on the styles that are still too small to train on."""
    entry, remarks = import_collection(request, folder)
    minimum, totals = project.params.curate.min_per_style, Counter[str]()
    for added in (*Index.read(project.workspace.data / request.kind).collections, entry):
        totals.update({fold(style): count for style, count in added.classes.items()})
    if rare := [style for style in entry.classes if totals[fold(style)] < minimum]:
        remarks.append(f"Left out of training until it has {minimum} pictures (curate.min_per_style): {some(rare)}")
    return entry, remarks


def import_collection(request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    """Fill the empty `folder`. Returns what was found, and remarks for the user."""
    _check_options(request)
    by_folders = request.kind != "photos" and not request.style and not request.labels
    archive, remarks = copy_source(request.source, folder, request.encoding, folders_matter=by_folders)
    has_containers = not archive and any(is_container(path.name) for path in folder.rglob("*") if path.is_file())
    flags = {"style": request.style, "license": request.license, "style_level": request.style_level}
    collection = Collection.read(folder).described(**flags, archive=archive, containers=has_containers)
    description = collection.description

    with collection.opened() as entries:
        if bins := bins_in(entry.name for entry in collection.content_files(entries)):
            collection = collection.described(ignored=(*description.ignored, *bins))
            remarks.append(f"Passed over: {some(bins, 3)}")
        entries = collection.content_files(entries)
        readable = [entry for entry in entries if not entry.is_clutter and not entry.refusal]
        images = [entry.name for entry in readable if is_named_as_image(entry) or _holds_an_image(entry)]
        remarks += _nested_archive_remarks(request, readable, images)
        if request.kind == "photos":
            collection = _with_licenses(collection, readable, images)
        else:
            wrappers = wrappers_in(possible_styles(request.kind, collection, images))
            unwrapped = collection if description.wrappers else collection.described(wrappers=wrappers)
            collection = _with_labels(request, unwrapped, readable, images, remarks)
            collection = _as_meant(request.kind, collection, entries, remarks)
        layout = recognise(request.kind, collection, entries)
    styles = _count_styles(request, collection, layout, images, remarks) if request.kind != "photos" else {}
    if unlicensed := 0 if description.license else sum(name not in collection.labels.licenses for name in images):
        remarks.append(f"{unlicensed:,} of the {len(images):,} images have no known licence.")
    collection.write()
    return IndexEntry(name=folder.name, layout=layout.name, files=len(images), classes=styles), remarks


def _check_options(request: ImportRequest) -> None:
    if request.column:
        raise UserError("--column is for dialogue lists. For a table of labels, give --file-column or --style-column.")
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


def _nested_archive_remarks(request: ImportRequest, entries: Sequence[SourceFile], images: Sequence[str]) -> list[str]:
    """An archive inside an archive cannot be read in place."""
    is_parquet_readable = bool(images) or Path(request.source).is_dir()
    inner = [entry.name for entry in entries if is_container(entry.name) and not entry.name.endswith(".parquet")]
    inner += [entry.name for entry in entries if entry.name.endswith(".parquet") and not is_parquet_readable]
    remedy = f"{some(inner, 3)} inside it cannot be read there. Unpack the outer archive, and add that folder."
    if not images:
        cause = remedy if inner else "It should be a folder, a zip or a tar of them, shards, or Parquet with images."
        raise UserError(f"{request.source} holds no images. {cause}")
    return [remedy] if inner else []


def _with_licenses(collection: Collection, entries: Sequence[SourceFile], images: Sequence[str]) -> Collection:
    stems = {name.rpartition(".")[0] for name in images}
    annotations = [e for e in entries if e.name.lower().endswith(".json") and e.name.rpartition(".")[0] not in stems]
    licenses = licenses_from(annotations, images)
    return replace(collection, labels=Labels(licenses=licenses)) if licenses else collection


def _with_labels(
    request: ImportRequest, collection: Collection, entries: list[SourceFile], images: list[str], remarks: list[str]
) -> Collection:
    """A table that labels most of the files wins over the folders. Either way, the remarks say which it was."""
    description, decoder = collection.description, Decoder(request.encoding)
    options = LabelOptions(request.kind, request.file_column, request.style_column, decoder)
    table_requested = bool(request.labels or request.file_column or request.style_column)
    if not table_requested and (description.style or description.style_level or collection.labels.styles is not None):
        return collection
    folders = {} if table_requested else recognise(request.kind, collection, entries).styles
    by_folder = {name: folders[name] for name in images if name in folders and not is_no_artist(folders[name])}
    try:
        if request.labels:
            table = label_sources.from_table(request.labels, images, options)
        else:
            table = label_sources.from_delivery(collection.folder, entries, images, options)
    except UserError as error:
        if not by_folder:
            raise
        table = TableLabels(remarks=[f"Styles come from the folders, because a table could not be used. {error}"])
    if table_requested and not table.styles:
        raise UserError(" ".join([f"No table labels a file of {request.source}.", *table.remarks]))
    if table.styles and 2 * len(table.styles) < len(by_folder):
        cause = f"Styles come from the folders, because its tables label only {counted(len(table.styles), 'file')}."
        table = TableLabels(remarks=[f"{cause} To use one all the same, give it with --labels."])
    remarks += [*decoder.remarks.values(), *table.remarks[:6]]
    if not table.styles:
        is_flat = folders.keys().isdisjoint(images)
        return collection.described(style=request.fallback_style) if is_flat and not table.remarks else collection
    if table.rows_without_file:
        more = f" and {table.rows_without_file - 3:,} more" if table.rows_without_file > 3 else ""
        remarks.append(f"Label rows with no file: {', '.join(table.without_file[:3])}{more}")
    # A file with no row keeps its folder's style, if the table and the folders agree on all the others.
    shared = by_folder.keys() & table.styles.keys()
    if shared and all(parse_artist(by_folder[name]).key == parse_artist(table.styles[name]).key for name in shared):
        table.styles = by_folder | table.styles
    return replace(collection, labels=table.labels)


def _as_meant(kind: str, collection: Collection, entries: Sequence[SourceFile], remarks: list[str]) -> Collection:
    """Records what the commas in the artists' names mean, and reports each guess."""
    layout, description = recognise(kind, collection, entries), collection.description
    if description.wrappers and layout.name == BY_FOLDER:
        remarks.append(f"Taken for no style: {some(description.wrappers, 3)}. If one is, add --style-level N.")
    if kind != "artists" or description.style or description.read_as:
        return collection
    declared = {spelling for name, naming in description.styles.items() for spelling in (name, *naming.aliases)}
    read_as = respelt(spellings := set(layout.styles.values()) - declared)
    if doubtful := sorted(map(repr, filter(may_be_several, spellings - read_as.keys()))):
        remarks.append(f"Read as one artist, surname first: {some(doubtful, 3)}. Put a | between several makers.")
    if lists := [repr(old) for old, new in read_as.items() if parse_artist(old).key != parse_artist(new).key]:
        remarks.append(f"Read as several makers: {some(lists, 3)}. If not so, correct read_as in {DESCRIPTION_FILE}.")
    return collection.described(read_as=read_as)


def _count_styles(
    request: ImportRequest, collection: Collection, layout: Layout, images: Sequence[str], remarks: list[str]
) -> dict[str, int]:
    """The number of images of each style."""
    spellings = Counter(layout.styles[name] for name in images if name in layout.styles)
    if not spellings and request.delivery and not remarks:
        raise UserError("It names no artist. Put the pictures into a folder that has the artist's name.")
    if not spellings:
        raise UserError(
            "\n".join([*remarks, f"The images in {request.source} lie in no style's folder. {LABELLING_HINT}"])
        )
    if unlabelled := [name for name in images if name not in layout.styles]:
        remarks.append(f"Images with no style, which will be rejected: {some(unlabelled, 3)}")
    has_several_artists = request.kind == "artists" and not collection.description.style
    if has_several_artists and (unknown := list(filter(is_unknown, spellings))):
        count = counted(sum(map(spellings.pop, unknown)), "image")
        remarks.append(f"Left out, because the artist is unknown: {count} ({some([*map(repr, unknown)], 3)})")
    resolver, styles = StyleResolver(request.kind, [(collection, set(spellings))], ()), Counter[str]()
    for spelling, count_of_spelling in spellings.items():
        styles[resolver.style(spelling).name] += count_of_spelling
    merged = [style for style in resolver.styles.values() if style.name in styles and style.aliases]
    remarks += [f"{style.name} is also spelt: {'; '.join(map(repr, style.aliases[:5]))}" for style in merged[:5]]
    is_by_folders = has_several_artists and collection.labels.styles is None
    if is_by_folders and (odd := [name for name in styles if is_no_artist(name)]):
        remarks.append(f"These folders look like no artist, and are taken for one: {some(odd, 3)}. {LABELLING_HINT}")
    return dict(sorted(styles.items()))
