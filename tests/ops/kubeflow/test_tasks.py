"""The compiled pipeline against git, S3, MLflow on PostgreSQL and Kubernetes' API. The tests build on each other."""

import base64
import io
import json
import re
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import s3fs
from mlflow import MlflowClient
from PIL import Image

from tests.ops.kubeflow.backend import RETRY, Run
from tests.ops.kubeflow.team import S3_SETTINGS, set_remote, webhook
from tests.servers import S3_KEYS, Cable, mlflow_server, postgresql, running, seaweedfs, wait_until
from tests.support import STEADY, Shell, edit_settings, free_port, picture, write_pictures
from txst.data import collections
from txst.data.readers.transfer import ImportRequest
from txst.ops.dvc import versioning
from txst.ops.workspace import git
from txst.products import open_project
from txst.style.product import STYLE
from txst.workspace.scaffold import init

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("warm")]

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
            del environment["TXST_WARM"]  # a node turns into torchrun, which a forked process cannot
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
        seaweedfs(tmp_path_factory.mktemp("s3")) as s3_port,
        mlflow_server(
            tmp_path_factory.mktemp("mlflow"),
            *("--backend-store-uri", database, "--artifacts-destination", "s3://team/mlflow"),
            environment={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}", **S3_KEYS, **S3_SETTINGS},
        ) as mlflow_port,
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
        workspace, bucket = init(folder / "workspace", STYLE, "compact"), s3fs.S3FileSystem()
        cluster = {"cluster.environment": public, "cluster.webhook": True, "cluster.patience_seconds": 1}
        cluster |= {"cluster.default.backoff_seconds": 2, "cluster.default.retries": 1}
        cluster |= {"inbox.url": "s3://team/inbox", "inbox.quiet_minutes": 0}
        edit_settings(workspace.params, STEADY | cluster | {"stage2.nodes": 2, "cluster.default.cpu": 1})
        set_remote(workspace, "s3://team/dvc")
        git.commit(workspace.root, "Set up the cluster", ".")
        git.git(folder, "init", "--bare", "-b", "main", "origin.git")
        git.git(workspace.root, "remote", "add", "origin", (folder / "origin.git").as_uri())
        write_pictures(folder / "art" / "Rosa", range(6), tint=(255, 0, 0))
        write_pictures(folder / "art" / "Vincent", range(10, 16), tint=(0, 0, 255))
        write_pictures(folder / "art" / "Degas", [40, 41])  # too few to train on
        bucket.put(str(write_pictures(folder / "photos", range(30, 38))), "team/deliveries/photos", recursive=True)
        archive = shutil.make_archive(folder / "art", "zip", folder / "art")
        collections.add(open_project(workspace), ImportRequest("artists", archive), None)
        collections.add(open_project(workspace), ImportRequest("photos", "s3://team/deliveries/photos"), None)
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


def test_with_nothing_new_nothing_is_trained_registered_or_announced(team):
    assert (worked(team.run("idle")), team.versions(), len(team.posts)) == (set(), (1, 1), 1)
    team.bucket.invalidate_cache()
    assert team.bucket.find("team/dvc/txst/checkpoints") == []


def test_the_lock_comes_back_and_dvc_agrees_with_it(team):
    shutil.rmtree(team.sh.folder / "data")
    team.sh("txst", "models", "fetch", "1")
    team.sh("dvc", "pull")
    assert set(json.loads(team.sh("dvc", "status", "--json"))) == {"settings", "parent"}
    assert {finding["status"] for finding in team.sh.json("doctor", "git", "remote", "mlflow")} == {"ok"}


def everything_stored(team, *folders):
    """Each object of the bucket and each file, and what is inside the archives and pages among them."""
    team.bucket.invalidate_cache()
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    for content in (*team.bucket.cat(team.bucket.find("team")).values(), *(path.read_bytes() for path in files)):
        yield content
        yield from map(base64.b64decode, re.findall(rb"data:image/jpeg;base64,([\w+/=]+)", content))
        if content.startswith(b"PK\x03\x04"):
            yield from map(zipfile.ZipFile(io.BytesIO(content)).read, zipfile.ZipFile(io.BytesIO(content)).namelist())


def shown_in(contents, seeds):
    """Which of the generated pictures are in there as a JPEG of any size, also inside a shard or a database."""
    wanted, found = {seed: np.asarray(picture(seed).resize((8, 8)), float) for seed in seeds}, set()
    for content in contents:
        for start in re.finditer(rb"\xff\xd8\xff\xe0", content):
            with suppress(OSError):
                seen = np.asarray(
                    Image.open(io.BytesIO(content[start.start() :][:50_000])).convert("RGB").resize((8, 8))
                )
                found |= {seed for seed, pixels in wanted.items() if np.abs(seen - pixels).mean() < 3}
    return found


def test_a_teams_year(team, tmp_path, tmp_path_factory):
    a, production = team.sh, ("--registry", "production")
    git.git(tmp_path, "clone", str(a.folder.parent / "origin.git"), "b")
    b, server = Shell(tmp_path / "b"), tmp_path_factory.mktemp("production")
    with mlflow_server(server) as port:
        rules = {"registry.targets": {"production": {"uri": f"http://127.0.0.1:{port}"}}, "gate.require_approval": True}
        edit_settings(b.folder / "params.yaml", rules)
        git.commit(b.folder, "Approve by hand, and add production", "params.yaml")
        assert "Version 1 in production: promoted" in b("txst", "models", "promote", "1", "--to", "production")

        # A delivery is reviewed. A second one is left for the scheduled run, which goes through two outages.
        late = write_pictures(tmp_path / "Degas", range(42, 48))
        shutil.copy(a.folder.parent / "art" / "Rosa" / "0.jpg", late / "misfiled.jpg")
        team.bucket.put(str(late), "team/inbox/Degas", recursive=True)
        assert "Degas (7)" in b("txst", "data", "inbox", "--push")
        suspect = b.json("data", "review")[0]
        assert (suspect["file"], suspect["is_new"]) == ("artists/Degas/misfiled.jpg", True)
        b("txst", "data", "relabel", suspect["file"], "--style", "Rosa")
        b("txst", "data", "exclude", "47.jpg", "--reason", "a copy by a pupil", "--push")
        team.bucket.put(
            str(write_pictures(tmp_path / "more" / "Degas", [48]).parent), "team/inbox/more", recursive=True
        )
        outages = {"evaluate": away(team.s3, "evaluate"), "register": away(team.mlflow, "register")}
        run = team.run("second", stage2=team.controller, **outages)
        assert (worked(run), team.versions()) == (STAGES - {"stage1"}, (2, 1))
        fetched = [line.split()[-1] for line in run.logs["curate@artists"][0].splitlines() if "Fetching the" in line]
        assert fetched == ["Degas", "more"] and b"Taken in" in team.bucket.cat("team/inbox/more.receipt.txt")
        for task, remedy in (("evaluate", "Check that the storage is up"), ("register", "that its server is up")):
            failure, _ = run.logs[task]
            assert remedy in failure and "Traceback" not in failure

        for clone in (a, b):
            git.git(clone.folder, "pull", "-q")
        assert "| artists/Degas | 3 | 2 | unknown (5) |" in a("txst", "models", "card", "2")
        assert "Version 2: promoted" in a("txst", "models", "promote", "2")
        assert "Version 2 in production: promoted" in a("txst", "models", "promote", "2", "--to", "production")
        assert "artists/Degas" in a("txst", "models", "compare", "1", "2")
        a("txst", "models", "rollback")
        assert "2 in production saw Degas" in a("txst", "data", "erase", "Degas", "--yes", fails=True)
        a("txst", "models", "rollback", *production)

        places, degas = (a.folder, b.folder, server), set(range(40, 49))
        assert shown_in(everything_stored(team, *places), degas) == degas
        assert "stage2" in a.json("models", "show", "2")["stages"]
        assert len(team.bucket.glob("team/mlflow/**/weights.safetensors")) == 2
        a("txst", "data", "erase", "Degas", "--yes")
        git.git(b.folder, "pull", "-q")
        b("txst", "data", "erase", "Degas", "--yes")
        a("txst", "gc", "--keep", "1")
        assert shown_in(everything_stored(team, *places), degas) == set()
        assert len(team.bucket.glob("team/mlflow/**/weights.safetensors")) == 1
        assert len(list(server.rglob("weights.safetensors"))) == 1
        assert "identical" in b("txst", "models", "reproduce", "champion")
        actions = [entry["action"] for entry in a.json("models", "history", *production)]
        assert actions == ["promote", "promote", "rollback", "withdraw"]


def test_the_doctor_tries_the_pods_name_for_mlflow_and_writes_an_artifact(team, tmp_path):
    git.git(tmp_path, "clone", str(team.sh.folder.parent / "origin.git"), "clone")
    sh, address = Shell(tmp_path / "clone"), "cluster.environment.MLFLOW_TRACKING_URI"
    edit_settings(sh.folder / "params.yaml", {address: "http://mlflow:5000"})
    assert "refuses mlflow:5000" in sh("txst", "doctor", "mlflow", fails=True)
    MlflowClient(team.mlflow.url).create_experiment("direct", "s3://team/direct")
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
