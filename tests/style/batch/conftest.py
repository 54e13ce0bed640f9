import csv
import io
from functools import cache

import pytest
from typer.testing import CliRunner

from txst import Stylizer, UserError
from txst.cli import app
from txst.style.batch import manifest


@pytest.fixture(scope="session")
def load_once():
    return cache(Stylizer.load)


@pytest.fixture
def stylize(exported, load_once, tmp_path, monkeypatch):
    """Runs the command in this process and in `tmp_path`, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Stylizer, "load", load_once)

    def run(*arguments, style="Red", model=exported / "export", fails=None):
        words = ["stylize", *arguments, "--style", style, "--model", model]
        result = CliRunner().invoke(app, list(map(str, words)))
        if result.exception and not (fails and isinstance(result.exception, UserError)):
            raise AssertionError(result.output) from result.exception
        assert (fails or "") in str(result.exception), result.output
        return result.output

    return run


def rows_in(content):
    """A manifest's rows, by their inputs' names."""
    rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    return {row["input"].rpartition("/in/")[2]: row for row in rows}


def column(folder, name):
    return {file: row[name] for file, row in rows_in((folder / manifest.NAME).read_bytes()).items()}


def contents(folder):
    """Of everything under it, hidden or not. A folder's is None."""
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in folder.rglob("*")}


def pictures_in(folder):
    return {name for name, content in contents(folder).items() if content is not None} - {manifest.NAME}
