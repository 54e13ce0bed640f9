"""A batch's rate as a share of the engine's own, its memory on the way, and its files after two kills.

Run it in a workspace with a champion:  python PATH/TO/benchmarks/batch.py --photos 10000 --side 256
The peer is `Stylizer.render` on photos that are already decoded. A machine's speed drifts, so the command is paused
every few seconds, and the peer takes a turn.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from skimage import data

from txst import Stylizer
from txst.style.batch import manifest
from txst.style.inference.stylizer import default_model

DISTINCT = 16  # the other photos are copies of these, so a short run tells what every picture must be
TURN_SECONDS, PEER_PHOTOS, POLL_SECONDS = 8, 12, 0.2


@dataclass
class Spent:
    photos: int = 0
    seconds: float = 0
    cpu_seconds: float = 0

    def add(self, photos: int, seconds: float, cpu_seconds: float) -> None:
        self.photos += photos
        self.seconds += seconds
        self.cpu_seconds += cpu_seconds

    def beside(self, peer: "Spent") -> str:
        rate, cost = self.photos / self.seconds, self.cpu_seconds / self.photos
        by_clock, by_cpu = rate * peer.seconds / peer.photos, peer.cpu_seconds / peer.photos / cost
        return f"{rate:.2f} a second: {by_clock:.1%} of the engine's rate, and {by_cpu:.1%} by CPU time"


class Benchmark:
    def __init__(self, folder: Path, model: str, side: int) -> None:
        self.folder, self.model, self.stylizer = folder, model, Stylizer.load(model)
        self.controls, scene = self.stylizer.controls(self.stylizer.styles[0]), Image.fromarray(data.astronaut())
        self.photos = [scene.crop((8 * n, 0, 8 * n + 384, 384)).resize((side, side)) for n in range(DISTINCT)]
        self.peer, self.painting, self.whole = Spent(), Spent(), Spent()
        self.memory: list[list[int]] = []  # of each process, while it paints

    def command(self, photos: str, out: str) -> psutil.Popen:
        words = ["stylize", self.folder / photos, "-o", self.folder / out, "--style", self.stylizer.styles[0]]
        return psutil.Popen([sys.executable, "-m", "txst", *words, "--model", self.model], stdout=subprocess.DEVNULL)

    def painted(self) -> int:
        return sum(1 for _ in (self.folder / "out").glob("*.jpg"))

    def peers_turn(self) -> None:
        self.stylizer.render(self.photos[0], self.controls)  # it may compile, and its threads have gone to sleep
        start, cpu = time.perf_counter(), time.process_time()
        for photo in self.photos[:PEER_PHOTOS]:
            self.stylizer.render(photo, self.controls)
        self.peer.add(PEER_PHOTOS, time.perf_counter() - start, time.process_time() - cpu)

    def run_until(self, count: float) -> None:
        """Runs the command, and kills it once there are that many pictures."""
        first, process, used = self.painted(), self.command("in", "out"), psutil.Process().cpu_times()
        done, cpu, last, turn = first, 0.0, time.perf_counter(), 0.0
        self.memory.append([])
        while process.status() != psutil.STATUS_ZOMBIE and done < count:
            time.sleep(POLL_SECONDS)
            now, now_done, now_cpu = time.perf_counter(), self.painted(), sum(process.cpu_times()[:2])
            self.whole.add(now_done - done, now - last, 0)
            if done > first:
                self.painting.add(now_done - done, now - last, now_cpu - cpu)
                self.memory[-1] += filter(None, [process.memory_info().rss])
            done, cpu, last = now_done, now_cpu, now
            if done > first and now > turn:
                process.suspend()
                self.peers_turn()
                process.resume()
                turn = (last := time.perf_counter()) + TURN_SECONDS
        process.kill()
        assert process.wait() == 0 or done >= count
        self.whole.add(0, 0, sum(psutil.Process().cpu_times()[2:4]) - sum(used[2:4]))

    def run(self, count: int) -> None:
        for name in ("distinct", "in"):
            (self.folder / name).mkdir()
        for number, photo in enumerate(self.photos):
            photo.save(self.folder / "distinct" / f"{number}.jpg", quality=92)
        for number in range(count):
            shutil.copy(self.folder / "distinct" / f"{number % DISTINCT}.jpg", self.folder / "in" / f"{number}.jpg")
        assert self.command("distinct", "expected").wait() == 0
        for until in (0.1 * count, 0.2 * count, float("inf")):  # early kills leave a long run in which to watch memory
            self.run_until(until)

        print(f"the engine alone: {self.peer.photos / self.peer.seconds:.2f} a second, over {self.peer.photos} photos")
        print(f"the batch, once it paints: {self.painting.beside(self.peer)}")
        print(f"the batch with its three starts: {self.whole.beside(self.peer)}")
        fifths = (f"{np.median(part) / 2**20:.0f}" for part in np.array_split(self.memory[-1], 5))
        print(f"MiB in each fifth of the last run: {', '.join(fifths)}; at most {max(self.memory[-1]) / 2**20:.0f}")
        out, expected = self.folder / "out", [(self.folder / f"expected/{n}.jpg").read_bytes() for n in range(DISTINCT)]
        same = sum((out / f"{number}.jpg").read_bytes() == expected[number % DISTINCT] for number in range(count))
        rows = sum(row.status == "painted" for row in manifest.Manifest(str(out)).rows.values())
        others = sum(1 for _ in out.rglob("*")) - count - 1
        print(
            f"after two kills: {same:,} of {count:,} pictures are the same, in {rows:,} rows; {others} files left over"
        )
        start = time.perf_counter()
        assert self.command("in", "out").wait() == 0
        print(f"a further run, with nothing to paint: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--side", type=int, default=256, help="of the photos, which are square")
    parser.add_argument("--model", default=default_model())
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        Benchmark(Path(name), asked.model, asked.side).run(asked.photos)
