"""The sample: crops of public-domain photos that scikit-image ships, and four styles drawn over other crops."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

SIDE = 256
PHOTOS = 90
PER_STYLE = 28
LICENSE = "CC0"
SOURCES = (
    "astronaut.png",
    "coffee.png",
    "rocket.jpg",
    "chelsea.png",
    "ihc.png",
    "camera.png",
    "coins.png",
    "retina.jpg",
)
SHOWCASE = "astronaut.png"  # never cropped for training, so that it is a fair photo to try the model on

Rng = np.random.Generator


def source_photo(name: str) -> Image.Image:
    with (files("skimage") / "data" / name).open("rb") as file:
        return Image.open(file).convert("RGB")


def write_sample(folder: Path) -> None:
    """Makes folder/photos and folder/artists/STYLE."""
    rng = np.random.default_rng(0)
    sources = [source_photo(name) for name in SOURCES if name != SHOWCASE]
    sources += sources[:3] * 2  # more of the scenes than of the scans
    jobs: dict[str, tuple[int, Callable[[Image.Image, Rng], Image.Image]]] = {
        "photos": (PHOTOS, lambda photo, _: photo)
    }
    jobs |= {f"artists/{name}": (PER_STYLE, paint) for name, paint in STYLES.items()}
    for name, (count, paint) in jobs.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            paint(_crop(sources[number % len(sources)], rng), rng).save(folder / name / f"{number:03}.jpg", quality=92)


def _crop(photo: Image.Image, rng: Rng) -> Image.Image:
    side = int(min(photo.size) * rng.uniform(0.4, 0.85))
    left, top = (int(rng.integers(extent - side)) for extent in photo.size)
    crop = photo.resize((SIDE, SIDE), Image.Resampling.LANCZOS, (left, top, left + side, top + side))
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
    for x, y, colour in _marks(canvas, 2600, rng, 14):
        dx, dy, shade = 8 * np.cos(along[y, x]), 8 * np.sin(along[y, x]), rng.uniform(0.7, 1.25)
        draw.line((x - dx, y - dy, x + dx, y + dy), tuple(min(255, int(c * shade)) for c in colour), width=3)
    return canvas


def _dots(photo: Image.Image, rng: Rng) -> Image.Image:
    canvas = Image.new("RGB", photo.size, "#fdf6e3")
    draw = ImageDraw.Draw(canvas)
    for x, y, colour in _marks(Image.blend(photo, _toned(photo, "#3b2a7a", "#5fbf7f", "#fff0f5"), 0.6), 4200, rng, 45):
        draw.circle((x, y), 3, colour)
    return canvas


def _hatch(photo: Image.Image, rng: Rng) -> Image.Image:
    canvas = Image.new("RGB", photo.size, "#f3ead6")
    draw = ImageDraw.Draw(canvas)
    for x, y, (light, _, _) in _marks(_toned(photo, "black", "grey", "white"), 7000, rng, 0):
        if rng.uniform(0, 220) > light:
            slope = 5 if light > 70 or rng.random() < 0.5 else -5
            draw.line((x - 5, y + slope, x + 5, y - slope), "#2a2118")
    return canvas


def _poster(photo: Image.Image, rng: Rng) -> Image.Image:
    tones = ImageOps.equalize(photo.convert("L").filter(ImageFilter.GaussianBlur(2.5))).point(lambda value: value // 64)
    inks = np.array([(25, 55, 70), (200, 45, 45), (245, 150, 45), (250, 235, 200)], dtype=np.uint8)
    pixels = inks[np.asarray(tones)]
    pixels[np.asarray(tones.filter(ImageFilter.MaxFilter(3))) != np.asarray(tones.filter(ImageFilter.MinFilter(3)))] = (
        15
    )
    return Image.fromarray(pixels)


STYLES = {"Blue Swirls": _swirl, "Pastel Dots": _dots, "Ink Hatching": _hatch, "Red Poster": _poster}
