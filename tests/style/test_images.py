import csv
import io
import struct
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests.support import ROOT, Shell, picture, real_data
from txst.style import images
from txst.style.images import ImageError, as_viewed, open_image, read_image

pillow_heif.register_heif_opener()  # txst only reads HEIC, so the tests bring an encoder


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def viewed(content, **options):
    return as_viewed(open_image(io.BytesIO(content)), **options)


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.resize(first.size), float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
def test_each_format_reads_as_the_picture(kind):
    assert distance(viewed(saved(picture(0), kind)), picture(0)) < 6


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("I;16", (8, 8), 32896), "PNG", (128, 128, 128)),
        (Image.new("F", (8, 8), 0.2), "TIFF", (51, 51, 51)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "PNG", (127, 127, 127)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "TIFF", (255, 0, 0)),
    ],
)
def test_modes_become_srgb_over_white(image, kind, colour):
    assert viewed(saved(image, kind)).getpixel((0, 0)) == colour


@pytest.mark.parametrize("profile", [b"junk", ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()])
def test_a_profile_that_does_not_fit_is_ignored(profile):
    assert distance(viewed(saved(picture(0), "PNG", icc_profile=profile)), picture(0)) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("short_side", [None, 20])
def test_orientation_is_applied_once(kind, short_side):
    exif = Image.Exif()
    exif[274] = 6
    upright = viewed(saved(picture(0).transpose(Image.Transpose.ROTATE_90), kind, exif=exif), short_side=short_side)
    assert upright.size == ((25, 20) if short_side else (160, 128))
    assert distance(upright, picture(0)) < 6


def test_shrinking_in_strips_leaves_no_seam(monkeypatch):
    content = saved(picture(0, (900, 700)).convert("P"), "PNG")
    whole = viewed(content, short_side=100)
    monkeypatch.setattr(images, "STRIP_PIXELS", 50_000)
    assert distance(viewed(content, short_side=100), whole) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_a_truncated_file_is_refused(kind):
    content = saved(picture(0), kind)
    with pytest.raises(ImageError):
        viewed(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("side", [18_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side, monkeypatch):
    content = bytearray(saved(picture(0), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # restored after the test
    images.allow_large_images()
    with pytest.raises(ImageError, match="300 megapixels"):
        open_image(io.BytesIO(content))


def test_real_files_of_every_format_are_read():
    folder = real_data("formats")
    with (folder / "INDEX.tsv").open() as index:
        for row in csv.DictReader(index, delimiter="\t"):
            image = read_image(folder / row["file"])
            assert (image.mode, sorted(image.size)) == ("RGB", sorted(map(int, row["size"].split("x")))), row["file"]
    upright = read_image(folder / "exif_orientation" / "Landscape_1.jpg", short_side=64)
    for turn in range(2, 9):
        assert distance(read_image(folder / "exif_orientation" / f"Landscape_{turn}.jpg", short_side=64), upright) < 6
    assert distance(read_image(folder / "pillow" / "hopper.Lab.tif"), read_image(folder / "pillow" / "hopper.bmp")) < 6


def test_importing_txst_leaves_pillows_limit_alone():
    script = (
        "from PIL import Image; Image.MAX_IMAGE_PIXELS = 1234; from txst import Stylizer; print(Image.MAX_IMAGE_PIXELS)"
    )
    assert Shell(ROOT)(sys.executable, "-c", script) == "1234\n"


def test_heic_is_read_without_the_gpl_encoder(tmp_path):
    pillow_heif.from_pillow(picture(0)).save(tmp_path / "photo.heic")
    script = "import sys; sys.modules['pillow_heif'] = None; from txst.style.images import read_image as read; "
    assert Shell(tmp_path)(sys.executable, "-c", script + "print(read('photo.heic').size)") == "(160, 128)\n"


@pytest.mark.parametrize(
    ("case", "refusal"),
    [
        *[(f"tiff-rotated-scrambled/in/orient6-{kind}.tif", None) for kind in ("grey", "rgba")],
        *[(f"tiff-silently-wrong/in/{kind}.tif", None) for kind in ("grey16-miniswhite", "grey32")],
        *[(f"jpeg-no-end-marker/in/{name}.jpg", None) for name in ("no-eoi", "no-eoi-trailer")],
        ("tiff-silently-wrong/in/rgb16-planar.tif", "16-bit RGB in separate planes"),
        ("tiff-called-not-an-image/in/scan.jp2", None),
        ("tiff-called-not-an-image/in/bigtiff-be.tif", "big-endian BigTIFF"),
        ("tiff-called-not-an-image/in/cmyk-alpha.tif", "8-bit CMYK with alpha"),
        ("tiff-called-not-an-image/in/grey16-alpha.tif", "16-bit grey with alpha"),
        ("tiff-called-not-an-image/in/lab16.tif", "16-bit Lab"),
        ("tiff-called-not-an-image/in/rgb-float.tif", "32-bit floating-point RGB"),
    ],
)
def test_an_odd_file_is_right_or_is_refused_by_its_kind_from_a_path_and_from_memory(case, refusal):
    path = ROOT / "tests" / "cases" / case
    expected = Image.open(path.parents[1] / "looks-like.png").convert("L" if "grey" in case else "RGB").convert("RGB")
    for read in (lambda: read_image(path), lambda: viewed(path.read_bytes())):
        if refusal:
            with pytest.raises(ImageError, match=refusal):
                read()
        else:
            assert (
                read().size == (160, 128)
                and distance(read().crop((80, 0, 160, 128)), expected.crop((80, 0, 160, 128))) < 6
            )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_line(options):
    content = saved(picture(0), "JPEG", **options)
    assert viewed(content[:-2]) == viewed(content) and viewed(content[:-2], short_side=30).size == (38, 30)
    cuts = (
        range(len(content) // 2, len(content) - 10, 37)
        if not options
        else [content.rfind(b"\xff\xd5"), len(content) - 60]
    )
    for cut in (cut for cut in cuts if cut > 0):
        with pytest.raises(ImageError, match="truncated"):
            viewed(content[:cut])


def test_large_metadata_is_no_reason_to_refuse_and_another_format_is_named():
    (history := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "<li>saved</li>" * 400_000, zip=True)
    assert viewed(saved(picture(0), "PNG", pnginfo=history, icc_profile=bytes(3_000_000))).size == (160, 128)
    with pytest.raises(ImageError, match="Photoshop"):
        viewed(b"8BPS\x00\x01" + bytes(99))


def test_opening_images_on_many_threads_leaves_the_warning_filters_alone(tmp_path):
    picture(1).save(photo := tmp_path / "photo.png")
    open_image(photo).close()
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        during = list(pool.map(lambda _: open_image(photo).close() or list(warnings.filters), range(2000)))
    assert all(filters == before for filters in during)
