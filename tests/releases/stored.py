"""The archives that `record` makes, one for each release."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

ARCHIVES = Path(__file__).with_name("archives")
RELEASES = sorted(path.name.partition(".")[0] for path in ARCHIVES.glob("*.tar.xz"))
LARGE = (1200, 960)  # a size at which the default brush is above 1
SCRIPT = "source,target,screen\nI need to leave.,Debo salir.,ON\nWe can't wait here!,¡No podemos esperar aquí!,OFF\n"

_SHARED = [("data", "list"), ("models", "list"), ("models", "show", "2"), ("models", "history"), ("doctor", "mlflow")]
_TEXTS = [part for name in ("source", "reference", "output") for part in (f"--{name}", "scene.srt")]
JSON_COMMANDS = {
    "style": [*_SHARED, ("models", "list", "--trained-on", "banded")],
    "dubbing": [
        *_SHARED,
        ("dub", "analyze", "../script.csv", "--second-labels", "../script.csv", "--languages", "en-es"),
        ("dub", "score", *_TEXTS),
    ],
}


def unpack(release, folder):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    move_paths(folder, "/release", folder)
    return folder


def move_paths(folder, old, new):
    """MLflow stores the absolute path of each run's files."""
    columns = {"experiments": ["artifact_location"], "runs": ["artifact_uri"]}
    columns["model_versions"] = ["source", "storage_location"]
    for path in folder.glob("*/mlflow.db"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            for table, names in columns.items():
                for name in names:
                    database.execute(f"UPDATE {table} SET {name} = replace({name}, ?, ?)", (str(old), str(new)))
            database.execute("VACUUM")


def add_remotes(sh):
    """Gives a workspace a git and a DVC remote beside it, and pushes to both. Returns git's address."""
    origin = sh.folder.with_name("origin.git")
    sh("git", "init", "-q", "--bare", "-b", "main", origin)
    sh("git", "remote", "set-url", "origin", origin.as_uri())
    sh("dvc", "remote", "add", "-d", "storage", sh.folder.with_name("storage"))
    sh("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-qam", "Add remotes")
    sh("dvc", "push")
    sh("git", "push", "-qu", "origin", "main")
    return origin.as_uri()
