"""Upgrading to a later release, which a changed copy of the template stands for."""

import pytest

from tests.support import Shell
from txst import UserError, __version__
from txst.products import open_project
from txst.style.product import STYLE
from txst.workspace import upgrade
from txst.workspace.template import ORIGIN_FILE, Origin, template_of


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_new_workspace_records_its_release_and_is_up_to_date(workspace):
    sh = Shell(workspace.root)
    assert sh("txst", "--version") == f"txst {__version__}\n"
    assert sh.read(ORIGIN_FILE)["release"] == __version__
    assert "up to date" in sh("txst", "upgrade")
    assert sh("git", "status", "--porcelain") == ""


def test_edits_are_kept_and_a_conflict_is_shown(workspace, monkeypatch):
    root, later = workspace.root, template_of(STYLE)
    later["deploy/new.yaml"] = "new\n"
    for name in ("deploy/rbac.yaml", "deploy/kustomization.yaml", "Dockerfile"):
        later[name] += "# theirs\n"
    later["contracts/photos.yaml"] = later["contracts/photos.yaml"].replace("name: photos", "name: theirs")
    monkeypatch.setattr(upgrade, "template_of", lambda _: later)
    rewrite(root / "Dockerfile", "python:3.11-slim", "our/base")
    rewrite(root / "contracts/photos.yaml", "name: photos", "name: ours")
    rewrite(root / "contracts/artists.yaml", "name: artists", "name: ours")
    (root / "deploy/kustomization.yaml").unlink()

    plan = upgrade.plan_upgrade(product := open_project(workspace))
    upgrade.apply_upgrade(product, plan)
    assert {change.path: change.action for change in plan.changes} == {
        "deploy/new.yaml": "add",
        "deploy/rbac.yaml": "replace",
        "Dockerfile": "merge",
        "contracts/photos.yaml": "conflict",
    }
    assert (root / "Dockerfile").read_text() == later["Dockerfile"].replace("python:3.11-slim", "our/base")
    assert "name: ours\nexpectations" in (root / "contracts/photos.yaml").read_text()
    assert "<<<<<<< yours\nname: ours\n=======\nname: theirs\n" in (root / "contracts/photos.yaml.conflict").read_text()
    again = upgrade.plan_upgrade(product)
    assert (again.changes, again.unresolved) == ([], ["contracts/photos.yaml"])


def test_the_command_names_a_conflict_until_it_is_resolved_and_keeps_windows_line_ends(workspace):
    sh, contract = Shell(workspace.root), workspace.root / "contracts" / "photos.yaml"
    rewrite(workspace.root / ORIGIN_FILE, "name: photos", "name: earlier")
    rewrite(contract, "name: photos", "name: ours")
    for path in (workspace.root / ORIGIN_FILE, dockerfile := workspace.root / "Dockerfile"):
        rewrite(path, "python:3.11-slim", "python:3.10-slim")
    dockerfile.write_bytes(dockerfile.read_bytes().replace(b"\n", b"\r\n"))
    first, second = (sh("txst", "upgrade", fails=True) for _ in range(2))
    assert "<<<<<<< yours\nname: ours\n=======\nname: photos\n" in first
    assert "mv contracts/photos.yaml.conflict contracts/photos.yaml" in second and "up to date" not in second
    assert ".conflict" not in sh("git", "status", "--porcelain")
    assert b"python:3.11-slim" in (content := dockerfile.read_bytes())
    assert content.count(b"\n") == content.count(b"\r\n")
    contract.with_suffix(".yaml.conflict").unlink()
    assert "up to date" in sh("txst", "upgrade")


def test_a_workspace_from_a_newer_release_is_left_alone(workspace):
    Origin(release="99.0", files={}).write(workspace)
    with pytest.raises(UserError, match=r"from txst 99\.0"):
        upgrade.plan_upgrade(open_project(workspace))
