"""A real Kubernetes API server, with one namespace that enforces the `restricted` pod standard."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers import program, running, wait_until
from tests.support import free_port

TOKENS = "admin,admin,1,system:masters\nrunner,system:serviceaccount:kubeflow:pipeline-runner,2\n"


@dataclass(frozen=True)
class Kubernetes:
    folder: Path
    port: int
    namespace: str

    @property
    def certificate(self):
        return self.folder / "apiserver.crt"

    @property
    def runner_config(self):
        """Of the account that pipeline tasks run as."""
        return str(self.folder / "runner.json")

    def kubectl(self, *arguments, user="admin", check=True, given=None):
        command = [program("kubectl"), f"--kubeconfig={self.folder / user}.json", f"--cache-dir={self.folder}"]
        command += ["-n", self.namespace, *map(str, arguments)]
        done = subprocess.run(command, input=given, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def jobs(self):
        return json.loads(self.kubectl("get", "trainjobs", "-o", "json"))["items"]

    def end(self, job, how, message=""):
        ending = {"type": how, "status": "True", "reason": how, "message": message}
        patch = {"status": {"conditions": [{**ending, "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}
        name = job["metadata"]["name"]
        self.kubectl("patch", "trainjob", name, "--subresource=status", "--type=merge", "-p", json.dumps(patch))


@contextmanager
def api_server(folder, namespace):
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = f"""--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers}
        --initial-advertise-peer-urls={peers} --initial-cluster=default={peers} --unsafe-no-fsync"""
    # WatchList needs a newer etcd than conda-forge has, and without that every watch would fail.
    api = f"""--etcd-servers={store} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-key-file=account.key --service-account-signing-key-file=account.key
        --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24
        --kubelet-preferred-address-types=InternalIP --feature-gates=WatchList=false"""
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "account.key", "2048"], check=True)
    (folder / "tokens.csv").write_text(TOKENS)
    for user in ("admin", "runner"):
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
        }
        (folder / f"{user}.json").write_text(json.dumps(config))
    with running([program("etcd"), *etcd.split()], folder), running([program("kube-apiserver"), *api.split()], folder):
        kubernetes = Kubernetes(folder, port, namespace)
        wait_until(lambda: kubernetes.kubectl("get", "--raw=/readyz", check=False) == "ok")
        kubernetes.kubectl("create", "namespace", namespace)
        kubernetes.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
        yield kubernetes
