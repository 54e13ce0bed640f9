"""Deliveries as curators leave them, with the real commands' code on the style product."""

import shutil

import pytest
from typer.testing import CliRunner

from tests.support import ROOT, edit_settings, write_pictures
from txst.cleanup import removal
from txst.cli import app
from txst.data import collections, inbox
from txst.errors import UserError
from txst.ops.dvc.storage import Store
from txst.ops.workspace import git
from txst.products import open_project

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture
def folder(workspace, tmp_path):
    edit_settings(workspace.params, {"inbox.url": "../inbox", "inbox.quiet_minutes": 0})
    git.commit(workspace.root, "Open an inbox", "params.yaml")
    return tmp_path / "inbox"


def take_in(workspace, *overrides):
    """What each collection holds afterwards."""
    inbox.take_in(product := open_project(workspace, overrides), print, push=False)
    indexes = collections.indexes(product).items()
    return {f"{kind}/{e.name}": e.classes or e.files for kind, index in indexes for e in index.collections}


def test_each_shape_of_delivery_is_taken_once_or_gets_its_reason(workspace, folder, tmp_path):
    write_pictures(folder / "Edgar Degas", range(2))
    write_pictures(folder / "Photos" / "holiday [1]", range(3))
    (folder / "Edgar Degas" / "secret.jpg").symlink_to(workspace.params)
    shutil.make_archive(folder / "artists" / "spring", "zip", write_pictures(tmp_path / "z" / "Monet", [5]).parent)
    (folder / "cut.zip").write_bytes(b"PK\x03\x04")
    shutil.copy(folder / "Edgar Degas" / "0.jpg", folder / "stray.jpg")
    taken = {"artists/Edgar Degas": {"Edgar Degas": 2}, "artists/spring": {"Monet": 1}, "photos/holiday [1]": 3}
    assert take_in(workspace) == taken
    assert "Edgar Degas (2)" in (folder / "Edgar Degas.receipt.txt").read_text()
    assert (folder / "cut.zip.receipt.txt").read_text().startswith("Refused: cut.zip is damaged")
    assert "names no artist" in (folder / "stray.jpg.receipt.txt").read_text()
    with pytest.raises(UserError, match="does not exist"):
        take_in(workspace, "inbox.url=../inbx")
    assert inbox.waiting(open_project(workspace)) == []

    removal.remove(open_project(workspace), "artists/spring")
    shutil.copy(folder / "artists" / "spring.zip", folder / "cut.zip")
    write_pictures(folder / "Edgar Degas", [3])
    del taken["artists/spring"]
    assert take_in(workspace) == taken | {"artists/cut": {"Monet": 1}, "artists/Edgar Degas (2)": {"Edgar Degas": 3}}


def test_an_unfinished_delivery_waits(workspace, folder):
    delivery, patient = write_pictures(folder / "Degas", range(2)), "inbox.quiet_minutes=10"
    assert take_in(workspace, patient) == {} and "Waiting" in (folder / "Degas.receipt.txt").read_text()
    (delivery / "READY").touch()
    (delivery / "2.jpg.part").touch()
    assert take_in(workspace, patient) == {}
    (delivery / "2.jpg.part").unlink()
    assert take_in(workspace, patient) == {"artists/Degas": {"Degas": 2}}


def test_a_run_that_dies_before_the_receipt_does_not_take_it_twice(workspace, folder, monkeypatch):
    write_pictures(folder / "Degas", range(2))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Store, "write", lambda *_: 1 / 0)
        take_in(workspace)
    assert take_in(workspace) == {"artists/Degas": {"Degas": 2}}
    assert "Taken in as artists/Degas" in (folder / "Degas.receipt.txt").read_text()


def test_a_clone_does_not_keep_a_delivery_to_itself(workspace, folder):
    git.git(workspace.root, "remote", "add", "origin", "nowhere")
    with pytest.raises(UserError, match="--push"):
        take_in(workspace)
    git.git(workspace.root, "switch", "-q", "-c", "trial")
    with pytest.raises(UserError, match="only on a clean main"):
        inbox.take_in(open_project(workspace), print, push=True)


def test_a_zip_that_was_written_again_is_still_erased_from_the_inbox(workspace, folder, monkeypatch):
    folder.mkdir()
    shutil.copyfile(ROOT / "tests/cases/zip-deflate64/paintings.zip", folder / "paintings.zip")
    assert take_in(workspace) == {"artists/paintings": {"Ada Verhoef": 3, "Bruno Keller": 3}}
    monkeypatch.chdir(workspace.root)
    CliRunner().invoke(app, ["data", "erase", "Verhoef", "--yes"], catch_exceptions=False)
    assert not (folder / "paintings.zip").exists()
    assert take_in(workspace) == {"artists/paintings": {"Bruno Keller": 3}}
