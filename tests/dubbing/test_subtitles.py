"""Speakers, styling and times in each subtitle format. The broadcast files are built here, byte by byte."""

import json
import struct

import pytest
from lxml import etree

from tests.dubbing.test_cases import CASES, EN_ES, dub
from tests.dubbing.test_dialogue_lists import ENGLISH, SPANISH, pairs, read
from txst.data.readers.text import Decoder
from txst.dubbing.data.corpus import read_corpus
from txst.dubbing.formats import open_script
from txst.errors import UserError

HEADS = {
    "srt": "1\n00:00:01,000 --> 00:00:02,000\n",
    "vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n",
    "sbv": "0:00:01.000,0:00:02.000\n",
    "ass": "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,",
}
YELLOW, CYAN = '<font color="#ffff00">', '<font color="#00ffff">'


def ttml(body, parameters='xml:lang="en"'):
    spaces = {"": "", ":ttp": "#parameter", ":tts": "#styling", ":daptm": "/profile/dapt#metadata"}
    declared = " ".join(f'xmlns{prefix}="http://www.w3.org/ns/ttml{path}"' for prefix, path in spaces.items())
    return f"<tt {declared} {parameters}><body>{body}</body></tt>"


def scc(*rows):
    """Each row is a time code, and then codes in hexadecimal or 'text. Bytes have odd parity."""

    def words(part):
        if not part.startswith("'"):
            return f"{part} {part}"
        codes = bytes(code | (code.bit_count() % 2 == 0) << 7 for code in part[1:].encode() + b"\0")
        return codes[: len(codes) // 2 * 2].hex(" ", 2)

    return "Scenarist_SCC V1.0\n\n" + "".join(f"{at}\t{' '.join(map(words, parts))}\n\n" for at, *parts in rows)


def stl(*subtitles, start=b"10000000"):
    """Each subtitle is its hour, its first and last second, its text, and perhaps the flag of a comment."""
    header = (b"850STL25.0110009".ljust(238) + b"%05d" % len(subtitles)).ljust(256) + start
    blocks = (
        struct.pack("<BHBB4B4BBBB", 0, number, 255, 0, hour, 0, begin, 0, hour, 0, end, 0, 20, 2, any(is_comment))
        + text.ljust(112, b"\x8f")
        for number, (hour, begin, end, text, *is_comment) in enumerate(subtitles)
    )
    return header.ljust(1024) + b"".join(blocks)


def translated(script):
    return script.written(["Uno.", "Dos."][: len(script.lines)], [True] * len(script.lines)).decode()


def test_the_cases_of_styling_and_of_two_speakers():
    spread, merged = (
        read("in.ass", (CASES / case / "in.ass").read_bytes().replace(b"\n", b"\r"))
        for case in ("subtitle-style-spreads", "two-speakers-merged")
    )
    assert translated(spread).endswith(",,Uno.\n")
    assert [line.source for line in merged.lines] == ["Are you coming?", "Not tonight."]
    assert translated(merged).endswith(",,- Uno.\\N- Dos.\n")


@pytest.mark.parametrize(
    ("suffix", "text", "written"),
    [
        ("srt", "<i>Never</i> go\nthere.", "Uno."),
        ("srt", "{\\an8}<b><i>Never</i> go\nthere</b>.", "{\\an8}<b>Uno.</b>"),
        ("srt", "<i>Never go</i>\n<i>there.</i>", "<i>Uno.</i>"),
        ("srt", "{\\i1}Never{\\i0} go there.", "Uno."),
        ("srt", "Never go\n<i>there.</i>", "Uno."),
        ("vtt", "<v Al><c.loud>Never</c> go there.", "<v Al>Uno.</v>"),
        ("ass", r"{\an8\i1\fs20}Never{\i0} go\Nthere.", r"{\an8\fs20}Uno."),
        ("ass", r"{a note}{\pos(1,2)\k10\t(0,9,\fs9)}Never {\k5}go there.", r"{a note}{\pos(1,2)\t(0,9,\fs9)}Uno."),
        ("ass", r"{\i0}Never go there.{\i1}", r"{\i0}Uno."),
    ],
)
def test_only_styling_that_covers_a_line_stays(suffix, text, written):
    script = read(f"a.{suffix}", HEADS[suffix] + text)
    assert [line.source for line in script.lines] == ["Never go there."]
    assert translated(script).endswith(f"{HEADS[suffix][-2:]}{written}\n")


@pytest.mark.parametrize(
    ("suffix", "text", "written"),
    [
        ("srt", "<i>- Coming?\n- No.</i>", "<i>- Uno.</i>\n<i>- Dos.</i>"),
        ("srt", "- <i>Coming?</i>\n-No.", "- <i>Uno.</i>\n-Dos."),
        ("srt", f"{YELLOW}Coming?</font>\n{CYAN}No.</font>", f"{YELLOW}Uno.</font>\n{CYAN}Dos.</font>"),
        ("srt", f"Coming? {CYAN}No.</font>", f"Uno.\n{CYAN}Dos.</font>"),
        ("srt", "\u202b- Coming?\u202c\n\u202b- No.\u202c", "- Uno.\n- Dos."),
        ("vtt", "\u200e- Coming?\n\u200e- No.", "- Uno.\n- Dos."),
        ("vtt", "&lrm;- Coming?\n<c.cyan>&lrm;- No.</c>", "- Uno.\n<c.cyan>- Dos.</c>"),
        ("vtt", "&gt;&gt; Coming?\n&gt;&gt; No.", "&gt;&gt; Uno.\n&gt;&gt; Dos."),
        ("sbv", ">> Coming?\n>> No.", ">> Uno.\n>> Dos.\n"),
        ("ass", r"{\i1}- Coming?\N- No.", r"{\i1}- Uno.\N- Dos."),
        ("ass", r"{\i1}- Coming?{\i0}\N- No.", r"{\i1}- Uno.\N{\r}- Dos."),
        ("ass", r"Coming?\N{\c&HFFFF00&}No.", r"Uno.\N{\c&HFFFF00&}Dos."),
    ],
)
def test_two_speakers_are_two_lines_and_each_keeps_its_styling(suffix, text, written):
    script = read(f"a.{suffix}", HEADS[suffix] + text)
    assert [(line.source, line.times) for line in script.lines] == [("Coming?", (1, 2)), ("No.", (1, 2))]
    assert translated(script).endswith(f"{HEADS[suffix][-2:]}{written}\n")


@pytest.mark.parametrize("name", ["a.ttml", "a.itt"])
def test_two_speakers_in_ttml(name):
    text = '- <span tts:fontStyle="italic">Not</span> coming?<br/><span tts:color="cyan">- No, never.</span>'
    content = ttml(f'<div daptm:onScreen="ON_OFF"><p begin="1s" end="2s">{text}</p></div>', 'xml:lang="eng"')
    script = read(name, content)
    assert [(line.source, line.screen) for line in script.lines] == [("Not coming?", "ON"), ("No, never.", "OFF")]
    root = etree.fromstring((written := translated(script)).encode())
    assert [(node.text, node.values()) for node in root[0][0][-1]] == [("- Uno.", []), (None, []), ("- Dos.", ["cyan"])]
    if name == "a.itt":
        assert (root.values(), pairs(read(name, written).lines)[0]) == (["es"], ["Uno.", "Dos."])
    else:
        assert pairs(read(name, written).lines) == (["Not coming?", "No, never."], ["Uno.", "Dos."])
    assert pairs(read(name[:2] + "xml", content, is_legacy=True).lines)[0] == ["- Not coming? - No, never."]


def test_ntsc_time_codes_pair_with_their_own_translations():
    assert pairs(read_corpus(CASES / "ttml-frame-rate-multiplier/in", EN_ES, Decoder()).lines) == (ENGLISH, SPANISH)


@pytest.mark.parametrize(
    ("parameters", "body", "begin"),
    [
        ('timeBase="smpte" frameRate="24" frameRateMultiplier="999 1000"', '><p begin="00:50:00:00" dur="1s">', 3003),
        (
            'timeBase="smpte" frameRateMultiplier="1000 1001" dropMode="dropNTSC"',
            '><p begin="00:50:00:00" dur="1s">',
            2999.997,
        ),
        ('frameRate="24" frameRateMultiplier="1000 1001"', '><p begin="00:50:00:12" dur="1s">', 3000.5005),
        ('frameRate="24" frameRateMultiplier="1000 1001"', '><p begin="72000f" dur="1s">', 3003),
        ('tickRate="10000000"', '><p begin="15000000t" dur="1s">', 1.5),
        ('timeBase="smpte" frameRate="25"', ' begin="-01:00:00:00"><p begin="01:00:02:05" dur="1s">', 2.2),
        ('frameRate="25"', '><p begin="0:1:02.5" dur="1s">', 62.5),
        ('frameRate="25"', '><p><span begin="4s" end="5s">Oh.</span>', 4),
    ],
)
def test_ttml_times(parameters, body, begin):
    stated = " ".join(f'ttp:{parameter}"' for parameter in parameters[:-1].split('" '))
    (line,) = read("a.itt", ttml(f"<div{body}Hi.</p></div>", stated)).lines
    assert line.times == pytest.approx((begin, begin + 1), abs=0.001)


def test_sbv_comes_back_as_it_was_but_for_its_words():
    text = (CASES / "subtitle-formats-refused/captions.sbv").read_text()
    script = read("a.sbv", text.replace("leaves at", "leaves\n\nat"))
    assert [(line.source, line.times) for line in script.lines] == list(
        zip(ENGLISH, [(1, 2.5), (3, 4.5), (5, 6.5)], strict=True)
    )
    assert script.written(ENGLISH, [True] * 3).decode() == text


def test_pop_on_captions_are_written_as_srt(tmp_path):
    load = ("9420", "94ae", "9440", "'- Coming?", "94e0", "91ae", "'- No.")
    (path := tmp_path / "a.scc").write_text(
        scc(("00:59:58;00", *load), ("01:00:00;00", "942f"), ("01:00:02;00", "942c"))
    )
    script = open_script(path, tmp_path / "b.srt", EN_ES, Decoder())
    assert [line.source for line in script.lines] == ["Coming?", "No."]
    assert translated(script) == "1\n00:59:59,996 --> 01:00:01,998\n- Uno.\n<i>- Dos.</i>\n\n"
    with pytest.raises(UserError, match=r"as SRT.*End -o in \.srt"):
        open_script(path, tmp_path / "b.scc", EN_ES, Decoder())


def test_a_row_that_rolls_up_is_read_once():
    rows = [(f"00:00:0{2 * n}:00", "9426", "94ad", "9470", f"'{text}") for n, text in enumerate(ENGLISH, start=1)]
    lines = read("a.scc", scc(*rows).replace("\t", "  ")).lines
    assert [(line.source, round(line.times[0])) for line in lines] == list(zip(ENGLISH, [2, 4, 6], strict=True))


def test_a_row_that_stays_while_another_is_painted_is_read_once():
    places = zip(("9440", "94e0", "9440"), ENGLISH, strict=True)
    rows = [(f"00:00:0{2 * n}:00", "9429", place, f"'{text}") for n, (place, text) in enumerate(places, start=1)]
    assert pairs(read("a.scc", scc(*rows)).lines)[0] == ENGLISH


def test_ebu_stl_counts_from_the_programmes_start_and_loses_no_word():
    content = stl(
        (0, 0, 1, b"EPISODE 3"),
        (10, 1, 3, b"\x0d\x0b\x0bI \x80never\x81 go\x0a\x0a\x8a\x8a\x0d\x0b\x0bto the \x80caf\xc2e\x81."),
        (10, 1, 3, b"\x03Why\x1c\x03not  now?"),
        (10, 4, 5, b"Check this", True),
    )
    script = read("a.stl", content)
    assert [(line.source, line.times) for line in script.lines] == [
        ("I never go to the café.", (1, 3)),
        ("Why not now?", (1, 3)),
    ]
    assert translated(script).endswith(f"Uno.\n\n2\n00:00:01,000 --> 00:00:03,000\n{YELLOW}Dos.</font>\n\n")
    assert read("a.stl", stl((0, 1, 3, b"Hi."))).lines[0].times == (1, 3)


def test_broadcast_subtitles_pair_and_are_scored(tmp_path):
    (source := tmp_path / "f.en.sbv").write_text(HEADS["sbv"] + "Hello there.")
    (target := tmp_path / "f.es.stl").write_bytes(stl((10, 1, 2, b"Hola a todos.")))
    assert pairs(read_corpus(tmp_path, EN_ES, Decoder()).lines) == (["Hello there."], ["Hola a todos."])
    assert json.loads(dub("score", "--source", source, "--reference", target, "--output", target).stdout)["chrf"] == 100


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.sbv", HEADS["sbv"] + "Hi.\n\n0:00:03,0:00:04\nHo.", "a.sbv:4: expected a cue's times"),
        ("a.sbv", HEADS["srt"] + "Hi.", "a.sbv:1: expected a cue's times"),
        ("a.scc", "Scenarist_SCC V1.0\n\n00:00:01;00\t9420 94", "a.scc:3: expected a time code"),
        ("a.stl", "solid boat", "not an EBU STL file"),
        ("a.stl", stl((10, 1, 2, b"Hi."))[:-9], "cut short"),
        ("a.ttml", ttml("<div><p>Salut.</p></div>", 'xml:lang="fra"'), 'text in "fra"'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_file_is_refused_with_its_cause(name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)
