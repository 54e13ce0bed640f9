"""Subtitles and corpora as people really have them. The inputs in tests/cases are made up."""

import json
import tracemalloc
from types import SimpleNamespace

import pytest
from sacrebleu import BLEU, CHRF
from typer.testing import CliRunner

from tests.support import ROOT
from txst.cli import app
from txst.data import collections
from txst.data.readers.text import Decoder
from txst.data.readers.transfer import ImportRequest
from txst.dubbing.data.corpus import lines_of_kind, read_corpus, require_pairs
from txst.dubbing.data.curation import curate, read_lines
from txst.dubbing.evaluation import scoring
from txst.dubbing.formats import read_script
from txst.dubbing.inference.systems import Dubber
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line
from txst.dubbing.model.card import Card
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.product import DUBBING
from txst.errors import UserError
from txst.project import Project
from txst.workspace.scaffold import init

CASES, EN_ES = ROOT / "tests" / "cases", Languages(source="en", target="es")
SPANISH = ["El ferri llega tarde.", "Trae un abrigo."]


def dub(*words):
    return CliRunner().invoke(app, ["dub", *map(str, words), "--json"], catch_exceptions=False)


def srt(*cues):
    return "".join(
        f"{n}\n00:00:{begin:02},000 --> 00:00:{end:02},000\n{text}\n\n" for n, (begin, end, text) in enumerate(cues, 1)
    )


@pytest.mark.parametrize(
    ("case", "films"),
    [
        *[("subtitle-pairing-names/in/region", 1), ("subtitle-pairing-names/in/mixed", 1)],
        *[("subtitle-pairing-names/in/both", 2), ("ttml-language-pair/in", 1), ("vtt-youtube-space-line/in", 1)],
        *[("srt-blank-line-in-cue/in", 1), ("srt-utf32/in", 1)],
    ],
)
def test_each_case_gives_all_its_pairs(case, films):
    corpus = read_corpus(CASES / case, EN_ES, Decoder())
    assert [line.source.lower().strip(".") for line in corpus.lines] == ["the ferry is late", "bring a coat"] * films
    assert [line.target.lower().strip(".") for line in corpus.lines] == [text.lower()[:-1] for text in SPANISH] * films
    assert (corpus.unused, corpus.unpaired) == ([], [])


def test_a_split_cue_is_paired_whole():
    found = json.loads(dub("analyze", CASES / "srt-split-cue-mispaired/in").stdout)
    assert found["ratios"]["ON"]["characters"]["mean"] == pytest.approx(0.8, abs=0.05)


def test_merged_cues_are_paired_and_all_that_is_left_out_is_named(tmp_path):
    (tmp_path / "f.en.srt").write_text(
        srt((1, 3, "Wait."), (3, 6, "<OFF>Come back."), (10, 12, "[music]"), (30, 29, "Odd"))
    )
    (tmp_path / "f.es.srt").write_text(srt((1, 6, "Espera, vuelve."), (20, 22, "Fin")))
    (tmp_path / "f.es-MX.srt").write_text(srt((1, 6, "Órale.")))
    (line,) = read_corpus(tmp_path, EN_ES, Decoder()).pairs
    assert (line.with_span_tags, line.target) == ("<ON> Wait. <OFF> Come back.", "Espera, vuelve.")
    notes = dub("analyze", tmp_path).stderr
    assert all(part in notes for part in ("2 (f.en.srt:11, f.en.srt:15)", "1 (f.es.srt:7)", "1 (f.es-MX.srt)"))


def test_substation_and_timed_ttml_pair_and_a_translation_keeps_its_styling(tmp_path):
    events = "[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    events += "Comment: 0,0:00:01.00,0:00:03.00,Default,,0,0,0,,Check this\n"
    events += "Dialogue: 0,0:01:01.00,0:01:03.00,Default,,0,0,0,,{\\i1}Well,\\Nyes.\n"
    (tmp_path / "f.eng.ass").write_text(events)
    body = '<div begin="1m"><p begin="00:00:01:00" dur="2000ms">Pues<br/>sí.</p></div>'
    (tmp_path / "f.spa.dfxp").write_text(
        f'<tt xmlns="http://www.w3.org/ns/ttml" xml:lang="es-ES"><body>{body}</body></tt>'
    )
    assert [(line.source, line.target) for line in read_corpus(tmp_path, EN_ES, Decoder()).lines] == [
        ("Well, yes.", "Pues sí.")
    ]
    assert (
        read_script("f.ass", events.encode(), EN_ES, Decoder())
        .written(["{Sí}"], [True])
        .decode()
        .endswith(",{\\i1}(Sí)\n")
    )


@pytest.mark.parametrize(("language", "encoding"), [("ro", "cp1250"), ("ru", "cp1251")])
def test_an_old_encoding_is_read_and_named(language, encoding):
    twin, old = (CASES / f"srt-legacy-encoding/in/{language}.{text}.srt" for text in ("utf8", encoding))
    result = dub("score", "--source", twin, "--reference", twin, "--output", old, "--encoding", encoding)
    assert json.loads(result.stdout)["chrf"] == 100 and f"as {encoding}" in result.stderr


def test_only_a_text_that_settles_its_encoding_is_read_without_one():
    said = "Мы должны уйти отсюда до того, как они вернутся, потому что другой возможности не будет."
    assert read_script("a.txt", f"{said}\n".encode("cp1251") * 3, EN_ES, Decoder()).lines[0].source == said
    with pytest.raises(UserError, match=r"several ways.*--encoding"):
        read_script("ro.srt", (CASES / "srt-legacy-encoding/in/ro.cp1250.srt").read_bytes(), EN_ES, Decoder())


def test_a_corpus_whose_encoding_an_earlier_release_guessed_reads_as_it_did(tmp_path):
    (tmp_path / "film").mkdir()
    (tmp_path / "film" / "a.txt").write_bytes("Mr Munoz.\tSeñor Muñoz.\n".encode("cp1252"))
    assert [line.target for line in lines_of_kind(tmp_path, EN_ES)] == ["Señor Muñoz."]


def test_a_given_encoding_holds_in_the_pipeline_and_spares_the_unicode_files(tmp_path):
    (folder := tmp_path / "film").mkdir()
    (folder / "f.en.srt").write_text(srt((1, 3, "Café?")))
    (folder / "f.es.srt").write_bytes(srt((1, 3, "¿Qué?")).encode("cp850"))
    project = Project(DUBBING, init(tmp_path / "workspace", DUBBING))
    assert "as cp850" in collections.add(project, ImportRequest("corpus", str(folder), encoding="cp850"), None)[1][-1]
    curate(project.workspace.data / "corpus", tmp_path / "manifest", EN_ES, project.params.curate, 0)
    assert [(line.source, line.target) for line in read_lines(tmp_path / "manifest")] == [("Café?", "¿Qué?")]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ((CASES / "srt-legacy-encoding/in/es.mixed.srt").read_bytes(), 7),
        ("Bye\tAdiós\n".encode("cp1252") + "Yes\tSí\n".encode() * 50_000, 1),
        ("Yes\tSí\n".encode() * 50_000 + "Bye\tAdiós\n".encode("cp1252"), 50_001),
        ("Yes\tSí\nBye\tAdiós\n".encode("utf-16")[:-1], 2),
    ],
    ids=["mixed", "first", "last", "cut"],
)
def test_a_file_that_does_not_decode_is_refused_with_its_line(content, place):
    with pytest.raises(UserError, match=f"a.txt:{place}: .*--encoding"):
        read_script("a.txt", content, EN_ES, Decoder())


def test_quotes_in_tab_separated_dialogue_join_no_rows_and_a_real_line_break_stays():
    rows = read_script("a.tsv", b'source\ttarget\n"Hi\tHola\nHo\tJo\nHa\tJa"\n', EN_ES, Decoder()).lines
    assert [(line.source, line.target) for line in rows] == [('"Hi', "Hola"), ("Ho", "Jo"), ("Ha", 'Ja"')]
    for name, separator in (("a.tsv", "\t"), ("a.csv", ",")):
        (line,) = read_script(
            name, f'source{separator}target\n"Well,\nyes, go"{separator}Sí\n'.encode(), EN_ES, Decoder()
        ).lines
        assert (line.source, line.target) == ("Well, yes, go", "Sí")


def test_an_endless_translation_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("Hi\t" + "x" * 2_000_000)
    with pytest.raises(UserError, match=r"a\.txt:1: .*1,000 characters"):
        require_pairs(read_corpus(tmp_path, EN_ES, Decoder()), "", EN_ES)


def test_scoring_in_chunks_gives_sacrebleus_scores_in_a_fraction_of_its_memory():
    references = [f"El ferri número {n} llega {n % 7} minutos tarde." for n in range(1000)]
    outputs, peaks = [text.replace("llega", "viene") if "3" in text else text for text in references], []

    def measured(score):
        tracemalloc.start()
        value = score()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return value

    expected = measured(lambda: [metric.corpus_score(outputs, [references]).score for metric in (BLEU(), CHRF())])
    assert list(measured(lambda: scoring.score(references, references, outputs)).values())[:2] == expected
    assert peaks[1] < peaks[0] / 4


def test_score_pairs_subtitles_by_time_unless_one_is_only_delayed(tmp_path):
    def written(name, cues):
        rows = (f"00:00:{begin:02},000 --> 00:00:{end:02},000\n{text}\n\n" for begin, end, text in cues)
        (tmp_path / name).write_text("".join(rows))
        return tmp_path / name

    source = written("en.srt", [(1, 5, "One, two."), (6, 8, "Three."), (12, 14, "Four.")])
    output = written("out.srt", [(1, 5, "Uno, dos."), (6, 8, "Tres."), (12, 14, "Cuatro.")])
    split = written("es.srt", [(1, 3, "Uno,"), (3, 5, "dos."), (6, 8, "Tres.")])
    lines, remarks = scoring.aligned_lines(source, split, output, Decoder())
    assert lines[1:] == [["Uno, dos.", "Tres."]] * 2
    assert "not scored: 1" in remarks[1] and "en.srt:8" in remarks[1]
    delayed = written("late.srt", [(6, 10, "Uno, dos."), (11, 13, "Tres."), (17, 19, "Cuatro.")])
    assert scoring.aligned_lines(source, delayed, output, Decoder())[0][1] == ["Uno, dos.", "Tres.", "Cuatro."]


def test_only_screen_aware_has_the_spelling_filter(blank_dubbing_workspace, tmp_path, monkeypatch):
    params = Project(DUBBING, blank_dubbing_workspace).params
    card = Card(languages=EN_ES, base=params.base, decoding=params.decoding, syllable_ratio=1)
    (tmp_path / "dubbing.json").write_text(card.model_dump_json())
    (tmp_path / "ft-2tags").mkdir()
    Spelling(["La ventana."]).write(tmp_path / "ft-2tags")
    candidates = ["La ventana.", "La ventan."]  # the misspelt one has the source's three syllables
    monkeypatch.setattr(
        Dubber, "_translator", lambda *_: SimpleNamespace(search=lambda text, *_: [candidates] * len(text))
    )
    dubber, lines = Dubber(tmp_path), [Line("The window.", (True,))]
    assert dubber.translate(lines, "syll-rescore", card.fit("syllables")) == ["La ventan."]
    assert dubber.translate(lines, "screen-aware", card.fit("syllables")) == ["La ventana."]
