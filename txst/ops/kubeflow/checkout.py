"""From a git revision to a task's own copy of the workspace, and what must be pushed for that to work."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from txst.errors import UserError, without_credentials
from txst.ops.dvc import versioning, working_copy
from txst.ops.dvc.storage import with_retries
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.config import Cluster
from txst.ops.workspace.git import GitState
from txst.ops.workspace.request import RunRequest

SCRATCH_VARIABLE = "TXST_SCRATCH"
FOLDER_VARIABLE = "TXST_FOLDER"  # of the workspace in its repository
# git reads the token from the environment itself, so it is in no command line and no file.
_HELPER = '!f() { test "$1" = get && printf "username=%s\\npassword=%s\\n" "${GIT_USERNAME:-git}" "$GIT_TOKEN"; }; f'


def resolve(repository: str, revision: str, release_branch: str) -> GitState:
    """A commit counts as on the release branch only while it is that branch's head."""
    lines = _with_token(Path.cwd(), "ls-remote", "--heads", "--tags", "--", repository).splitlines()
    names = {ref: commit for commit, ref in (line.split("\t") for line in lines)}
    refs = (f"refs/heads/{revision}", f"refs/tags/{revision}^{{}}", f"refs/tags/{revision}")
    commit = next((names[ref] for ref in refs if ref in names), revision)
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise UserError(f'{repository} has no branch or tag "{revision}". Push it, or give a whole commit hash.')
    branch = next((name for name in (revision, release_branch) if names.get(f"refs/heads/{name}") == commit), None)
    return GitState(commit=commit, branch=branch, uncommitted=())


@contextmanager
def cloned(request: RunRequest) -> Iterator[Workspace]:
    """Clones the run's commit into a temporary folder, which is the working directory during the block."""
    assert request.repository and request.git and request.git.commit
    if not os.access(scratch := os.environ.get(SCRATCH_VARIABLE) or Path.cwd(), os.W_OK):
        raise UserError(
            f"User {os.getuid()} cannot write to {scratch}. A new volume belongs to root, and Kubeflow Pipelines sets "
            "no fsGroup. Have Argo set one (`Scratch volumes` in docs/cluster.md), or set `scratch` to null."
        )
    with tempfile.TemporaryDirectory(dir=scratch) as folder, chdir(folder):
        top = Path.cwd()
        git.git(top, "init", "-q")
        _with_token(top, "fetch", "-q", "--depth=1", "--", request.repository, request.git.commit)
        git.git(top, "checkout", "-q", "--detach", "FETCH_HEAD")
        if Workspace.around(root := top / request.folder) != Workspace(root):
            where = f"in {request.folder}" if request.folder else "at its top"
            raise UserError(
                f"{request.repository} has no txst workspace {where}. "
                "If the workspace is in another folder, compile the pipeline again from there."
            )
        os.chdir(root)
        yield Workspace(root)


def fetch_history(root: Path, commit: str) -> None:
    """Unshallows the clone of a task or a CI job, which starts with only its last commit."""
    if git.git(root, "rev-parse", "--is-shallow-repository") == "true":
        repository = RunRequest.current().repository or "origin"
        _with_token(root, "fetch", "-q", "--unshallow", "--", repository, git.git(root, "rev-parse", commit))


def follow_branch(workspace: Workspace, repository: str, branch: str) -> None:
    """Sets up a task's clone, which is at the head of `branch`, for pulling and pushing."""
    root = workspace.root
    git.git(root, "remote", "add", "-t", branch, "--", "origin", repository)
    git.git(root, "update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    git.git(root, "checkout", "-q", "-B", branch, "--track", f"origin/{branch}")
    if "GIT_TOKEN" in os.environ:
        git.git(root, "config", "credential.helper", _HELPER)


def repository_of(workspace: Workspace, cluster: Cluster) -> str:
    if not (url := cluster.repository or git.git(workspace.root, "remote", "get-url", "origin", check=False)):
        raise UserError("Tasks on a cluster clone the workspace. Add a git remote origin, or set cluster.repository.")
    return without_credentials(url) if url.startswith("http") else url


def ssh_fault(repository: str, cluster: Cluster) -> str | None:
    """Why tasks cannot clone over SSH, if so. GIT_SSH_COMMAND shows that the team has given them a key."""
    is_ssh = re.match(r"(git\+)?ssh(\+git)?://|[^/:]{2,}:(?!//)", repository)
    if not is_ssh or "GIT_SSH_COMMAND" in (*cluster.environment, *cluster.secret_keys):
        return None
    return (
        f"Tasks cannot clone {repository}, because the image has no SSH client and no key. "
        "Set cluster.repository to its HTTPS address, and put GIT_TOKEN in the secret."
    )


def require_pushed(workspace: Workspace) -> GitState:
    """A cluster sees only what git's and DVC's remotes hold."""
    state = git.state(workspace.root)
    if changed := state.uncommitted:
        raise UserError(f"{changed[0]} has uncommitted changes, which the cluster cannot see. Commit and push.")
    versioning.require_remotes(workspace, "A run on Kubeflow")
    git.git(workspace.root, "fetch", "-q", "--prune", "origin")
    if not git.git(workspace.root, "branch", "--remotes", "--contains", "HEAD", "origin/*"):
        raise UserError("This commit is not pushed, so the cluster cannot see it. Run: git push -u origin HEAD")
    if edited := working_copy.unversioned_files(workspace):
        raise UserError(
            f"{edited[0]} is not versioned. Run `dvc add data`, commit, `dvc push data.dvc` and `git push`."
        )
    data = [versioning.data_hash(workspace)]
    if not with_retries(lambda: versioning.is_pushed(workspace, data), "reach DVC's remote", 0):
        raise UserError("The data is not pushed, so the cluster cannot see it. Run: dvc push data.dvc")
    return state


def _with_token(folder: Path, *arguments: str) -> str:
    return git.git(folder, *(("-c", f"credential.helper={_HELPER}") if "GIT_TOKEN" in os.environ else ()), *arguments)
