"""A versioned folder as DVC's remote holds it: its hashes and its single files, without pulling the whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

from txst.errors import UserError
from txst.ops.dvc.locks import output_hashes_in
from txst.ops.dvc.objects import matches
from txst.ops.dvc.storage import with_retries
from txst.ops.dvc.versioning import data_hash, dvc
from txst.ops.workspace import Workspace


class RemoteFolder:
    def __init__(self, workspace: Workspace, patience: float, output: Path | None = None) -> None:
        """The folder is data/, or else `output`, which a stage in dvc.lock wrote."""
        from dvc_data.hashfile.hash_info import HashInfo
        from dvc_data.hashfile.tree import Tree

        self.workspace, self.patience, self.root = workspace, patience, output or workspace.data
        name = self.root.relative_to(workspace.root).as_posix()
        md5 = output_hashes_in(workspace.dvc_lock)[name] if output else data_hash(workspace)
        with dvc(workspace) as repo:
            self._objects = repo.cloud.get_remote_odb()

        def read_listing() -> Tree | None:
            try:
                return Tree.load(self._objects, HashInfo("md5", md5))
            except FileNotFoundError:
                return None

        if (tree := with_retries(read_listing, f"list {name} in DVC's remote", patience)) is None:
            remedy = "Run the pipeline again." if output else "Where it was added, run: dvc push data.dvc"
            raise UserError(f"DVC's remote lacks this commit's {name}. {remedy}")
        self._tree = tree

    def hash(self, folder: Path) -> str:
        if (listing := self._tree.get_obj(self._objects, self._key(folder))) is None:
            raise UserError(f"data.dvc holds no {folder.relative_to(self.workspace.root)}.")
        return listing.hash_info.value

    def files(self, folder: Path) -> list[Path]:
        return [self.root.joinpath(*key) for key, _, _ in self._tree.filter(self._key(folder))]

    def fetch(self, files: Sequence[Path]) -> None:
        if not (files := [file for file in files if not file.exists()]):
            return
        for folder in {file.parent for file in files}:
            folder.mkdir(parents=True, exist_ok=True)
        sources, targets = list(map(self._remote_path, files)), list(map(str, files))
        with_retries(lambda: self._objects.fs.get(sources, targets), "fetch data from DVC's remote", self.patience)
        for file, source in zip(files, sources, strict=True):
            if not matches(file, self._tree.get(self._key(file))[1].value):
                file.unlink()
                raise UserError(
                    f"DVC's remote has a damaged copy of {file.relative_to(self.workspace.root)}. "
                    f"Delete {source} there, and run `dvc push data.dvc` where the file is intact."
                )

    def open(self, file: Path) -> IO[bytes]:
        """Streams one file, and writes nothing to the disk."""
        path = self._remote_path(file)
        # A bucket's reader would fetch 50 MiB ahead, even for one image.
        options = {"block_size": 2**20} if self._objects.fs.fs.async_impl else {}
        return with_retries(
            lambda: self._objects.fs.open(path, "rb", **options), "read from DVC's remote", self.patience
        )

    def _remote_path(self, file: Path) -> str:
        return self._objects.oid_to_path(self._tree.get(self._key(file))[1].value)

    def _key(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self.root).parts
