"""Adds a release to the release tests:  python -m tests.releases.record COMMIT

It runs that commit's own commands, and stores what they leave in tests/releases/archives/COMMIT.tar.xz.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from PIL import Image

from tests.dubbing.small_models import write_marian
from tests.releases.stored import ARCHIVES, JSON_COMMANDS, LARGE, SCRIPT, move_paths
from tests.support import ROOT, Shell, edit_settings, picture, write_pictures

# The smallest networks that the settings allow, so that the archive can be committed.
STYLE = {
    "curate.min_side": 64,
    "curate.min_per_style": 4,
    "curate.test_share": 0.3,
    "validate.min_photos": 4,
    "encoder.layers": ["act1", "layer1"],
    "encoder.attention_layers": ["layer1"],
    "encoder.content_layers": ["layer1"],
    "clip.dimensions": 16,
    "network.widths": [16, 8, 8],
    "network.blocks": [1, 0, 0],
    "network.style_tokens": 4,
    "network.code_width": 16,
    "crops.size": 48,
    "crops.photo_side": 96,
    "crops.painting_side": 96,
    "align.steps": 20,
    "stage1.steps": 60,
    "stage2.steps": 10,
    "evaluate.photos": 2,
    "evaluate.side": 64,
    "gate.min_deception": 0,
    "gate.min_content": 0,
    "gate.min_prompt_effect": 0,
    "gate.min_new_style_deception": 0,
    "gate.min_judge_recall": 1,
    "checkpoints.every_seconds": 0,
}
OPEN = STYLE | {
    "crops.size": 64,
    "align.vocabulary": False,
    "align.motif_photos": 1,
    "align.descriptions": ["a checkerboard", "navy painting", "a line drawing"],
    "stage2.open.clip_side": 64,
}
TOWERS = ("text.onnx", "prompt.onnx", "tokenizer.json")  # an export must have them, and reads them on first use
DUBBING = {
    "base.name": "marian",
    "curate.test_per_class": 2,
    "train.steps": 3,
    "decoding.candidates": 2,
    "decoding.beams": 1,
    "gate.min_chrf": 0,
    "gate.min_fit": 0,
    "checkpoints.every_seconds": 0,
}


def commit_all(sh, message):
    sh("git", "add", "-A")
    sh("git", "commit", "-qm", message)


def record_style(top, inputs):
    top("txst", "init", "style", "--profile", "compact")
    sh = Shell(top.folder / "style", top.environment)
    edit_settings(sh.folder / "params.yaml", STYLE)
    commit_all(sh, "Train briefly")
    write_pictures(inputs / "art" / "Claude_Monet", range(6), size=(96, 96), tint=(255, 0, 0))
    write_pictures(inputs / "art" / "Vincent_van_Gogh", range(10, 16), size=(96, 96), tint=(0, 0, 255))
    sh("txst", "data", "add", "artists", inputs / "art", "--license", "CC0")
    sh("txst", "data", "add", "photos", write_pictures(inputs / "photos", range(30, 38), size=(96, 96)))
    sh.run()
    write_pictures(inputs / "dtd" / "banded", range(20, 26), size=(96, 96), tint=(0, 255, 0))
    sh("txst", "data", "add", "textures", shutil.make_archive(inputs / "dtd", "zip", inputs / "dtd"))
    sh.run()
    picture(1).save(top.folder / "photo.png")
    sh("txst", "stylize", "../photo.png", "-o", "../painted.png", "--style", "Van Gogh")
    sh("txst", "export", "-o", "../export")
    return finish(sh, "stage2")


def record_open(top, inputs):
    """An open model's weights and export, without CLIP's towers, which are large and which a name does not need."""
    Shell(inputs, top.environment)("txst", "init", "open")
    sh, out = Shell(inputs / "open", top.environment), top.folder / "open"
    edit_settings(sh.folder / "params.yaml", OPEN)
    sh("txst", "data", "add", "artists", inputs / "art")
    sh("txst", "data", "add", "photos", inputs / "photos")
    sh.run("--until", "export")
    unneeded = shutil.ignore_patterns("critic.safetensors", "model.onnx", *TOWERS)
    photo = picture(1)
    photo.resize(LARGE).save(inputs / "large.png")
    for stored in ("model", "export"):
        shutil.copytree(sh.folder / "build" / stored, out / stored, ignore=unneeded)
        for name in TOWERS if stored == "export" else ():
            (out / stored / name).touch()
        sh("txst", "stylize", "../large.png", "-o", f"../{stored}.png", "--style", "Van Gogh", "--model", out / stored)
        Image.open(inputs / f"{stored}.png").resize(photo.size).save(out / f"{stored}.png")


def record_dubbing(top, inputs):
    top("txst", "init", "dubbing", "--pipeline", "dubbing", "--sample")
    sh = Shell(top.folder / "dubbing", top.environment)
    write_marian(sh.folder / "marian")
    for unused in ("pieces.model", "pieces.vocab", "text.csv"):  # the first holds this folder's path
        (sh.folder / "marian" / unused).unlink()
    edit_settings(sh.folder / "params.yaml", DUBBING)
    commit_all(sh, "Train briefly")
    sh.run()
    (inputs / "more.csv").write_text("source,target,screen\nGood night.,Buenas noches.,OFF\n")
    sh("txst", "data", "add", "corpus", inputs / "more.csv")
    sh.run()
    sh("txst", "models", "promote", "2", "--force", "--reason", "to have two champions")
    (top.folder / "script.csv").write_text(SCRIPT)
    sh("txst", "dub", "translate", "../script.csv", "-o", "../translated.csv")
    return finish(sh, "train", "ft")


def finish(sh, *training_stage):
    """Adds a compiled pipeline and a checkpoint, and returns what the commands print as JSON."""
    commit_all(sh, "Record the run")
    sh("git", "remote", "add", "origin", "../origin.git")
    sh("txst", "compile", "-o", f"../{sh.folder.name}.yaml")
    # The status is ignored, because `doctor` exits with 1 for a check that is not set up.
    lines = map(" ".join, JSON_COMMANDS[sh.folder.name])
    printed = {line: json.loads(sh("sh", "-c", f"txst {line} --json; true")) for line in lines}
    assert [version["aliases"] for version in printed["models list"]] == [[], ["challenger", "champion"]]
    sh("txst", "stage", *training_stage)  # outside a run, nothing deletes the checkpoint afterwards
    sh("git", "gc", "-q")
    for unneeded in (".txst/logs", ".dvc/tmp", ".git/hooks"):
        shutil.rmtree(sh.folder / unneeded)
    return printed


def without_traces(member):
    """Leaves out compiled files, and this machine's user."""
    return None if "__pycache__" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record(commit):
    with tempfile.TemporaryDirectory() as name:
        code, inputs, out = (Path(name).resolve() / part for part in ("code", "inputs", "release"))
        for folder in (code, inputs, out):
            folder.mkdir()
        Shell(ROOT)("git", "archive", "-o", inputs / "code.tar", commit)
        shutil.unpack_archive(inputs / "code.tar", code, filter="data")
        identity = {f"GIT_{role}_NAME": "A team" for role in ("AUTHOR", "COMMITTER")}
        identity |= {f"GIT_{role}_EMAIL": "team@example.com" for role in ("AUTHOR", "COMMITTER")}
        identity |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "A team"}
        top = Shell(out, {"PYTHONPATH": str(code), **identity})
        facts = json.loads(top(sys.executable, Path(__file__).with_name("interface.py")))
        facts["json"] = {"style": record_style(top, inputs), "dubbing": record_dubbing(top, inputs)}
        record_open(top, inputs)
        (out / "facts.json").write_text(json.dumps(facts, indent=1))
        move_paths(out, out, "/release")
        ARCHIVES.mkdir(exist_ok=True)
        # The largest window, because DVC's cache, build/ and the registry hold the same weights.
        with tarfile.open(ARCHIVES / f"{commit[:7]}.tar.xz", "w:xz", preset=9) as archive:
            archive.add(out, ".", filter=without_traces)


if __name__ == "__main__":
    record(sys.argv[1])
