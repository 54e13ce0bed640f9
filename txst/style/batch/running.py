"""`txst stylize` from start to end, with what it prints."""

import os
import pkgutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from filelock import FileLock, Timeout

from txst.errors import UserError
from txst.ops.mlflow.locating import pinned_uri
from txst.ops.workspace import Workspace
from txst.project import Project
from txst.style.batch import places
from txst.style.batch.job import Job, LoadedJob
from txst.style.batch.manifest import Manifest
from txst.style.batch.painting import paint_one, paint_pending
from txst.style.batch.planning import Plan, names_a_file
from txst.support.console import console, counted, print_remarks, printable, progress_bar
from txst.support.records import digest


def run_one(job: Job, target: str) -> None:
    loaded = _loaded(job)
    with progress_bar("Painting") as progress:
        paint_one(loaded, target, progress)
    console.print(printable(f"Wrote {places.shown(target)}"))


def run_batch(job: Job) -> None:
    plan, loaded = Plan(job), _loaded(job)
    plan.save(loaded)
    del plan  # its rows would be in memory twice
    try:
        with progress_bar("Painting") as progress:
            written = paint_pending(loaded, progress=progress)
    finally:
        (manifest := Manifest(job.out)).save()
    _report(job, manifest, written)


def run_as_pipeline(job: Job, shards: int, *, on_cluster: bool, wait: bool) -> None:
    from txst.style.batch import pipeline

    if names_a_file(job.out):
        raise UserError("A pipeline paints into a folder. Give -o one, or leave out --on and --shards.")
    if on_cluster:
        # Imported by name to avoid a cycle: the product imports this command.
        params = Project(pkgutil.resolve_name("txst.style.product:STYLE"), Workspace.current()).params
        pipeline.require_reachable(job, params)
    plan, job = Plan(job), replace(job, model=pinned_uri(job.model))
    loaded = _loaded(job)
    plan.save(loaded)
    before, config_hash = _statuses(job, plan.manifest), loaded.config_hash
    del plan, loaded  # each shard loads the model for itself
    if before["pending"] and on_cluster:
        pipeline.run_on_kubeflow(job, config_hash, min(shards, before["pending"]), params, wait=wait)
        if not wait:
            console.print(printable(f"When it has ended, {job.out} has the pictures and their manifest."))
            return
    elif before["pending"]:
        pipeline.run_here(job, config_hash, min(shards, before["pending"]))
    manifest = Manifest(job.out)
    _report(job, manifest, _statuses(job, manifest)["painted"] - before["painted"])


def finish(job: Job) -> Counter[str]:
    """A pipeline's last task."""
    (manifest := Manifest(job.out)).save()
    for address in job.copies.values():
        places.delete(address)
    return _statuses(job, manifest)


@contextmanager
def one_batch_at_a_time(out: str) -> Iterator[None]:
    """On this machine, as under `xargs -P`. Two would overwrite each other's rows in the manifest."""
    key = digest([os.path.expanduser("~"), out if places.is_bucket(out) else os.path.realpath(out)])
    lock = FileLock(os.path.join(tempfile.gettempdir(), f"txst-{key}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(printable(f"Waiting for another batch into {places.shown(out)} to finish."), file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _loaded(job: Job) -> LoadedJob:
    loaded = LoadedJob(job)
    print_remarks(loaded.remarks)
    return loaded


def _statuses(job: Job, manifest: Manifest) -> Counter[str]:
    return Counter(row.status for row in manifest.rows.values() if job.covers(row))


def _report(job: Job, manifest: Manifest, written: int) -> None:
    rows, counts = [row for _, row in sorted(manifest.rows.items()) if job.covers(row)], _statuses(job, manifest)
    for row in (row for row in rows if row.status == "failed"):
        print(printable(f"{places.shown(row.input)}: {row.reason}"), file=sys.stderr)
    fresh = f"; {counts['painted'] - written:,} already up to date" if counts["painted"] > written else ""
    console.print(printable(f"Wrote {counted(written, 'picture')} to {places.shown(job.out)}{fresh}"))
    skipped = [row for row in rows if row.status == "skipped"]
    for reason, count in Counter(row.reason for row in skipped).items():
        first = places.shown(next(row.input for row in skipped if row.reason == reason))
        console.print(printable(f"Skipped {first}{f' and {count - 1:,} more' if count > 1 else ''}: {reason}"))
    console.print(printable(f"Manifest: {places.shown(manifest.address)}"))
    if unpainted := counts["failed"] + counts["pending"]:
        raise UserError(f"{counted(unpainted, 'file')} could not be painted.")
