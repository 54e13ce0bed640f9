"""Stands in for the scheduler and the kubelet: it runs each pod's containers as processes, and reports on them.

It knows environments, users, volumes, init containers and signals. It enforces no resources, probes or deadlines,
and restarts nothing.
"""

import base64
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import psutil
import requests

from tests.ops.kubeflow.real.sandbox import contained, write_hosts

NODE = "stand-in"


@dataclass(frozen=True)
class Image:
    user: int
    environment: dict
    files: dict = field(default_factory=dict)
    folder: str = "/"


class Pod:
    def __init__(self, kubelet, manifest):
        self.kubelet, self.manifest, self.spec = kubelet, manifest, manifest["spec"]
        self.name, self.namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.folder = kubelet.folder / f"{self.name}-{manifest['metadata']['uid'][:4]}"
        self.processes, self.states, self.deleted, self.ended = {}, {}, False, threading.Event()

    def log(self, container="main"):
        path = self.folder / f"{container}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def run(self):
        try:
            self.folder.mkdir()
            binding = {"metadata": {"name": self.name}, "target": {"name": NODE}}
            self.kubelet.ask("POST", f"{self.path}/binding", binding)
            for volume in self.spec.get("volumes", ()):
                self._fill(volume, self.folder / "volumes" / volume["name"])
            for containers in (*([one] for one in self.spec.get("initContainers", ())), self.spec["containers"]):
                if self.deleted or not self._run_together(containers):
                    return self._report("Failed")
            self._report("Succeeded")
        except requests.ConnectionError:  # the tests are over
            return
        finally:
            shutil.rmtree(self.folder / "volumes", ignore_errors=True)
            self.ended.set()

    def send(self, number, container):
        with suppress(psutil.NoSuchProcess, KeyError):
            for first in self.processes[container].children():
                first.send_signal(number)

    def delete(self):
        self.deleted = True
        for number in (signal.SIGTERM, signal.SIGKILL):
            for container in list(self.processes):
                self.send(number, container)
            self.ended.wait(self.spec["terminationGracePeriodSeconds"])
        self.kubelet.ask("DELETE", self.path, {"gracePeriodSeconds": 0})

    def _run_together(self, containers):
        started, waiting = _now(), {container["name"] for container in containers}
        for container in containers:
            self.processes[container["name"]] = self._start(container)
            self.states[container["name"]] = {"running": {"startedAt": started}}
        phase = "Running" if containers is self.spec["containers"] else "Pending"
        self._report(phase)
        while waiting:
            time.sleep(0.2)
            for name in [name for name in waiting if self.processes[name].poll() is not None]:
                code = self.processes[name].returncode
                ending = {"exitCode": code if code >= 0 else 128 - code, "reason": "Error" if code else "Completed"}
                self.states[name] = {"terminated": {**ending, "startedAt": started, "finishedAt": _now()}}
                waiting.remove(name)
                if waiting:
                    self._report(phase)
        return not any(self.processes[container["name"]].returncode for container in containers)

    def _start(self, container):
        image = self.kubelet.images[container["image"]]
        environment = {**self.kubelet.environment, **image.environment}
        for variable in container.get("env", ()):
            if (value := self._value(variable, environment)) is not None:
                environment[variable["name"]] = value
        peers = [environment[name] for name in ("PET_MASTER_ADDR",) if name in environment]
        hostname = self.spec.get("hostname", self.name)[:63]
        mounts = {**image.files, "/etc/hosts": write_hosts(self.folder / "hosts", hostname, *peers)}
        for mount in container.get("volumeMounts", ()):
            source = self.folder / "volumes" / mount["name"] / mount.get("subPath", "")
            if not source.exists():
                source.mkdir(parents=True)
                source.chmod(0o777)
            mounts[mount["mountPath"]] = source
        security = self.spec.get("securityContext", {}) | container.get("securityContext", {})
        command = contained(
            [_expanded(word, environment) for word in (*container["command"], *container.get("args", ()))],
            mounts,
            user=security.get("runAsUser", image.user),
            groups=[security["fsGroup"]] if "fsGroup" in security else [],
            hostname=hostname,
            folder=image.folder,
        )
        with (self.folder / f"{container['name']}.log").open("wb") as log:
            return psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _value(self, variable, environment):
        source = variable.get("valueFrom", {})
        if key := source.get("secretKeyRef"):
            return self._stored("secrets", key["name"]).get(key["key"])
        if key := source.get("configMapKeyRef"):
            return self._stored("configmaps", key["name"]).get(key["key"])
        if "fieldRef" in source:
            return self._field(source["fieldRef"]["fieldPath"])
        return None if source else _expanded(variable.get("value", ""), environment)

    def _field(self, path):
        path, _, key = path.removesuffix("']").partition("['")
        section, name = path.split(".")
        value = self.manifest[section].get(name, "")
        return value[key] if key else value

    def _stored(self, kind, name):
        data = self.kubelet.ask("GET", f"/api/v1/namespaces/{self.namespace}/{kind}/{name}").get("data", {})
        return {key: base64.b64decode(value).decode() if kind == "secrets" else value for key, value in data.items()}

    def _fill(self, volume, folder):
        folder.mkdir(parents=True)
        folder.chmod(0o777 if "emptyDir" in volume else 0o755)  # as on a cluster, a new disk belongs to root
        if "ephemeral" in volume and (group := self.spec.get("securityContext", {}).get("fsGroup")):
            os.chown(folder, 0, group)
            folder.chmod(0o2775)
        files = {}
        for source in volume.get("projected", {}).get("sources", [volume]):
            if "secret" in source:
                files |= self._stored("secrets", source["secret"].get("secretName") or source["secret"]["name"])
            if "configMap" in source:
                files |= self._stored("configmaps", source["configMap"]["name"])
            for item in source.get("downwardAPI", {}).get("items", ()):
                files[item["path"]] = self._field(item["fieldRef"]["fieldPath"])
            if token := source.get("serviceAccountToken"):
                account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{self.spec['serviceAccountName']}"
                wanted = {"spec": {"audiences": [token["audience"]] if "audience" in token else []}}
                files[token["path"]] = self.kubelet.ask("POST", f"{account}/token", wanted)["status"]["token"]
        for name, text in files.items():
            (folder / name).write_text(text)

    def _report(self, phase):
        def statuses(containers):
            return [
                {"name": one["name"], "image": one["image"], "imageID": "", "restartCount": 0}
                | {"state": (state := self.states.get(one["name"], {"waiting": {}})), "ready": "running" in state}
                for one in containers
            ]

        status = {
            "phase": phase,
            "containerStatuses": statuses(self.spec["containers"]),
            "initContainerStatuses": statuses(self.spec.get("initContainers", ())),
        }
        patch = [{"op": "add", "path": f"/status/{key}", "value": value} for key, value in status.items()]
        self.kubelet.ask("PATCH", f"{self.path}/status", patch, "application/json-patch+json")


class Kubelet:
    def __init__(self, kubernetes, images, folder):
        self.kubernetes, self.images, self.folder, self.pods = kubernetes, images, folder, {}
        self.environment = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(kubernetes.port)}

    def ask(self, method, path, body=None, content_type="application/json", **options):
        reply = requests.request(
            method,
            f"https://127.0.0.1:{self.kubernetes.port}{path}",
            json=body,
            headers={"Authorization": "Bearer admin", "Content-Type": content_type},
            verify=self.kubernetes.certificate,
            **options,
        )
        assert reply.ok or reply.status_code in (404, 409), reply.text
        return reply if options else reply.json()

    def watch(self):
        with suppress(requests.RequestException):  # the API server has ended
            for line in self.ask("GET", "/api/v1/pods?watch=1&timeoutSeconds=86400", stream=True).iter_lines(None):
                manifest = json.loads(line)["object"]
                if (uid := manifest["metadata"]["uid"]) not in self.pods:
                    self.pods[uid] = Pod(self, manifest)
                    threading.Thread(target=self.pods[uid].run, daemon=True).start()
                if "deletionTimestamp" in manifest["metadata"] and not self.pods[uid].deleted:
                    self.pods[uid].deleted = True
                    threading.Thread(target=self.pods[uid].delete, daemon=True).start()


@contextmanager
def running_kubelet(kubernetes, images, folder):
    kubelet = Kubelet(kubernetes, images, folder)

    class Exec(BaseHTTPRequestHandler):
        def do_POST(self):
            """Argo stops a pod with `argoexec kill SIGNAL 1` in each container. That is the only command known here."""
            address = urlsplit(self.path)
            *_, name, container = address.path.split("/")
            for pod in list(kubelet.pods.values()):
                if pod.name == name:
                    pod.send(int(parse_qs(address.query)["command"][-2]), container)
            self.send_error(501)

        do_GET = do_POST

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(kubernetes.certificate, kubernetes.folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Exec) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        kubelet.ask("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        for work in (server.serve_forever, kubelet.watch):
            threading.Thread(target=work, daemon=True).start()
        try:
            yield kubelet
        finally:
            for pod in list(kubelet.pods.values()):
                pod.deleted = True
                for container in list(pod.processes):
                    pod.send(signal.SIGKILL, container)
            server.shutdown()


def _expanded(text, environment):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment.get(found[1], found[0]) if found[1] else "$", text)


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
