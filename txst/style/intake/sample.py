"""The sample: crops of public-domain photos that scikit-image ships, and four styles drawn over other crops."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from txst.data.readers.transfer import ImportRequest
from txst.ops.workspace import Workspace

SIDE = 256
PHOTOS = 90
PER_STYLE = 28
LICENSE = "CC0"
SOURCES = ("coffee.png", "chelsea.png", "rocket.jpg", "camera.png", "coffee.png", "chelsea.png", "coins.png")
SHOWCASE = "astronaut.png"  # never cropped for training, so that it is a fair photo to try the model on

Rng = np.random.Generator


def source_photo(name: str) -> Image.Image:
    with (files("skimage") / "data" / name).open("rb") as file:
        return Image.open(file).convert("RGB")


def write_sample(folder: Path) -> None:
    """Makes folder/photos and folder/artists/STYLE."""
    rng = np.random.default_rng(0)
    sources = [source_photo(name) for name in SOURCES]
    jobs: dict[str, tuple[int, Callable[[Image.Image, Rng], Image.Image]]] = {
        "photos": (PHOTOS, lambda photo, _: photo)
    }
    jobs |= {f"artists/{name}": (PER_STYLE, paint) for name, paint in STYLES.items()}
    for name, (count, paint) in jobs.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            paint(_crop(sources[number % len(sources)], rng), rng).save(folder / name / f"{number:03}.jpg", quality=92)


def _crop(photo: Image.Image, rng: Rng) -> Image.Image:
    """Turned a little as well, or curation would take the crops of one photo for duplicates."""
    angle = rng.uniform(-0.3, 0.3)
    cos, sin = np.cos(angle), np.sin(angle)
    reach = min(photo.size) * rng.uniform(0.85, 1) / 2
    scale = 2 * reach / (cos + abs(sin)) / SIDE
    x, y = (rng.uniform(reach, extent - reach) for extent in photo.size)
    across, down = scale * cos, scale * sin
    turn = (across, down, x - (across + down) * SIDE / 2, -down, across, y - (across - down) * SIDE / 2)
    crop = photo.transform((SIDE, SIDE), Image.Transform.AFFINE, turn, Image.Resampling.BICUBIC)
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def _toned(photo: Image.Image, dark: str, middle: str, light: str) -> Image.Image:
    return ImageOps.colorize(ImageOps.equalize(photo.convert("L")), dark, light, middle)


def _marks(palette: Image.Image, count: int, rng: Rng, jitter: int) -> list[tuple[int, int, tuple[int, ...]]]:
    """Random places, each with the palette's colour there, a little off."""
    places = rng.integers(SIDE, size=(count, 2))
    colours = np.asarray(palette)[places[:, 1], places[:, 0]] + rng.integers(-jitter, jitter + 1, (count, 3))
    return [
        (x, y, tuple(colour)) for (x, y), colour in zip(places.tolist(), colours.clip(0, 255).tolist(), strict=True)
    ]


def _swirl(photo: Image.Image, rng: Rng) -> Image.Image:
    canvas = _toned(photo, "#0b1a4a", "#3f7fb5", "#ffe36e")
    down, across = np.gradient(np.asarray(photo.convert("L").filter(ImageFilter.GaussianBlur(7)), dtype=float))
    along, draw = np.arctan2(down, across) + np.pi / 2, ImageDraw.Draw(canvas)
    for x, y, colour in _marks(canvas, 2200, rng, 8):
        dx, dy, shade = 5 * np.cos(along[y, x]), 5 * np.sin(along[y, x]), rng.uniform(0.8, 1.2)
        draw.line((x - dx, y - dy, x + dx, y + dy), tuple(min(255, int(c * shade)) for c in colour), width=2)
    return canvas


def _dots(photo: Image.Image, rng: Rng) -> Image.Image:
    canvas = Image.blend(photo, _toned(photo, "#3b2a7a", "#5fbf7f", "#fff0f5"), 0.6)
    draw = ImageDraw.Draw(canvas)
    for x, y, colour in _marks(canvas, 3000, rng, 22):
        draw.circle((x, y), 2, colour)
    return canvas


def _hatch(photo: Image.Image, rng: Rng) -> Image.Image:
    canvas = _toned(photo, "#4a3d2e", "#d8cbb0", "#f3ead6")
    draw = ImageDraw.Draw(canvas)
    for x, y, (light, _, _) in _marks(_toned(photo, "black", "grey", "white"), 2500, rng, 0):
        if rng.uniform(0, 170) > light:
            slope = 4 if light > 50 or rng.random() < 0.5 else -4
            draw.line((x - 4, y + slope, x + 4, y - slope), "#2a2118")
    return canvas


def _poster(photo: Image.Image, rng: Rng) -> Image.Image:
    tones = ImageOps.equalize(photo.convert("L").filter(ImageFilter.GaussianBlur(1.2))).point(lambda value: value // 64)
    inks = np.array([(25, 55, 70), (200, 45, 45), (245, 150, 45), (250, 235, 200)], dtype=np.uint8)
    return Image.fromarray(inks[np.asarray(tones)])


STYLES = {"Blue Swirls": _swirl, "Pastel Dots": _dots, "Ink Hatching": _hatch, "Red Poster": _poster}


def sample_collections(workspace: Workspace, folder: Path) -> dict[str, ImportRequest]:
    source_photo(SHOWCASE).save(workspace.root / SHOWCASE)
    write_sample(folder)
    return {
        f"sample-{kind}": ImportRequest(kind, str(folder / kind), license=LICENSE) for kind in ("photos", "artists")
    }
