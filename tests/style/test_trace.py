"""`txst trace`, for pictures from the command, the library, a server's rows and an export, on a real registry."""

import io
import json
import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.support import params, picture
from txst import Stylizer
from txst.cli import app
from txst.errors import UserError
from txst.ops import checksums
from txst.ops.mlflow.lineage import Lineage
from txst.ops.mlflow.registry import FILES_IN_ARTIFACT, Registry
from txst.ops.workspace import git
from txst.style.images import jpeg_bytes, write_image
from txst.style.inference.rows import jobs_of, painted_rows
from txst.style.provenance import Provenance, marked, provenance_in
from txst.support.request_ids import answering
from txst.versions import verdicts


def txst(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def registry(workspace, exported, tmp_path, monkeypatch):
    monkeypatch.chdir(workspace.root)
    registry, files = Registry(workspace, params().registry), shutil.copytree(exported, tmp_path / "model")
    lineage = Lineage(
        **dict.fromkeys(("fingerprint", "recipe", "weights"), ""),
        **dict.fromkeys(("classes", "seen"), ("Red", "Blue")),
        parent=None,
        git=git.state(workspace.root),
        overrides=(),
        settings={},
        data={"data": "0123.dir"},
        checksums=checksums.write(files),
    )
    run_id = registry.client.create_run(registry.experiment_id()).info.run_id
    registry.client.log_artifacts(run_id, str(files), FILES_IN_ARTIFACT)
    registry.stamp(registry.create_version(run_id, lineage))
    verdicts.add(
        registry, verdicts.Verdict(version=1, champion=None, outcome="promoted", reasons=["Good."]), stands=True
    )
    registry.set_alias("champion", 1)
    return registry


def test_every_way_to_paint_leads_back_to_the_version(registry, tmp_path):
    picture(1).save(photo := tmp_path / "photo.jpg")
    txst("stylize", photo, "-o", tmp_path / "command.webp", "--style", "Blue")
    txst("export", "-o", tmp_path / "export")
    txst("stylize", photo, "-o", tmp_path / "export.jpg", "--style", "Blue", "--model", tmp_path / "export")
    (stylizer := Stylizer.load()).stylize(picture(1), "Blue").save(tmp_path / "library.png")
    with answering("order-7"):
        (row,) = painted_rows(stylizer, jobs_of([{"image": photo.read_bytes(), "style": "Blue"}], 10**6))
        assert provenance_in(Image.open(io.BytesIO(jpeg_bytes(stylizer.stylize(picture(1), "Red"))))).request_id is None
    (tmp_path / "served.png").write_bytes(row["image"][:-500])  # even a download that was cut short

    commit = git.state(registry.workspace.root).commit
    for name in ("command.webp", "export.jpg", "library.png", "served.png"):
        traced = json.loads(txst("trace", tmp_path / name, "--json"))
        assert (traced["picture"]["model"], traced["version"], traced["matched_by"]) == ("txst", 1, "checksum")
        assert (traced["commit"], traced["data"], traced["verdict"]) == (commit, {"data": "0123.dir"}, "promoted")
        assert traced["withdrawn"] is None and b"Blue" not in (tmp_path / name).read_bytes()
    registry.tag(1, "withdrawn", "trained on Blue, which was removed")
    text = txst("trace", tmp_path / "served.png")
    assert "YES: trained on Blue" in text and "order-7" in text and commit in text


def test_a_number_alone_does_not_pass_for_this_registrys_version(registry, tmp_path):
    def trace(*claim):
        write_image(marked(picture(1), Provenance(*claim), picture(1)), tmp_path / "claim.png")
        return txst("trace", tmp_path / "claim.png")

    assert "txst, version 1" in trace("txst-production", 5, None, registry.version(1).lineage.checksums)
    assert "number alone" in trace("txst", 1)
    for claim, cause in (
        (("txst", 1, None, "0" * 64), "Version 1 here has other files"),
        (("x' OR name LIKE '%", 1), "no such version"),
        (("txst", 2), "no such version"),
        ((None, None), "no version number"),
    ):
        with pytest.raises(UserError, match=cause):
            trace(*claim)


def test_a_file_that_says_nothing_is_refused_with_its_cause(tmp_path):
    picture(1).save(tmp_path / "plain.png")
    (tmp_path / "text.jpg").write_text("no picture")
    for name, cause in (
        ("plain.png", "does not say"),
        ("text.jpg", "not an image"),
        ("absent", "no file"),
        ("", "no file"),
    ):
        with pytest.raises(UserError, match=cause):
            txst("trace", tmp_path / name)
