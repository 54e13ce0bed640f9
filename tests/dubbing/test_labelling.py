"""Screen labels from the picture, on a film made of NASA's portrait of Eileen Collins, whose jaw is moved."""

import csv
import json
import shutil

import av
import cv2
import numpy as np
import pysubs2
import pytest
from skimage import data
from typer.testing import CliRunner

from tests.dubbing.small_models import write_marian
from txst.cli import app
from txst.data import collections
from txst.data.readers.text import Decoder
from txst.data.readers.transfer import ImportRequest
from txst.dubbing import stages
from txst.dubbing.card_contents import card_contents
from txst.dubbing.config import TRAINED_SYSTEMS
from txst.dubbing.data.corpus import lines_in, read_corpus
from txst.dubbing.labelling import shots, writing
from txst.dubbing.labelling.labeller import Labelled
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line
from txst.dubbing.model.spelling import Spelling
from txst.dubbing.product import DUBBING
from txst.dubbing.unspoken import spoken_words
from txst.errors import UserError
from txst.media.video import Frame
from txst.project import Project
from txst.workspace.scaffold import init

RATE, SOUND_RATE, EN_ES = 15, 8000, Languages()
PORTRAIT, SCENERY = data.astronaut()[30:210, 140:310], cv2.resize(data.rocket(), (340, 180))
# A line takes 3 seconds: a shot of 1.2 and one of 1.8. Its voice is heard from 0.4 to 2, and its cue stays until 2.9.
SCRIPT = [
    ("speaker", "speaker", "We can wait here.", "<ON> We can wait here."),
    ("listener", "listener", "Then go home now.", "<OFF> Then go home now."),
    ("scenery", "scenery", "=Look </script> up there.", "<OFF> =Look </script> up there."),
    ("speaker", "listener", "One two, five six,", "<ON> One two, <OFF> five six,"),
    ("scenery", "both", "- Who is that?\n- It is me.", "<OFF> Who is that?", "<ON> It is me."),
]
EXPECTED = [tagged for _, _, _, *lines in SCRIPT for tagged in lines]


def syllables_at(time):
    return np.sin(3 * np.pi * (time - 0.4)) ** 2 * (time > 0.4) * (time < 2)


def portrait(opening):
    columns, rows = np.meshgrid(np.arange(170, dtype=np.float32), np.arange(180, dtype=np.float32))
    jaw = np.clip((rows - 112) / 8, 0, 1) * np.exp(-(((columns - 84) / 28) ** 2))
    return cv2.remap(PORTRAIT, columns, np.float32(rows - 5 * opening * jaw), cv2.INTER_LINEAR)


def picture(shot, time):
    """The camera shakes and rolls, so that a listener's mouth moves across the picture faster than a jaw does."""
    pixels = SCENERY.copy()
    if shot in ("speaker", "both"):
        pixels[:, :170] = portrait(syllables_at(time))
    if shot in ("listener", "both"):
        pixels[:, 170:] = portrait(0)
    camera = cv2.getRotationMatrix2D((170, 90), 2 * np.sin(4 * time), 1)
    camera[:, 2] += 5 * np.sin(7 * time), 4 * np.sin(9 * time)
    return cv2.warpAffine(pixels, camera, (340, 180), borderMode=cv2.BORDER_REFLECT)


def write_film(folder, script, *, has_sound=True):
    with av.open(folder / "film.mkv", "w") as film:
        stream = film.add_stream("libx264", RATE, {"preset": "ultrafast", "crf": "18"}, width=340, height=180)
        if has_sound:
            time, sound = np.arange(3 * SOUND_RATE) / SOUND_RATE, film.add_stream("flac", SOUND_RATE, layout="mono")
            voice = np.tile(9000 * syllables_at(time) * np.sin(4000 * time) + 300 * np.sin(3000 * time), len(script))
            block = av.AudioFrame.from_ndarray(voice[None].astype(np.int16), "s16", "mono")
            block.sample_rate, block.pts = SOUND_RATE, 0
            film.mux([*sound.encode(block), *sound.encode()])
        for line in script:
            for time in np.arange(3 * RATE) / RATE:
                film.mux(stream.encode(av.VideoFrame.from_ndarray(picture(line[int(time >= 1.2)], time))))
        film.mux(stream.encode())
    return folder / "film.mkv", write_subtitles(folder / "film.srt", [line[2] for line in script])


def write_subtitles(path, texts, start=0):
    def clock(seconds):
        return pysubs2.formats.subrip.SubripFormat.ms_to_timestamp(round(1000 * (start + seconds)))

    cues = (f"{n + 1}\n{clock(3 * n + 0.2)} --> {clock(3 * n + 2.9)}\n{text}\n\n" for n, text in enumerate(texts))
    path.write_text("".join(cues))
    return path


def dub(*words):
    return CliRunner().invoke(app, ["dub", *map(str, words)], catch_exceptions=False).output


def lines_of(path):
    return lines_in(path, EN_ES, Decoder())


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("film"), SCRIPT)


@pytest.fixture(scope="module")
def labelled(film):
    said = dub("label", *film, "-o", out := film[0].with_name("labelled.csv"))
    assert "2 ON, 3 OFF, 1 MIXED" in said
    assert said.count("Note:") == said.count("Note: 6 lines' screen labels are model-labelled") == 1
    return out


def test_only_the_words_of_a_mouth_in_view_are_on(labelled):
    assert [(line.with_span_tags, line.by_model) for line in lines_of(labelled)] == [(text, True) for text in EXPECTED]


def test_names_and_notes_take_no_time_and_are_not_spoken(film, tmp_path):
    texts = ["♪ [soft music] ♪", "(Then go home now.)", "(DOOR SLAMS)", "OLD MARA: [over the radio] One two, five six,"]
    script = write_subtitles(tmp_path / "deaf.srt", [*texts, "- [bell rings twice]\n- Who is that? It is me. (sighs)"])
    dub("label", film[0], script, "-o", out := tmp_path / "out.csv")
    assert [line.with_span_tags for line in lines_of(out)] == [
        *(f"<OFF> {text}" for text in texts[:3]),
        "<ON> OLD MARA: [over the radio] One two, <OFF> five six,",
        "<OFF> [bell rings twice]",
        "<OFF> Who is that? <ON> It is me. (sighs)",
    ]
    assert spoken_words("(Do not look.) He said: run (V.O.)") == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("heading", ["Character", "SOURCE"])
def test_a_lists_speakers_are_kept_and_one_who_is_unseen_is_off(film, tmp_path, heading):
    rows = ["0.2,2.9,MARA (V.O.),We can wait here.", "3.2,5.9,TOM,Then go home now.", "12.2,14.9,=TOM,It is me."]
    (script := tmp_path / "list.csv").write_text("\n".join([f"start,end,{heading},transcription", *rows]))
    dub("label", film[0], script, "-o", table := tmp_path / "out.csv")
    facts = [(line.speaker, line.screen, line.by_model) for line in lines_of(table)]
    assert facts == [("MARA (V.O.)", "OFF", False), ("TOM", "OFF", True), ("=TOM", "MIXED", True)]
    dub("label", film[0], script, "-o", dapt := tmp_path / "out.dapt")
    assert [(line.speaker, line.screen, line.by_model) for line in lines_of(dapt)] == facts


@pytest.mark.parametrize("suffix", [*writing.TABLES, ".dapt"])
def test_each_format_reads_back_as_it_was_written(tmp_path, suffix):
    lines = [
        Line("=1+1, he said.", (True, False, True), "", '"Dos" & <más>', True, True, (3601.5, 3603), by_model=True),
        Line("Come in, sit down.", (False, True), "", "Pasa.", labelled=True, times=(3604, 3605)),
        Line("Nobody is there.", (False,) * 3, "", "No hay nadie.", True, True, (3606, 3607), by_model=True),
        Line("It has no label.", (True,), "", "Sin nada."),
    ]
    (out := tmp_path / f"out{suffix}").write_bytes(writing.written(list(map(Labelled, lines)), out, EN_ES))
    facts = ("words", "target", "times", "labelled", "by_model", "has_word_labels")
    for line, read in zip(lines, read_corpus(out, EN_ES, Decoder()).pairs, strict=True):
        assert [getattr(read, name) for name in facts] == [getattr(line, name) for name in facts]


def test_joined_cues_stay_model_labelled(labelled, tmp_path):
    shutil.copy(labelled, tmp_path / "film.en.csv")
    write_subtitles(tmp_path / "film.es.srt", ["Uno.", "Dos.", "Tres.", "Cuatro.", "¿Quién? Yo."])
    last = read_corpus(tmp_path, EN_ES, Decoder()).pairs[-1]
    assert (last.with_span_tags, last.target, last.by_model) == (" ".join(EXPECTED[-2:]), "¿Quién? Yo.", True)


def test_a_persons_label_is_kept_and_a_time_code_may_start_anywhere(film, tmp_path):
    (script := tmp_path / "list.csv").write_text("in,out,dialogue,screen\n01:00:00:03,01:00:02:12,We can wait.,OFF\n")
    with pytest.raises(UserError, match=r"lasts 15 s, but .*list.csv:2 comes after its end, at 1 h 0 min.* --start"):
        dub("label", film[0], script, "-o", out := tmp_path / "out.dapt")
    said = dub("label", film[0], script, "-o", out, "--start", "01:00:00:00")
    assert "lasts 15 s, but the script ends at 3 s" in said
    assert [(line.screen, line.by_model) for line in lines_of(out)] == [("OFF", False)]
    with pytest.raises(UserError, match="--overwrite"):
        dub("label", film[0], script, "-o", out)
    dub("label", film[0], script, "-o", out, "--start", "1:00:00", "--relabel", "--overwrite")
    assert [(line.screen, line.by_model, line.times) for line in lines_of(out)] == [("ON", True, (3600.2, 3602.8))]


@pytest.mark.parametrize(
    ("line", "has_sound", "remark", "screen"), [(2, True, "No face was found", "OFF"), (0, False, "has no sound", "ON")]
)
def test_a_film_with_no_face_or_no_sound_is_told(tmp_path, line, has_sound, remark, screen):
    said = dub("label", *write_film(tmp_path, [SCRIPT[line]], has_sound=has_sound), "-o", out := tmp_path / "out.csv")
    assert remark in said
    assert remark in (tmp_path / "out.csv.html").read_text()
    assert [line.screen for line in lines_of(out)] == [screen]


def test_what_cannot_be_labelled_is_refused_and_nothing_is_written(film, tmp_path):
    (text := tmp_path / "lines.txt").write_text("We can wait.\n")
    for video, script, out, message in [
        (film[1], film[1], "out.csv", "film.srt is not a video"),
        (*film[::-1], "out.csv", "video first"),
        (film[0], text, "out.csv", "lines.txt:1: the script does not say when"),
        (*film, "out.srt", "as a table or as DAPT"),
    ]:
        with pytest.raises(UserError, match=message):
            dub("label", video, script, "-o", tmp_path / out)
    assert list(tmp_path.iterdir()) == [text]


def test_a_long_shot_is_held_a_part_at_a_time():
    frames = (Frame(SCENERY, number / 50, 0.02) for number in range(1000))
    parts = [(part[0].time, part[-1].time) for part in shots.stretches(frames, [(1, 15)])]
    assert all(shots.LONGEST / 2.2 < end - begin <= shots.LONGEST for begin, end in parts)
    assert [begin for begin, _ in parts[1:]] == [end for _, end in parts[:-1]]
    assert (parts[0][0], parts[-1][1]) == pytest.approx((1, 15), abs=0.1)


def test_the_page_corrects_a_table_that_goes_back_in(labelled, open_page, tmp_path):
    page = open_page(labelled.with_name("labelled.csv.html"))
    with labelled.open(encoding="utf-8-sig") as file:
        confidences = [row["confidence"] for row in csv.DictReader(file)]
    order = [int(section.get_attribute("data-number")) for section in page.locator(".line").all()]
    assert [confidences[number] for number in order] == sorted(confidences) != confidences
    first, _, third, fourth = (page.locator(f".line[data-number='{number}']") for number in range(4))
    assert (first.locator("img").count(), fourth.locator("img").count()) == (1, 2)

    first.get_by_text("here.").click()
    first.locator("textarea").fill('Esperamos, "aquí".')
    third.locator("textarea").fill("Mira.")
    fourth.get_by_label("checked").check()
    page.reload()
    assert page.inner_text("#model-labelled").startswith("4 of the 6 lines are model-labelled")
    assert first.locator(".label").inner_text() == "MIXED"
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(corrected := tmp_path / download.value.suggested_filename)
    assert corrected.name == "film.csv"
    lines = lines_of(corrected)
    assert [line.with_span_tags for line in lines] == ["<ON> We can wait <OFF> here.", *EXPECTED[1:]]
    assert [line.by_model for line in lines] == [False, True, True, False, True, True]
    assert [line.target for line in lines if line.target] == ['Esperamos, "aquí".', "Mira."]
    assert "'=Look" in corrected.read_text()
    said = dub("analyze", corrected, "--second-labels", labelled)
    assert "1 line's screen label is model-labelled" in said
    assert "in 6, a side is model-labelled" in said


def test_every_report_says_model_labelled_and_translate_labels_on_the_way(film, open_page, tmp_path):
    statuses = ["checked", " Checked", "given", "", "", "not checked", *["model-labelled"] * 6]
    rows = [f"Go to gate {n}.,Ve a la {n}.,ON,{status}\n" for n, status in enumerate(statuses)]
    (tmp_path / "corpus.csv").write_text("".join(["source,target,screen,label_status\n", *rows]))
    settings = [f"base.name={write_marian(tmp_path / 'base')}", "curate.rounds=1", "curate.test_per_class=1"]
    workspace = init(tmp_path / "workspace", DUBBING)
    project = Project(DUBBING, workspace, [*settings, "curate.max_test_share=0.5", "decoding.candidates=2"])
    sentence = "7 lines' screen labels are model-labelled"
    assert sentence in str(collections.add(project, ImportRequest("corpus", str(tmp_path / "corpus.csv")), None)[1])
    for stage in (stages.curate, stages.analyze, stages.prepare):
        stage(workspace, project.params)
    for system in TRAINED_SYSTEMS:  # untrained, since only the labels matter here
        Spelling([]).write(shutil.copytree(workspace.model / "base", workspace.model / system))
    stages.evaluate(workspace, project.params)
    assert json.loads((workspace.reports / "metrics.json").read_text())["model_labelled"] == 7
    assert "7 lines are model-labelled" in (workspace.reports / "report.html").read_text()
    assert "model-labelled: 7" in list(DUBBING.commands.run_summary(workspace, ["evaluate"]))[-1]
    assert sentence in card_contents(workspace, project.params).limits[-1]

    script = write_subtitles(tmp_path / "two.srt", [line[2] for line in SCRIPT[:2]])
    options = "--video", film[0], "--model", workspace.model, "--ratio", 9
    said = dub("translate", script, "-o", out := tmp_path / "two.es.srt", *options)
    assert "two.srt:3: does not fit" in said
    assert "On screen and not fitting: 1" in said
    assert "model-labelled" in said
    line = open_page(tmp_path / "two.es.srt.html").locator(".line[data-number='1']")
    assert line.locator("textarea").input_value().replace(" ", "") == lines_of(out)[1].source.replace(" ", "")
    assert line.locator(".fit").inner_text().endswith("and need not")
