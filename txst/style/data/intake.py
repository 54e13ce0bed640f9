"""`txst data add` in a style workspace: finding the images of a collection, and each one's style."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from txst.errors import UserError, is_machines_fault
from txst.ingest.index import IndexEntry
from txst.ingest.sources import READ_FAULTS, SourceFile, open_source
from txst.ingest.tables import MAX_TABLE_BYTES, TABLE_SUFFIXES
from txst.ingest.transfer import ImportRequest, copy_source, first_few
from txst.style.data.aliases import StyleResolver
from txst.style.data.coco import licenses_from
from txst.style.data.collection import DESCRIPTION_FILE, LABELS_FILE, Collection, Labels
from txst.style.data.labels import read_labels
from txst.style.data.layouts import is_named_as_image, recognise
from txst.style.images import looks_like_image


def import_collection(request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    """Fill the empty `folder`. Returns what was found, and remarks for the user."""
    if request.kind == "photos" and (request.style or request.labels):
        raise UserError("Photos have no style; leave out --style and --labels.")
    if request.style is not None and (request.labels or not request.style.strip()):
        raise UserError("Give either --style with a name, or --labels.")
    if request.labels and not request.labels.is_file():
        raise UserError(f"There is no label file {request.labels}.")
    archive, remarks = copy_source(request.source, folder)
    delivered = Collection.read(folder)
    given = {"style": request.style, "license": request.license, "archive": archive}
    description = delivered.description.model_copy(update={key: value for key, value in given.items() if value})
    collection = Collection(folder, description, delivered.labels)

    with open_source(collection.source) as entries:
        entries = [entry for entry in entries if archive or entry.name not in (DESCRIPTION_FILE, LABELS_FILE)]
        readable = [entry for entry in entries if not entry.is_clutter and not entry.refusal]
        images = [entry.name for entry in readable if is_named_as_image(entry) or _holds_an_image(entry)]
        if not images:
            raise UserError(f"{request.source} holds no images. It should be a folder, a zip or a tar of them.")
        collection = Collection(folder, description, _labels(request, collection, readable, images))
        layout = recognise(request.kind, collection, entries)
    resolver = StyleResolver(request.kind, [(collection, set(layout.styles.values()))], ())
    styles = Counter(resolver.style(layout.styles[name]).name for name in images if name in layout.styles)
    if request.kind != "photos" and not styles:
        raise UserError(
            f"The images in {request.source} lie in no style's folder. "
            'If they are all one style, add --style "NAME"; if a table names each file\'s style, add --labels FILE.'
        )
    if request.kind != "photos" and (unlabelled := [name for name in images if name not in layout.styles]):
        remarks.append(f"Images with no style, which will be rejected: {first_few(unlabelled)}")
    if collection.labels.rows_without_file:
        remarks.append(f"Label rows with no file: {first_few(collection.labels.rows_without_file)}")
    collection.write()
    return IndexEntry(
        name=folder.name, layout=layout.name, files=len(images), classes=dict(sorted(styles.items()))
    ), remarks


def _holds_an_image(entry: SourceFile) -> bool:
    try:
        with entry.open() as file:
            return looks_like_image(file.read(32))
    except READ_FAULTS as error:
        if is_machines_fault(error):
            raise
        return False


def _labels(
    request: ImportRequest, collection: Collection, entries: Sequence[SourceFile], images: Sequence[str]
) -> Labels:
    if request.kind == "photos":
        licenses = licenses_from([entry for entry in entries if entry.name.lower().endswith(".json")], images)
        return Labels(licenses=licenses) if licenses else collection.labels
    if request.labels:
        with open_source(request.labels) as (table,):
            return read_labels(table.name, _table_bytes(table), images, lambda name: _beside(request.labels, name))
    tables = [entry for entry in entries if PurePosixPath(entry.name).suffix.lower() in TABLE_SUFFIXES]
    if not tables or recognise(request.kind, collection, entries).styles.keys() & images:
        return collection.labels
    if len(tables) > 1:
        tables = [entry for entry in tables if entry.name.endswith("all_data_info.csv")] or tables  # Painter by Numbers
    if len(tables) > 1:
        raise UserError(
            f"Several tables could hold the labels: {first_few([t.name for t in tables])}. Name one with --labels."
        )
    return read_labels(tables[0].name, _table_bytes(tables[0]), images, lambda name: None)


def _beside(path: Path | None, name: str) -> bytes | None:
    return path.with_name(name).read_bytes() if path and path.with_name(name).is_file() else None


def _table_bytes(entry: SourceFile) -> bytes:
    if entry.size > MAX_TABLE_BYTES:
        raise UserError(f"{entry.name} is over the limit of {MAX_TABLE_BYTES // 2**20} MiB for a label file. Split it.")
    with entry.open() as file:
        return file.read()
