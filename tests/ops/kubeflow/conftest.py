import json

import pytest

from tests.ops.kubeflow.apiserver import api_server
from tests.servers import wait_until
from tests.support import DATA, ROOT

TRAINERS_DEFINITION = DATA / "kubeflow" / "trainjobs-crd.yaml"


def schemaless(kind, group="trainer.kubeflow.org", version_name="v1alpha1"):
    """A definition that takes any fields."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": version_name, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**version, "subresources": {"status": {}}}],
        },
    }


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    """With deploy/ applied. No pod runs: a test plays Trainer's controller."""
    with api_server(tmp_path_factory.mktemp("kubernetes"), "kubeflow") as server:
        jobs = TRAINERS_DEFINITION.read_text() if TRAINERS_DEFINITION.exists() else json.dumps(schemaless("TrainJob"))
        for definition in (jobs, json.dumps(schemaless("TrainingRuntime"))):
            server.kubectl("apply", "--server-side", "-f", "-", given=definition)
        wait_until(lambda: server.kubectl("get", "trainjobs,trainingruntimes", "-o", "json", check=False))
        server.kubectl("apply", "-k", ROOT / "deploy")
        yield server
