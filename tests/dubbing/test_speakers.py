"""Who speaks a line, and what a script says beside its dialogue."""

import openpyxl
import pytest

from txst.data.readers.text import Decoder
from txst.dubbing.formats import read_file, read_script
from txst.dubbing.formats.options import ReadOptions
from txst.dubbing.languages import Languages

CUE = "1\n00:00:01,000 --> 00:00:03,000\n"
ROLLING = (
    "WEBVTT\n\n00:00.200 --> 00:02.900\n \nwe<00:00:00.500><c> wait</c>\n\n00:02.900 --> 00:02.910\nwe wait\n \n\n"
    "00:02.910 --> 00:05.900\nwe wait\ngo<00:00:03.500><c> home</c>\n\n00:05.900 --> 00:05.910\ngo home\n \n\n"
    "00:05.910 --> 00:08.000\ngo home\ngo<00:00:06.500><c> home</c>\n"
)


@pytest.fixture
def read(tmp_path):
    def run(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_file(tmp_path / name, Languages(), Decoder())

    return run


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("- Who is that? - It is me.", ["Who is that?", "It is me."]),
        ("<i>Who is that?</i> -<b>It</b> is me.", ["Who is that?", "It is me."]),
        (">> Who is that >> it is me", ["Who is that", "it is me"]),
        ("MARA: Who is that?\nTOM: It is me.", ["MARA: Who is that?", "TOM: It is me."]),
        ("Run! - he said - Now... - No. -5 is cold.", ["Run! - he said - Now... - No. -5 is cold."]),
        ("The sign says\nSTOP: go back.", ["The sign says STOP: go back."]),
    ],
)
def test_a_speaker_may_start_within_a_row_or_at_a_name(read, text, lines):
    assert [line.source for line in read("a.srt", CUE + text).lines] == lines
    stored = read_script("a.srt", (CUE + text).encode(), Languages(), Decoder(), ReadOptions(is_legacy=True))
    assert len(stored.lines) == 1


def test_turns_that_shared_a_row_keep_their_dashes(read):
    written = read("a.srt", CUE + "- Who? - Me.").written(["¿Quién?", "Yo."], [True] * 2)
    assert written.decode() == f"{CUE}- ¿Quién?\n- Yo.\n"


def test_rolling_captions_are_read_and_written_once(read):
    script = read("a.vtt", ROLLING)
    assert [line.source for line in script.lines] == ["we wait", "go home", "go home"]
    written = script.written(["esperamos", "vete", "vete ya"], [True] * 3).decode()
    assert [line.source for line in read("b.vtt", written).lines] == ["esperamos", "vete", "vete ya"]


@pytest.mark.parametrize(
    ("speaker", "text", "screen"),
    [
        *((name, "We can wait here.", "OFF") for name in ("MARA V.O.", "Mara (v/o)", "TOM (O.S./CONT'D)", "T [OFF]")),
        *(("MARA", text, "OFF") for text in ("(O.S.) We can wait.", "TOM (V.O.): We can wait.", "[door slams]")),
        *((name, "We can wait here.", "ON") for name in ("O.S. Card", "OFFICER (ON PHONE)", "Mr Vo")),
        *(("MARA", text, "ON") for text in ("It runs a new O.S. now.", "(Do not look.)", "[sighs] Off.")),
        ("MARA (V.O.)", "<ON>We can wait here.", "ON"),
    ],
)
def test_an_unseen_speaker_and_a_mere_note_are_off(read, speaker, text, screen):
    (line,) = read("a.csv", f"Character,Dialogue,Notes\n{speaker},{text},\n").lines
    assert (line.speaker, line.screen) == (speaker, screen)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n<v.loud Tom (V.O.)>We can wait."),
        ("a.ass", "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,Tom (V.O.),0,0,0,,We can wait.\n"),
    ],
)
def test_subtitles_name_their_speakers_too(read, name, text):
    assert [(line.speaker, line.screen) for line in read(name, text).lines] == [("Tom (V.O.)", "OFF")]


@pytest.mark.parametrize(
    "rows",
    [
        [("Man in the boat", "We can wait here."), ("Woman on radio", "Then go home now."), ("Mara", "Look up.")],
        [("Mara", "Yes"), ("Tom", "No"), ("Mara", "Okay")],
    ],
)
def test_source_is_who_speaks_even_in_a_short_list(read, rows):
    lines = read("a.csv", "\n".join(map(",".join, [("Source", "Transcription"), *rows]))).lines
    assert [(line.speaker, line.source) for line in lines] == rows


@pytest.mark.parametrize("headings", ["Original,English,Spanish", "Translation,English,Spanish"])
def test_a_languages_name_comes_before_other_headings(read, headings):
    (line,) = read("a.csv", f"{headings}\nWir warten hier.,We wait here.,Esperamos aquí.\n").lines
    assert (line.source, line.target) == ("We wait here.", "Esperamos aquí.")


def test_a_merged_speaker_or_label_holds_for_all_its_lines(tmp_path):
    page = (book := openpyxl.Workbook()).active
    for row in [("Character", "Dialogue", "Screen"), ("MARA", "We wait.", "OFF"), (None, "Go home."), ("TOM", "Why?")]:
        page.append(row)
    for cells in ("A2:A3", "C2:C3"):
        page.merge_cells(cells)
    book.save(path := tmp_path / "a.xlsx")
    lines = read_file(path, Languages(), Decoder()).lines
    assert [(line.speaker, line.screen) for line in lines] == [("MARA", "OFF"), ("MARA", "OFF"), ("TOM", "ON")]
