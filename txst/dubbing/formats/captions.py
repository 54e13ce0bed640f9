"""YouTube's SBV through webvtt-py, and the broadcast formats SCC and EBU STL through ttconv.

No library writes EBU STL, and ttconv's SCC writer drops a caption that there is no time to transmit. So the
translations of those two are written as SRT.
"""

import logging
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import webvtt
from ttconv import model
from ttconv.scc import reader as scc
from ttconv.srt import style
from ttconv.stl.datafile import DataFile
from ttconv.time_code import ClockTime, SmpteTimeCode
from webvtt.sbv import SBVCueBlock

from txst.dubbing.formats.plain import split_lines
from txst.dubbing.formats.subtitles import cue_rows
from txst.dubbing.formats.times import Span
from txst.dubbing.formats.turns import Run, Styles, Turn, turns_of
from txst.dubbing.lines import Line, parse_line, visible
from txst.errors import UserError

LAST_CAPTION_SECONDS = 4  # for an SCC caption that is never erased
STL_HEADER_BYTES, STL_BLOCK_BYTES, STL_COMMENT_FLAG, STL_TEXT = 1024, 128, 15, 16

logging.getLogger("ttconv.scc.caption_paragraph").setLevel(logging.ERROR)  # it warns of positions, which are not kept

_SCC_ROW = re.compile(r"(\d\d[:;.,]\d\d[:;.,]\d\d[:;.,]\d\d)((?:\s+[0-9a-fA-F]{4})*+)")


@dataclass(frozen=True)
class Cue:
    place: str
    times: Span
    turns: list[Turn]


class Captions:
    def __init__(self, cues: Sequence[Cue], *, as_sbv: bool = False) -> None:
        self.cues, self.as_sbv = cues, as_sbv
        self.lines: list[Line] = [
            replace(parse_line(turn.text, place=cue.place), times=cue.times) for cue in cues for turn in cue.turns
        ]

    def written(self, translations: Sequence[str], fits: Sequence[bool]) -> bytes:
        rows, done = [], 0
        for number, cue in enumerate(self.cues, start=1):
            begin, end = (str(ClockTime.from_seconds(time)) for time in cue.times)
            if self.as_sbv:
                rows.append(f"{begin.removeprefix('0')},{end.removeprefix('0')}")
            else:
                rows += [str(number), f"{begin} --> {end}".replace(".", ",")]
            rows += [*cue_rows(cue.turns, translations[done : (done := done + len(cue.turns))]), ""]
        return "".join(f"{row}\n" for row in rows).encode()


def read_sbv(name: str, text: str) -> Captions:
    """webvtt-py passes over a block that is not a cue, so it is given one cue at a time, and nothing is lost."""
    rows = [visible(row).strip() for row in split_lines(text)]
    starts = [number for number, row in enumerate(rows) if re.match(r"\d+:\d+:\S+ ?, ?\d+:\d", row)]
    first = [number for number, row in enumerate(rows) if row][:1]
    cues = []
    for start, stop in zip(starts := sorted({*first, *starts}), [*starts[1:], len(rows)], strict=False):
        block = [rows[start].replace(" ", ""), *filter(None, rows[start + 1 : stop])]
        if not SBVCueBlock.CUE_TIMINGS_PATTERN.fullmatch(block[0]):
            example = "0:01:02.500,0:01:04.000"
            raise UserError(f'{name}:{start + 1}: expected a cue\'s times, as in {example}, not "{rows[start][:60]}".')
        for caption in webvtt.from_buffer(block, format="sbv").captions if block[1:] else ():
            begin, end = (float(ClockTime.parse(time).to_seconds()) for time in (caption.start, caption.end))
            runs = [[(part, ())] for row in caption.lines for part in row.split("[br]")]
            cues.append(Cue(f"{name}:{start + 2}", (begin, end), turns_of(runs)))
    return Captions(cues, as_sbv=True)


def read_scc(name: str, text: str) -> Captions:
    """The first channel. Roll-up and paint-on captions show a row again and again, and it is read once."""
    try:
        document = scc.to_model("\n".join(_scc_rows(name, text)))
    except (ValueError, RuntimeError, AttributeError, LookupError) as error:
        raise UserError(f"{name} is not a readable SCC file ({error}). Export it again, or as SRT.") from error
    cues: list[Cue] = []
    shown: list[list[Run]] = []
    shown_until = None
    for paragraph in _paragraphs(document):
        rows = new = _rows(paragraph)
        mode = paragraph.get_region().get_id() if paragraph.get_begin() == shown_until else ""
        if mode.startswith("paint"):
            new = [row for row in rows if row not in shown]
        elif mode.startswith("rollup"):
            new = rows[max(kept for kept in range(len(shown) + 1) if shown[len(shown) - kept :] == rows[:kept]) :]
        shown, shown_until, begin = rows, paragraph.get_end(), float(paragraph.get_begin() or 0)
        if new:
            times = begin, float(paragraph.get_end() or begin + LAST_CAPTION_SECONDS)
            cues.append(Cue(f"{name}, caption {len(cues) + 1}", times, turns_of(new)))
    return Captions(cues)


def read_stl(name: str, content: bytes) -> Captions:
    """Times count from the programme's start, which is often 10:00:00:00. What comes before it is a slate."""
    if content[3:6] != b"STL":
        raise UserError(f"{name} is not an EBU STL file. If it has subtitles in another format, export them as SRT.")
    try:
        file = DataFile(content[:STL_HEADER_BYTES])
        for at in range(STL_HEADER_BYTES, len(content), STL_BLOCK_BYTES):
            block = content[at : at + STL_BLOCK_BYTES]
            if block.strip(b"\0\x1a\r\n ") and not block[STL_COMMENT_FLAG]:
                file.last_end_time = None  # or ttconv drops a subtitle that is shown together with the one before
                # ttconv drops a space beside a change of style, and keeps a no-break space.
                file.process_tti_block(block[:STL_TEXT] + block[STL_TEXT:].replace(b" ", b"\xa0"))
    except (struct.error, ValueError, AttributeError, LookupError) as error:
        raise UserError(f"{name} is cut short or damaged. Export it again, or as SRT.") from error
    timed = []
    for paragraph in _paragraphs(file.get_document()):
        parts = [part for part in (paragraph, *paragraph) if not isinstance(part, model.Br) and part.get_end()]
        if parts and (rows := _rows(paragraph, gap=" ")):
            timed.append((min(part.get_begin() for part in parts), max(part.get_end() for part in parts), rows))
    code = re.fullmatch(rb"(\d\d)(\d\d)(\d\d)(\d\d)", file.gsi.TCP)
    start = SmpteTimeCode(*map(int, code.groups()), file.get_fps()).to_seconds() if code else 0
    if sum(begin < start for begin, _, _ in timed) > 1 or all(begin < start for begin, _, _ in timed):
        start = 0  # the header is wrong
    kept = sorted((cue for cue in timed if cue[0] >= start), key=lambda cue: cue[0])
    return Captions(
        [
            Cue(f"{name}, caption {number}", (float(begin - start), float(end - start)), turns_of(rows))
            for number, (begin, end, rows) in enumerate(kept, start=1)
        ]
    )


def _scc_rows(name: str, text: str) -> Iterator[str]:
    """ttconv passes over a row in any but the exact form."""
    for number, row in enumerate(map(str.strip, split_lines(text)), start=1):
        if match := _SCC_ROW.fullmatch(row):
            yield f"{match[1]}\t{' '.join(match[2].split())}"
        elif row and not row.lower().startswith("scenarist"):
            example = "00:01:02;15 9420 9420"
            raise UserError(f'{name}:{number}: expected a time code and codes, as in {example}, not "{row[:60]}".')


def _paragraphs(document: Any) -> Iterator[Any]:
    return (paragraph for division in document.get_body() for paragraph in division)


def _rows(paragraph: Any, gap: str = "") -> list[list[Run]]:
    """`gap` is what a change of style shows as. Before a full stop, that space is not meant."""
    rows: list[list[Run]] = [[]]
    for node in paragraph.dfs_iterator():
        if isinstance(node, model.Br):
            rows.append([])
        elif isinstance(node, model.Text):
            text = re.sub(r"^ +(?=[.,;:?!…](?!\S*\w))", "", gap + node.get_text()).replace("\xa0", " ")
            rows[-1].append((text, _styles(node.parent())))
    return [row for row in rows if any(text.strip() for text, _ in row)]


def _styles(span: Any) -> Styles:
    """As SRT's tags."""
    colour = (style.get_font_color(span) or "#ffffff")[:7]
    tags = {
        f'<font color="{colour}">': colour != "#ffffff",
        "<i>": style.is_element_italic(span),
        "<u>": style.is_element_underlined(span),
    }
    return tuple(tag for tag, applies in tags.items() if applies)
