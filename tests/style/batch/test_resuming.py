"""The manifest: what it says, what it makes stale, and what is left of it after a kill."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.style.batch.conftest import column, contents, pictures_in, rows_in
from tests.support import picture, write_pictures
from txst import Stylizer
from txst.cli import app
from txst.style.batch import manifest

SMALL = (48, 32)
# The command, which gets a signal just before it renames the tenth file that has a given suffix.
KILLED = """
import itertools, os, sys, txst.cli
number, suffix, renames = int(sys.argv.pop(1)), sys.argv.pop(1), itertools.count(1)
def kill(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(suffix) and next(renames) == 10:
        os.kill(os.getpid(), number)
sys.addaudithook(kill)
txst.cli.main()
"""


@pytest.fixture
def repainted(stylize, tmp_path):
    """Paints three photos, and returns a function that gives the names of those that a further run paints."""
    write_pictures(tmp_path / "in", range(3), size=SMALL)
    stylize("in", "-o", "out")

    def run(*arguments, photos="in", **options):
        for name in pictures_in(tmp_path / "out"):
            os.utime(tmp_path / "out" / name, (0, 0))
        stylize(photos, "-o", "out", *arguments, **options)
        return {name for name in pictures_in(tmp_path / "out") if (tmp_path / "out" / name).stat().st_mtime}

    return run


def test_a_second_run_paints_only_what_is_missing_or_changed(repainted, tmp_path):
    assert repainted() == repainted(photos=tmp_path / "in") == repainted("--strength", "1", "--overwrite") == set()
    (tmp_path / "out" / "0.jpg").unlink()
    picture(7, SMALL).save(tmp_path / "in" / "1.jpg")
    write_pictures(tmp_path / "in", [3], size=SMALL)
    assert repainted() == {"0.jpg", "1.jpg", "3.jpg"}
    os.truncate(tmp_path / "out" / "2.jpg", 0)  # as a power cut leaves it
    (tmp_path / "in").rename(tmp_path / "moved")
    assert repainted(photos="moved") == {"2.jpg"} and len(column(tmp_path / "out", "status")) == 4


def test_another_prompt_option_mask_or_model_makes_every_picture_stale(repainted, exported, tmp_path):
    everything = {"0.jpg", "1.jpg", "2.jpg"}
    assert repainted(style="Blue") == repainted() == everything
    for option in ("--seed 1", "--strength 0.5", "--brush 2", "--keep-colours"):
        assert repainted(*option.split()) == everything and repainted(*option.split()) == set()
    for option in ("--mask=given.png", "--mask=given.png=Blue", "--style-image=given.png"):
        for level in (100, 200):
            Image.new("L", SMALL, level).save(tmp_path / "given.png")
            assert repainted(option) == everything and repainted(option) == set()
    other = shutil.copytree(exported / "export", tmp_path / "other")
    (other / "version.json").write_text('{"model": "txst", "version": 2, "checksum": "ab"}')
    assert repainted() == repainted(model=other) == everything
    assert set(column(tmp_path / "out", "version").values()) == {"2"}


def test_a_batch_paints_what_the_library_does_and_retries_what_failed(stylize, exported, tmp_path):
    picture(1).save(photo := write_pictures(tmp_path / "in", []) / "a.png")
    photo.write_bytes((whole := photo.read_bytes())[:500])
    stylize("in", "-o", "out", "--seed", 3, fails="1 file could not be painted")
    photo.write_bytes(whole)
    stylize("in", "-o", "out", "--seed", 3)
    expected = Stylizer.load(str(exported / "export"), "auto").stylize(picture(1), "Red", seed=3)
    assert Image.open(tmp_path / "out" / "a.png").tobytes() == expected.tobytes()
    (row,) = rows_in((tmp_path / "out" / manifest.NAME).read_bytes()).values()
    facts = [row[name] for name in ("status", "reason", "output", "prompt", "options", "format")]
    assert facts == ["painted", "", "a.png", "Red", "seed=3 engine=auto", "1"]


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(stylize, tmp_path):
    names = ["=1+1.jpg", "@a.jpg", "-b.jpg", "'c.jpg", 'd;=2,"\n+3.jpg', os.fsdecode(b"caf\xe9.jpg"), "a::b[1].jpg"]
    for name in names:
        picture(1, SMALL).save(write_pictures(tmp_path / "in", []) / name)
    stylize("in", "-o", "o::ut", style="=Red")
    assert "Wrote 0 pictures to o::ut; 7 already up to date" in stylize("in", "-o", "o::ut", style="=Red")
    assert pictures_in(out := tmp_path / "o::ut") == set(names) and set(column(out, "prompt").values()) == {"'=Red"}
    escaped = {"'=1+1.jpg", "'@a.jpg", "'-b.jpg", "''c.jpg", "d;'=2,\"\n'+3.jpg", "caf\\udce9.jpg", "a::b[1].jpg"}
    assert set(column(out, "output").values()) == escaped


def test_an_edited_manifest_is_refused_or_does_no_harm(repainted, stylize, tmp_path):
    written = (path := tmp_path / "out" / manifest.NAME).read_bytes()
    for edited in (written.replace(b",1\r\n", b",2\r\n"), written[:-40]):
        path.write_bytes(edited)
        stylize("in", "-o", "out", fails="Move it away")
    path.write_bytes(written.replace(b",", b";"))
    assert repainted() == set()
    path.write_bytes(written.replace(b",0.jpg,", b",../0.jpg,"))
    assert repainted() == {"0.jpg"} and path.read_bytes() == written and not (tmp_path / "0.jpg").exists()


@pytest.mark.usefixtures("stylize")
def test_commands_that_start_at_once_into_one_folder_lose_no_row(exported, tmp_path):
    def run(number):
        photos = write_pictures(tmp_path / f"{number}" / "in", [number], size=SMALL)
        words = ["stylize", photos, "-o", "out", "--style", "Red", "--model", exported / "export"]
        app(list(map(str, words)), standalone_mode=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert column(tmp_path / "out", "status") == dict.fromkeys(pictures_in(tmp_path / "out"), "painted")
    assert len(pictures_in(tmp_path / "out")) == 4


def test_killed_twice_and_interrupted_a_batch_ends_with_the_same_files(stylize, exported, tmp_path):
    write_pictures(tmp_path / "in", range(48), size=(96, 64))
    stylize("in", "-o", "straight")
    expected, out, times = contents(tmp_path / "straight"), tmp_path / "out", {}
    # A picture is a .partial while it is written, and then a hidden .jpg until its row is in the journal.
    for number, suffix in ((signal.SIGKILL, ".partial"), (signal.SIGKILL, ".jpg"), (signal.SIGTERM, ".partial")):
        command = [sys.executable, "-c", KILLED, int(number), suffix, "stylize", "in", "-o", "out"]
        ended = subprocess.run([*map(str, command), "--style", "Red", "--model", exported / "export"])
        assert ended.returncode == (-number if number == signal.SIGKILL else 128 + number)
        now = {path.name: path.stat().st_mtime_ns for path in out.glob("*.jpg")}
        assert times.items() < now.items() and len(now) < 48
        assert all((out / name).read_bytes() == expected[name] for name in now)
        times = now
    assert {name for name, status in column(out, "status").items() if status == "painted"} == set(times)
    assert f"; {len(times)} already up to date" in stylize("in", "-o", "out")
    assert contents(out) == expected
