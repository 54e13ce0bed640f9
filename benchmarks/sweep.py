"""A sweep of the default method on the generated sample, beside its trials as separate runs.

    python benchmarks/sweep.py FOLDER

The start is deliberately bad: a content loss so heavy that the photo hardly changes. One separate run is measured,
stage by stage. The others are added up from its stages that DVC would run again, so they too share the stages above.
Each measurement is kept in FOLDER, and is not repeated.
"""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from txst.ops.workspace import git
from txst.ops.workspace.settings import edit_settings

KEY, VALUES, STEPS = "stage2.losses.content", (300, 11, 100), 80
REPEATED = ("settings", "parent", "stage2", "export", "evaluate", "register", "promote")
TXST = (sys.executable, "-u", "-m", "txst")


def cpu_seconds(pid: int) -> float:
    """Of a running process and all below it, with those that have ended."""
    total = 0.0
    for process in (top := psutil.Process(pid), *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measured(root: Path, *words: str) -> dict[str, list[float]]:
    """Seconds and core-seconds, for each stage and for "all"."""
    if (kept := root.parent / f"{words[0]}.json").exists():
        return json.loads(kept.read_bytes())
    before, started, last, costs = resource.getrusage(resource.RUSAGE_CHILDREN), time.time(), (0.0, 0.0), {}
    with subprocess.Popen([*TXST, *words], cwd=root, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if line.split()[1:2] == ["done"]:
                now = time.time() - started, cpu_seconds(process.pid)
                costs[line.split()[0]], last = [now[0] - last[0], now[1] - last[1]], now
    if process.returncode:
        sys.exit(process.returncode)
    costs["all"] = [time.time() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])]
    kept.write_text(json.dumps(costs))
    return costs


def main(folder: Path) -> None:
    for name in ("run", "sweep"):  # a workspace each, so that neither gains from the other's caches
        if not (root := folder / name).exists():
            subprocess.run([*TXST, "init", root, "--sample"], check=True, stdout=subprocess.DEVNULL)
            edit_settings(root / "params.yaml", {KEY: VALUES[0], "stage2.steps": STEPS})
            git.commit(root, "Start badly", "params.yaml")
        words = ["--set", f"{KEY}={','.join(map(str, VALUES))}"] if name == "sweep" else []
        measured(root, name, *words)
    one, sweep = (measured(folder / name, name) for name in ("run", "sweep"))
    for place, unit in enumerate(("s", "core-s")):
        first, later, ours = one["all"][place], sum(one[stage][place] for stage in REPEATED), sweep["all"][place]
        theirs = first + (len(VALUES) - 1) * later
        print(
            f"The sweep: {ours:.0f} {unit}. Separate runs: {first:.0f} + {len(VALUES) - 1} x {later:.0f} = "
            f"{theirs:.0f} {unit}. Ratio: {ours / theirs:.2f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
