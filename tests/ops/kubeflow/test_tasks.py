"""The compiled pipeline against git, S3, MLflow on PostgreSQL and Kubernetes' API. The tests build on each other."""

import base64
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import s3fs
from mlflow import MlflowClient

from tests.ops.kubeflow.backend import RETRY, Run
from tests.ops.kubeflow.team import S3_SETTINGS, set_remote, webhook
from tests.servers import S3_KEYS, Cable, mlflow_server, postgresql, running, seaweedfs, wait_until
from tests.support import STEADY, Shell, free_port, write_pictures
from txst.ingest.transfer import ImportRequest
from txst.ops.dvc import versioning
from txst.ops.workspace import git
from txst.ops.workspace.editing import edit_settings
from txst.pipeline import collections
from txst.pipeline.scaffold import init
from txst.products import product_of
from txst.style.product import StyleTransfer

pytestmark = pytest.mark.cluster

STAGES = {"stage1", "align", "judge", "stage2", "export", "evaluate"}


@dataclass
class Team:
    sh: Shell
    s3: Cable
    mlflow: Cable
    bucket: s3fs.S3FileSystem
    secret: dict
    posts: list
    kubernetes: object

    def run(self, name, **hooks):
        folder, environment = self.sh.folder.parent, {"KUBECONFIG": self.kubernetes.runner_config}
        return Run(folder / "pipeline.yaml", folder / name, self.secret, environment, hooks).execute()

    def versions(self):
        client = MlflowClient(self.mlflow.url, self.mlflow.url)
        return len(client.search_model_versions()), int(client.get_model_version_by_alias("txst", "champion").version)

    @contextmanager
    def controller(self, run):
        """Starts the TrainJob's nodes as Kubeflow Trainer would, here on loopback."""

        def control():
            job = wait_until(self.kubernetes.jobs)[0]
            trainer, port = job["spec"]["trainer"], free_port()
            plain = [variable for variable in trainer["env"] if "value" in variable]
            environment = run.pod_environment(plain, [variable["name"] for variable in trainer["env"]])
            environment |= {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
            with ExitStack() as stack:
                nodes = []
                for rank in range(trainer["numNodes"]):
                    (folder := run.folder / f"node-{rank}").mkdir()
                    own = environment | {"PET_NODE_RANK": str(rank)}
                    nodes.append(stack.enter_context(running(trainer["command"], folder, env=own)))
                failed = any([node.wait(600) for node in nodes])  # noqa: C419 (waits for all)
            run.logs["nodes"] = [path.read_text() for path in sorted(run.folder.glob("node-*/*.log"))]
            run.logs["job"] = [json.dumps(job), base64.b64decode(trainer["command"][-1]).decode()]
            self.kubernetes.end(job, "Failed" if failed else "Complete")
            assert not failed, "\n".join(run.logs["nodes"])

        with ThreadPoolExecutor(1) as pool:
            controlling = pool.submit(control)
            yield
            controlling.result()


@pytest.fixture(scope="module")
def team(tmp_path_factory, kubernetes):
    folder, posts = tmp_path_factory.mktemp("team"), []
    with (
        postgresql() as database,
        mlflow_server(tmp_path_factory.mktemp("mlflow"), "--backend-store-uri", database) as mlflow_port,
        seaweedfs(tmp_path_factory.mktemp("s3")) as s3_port,
        webhook(posts) as hook,
        pytest.MonkeyPatch.context() as patch,
    ):
        s3, mlflow = Cable(s3_port), Cable(mlflow_port)
        public = {
            "MLFLOW_TRACKING_URI": mlflow.url,
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
            "AWS_ENDPOINT_URL": s3.url,
            **S3_SETTINGS,
        }
        for name, value in (public | S3_KEYS).items():
            patch.setenv(name, value)
        workspace, bucket = init(folder / "workspace", StyleTransfer, "compact"), s3fs.S3FileSystem()
        cluster = {"cluster.environment": public, "cluster.webhook": True, "cluster.patience_seconds": 1}
        cluster |= {"cluster.default.backoff_seconds": 2, "cluster.default.retries": 1}
        edit_settings(workspace.params, STEADY | cluster | {"stage2.nodes": 2, "cluster.default.cpu": 1})
        set_remote(workspace, "s3://team/dvc")
        git.commit(workspace.root, "Set up the cluster", ".")
        git.git(folder, "init", "--bare", "-b", "main", "origin.git")
        git.git(workspace.root, "remote", "add", "origin", (folder / "origin.git").as_uri())
        write_pictures(folder / "art" / "Rosa", range(6), tint=(255, 0, 0))
        write_pictures(folder / "art" / "Vincent", range(10, 16), tint=(0, 0, 255))
        bucket.put(str(write_pictures(folder / "photos", range(30, 38))), "team/deliveries/photos", recursive=True)
        collections.add(product_of(workspace), ImportRequest("artists", str(folder / "art")), None)
        collections.add(product_of(workspace), ImportRequest("photos", "s3://team/deliveries/photos"), None)
        versioning.push(workspace)
        Shell(workspace.root)("txst", "compile", "-o", folder / "pipeline.yaml")
        yield Team(Shell(workspace.root), s3, mlflow, bucket, S3_KEYS | {"TXST_WEBHOOK": hook}, posts, kubernetes)


def worked(run):
    return {stage for stage in STAGES if f"{stage} is up to date" not in run.logs[stage][-1]}


def away(cable, task):
    """Until the task's first try has failed."""

    @contextmanager
    def outage(run):
        def end():
            wait_until(lambda: RETRY in run.live_logs[task].read_text())
            cable.plugged_in = True

        cable.unplug()
        threading.Thread(target=end, daemon=True).start()
        yield

    return outage


def test_the_yamls_own_commands_give_a_champion_trained_on_two_nodes(team):
    run = team.run("first", stage2=team.controller)
    assert (worked(run), team.versions()) == (STAGES, (1, 1))
    assert all(len(tries) == 1 for name, tries in run.logs.items() if name not in ("nodes", "job"))
    assert [(post["outcome"], post["version"]) for post in team.posts] == [("promoted", 1)]
    assert team.kubernetes.jobs() == []
    shown = {name: made["artifacts"][0] for name, made in run.outputs["promote"]["artifacts"].items()}
    assert "deception" in shown["metrics"]["metadata"]
    made = {
        f"{task}/{name}": output["artifacts"][0]["metadata"]
        for task in ("curate@artists", "stage2", "evaluate", "register")
        for name, output in run.outputs[task]["artifacts"].items()
        if name != "report"
    }
    assert (made["curate@artists/dataset"]["kept"], made["curate@artists/dataset"]["styles"]) == (12, 2)
    assert made["stage2/model"]["dvc_md5"]["build/model"].endswith(".dir") and "content" in made["stage2/metrics"]
    matrix = made["evaluate/confusion"]["confusionMatrix"]
    assert [spec["displayName"] for spec in matrix["annotationSpecs"]][:2] == ["Rosa", "Vincent"]
    assert sum(sum(row["row"]) for row in matrix["rows"]) == 4
    assert made["register/model"]["model_uri"] == "models:/txst/1"
    assert "clears the floors" in Path(shown["report"]["uri"]).read_text()

    client = MlflowClient(team.mlflow.url, team.mlflow.url)
    version = client.get_model_version("txst", "1")
    assert "validation/photos/index.html" in [
        f.path for f in client.list_artifacts(version.run_id, "validation/photos")
    ]
    streamed = {stage for stage in STAGES if "Streaming" in run.logs[stage][0]}
    assert streamed == {"align", "judge", "export"} and "Streaming" in run.logs["register"][0]
    public = [run.logs, (run.folder.parent / "pipeline.yaml").read_text(), version.tags, client.get_run(version.run_id)]
    assert not [value for value in team.secret.values() if value in str(public)]


def test_a_new_artist_retrains_through_outages_and_fetches_no_other_originals(team, tmp_path):
    git.git(tmp_path, "clone", str(team.sh.folder.parent / "origin.git"), "clone")
    late = write_pictures(tmp_path / "late", range(40, 46))
    Shell(tmp_path / "clone")("txst", "data", "add", "artists", late, "--style", "Degas", "--push")
    run = team.run(
        "second", stage2=team.controller, evaluate=away(team.s3, "evaluate"), register=away(team.mlflow, "register")
    )
    assert (worked(run), team.versions()) == (STAGES - {"stage1"}, (2, 2))
    fetched = [line for line in run.logs["curate@artists"][0].splitlines() if line.startswith("Fetching the")]
    assert fetched == ["Fetching the originals of late"]
    for task, remedy in (("evaluate", "Check that the storage is up"), ("register", "that its server is up")):
        failure, _ = run.logs[task]
        assert remedy in failure and "Traceback" not in failure


def test_with_nothing_new_nothing_is_trained_registered_or_announced(team):
    assert (worked(team.run("third")), team.versions(), len(team.posts)) == (set(), (2, 2), 2)
    team.bucket.invalidate_cache()
    assert team.bucket.find("team/dvc/txst/checkpoints") == []


def test_the_lock_comes_back_and_dvc_agrees_with_it(team):
    git.git(team.sh.folder, "pull", "-q")
    shutil.rmtree(team.sh.folder / "data")
    team.sh("txst", "models", "fetch", "2")
    team.sh("dvc", "pull")
    assert set(json.loads(team.sh("dvc", "status", "--json"))) == {"settings", "parent"}
    assert {finding["status"] for finding in team.sh.json("doctor", "git", "remote", "mlflow")} == {"ok"}


def test_the_doctor_tries_the_pods_name_for_mlflow_and_writes_an_artifact(team, tmp_path):
    git.git(tmp_path, "clone", str(team.sh.folder.parent / "origin.git"), "clone")
    sh, address = Shell(tmp_path / "clone"), "cluster.environment.MLFLOW_TRACKING_URI"
    edit_settings(sh.folder / "params.yaml", {address: "http://mlflow:5000"})
    assert "refuses mlflow:5000" in sh("txst", "doctor", "mlflow", fails=True)
    MlflowClient(team.mlflow.url).create_experiment("direct", "s3://team/mlflow")
    edit_settings(sh.folder / "params.yaml", {address: team.mlflow.url, "registry.experiment": "direct"})
    sh("txst", "doctor", "mlflow")
    stranger = Shell(sh.folder, {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert "no artifact can be written" in " ".join(stranger("txst", "doctor", "mlflow", fails=True).split())


def test_a_failed_run_is_announced(team):
    origin = team.sh.folder.parent / "origin.git"
    git.git(origin, "branch", "-m", "main", "moved")
    with pytest.raises(Exception, match='no branch or tag "main"'):
        team.run("fourth")
    assert team.posts[-1]["outcome"] == "failed"
