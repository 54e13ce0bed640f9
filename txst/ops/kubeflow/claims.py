"""What runs on a cluster are using, so that `txst gc` leaves it alone. Each task records its own claim."""

import json
import time

from txst.ops.dvc.locks import Lock, hashes_of
from txst.ops.dvc.storage import Store
from txst.ops.dvc.versioning import data_hash
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import Cluster
from txst.ops.workspace.request import RunRequest
from txst.support.records import digest

FOLDER = "claims"


def claim(workspace: Workspace, patience: float, stage: str, lock: Lock) -> None:
    """Claims the run's data, and the outputs in `lock`."""
    hashes = [md5 for entry in lock.values() for md5 in hashes_of(entry).values()]
    content = json.dumps({"format": 1, "data": data_hash(workspace), "outputs": hashes}).encode()
    name = f"{_folder(RunRequest.current().run_id)}/{digest(stage)}.json"
    Store.beside_data(workspace, patience).write(name, content)


def release(store: Store, run_id: str) -> None:
    store.delete(_folder(run_id))


def lifetime(cluster: Cluster) -> float:
    """The most seconds that a live run can go without writing a claim. A failed run's claims expire after this."""
    pods = (cluster.default, *map(cluster.pod, cluster.stages))
    return max(60 * pod.timeout_minutes * (pod.retries + 1) for pod in pods)


def read(store: Store, cluster: Cluster) -> dict[str, set[str]]:
    """The hashes that each unfinished run has claimed, by its id."""
    files, since = store.files(FOLDER), time.time() - lifetime(cluster)
    claimed: dict[str, set[str]] = {file.name.split("/")[1]: set() for file in files if file.modified > since}
    for file in files:
        run = file.name.split("/")[1]
        if run in claimed and file.name.endswith(".json") and (content := store.read(file.name)):
            record = json.loads(content)
            claimed[run] |= {record["data"], *record["outputs"]}
    return claimed


def _folder(run_id: str) -> str:
    return f"{FOLDER}/{run_id or 'unnamed'}"
