"""`txst sweep --on kubeflow`, through kfp's own client against a stand-in for its REST API."""

import json

import pytest

from tests.ops.kubeflow.test_client import api as api
from tests.ops.kubeflow.test_client import push, txst
from tests.support import edit_settings
from txst.errors import UserError
from txst.ops.workspace import git

pytestmark = pytest.mark.cluster

SWEEP = ("sweep", "--set", "stage1.steps=1,2,3", "--on", "kubeflow")


def test_a_sweep_is_submitted_with_its_commit_and_a_failed_one_is_ended(api, workspace, server):
    with pytest.raises(UserError, match=r"Set registry\.uri"):
        txst(*SWEEP)
    edit_settings(workspace.params, {"registry.uri": server, "registry.model": "submitted"})
    push(workspace)
    api.state = "FAILED"
    with pytest.raises(UserError, match="ended as failed"):
        txst(*SWEEP)

    (run,) = api.known["runs"].values()
    assert run["runtime_config"]["parameters"] == {"revision": git.state(workspace.root).commit}
    tasks = run["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"]
    names = {task["taskInfo"]["name"] for task in tasks.values()}
    assert {"align", "judge", "trial 1", "trial 3", "rank"} <= names
    assert not names & {"stage1", "stage2", "evaluate", "register", "promote"}
    request = json.loads(tasks["resolve-sweep"]["inputs"]["parameters"]["request"]["runtimeValue"]["constant"])
    assert (request["overrides"], request["from_scratch"]) == (["curate.validation_share=0.15"], True)
    (shown,) = json.loads(txst("sweep", "list", "--json"))
    assert (shown["id"], shown["status"]) == (request["sweep"]["id"], "failed")
