"""dvc.lock, and the partial locks that tasks pass to each other."""

from pathlib import Path
from typing import Any

from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import read_yaml, write_yaml

LockEntry = dict[str, Any]
Lock = dict[str, LockEntry]  # by stage
# Between tasks, an entry may also have these keys, which DVC does not know.
PASS = "pass"  # records that a team's custom stage has passed
USAGE = "usage"


def read_locks(*paths: str | Path) -> Lock:
    return {stage: entry for path in paths for stage, entry in read_yaml(Path(path))["stages"].items()}


def write_lock(path: str | Path, lock: Lock) -> None:
    write_yaml(Path(path), {"schema": "2.0", "stages": lock})


def write_dvc_lock(workspace: Workspace, lock: Lock) -> None:
    """Writes the workspace's dvc.lock, without the keys that DVC does not know."""
    entries = {stage: {key: entry[key] for key in entry if key not in (PASS, USAGE)} for stage, entry in lock.items()}
    write_lock(workspace.dvc_lock, {stage: entry for stage, entry in entries.items() if entry})


def hashes_of(*entries: LockEntry, section: str = "outs") -> dict[str, str]:
    """DVC's hash of each output, by path. With the section "deps", that of each dependency. A URL may have none."""
    return {item["path"]: item["md5"] for entry in entries for item in entry.get(section, ()) if "md5" in item}


def output_hashes_in(lock_file: str | Path) -> dict[str, str]:
    return hashes_of(*read_locks(lock_file).values())
