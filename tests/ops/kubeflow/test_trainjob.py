"""TrainJobs against a real API server, as the account that the shipped RBAC binds."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import running, wait_until
from tests.support import ROOT, params, real_data
from txst.errors import UserError
from txst.ops.kubeflow import pods, trainjob

pytestmark = pytest.mark.cluster

EVERYTHING = {
    "gpus": 4,
    "scratch": "200Gi",
    "node_selector": {"pool": "gpu"},
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
}


@pytest.fixture
def jobs(kubernetes, monkeypatch):
    monkeypatch.setattr("kubernetes.config.KUBE_CONFIG_DEFAULT_LOCATION", kubernetes.runner_config)
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", kubernetes.runner_config)
    monkeypatch.setattr(trainjob, "POLL_SECONDS", 0.1)
    yield trainjob.TrainJobs("kubeflow", 0)
    kubernetes.kubectl("delete", "trainjobs", "--all")


def manifest():
    cluster = params(cluster__pull_secrets=["registry"], cluster__stages={"stage2": EVERYTHING}).cluster
    return pods.train_job("txst-stage2-test", cluster, "stage2", 2, 4, ["txst", "node", "e30="])


def test_a_job_with_every_setting_is_accepted_and_its_failure_reported(jobs, kubernetes):
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(jobs.run, manifest())
        job = wait_until(lambda: following.done() or kubernetes.jobs())[0]
        assert job["spec"]["runtimePatches"][0]["manager"] and job["spec"]["trainer"] == manifest()["spec"]["trainer"]
        kubernetes.end(job, "Failed", "out of memory")
        with pytest.raises(UserError, match="out of memory"):
            following.result()

        following = pool.submit(jobs.run, manifest())
        again = wait_until(lambda: [j for j in kubernetes.jobs() if j["metadata"]["uid"] != job["metadata"]["uid"]])
        kubernetes.end(again[0], "Complete")
        following.result()
    assert kubernetes.jobs() == []


def test_validation_is_strict(jobs):
    real_data("kubeflow")
    misspelt = manifest()
    misspelt["spec"]["trainer"]["numNode"] = 2
    with pytest.raises(UserError, match="numNode"):
        jobs.run(misspelt)


def test_the_account_can_do_no_more(jobs, kubernetes):
    with pytest.raises(UserError, match="forbidden"):
        trainjob.TrainJobs("default", 0).run(manifest())
    for request in ("get secrets", "create pods", "patch trainjobs"):
        assert kubernetes.kubectl("auth", "can-i", *request.split(), user="runner", check=False) == "no"


def test_a_nodes_pod_meets_the_restricted_standard(kubernetes):
    (patch,) = manifest()["spec"]["runtimePatches"]
    (job,) = patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    spec = job["template"]["spec"]["template"]["spec"]
    spec["containers"][0]["image"] = "txst"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, "spec": spec}
    kubernetes.kubectl("create", "--dry-run=server", "-f", "-", given=json.dumps(pod))
    del spec["securityContext"]
    with pytest.raises(AssertionError, match="restricted"):
        kubernetes.kubectl("create", "--dry-run=server", "-f", "-", given=json.dumps(pod))


def test_the_exit_task_deletes_only_its_own_runs_unfinished_jobs(jobs, kubernetes):
    for name, run in (("running", "ours"), ("failed", "ours"), ("others", "theirs")):
        job = manifest() | {"metadata": {"name": name, "labels": {trainjob.RUN_LABEL: run}}}
        kubernetes.kubectl("create", "-f", "-", given=json.dumps(job))
    kubernetes.end({"metadata": {"name": "failed"}}, "Failed")
    jobs.stop_unfinished("ours")
    assert [job["metadata"]["name"] for job in kubernetes.jobs()] == ["failed", "others"]


def test_the_restart_script_needs_no_kubectl(kubernetes):
    kubernetes.kubectl("create", "deployment", "txst", "--image=txst")
    command = [sys.executable, ROOT / "deploy" / "restart.py", "kubeflow", "txst"]
    subprocess.run(command, env={"KUBECONFIG": str(kubernetes.folder / "admin.json")}, check=True)
    assert "restartedAt" in kubernetes.kubectl("get", "deployment", "txst", "-o", "json")


def test_a_retry_finds_the_job_again_and_a_cancel_deletes_it(jobs, kubernetes, tmp_path):
    script = "import json, signal, sys; from txst import tasks; signal.signal(signal.SIGTERM, tasks._stop)"
    script += "; tasks.TrainJobs('kubeflow', 0).run(json.loads(sys.argv[1]))"
    command = [sys.executable, "-c", script, json.dumps(manifest())]
    environment, log = {"KUBECONFIG": kubernetes.runner_config}, tmp_path / f"{sys.executable.rpartition('/')[2]}.log"
    with running(command, tmp_path, env=environment):
        first = wait_until(kubernetes.jobs)
    with running(command, tmp_path, env=environment) as retry:
        wait_until(lambda: "Found the TrainJob" in log.read_text())
        assert kubernetes.jobs() == first
        retry.terminate()
        retry.wait(60)
    assert kubernetes.jobs() == []
