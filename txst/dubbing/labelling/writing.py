"""A labelled script as a table or as DAPT, in the forms that the corpus reader takes."""

import io
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Any

from lxml import etree

from txst.dubbing.formats.dapt import DAPTM, ID, LANG, TT, TTM, TXST
from txst.dubbing.formats.tables import delimited
from txst.dubbing.labelling.labeller import Labelled
from txst.dubbing.languages import Languages
from txst.dubbing.lines import MODEL_LABELLED, Line
from txst.errors import UserError

TABLES, DAPT = (".csv", ".tsv", ".xlsx"), (".dapt", ".ttml", ".xml")
TTP = "{http://www.w3.org/ns/ttml#parameter}"


def require_format(out: PurePath) -> None:
    if out.suffix.lower() not in (*TABLES, *DAPT):
        raise UserError(f"Labels are written as a table or as DAPT. End -o in one of: {' '.join([*TABLES, *DAPT])}")


def written(found: Sequence[Labelled], out: PurePath, languages: Languages) -> bytes:
    if (suffix := out.suffix.lower()) in DAPT:
        return _dapt(found, languages)
    records = rows_of(found)
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    return _workbook(rows) if suffix == ".xlsx" else delimited(rows, "\t" if suffix == ".tsv" else ",")


def rows_of(found: Sequence[Labelled]) -> list[dict[str, str]]:
    has_speakers = any(each.line.speaker for each in found)
    return [_row(each) | ({"speaker": each.line.speaker} if has_speakers else {}) for each in found]


def _row(labelled: Labelled) -> dict[str, str]:
    """Times are in seconds, because a spreadsheet drops the hours of a clock time when it saves a CSV file."""
    line, confidence = labelled.line, labelled.confidence
    start, end = (f"{max(0, time):.3f}" for time in line.times) if line.times else ("", "")
    has_spans = line.screen == "MIXED" and line.by_word
    return {
        "start": start,
        "end": end,
        "source": line.with_span_tags if has_spans else line.source,
        "target": line.target,
        "screen": "MIXED" if has_spans else _on_screen(line) if line.labelled else "",
        "confidence": "" if confidence is None else f"{confidence:.2f}",
        "label_status": MODEL_LABELLED if line.by_model else "given" if line.labelled else "",
    }


def _on_screen(line: Line) -> str:
    """In DAPT's words, where a mixed line is named by how it starts."""
    return line.screen if line.screen != "MIXED" else "ON_OFF" if line.states[0] else "OFF_ON"


def _workbook(rows: Sequence[Sequence[str]]) -> bytes:
    import openpyxl

    page = (book := openpyxl.Workbook()).active
    for row, cells in enumerate(rows, start=1):
        for column, text in enumerate(cells, start=1):
            page.cell(row, column, text).data_type = "s"  # so that no line is a formula
    page.column_dimensions["C"].width = page.column_dimensions["D"].width = 60
    book.save(out := io.BytesIO())
    return out.getvalue()


def _dapt(found: Sequence[Labelled], languages: Languages) -> bytes:
    """DAPT labels only whole events, so the spans, the confidence and the status are in txst's own namespace."""
    is_translated = any(each.line.target for each in found)
    document = {
        LANG: languages.source,
        f"{TTP}contentProfiles": "http://www.w3.org/ns/ttml/profile/dapt1.0/content",
        f"{DAPTM}scriptType": "translatedTranscript" if is_translated else "originalTranscript",
        f"{DAPTM}scriptRepresents": "audio.dialogue",
        f"{DAPTM}langSrc": languages.source,
    }
    spaces: dict[Any, str] = {None: TT, "ttp": TTP, "ttm": TTM, "daptm": DAPTM, "txst": TXST}
    root = etree.Element(f"{TT}tt", document, {prefix: space[1:-1] for prefix, space in spaces.items()})
    agents = _add_characters(root, [each.line.speaker for each in found if each.line.speaker])
    body = etree.SubElement(root, f"{TT}body")
    for number, each in enumerate(found, start=1):
        line, row = each.line, _row(each)
        attributes = {
            ID: f"line{number}",
            f"{TTM}agent": agents.get(line.speaker),
            "begin": row["start"] and f"{row['start']}s",
            "end": row["end"] and f"{row['end']}s",
            f"{DAPTM}represents": "audio.dialogue",
            f"{DAPTM}onScreen": _on_screen(line) if line.labelled else "",
            f"{TXST}confidence": row["confidence"],
            f"{TXST}labelStatus": row["label_status"],
        }
        event = etree.SubElement(body, f"{TT}div", {key: value for key, value in attributes.items() if value})
        source = etree.SubElement(event, f"{TT}p")
        if row["screen"] == "MIXED":
            source.text = ""  # which keeps the printer from indenting the spans
            for on, words in groupby(line.words, key=lambda word: word[1]):
                span = etree.SubElement(source, f"{TT}span", {f"{TXST}onScreen": "ON" if on else "OFF"})
                span.text, span.tail = " ".join(word for word, _ in words), " "
        else:
            source.text = line.source
        if line.target:
            etree.SubElement(event, f"{TT}p", {LANG: languages.target}).text = line.target
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def _add_characters(root: Any, speakers: Sequence[str]) -> dict[str, str]:
    """Returns the id by which an event names each."""
    agents = {name: f"character{number}" for number, name in enumerate(dict.fromkeys(speakers), start=1)}
    if agents:
        metadata = etree.SubElement(etree.SubElement(root, f"{TT}head"), f"{TT}metadata")
        for name, key in agents.items():
            agent = etree.SubElement(metadata, f"{TTM}agent", {ID: key, "type": "character"})
            etree.SubElement(agent, f"{TTM}name", type="alias").text = name
    return agents
