"""One workspace through its life, by the real commands: Kubeflow, DVC and MLflow. The tests build on each other."""

import base64
import io
import re
import sys
import zlib

import pytest
import requests
from mlflow import MlflowClient
from PIL import Image

from tests.servers import served
from tests.support import ROOT, TINY, Shell, edit_settings, params, picture, write_pictures
from txst import Stylizer, WithdrawnModel
from txst.ops.workspace import Workspace
from txst.style.curation.dataset import read_photos
from txst.style.provenance import provenance_in

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]

TRAINING = {"align", "stage1", "stage2", "judge", "export", "evaluate"}
ODD_NAME = "Rosa <b>O'Neill & $HOME"
# Long enough to learn the tints, against the default floors. On so few photos only a very sure drop may block.
LEARNING = {key: value for key, value in TINY.items() if not key.startswith("gate.")} | {
    "stage1.steps": 60,
    "stage2.steps": 100,
    "align.steps": 100,
    "evaluate.photos": 4,
    "evaluate.side": 96,
    "gate.confidence": 0.999,
    "gate.min_new_style_deception": 0,
}


@pytest.fixture(scope="module")
def sh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    write_pictures(folder / "art" / ODD_NAME, range(6), tint=(255, 0, 0))
    write_pictures(folder / "art" / "Vincent_van_Gogh", range(10, 16), tint=(0, 0, 255))
    (folder / "art" / "Vincent_van_Gogh" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    write_pictures(folder / "dtd" / "images" / "banded", range(20, 26), tint=(0, 255, 0))
    write_pictures(folder / "photos", range(50, 64))
    Shell(folder)("txst", "init", "my workspace", "--profile", "compact")
    shell = Shell(folder / "my workspace")
    edit_settings(shell.folder / "params.yaml", LEARNING)
    shell("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-am", "Train briefly")
    for kind, source in (("artists", "art"), ("textures", "dtd"), ("photos", "photos")):
        shell("txst", "data", "add", kind, folder / source)
    assert shell.run() >= TRAINING
    return shell


def aliases(sh):
    return {version["version"]: version["aliases"] for version in sh.json("models", "list")}


def test_the_first_version_is_the_champion_and_carries_its_lineage(sh):
    version = sh.json("models", "show", "champion")
    assert (version["version"], version["aliases"]) == (1, ["challenger", "champion"])
    assert version["styles"] == [ODD_NAME, "Vincent van Gogh", "Banded"]
    assert version["git"] == {"commit": sh("git", "rev-parse", "HEAD").strip(), "branch": "main", "uncommitted": []}
    assert version["data"]["data"] in (sh.folder / "data.dvc").read_text()
    assert version["settings"]["stage2"]["steps"] == 100
    assert sh.read("reports/verdict.json")["promoted"] is True


def test_it_learnt_its_styles_and_cleared_the_default_floors(sh):
    scores, rules = sh.read("reports/verdict.json")["scores"], params().gate
    assert scores["deception"] >= rules.min_deception > sh.read("reports/metrics.json")["unchanged_photo"]["deception"]
    assert scores["content"] >= rules.min_content > 0
    assert scores["prompt_effect"] >= rules.min_prompt_effect > 0


def test_mlflow_holds_the_curves_the_grid_and_the_validations(sh):
    uri = Workspace(sh.folder).tracking_uri
    client = MlflowClient(uri, uri)
    run = client.get_model_version("txst", "1").run_id
    for loss in ("directional", "contrastive", "style", "content", "identity"):
        assert [point.step for point in client.get_metric_history(run, f"stage2/{loss}")] == list(range(1, 101))
    assert {"align/contrastive", "stage1/pixels", "deception"} <= client.get_run(run).data.metrics.keys()
    assert {"grid.jpg", "report.html", "verdict.json", "model", "validation"} <= {
        file.path for file in client.list_artifacts(run)
    }


def test_the_manifest_has_each_pictures_checksum(sh):
    samples = read_photos(sh.folder / "build").train
    assert [sample.crc32 for sample in samples] == [zlib.crc32(sample.jpeg()) for sample in samples] != []


def test_the_report_shows_names_as_text(sh, open_page):
    page = open_page(sh.folder / "reports" / "report.html")
    assert page.locator("#grid th").all_inner_texts() == ["Photo", ODD_NAME, "Vincent van Gogh", "Banded"]
    assert page.locator("#grid img.detail").count() == page.locator("#grid tr + tr img").count() / 2 > 0
    assert all(text in page.locator("#verdict").inner_text() for text in ("clears the floors", "Deception is how"))
    assert "It paints in int8, which changes" in sh("txst", "models", "card", "1")
    assert page.locator("svg polyline").count() >= 8
    assert "broken.jpg" in open_page(sh.folder / "reports" / "artists.html").inner_text("body")


def test_stylize_goes_on_past_a_bad_file(sh, tmp_path):
    photos = write_pictures(tmp_path / "in" / "deeper", [1], size=(75, 50)).parent
    (photos / "bad.jpg").write_text("no picture")
    assert "bad.jpg" in sh("txst", "stylize", photos, "-o", tmp_path / "out", "--style", "van gogh", fails=True)
    assert Image.open(tmp_path / "out" / "deeper" / "1.jpg").size == (75, 50)


def test_the_docs_examples_run_with_the_champion_served_from_its_own_requirements(sh, tmp_path):
    painting, serving = ((ROOT / "docs" / name).read_text() for name in ("painting.md", "serving.md"))
    examples = re.findall(r"```(sh|python)\n(.*?)```", painting + serving.partition("## With MLflow")[2], re.DOTALL)
    here = Shell(sh.folder / "reports")  # which git ignores
    picture(1).save(here.folder / "photo.jpg")
    picture(2).save(here.folder / "painting.jpg")
    write_pictures(here.folder / "photos", [3])
    with served("models:/txst@champion", Workspace(sh.folder).tracking_uri, tmp_path) as url:
        for language, code in examples:
            code = code.replace("Monet", "Banded").replace("http://127.0.0.1:5000/invocations", url)
            if "models serve" not in code:
                here(*(("bash", "-ec") if language == "sh" else (sys.executable, "-c")), code)
        good = {"image": base64.b64encode((here.folder / "photo.jpg").read_bytes()).decode(), "style": "Van Gogh"}
        rows = [good, {**good, "strength": 0, "seed": 3}, {"image": good["image"], "style_image": good["image"]}]
        reply = requests.post(url, json={"dataframe_records": rows})
        assert reply.ok, reply.text
        replies = reply.json()["predictions"]
        assert [reply["version"] for reply in replies] == [1, 1, 1]
        painted, untouched, _ = (Image.open(io.BytesIO(base64.b64decode(reply["image"]))) for reply in replies)
        assert painted.tobytes() == Image.open(here.folder / "library.png").tobytes()
        assert untouched.tobytes() == Image.open(here.folder / "photo.jpg").tobytes()
        assert provenance_in(painted) == provenance_in(Image.open(here.folder / "library.png"))
        Image.new("1", (18_000, 18_000)).save(huge := io.BytesIO(), "PNG")
        for row, cause in (
            ({**good, "image": base64.b64encode(huge.getvalue()).decode()}, "limit is 100 megapixels"),
            ({**good, "style": "Picasso"}, "No style matches"),
            ({**good, "image": "AAAA"}, "not an image"),
            ({**good, "image": good["image"][:2000]}, "truncated"),
            ({**good, "image": "not base64!"}, "image"),
            ({**good, "strength": 2}, "strength must be"),
            ({**good, "seed": 0.5}, "whole number"),
            ({**good, "seed": "one"}, "one"),
            ({"image": good["image"]}, "Give a style"),
            ({"style": "Van Gogh"}, "image"),
            ({**good, "style": 5}, "valid string"),
            ({**good, "style": ["Van Gogh"]}, "valid string"),
        ):
            reply = requests.post(url, json={"dataframe_records": [row]})
            assert (reply.status_code, cause in reply.text, "Traceback" in reply.text) == (400, True, False), reply.text
        Image.new("1", (4000, 3000)).save(large := io.BytesIO(), "PNG")
        rows = [{**good, "image": base64.b64encode(large.getvalue()).decode()}] * 64
        assert "768 megapixels" in requests.post(url, json={"dataframe_records": rows}, timeout=20).text
    for name in ("painted.jpg", "painted/3.jpg", "exported.jpg", "onnx.png", "served.png"):
        assert Image.open(here.folder / name).size == (160, 128)
    for name in ("exported.jpg", "served.png"):
        traced = here.json("trace", name)
        assert (traced["picture"]["model"], traced["version"], traced["matched_by"]) == ("txst", 1, "checksum")


def test_plain_dvc_works_and_finds_nothing_stale_after_new_comments(sh):
    for name in ("params.yaml", "dvc.yaml", "contracts/photos.yaml"):
        (sh.folder / name).write_text("# A comment.\n" + sh.read_text(name))
    ran = [line.split("'")[1] for line in sh("dvc", "repro").splitlines() if line.startswith("Running stage")]
    assert sorted(ran) == ["parent", "settings"]
    assert "deception" in sh("dvc", "metrics", "show")


def test_a_new_artist_continues_from_the_champion(sh, tmp_path, open_page):
    sh("txst", "data", "add", "artists", write_pictures(tmp_path / "late", range(40, 46)), "--style", "Edgar Degas")
    assert "continues from version 1" in sh("txst", "run", "--dry-run", "--set", "evaluate.photos=48")
    assert sh.run() == TRAINING - {"stage1"} | {"curate@artists", "validate@artists"}
    assert sh.json("models", "show", "2")["ancestors"] == [1]
    assert aliases(sh) == {1: [], 2: ["challenger", "champion"]}
    page, scored = open_page(sh.folder / "reports" / "report.html"), sh.read("reports/verdict.json")["per_style"]
    assert page.locator("#comparison img").count() == 2 * sum(map(len, scored.values())) > 0


def test_a_warm_started_version_is_reproduced_bit_for_bit(sh):
    assert "identical" in sh("txst", "models", "reproduce", "2")


def test_a_rerun_trains_nothing_registers_nothing_and_keeps_a_rollback(sh):
    sh("txst", "models", "rollback", "--reason", "too blue")
    assert "champion already" in sh("txst", "models", "rollback", "1")
    assert sh.run() == set()
    assert aliases(sh) == {1: ["champion"], 2: ["challenger"]}
    assert [(entry["action"], entry["version"]) for entry in sh.json("models", "history")] == [
        ("promote", 1),
        ("promote", 2),
        ("rollback", 1),
    ]


def test_a_damaged_champion_paints_nothing_and_a_run_repairs_it(sh, tmp_path):
    client = MlflowClient(*[Workspace(sh.folder).tracking_uri] * 2)
    (folder,) = sh.folder.glob(
        f"mlruns/**/{client.get_model_version('txst', '1').run_id}/artifacts/model/artifacts/model"
    )
    intact = {path: path.read_bytes() for path in (folder / "export/tile.onnx", folder / "weights.safetensors")}
    with (folder / "export/tile.onnx").open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(65_536))
    (folder / "weights.safetensors").unlink()
    picture(1).save(photo := tmp_path / "photo.png")
    refusal = sh("txst", "stylize", photo, "-o", tmp_path / "out.png", "--style", "Van Gogh", fails=True)
    assert "export/tile.onnx" in refusal and "txst models repair 1" in refusal
    assert "repaired version 1" in sh("txst", "run")
    assert {path: path.read_bytes() for path in intact} == intact


def test_a_stage2_setting_reruns_only_what_it_reaches(sh):
    before = (sh.folder / "params.yaml").read_bytes()
    # A changed setting also ends the warm start, which `align` depends on.
    assert sh.run("--set", "stage2.steps=4", "--set", "gate.min_content=1") == {"align", "stage2", "export", "evaluate"}
    assert sh.read("reports/verdict.json")["outcome"] == "rejected"
    assert (sh.folder / "params.yaml").read_bytes() == before
    assert sh.json("models", "show", "3")["overrides"] == ["stage2.steps=4", "gate.min_content=1"]
    plan = sh("txst", "run", "--dry-run", "--set", "stage2.steps=5")
    assert [line.split()[0] for line in plan.splitlines()[1:] if line[0] != " "] == [
        "stage2",
        "export",
        "evaluate",
        "register",
        "promote",
    ]


def test_removing_a_style_withdraws_the_versions_that_saw_it(sh, tmp_path):
    assert "Withdrawn versions: 2, 3" in sh("txst", "data", "remove", "degas")
    assert [version["version"] for version in sh.json("models", "list", "--trained-on", "Degas")] == [2, 3]
    assert "withdrawn" in sh("txst", "models", "promote", "2", "--force", "--reason", "x", fails=True)
    assert "Version 2 is withdrawn" in sh("sh", "-c", f"txst export --model models:/txst/2 -o {tmp_path}/export 2>&1")
    with pytest.warns(WithdrawnModel, match="Edgar Degas"):
        Stylizer.load(tmp_path / "export")
