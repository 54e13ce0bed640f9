"""Adding and removing data, with real DVC and git."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import Shell, write_pictures
from txst.cleanup import removal
from txst.data import collections
from txst.data.readers.transfer import ImportRequest
from txst.errors import UserError
from txst.ops.dvc import graph, versioning, working_copy
from txst.ops.dvc.objects import md5_of
from txst.ops.workspace import Workspace, git
from txst.products import open_project
from txst.runs import planning
from txst.style import stages

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture
def art(tmp_path):
    write_pictures(tmp_path / "art" / "Claude_Monet", range(3))
    return tmp_path / "art"


def snapshot(workspace):
    files = {
        path: path.read_bytes() for path in (*workspace.data.rglob("*"), workspace.root / "data.dvc") if path.is_file()
    }
    return files, git.state(workspace.root)


def names(workspace):
    return [
        entry.name for index in collections.indexes(open_project(workspace)).values() for entry in index.collections
    ]


@pytest.mark.parametrize("name", ["plain", "it's $(x) [1] *", "a:b", "-dash", "x.dvc"])
def test_adding_and_removing_are_each_one_clean_commit(workspace, art, name):
    blank = versioning.data_hash(workspace)
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), name)
    assert (names(workspace), git.state(workspace.root).uncommitted, versioning.data_changes(workspace)) == (
        [name],
        (),
        {},
    )
    removal.remove(open_project(workspace), name)
    assert (versioning.data_hash(workspace), versioning.data_changes(workspace)) == (blank, {})
    assert len(list(art.rglob("*.jpg"))) == 3


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("nowhere", None, "There is no"),
        ("art/Claude_Monet", None, "--style"),
        ("cut.zip", None, "damaged"),
        ("art", "../up", "cannot name"),
        (".", "all", "holds the workspace"),
    ],
)
def test_a_failed_add_changes_nothing(workspace, art, tmp_path, source, name, message):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    before = snapshot(workspace)
    with pytest.raises(UserError, match=message):
        collections.add(open_project(workspace), ImportRequest("artists", str(tmp_path / source)), name)
    assert snapshot(workspace) == before


def test_an_add_killed_before_its_commit_is_undone_by_the_next_command(workspace, art):
    before = snapshot(workspace)
    script = "import os; from txst.ops.workspace import git; git.commit = lambda *_: os.kill(os.getpid(), 9)"
    script += "; from txst.cli import main; main()"
    assert (
        subprocess.run([sys.executable, "-c", script, "data", "add", "artists", art], cwd=workspace.root).returncode
        == -9
    )
    shutil.rmtree(workspace.scratch)
    killed = snapshot(workspace)
    assert (names(workspace), snapshot(workspace)) == ([], killed)
    collections.check_out_indexes(open_project(workspace))
    assert snapshot(workspace) == before
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), None)
    assert names(workspace) == ["art"]


def test_commands_that_read_change_nothing_during_an_add(workspace, art, monkeypatch):
    sh, commit, seen = Shell(workspace.root), git.commit, []

    def read_first(*arguments):
        before = snapshot(workspace)
        seen.extend([sh.json("data", "list"), sh.json("models", "history"), snapshot(workspace) == before])
        commit(*arguments)

    monkeypatch.setattr(git, "commit", read_first)
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), None)
    assert (seen, names(workspace), versioning.data_changes(workspace)) == ([[], [], True], ["art"], {})
    assert not (workspace.root / "mlflow.db").exists()


def damage_cached(workspace, file, store=".dvc/cache"):
    md5 = md5_of(file)
    (cached := workspace.root / store / "files" / "md5" / md5[:2] / md5[2:]).chmod(0o644)
    cached.write_bytes(b"0" * cached.stat().st_size)
    cached.chmod(0o444)


def test_a_damaged_copy_in_dvcs_cache_is_neither_restored_nor_pushed(workspace, art, tmp_path):
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), None)
    original, file = art / "Claude_Monet" / "0.jpg", workspace.data / "artists/art/Claude_Monet/0.jpg"
    damage_cached(workspace, original)
    file.unlink()
    with pytest.raises(UserError, match=r"copy of data/artists/art/Claude_Monet/0\.jpg .* is damaged"):
        working_copy.settle_data(workspace)
    assert not file.exists()

    shutil.copy(original, file)
    working_copy.settle_data(workspace)
    git.git(tmp_path, "init", "--bare", "-b", "main", "origin.git")
    git.git(workspace.root, "remote", "add", "origin", str(tmp_path / "origin.git"))
    Shell(workspace.root)("dvc", "remote", "add", "-d", "storage", tmp_path / "storage")
    damage_cached(workspace, art / "Claude_Monet" / "1.jpg")
    versioning.push(workspace)
    damage_cached(workspace, original)
    for name in ("0.jpg", "1.jpg"):
        file.with_name(name).unlink()
    working_copy.settle_data(workspace)
    assert [md5_of(file.with_name(name)) for name in ("0.jpg", "1.jpg")] == [
        md5_of(original.with_name(name)) for name in ("0.jpg", "1.jpg")
    ]

    for store in (".dvc/cache", tmp_path / "storage"):
        damage_cached(workspace, original, store)
    file.unlink()
    with pytest.raises(UserError, match=r"remote has a damaged copy .* Delete .*/storage/files/md5/"):
        working_copy.settle_data(workspace)


def test_a_stage_runs_again_if_its_cached_output_is_damaged(workspace):
    (workspace.root / "dvc.yaml").write_text("stages: {make: {cmd: echo good > out, deps: [params.yaml], outs: [out]}}")
    graph.reproduce(workspace, "make")
    damage_cached(workspace, out := workspace.root / "out")
    out.unlink()
    graph.reproduce(workspace, "make")
    assert out.read_text() == "good\n"


def test_an_archive_is_downloaded_and_stays_one_file(workspace, art, tmp_path):
    shutil.make_archive(tmp_path / "web", "zip", art)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        entry, _ = collections.add(
            open_project(workspace), ImportRequest("artists", f"{address}/web.zip?token=1"), None
        )
        with pytest.raises(UserError, match=r"Cannot download .*/gone\.zip: not found"):
            collections.add(open_project(workspace), ImportRequest("artists", f"{address}/gone.zip?token=1"), None)
        server.shutdown()
    assert entry.classes == {"Claude Monet": 3}
    assert sorted(os.listdir(workspace.data / "artists" / "web")) == ["collection.yaml", "web.zip"]


def test_push_works_from_a_clone_with_no_data(workspace, art, tmp_path):
    sh = Shell(workspace.root)
    git.git(tmp_path, "init", "--bare", "-b", "main", "origin.git")
    git.git(workspace.root, "remote", "add", "origin", str(tmp_path / "origin.git"))
    sh("dvc", "remote", "add", "-d", "storage", tmp_path / "storage")
    git.commit(workspace.root, "Add a remote", ".dvc/config")
    sh("txst", "data", "add", "artists", art, "--push")

    git.git(tmp_path, "clone", "origin.git", "clone")
    Shell(tmp_path / "clone")(
        "txst", "data", "add", "artists", write_pictures(tmp_path / "late", [7]), "--style", "Degas", "--push"
    )
    assert not (tmp_path / "clone" / "data" / "artists" / "art").exists()
    Shell(tmp_path / "clone")("txst", "data", "remove", "monet", "--push")

    git.git(tmp_path, "clone", "origin.git", "third")
    third = Workspace(tmp_path / "third")
    working_copy.settle_data(third)
    assert (names(third), len(list(third.data.rglob("*.jpg")))) == (["art", "late"], 4)
    assert [style.name for style in collections.indexes(open_project(third))["artists"].excluded] == ["Claude Monet"]


def test_a_run_versions_edits_and_restores_what_is_missing(workspace, art):
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), None)
    folder, recorded = workspace.data / "artists" / "art" / "Claude_Monet", versioning.data_hash(workspace)
    (folder / "0.jpg").unlink()
    working_copy.settle_data(workspace)
    assert (folder / "0.jpg").exists()
    write_pictures(folder, [9])
    working_copy.settle_data(workspace)
    assert versioning.data_hash(workspace) != recorded


def test_a_failed_contract_stops_the_run_before_training(workspace, art, tmp_path):
    collections.add(open_project(workspace), ImportRequest("artists", str(art)), None)
    collections.add(
        open_project(workspace), ImportRequest("photos", str(write_pictures(tmp_path / "photos", range(10, 22)))), None
    )
    assert '"Claude Monet" has 3' in Shell(workspace.root)("txst", "run", fails=True)
    assert not {"align", "stage1", "stage2", "judge"} & {path.name for path in workspace.build.iterdir()}


def test_a_failed_contracts_report_is_kept_and_is_in_mlflow(workspace, tmp_path):
    product = open_project(workspace)
    collections.add(product, ImportRequest("photos", str(write_pictures(tmp_path / "photos", range(3)))), None)
    planning.pin_settings(product)
    stages.curate(workspace, product.params, "photos")
    with pytest.raises(UserError, match=r"(?s)fewer usable photos.*reports/validation/photos/index.html") as refusal:
        stages.validate(workspace, product.params, "photos")
    run, client = str(refusal.value).split()[-1].rstrip("."), product.registry.client
    assert client.get_run(run).info.status == "FAILED"
    assert "validation/photos/results.json" in [file.path for file in client.list_artifacts(run, "validation/photos")]
    assert not (workspace.build / "photos" / "validation.json").exists()


@pytest.mark.parametrize("original", ["blank_workspace", "blank_dubbing_workspace"])
def test_a_clone_with_no_collections_needs_no_remote(original, request, tmp_path):
    git.git(tmp_path, "clone", str(request.getfixturevalue(original).root), "clone")
    clone = Workspace(tmp_path / "clone")
    assert (names(clone), clone.data.exists()) == ([], False)
    collections.check_out_indexes(open_project(clone))
    assert (versioning.data_changes(clone), git.state(clone.root).uncommitted) == ({}, ())
