"""data/ as DVC's remote holds it: any part's hash, and any part's files, with nothing else fetched."""

from collections.abc import Sequence
from pathlib import Path

from txst.errors import UserError
from txst.ops.storage import patiently
from txst.ops.versioning import data_hash, dvc
from txst.ops.workspace import Workspace


class RemoteData:
    def __init__(self, workspace: Workspace, patience: float) -> None:
        from dvc_data.hashfile.hash_info import HashInfo
        from dvc_data.hashfile.tree import Tree

        self.workspace, self.patience = workspace, patience
        with dvc(workspace) as repo:
            self._objects = repo.cloud.get_remote_odb()

        def read_listing() -> Tree | None:
            try:
                return Tree.load(self._objects, HashInfo("md5", data_hash(workspace)))
            except FileNotFoundError:
                return None

        if (tree := patiently(read_listing, "list the data in DVC's remote", patience)) is None:
            raise UserError("DVC's remote lacks this commit's data. Where it was added, run: dvc push data.dvc")
        self._tree = tree

    def hash(self, folder: Path) -> str:
        if (found := self._tree.get_obj(self._objects, self._key(folder))) is None:
            raise UserError(f"data.dvc holds no {folder.relative_to(self.workspace.root)}.")
        return found.hash_info.value

    def files(self, folder: Path) -> list[Path]:
        return [self.workspace.data.joinpath(*key) for key, _, _ in self._tree.filter(self._key(folder))]

    def fetch(self, files: Sequence[Path]) -> None:
        if not (files := [file for file in files if not file.exists()]):
            return
        for folder in {file.parent for file in files}:
            folder.mkdir(parents=True, exist_ok=True)
        sources = [self._objects.oid_to_path(self._tree.get(self._key(file))[1].value) for file in files]
        targets = [str(file) for file in files]
        patiently(lambda: self._objects.fs.get(sources, targets), "fetch data from DVC's remote", self.patience)

    def _key(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self.workspace.data).parts
