"""Which column of a studio's or a transcriber's table is the dialogue, and when each line is spoken."""

import json

import pytest

from tests.dubbing.test_cases import CASES, EN_ES, dub
from tests.dubbing.test_scripts import workbook
from txst.data import collections
from txst.data.index import Index, IndexEntry
from txst.data.readers.text import Decoder
from txst.data.readers.transfer import ImportRequest
from txst.dubbing.data.corpus import lines_of_kind, read_corpus, require_pairs
from txst.dubbing.data.curation import curate, read_lines
from txst.dubbing.formats import read_script
from txst.dubbing.formats.options import ReadOptions, named_columns
from txst.dubbing.product import DUBBING
from txst.errors import UserError
from txst.project import Project
from txst.workspace.scaffold import init

ENGLISH = ["The boat leaves at seven.", "Are you coming with us?", "Hold the rope and wait."]
SPANISH = ["El barco sale a las siete.", "¿Vienes con nosotros?", "Sujeta la cuerda y espera."]
NAMES = ["MARA", "OLD SAILOR", "MARA"]
STARTS, ENDS = ["0:00:01.0", "0:00:03.0", "0:00:05.0"], ["0:00:02.5", "0:00:04.5", "0:00:06.5"]


def table(headings, *columns, separator=","):
    rows = [*filter(None, [headings]), *map(separator.join, zip(*columns, strict=True))]
    return "".join(f"{row}\n" for row in rows)


def read(name, content, *columns, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_script(name, content, EN_ES, Decoder(), ReadOptions(named_columns(columns), **options))


def pairs(lines):
    return [line.source for line in lines], [line.target for line in lines]


@pytest.mark.parametrize(
    ("case", "targets", "first"),
    [
        ("dialogue-list-source-is-speaker/list.xlsx", [""] * 3, (10 + 4 / 24, 12 + 11 / 24)),
        ("timed-tsv-read-as-pairs/talk.tsv", [""] * 3, (0.08, 2.3)),
        ("dialogue-list-headings-refused/list.csv", SPANISH, (1, 2.5)),
    ],
)
def test_each_case_gives_its_dialogue_and_takes_a_translation(case, targets, first):
    script = read(case, (CASES / case).read_bytes())
    assert pairs(script.lines) == (ENGLISH, targets)
    assert script.lines[0].times == pytest.approx(first)
    assert pairs(read(case, script.written(SPANISH, [True] * 3)).lines) == (ENGLISH, SPANISH)


def test_a_transcript_in_one_language_is_no_corpus():
    with pytest.raises(UserError, match="no line with its translation"):
        require_pairs(read_corpus(CASES / "timed-tsv-read-as-pairs", EN_ES, Decoder()), "talk.tsv", EN_ES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table("Character,Dialogue,Translation", NAMES, ENGLISH, SPANISH)),
        ("a.csv", table("Line,Text,Spanish", "123", ENGLISH, SPANISH)),
        ("a.csv", table("Text (Spanish),Text (English)", SPANISH, ENGLISH)),
        ("a.csv", table("source,text,target", ["mara", "old sailor", "ben"], ENGLISH, SPANISH)),
        ("a.csv", table("source,text,target", ["美咲", "船長", "美咲"], ENGLISH, SPANISH)),
        ("a.csv", table("source,text,target", [""] * 3, ENGLISH, SPANISH)),
        ("a.csv", table("Source,Target,Dialogue,Translation", NAMES, ["Ben", "Mara", "All"], ENGLISH, SPANISH)),
        ("a.csv", table("source,target,text", ENGLISH, SPANISH, ["Said with a smile to the captain."] * 3)),
        ("a.csv", "Dialogue\n\n" + table("Type,Transcript,Dub text", ["Dialogue"] * 3, ENGLISH, SPANISH)),
        ("a.txt", table("No.;Dialogue;Translation", "123", ENGLISH, SPANISH, separator=";")),
        ("a.tsv", table("", STARTS, ENDS, ENGLISH, separator="\t")),
        ("a.txt", table("", ["1.0", "3.0", "5.0"], ["2.5", "4.5", "6.5"], NAMES, ENGLISH, separator="\t")),
        ("a.tsv", table("", ["n/a", *STARTS[1:]], ENDS, ENGLISH, separator="\t")),
        ("a.txt", table("", STARTS, ENDS, ENGLISH, separator=";")),
        ("a.txt", table("", "123", ENGLISH, separator="\t")),
        ("a.csv", table("Début,Fin,Réplique", STARTS, ENDS, ENGLISH)),
        ("a.xlsx", workbook(["Reel 1"], ["Von", "Bis", "Satz"], *zip(STARTS, ENDS, ENGLISH, strict=True))),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_the_dialogue_is_found_among_names_numbers_and_notes(name, content):
    has_spanish = isinstance(content, str) and SPANISH[0] in content
    assert pairs(read(name, content).lines) == (ENGLISH, SPANISH if has_spanish else [""] * 3)


def test_short_lines_are_not_taken_for_names_or_headings():
    assert pairs(read("a.txt", "Speech, speech!\nNo, thanks.").lines)[0] == ["Speech, speech!", "No, thanks."]
    words = ["Hi", "Yes", "Run", "Thank you"], ["Hola", "Sí", "Corre", "Muchas gracias"]
    credited = table("", *words, ["CC-BY 2.0 (France) Attribution: somebody."] * 4, separator="\t")
    assert pairs(read("a.txt", "Text\tTexto\n" + credited).lines[1:]) == words
    assert pairs(read("a.csv", table("source,target,notes", *words, [*ENGLISH, ""])).lines) == words


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.csv", table("Source,Réplique", NAMES, ENGLISH), [], 'a.csv:1: the column "Source" holds names.*--column'),
        ("a.csv", table("source,target", ["Mara", "Ben", "Old Sailor"], SPANISH), [], "holds names"),
        ("a.csv", table("source,transcription", NAMES, [""] * 3), [], "holds names"),
        ("a.csv", table("source", ["Mara", "Ben"] * 4), [], "holds names"),
        ("a.csv", table("source,target", STARTS, ENDS), [], "holds numbers or time codes"),
        ("a.csv", table("In,Text", STARTS, ENGLISH), ["source=1"], '"In" holds numbers or time codes'),
        ("a.tsv", table("", NAMES, ENGLISH, separator="\t"), [], "--column"),
        ("a.tsv", table("", "123", ENGLISH, SPANISH, separator="\t"), [], "--column"),
        ("a.txt", table("", STARTS, ENGLISH, separator="\n"), [], "a.txt:1: this is a time"),
        ("a.csv", table("Text,Subtitle", ENGLISH, SPANISH), [], 'two columns could be "source"'),
        ("a.csv", table("source,Réplique", NAMES, ENGLISH), ["source=Replica"], '"Replica".*1 source, 2 Réplique'),
        ("a.csv", table("source", ENGLISH), ["target=2"], "there is no column 2"),
        ("a.csv", table("source", ENGLISH), ["source=1", "target=1"], "two roles"),
        ("a.csv", table("source", ENGLISH), ["Dialogue"], "ROLE=HEADING"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_table_whose_dialogue_is_in_doubt_is_refused(name, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(name, content, *columns)


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", table("Source,Réplique,V.F.", NAMES, ENGLISH, SPANISH), ["source=réplique", "target=V.F."]),
        ("a.csv", table("Source,Translation,Transcription", NAMES, ENGLISH, SPANISH), ["source=2", "target=3"]),
        ("a.csv", table("Nr,Eins,Zwei", "123", ENGLISH, SPANISH), ["source=2", "target=3"]),
        ("a.tsv", table("", NAMES, SPANISH, ENGLISH, separator="\t"), ["source=3", "target=2"]),
        ("a.tsv", table("Eins\tZwei", SPANISH, ENGLISH, separator="\t"), ["source=Zwei", "target=Eins"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_columns_are_named_by_heading_or_number(name, content, columns):
    assert pairs(read(name, content, *columns).lines) == (ENGLISH, SPANISH)


@pytest.mark.parametrize(
    ("headings", "cells", "rate", "times"),
    [
        ("TC In,TC Out", "00:50:00:00,00:50:02:24", None, (3000, 3002.96)),
        ("TC In,TC Out", "00:50:00:00,00:50:02:12", 23.976, (3003, 3005.5025)),
        ("In,Out", "00:09:00;02,00:10:00;00", None, (540.006, 599.999)),
        ("Start (s),Duration", "61.5,2", None, (61.5, 63.5)),
        ("start_ms,end_ms", "10,50", None, (0.01, 0.05)),
        ("Start frame,End frame", "250,500", 25, (10, 20)),
        ("Timecode,Who", "01:01.5 --> 01:03,MARA", None, (61.5, 63)),
        ("In,Out", "TBC,TBC", None, None),
    ],
)
def test_times_are_seconds(headings, cells, rate, times):
    (line,) = read("a.csv", f"{headings},Text\n{cells},Hello there.\n", frame_rate=rate).lines
    assert line.times == (times and pytest.approx(times, abs=0.001))


def test_off_camera_is_off():
    labels = ["O.C.", "(Off camera)", "on-camera"]
    assert [line.screen for line in read("a.csv", table("Text,On/Off", ENGLISH, labels)).lines] == ["OFF", "OFF", "ON"]


def test_the_named_columns_are_stored_with_the_collection(tmp_path):
    (script := tmp_path / "list.csv").write_text(table("Source,Eins,Zwei", NAMES, ENGLISH, SPANISH))
    found = json.loads(dub("analyze", script, "--column", "source=Eins", "--column", "target=3").stdout)
    assert found["lines"]["ON"] == 3
    project = Project(DUBBING, init(tmp_path / "workspace", DUBBING))
    collections.add(project, ImportRequest("corpus", str(script), column=("source=Eins", "target=3")), None)
    curate(project.workspace.data / "corpus", tmp_path / "manifest", EN_ES, project.params.curate, 0)
    assert pairs(read_lines(tmp_path / "manifest")) == (ENGLISH, SPANISH)


def test_a_collection_of_an_earlier_release_is_never_refused(tmp_path):
    (folder := tmp_path / "film").mkdir()
    (folder / "cast.csv").write_text(table("source,target", NAMES, SPANISH))
    (folder / "prop.stl").write_text("solid boat")
    Index(collections=(IndexEntry(name="film", layout="", files=1),)).write(tmp_path)
    assert pairs(lines_of_kind(tmp_path, EN_ES)) == (NAMES, SPANISH)


def test_two_timed_lists_pair_row_for_row_whatever_their_clocks(tmp_path):
    (tmp_path / "f.en.csv").write_text(table("in,out,source", STARTS, ENDS, ENGLISH))
    later = ([f"1{time}" for time in times] for times in (STARTS, ENDS))
    (tmp_path / "f.es.csv").write_text(table("in,out,source", *later, SPANISH))
    assert pairs(read_corpus(tmp_path, EN_ES, Decoder()).lines) == (ENGLISH, SPANISH)
