"""txst's commands against Kubeflow's own programs. The tests build on each other."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import s3fs

from tests.ops.kubeflow.real.stack import HOST, NAMESPACE
from tests.ops.kubeflow.records import conversation, require_recorded
from tests.servers import wait_until
from tests.support import Shell, params
from txst.errors import UserError
from txst.ops.kubeflow import pods, trainjob
from txst.ops.kubeflow.compiling import Target
from txst.ops.kubeflow.probe import write_probe
from txst.ops.workspace import git

pytestmark = pytest.mark.kubeflow

LONG = 3600


def test_the_doctor_passes_here_and_in_a_pod(team):
    findings = team.sh.json("doctor", "git", "remote", "mlflow", "kubeflow", "pod")
    assert [(found["check"], found["status"]) for found in findings[4:]] == [
        (f"pod {check}", "ok") for check in ("git", "remote", "mlflow", "weights")
    ]
    assert "mlflow.team" in findings[6]["detail"]
    stranger = Shell(team.sh.folder, {"TXST_KFP_TOKEN": "expired"})
    assert "TXST_KFP_TOKEN" in stranger("txst", "doctor", "kubeflow", fails=True)


def test_the_api_answers_as_recorded(team, tmp_path):
    pipeline = write_probe(Target("none", params(cluster__default__retries=0)), "main", tmp_path / "probe.yaml")
    headers = {"Authorization": f"Bearer {team.stack.token}"}
    require_recorded("api", conversation(HOST, pipeline, NAMESPACE, headers=headers))


def test_a_retry_policy_that_this_server_lacks_is_explained(team):
    assert "2.18" in team.sh("txst", "run", "--on", "kubeflow", "--set", "cluster.retry_policy=Always", fails=True)


def test_a_pod_that_cannot_use_its_gpu_fails_at_once(team):
    team.change({"cluster.default.gpus": 1})
    assert "no report" in team.sh("txst", "doctor", "pod", fails=True)
    team.change({"cluster.default.gpus": 0})
    assert team.tasks("doctor")[-1].log().count("was given 1 GPU") == 1


def test_a_scratch_volume_works_once_argo_gives_it_a_group(team):
    team.change({"cluster.default.scratch": "1Gi"})
    team.sh("txst", "doctor", "pod", fails=True)
    assert "no fsGroup" in team.tasks("doctor")[-1].log()
    kubectl, where = team.stack.kubernetes.kubectl, ("-n", "kubeflow", "configmap", "workflow-controller-configmap")
    defaults = json.loads(kubectl("get", *where, "-o", "json"))["data"]["workflowDefaults"].rstrip()
    defaults += """\n  podSpecPatch: '{"securityContext": {"fsGroup": 1000}}'\n"""
    kubectl("patch", *where, "-p", json.dumps({"data": {"workflowDefaults": defaults}}))
    team.sh("txst", "doctor", "pod")


def test_a_failed_train_job_fails_once_and_keeps_its_pod(team, monkeypatch):
    config = str(team.stack.kubernetes.folder / "admin.json")
    monkeypatch.setattr("kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION", config)
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", config)
    job = pods.train_job("txst-fails", params().cluster, "stage2", 2, 1, ["sh", "-c", "exit 3"])
    with pytest.raises(UserError, match="txst-fails failed"):
        trainjob.TrainJobs(NAMESPACE, 0).run(job)
    assert len(team.nodes()) <= 2
    kubectl = team.stack.kubernetes.kubectl
    assert "Error" in kubectl("get", "pods", "-l", "jobset.sigs.k8s.io/jobset-name=txst-fails")
    kubectl("delete", "trainjob", "txst-fails")


def checkpoint_time():
    files = s3fs.S3FileSystem(use_listings_cache=False).find("team/dvc/txst/checkpoints", detail=True)
    return max((file["LastModified"] for file in files.values()), default=None)


def training_process(pod):
    with suppress(psutil.NoSuchProcess):
        below = pod.processes["main"].children(recursive=True)
        return next((process for process in reversed(below) if process.cmdline()[-2:] == ["stage", "stage1"]), None)


def test_the_sample_becomes_the_champion_though_a_process_and_a_pod_are_killed(team):
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(team.sh, "txst", "run", "--on", "kubeflow")

        def wait_for(condition):
            found = wait_until(lambda: time.sleep(0.4) or following.done() or condition(), LONG)
            assert not following.done(), following.result()
            return found

        wait_for(checkpoint_time)
        (first,) = team.tasks("stage1")
        training_process(first).send_signal(signal.SIGKILL)
        wait_for(lambda: "Resuming after step" in first.log())
        team.stack.kubernetes.kubectl("delete", "pod", first.name)
        assert "version 1: promoted" in following.result()
    _, second = team.tasks("stage1")
    assert "Resuming after step" in second.log()
    assert [(post["outcome"], post["version"]) for post in team.posts] == [("promoted", 1)]
    require_recorded("state after success", team.final_state())
    nodes = team.nodes()[-2:]
    assert [node.states["node"]["terminated"]["exitCode"] for node in nodes] == [0, 0]
    assert {node.manifest["metadata"]["labels"]["sidecar.istio.io/inject"] for node in nodes} == {"false"}
    assert team.stack.kubernetes.jobs() == []
    team.sh("txst", "stylize", "astronaut.png", "-o", "reports/astronaut.png", "--style-image", "astronaut.png")


def test_the_metadata_store_has_typed_artifacts_with_hashes_and_counts(team):
    found = {
        "/".join(artifact["uri"].split("/")[-3::2]): (artifact["type"], artifact.get("customProperties", {}))
        for artifact in team.stack.artifacts()
    }
    for name, kind, facts in (
        ("curate-artists/dataset", "Dataset", {"dvc_md5", "kept", "styles"}),
        ("stage1/model", "Model", {"dvc_md5", "bytes"}),
        ("stage2/model", "Model", {"dvc_md5", "styles"}),
        ("stage2/metrics", "Metrics", {"content"}),
        ("evaluate/metrics", "Metrics", {"deception"}),
        ("evaluate/confusion", "ClassificationMetrics", {"confusionMatrix"}),
        ("evaluate/report", "HTML", set()),
        ("register-model/model", "Model", {"model_uri", "dvc_md5"}),
        ("promote/report", "HTML", set()),
    ):
        assert found[name][0] == f"system.{kind}" and facts <= found[name][1].keys(), name
    git.commit(team.workspace.root, "Keep the run's lock", ".")
    model = found["stage2/model"][1]["dvc_md5"]["structValue"]
    assert model.get("struct", model)["build/model"] in team.sh.read_text("dvc.lock")
    git.git(team.workspace.root, "push", "origin", "main")


def test_a_cancelled_run_leaves_no_train_job(team):
    before, announced = len(team.nodes()), len(team.posts)
    run = team.start("--set", "stage1.nodes=2", "--set", "stage1.steps=1000000", "--until", "stage1")
    wait_until(lambda: len(team.nodes()) == before + 2, LONG)
    (job,) = team.stack.kubernetes.jobs()
    watcher = team.tasks("stage1")[-1]
    assert job["metadata"]["ownerReferences"][0]["name"] == watcher.name
    for process in watcher.processes["main"].children(recursive=True):
        if "kfp.dsl.executor_main" in process.cmdline() and "python" in process.name():
            process.suspend()  # so that it cannot use the second that it may have to delete the job itself
    team.client.terminate_run(run)
    wait_until(lambda: all(node.ended.is_set() for node in team.nodes()), 300)
    # Argo drops an exit task whose pod is slow to start. The nodes have then stopped by themselves.
    if any("is gone" in node.log("node") for node in team.nodes()):
        team.stack.kubernetes.kubectl("delete", "workflow", watcher.manifest["metadata"]["ownerReferences"][0]["name"])
    else:
        assert wait_until(lambda: team.posts[announced:])[0]["outcome"] == "failed"
    wait_until(lambda: not team.stack.kubernetes.jobs())


def test_a_schedule_fires_and_its_failure_is_announced(team):
    def last_outcome():
        return time.sleep(5) or team.sh.json("schedule", "list")[0]["last_outcome"]

    team.change({"registry.branch": "absent", "cluster.default.retries": 0})
    announced = len(team.posts)
    team.sh("txst", "schedule", "add", "often", "--cron", "*/20 * * * * *")
    wait_until(lambda: any('no branch or tag "absent"' in pod.log() for pod in team.tasks("resolve")))
    team.sh("txst", "schedule", "pause", "often")
    wait_until(lambda: last_outcome() == "failed")
    assert [post["outcome"] for post in team.posts[announced:]] == ["failed"]
    require_recorded("state after failure", team.final_state())
    team.sh("txst", "schedule", "remove", "often")
    assert team.sh.json("schedule", "list") == []
