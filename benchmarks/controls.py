"""What `--keep-colours` does to chroma, and the README's picture of the controls.

    python benchmarks/controls.py --photos PHOTOS --pictures pictures
    python benchmarks/controls.py --showcase docs/pictures/controls.jpg "Vincent van Gogh" "Albrecht Durer"

Run it in a workspace with a champion, or name a model with --model. Every trained style paints every photo, and
--pictures keeps the results, in a folder for each setting and style, for a judge of brushwork.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import color

from txst import Stylizer
from txst.style.evaluation.report import Grid
from txst.style.images import SUFFIXES, read_image, write_image
from txst.style.intake.sample import SHOWCASE, source_photo

SIDE = 768


def chroma_errors(stylizer: Stylizer, photos: list[Path], share: float, pictures: Path | None) -> list[float]:
    """For each picture, the mean distance from the photo in Lab's a and b."""
    errors = []
    for style in stylizer.styles:
        for path in photos:
            picture = stylizer.stylize(photo := read_image(path), style, keep_colours=share)
            errors.append(np.linalg.norm((color.rgb2lab(picture) - color.rgb2lab(photo))[..., 1:], axis=2).mean())
            if pictures:
                write_image(picture, pictures / f"keep-colours-{share}" / style / f"{path.stem}.png")
    return errors


def showcase(stylizer: Stylizer, styles: list[str], path: Path) -> None:
    photo, mask = ImageOps.fit(source_photo(SHOWCASE), (SIDE, SIDE)), Image.new("L", (SIDE, SIDE), 255)
    ImageDraw.Draw(mask).ellipse([SIDE * share for share in (0.17, -0.02, 0.71, 0.62)], 0)
    controls = {
        "The style alone": {},
        "--keep-colours": {"keep_colours": 1},
        "--mask": {"mask": mask.filter(ImageFilter.GaussianBlur(2))},
        "--spare-faces": {"spare_faces": True},
    }
    columns = [[stylizer.stylize(photo, style, **options) for style in styles] for options in controls.values()]
    write_image(Grid(["Photo", *controls], [[photo] * len(styles), *columns]).sheet(), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--showcase", nargs="+", metavar=("FILE", "STYLE"))
    options = parser.parse_args()
    stylizer = Stylizer.load(options.model)
    if options.showcase:
        showcase(stylizer, options.showcase[1:], Path(options.showcase[0]))
    if options.photos:
        photos = sorted(path for path in options.photos.iterdir() if path.suffix.lower() in SUFFIXES)
        for share in (0, 1):
            errors = chroma_errors(stylizer, photos, share, options.pictures)
            print(
                f"--keep-colours {share}: a mean chroma error of {np.mean(errors):.2f}, and at worst {max(errors):.2f}"
            )


if __name__ == "__main__":
    main()
