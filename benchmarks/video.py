"""How steady, detailed and fast painted video is, each as a ratio to painting every frame alone.

python benchmarks/video.py [--model URI] [--clip FILE] [--keep FOLDER]
"""

import argparse
import resource
import tempfile
import time
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from skimage import data

from txst import Stylizer
from txst.media.video import Video
from txst.style.batch.moving import paint_moving

STEP = (1.3, 0.4)  # pixels a frame. Whole numbers would need no resampling, and be too easy.


def pan(size: tuple[int, int], count: int) -> list[np.ndarray]:
    reach = [side + step * count + 8 for side, step in zip(size, STEP, strict=True)]
    scale = max(reach[0] / 600, reach[1] / 400)
    photo = cv2.resize(data.coffee(), None, fx=scale, fy=scale, interpolation=cv2.INTER_LANCZOS4)
    return [moved(photo, place, size) for place in range(count)]


def moved(pixels: np.ndarray, steps: int, size: tuple[int, int]) -> np.ndarray:
    matrix = np.array([[1, 0, -STEP[0] * steps], [0, 1, -STEP[1] * steps]])
    return cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)


def flicker(frames: list[np.ndarray]) -> float:
    """The mean difference between neighbours once the pan is undone, wherever both show the scene."""
    size = frames[0].shape[1::-1]
    return np.mean([cv2.absdiff(moved(one, 1, size), other)[:-2, :-2].mean() for one, other in pairwise(frames)])


def flicker_along_flow(frames: list[np.ndarray], photos: list[np.ndarray]) -> float:
    """For a real clip. The motion is estimated by Farneback's method, which txst does not use."""
    errors, grid = [], np.dstack(np.indices(photos[0].shape[:2], np.float32)[::-1])
    for (one, other), (before, after) in zip(pairwise(frames), pairwise(photos), strict=True):
        greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (after, before)]
        places = grid + cv2.calcOpticalFlowFarneback(*greys, None, 0.5, 4, 21, 3, 7, 1.5, 0)
        was, painted = (cv2.remap(each, places, None, cv2.INTER_CUBIC) for each in (before, one))
        errors.append(cv2.absdiff(painted, other)[cv2.absdiff(was, after).max(axis=2) < 10].ravel())
    return np.concatenate(errors).mean()


def detail(pixels: np.ndarray) -> float:
    return cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.CV_32F).std()


def write(frames: list[np.ndarray], path: Path, repeats: int = 1) -> None:
    with av.open(path, "w") as container:
        height, width = frames[0].shape[:2]
        stream = container.add_stream("libx264", 25, {"crf": "14", "preset": "veryfast"}, width=width, height=height)
        for pixels in frames * repeats:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def compare(name: str, photos: list[np.ndarray], stylizer: Stylizer, style: str, folder: Path) -> None:
    """From file to file, so the time includes decoding and encoding. Painting alone has neither."""
    source, target, controls = folder / f"{name}.mp4", folder / f"{name}-painted.mp4", stylizer.controls(style)
    write(photos, source)
    photos = [frame.pixels for frame in Video(source).frames()]
    stylizer.render(Image.fromarray(photos[0]), controls)
    start = time.perf_counter()
    alone = [np.asarray(stylizer.render(Image.fromarray(photo), controls)) for photo in photos]
    middle = time.perf_counter()
    paint_moving(source, target, stylizer, controls)
    seconds = time.perf_counter() - middle
    steady = [frame.pixels for frame in Video(target).frames()]
    ours, theirs = (flicker(each) if "pan" in name else flicker_along_flow(each, photos) for each in (steady, alone))
    print(
        f"{name}, {style}: flicker {ours:.2f} against {theirs:.2f} levels, {ours / theirs:.0%}; "
        f"the last frame's detail {detail(steady[-1]) / detail(alone[-1]):.0%}; "
        f"{len(photos) / seconds:.1f} frames a second, {(middle - start) / seconds:.0%} of painting alone"
    )
    Image.fromarray(np.vstack([alone[-1], steady[-1]])).save(folder / f"{name}-last.png")


def memory(stylizer: Stylizer, folder: Path, count: int) -> None:
    write(pan((256, 256), count), source := folder / "long.mp4", repeats=4)
    sizes = []

    def note(done: int, total: int) -> None:
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20)

    paint_moving(source, folder / "long-painted.mp4", stylizer, stylizer.controls(stylizer.styles[0]), note)
    print(f"memory: {max(sizes[: 2 * count]):.0f} MiB over {2 * count} frames, {max(sizes):.0f} over {len(sizes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--style", action="append", help="By default, the first trained style.")
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--step", type=float, nargs=2, default=STEP, help="The pan's pixels a frame, across and down.")
    parser.add_argument("--heights", type=int, nargs="*", default=[360, 1080])
    parser.add_argument("--clip", type=Path, action="append", default=[], help="A real clip, to measure too.")
    parser.add_argument(
        "--keep", type=Path, help="A folder for the clips, and for their last frames painted both ways."
    )
    parser.add_argument("--memory", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    STEP = given.step
    stylizer = Stylizer.load(given.model)
    with tempfile.TemporaryDirectory() as temporary:
        (folder := given.keep or Path(temporary)).mkdir(exist_ok=True)
        for style in given.style or stylizer.styles[:1]:
            for height in given.heights:
                compare(f"pan-{height}", pan((height * 8 // 9 * 2, height), given.frames), stylizer, style, folder)
            for clip in given.clip:
                photos = [frame.pixels for frame in islice(Video(clip).frames(), given.frames)]
                compare(f"clip-{given.clip.index(clip) + 1}", photos, stylizer, style, folder)
        if given.memory:
            memory(stylizer, folder, given.frames)
