"""Plays Kubeflow's backend: runs a compiled pipeline's own commands, each in an empty folder.

As under KFP's own settings for Argo, a command that exits with an error is not retried.
"""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from graphlib import TopologicalSorter
from pathlib import Path

from ruamel.yaml import YAML

from tests.ops.kubeflow.records import recorded
from tests.support import BIN

# What an image and its node provide; nothing else of this process's environment reaches a task.
INHERITED = ("HOME", "HF_", "OMP_", "SSL_", "REQUESTS_", "LANG", "TMPDIR", "TXST_WARM", "PYTHONPATH")
RETRY = "will be tried again"


class TaskFailed(Exception):
    pass


class Run:
    """`hooks` maps a task's name to a context manager that surrounds it."""

    def __init__(self, pipeline, folder, secret, environment, hooks=None):
        self.spec, platform = YAML(typ="safe").load_all(pipeline.read_text())
        self.pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
        self.folder, self.id, self.secret, self.hooks = folder, folder.name, secret, hooks or {}
        self.environment = {key: value for key, value in os.environ.items() if key.startswith(INHERITED)} | environment
        self.environment["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        self.logs, self.outputs, self.live_logs = {}, {}, {}
        folder.mkdir()

    def execute(self):
        root = self.spec["root"]
        defaults = {name: value["defaultValue"] for name, value in root["inputDefinitions"]["parameters"].items()}
        self._dag(root["dag"], defaults)
        return self

    def pod_environment(self, variables, secret_keys):
        # The scratch volume is not mounted, so a task works in its own empty folder.
        plain = {variable["name"]: variable["value"] for variable in variables if variable["name"] != "TXST_SCRATCH"}
        return self.environment | plain | {key: self.secret[key] for key in secret_keys if key in self.secret}

    def _dag(self, dag, arguments):
        tasks, results, failure = dag["tasks"], {}, None
        order = TopologicalSorter({name: task.get("dependentTasks", ()) for name, task in tasks.items()})
        order.prepare()

        def start(name):
            nonlocal failure
            task = tasks[name]
            if failure and task.get("triggerPolicy", {}).get("strategy") != "ALL_UPSTREAM_TASKS_COMPLETED":
                return
            parameters, artifacts = self._inputs(task.get("inputs", {}), arguments, results, failure)
            component = self.spec["components"][task["componentRef"]["name"]]
            try:
                if "dag" in component:
                    self._dag(component["dag"], parameters)
                else:
                    results[name] = self._task(task, component, parameters, artifacts)
            except TaskFailed as error:
                failure = error

        while order.is_active():
            ready = order.get_ready()
            with ThreadPoolExecutor(1 if any(tasks[n]["taskInfo"]["name"] in self.hooks for n in ready) else 2) as pool:
                list(pool.map(start, ready))
            order.done(*ready)
        if failure:
            raise failure

    def _inputs(self, inputs, arguments, results, failure):
        parameters, artifacts = {}, {}
        for name, source in inputs.get("parameters", {}).items():
            if "runtimeValue" in source:
                constant = source["runtimeValue"]["constant"]
                parameters[name] = self.id if constant == "{{$.pipeline_job_uuid}}" else constant
            elif made := source.get("taskOutputParameter"):
                parameters[name] = results[made["producerTask"]]["parameterValues"][made["outputParameterKey"]]
            elif "taskFinalStatus" in source:
                parameters[name] = {"state": recorded(f"state after {'failure' if failure else 'success'}")}
            else:
                parameters[name] = arguments[source["componentInputParameter"]]
        for name, source in inputs.get("artifacts", {}).items():
            made = source["taskOutputArtifact"]
            artifacts[name] = results[made["producerTask"]]["artifacts"][made["outputArtifactKey"]]
        return parameters, artifacts

    def _task(self, task, component, parameters, artifacts):
        """`logs` gets what each try printed."""
        name, kept = task["taskInfo"]["name"], Path(tempfile.mkdtemp(dir=self.folder))
        log = self.live_logs[name] = kept / "main.log"
        with log.open("w") as output, self.hooks.get(name, nullcontext)(self):
            status = self._container(component, parameters, artifacts, kept, output)
        self.logs[name] = log.read_text().split(RETRY)
        if status:
            raise TaskFailed(f"{name}: {log.read_text()}")
        self.outputs[name] = json.loads((kept / "output.json").read_text())
        return self.outputs[name]

    def _container(self, component, parameters, artifacts, kept, output):
        label = component["executorLabel"]
        container = self.spec["deploymentSpec"]["executors"][label]["container"]
        outputs = {
            name: {"artifacts": [{"name": name, "uri": str(kept / name), "type": kind["artifactType"]}]}
            for name, kind in component.get("outputDefinitions", {}).get("artifacts", {}).items()
        }
        request = {
            "inputs": {"parameterValues": parameters, "artifacts": artifacts},
            "outputs": {"artifacts": outputs, "outputFile": str(kept / "output.json")},
        }
        command = [
            json.dumps(request) if part == "{{$}}" else part for part in container["command"] + container["args"]
        ]
        keys = [pair["envVar"] for secret in self.pods[label]["secretAsEnv"] for pair in secret["keyToEnv"]]
        with tempfile.TemporaryDirectory() as empty:
            environment = self.pod_environment(container["env"], keys)
            return subprocess.call(command, cwd=empty, env=environment, stdout=output, stderr=output)
