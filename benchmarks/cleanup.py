"""What `txst gc --keep 2` frees of ten versions, and whether those that it keeps still paint and reproduce.

python benchmarks/cleanup.py ARTISTS PHOTOS WORK    # ARTISTS has a folder for each of 11 artists; WORK is a new folder

Each version adds an artist and continues from the last. Training is cut to a few steps, which changes no file's size.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import edit_settings
from txst.ops.workspace import git

VERSIONS, PAINTINGS, PHOTOS = 10, 12, 40
BRIEF = {
    "align.steps": 20,
    "stage1.steps": 3,
    "stage2.steps": 10,
    "stage2.learning_rate": 1e-6,
    "crops.size": 64,
    "evaluate.photos": 2,
    "evaluate.side": 64,
    "evaluate.clip": None,
    "evaluate.paintings": 0,
    **{f"gate.min_{name}": 0 for name in ("deception", "content", "prompt_effect", "new_style_deception")},
}


def copied(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("artists", "photos", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    given = parser.parse_args()
    work, root = given.work, given.work / "workspace"
    photos = copied(sorted(given.photos.rglob("*.jpg"))[:PHOTOS], work / "photos")

    def run(*words: object, module: str = "txst") -> str:
        command, folder = [sys.executable, "-m", module, *map(str, words)], root if root.exists() else work
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def stored() -> dict[str, int]:
        stores = {"cache": root / ".dvc/cache", "remote": work / "remote", "MLflow": root / "mlruns"}
        return {name: sum(f.stat().st_size for f in top.rglob("*") if f.is_file()) for name, top in stores.items()}

    run("init", root, "--profile", "compact")
    edit_settings(root / "params.yaml", BRIEF)
    git.commit(root, "Train briefly", "params.yaml")
    git.git(work, "init", "-q", "--bare", "-b", "main", "origin.git")
    git.git(root, "remote", "add", "origin", str(work / "origin.git"))
    run("remote", "add", "-d", "storage", work / "remote", module="dvc")
    run("data", "add", "photos", photos, "--push")
    for number, artist in enumerate(sorted(given.artists.iterdir())[: VERSIONS + 1]):
        delivery = copied(sorted(artist.iterdir())[:PAINTINGS], work / artist.name)
        run("data", "add", "artists", delivery, "--style", artist.name)
        if number:
            print(run("run", "--push"), flush=True)
            run("models", "promote", number, "--force", "--reason", "so that each version has served")
    before, plan, after = stored(), json.loads(run("gc", "--keep", 2, "--json")), stored()
    for name, size in before.items():
        print(f"{name}: {size / 1e6:.0f} MB before, {after[name] / 1e6:.0f} MB after")
    print(f"Freed {1 - sum(after.values()) / sum(before.values()):.0%}. Kept: {plan['kept']}")
    shutil.rmtree(root / ".dvc/cache")  # so that the remote has to have it all
    for number, reasons in plan["kept"].items():
        style = json.loads(run("models", "show", number, "--json"))["styles"][-1]
        run(
            "stylize",
            next(photos.iterdir()),
            "-o",
            work / f"{number}.png",
            "--style",
            style,
            "--model",
            f"models:/txst/{number}",
        )
        print(f"Version {number} paints ({reasons[0]}).", run("models", "reproduce", number).splitlines()[-1])


if __name__ == "__main__":
    main()
