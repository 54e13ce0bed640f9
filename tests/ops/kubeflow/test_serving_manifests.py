"""The serving manifests against Kubernetes' own API server, in a namespace with the `restricted` pod standard."""

import json
import os
from pathlib import Path

import pytest

from tests.ops.kubeflow.conftest import schemaless
from tests.servers import wait_until
from tests.support import ROOT

pytestmark = pytest.mark.cluster


def test_the_api_server_accepts_them_and_would_admit_their_pods(kubernetes):
    """With TXST_KSERVE_CRD, the file of KServe's own definition, the InferenceService's fields are checked too."""
    given = os.environ.get("TXST_KSERVE_CRD")
    stand_in = schemaless("InferenceService", "serving.kserve.io", "v1beta1")
    kubernetes.kubectl(
        "apply", "--server-side", "-f", "-", given=Path(given).read_text() if given else json.dumps(stand_in)
    )
    wait_until(lambda: kubernetes.kubectl("get", "inferenceservices", "-o", "json", check=False))
    kubernetes.kubectl("create", "serviceaccount", "default")
    for flag, folder in (("-k", "serving"), ("-f", "kserve")):
        kubernetes.kubectl("apply", "--validate=strict", "--warnings-as-errors", flag, ROOT / "deploy" / folder)
    predictor = json.loads(kubernetes.kubectl("get", "inferenceservice/txst", "-o", "json"))["spec"]["predictor"]
    spec = {key: predictor[key] for key in ("containers", "securityContext")}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "predictor"}, "spec": spec}
    assert "created" in kubernetes.kubectl("create", "--dry-run=server", "-f", "-", given=json.dumps(pod))
