"""Clones of a toy workspace that share a git remote, a DVC remote and an MLflow server.

Each command is a real process, forked from one that has imported the libraries, which saves seconds on each.
"""

import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import BIN, ROOT, Shell, edit_settings
from tests.toy.txst_toy.product import TOY
from txst import cli, products, tasks
from txst.data import collections
from txst.errors import exit_on_user_error
from txst.ops.dvc import graph, working_copy
from txst.ops.workspace import Workspace, git
from txst.workspace.scaffold import init

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [__name__, "txst.promotion.gate", "dvc.repo.add", "dvc.repo.reproduce", "dvc.repo.push", "dvc.repo.data"]
)


def install_toy(folder):
    """As a package of its own. Returns the folder to put on PYTHONPATH."""
    Shell(ROOT)("uv", "pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target", folder, "tests/toy")
    shutil.copy(ROOT / "tests" / "warm" / "sitecustomize.py", folder)
    return folder


def run_tasks():
    """The tasks of `txst run`, one after the other, without the seconds that Kubeflow's runner takes to start each."""
    workspace = Workspace.current()
    with exit_on_user_error(), workspace.locked(), tempfile.TemporaryDirectory() as folder:
        collections.check_out_indexes(products.open_project())
        working_copy.settle_data(workspace)
        lock, locks = f"{folder}/lock", []
        for stage in graph.read_graph(workspace):
            tasks.dvc_stage("", stage, locks, lock)
            locks = [lock]
        tasks.promote("", lock, tasks.register("", lock), f"{folder}/report.html")


def _main(root, environment, words, output):
    os.setsid()
    os.chdir(root)
    os.environ.pop("TXST_WARM", None)  # the fork server may have started under another module
    os.environ.update(environment)
    with open(output, "w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)
    products.PRODUCTS["toy"], sys.argv = TOY, ["txst", *words]
    run_tasks() if words == ["run"] else cli.main()


class Command:
    def __init__(self, clone, words):
        self.clone, self.words = clone, list(map(str, words))
        descriptor, self.file = tempfile.mkstemp(dir=clone.outside, suffix=".log")
        os.close(descriptor)
        self.process = FORKS.Process(target=_main, args=(clone.root, clone.environment, self.words, self.file))
        self.process.start()

    def kill(self):
        """With SIGKILL. A git command that has begun may finish, because a killed git leaves its own lock files."""
        with suppress(psutil.NoSuchProcess):
            (main := psutil.Process(self.process.pid)).suspend()
            children = main.children(recursive=True)
            gits = []
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    gits += [child, *child.children(recursive=True)] if child.name() == "git" else []
            for process in {main, *children} - set(gits):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            for process in gits:
                with suppress(psutil.NoSuchProcess):
                    while process.status() != psutil.STATUS_ZOMBIE:
                        psutil.wait_procs([process], 0.05)

    def finish(self):
        """The exit status and the output."""
        self.process.join(300)
        output = Path(self.file).read_text()
        assert self.process.exitcode is not None, f"{self.words} hangs: {output}"
        assert "Traceback" not in output, output
        return self.process.exitcode, output


@dataclass
class Clone:
    root: Path
    environment: dict
    subfolder: str = ""

    @property
    def outside(self):
        return self.root.parents[len(Path(self.subfolder).parts)]

    def start(self, *words):
        return Command(self, words)

    def __call__(self, *words, fails=False):
        status, output = self.start(*words).finish()
        assert bool(status) == fails, output
        return output

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def add(self, name, numbers, *options):
        return self("data", "add", "numbers", self.delivery(name, numbers), *options)

    def delivery(self, name, numbers):
        (folder := self.outside / "deliveries" / name).mkdir(parents=True, exist_ok=True)
        for place, number in enumerate(numbers):
            (folder / f"{place}.txt").write_text(f"{number}\n")
        return folder

    def commit(self, *paths):
        git.commit(self.root, "Change the rules", *paths)

    @property
    def shell(self):
        return Shell(self.root, self.environment)

    def clone(self, name):
        git.git(self.outside, "clone", "-q", "origin.git", name)
        return Clone(self.outside / name / self.subfolder, self.environment, self.subfolder)


def start_team(folder, code, server, settings=(), subfolder=""):
    """The first clone. Its registered model is named after `folder`."""
    if subfolder:
        git.git(folder, "init", "-q", "-b", "main", "a")
    root = init(folder / "a" / subfolder, TOY).root
    edit_settings(root / "params.yaml", {"registry.model": folder.name, **dict(settings)})
    with (root / ".dvc" / "config").open("a") as config:
        config.write(f"    remote = storage\n['remote \"storage\"']\n    url = {folder / 'storage'}\n")
    git.commit(root, "Set up", "params.yaml", ".dvc/config")
    git.git(folder, "init", "-q", "--bare", "-b", "main", "origin.git")
    git.git(root, "remote", "add", "origin", str(folder / "origin.git"))
    git.git(root, "push", "-q", "-u", "origin", "main")
    environment = {key: value for key, value in os.environ.items() if key == "TXST_WARM"}
    environment |= {"PYTHONPATH": str(code), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return Clone(root, environment | {"MLFLOW_TRACKING_URI": server}, subfolder)
