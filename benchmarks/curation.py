"""`txst run --until curate`, timed whole, as a ratio to img2dataset making 512-pixel shards of the same files.

img2dataset needs an environment of its own:  python benchmarks/curation.py --img2dataset OTHER_ENV/bin/img2dataset
Without it, this gives the time per file and the peak memory, to compare between values of --files.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from txst.style.curation.manifest import Summary

TXST = [sys.executable, "-m", "txst"]


def write_jpegs(folder: Path, count: int, size: tuple[int, int]) -> None:
    """Distinct shapes under one layer of grain, which makes them about as large as photos of paintings."""
    grain = np.random.default_rng(0).integers(256, size=(size[1] // 2, size[0] // 2, 3), dtype=np.uint8)
    texture = Image.fromarray(grain).resize(size)

    def write(number: int) -> None:
        shapes = Image.fromarray(np.random.default_rng(number).integers(256, size=(9, 12, 3), dtype=np.uint8))
        (artist := folder / f"artist {number % 50}").mkdir(parents=True, exist_ok=True)
        enlarged = shapes.resize((size[0] // 4, size[1] // 4)).resize(size, Image.Resampling.NEAREST)
        Image.blend(enlarged, texture, 0.15).save(artist / f"{number}.jpg", quality=85)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(count)))


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the peak megabytes of its largest process."""
    os.sync()
    started, process = time.perf_counter(), subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--size", type=int, nargs=2, default=(1400, 1100))
    parser.add_argument("--img2dataset", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_jpegs(root / "art", options.files, tuple(options.size))
        measure([*TXST, "init", "workspace"], root)
        adding, _ = measure([*TXST, "data", "add", "artists", str(root / "art")], root / "workspace")
        seconds, megabytes = measure([*TXST, "run", "--until", "curate"], root / "workspace")
        kept = Summary.read(root / "workspace" / "build" / "artists").kept
        print(f"txst: {kept} kept, {options.files / seconds:.0f} files/s, {megabytes:.0f} MB; add took {adding:.0f} s")
        if options.img2dataset:
            (root / "list.txt").write_text("".join(f"{path.as_uri()}\n" for path in (root / "art").rglob("*.jpg")))
            flags = (
                "--output_format webdataset --image_size 512 --resize_mode keep_ratio --number_sample_per_shard 1000"
            )
            command = [str(options.img2dataset), "list.txt", *flags.split(), "--processes_count", str(os.cpu_count())]
            peer, _ = measure([*command, "--thread_count", "4"], root)
            print(f"img2dataset: {options.files / peer:.0f} files/s; txst is {peer / seconds:.2f} times as fast")


if __name__ == "__main__":
    main()
