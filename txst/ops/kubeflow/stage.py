"""One DVC stage in a fresh clone: pull what it needs, run it, and push what it made.

DVC's run cache can tell that a stage is done only once its dependencies are on the disk. So a finished stage's
dvc.lock entry is kept beside the remote, under a hash of its inputs, and a task that finds it pulls nothing.
"""

import json
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from txst.errors import UserError
from txst.ops import usage
from txst.ops.dvc import versioning
from txst.ops.dvc.locks import USAGE, Lock, LockEntry, hashes_of, read_locks, write_dvc_lock
from txst.ops.dvc.remote_folder import RemoteFolder
from txst.ops.dvc.storage import Store, with_retries
from txst.ops.kubeflow.retrying import FINAL_STAGE, Stopped
from txst.ops.workspace import Workspace
from txst.support.records import digest


def pull(workspace: Workspace, paths: Iterable[str], patience: float) -> None:
    if targets := [workspace.root / path for path in paths if not (workspace.root / path).exists()]:
        with_retries(lambda: versioning.pull(workspace, *targets), "pull from DVC's remote", patience)


class RemoteStage:
    def __init__(self, workspace: Workspace, name: str, upstream: Lock, patience: float) -> None:
        self.workspace, self.name, self.upstream, self.patience = workspace, name, upstream, patience
        self.store = Store.beside_data(workspace, patience)
        self._committed = read_locks(workspace.dvc_lock).get(name) if workspace.dvc_lock.exists() else None
        write_dvc_lock(workspace, upstream)  # a committed entry may be stale, and DVC would trust it
        self._made = hashes_of(*upstream.values())
        with versioning.dvc(workspace) as repo:
            stage = versioning.stages_of(repo)[name]
            self._command, self._always_runs = stage.cmd, stage.always_changed or stage.is_callback
            self._fetches_its_data = bool((stage.meta or {}).get("fetches_its_data"))
            self._streamed = tuple((stage.meta or {}).get("streams", ()))
            self._outs = [out.def_path for out in stage.outs]
            self._deps = [dep.def_path for dep in stage.deps if dep not in stage.params]
            pull(workspace, (dep.def_path for dep in stage.params), patience)
            self._params = {dep.def_path: dep.get_hash().value for dep in stage.params}
            in_git = [dep for dep in stage.deps if dep.def_path in self._deps and dep.exists]
            self._tracked = {dep.def_path: dep.get_hash().value for dep in in_git}

    @cached_property
    def key(self) -> str:
        return _key(self._command, {path: self._hash(path) for path in self._deps}, self._params, self._outs)

    def finished(self) -> LockEntry | None:
        """Its dvc.lock entry, if it has run anywhere on these inputs and the remote still has the results."""
        if self._always_runs:
            return None
        entries = [self._committed]
        with suppress(ValueError):  # the record is missing or damaged, so the stage runs and writes it again
            entries.append(json.loads(self.store.read(f"stages/{self.key}.json") or b""))
        for entry in entries:
            if entry and _key_of(entry) == self.key and self._is_pushed(entry):
                return entry
        return None

    def run(self) -> LockEntry:
        self.fetch()
        try:
            with versioning.dvc(self.workspace) as repo:
                repo.reproduce([self.name], single_item=True, force=True, run_cache=False)
        except UserError as error:
            if self.name.partition("@")[0] == FINAL_STAGE:
                raise Stopped(f"Error: {error}") from error
            raise
        entry = read_locks(self.workspace.dvc_lock)[self.name]
        for place, dep in enumerate(entry.get("deps", ())):
            if dep["md5"] != self._hash(dep["path"]):  # DVC hashed only the files that were fetched
                entry["deps"][place] = {"path": dep["path"], "hash": "md5", "md5": self._hash(dep["path"])}
        if used := usage.take(self.workspace, self.name):
            entry[USAGE] = used.model_dump()
        with_retries(self._push, "push to DVC's remote", self.patience)
        if not self._always_runs:
            self.store.write(f"stages/{self.key}.json", json.dumps(entry).encode())
        return entry

    def run_as_worker(self) -> None:
        """Runs the command on a TrainJob's node other than the first. Only the first stores the results."""
        self.fetch()
        if subprocess.run(self._command, shell=True, cwd=self.workspace.root).returncode:
            raise UserError(f"{self.name} failed on this node. The cause is above, or in the first node's log.")

    def _push(self) -> None:
        with versioning.dvc(self.workspace) as repo:
            repo.push([self.name])

    def _is_pushed(self, entry: LockEntry) -> bool:
        hashes = list(hashes_of(entry).values())
        return with_retries(lambda: versioning.is_pushed(self.workspace, hashes), "reach DVC's remote", self.patience)

    @cached_property
    def _data(self) -> RemoteFolder:
        return RemoteFolder(self.workspace, self.patience)

    def _hash(self, path: str) -> str:
        if (self.workspace.root / path).is_relative_to(self.workspace.data):
            return self._data.hash(self.workspace.root / path)
        if not (md5 := self._made.get(path) or self._tracked.get(path)):
            raise UserError(f"{self.name} depends on {path}, which is neither in git nor exactly an output of a stage.")
        return md5

    def fetch(self) -> None:
        for path in self._streamed:  # the stage reads these from the remote, but DVC wants every dependency to exist
            (self.workspace.root / path).mkdir(parents=True, exist_ok=True)
        pull(self.workspace, (path for path in self._deps if path in self._made), self.patience)
        for folder in (self.workspace.root / path for path in self._deps):
            if folder.is_relative_to(self.workspace.data):
                if self._fetches_its_data:
                    folder.mkdir(parents=True, exist_ok=True)
                else:
                    self._data.fetch(self._data.files(folder))


def _key(command: object, deps: dict[str, str], params: dict[str, Any], outs: Iterable[str]) -> str:
    return digest([command, deps, params, sorted(outs)])


def _key_of(entry: LockEntry) -> str:
    return _key(entry["cmd"], hashes_of(entry, section="deps"), entry.get("params", {}), hashes_of(entry))
