"""`txst data add` in a dubbing workspace. Every file is parsed here, so that a malformed one is refused at once."""

from pathlib import Path
from typing import Any

from txst.data.index import IndexEntry
from txst.data.readers.text import Decoder
from txst.data.readers.transfer import ImportRequest, copy_source
from txst.dubbing.config import Params
from txst.dubbing.data.corpus import SCRIPT_FORMAT, class_counts, read_corpus, require_pairs, scripts_in
from txst.dubbing.formats.options import ReadOptions, named_columns
from txst.dubbing.lines import model_label_remarks
from txst.errors import UserError
from txst.project import Project


def import_collection(project: Project[Params], request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
    if request.style or request.labels or request.file_column or request.style_column or request.style_level:
        raise UserError("--style, --labels and their columns are for images. A script carries its own screen labels.")
    reading = ReadOptions(named_columns(request.column))
    remarks = copy_source(request.source, folder)[1]
    options: dict[str, Any] = {"license": request.license, "encoding": request.encoding}
    options |= {"columns": reading.columns or None, "script_format": SCRIPT_FORMAT}
    decoder, languages = Decoder(request.encoding), project.params.languages
    if request.kind != "corpus":
        scripts = [lines for _, lines in scripts_in(folder, languages, decoder, reading) if lines]
        remarks += list(decoder.remarks.values())[:10]
        if not scripts:
            raise UserError(f"{request.source} holds no script or text. Plain text is a .txt file.")
        layout = f"{sum(map(len, scripts)):,} lines"
        return IndexEntry(name=folder.name, layout=layout, files=len(scripts), **options), remarks
    corpus = read_corpus(folder, languages, decoder, reading)
    pairs = require_pairs(corpus, request.source, languages)
    classes = ", ".join(f"{count:,} {screen}" for screen, count in class_counts(pairs).items())
    if unlabelled := sum(not line.labelled for line in pairs):
        remarks.append(f"Lines with no screen label, which count as ON: {unlabelled:,}")
    remarks += [*model_label_remarks(pairs), *corpus.remarks]
    layout = f"{len(pairs):,} pairs ({classes})"
    return IndexEntry(name=folder.name, layout=layout, files=corpus.files, **options), remarks
