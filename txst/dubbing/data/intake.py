"""`txst data add` in a dubbing workspace. The files are read now, so that a malformed one never gets in."""

from pathlib import Path

from txst.dubbing.data.corpus import class_counts, read_corpus, require_pairs, scripts_in
from txst.dubbing.languages import Languages
from txst.errors import UserError
from txst.ingest.index import IndexEntry
from txst.ingest.transfer import ImportRequest, copy_source


def import_collection(request: ImportRequest, folder: Path, languages: Languages) -> tuple[IndexEntry, list[str]]:
    if request.style or request.labels or request.license:
        raise UserError("--style, --labels and --license are for images. A script carries its own screen labels.")
    remarks = copy_source(request.source, folder)[1]
    if request.kind != "corpus":
        scripts = [lines for _, lines in scripts_in(folder, languages) if lines]
        if not scripts:
            raise UserError(f"{request.source} holds no script or text. Plain text is a .txt file.")
        layout = f"{sum(map(len, scripts)):,} lines"
        return IndexEntry(name=folder.name, layout=layout, files=len(scripts)), remarks
    corpus = read_corpus(folder, languages)
    pairs = require_pairs(corpus, request.source, languages)
    classes = ", ".join(f"{count:,} {screen}" for screen, count in class_counts(pairs).items())
    if unlabelled := sum(not line.labelled for line in pairs):
        remarks.append(f"Lines with no screen label, which count as ON: {unlabelled:,}")
    if halves := [line.place for line in corpus.lines if not (line.source and line.target)]:
        remarks.append(f"Lines that lack one language, and will be rejected: {len(halves):,}, first at {halves[0]}")
    if corpus.unused:
        remarks.append(f"Files with no pairs of lines, and so not used: {', '.join(corpus.unused[:10])}")
    return IndexEntry(name=folder.name, layout=f"{len(pairs):,} pairs ({classes})", files=corpus.files), remarks
