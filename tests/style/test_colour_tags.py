"""Files that state their colours without an ICC profile."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from tests.style.test_images import saved, viewed
from tests.support import ROOT, params, picture
from txst.data.readers.sources import open_source
from txst.runs import code_hashes
from txst.style.curation.decoding import DecodeCache
from txst.style.images import as_viewed, read_image

CASE = ROOT / "tests" / "cases" / "colour-tag-without-icc"
PHOTO = picture(0).point(lambda level: max(0, min(215, 2 * level - 128)))  # vivid, and below HDR's highlights
# From linear sRGB, as ITU-R BT.2087 and SMPTE EG 432-1 give them.
TO_PRIMARIES = {
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
}


def distance(first, second):
    """Between the means of blocks, in which the noise of compression cancels."""
    return np.abs(np.asarray(first.reduce(8), float) - np.asarray(second.reduce(8), float)).mean()


def encoded(primaries, transfer):
    """`PHOTO`'s signal in that colour space, from 0 to 1."""
    levels = np.asarray(PHOTO) / 255
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    light = light @ np.array(TO_PRIMARIES[primaries]).T + 1e-9
    if transfer == 16:
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == 18:
        scene = light * 0.203 * (light @ [0.2627, 0.678, 0.0593] * 0.203)[..., None] ** (-1 / 6)
        return np.where(scene <= 1 / 12, (3 * scene) ** 0.5, 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def png_with(image, chunks, **options):
    info = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        info.add(name.encode(), content)
    return saved(image, "PNG", pnginfo=info, **options)


def tagged(kind, primaries, transfer):
    signal = encoded(primaries, transfer)
    image = Image.fromarray(np.uint8(255 * signal + 0.5))
    if kind == "PNG":
        return png_with(image, {"cICP": bytes([primaries, transfer, 0, 1])})
    if kind == "AVIF":  # Pillow always writes sRGB's code points
        content = saved(image, "AVIF", quality=100, subsampling="4:4:4", speed=10)
        start = content.index(b"nclx") + 4
        return content[:start] + struct.pack(">HH", primaries, transfer) + content[start + 4 :]
    ten_bits = pillow_heif.from_bytes("RGB;16", image.size, np.uint16(65_535 * signal).tobytes())
    points = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    ten_bits.save(file := io.BytesIO(), quality=90, chroma=444, full_range_flag=1, **points)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(("primaries", "transfer"), [(12, 13), (9, 16), (9, 18)], ids=["P3", "PQ", "HLG"])
def test_code_points_give_the_photos_colours(kind, primaries, transfer, tmp_path):
    (path := tmp_path / "photo").write_bytes(content := tagged(kind, primaries, transfer))
    assert distance(Image.open(path).convert("RGB"), PHOTO) > 5
    # Pillow's AVIF is off by up to a level of 255, and PQ's steep curve magnifies that.
    assert distance(viewed(content), PHOTO) < (4 if (kind, transfer) == ("AVIF", 16) else 2)
    (loaded := Image.open(path)).load()  # as a program may hand it to the library
    assert (
        as_viewed(loaded).tobytes() == as_viewed(Image.open(io.BytesIO(content))).tobytes() == viewed(content).tobytes()
    )


def test_hdr_highlights_stay_apart_and_below_white():
    greys = Image.frombytes("L", (4, 1), bytes([0, 148, 166, 192]))  # 0, 203, 400 and 1,000 cd/m²
    black, paper, bright, brighter = viewed(png_with(greys, {"cICP": bytes([9, 16, 0, 1])})).getchannel("G").tobytes()
    assert black == 0 and 235 < paper < bright < brighter < 255


def test_a_cameras_adobe_rgb_is_right_in_painting_and_in_curation(tmp_path):
    expected = Image.open(CASE / "looks-like.jpg")
    assert distance(Image.open(CASE / "_DSC0001.JPG"), expected) > 5
    assert distance(read_image(CASE / "_DSC0001.JPG"), expected) < 1
    cache = DecodeCache(tmp_path / "cache", params(curate__min_side=64).curate)
    with open_source(CASE / "_DSC0001.JPG") as files:
        (decoded,) = cache.decode(files, lambda: None)
    assert distance(Image.open(io.BytesIO(cache.jpeg(decoded.digest))), expected) < 1
    # So a change in the conversion empties the cache, whose folder is named for this code.
    assert "txst.media.colours" in code_hashes._hashes([DecodeCache.__module__], ())


@pytest.mark.parametrize(
    ("space", "primaries", "profile", "is_adobe"),
    [
        (2, None, None, True),
        (0xFFFF, (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), None, True),
        (0xFFFF, None, None, False),
        (1, (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), None, False),
        (2, None, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), False),
    ],
    ids=["a 2", "primaries", "only uncalibrated", "converted since", "a profile"],
)
def test_the_other_ways_in_which_exif_names_adobe_rgb(space, primaries, profile, is_adobe):
    (exif := Image.Exif())[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: space}
    exif.update({ExifTags.Base.PrimaryChromaticities: primaries} if primaries else {})
    content = saved(Image.new("RGB", (8, 8), (219, 0, 0)), "PNG", exif=exif, icc_profile=profile)
    assert viewed(content).getpixel((0, 0)) == pytest.approx((255 if is_adobe else 219, 0, 0), abs=1)


@pytest.mark.parametrize(
    ("green", "gamma", "red"), [((21000, 71000), 45471, 255), ((30000, 60000), 45455, 219), ((0, 0), 0, 219)]
)
def test_a_pngs_own_primaries_count_unless_they_are_srgbs_or_damaged(green, gamma, red):
    chromaticities = struct.pack(">8I", 31270, 32900, 64000, 33000, *green, 15000, 6000)
    content = png_with(Image.new("RGB", (8, 8), (219, 0, 0)), {"cHRM": chromaticities, "gAMA": gamma.to_bytes(4)})
    assert viewed(content).getpixel((0, 0)) == pytest.approx((red, 0, 0), abs=1)
