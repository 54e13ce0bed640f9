"""Excluding, relabelling and erasing, on a workspace with real DVC and git."""

import json
import shutil
import tarfile
import zipfile

import pytest
from typer.testing import CliRunner

from tests.support import edit_settings, picture, write_pictures
from txst.cli import app
from txst.errors import UserError
from txst.ops.dvc import versioning
from txst.ops.workspace import git
from txst.products import open_project
from txst.style.review import curator


@pytest.fixture
def txst(workspace, monkeypatch):
    edit_settings(workspace.params, {"curate.min_per_style": 2, "curate.test_share": 0.3})
    monkeypatch.chdir(workspace.root)
    return lambda *words: CliRunner().invoke(app, ["data", *map(str, words)], catch_exceptions=False).stdout


@pytest.fixture
def art(tmp_path):
    write_pictures(tmp_path / "art" / "Claude_Monet" / "early", range(7))
    write_pictures(tmp_path / "art" / "Edgar_Degas" / "early", range(10, 15))
    return tmp_path / "art"


def kept(workspace):
    rows = curator.examined(open_project(workspace), "artists").rows
    return {row.source.removeprefix("artists/"): (row.style, row.split) for row in rows if row.status == "kept"}


def test_corrections_hold_for_later_deliveries_move_nothing_else_and_can_be_undone(workspace, txst, art, tmp_path):
    txst("add", "artists", art)
    before = kept(workspace)
    held_out = next(source for source, (style, split) in before.items() if (style, split) == ("Claude Monet", "test"))
    txst("exclude", f"data/artists/{held_out}", "--reason", "a poster")
    assert "as Claude Monet" in txst("relabel", art / "Edgar_Degas/early/10.jpg", "--style", "monet")
    moved = "art/Edgar_Degas/early/10.jpg"
    expected = {source: own for source, own in before.items() if source != held_out}
    expected[moved] = ("Claude Monet", before[moved][1])
    assert kept(workspace) == expected and "1 excluded and 1 relabelled" in txst("list")

    (again := tmp_path / "again").mkdir()
    picture(int(held_out.rpartition("/")[2][:-4])).resize((150, 130)).save(again / "smaller.png")
    txst("add", "artists", again, "--style", "Edgar Degas")
    assert kept(workspace) == expected
    txst("remove", "again")
    txst("restore", held_out, "10.jpg")
    assert kept(workspace) == before and git.state(workspace.root).uncommitted == ("params.yaml",)


def test_excluding_one_side_of_a_label_conflict_keeps_the_other(workspace, txst, art):
    shutil.copy(art / "Edgar_Degas/early/10.jpg", art / "Claude_Monet/early/10.jpg")
    txst("add", "artists", art)
    with pytest.raises(UserError, match="could be"):
        txst("exclude", "10.jpg", "--reason", "not his")
    assert "Its copy stays" in txst("exclude", "Claude_Monet/early/10.jpg", "--reason", "not his")
    assert [source for source in kept(workspace) if "10.jpg" in source] == ["art/Edgar_Degas/early/10.jpg"]


def contents(root):
    """Of every file, and of every member of an archive."""
    for path in (path for path in root.rglob("*") if path.is_file()):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            yield from map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist())
        elif path.read_bytes()[:2] == b"\x1f\x8b":
            yield from (tarfile.open(path).extractfile(m).read() for m in tarfile.open(path) if m.isreg())  # noqa: SIM115


@pytest.mark.parametrize("form", ["folder", "zip", "gztar"])
def test_erasing_takes_a_style_out_of_every_state_of_the_data_and_nothing_else(workspace, txst, art, tmp_path, form):
    """With one artist left in an archive, his subfolder must not become the style."""
    for artist in art.iterdir():
        (artist / "LICENSE.txt").write_text("CC0")
    txst("add", "artists", art if form == "folder" else shutil.make_archive(art, form, art))
    txst("add", "artists", old := write_pictures(tmp_path / "old", range(20, 23)), "--style", "Edgar Degas")
    txst("remove", "old")
    txst("add", "artists", own := write_pictures(tmp_path / "own", range(30, 33)), "--style", "edgar degas")
    txst("relabel", "10.jpg", "--style", "Monet")
    txst("relabel", "6.jpg", "--style", "Degas")
    monet = {source: found for source, found in kept(workspace).items() if found[0] == "Claude Monet"}
    files = [*old.iterdir(), *own.iterdir(), *art.glob("*/*/1[1-4].jpg"), art / "Claude_Monet/early/6.jpg"]
    erased = {path.read_bytes() for path in files}

    assert "artists/old/20.jpg" in txst("erase", "Degas", "--dry-run") and erased <= set(contents(workspace.root))
    txst("erase", "Degas", "--yes")
    assert erased.isdisjoint(contents(workspace.root))
    assert {source: style for source, (style, _) in kept(workspace).items()} == dict.fromkeys(monet, "Claude Monet")
    assert versioning.data_changes(workspace) == {} and "own" not in txst("list")
    assert [row["styles"] for row in json.loads(txst("list", "--json"))] == [{"Claude Monet": 7}]
    assert "No copy of Edgar Degas" in txst("erase", "Degas", "--dry-run")
