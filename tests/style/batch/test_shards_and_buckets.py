"""Batches in shards and in buckets: on kfp's local runner, on a real S3 server, and as they are submitted."""

import base64
import json
import signal

import fsspec
import pytest
from PIL import Image

from tests.ops.kubeflow.api import kubeflow_api
from tests.servers import S3_KEYS, seaweedfs
from tests.style.batch.conftest import contents, rows_in
from tests.style.test_trace import registry as registry
from tests.support import edit_settings, picture, write_pictures
from txst import tasks
from txst.ops.kubeflow.client import Kubeflow
from txst.style.batch import manifest

pytestmark = pytest.mark.cluster

SMALL = (48, 32)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as port, pytest.MonkeyPatch.context() as patch:
        settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_EC2_METADATA_DISABLED": "true"}
        for name, value in (S3_KEYS | settings).items():
            patch.setenv(name, value)
        (kind := fsspec.get_filesystem_class("s3")).clear_instance_cache()
        yield kind(skip_instance_cache=True, use_listings_cache=False)
        kind.clear_instance_cache()


def stored(s3, folder):
    return {key.removeprefix(f"{folder}/"): s3.cat_file(key) for key in s3.find(folder)}


def test_four_shards_on_the_local_runner_give_the_same_files_as_one_process(stylize, tmp_path):
    (write_pictures(tmp_path / "in", range(24), size=SMALL) / "bad.jpg").write_bytes(b"\xff\xd8\xff")
    prompt = {"style": "Red python3 $(HOME) {{$.pipeline_job_name}}", "fails": "1 file could not be painted"}
    alone = stylize("in", "-o", "one", **prompt)
    assert stylize("in", "-o", "four", "--shards", 4, **prompt) == alone.replace("one", "four")
    assert contents(tmp_path / "four") == contents(tmp_path / "one") and len(contents(tmp_path / "one")) == 25


def test_a_bucket_is_painted_and_resumed_as_a_folder_is(stylize, s3, tmp_path):
    photos = write_pictures(tmp_path / "in", range(3), size=SMALL)
    picture(4, SMALL).save(write_pictures(photos / "a::b [1]?", []) / "5 é+%20.bmp")
    write_pictures(photos / "@eaDir", [6, 7], size=SMALL)
    (photos / "empty.txt").touch()
    for name, content in contents(photos).items():
        if content is not None:
            s3.pipe_file(f"team/in/{name}", content)
    s3.pipe_file("team/in2/8.jpg", (photos / "0.jpg").read_bytes())
    stylize("in", "-o", "here")
    stylize("s3://team/in/", "-o", "s3://team/in/painted")

    there, here = stored(s3, "team/in/painted"), contents(tmp_path / "here")
    rows = [rows_in(files.pop(manifest.NAME)) for files in (there, here)]
    assert there == {name: content for name, content in here.items() if content} and len(there) == 4
    assert len({tuple((name, row["status"], row["output"]) for name, row in each.items()) for each in rows}) == 1

    s3.rm_file("team/in/painted/0.jpg")
    s3.pipe_file("team/in/1.jpg", (photos / "2.jpg").read_bytes())
    assert "Wrote 2 pictures to s3://team/in/painted; 2 already up" in stylize(
        "s3://team/in", "-o", "s3://team/in/painted"
    )
    assert s3.cat_file("team/in/painted/1.jpg") == here["2.jpg"]

    stylize("s3://team/in/0.jpg", "-o", "s3://team/one.jpg")
    stylize("s3://team/in2", "-o", "down")
    assert s3.cat_file("team/one.jpg") == (tmp_path / "down" / "8.jpg").read_bytes() == here["0.jpg"]
    stylize("in", "-o", "s3://team/in", fails="did not write s3://team/in/0.jpg")
    stylize("s3://team/in", "-o", "s3://team/in", "--overwrite", fails="is an input")
    stylize("s3://team/none", "-o", "down", fails="There is no s3://team/none")


def test_a_cluster_gets_one_version_and_the_mask_for_all_shards(stylize, registry, s3, tmp_path, monkeypatch):
    """The stub of Kubeflow's API runs nothing, so the tasks' functions are called with the submitted arguments."""
    for name, content in contents(write_pictures(tmp_path / "in", range(6), size=SMALL)).items():
        s3.pipe_file(f"team/cluster/in/{name}", content)
    Image.linear_gradient("L").resize(SMALL).save(mask := tmp_path / "mask.png")
    monkeypatch.chdir(registry.workspace.root)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # a task takes SIGTERM for itself
    options, champion = ("--mask", mask, "--on", "kubeflow", "--shards", 3), {"model": "models:/txst@champion"}
    batch = ("s3://team/cluster/in", "-o", "s3://team/cluster/out", *options)
    stylize(tmp_path / "in", "-o", tmp_path / "here", "--mask", mask, **champion)

    def run_tasks(kubeflow, run_id, report):
        spec = api.known["runs"][run_id]["pipeline_spec"]["pipeline_spec"]
        job, graph = spec["root"]["inputDefinitions"]["parameters"]["job"]["defaultValue"], spec["root"]["dag"]["tasks"]
        assert json.loads(base64.b64decode(job))["model"] == "models:/txst/1"
        assert len(graph.pop("finish-batch")["dependentTasks"]) == len(graph) == 3
        assert spec["deploymentSpec"]["executors"]["exec-paint-shard"]["container"]["resources"]["cpuLimit"] == 7
        registry.client.delete_registered_model_alias("txst", "champion")
        mask.unlink()
        for task in graph.values():
            given = {name: value.get("runtimeValue") for name, value in task["inputs"]["parameters"].items()}
            tasks.paint_shard(job, **(given := {name: value["constant"] for name, value in given.items() if value}))
        with pytest.raises(SystemExit, match="has changed since the batch began"):
            tasks.paint_shard(job, **given | {"config_hash": "another"})
        assert tasks.finish_batch(job) == {"painted": 6}
        return "SUCCEEDED"

    with kubeflow_api(registry.workspace.params, tmp_path, monkeypatch) as api:
        stylize(tmp_path / "in", "-o", "s3://team/cluster/out", *options, **champion, fails="Give a bucket")
        stylize(*batch, fails="Give a URI")
        stylize(*batch, **champion, fails="Set registry.uri")
        pods = {"cluster.environment": {"MLFLOW_TRACKING_URI": "http://mlflow"}, "cluster.stages.stylize.cpu": "7"}
        edit_settings(registry.workspace.params, pods)
        api.state = "FAILED"
        stylize(*batch, **champion, fails="ended as failed")
        monkeypatch.setattr(Kubeflow, "wait", run_tasks)
        assert "Wrote 6 pictures to s3://team/cluster/out" in stylize(*batch, **champion)

    there, here = stored(s3, "team/cluster/out"), contents(tmp_path / "here")
    assert {row["version"] for row in rows_in(there.pop(manifest.NAME)).values()} == {"1"}
    assert here.pop(manifest.NAME) and there == here
