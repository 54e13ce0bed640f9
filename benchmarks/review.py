"""How well `txst data review` ranks planted faults, and how quickly its page opens with 10,000 pictures.

python benchmarks/review.py ARTISTS PHOTOS WORK    # ARTISTS has a folder per artist; WORK is a new folder
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from txst.support.pages import render

SWAPPED_SHARE, PHOTOS, PAGE_PICTURES = 0.05, 30, 10_000


def txst(folder: Path, *words: object) -> str:
    command = [sys.executable, "-m", "txst", *map(str, words)]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def plant(artists: Path, photos: Path, out: Path, seed: int) -> dict[str, set[str]]:
    """Files are named by number, so that nothing but the pixels tells the planted ones."""
    draw, paintings = random.Random(seed), sorted(artists.glob("*/*"))
    names = sorted({path.parent.name for path in paintings})
    swapped = set(draw.sample(paintings, round(SWAPPED_SHARE * len(paintings))))
    strays = draw.sample(sorted(photos.rglob("*.jpg")), PHOTOS)
    planted: dict[str, set[str]] = {"swapped labels": set(), "photos": set()}
    for number, path in enumerate([*paintings, *strays]):
        artist, name = path.parent.name, f"{number}{path.suffix}"
        if path in swapped or path in strays:
            artist = draw.choice([other for other in names if other != artist])
            planted["photos" if path in strays else "swapped labels"].add(name)
        (out / artist).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, out / artist / name)
    return planted


def seconds_to_open(pictures: list[dict], page: Path) -> float:
    page.write_text(render("style/templates/review.html", kind="artists", pictures=pictures, unusable=[]))
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        tab, started = browser.new_page(), time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_function("document.images[0].naturalWidth > 0")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("artists", "photos", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    planted, workspace = (
        plant(given.artists, given.photos, given.work / "delivery", given.seed),
        given.work / "workspace",
    )
    txst(given.work, "init", workspace)
    txst(workspace, "data", "add", "artists", given.work / "delivery")
    started = time.perf_counter()
    ranked = json.loads(txst(workspace, "data", "review", "--json"))
    print(f"Ranked {len(ranked):,} pictures in {time.perf_counter() - started:.0f} s.")
    top = {picture["file"].rpartition("/")[2] for picture in ranked[: len(ranked) // 10]}
    for fault, names in planted.items():
        print(
            f"The top tenth holds {len(names & top)} of the {len(names)} {fault} ({len(names & top) / len(names):.0%})."
        )
    many = [{**ranked[n % len(ranked)], "file": f"artists/many/{n}.jpg"} for n in range(PAGE_PICTURES)]
    few, all_ = (
        seconds_to_open(many[:count], workspace / "reports/review/many.html") for count in (100, PAGE_PICTURES)
    )
    print(
        f"The page opens in {all_:.2f} s with {PAGE_PICTURES:,} pictures, {all_ / few:.1f} times as long as with 100."
    )


if __name__ == "__main__":
    main()
