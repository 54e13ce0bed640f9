"""What each release stored, opened by today's code."""

import base64
import io
import re
import shutil
import sys

import numpy as np
import pytest
import requests
from PIL import Image
from ruamel.yaml import YAML

from tests.ops.kubeflow.backend import Run
from tests.releases.stored import LARGE, RELEASES, add_remotes
from tests.servers import served_here
from tests.support import write_pictures
from txst import Stylizer, __version__
from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import flatten, read_yaml
from txst.products import open_project
from txst.style.curation.dataset import read_dataset
from txst.style.curation.shards import map_images

pytestmark = [pytest.mark.releases, pytest.mark.usefixtures("warm")]

# With txst imported first, MLflow runs the version's own script on today's modules.
PREDICT = """
import sys, json, mlflow, pandas, txst
reply = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame([eval(sys.argv[2])]))
print(txst.__version__, reply.version[0], *reply)
"""


def pixels(source):
    return np.asarray(Image.open(source), int)


@pytest.mark.parametrize(
    ("commit", "upgraded"), [*((commit, False) for commit in RELEASES), (RELEASES[-1], True)], indirect=["commit"]
)
def test_a_workspace_lists_paints_serves_rolls_back_and_continues_from_its_champion(release, upgraded, tmp_path):
    sh, photo = release.shell("style"), release.folder / "photo.png"
    if upgraded:
        sh("txst", "upgrade")
    assert [version["aliases"] for version in sh.json("models", "list")] == [[], ["challenger", "champion"]]

    # The server runs the code that the version carries. The stored picture may be from another kind of processor.
    sh("txst", "stylize", photo, "-o", tmp_path / "today.png", "--style", "Van Gogh")
    with served_here("models:/txst@champion", Workspace(sh.folder).tracking_uri, tmp_path) as url:
        row = {"image": base64.b64encode(photo.read_bytes()).decode(), "style": "Van Gogh"}
        (reply,) = requests.post(url, json={"dataframe_records": [row]}).json()["predictions"]
    assert np.array_equal(pixels(tmp_path / "today.png"), pixels(io.BytesIO(base64.b64decode(reply["image"]))))
    assert np.abs(pixels(tmp_path / "today.png") - pixels(release.folder / "painted.png")).mean() < 1

    sh("txst", "models", "rollback")
    sh("txst", "data", "add", "artists", write_pictures(tmp_path / "late", range(40, 46)), "--style", "Edgar Degas")
    sh.run()
    version = sh.json("models", "show", "champion")
    assert (version["version"], version["ancestors"], version["release"]) == (3, [1], __version__)
    assert [change["version"] for change in sh.json("models", "history")] == [1, 2, 1, 3]

    if upgraded:
        sh("git", "add", "--all")
    add_remotes(sh)
    sh("txst", "models", "rollback")
    assert "Erased Edgar Degas" in sh("txst", "data", "erase", "Degas", "--yes")
    assert sh.json("gc", "--keep", "1")["left"] == []
    assert [bool(version["deleted"]) for version in sh.json("models", "list")] == [False, False, True]


@pytest.mark.parametrize("name", ["style", "dubbing"])
def test_an_upgrade_changes_no_setting_and_keeps_a_teams_edits(release, name):
    sh = release.shell(name)
    (sh.folder / "dvc.yaml").write_text(sh.read_text("dvc.yaml") + "# Our own note.\n")
    status = sh("git", "status", "--porcelain")
    sh("txst", "upgrade", "--dry-run")
    assert sh("git", "status", "--porcelain") == status
    text = sh.read_text("params.yaml")
    sh("txst", "upgrade")
    assert sh.read_text("params.yaml") == text
    effective = flatten(open_project(Workspace(sh.folder)).params.model_dump(mode="json", by_alias=True))
    written = flatten(read_yaml(sh.folder / "params.yaml"))
    assert {key for key, value in written.items() if effective[key] not in (value, str(value))} == set()
    assert not effective.get("network.strokes") and not effective.get("gate.min_brushwork")
    assert "reports/validation" in sh.read_text("dvc.yaml") and "Our own note" in sh.read_text("dvc.yaml")
    assert "up to date" in sh("txst", "upgrade")


def test_shards_and_an_export_open(release):
    dataset = read_dataset(release.folder / "style" / "build")
    samples = [sample for split in (dataset.photos, *dataset.styles.values()) for sample in split.train + split.test]
    assert (
        map_images(samples, lambda image: image.size) == [sample.image().size for sample in samples] == [(96, 96)] * 26
    )
    painted = Stylizer.load(release.folder / "export").stylize(Image.open(release.folder / "photo.png"), "Van Gogh")
    assert np.abs(np.asarray(painted, int) - pixels(release.folder / "painted.png")).mean() < 1


def test_an_open_model_and_its_export_paint_the_same_pixels(release):
    if not (folder := release.folder / "open").exists():
        pytest.skip("this release had no open profile")
    photo = Image.open(release.folder / "photo.png")
    for stored in ("model", "export"):
        painted = Stylizer.load(folder / stored).stylize(photo.resize(LARGE), "Van Gogh").resize(photo.size)
        assert np.abs(np.asarray(painted, int) - pixels(folder / f"{stored}.png")).mean() < 1


@pytest.mark.parametrize(
    ("name", "stage", "weights"),
    [("style", ["stage2"], "weights.safetensors"), ("dubbing", ["train", "ft"], "ft/model.safetensors")],
)
def test_the_last_steps_checkpoint_gives_the_weights_that_were_trained(release, name, stage, weights):
    from safetensors.numpy import load_file

    sh, path = release.shell(name), release.folder / name / "build" / "model" / weights
    trained = load_file(shutil.move(path, release.folder / "trained.safetensors"))
    assert "Resuming after step" in sh("txst", "stage", *stage)
    for key, resumed in load_file(path).items():
        np.testing.assert_allclose(resumed, trained[key], atol=1e-6, err_msg=key)


@pytest.mark.parametrize(
    ("name", "model", "row", "columns"),
    [
        ("style", "txst", "{'image': open('../photo.png', 'rb').read(), 'style': 'Monet'}", "image version"),
        ("dubbing", "txst-dubbing", "{'source': 'I need to leave.'}", "target fits version"),
    ],
)
def test_a_version_loads_in_a_program_that_has_imported_todays_txst(release, name, model, row, columns):
    printed = release.shell(name)(sys.executable, "-c", PREDICT, f"models:/{model}@champion", row)
    assert printed == f"{__version__} 2 {columns}\n"


def test_a_compiled_pipeline_runs_on_todays_image(release):
    def calls(name):
        executors = next(YAML(typ="safe").load_all(release.folder / f"{name}.yaml"))["deploymentSpec"]["executors"]
        programs = " ".join(word for executor in executors.values() for word in executor["container"]["command"])
        return set(re.findall(r"\btxst[\w.]*", programs))

    assert calls("style") == calls("dubbing") != set()  # so running one pipeline covers both
    sh, pipeline = release.shell("dubbing"), release.folder / "dubbing.yaml"
    # Where the code has not changed since the release, only new data makes a new version.
    (release.folder / "late.csv").write_text("source,target,screen\nGood morning.,Buenos días.,OFF\n", encoding="utf-8")
    sh("txst", "data", "add", "corpus", release.folder / "late.csv")
    pipeline.write_text(pipeline.read_text().replace("../origin.git", add_remotes(sh)))
    run = Run(
        pipeline, release.folder / "run", {}, {"MLFLOW_TRACKING_URI": Workspace(sh.folder).tracking_uri}
    ).execute()
    assert "Version 3: " in run.logs["promote"][0]
    assert sh.json("models", "show", "3")["release"] == __version__
