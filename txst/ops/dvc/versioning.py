"""data/ under DVC: its hash, and tracking, pulling and pushing it."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

from txst.errors import UserError, report_corruption
from txst.ops.dvc.objects import Hashes, MissingObject, Objects, matches
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.yaml_files import read_yaml, write_yaml
from txst.support.files import replacing

CONFIG = ".dvc/config"
_CREDENTIAL = re.compile(
    r"(?im)^\s*\w*(secret|password|passphrase|token|account_key|connection_string)\w*\s*=|://[^/\s]*:[^/\s]*@"
)


@contextmanager
def dvc(workspace: Workspace) -> Iterator[Any]:
    """DVC's Python interface, whose failures become messages."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    logging.getLogger("dvc_data").setLevel(logging.CRITICAL)  # it logs a traceback for what it then raises
    try:
        with chdir(workspace.root), Repo(str(workspace.root), _wait_for_lock=True) as repo:
            repo.scm_context.quiet = True
            _drop_torn_lock_table(Path(repo.tmp_dir))
            yield repo
    except DvcException as error:
        raise UserError(f"DVC: {error}" + (f": {error.__cause__}" if error.__cause__ else "")) from error


def _drop_torn_lock_table(folder: Path) -> None:
    """DVC rewrites this file in place, so a kill can leave it empty, and DVC then refuses every command."""
    from dvc.lock import make_lock

    with suppress(FileNotFoundError):
        if not (table := folder / "rwlock").stat().st_size:
            with make_lock(f"{table}.lock", tmp_dir=str(folder)):  # a living writer holds this
                if not table.stat().st_size:
                    table.unlink()


def stages_of(repo: Any) -> dict[str, Any]:
    """DVC's objects for the stages of dvc.yaml, by name."""
    return {stage.addressing: stage for stage in repo.index.stages if not stage.is_data_source}


def data_hash(workspace: Workspace, commit: str | None = None) -> str:
    path = workspace.root / "data.dvc"
    with report_corruption(path, "Restore it with: git checkout HEAD data.dvc"):
        if commit:
            return re.findall(r"md5: (\S+)", git.file_at(workspace.root, commit, path.name) or "")[0]
        return read_yaml(path)["outs"][0]["md5"]


def data_listing(objects: Objects, md5: str) -> dict[str, str]:
    try:
        return objects.listing(md5)
    except MissingObject as error:
        raise UserError(
            f"{error} A colleague may have pushed a commit without its data. Try `git pull`, "
            "or ask them to run: dvc push data.dvc"
        ) from error


def data_file(md5: str, files: int) -> dict[str, Any]:
    """The content of a data.dvc."""
    return {"outs": [{"md5": md5, "nfiles": files, "hash": "md5", "path": "data"}]}


def set_data(workspace: Workspace, md5: str) -> None:
    """Points data.dvc at a listing in DVC's cache, as a `git pull` would. data/ itself is left as it is."""
    with dvc(workspace) as repo, replacing(workspace.root / "data.dvc") as partial:
        write_yaml(partial, data_file(md5, len(Objects(repo).listing(md5))))


def track(workspace: Workspace, *paths: Path) -> None:
    """Record `paths` in data.dvc. The rest of data/ need not be on this machine."""
    with dvc(workspace) as repo:
        if workspace.data not in paths:
            data_listing(Objects(repo), data_hash(workspace))  # DVC's own error gives no remedy
        repo.add([str(path.relative_to(workspace.root)) for path in paths], glob=False, relink=False)


def pull(workspace: Workspace, *paths: Path) -> None:
    """Each file is verified before it is put in place. One that is damaged in the cache is fetched again."""
    with dvc(workspace) as repo:
        objects, targets = Objects(repo), [str(path.relative_to(workspace.root)) for path in paths]
        outs = (out for target in targets for out in repo.find_outs_by_path(target, recursive=True, strict=False))
        outputs = {Path(out.fs_path): out.hash_info.value for out in outs if out.hash_info}
        try:
            files = objects.files(outputs, paths)
        except MissingObject as error:
            raise UserError(f"{error} Where it was made, run: dvc push") from error
        # Data that is at hand stays as it is, and may be far more than what is missing.
        wanted = outputs | {f: md5 for f, md5 in files.items() if not (f.is_relative_to(workspace.data) and f.exists())}
        damaged = objects.drop_damaged(wanted)
        absent = {path: md5 for path, md5 in wanted.items() if not objects.cached(md5).exists()}
        objects.fetch(absent.values())
        if arrived_damaged := objects.drop_damaged(absent):
            raise UserError(
                f"DVC's remote has a damaged copy of {arrived_damaged[0].relative_to(workspace.root)}. Delete "
                f"{objects.in_remote(absent[arrived_damaged[0]])} there, and run `dvc push` where the file is intact."
            )
        if lost := [path for path, md5 in absent.items() if not objects.cached(md5).exists()]:
            name = f"{lost[0].relative_to(workspace.root)} ({absent[lost[0]]})"
            raise UserError(
                f"DVC's copy of {name} is damaged, and no remote has another. "
                "Put the file back from its source if you can, and then run: dvc add data"
                if lost[0] in damaged
                else f"DVC's cache and remote lack {name}. Where it was made, run: dvc push"
            )
        repo.checkout(targets)


def has_remote(workspace: Workspace) -> bool:
    with dvc(workspace) as repo:
        return bool(repo.config["core"].get("remote"))


def require_remotes(workspace: Workspace, what: str = "--push") -> None:
    if not has_remote(workspace):
        raise UserError(f"{what} needs a DVC remote. Set one with: dvc remote add -d storage URL")
    if not git.git(workspace.root, "remote"):
        raise UserError(f"{what} needs a git remote. Set one with: git remote add origin URL")
    is_config_edited = git.git(workspace.root, "status", "--porcelain", "--", CONFIG)
    if is_config_edited and _CREDENTIAL.search((workspace.root / CONFIG).read_text(encoding="utf-8")):
        raise UserError(
            f"{CONFIG} holds a credential, and {what} would share it. Move it with `dvc remote modify --local`."
        )


def is_pushed(workspace: Workspace, hashes: Sequence[str]) -> bool:
    """DVC pushes a folder's listing after its files, so a listing in the remote shows that they are all there."""
    with dvc(workspace) as repo:
        objects = repo.cloud.get_remote_odb()
        objects.fs.fs.invalidate_cache()
        return all(objects.exists(md5) for md5 in hashes)


def push(workspace: Workspace) -> None:
    """The data goes first, so that no commit ever names files that others cannot get."""
    try:
        with dvc(workspace) as repo:
            objects = Objects(repo)
            _repair_unpushed(repo, objects.files({workspace.data: data_hash(workspace)}, [workspace.data]))
            repo.push(["data.dvc"])
        git.commit(workspace.root, "Set DVC's remote", CONFIG)  # else a clone would not know where the data is
        git.git(workspace.root, "-c", "push.autoSetupRemote=true", "push", "-q")
    except UserError as error:
        raise UserError(f"{error}\nThe change is committed here. Finish with: dvc push data.dvc && git push") from error


def data_changes(workspace: Workspace) -> dict[str, list[str]]:
    """Files under data/ that are `added`, `modified` or `deleted` since data.dvc was written."""
    with dvc(workspace) as repo:
        out = repo.find_outs_by_path("data")[0]
        if not out.exists:
            return {"deleted": ["data"]}
        if not out.changed_checksum():
            return {}
        changes = repo.data_status(targets=["data"], granular=True)["uncommitted"]
    changes.pop("renamed", None)
    files = {kind: [path for path in paths if not path.endswith("/")] for kind, paths in changes.items()}
    files["deleted"] = files.get("deleted", []) + files.pop("unknown", [])
    return {kind: paths for kind, paths in files.items() if paths}


def _repair_unpushed(repo: Any, files: Hashes) -> None:
    """A damaged or missing object would reach the whole team, so it is cached again from its file first."""
    from dvc_data.hashfile.hash_info import HashInfo

    objects, status = Objects(repo), repo.cloud.status([HashInfo("md5", md5) for md5 in files.values()])
    unpushed = {info.value for info in (*status.new, *status.missing)}
    for file, md5 in files.items():
        if md5 in unpushed and not matches(objects.cached(md5), md5):
            if not matches(file, md5):
                raise UserError(f"DVC has no intact copy of {file} to push. Put the file back, and run: dvc add data")
            objects.store(md5, file.read_bytes())
