"""A batch as a Kubeflow pipeline: its shards side by side, and then the merging of their journals.

The command has planned the batch and pinned the version, so a mistake never gets as far as a pod. The tasks need no
workspace, and name txst.tasks by a string because that module imports this package.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from kfp import dsl, local
from kfp.compiler import Compiler
from kfp.dsl import Metrics, Output
from kfp.dsl.base_component import BaseComponent

from txst.errors import UserError
from txst.ops import events
from txst.ops.kubeflow import client, pods
from txst.ops.kubeflow.local_run import events_of
from txst.ops.workspace.config import Cluster, PipelineParams
from txst.style.batch import places
from txst.style.batch.job import Job
from txst.support.console import console, progress_bar

component = dsl.component(base_image="python:3.11-slim", install_kfp_package=False)


@component
def paint_shard(job: str, config_hash: str, shard: int, shards: int) -> None:
    """Paint this shard's share of the manifest's pending rows."""
    import pkgutil

    pkgutil.resolve_name("txst.tasks:paint_shard")(job, config_hash, shard, shards)


@component
def finish_batch(job: str, files: Output[Metrics]) -> None:
    """Merge the shards' rows into the manifest, and count them by status."""
    import pkgutil

    for status, count in pkgutil.resolve_name("txst.tasks:finish_batch")(job).items():
        files.log_metric(status, count)


def build(job: str, config_hash: str, shards: int, cluster: Cluster | None = None) -> BaseComponent:
    def prepared(task: Any, title: str, pod: str) -> Any:
        if cluster:
            pods.configure(task, cluster, pod)
        return task.set_display_name(title).set_caching_options(False)

    @dsl.pipeline(name="txst-stylize")
    def stylize(job: str = job) -> None:
        tasks = [paint_shard(job=job, config_hash=config_hash, shard=shard, shards=shards) for shard in range(shards)]
        for number, task in enumerate(tasks, start=1):
            prepared(task, f"shard {number}", "stylize")
        prepared(finish_batch(job=job), "manifest", "join").after(*tasks)

    return stylize


def run_here(job: Job, config_hash: str, shards: int) -> None:
    """On kfp's local runner, which takes the shards in turn. Its log is kept only if it fails."""
    descriptor, log = tempfile.mkstemp(prefix="txst-stylize-", suffix=".log")
    os.close(descriptor)
    command = [sys.executable, "-u", "-m", __name__, job.encoded(), config_hash, str(shards)]
    with progress_bar("Painting") as progress:
        for event in events_of(command, Path.cwd(), os.environ, Path(log)):
            if event["event"] == "progress":
                progress(event["done"], event["total"])
    os.unlink(log)


def require_reachable(job: Job, params: PipelineParams) -> None:
    if paths := [address for address in (*job.inputs, job.out) if not places.is_bucket(address)]:
        raise UserError(f"Tasks on a cluster cannot see {paths[0]}. Give a bucket, such as s3://BUCKET/photos.")
    if ":/" not in job.model or job.model.startswith("file:"):
        raise UserError(f"Tasks on a cluster cannot see {job.model}. Give a URI, such as models:/txst@champion.")
    if not params.for_pods.names_tracking_server:
        raise UserError("Tasks on a cluster get the model from the team's MLflow server. Set registry.uri.")
    with client.connected(params) as kubeflow:
        kubeflow.release()  # so that a wrong address or token shows before the manifest is changed


def run_on_kubeflow(job: Job, config_hash: str, shards: int, params: PipelineParams, *, wait: bool) -> None:
    copies = {}
    for number, address in enumerate(address for address in job.prompt_files if not places.is_bucket(address)):
        copies[address] = places.joined(job.out, f"{places.WORK_PREFIX}prompts/{config_hash}-{number}")
        places.publish(Path(address), copies[address])
    with client.connected(params) as kubeflow, tempfile.TemporaryDirectory() as folder:
        cluster, file = kubeflow.with_retry_policy(params).for_pods, Path(folder, "pipeline.yaml")
        Compiler().compile(build(replace(job, copies=copies).encoded(), config_hash, shards, cluster), str(file))
        run_id = kubeflow.submit(file, f"{params.registry.model} stylize {config_hash[:8]}", {})
        console.print(f"Started {kubeflow.link(run_id)}")
        if not wait:
            return
        console.print("Following it. Ctrl-C leaves it running.")
        if (state := kubeflow.wait(run_id, lambda state: console.print(state.lower()))) != "SUCCEEDED":
            raise UserError(
                f"The batch ended as {state.lower()}. Its tasks' logs are at {kubeflow.link(run_id)}\n"
                "The same command paints what is left."
            )


def _main(job: str, config_hash: str, shards: str) -> None:
    with events.reporting_errors(), tempfile.TemporaryDirectory() as outputs:
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=outputs)
        build(job, config_hash, int(shards))()


if __name__ == "__main__":
    _main(*sys.argv[1:])
