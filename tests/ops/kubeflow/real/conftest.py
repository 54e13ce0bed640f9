import base64
import json
import os
import re
from dataclasses import dataclass

import kfp
import pytest

from tests.ops.kubeflow.real.stack import HOST, NAMESPACE, S3_PORT, Stack, kubeflow
from tests.ops.kubeflow.team import S3_SETTINGS, set_remote, webhook
from tests.servers import S3_KEYS, mlflow_server, program, running, wait_until
from tests.support import STEADY, Shell, edit_settings, free_port
from txst.ops.dvc import versioning
from txst.ops.workspace import Workspace, git
from txst.style.product import STYLE
from txst.workspace.scaffold import init


@dataclass
class Team:
    stack: Stack
    workspace: Workspace
    sh: Shell
    posts: list

    @property
    def client(self):
        return kfp.Client(HOST, namespace=NAMESPACE, existing_token=self.stack.token)

    def change(self, settings):
        edit_settings(self.workspace.params, settings)
        git.commit(self.workspace.root, "Change settings", ".")
        versioning.push(self.workspace)

    def start(self, *options):
        return re.search(r"details/\s*([\w-]+)", self.sh("txst", "run", "--on", "kubeflow", "--no-wait", *options))[1]

    def tasks(self, name):
        """The pods that have run a task, whose name is in the paths of its outputs, oldest first."""
        pods = list(self.stack.kubelet.pods.values())
        return [pod for pod in pods if f"/{name}/" in str(json.loads(_executor_input(pod)).get("outputs"))]

    def nodes(self):
        return [pod for pod in list(self.stack.kubelet.pods.values()) if pod.spec["containers"][0]["name"] == "node"]

    def final_state(self):
        """What the last exit task was told."""
        return json.loads(_executor_input(self.tasks("notify")[-1]))["inputs"]["parameterValues"]["status"]["state"]


def _executor_input(pod):
    command = pod.spec["containers"][-1]["command"]
    return command[command.index("--executor_input") + 1] if "--executor_input" in command else "{}"


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    """The sample, barely trained. With TXST_WHOLE_SAMPLE=1, it is trained and gated as `make run` does it."""
    folder, posts, git_port = tmp_path_factory.mktemp("team"), [], free_port()
    daemon = [program("git"), "daemon", "--listen=127.0.0.1", f"--port={git_port}", f"--base-path={folder}"]
    # The server does not proxy artifacts, so its clients write them to S3.
    artifacts = ("--no-serve-artifacts", "--default-artifact-root", "s3://team/mlflow")
    with (
        kubeflow(tmp_path_factory.mktemp("stack")) as stack,
        mlflow_server(folder, *artifacts, "--allowed-hosts", "127.0.0.1:*,mlflow.team:*") as mlflow_port,
        running([*daemon, "--export-all", "--enable=receive-pack"], folder),
        webhook(posts) as hook,
        pytest.MonkeyPatch.context() as patch,
    ):
        public = S3_SETTINGS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}"}
        own = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow_port}", "TXST_KFP_TOKEN": stack.token}
        for name, value in (public | S3_KEYS | own | {"HF_HUB_OFFLINE": "1", "COLUMNS": "400"}).items():
            patch.setenv(name, value)
        data = {
            key: base64.b64encode(text.encode()).decode() for key, text in (S3_KEYS | {"TXST_WEBHOOK": hook}).items()
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "txst"}, "data": data}
        stack.kubernetes.kubectl("apply", "-f", "-", given=json.dumps(secret))

        is_whole = bool(os.environ.get("TXST_WHOLE_SAMPLE"))
        workspace = init(folder / "workspace", STYLE, "open" if is_whole else "compact", sample=True)
        set_remote(workspace, "s3://team/dvc")
        git.git(folder, "init", "--bare", "-b", "main", "origin.git")
        git.git(workspace.root, "remote", "add", "origin", f"git://127.0.0.1:{git_port}/origin.git")
        wait_until(lambda: git.git(workspace.root, "ls-remote", "origin", check=False) is not None)
        cluster = {
            "cluster.host": HOST,
            "cluster.namespace": NAMESPACE,
            "cluster.environment": public | {"MLFLOW_TRACKING_URI": f"http://mlflow.team:{mlflow_port}"},
            "cluster.webhook": True,
            "cluster.default.cpu": 1,
            "cluster.default.retries": 1,
            "cluster.default.backoff_seconds": 1,
            "checkpoints.every_seconds": 1,
            "stage2.nodes": 2,
        }
        team = Team(stack, workspace, Shell(workspace.root), posts)
        team.change(cluster | ({} if is_whole else STEADY | {"stage1.steps": 150, "judge.max_per_style": 8}))
        yield team
