"""Pictures, settings and commands that several test modules use."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from txst.ops.workspace.settings import edit_settings as edit_settings
from txst.ops.workspace.yaml_files import load
from txst.style.config import Params
from txst.style.product import STYLE
from txst.workspace.template import SHARED

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
DATA = Path(os.environ.get("TXST_TEST_DATA", ROOT.parent / "shared" / "data"))

TINY = {
    "curate.min_side": 64,
    "curate.min_per_style": 4,
    "curate.test_share": 0.3,
    "validate.min_photos": 4,
    "crops.size": 48,
    "crops.photo_side": 96,
    "crops.painting_side": 96,
    "align.steps": 20,
    "stage1.steps": 3,
    "stage2.steps": 10,
    "evaluate.photos": 2,
    "evaluate.side": 64,
    "evaluate.clip": None,
    "evaluate.prompts": [],
    "evaluate.paintings": 0,
    "gate.min_deception": 0,
    "gate.min_content": 0,
    "gate.min_texture_content": 0,
    "gate.min_text_recognition": 0,
    "gate.min_painting_recognition": 0,
    "gate.min_unseen_content": 0,
    "gate.min_brushwork": 0,
    "gate.min_prompt_effect": 0,
    "gate.min_new_style_deception": 0,
}
TINY_OPEN = {
    **TINY,
    "crops.size": 64,
    "evaluate.large_side": 192,
    "align.vocabulary": False,
    "align.motif_photos": 1,
    "align.descriptions": ["crimson painting", "navy painting", "a line drawing"],
    "stage2.open.clip_side": 64,
}
# Versions that hardly differ: on two photos, the gate's comparison of barely trained models would be a coin toss.
STEADY = {**TINY, "stage2.learning_rate": 1e-6}


def params(profile="compact", **overrides):
    """A profile's settings; stage2__steps=3 sets stage2.steps."""
    changes = {"profile": profile} | {key.replace("__", "."): value for key, value in overrides.items()}
    return load(Params, ROOT / "params.yaml", [f"{key}={json.dumps(value)}" for key, value in changes.items()])


def real_data(name):
    folder = DATA / name
    if not folder.exists():
        pytest.skip(f"needs third-party data that is not in the repository: {name} under $TXST_TEST_DATA")
    return folder


def picture(seed, size=(160, 128), tint=(128, 128, 128)):
    """A different picture for each seed, with both broad shapes and detail."""
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)).resize(size) for n in (4, 24)]
    return Image.blend(Image.blend(*layers, 0.35), Image.new("RGB", size, tint), 0.3)


def write_pictures(folder, seeds, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        picture(seed, **options).save(folder / f"{seed}.jpg", quality=92)
    return folder


def copy_of_txst(folder):
    """The package, and the workspace files beside it. Returns the package's folder."""
    for name in ("txst", *SHARED, "pipelines", *STYLE.template.files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (partial(shutil.copytree, dirs_exist_ok=True) if (ROOT / name).is_dir() else shutil.copy)(
            ROOT / name, folder / name
        )
    return folder / "txst"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@dataclass
class Shell:
    folder: Path
    environment: dict | None = None

    def __call__(self, program, *arguments, fails=False):
        environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **(self.environment or {})}
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        output = done.stdout + done.stderr
        assert bool(done.returncode) == fails, output
        assert "Traceback" not in output, output
        return output if fails else done.stdout

    def json(self, *arguments):
        return json.loads(self("txst", *arguments, "--json"))

    def read(self, path):
        return json.loads((self.folder / path).read_bytes())

    def read_text(self, path):
        return (self.folder / path).read_text()

    def run(self, *arguments):
        """The stages that did work, apart from the four that always run."""
        lines = [line.split() for line in self("txst", "run", *arguments).splitlines()]
        return {words[0] for words in lines if words[1:2] == ["done"]} - {"settings", "parent", "register", "promote"}
