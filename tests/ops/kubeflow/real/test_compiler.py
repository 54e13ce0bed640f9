"""Both pipelines through the compiler in KFP's API server. At 2.17.0 its own command panics on any pipeline."""

import json
import shutil

import pytest

from tests.ops.kubeflow.real.stack import NAMESPACE
from tests.support import Shell, edit_settings

pytestmark = pytest.mark.kubeflow


@pytest.mark.parametrize("blank", ["blank_workspace", "blank_dubbing_workspace"])
def test_an_upload_becomes_a_workflow_that_never_cuts_a_retry_short(team, blank, request, tmp_path):
    root, client = shutil.copytree(request.getfixturevalue(blank).root, tmp_path / "workspace"), team.client
    edit_settings(root / "params.yaml", {"cluster.repository": "/absent"})
    Shell(root)("txst", "compile", "-o", "pipeline.yaml")
    uploaded = client.upload_pipeline(str(root / "pipeline.yaml"), blank.replace("_", "-"), namespace=NAMESPACE)
    (version,) = client.list_pipeline_versions(uploaded.pipeline_id).pipeline_versions
    experiment = client.create_experiment("uploads", namespace=NAMESPACE).experiment_id
    run = client.run_pipeline(
        experiment, blank, pipeline_id=uploaded.pipeline_id, version_id=version.pipeline_version_id
    )
    found = team.stack.kubernetes.kubectl("get", "workflows", "-l", f"pipeline/runid={run.run_id}", "-o", "json")
    client.terminate_run(run.run_id)
    (workflow,) = json.loads(found)["items"]
    tasks = [task for template in workflow["spec"]["templates"] for task in template.get("dag", {}).get("tasks", ())]
    given = [{one["name"]: one.get("value") for one in task["arguments"].get("parameters", ())} for task in tasks]
    windows = [int(own["retry-backoff-max-duration"]) for own in given if own.get("retry-max-count") == "2"]
    assert len(windows) > 10 and min(windows) > 3 * 24 * 3600
