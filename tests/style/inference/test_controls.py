import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import color, data
from typer.testing import CliRunner

from txst import Stylizer, UserError
from txst.cli import app
from txst.media.faces import find_faces
from txst.style.inference.controls import as_mask

ASTRONAUT = Image.fromarray(data.astronaut())
PHOTO = ASTRONAUT.crop((100, 20, 356, 212))
FACE = np.s_[75:125, 100:150]


@pytest.fixture(scope="module")
def stylizer(exported):
    return Stylizer.load(exported)


def half(size=PHOTO.size, left=255, right=0):
    (mask := Image.new("L", size, right)).paste(left, (0, 0, size[0] // 2, size[1]))
    return mask


def chroma_error(picture, photo=PHOTO):
    return np.linalg.norm((color.rgb2lab(picture) - color.rgb2lab(photo))[..., 1:], axis=2)


def correlation(first, second, part=np.s_[:]):
    return np.corrcoef(*(color.rgb2lab(each)[..., 0][part].ravel() for each in (first, second)))[0, 1]


def test_kept_colours_are_the_photos_under_the_styles_brushwork(stylizer):
    plain, some, kept = (stylizer.stylize(PHOTO, "Blue", keep_colours=share) for share in (0, 0.5, True))
    assert chroma_error(kept).mean() < 5 < chroma_error(some).mean() < chroma_error(plain).mean()
    assert correlation(kept, plain) > max(0.98, correlation(kept, PHOTO))


def test_a_mask_leaves_black_exactly_and_mixes_grey(stylizer):
    photo, whole = np.asarray(PHOTO), np.asarray(stylizer.stylize(PHOTO, "Blue"), float)
    masked = np.asarray(stylizer.stylize(PHOTO, "Blue", mask=half(), strength=0.7, spare_faces=True))
    assert (
        np.array_equal(masked[:, 128:], photo[:, 128:]) and np.abs(masked[:, :128] - 1.0 * photo[:, :128]).mean() > 10
    )
    grey = stylizer.stylize(PHOTO, "Blue", mask=Image.new("L", (64, 48), 128))
    assert np.abs(grey - (whole + photo) / 2).max() <= 1


def test_what_is_left_unpainted_casts_no_halo(stylizer):
    (mask := Image.new("L", (256, 256), 255)).paste(0, (90, 90, 160, 160))
    sky = Image.new("RGB", mask.size, (150, 180, 220))
    with_tower, ring = Image.composite(sky, Image.new("RGB", mask.size), mask), np.asarray(mask) > 0
    ring &= np.asarray(mask.filter(ImageFilter.MinFilter(7))) == 0
    empty_sky = np.asarray(stylizer.stylize(sky, "Red"), float)
    unmasked, masked = (np.abs(stylizer.stylize(with_tower, "Red", mask=each) - empty_sky) for each in (None, mask))
    assert masked[ring].mean() < unmasked[ring].mean() / 2


def test_regions_have_their_own_prompts_over_the_rest(stylizer):
    def redness(picture):
        levels = np.asarray(picture, float) - np.asarray(PHOTO)
        return [np.sign((side[..., 0] - side[..., 2]).mean()) for side in np.split(levels, 2, axis=1)]

    assert redness(stylizer.stylize(PHOTO, regions=[(half(), "Red")])) == [1, 0]
    assert redness(stylizer.stylize(PHOTO, "Blue", regions=[(half(), "Red")])) == [1, -1]
    assert redness(stylizer.stylize(PHOTO, regions=[(half(), "Blue"), (ImageOps.invert(half()), "Red")])) == [-1, 1]


def on_a_clear_sheet(colour, where):
    (sheet := Image.new("RGB", where.size, colour)).putalpha(where)
    return sheet


def cut_out(photo):
    return Image.merge("RGBA", (*photo.convert("RGB").split(), half()))


@pytest.mark.parametrize(
    "saved",
    [
        half().convert("1"),
        half().convert("P"),
        half().convert("RGBA"),
        half().convert("CMYK"),
        half(left=1),
        Image.fromarray(np.asarray(half(), np.uint16) * 257),
        on_a_clear_sheet("white", half()),
        cut_out(PHOTO),
        cut_out(PHOTO.convert("L")),
        cut_out(PHOTO.convert("L").point(lambda level: level // 8)),
        on_a_clear_sheet("green", half()),
    ],
)
def test_masks_as_editors_save_them_mean_the_same(saved):
    assert as_mask(saved).tobytes() == half().tobytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": PHOTO}, "has colours"),
        ({"mask": half((192, 256))}, "192 x 256, and the photo 256 x 192"),
        ({"mask": on_a_clear_sheet("black", half())}, "what to paint or what to leave"),
        ({"mask": cut_out(ImageOps.colorize(half().rotate(90), "black", "red"))}, "what to paint or what to leave"),
        ({"regions": [("Red", half())]}, "a mask and its prompt"),
        ({"mask": "mask.png"}, "PIL image"),
        ({"regions": [half()]}, "a mask and its prompt"),
        ({"keep_colours": 50}, "from 0"),
    ],
)
def test_a_bad_control_gets_its_cause(stylizer, options, cause):
    with pytest.raises(UserError, match=cause):
        stylizer.stylize(PHOTO, "Red", **options)


@pytest.mark.parametrize("tilt", [0, 30])
def test_a_face_is_found_upright_or_tilted(tilt):
    (face,) = find_faces(np.asarray(PHOTO.rotate(tilt, center=(125, 100))))
    assert abs(face.x - 125) < 12 and abs(face.y - 100) < 12 and 70 < face.size < 120


def test_a_spared_face_keeps_its_colour_and_the_rest_is_painted_as_before(stylizer):
    plain, spared = (stylizer.stylize(PHOTO, "Blue", spare_faces=spare) for spare in (False, True))
    assert chroma_error(spared)[FACE].mean() < chroma_error(plain)[FACE].mean() / 5
    assert 0.9 < correlation(spared, PHOTO, FACE) < 0.999
    assert np.array_equal(np.asarray(spared)[:, :40], np.asarray(plain)[:, :40])
    ImageDraw.Draw(faceless := PHOTO.copy()).ellipse((60, 30, 190, 170), "grey")
    assert (
        stylizer.stylize(faceless, "Blue", spare_faces=True).tobytes() == stylizer.stylize(faceless, "Blue").tobytes()
    )


def test_the_command_takes_the_controls(stylizer, exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PHOTO.save("photo.png")
    half().save("x=1.png")

    def painted(*options):
        result = CliRunner().invoke(app, ["stylize", *options, "photo.png", "-o", "out.png", "--model", str(exported)])
        if result.exception:
            raise result.exception
        return Image.open("out.png").tobytes()

    expected = stylizer.stylize(PHOTO, "Red", mask=half(), spare_faces=True, keep_colours=1)
    assert painted("--style", "Red", "--mask", "x=1.png", "--spare-faces", "--keep-colours") == expected.tobytes()
    expected = stylizer.stylize(PHOTO, regions=[(half(), "Blue")], keep_colours=0.5)
    assert painted("--mask", "x=1.png=Blue", "--keep-colors", "0.5") == expected.tobytes()
    with pytest.raises(UserError, match="Only one mask"):
        painted("--style", "Red", "--mask", "x=1.png", "--mask", "photo.png")
