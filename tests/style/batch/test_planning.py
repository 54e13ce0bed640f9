"""Which files are painted, where they go, and what is never replaced."""

import io
import os
import shutil

import pillow_heif
import pytest
from PIL import Image

from tests.style.batch.conftest import column, contents, pictures_in
from tests.support import ROOT, picture, write_pictures
from txst.style.batch import manifest

CASES, SMALL = ROOT / "tests" / "cases", (48, 32)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "in").mkdir()
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def save_animation(path, kind):
    picture(1, SMALL).save(path, kind, save_all=True, append_images=[picture(2, SMALL)], duration=80)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif", "a.gif", "a.mkv"])
def test_only_a_file_that_txst_wrote_is_replaced_unasked(stylize, tmp_path, name):
    source = tmp_path / ("clip.gif" if name in ("a.gif", "a.mkv") else "photo.png")
    save_animation(source, "GIF") if source.suffix == ".gif" else picture(1, SMALL).save(source)
    picture(2).save(tmp_path / name, "PNG" if name == "a.mkv" else None)
    stylize(source, "-o", name, fails=f"did not write {name}")
    assert stylize(source, "-o", name, "--overwrite") == stylize(source, "-o", name) == f"Wrote {name}\n"
    assert set(contents(tmp_path)) == {source.name, name}


def test_a_picture_that_was_edited_since_it_was_painted_is_kept_and_the_rest_go_on(stylize, photos, out):
    write_pictures(photos, [1, 2], size=SMALL)
    stylize(photos, "-o", out)
    with (out / "1.jpg").open("ab") as file:  # as a rating or a caption does, this leaves txst's mark in it
        file.write(b"five stars")
    before = contents(out)
    for _ in range(2):
        said = stylize(photos, "-o", out, style="Blue", fails="1 file could not be painted")
        assert "in/1.jpg: its picture has been edited" in said
        assert [contents(out)[name] == before[name] for name in ("1.jpg", "2.jpg")] == [True, False]
    assert "Wrote 1 picture to out; 1 already up to date" in stylize(photos, "-o", out, "--overwrite", style="Blue")


def test_an_output_may_have_a_long_name_and_gives_way_to_a_folder(stylize, photos, out):
    long = f"{'画' * 83}.png"
    write_pictures(photos / "x.png", [1], size=SMALL)
    for name in ("x.bmp", long):
        picture(1, SMALL).save(photos / name)
    stylize(photos, "-o", out)
    assert pictures_in(out) == {"x.png/1.jpg", "x.bmp.png", long}


def test_a_heics_further_pictures_are_told(stylize):
    (burst := pillow_heif.from_pillow(picture(1, SMALL))).add_from_pillow(picture(2, SMALL))
    burst.save("burst.heic")
    assert "burst.heic holds 2 pictures" in stylize("burst.heic", "-o", "main.png")


def test_a_mask_that_is_dark_all_over_is_told(stylize, photos):
    picture(1, SMALL).save(photos / "1.png")
    for level in (0, 2, 100):
        picture(1, SMALL).convert("L").point([level] * 256).save("mask.png")
        assert ("dark all over" in stylize(photos / "1.png", "-o", "1.png", "--mask", "mask.png")) == (level < 100)


def test_no_input_is_replaced_under_any_of_its_names(stylize, photos, tmp_path):
    """A hard link stands for a file system that ignores case."""
    picture(1).save(photo := photos / "IMG.JPG")
    (tmp_path / "other.jpg").hardlink_to(photo)
    picture(2).save(tmp_path / "mask.png")
    for arguments in ((photo, "-o", "other.jpg"), (photos, "-o", photos), (photo, "-o", "mask.png")):
        stylize(*arguments, "--mask", "mask.png", "--overwrite", fails="is an input")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing -o out", "There is no missing"),
        ("in -o painted.jpg", "-o names a folder"),
        ("in -o out --mask missing.png", "There is no missing.png"),
        ("in/notes.txt in/notes.txt -o out", "There are no photos"),
        ("in -o in/1.jpg", "is a file"),
        ("in/1.jpg -o out", "a file such as out.jpg"),
        ("in/1.jpg -o out.heic", "End its name in .jpg"),
        ("in/1.jpg -o out.jpg --shards 2", "A pipeline paints into a folder"),
        ("ftp://photos -o out", "no path and no bucket"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(stylize, photos, tmp_path, arguments, cause):
    (write_pictures(photos, [1], size=SMALL) / "notes.txt").write_text("hello")
    stylize(*arguments.split(), fails=cause)
    assert os.listdir(tmp_path) == ["in"]


def test_a_file_past_the_readers_limit_too_is_told_the_limit_for_painting(stylize, tmp_path):
    Image.new("1", (18_000, 18_000)).save(tmp_path / "huge.png")
    stylize("huge.png", "-o", "out.png", fails="limit is 100 megapixels")


def test_photos_are_found_by_content_and_through_links_that_loop(stylize, photos, tmp_path):
    shutil.copytree(CASES / "stylize-skips-silently" / "in", photos, dirs_exist_ok=True)
    picture(1, SMALL).save(photos / "scan 2024.01.05", "JPEG")
    (photos / "linked").symlink_to(elsewhere := write_pictures(tmp_path / "elsewhere", [2], size=SMALL))
    (elsewhere / "back").symlink_to(photos)
    (photos / "up").symlink_to("..")
    for _ in range(2):  # the second time, its own pictures are among the photos
        printed = stylize(photos, "-o", out := photos / "painted")
        assert pictures_in(out) == {"DSC0001.JPG", "DSC0002.png", "scan 2024.01.05.png", "linked/2.jpg"}
        assert {name for name, status in column(out, "status").items() if status != "painted"} == {"linked/back", "up"}
    assert "Skipped in/linked/back and 1 more: a link to a folder that holds it" in printed


def test_a_recycle_bin_is_skipped_with_a_row(stylize, out):
    assert "#recycle: hidden, or a recycle bin" in stylize(CASES / "nas-folders" / "in", "-o", out)
    assert pictures_in(out) == {f"{artist}/{n}.jpg" for artist in ("Ada Verhoef", "Bruno Keller") for n in (0, 1)}
    assert column(out, "status")["#recycle"] == "skipped"


def test_each_file_that_is_not_painted_has_a_row_with_its_reason(stylize, photos, out):
    good = (write_pictures(photos, [1]) / "1.jpg").read_bytes()
    picture(1, SMALL).save(tiff := io.BytesIO(), "TIFF")
    expected = {
        "cut.jpg": (good[: len(good) // 2], "failed", "truncated"),
        "empty.png": (b"", "failed", "empty file"),
        "page.jpg": (b"<html>", "failed", "not an image"),
        "layers.psd": (b"8BPS\x00\x01", "failed", "Photoshop"),
        "DSC_1.NEF": (tiff.getvalue(), "failed", "camera raw"),
        "cut.mp4": (b"\x00\x00\x00 ftypisom", "failed", "not a video"),
        "notes.txt": (b"hello", "skipped", "not a picture"),
        "invoice.pdf": (b"%PDF-1.7", "skipped", "not a picture"),
        "._1.jpg": (b"\x00\x05\x16\x07", "skipped", "hidden"),
    }
    for name, (content, *_) in expected.items():
        (photos / name).write_bytes(content)
    (photos / "unmounted").symlink_to("nowhere")
    os.mkfifo(photos / "pipe.jpg")
    expected |= {"unmounted": (b"", "failed", "a link to nothing"), "pipe.jpg": (b"", "skipped", "not a picture")}

    printed = stylize(photos, "-o", out, fails="7 files could not be painted")
    assert column(out, "status") == {"1.jpg": "painted"} | {name: status for name, (_, status, _) in expected.items()}
    for name, (_, status, reason) in expected.items():
        assert reason in column(out, "reason")[name] and (status == "skipped" or f"in/{name}: " in printed)
    assert set(contents(out)) == {"1.jpg", manifest.NAME}


def test_an_animation_keeps_a_format_that_holds_it_and_a_video_is_painted(stylize, photos, out, tmp_path):
    for name, kind in (("a.gif", "GIF"), ("from the web.jpg", "WEBP"), ("b.png", "PNG"), ("pages.tif", "TIFF")):
        save_animation(photos / name, kind)
    picture(1, SMALL).save(photos / "still.gif")
    stylize(photos / "a.gif", "-o", "clip.mkv")
    (tmp_path / "clip.mkv").rename(photos / "clip.avi")
    stylize(photos, "-o", out)
    frames = {name: Image.open(out / name).n_frames for name in pictures_in(out) - {"clip.mp4"}}
    assert frames == {"a.gif": 2, "from the web.webp": 2, "b.png": 2, "pages.tif": 2, "still.png": 1}
    assert (out / "clip.mp4").read_bytes()[4:8] == b"ftyp"


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_the_resolution_is_kept(stylize, tmp_path, name):
    stylize(CASES / "dpi-lost" / "print.jpg", "-o", name)
    assert Image.open(tmp_path / name).info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_names_that_would_collide_differ_and_stay_as_they_are(stylize, photos, out):
    shutil.copytree(CASES / "output-names-collide" / "in", photos, dirs_exist_ok=True)
    stylize(photos, "-o", out)
    names = {"IMG_1.HEIC": "IMG_1.HEIC.png", "IMG_1.png": "IMG_1.png", "IMG_2.jpg": "IMG_2.jpg"}
    assert column(out, "output") == names and pictures_in(out) == set(names.values())

    # These are one name each where case or the form of an accent is ignored. The first sorts before its namesake.
    added = {"IMG_2.JPG": "IMG_2-2.JPG", "e\u0301.jpg": "e\u0301.jpg", "\u00e9.jpg": "\u00e9-2.jpg"}
    for name in added:
        picture(1, SMALL).save(photos / name)
    (photos / "IMG_1.png").unlink()
    assert "Wrote 3 pictures to out; 2 already up to date" in stylize(photos, "-o", out)
    assert column(out, "output") == names | added and column(out, "status")["IMG_1.png"] == "skipped"


def test_two_folders_namesakes_both_get_a_picture_in_one_command_or_in_two(stylize, tmp_path):
    for seed, folder in enumerate("ab"):
        (write_pictures(tmp_path / folder, [seed], size=SMALL) / f"{seed}.jpg").rename(tmp_path / folder / "x.jpg")
    stylize("a", "b", "-o", "one")
    stylize("a", "-o", "two")
    stylize("b", "-o", "two")
    assert pictures_in(tmp_path / "one") == {"x.jpg", "x-2.jpg"}
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
