"""A stage's pod settings, in the two forms that need them: a Kubeflow task, and a TrainJob's nodes."""

from typing import Any

from txst.ops.kubeflow.checkout import SCRATCH_VARIABLE
from txst.ops.kubeflow.retrying import FINAL_STAGE, PAUSES_VARIABLE
from txst.ops.processes import CORES_VARIABLE, GPUS_VARIABLE
from txst.ops.workspace.config import Cluster, Pod

GPU = "nvidia.com/gpu"
SCRATCH = "/scratch"
NODE_ACCOUNT = "txst-trainer"  # in deploy/; it has no rights
# Argo counts this from the first try's start, and kills a later try when it is over. Each pod has its own timeout.
RETRY_WINDOW = "8760h"
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": True}
NO_SIDECAR = {"sidecar.istio.io/inject": "false"}  # Istio's proxy breaks torchrun's rendezvous, and never exits


def configure(task: Any, cluster: Cluster, stage: str, *, only_watches: bool = False) -> None:
    """With `only_watches`, a TrainJob does the work and gets the stage's resources, so the task needs few."""
    from kfp import kubernetes

    stage_pod = cluster.pod(stage)
    pod = cluster.default.model_copy(update={"gpus": 0}) if only_watches else stage_pod
    task.set_container_image(cluster.image)
    policy = None if stage.partition("@")[0] == FINAL_STAGE else cluster.retry_policy
    task.set_retry(stage_pod.retries, f"{stage_pod.backoff_seconds}s", 2, RETRY_WINDOW, policy)
    if stage_pod.retries and not policy:
        pauses = (stage_pod.backoff_seconds * 2**retry for retry in range(stage_pod.retries))
        task.set_env_variable(PAUSES_VARIABLE, " ".join(map(str, pauses)))
    kubernetes.set_security_context(task, run_as_non_root=True)  # KFP sets the rest of the `restricted` standard
    task.set_cpu_request(pod.cpu).set_cpu_limit(pod.cpu).set_memory_request(pod.memory).set_memory_limit(pod.memory)
    if pod.gpus:
        task.set_accelerator_type(GPU).set_accelerator_limit(pod.gpus)
    for name, value in _environment(cluster, pod).items():
        task.set_env_variable(name, value)
    if cluster.secret_keys:
        kubernetes.use_secret_as_env(task, cluster.secret, {key: key for key in cluster.secret_keys}, optional=True)
    if cluster.pull_secrets:
        kubernetes.set_image_pull_secrets(task, list(cluster.pull_secrets))
    for label, value in pod.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    for rule in pod.tolerations:
        kubernetes.add_toleration(task, rule.key, rule.operator, rule.value, rule.effect, rule.tolerationSeconds)
    kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", "Memory", pod.shared_memory)
    if pod.scratch:
        kubernetes.add_ephemeral_volume(task, "scratch", SCRATCH, ["ReadWriteOnce"], pod.scratch)
    else:
        kubernetes.empty_dir_mount(task, "scratch", SCRATCH)
    kubernetes.set_timeout(task, 60 * stage_pod.timeout_minutes)


def train_job(name: str, cluster: Cluster, stage: str, nodes: int, processes: int, command: list[str]) -> dict:
    pod = cluster.pod(stage)
    resources = {"cpu": pod.cpu, "memory": pod.memory, **({GPU: str(pod.gpus)} if pod.gpus else {})}
    environment = [{"name": key, "value": value} for key, value in _environment(cluster, pod).items()]
    secrets = [
        {"name": key, "valueFrom": {"secretKeyRef": {"name": cluster.secret, "key": key, "optional": True}}}
        for key in cluster.secret_keys
    ]
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": pod.scratch}}}}
    mounts = [{"name": "shared-memory", "mountPath": "/dev/shm"}, {"name": "scratch", "mountPath": SCRATCH}]
    node = {
        "serviceAccountName": NODE_ACCOUNT,
        "securityContext": {"fsGroup": 1000, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": [{"name": secret} for secret in cluster.pull_secrets],
        "nodeSelector": pod.node_selector,
        "tolerations": [rule.model_dump(exclude_none=True) for rule in pod.tolerations],
        "containers": [{"name": "node", "volumeMounts": mounts, "securityContext": RESTRICTED}],
        "volumes": [
            {"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": pod.shared_memory}},
            {"name": "scratch", **({"ephemeral": {"volumeClaimTemplate": claim}} if pod.scratch else {"emptyDir": {}})},
        ],
    }
    jobs = [{"name": "node", "template": {"spec": {"template": {"metadata": {"labels": NO_SIDECAR}, "spec": node}}}}]
    kind, _, runtime = cluster.training_runtime.rpartition("/")
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "txst"}},
        "spec": {
            "runtimeRef": {"name": runtime, "kind": kind or "ClusterTrainingRuntime"},
            "activeDeadlineSeconds": 60 * pod.timeout_minutes,
            "trainer": {
                "image": cluster.image,
                "command": command,
                "numNodes": nodes,
                "numProcPerNode": processes,
                "resourcesPerNode": {"requests": resources, "limits": resources},
                "env": environment + secrets,
            },
            "runtimePatches": [
                {"manager": "txst/pipeline", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}
            ],
        },
    }


def _environment(cluster: Cluster, pod: Pod) -> dict[str, str]:
    # A pod sees all of its node's cores, and threads for all of them would be throttled.
    cores = max(1, int(int(pod.cpu[:-1]) / 1000 if pod.cpu.endswith("m") else float(pod.cpu)))
    gpus = {GPUS_VARIABLE: str(pod.gpus)} if pod.gpus else {}
    return {SCRATCH_VARIABLE: SCRATCH, CORES_VARIABLE: str(cores), **gpus, **cluster.environment}
