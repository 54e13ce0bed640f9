"""Upgrading to a later release, which a changed copy of the template stands for."""

import pytest

from tests.support import ROOT, Shell
from txst import UserError, __version__
from txst.ops.workspace.editing import parse_yaml, with_missing_settings
from txst.workspace import upgrade
from txst.workspace.template import ORIGIN_FILE, PLATFORM_FILES, Origin, template_of
from txst.products import product_of
from txst.style.product import StyleTransfer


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
    root, later = workspace.root, template_of(StyleTransfer)
    later["deploy/new.yaml"] = "new\n"
    for name in ("deploy/rbac.yaml", "deploy/kustomization.yaml", "Dockerfile"):
        later[name] += "# theirs\n"
    later["contracts/photos.yaml"] = later["contracts/photos.yaml"].replace("name: photos", "name: theirs")
    monkeypatch.setattr(upgrade, "template_of", lambda _: later)
    rewrite(root / "Dockerfile", "python:3.11-slim", "our/base")
    rewrite(root / "contracts/photos.yaml", "name: photos", "name: ours")
    rewrite(root / "contracts/artists.yaml", "name: artists", "name: ours")
    (root / "deploy/kustomization.yaml").unlink()

    plan = upgrade.plan_upgrade(product := product_of(workspace))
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
    rewrite(workspace.params, "  motif_photos: 6", "  # motif_photos: 6")
    workspace.params.write_bytes(workspace.params.read_bytes().replace(b"\n", b"\r\n"))
    first, second = (sh("txst", "upgrade", fails=True) for _ in range(2))
    assert "<<<<<<< yours\nname: ours\n=======\nname: photos\n" in first
    assert "mv contracts/photos.yaml.conflict contracts/photos.yaml" in second and "up to date" not in second
    assert ".conflict" not in sh("git", "status", "--porcelain")
    assert b"\r\n  motif_photos: 6 # " in (content := workspace.params.read_bytes())
    assert content.count(b"\n") == content.count(b"\r\n")
    contract.with_suffix(".yaml.conflict").unlink()
    assert "up to date" in sh("txst", "upgrade")


def test_a_workspace_from_a_newer_release_is_left_alone(workspace):
    Origin(release="99.0", files={}).write(workspace)
    with pytest.raises(UserError, match=r"from txst 99\.0"):
        upgrade.plan_upgrade(product_of(workspace))


TEMPLATE = "a: 1\nb:\n  c: 2 # of c\n  # Above d.\n  d:\n    - x\n  e: 3\n\nf: # of f\n  g: 4\n"


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (
            "a: 9 # ours\nb:\n  c: 9\n  e: 9",
            "a: 9 # ours\nb:\n  c: 9\n  # Above d.\n  d:\n    - x\n  e: 9\n\nf: # of f\n  g: 4\n",
        ),
        (
            "f:\n    g: 9\na: 9\nb:\n    d:\n    - y\n",
            "f:\n    g: 9\na: 9\nb:\n    c: 2 # of c\n    d:\n    - y\n    e: 3\n",
        ),
        ("a: 9\nb: {c: 9}\nf: null\n", "a: 9\nb: {c: 9}\nf: null\n"),
    ],
)
def test_new_settings_come_with_their_comments_and_no_line_changes(ours, expected):
    assert with_missing_settings(ours, TEMPLATE)[0] == expected


def test_the_style_products_copy_of_the_shared_settings_agrees_with_the_platforms():
    shared, style = (parse_yaml((folder / "params.yaml").read_text()) for folder in (PLATFORM_FILES, ROOT))
    assert {section: style[section] for section in shared} == shared
