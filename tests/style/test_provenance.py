import io
import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.servers import program
from txst.errors import UserError
from txst.style.images import open_image, was_written_by_txst, write_image
from txst.style.provenance import SOURCE_TYPE, Provenance, credits_of, marked, provenance_in

MADE = Provenance("a <model> & co", 7, "order-1/2=", "ab" * 32)
AUTHOR, NOTICE = "Zoë 北斎", "© 2026 Zoë & <Sons>"


def exiftool(*arguments):
    script = program("exiftool")
    path = os.pathsep.join([os.path.dirname(script), os.environ["PATH"]])  # conda-forge's needs the Perl beside it
    return subprocess.check_output([script, *map(str, arguments)], env=os.environ | {"PATH": path})


def tags_of(*paths):
    return json.loads(exiftool("-json", "-G1", "-a", *paths))


def noise(mode="RGB"):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, len(mode)), np.uint8))


def mark(photo):
    return marked(photo.copy(), MADE, photo)


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """As an editor leaves it, with credits, a location and a caption."""
    noise().save(path := tmp_path_factory.mktemp("photo") / "photo.jpg", dpi=(300, 300))
    private = ["-GPSLatitude=48.85", "-XMP:City=Secretville", "-ImageDescription=Secret", "-SerialNumber=Secret"]
    exiftool(f"-Artist={AUTHOR}", f"-Copyright={NOTICE}", *private, path)
    return path


def test_exiftool_reads_the_provenance_and_credits_and_finds_no_location(photo, tmp_path):
    written = [tmp_path / f"written.{suffix}" for suffix in ("jpg", "png", "webp", "tif", "avif")]
    saved = [path.with_stem("saved") for path in written]
    for ours, pillows in zip(written, saved, strict=True):
        write_image(mark(open_image(photo)), ours)
        mark(Image.open(photo)).save(pillows)

    for path, tags in zip(written + saved, tags_of(*written, *saved), strict=True):
        assert [tags[f"XMP-txst:{name}"] for name in ("Model", "Version", "RequestID")] == [MADE.model, 7, "order-1/2="]
        assert tags["XMP-iptcExt:DigitalSourceType"] == SOURCE_TYPE
        assert (tags["XMP-dc:Creator"], tags["XMP-dc:Rights"]) == (AUTHOR, NOTICE)
        assert (tags["IFD0:Artist"], tags["IFD0:Copyright"], tags["IFD0:XResolution"]) == (AUTHOR, NOTICE, 300)
        assert not [name for name in tags if "GPS" in name]
        assert b"Secret" not in path.read_bytes()
        assert provenance_in(open_image(path)) == MADE
        assert was_written_by_txst(path) == (path in written)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "JPEG2000"])
def test_the_pixels_are_those_of_an_unmarked_picture(kind):
    noise().save(plain := io.BytesIO(), kind)
    mark(noise()).save(ours := io.BytesIO(), kind)
    assert Image.open(ours).tobytes() == Image.open(plain).tobytes()


def test_a_callers_own_arguments_to_save_prevail(photo):
    (exif := Image.Exif())[315] = "Another"
    mark(Image.open(photo)).save(file := io.BytesIO(), "JPEG", dpi=(150, 150), exif=exif)
    saved = Image.open(file)
    assert (saved.info["dpi"], saved.getexif()[315], provenance_in(saved)) == ((150, 150), "Another", MADE)


def test_flattening_for_a_jpeg_keeps_the_provenance(tmp_path):
    write_image(mark(noise("RGBA")), path := tmp_path / "flat.jpg")
    assert provenance_in(open_image(path)) == MADE


@pytest.mark.parametrize(
    ("suffix", "author", "notice"),
    [
        ("jpg", "XMP-dc:Creator", "XMP-dc:Rights"),
        ("jpg", "IPTC:By-line", "IPTC:CopyrightNotice"),
        ("png", "PNG:Author", "PNG:Copyright"),
        ("webp", "EXIF:Artist", "EXIF:Copyright"),
    ],
)
def test_credits_are_found_wherever_editors_put_them(tmp_path, suffix, author, notice):
    noise().save(path := tmp_path / f"photo.{suffix}")
    exiftool(f"-{author}=Zoë", f"-{notice}={NOTICE}", path)
    (photo := open_image(path)).load()
    assert (credits_of(photo).authors, credits_of(photo).copyright) == (["Zoë"], NOTICE)


def test_huge_or_damaged_metadata_never_fails_a_picture():
    (exif := Image.Exif())[33432] = "\x01&" * 30_000
    photo = noise()
    photo.info = {"exif": exif.tobytes(), "xmp": b"<x:xmpmeta", "dpi": (float("nan"), 0), "Author": "\ud800"}
    mark(photo).save(file := io.BytesIO(), "JPEG")
    assert provenance_in(Image.open(file)) == MADE
    assert credits_of(Image.open(file)).copyright.startswith("& &")


def test_the_provenance_survives_an_editor_that_rewrites_it_as_attributes(tmp_path):
    write_image(mark(noise()), path := tmp_path / "edited.jpg")
    exiftool("-api", "Compact=Shorthand", "-XMP:Title=Edited", path)
    assert b"txst:Version=" in path.read_bytes()
    assert provenance_in(open_image(path)) == MADE


def test_a_forged_packet_is_refused():
    def forged(old, new):
        picture = mark(noise())
        picture.info["xmp"] = picture.info["xmp"].replace(old, new)
        return picture

    assert provenance_in(forged(b"<x:xmpmeta", b'<!DOCTYPE x [<!ENTITY a "b">]><x:xmpmeta')) is None
    with pytest.raises(UserError, match="damaged"):
        provenance_in(forged(b">7<", b">champion<"))
    with pytest.raises(UserError, match="Upgrade txst"):
        provenance_in(forged(b"Format>1<", b"Format>2<"))
