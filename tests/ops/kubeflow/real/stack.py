"""Kubeflow's own programs around one profile's namespace, which enforces the `restricted` pod standard."""

import base64
import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import s3fs
from huggingface_hub.constants import HF_HUB_CACHE
from ruamel.yaml import YAML

from tests.ops.kubeflow.apiserver import Kubernetes, api_server
from tests.ops.kubeflow.real.kubelet import Image, Kubelet, running_kubelet
from tests.ops.kubeflow.real.sandbox import contained, write_hosts
from tests.servers import S3_KEYS, answers, optional_program, program, running, seaweedfs, wait_until
from tests.support import BIN, ROOT

NAMESPACE, HOST, S3_PORT = "team", "http://127.0.0.1:8888", 9000
AUDIENCE = "pipelines.kubeflow.org"
PROGRAMS = (
    *("kfp-apiserver", "kfp-scheduledworkflow", "kfp-persistence-agent", "kfp-driver", "kfp-launcher"),
    *("workflow-controller", "argoexec", "trainer-controller-manager", "jobset-controller"),
    *("ml-metadata-python", "mariadbd", "bwrap"),
)
METADATA_SERVER = Path(__file__).with_name("metadata_server.py")


@dataclass
class Stack:
    kubernetes: Kubernetes
    kubelet: Kubelet
    token: str  # a user's, for Kubeflow's API

    def artifacts(self):
        command = [program("ml-metadata-python"), METADATA_SERVER, "list"]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def sources():
    """The folder with checkouts of pipelines, argo-workflows, trainer and jobset, whose manifests are applied."""
    for name in PROGRAMS:
        optional_program(name)
    if not (folder := os.environ.get("TXST_KUBEFLOW_SOURCES")):
        pytest.skip("needs Kubeflow's manifests under $TXST_KUBEFLOW_SOURCES")
    # These programs listen on every address, and their defaults name other hosts.
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.geteuid():
        pytest.skip("needs root in a network namespace that has only loopback: make test-kubeflow")
    return Path(folder)


@contextmanager
def kubeflow(folder):
    source = sources()
    with ExitStack() as stack:

        def room(name):
            (folder / name).mkdir()
            return folder / name

        kubernetes = stack.enter_context(api_server(room("kubernetes"), NAMESPACE))
        stack.enter_context(seaweedfs(room("s3"), S3_PORT))
        access, secret = S3_KEYS.values()
        s3fs.S3FileSystem(key=access, secret=secret, endpoint_url=f"http://127.0.0.1:{S3_PORT}").mkdir("mlpipeline")
        stack.enter_context(_mariadb(room("mariadb")))
        stack.enter_context(running([program("ml-metadata-python"), METADATA_SERVER], room("metadata")))
        _install(kubernetes, source)

        def start(name, *arguments, files=None, **environment):
            own = room(name)
            mounts = {"/etc/hosts": write_hosts(own / "hosts"), str(folder): folder, f"/opt/{name}": program(name)}
            command = contained([f"/opt/{name}", *arguments], mounts | (files or {}), folder=own)
            environment |= {"KUBECONFIG": str(kubernetes.folder / "admin.json"), "PATH": os.defpath}
            stack.enter_context(running(command, own, env=environment))

        admin = f"--kubeconfig={kubernetes.folder / 'admin.json'}"
        controllers = "garbage-collector,job,serviceaccount,root-ca-certificate-publisher".split(",")
        manager = [program("kube-controller-manager"), admin, "--leader-elect=false", "--secure-port=0"]
        manager += [f"--root-ca-file={kubernetes.certificate}"]
        manager += ["--controllers=" + ",".join(f"{name}-controller" for name in controllers)]
        stack.enter_context(running(manager, kubernetes.folder))
        _start_pipelines(start, kubernetes, folder, admin)
        _start_trainer(start, kubernetes, folder, source)
        kubelet = stack.enter_context(running_kubelet(kubernetes, _images(), room("pods")))
        wait_until(lambda: kubernetes.kubectl("apply", "-k", ROOT / "deploy", check=False).count("\n") == 3)
        yield Stack(kubernetes, kubelet, kubernetes.kubectl(*_token("default-editor")))


@contextmanager
def _mariadb(folder):
    options = ["--no-defaults", f"--datadir={folder / 'data'}", "--user=root"]
    (folder / "data").mkdir()
    with running([program("mariadbd"), *options, "--skip-grant-tables", "--socket=db", "--port=3306"], folder):
        wait_until(lambda: socket.create_connection(("127.0.0.1", 3306)).close() or True)
        yield


def _install(kubernetes, source):
    kubectl, manifests = kubernetes.kubectl, source / "pipelines/manifests/kustomize"
    kubectl("create", "namespace", "kubeflow")
    for definitions in (
        source / "argo-workflows/manifests/base/crds/minimal",
        source / "trainer/manifests/base/crds",
        manifests / "base/pipeline/cluster-scoped",
    ):
        kubectl("apply", "--server-side", "-k", definitions)
    kubectl("apply", "--server-side", "-f", source / "jobset/config/components/crd/bases")
    argo = (manifests / "third-party/argo/base/workflow-controller-configmap-patch.yaml").read_text()
    argo = argo.replace("$(kfp-namespace)", "kubeflow").replace("$(kfp-artifact-bucket-name)", "mlpipeline")
    kubectl("apply", "-n", "kubeflow", "-f", "-", given=argo)

    # A profile's account has more rights than this. It gets KFP's least ones, so that only deploy/ opens TrainJobs.
    kubectl("apply", "-f", manifests / "base/pipeline/pipeline-runner-role.yaml")
    api = {"apiGroups": [AUDIENCE], "resources": ["*"], "verbs": ["*"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "api"}, "rules": [api]}
    kubectl("apply", "-f", "-", given=json.dumps(role))
    for account in ("default-editor", "controllers"):
        kubectl("create", "serviceaccount", account)
    for name in ("pipeline-runner", "api"):
        kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={NAMESPACE}:default-editor")
    binding = ("controllers", "--clusterrole=cluster-admin", f"--serviceaccount={NAMESPACE}:controllers")
    kubectl("create", "clusterrolebinding", *binding)
    keys = [
        f"--from-literal={name}={key}" for name, key in zip(("accesskey", "secretkey"), S3_KEYS.values(), strict=True)
    ]
    kubectl("create", "secret", "generic", "mlpipeline-minio-artifact", *keys)


def _start_pipelines(start, kubernetes, folder, admin):
    access, secret = S3_KEYS.values()
    store = {"Host": "127.0.0.1", "Port": str(S3_PORT), "AccessKey": access, "SecretAccessKey": secret}
    database = {"Host": "127.0.0.1", "DBName": "mlpipeline", "GroupConcatMaxLen": "4194304"}
    config = {
        "DBDriverName": "mysql",
        "DBConfig": {"MySQLConfig": database, "ConMaxLifeTime": "120s"},
        "ObjectStoreConfig": {**store, "BucketName": "mlpipeline", "PipelinePath": "pipelines"},
        "InitConnectionTimeout": "1m",
        "MULTIUSER": "true",
        "DEFAULTPIPELINERUNNERSERVICEACCOUNT": "default-editor",
        "ML_PIPELINE_VISUALIZATIONSERVER_SERVICE_HOST": "127.0.0.1",
        "ML_PIPELINE_VISUALIZATIONSERVER_SERVICE_PORT": "1",
    }
    (folder / "config.json").write_text(json.dumps(config))
    images = {"V2_DRIVER_IMAGE": "driver", "V2_LAUNCHER_IMAGE": "launcher"}
    start("kfp-apiserver", f"--config={folder}", "-logtostderr", POD_NAMESPACE="kubeflow", **images)
    wait_until(lambda: answers(f"{HOST}/apis/v2beta1/healthz"))
    (tokens := folder / "tokens").mkdir()
    for name in ("persistenceagent", "scheduledworkflow"):
        (tokens / f"{name}-sa-token").write_text(kubernetes.kubectl(*_token("controllers")))
    files, server = {"/var/run/secrets/kubeflow/tokens": tokens}, "--mlPipelineAPIServerName=127.0.0.1"
    start("kfp-persistence-agent", admin, server, files=files)
    schedules = ("--metricsPort=9091", "--recurringRunResyncIntervalSeconds=5")
    start("kfp-scheduledworkflow", admin, server, *schedules, files=files, CRON_SCHEDULE_TIMEZONE="UTC")
    argo = ("--namespace=kubeflow", "--executor-image=argoexec")
    start("workflow-controller", admin, *argo, LEADER_ELECTION_DISABLE="true", DEFAULT_REQUEUE_TIME="2s")


def _start_trainer(start, kubernetes, folder, source):
    """Each controller serves its webhooks with the API server's own certificate."""
    served = "/tmp/k8s-webhook-server/serving-certs"
    files = {f"{served}/tls.crt": kubernetes.certificate, f"{served}/tls.key": kubernetes.folder / "apiserver.key"}
    authority = base64.b64encode(kubernetes.certificate.read_bytes()).decode()
    controllers = {
        "trainer-controller-manager": ("trainer.kubeflow.org", "certManagement", "trainer/manifests/base"),
        "jobset-controller": ("jobset.x-k8s.io", "internalCertManagement", "jobset/config/components"),
    }
    for port, (name, (group, certificates, manifests)) in enumerate(controllers.items(), start=9443):
        config = {
            "apiVersion": f"config.{group}/v1alpha1",
            "kind": "Configuration",
            "webhook": {"port": port},
            "health": {"healthProbeBindAddress": f"127.0.0.1:{port + 100}"},
            "metrics": {"bindAddress": "0"},
            "leaderElection": {"leaderElect": False},
            certificates: {"enable": False},
        }
        (path := folder / f"{name}.json").write_text(json.dumps(config))
        metrics = {inside.replace("webhook", "metrics"): outside for inside, outside in files.items()}
        start(name, f"--config={path}", files=files | metrics)
        wait_until(lambda port=port: answers(f"http://127.0.0.1:{port + 100}/readyz"))
        for hooks in filter(None, YAML(typ="safe").load_all(source / manifests / "webhook/manifests.yaml")):
            hooks["metadata"]["name"] = name
            for hook in hooks["webhooks"]:
                address = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
                hook["clientConfig"] = {"url": address, "caBundle": authority}
            kubernetes.kubectl("apply", "-f", "-", given=json.dumps(hooks))


def _images():
    def of_one_program(inside, name):
        return Image(65532, {"PATH": f"/opt/bin:{os.defpath}"}, {f"/opt/bin/{inside}": program(name)})

    # As the Dockerfile's with WEIGHTS=yes.
    environment = {"PATH": f"{BIN}:{os.defpath}", "HOME": "/home/txst", "USER": "txst", "PYTHONPATH": str(ROOT)}
    environment |= {"HF_HUB_CACHE": "/opt/weights", "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return {
        "driver": of_one_program("driver", "kfp-driver"),
        "launcher": of_one_program("launcher-v2", "kfp-launcher"),
        "argoexec": of_one_program("argoexec", "argoexec"),
        "txst:latest": Image(1000, environment, {"/opt/weights": HF_HUB_CACHE}, "/home/txst"),
    }


def _token(account):
    return "create", "token", account, f"--audience={AUDIENCE}", "--duration=24h"
