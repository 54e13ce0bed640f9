import io

import numpy as np
from PIL import Image

from tests.support import real_data
from txst.style.curation.duplicates import find_originals
from txst.style.curation.likeness import sketch_of, thumbnail_of
from txst.style.images import jpeg_bytes


def altered(image, way, rng):
    width, height = image.size
    if way >= 2:  # up to 5% off each side
        left, top, right, bottom = rng.uniform(0, 0.05, 4) * (width, height, width, height)
        image = image.crop((int(left), int(top), int(width - right), int(height - bottom)))
    if way % 2:
        image = image.resize(tuple(int(side * 0.6) for side in image.size))
    return jpeg_bytes(image, quality=int(rng.integers(40, 90)))


def test_copies_of_real_paintings_are_found_and_no_artists_are_mixed():
    paths, rng = sorted(real_data("wikiart").glob("*/*")), np.random.default_rng(0)
    jpegs = [path.read_bytes() for path in paths]
    jpegs += [altered(Image.open(path).convert("RGB"), place % 4, rng) for place, path in enumerate(paths)]
    sketches = [sketch_of(thumbnail_of(Image.open(io.BytesIO(jpeg)).convert("RGB"))) for jpeg in jpegs]
    originals = find_originals([str(place) for place in range(len(jpegs))], sketches, jpegs.__getitem__)
    found = np.array([originals.get(len(paths) + place) == originals.get(place, place) for place in range(len(paths))])
    assert all(found[way::4].mean() >= 0.95 for way in range(4))
    assert all(paths[copy % len(paths)].parent == paths[first % len(paths)].parent for copy, first in originals.items())


def test_images_alike_only_by_chance_are_not_read_again():
    shapes = np.random.default_rng(0).integers(256, size=(10_000, 9, 12, 3), dtype=np.uint8)
    pictures = [Image.fromarray(pixels).resize((32, 32)) for pixels in shapes]
    pictures.append(pictures[7].resize((32, 32), box=(1, 0, 32, 31)))
    read = []

    def jpeg_at(index):
        read.append(index)
        return jpeg_bytes(pictures[index].resize((160, 160)))

    sketches = [sketch_of(thumbnail_of(picture)) for picture in pictures]
    assert find_originals([str(place) for place in range(len(pictures))], sketches, jpeg_at) == {10_000: 7}
    assert len(read) < 20
