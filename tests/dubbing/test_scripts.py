"""Reading, measuring and writing scripts. No model is needed."""

import csv
import io
import math
import os
import threading

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from tests.support import Shell, real_data
from txst.data.readers.text import Decoder
from txst.dubbing.config import Curate, GateRules
from txst.dubbing.data.corpus import read_corpus
from txst.dubbing.data.curation import splits
from txst.dubbing.evaluation import analysis
from txst.dubbing.evaluation.comparison import LineScores, decide
from txst.dubbing.evaluation.ngrams import NgramModel
from txst.dubbing.evaluation.scoring import aligned_lines
from txst.dubbing.formats import read_script
from txst.dubbing.inference.systems import nearest
from txst.dubbing.languages import Languages
from txst.dubbing.lengths import Fit, syllables
from txst.dubbing.lines import Line, evenly_spaced, parse_line
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.training.batches import oversampling
from txst.errors import UserError

EN_ES = Languages(source="en", target="es")
CUE = "1\n00:00:01,000 --> 00:00:02,000\nHello.\n\n"


def read(name, content):
    return read_script(name, content.encode() if isinstance(content, str) else content, EN_ES, Decoder())


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'source,target,screen\n"Well, yes.",Pues sí.,OFF\nNo.,No.,\n'),
        ("a.csv", '```csv\nsource,target,screen\n"Well, yes.",Pues sí.,OFF\nNo.,No.,\n```\n'),
        (
            "a.CSV",
            "Reel 1;;\r\n\r\nScreen;Source ;TARGET\r\noff-screen;Well, yes.;Pues sí.\r\n;;\r\n;No.;No.\r\n".encode(
                "utf-8-sig"
            ),
        ),
        ("a.tsv", "English\tSpanish\n<off>Well,  yes.</off>\tPues si\u0301.\nNo.\tNo.".encode("utf-16")),
        ("a.txt", "<OFF> Well, yes.\tPues sí.\tcredit\n\nNo.\tNo.\n"),
        (
            "a.xlsx",
            workbook(
                ["Episode 3"],
                [],
                ["#", "Source", "Target", "On screen"],
                [1, "Well, yes.", "Pues sí.", "O.S."],
                [2, "No.", "No."],
            ),
        ),
    ],
    ids=lambda value: value if str(value).startswith("a.") else "",
)
def test_a_dialogue_list_reads_the_same_however_it_was_saved(name, content):
    lines = [(line.source, line.target, line.screen) for line in read(name, content).lines]
    assert lines == [("Well, yes.", "Pues sí.", "OFF"), ("No.", "No.", "ON")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "source,screen\nHi,ON\nHo,maybe\n", 'a.csv:3: the screen label "maybe"'),
        ("a.csv", "source,target\nWell, yes,Sí\n", "a.csv:2: more cells"),
        ("a.csv", 'source,target\nHi,Hola\n"Ho,Jo\nHa,Ja\n', "a.csv:3: a quote"),
        ("a.csv", "one,two\nHi,Hola\n", 'a.csv:1: no column is headed "source"'),
        ("a.csv", "source,screen\n<OFF>Hi,ON\n", "a.csv:2: the label is ON"),
        ("a.srt", CUE + "2\n00:00:03 -> 00:00:04\nBye.\n", "a.srt:6: expected a cue's times"),
        ("a.srt", "Dear all,\nthe subtitles will follow.\n", "a.srt:2: expected a cue's times"),
        ("a.csv", 'source,target\n"Hi,Hola\nHo,Jo\nHa",Ja\n', "a.csv:2: a quote"),
        pytest.param("a.txt", "<" + " " * 100_000 + "x" * 1001, "a.txt:1: .* 1,000 characters", id="spaces"),
        ("a.ttml", "<tt>\n<body>\n</tt>", "a.ttml:3: not well-formed"),
        ("a.ttml", '<!DOCTYPE tt [<!ENTITY a "b">]><tt xmlns="http://www.w3.org/ns/ttml"/>', "no DOCTYPE"),
        ("a.xlsx", "no zip", "not a readable workbook"),
    ],
)
def test_a_malformed_script_is_refused_with_its_place(name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


def test_spans():
    line = parse_line("Look <OFF>at that</OFF>, Thom")
    assert (line.with_span_tags, line.with_line_tag) == (
        "<ON> Look <OFF> at that, <ON> Thom",
        "<MIX> Look at that, Thom",
    )
    assert parse_line("a b c d", "OFF_ON").with_span_tags == "<OFF> a b <ON> c d"


@given(st.lists(st.sampled_from(["<ON>", "<off>", "</OFF>", " ", "\n", "word", "é,"])))
def test_every_word_has_one_state(parts):
    line = parse_line("".join(parts))
    assert not line.by_word or len(line.states) == len(line.source.split())


def test_a_cell_that_starts_like_a_formula_stays_text():
    written = read("a.csv", "source,target\n=1+1,by hand\n").written(["=2+2"], [False])
    rows = list(csv.reader(io.StringIO(written.decode("utf-8-sig"))))
    assert rows == [["source", "target", "machine translation", "fits"], ["'=1+1", "by hand", "'=2+2", "no"]]
    assert read("a.csv", written).lines[0].source == "=1+1"
    sheet = openpyxl.load_workbook(
        io.BytesIO(read("a.xlsx", workbook(["source"], ["=1+1"])).written(["=2"], [True]))
    ).active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=1+1", "s"), ("=2", "s"), ("yes", "s")]


def test_subtitles_keep_all_but_their_words():
    head = "WEBVTT\n\nNOTE a remark\n\nfirst\n00:01.000 --> 00:02.000 line:0\n"
    script = read("a.vtt", head + "<v Al><i>Tom &amp;\nJerry</i></v>\n- <OFF>Bye\n")
    assert [(line.source, line.screen) for line in script.lines] == [("Tom & Jerry", "ON"), ("Bye", "OFF")]
    assert script.written(["a<b", "Adiós"], [True] * 2).decode() == head + "<v Al><i>a&lt;b</i></v>\n- Adiós\n"


def test_real_subtitles_pair_by_time_and_come_back_with_their_times():
    folder = real_data("dubbing/tears-of-steel")
    assert len(read_corpus(folder, EN_ES, Decoder()).pairs) == 76
    script = read("a.srt", (folder / "TOS-en.srt").read_bytes())
    texts = [f"Línea {number} " + "larga " * 9 + "así." for number in range(len(script.lines))]
    again = read("a.srt", script.written(texts, [True] * len(texts)))
    assert [(line.times, line.source) for line in again.lines] == [
        (a.times, b) for a, b in zip(script.lines, texts, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "screens"),
    [("valid_dapt.ttml", ["ON", "OFF"]), ("intro-original-language-with-dub-language-and-adaptation.xml", ["MIXED"])],
)
def test_dapt_comes_back_with_all_that_it_held(name, screens):
    def held(root):
        return [
            (node.tag, dict(node.attrib), (node.text or "").strip(), (node.tail or "").strip()) for node in root.iter()
        ]

    script = read(name, content := (real_data("dubbing/dapt") / name).read_bytes())
    assert [line.screen for line in script.lines] == screens
    written = script.written(["<sí>"] * len(screens), [True] * len(screens))
    assert [line.target for line in read(name, written).lines] == ["<sí>"] * len(screens)
    for added in (root := etree.fromstring(written)).xpath("//*[@xml:lang='es']"):
        added.getparent().remove(added)
    assert held(root) == held(etree.fromstring(content))


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("weak-baseline", (27.7, 56.2, 51.0)),
        ("strong-baseline", (36.0, 59.1, 80.5)),
        ("apv", (35.3, 59.7, 49.5)),
        ("hw-tsc", (29.9, 55.7, 96.5)),
    ],
)
def test_scores_are_iwslts(system, expected):
    files = ("--source", "test.en", "--reference", "test.es", "--output", f"systems/{system}.es")
    scores = Shell(real_data("dubbing/isometric-slt")).json("dub", "score", *files)
    assert (scores["bleu"], scores["chrf"], scores["lc"]) == pytest.approx(expected, abs=0.1)


def test_analyze_gives_ratios_and_kappa_worked_by_hand(tmp_path):
    for name, labels in (("a.csv", "ON ON OFF OFF"), ("b.csv", "ON OFF OFF OFF")):
        rows = [f"{'ab' * n},{'ab' * 2 * n},{label}" for n, label in enumerate(labels.split(), start=1)]
        (tmp_path / name).write_text("\n".join(["source,target,screen", *rows]))
    found = Shell(tmp_path).json("dub", "analyze", "a.csv", "--second-labels", "b.csv")
    assert found["ratios"]["ON"]["characters"] == {"mean": 0.5, "deviation": 0}
    assert (found["kappa"]["lines"], found["kappa"]["words"], found["auc"]["source"]) == (0.5, 0.5, None)


def test_the_classifier_finds_only_a_signal_that_is_there():
    lines = [Line(f"line {n // 2}{'?!'[n % 2] * 3}", (n % 2 == 0,), target=f"línea {n // 2}") for n in range(400)]
    auc = analysis.separability(lines)
    assert (auc["source"], auc["target"]) == pytest.approx((1, 0.5), abs=0.05)


@pytest.mark.parametrize(
    ("language", "counts"),
    [
        ("es", {"país": 2, "ciudad": 2, "aéreo": 4, "guerra": 2, "hoy": 1, "¿Qué día es?": 4, "y": 1}),
        ("en", {"table": 2, "made": 1, "wanted": 2, "walked": 1, "places": 2, "going": 2, "you're": 1, "didn't": 2}),
        ("de", {"Wörterbuch": 3}),
    ],
)
def test_syllables(language, counts):
    assert {text: syllables(text, language) for text in counts} == counts


def test_rescoring_takes_the_nearest_length_and_then_the_best_beam():
    assert (
        nearest(Fit(EN_ES, "syllables", 0.5), "Go home", ["Ve", "", "Vete ya, ¿sí?", "Vete ya, ¿no?"])
        == "Vete ya, ¿sí?"
    )


def test_rescoring_cannot_misspell_its_way_to_a_length(tmp_path):
    Spelling(["¿Quieres decir la verdad a mi tío?", "Quiere ver a su tía."]).write(tmp_path)
    sound = ["¿Quieres ver a mi tío?", "¿Quiere ver a mi tía?", "¿Quieres ver a mi tío Anselmo?"]
    misspelt = ["íQuieres ver a mi tío?", "¿Quieres ver a mi tño?"]
    assert Spelling.read(tmp_path).without_misspelt([*sound, *misspelt]) == sound


def test_score_reads_the_dialogue_of_subtitles_and_refuses_a_table(tmp_path):
    for name, text in (("es.srt", "Abre la puerta ahora."), ("z.srt", "zzz")):
        (tmp_path / name).write_text(f"1\n00:00:01,000 --> 00:00:03,000\n{text}\n")
    (tmp_path / "out.csv").write_text("Abre la puerta ahora.\n")
    command = ("dub", "score", "--source", "es.srt", "--reference", "es.srt", "--output")
    assert Shell(tmp_path).json(*command, "z.srt") == {"bleu": 0, "chrf": 0, "lc": 0}
    assert "out.csv can hold several languages" in Shell(tmp_path)("txst", *command, "out.csv", fails=True)


def test_score_reads_a_pipe(tmp_path):
    (text := tmp_path / "es.txt").write_text("Abre la puerta.\n")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["Ábrela.\n"], daemon=True).start()
    assert aligned_lines(text, text, pipe, Decoder())[0][2] == ["Ábrela."]


def test_no_test_line_leaks_and_more_data_moves_none_into_the_test_set():
    settings = Curate(synthetic_labels=False, test_per_class=20, max_test_share=0.2, dev_share=0.1, rounds=1)
    lines = [Line(f"Line {n // 2}{'.!'[n % 2]}", (n % 6 > 1,), target=f"Línea {n // 3}") for n in range(1800)]
    before, after = splits(lines[:900], settings, ""), splits(lines, settings, "")
    test, train = (
        [line for line, split in zip(lines, after, strict=True) if split == name] for name in ("test", "train")
    )
    assert [line.screen for line in test].count("OFF") == 20 == len(test) / 2
    for side in (lambda line: line.source[:-1], lambda line: line.target):
        assert not set(map(side, test)) & set(map(side, train))
    assert ("train", "test") not in zip(before, after, strict=False)
    assert oversampling(train)[[line.screen == "OFF" for line in train]].sum() == pytest.approx(0.5)


def test_the_language_model_is_a_distribution_that_prefers_its_language():
    model = NgramModel(["el niño come pan", "el niño duerme", "la niña come"])
    words = "el niño come pan duerme la niña </s> unknown".split()
    assert math.fsum(model.probability(("<s>", "<s>", "el", "niño", word)) for word in words) == pytest.approx(1)
    assert model.perplexity(["la niña duerme"]) < model.perplexity(["duerme niña la"])


def test_the_gates_sample_moves_on_with_each_version():
    assert sorted(line for version in (7, 8, 9) for line in evenly_spaced(range(250), 100, version)) == [*range(250)]


def test_the_gate_refuses_a_sure_drop_and_a_missed_floor():
    rules = GateRules(min_chrf=20, min_fit=40, max_lines=50, confidence=0.95, require_approval=False)
    champion = LineScores([40, 60] * 25, [100] * 50)
    trials = [
        LineScores([60, 39] * 25, [100] * 50),
        LineScores([35, 58] * 25, [100] * 50),
        LineScores([40, 60] * 25, [100, 0] * 25),
    ]
    assert [decide(trial, champion, rules).passed for trial in trials] == [True, False, False]
    assert not decide(LineScores([10] * 50, []), None, rules).passed
