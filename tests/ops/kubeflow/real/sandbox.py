"""What stands for a container: a process with a root folder, a process tree and a user of its own."""

import sys
from pathlib import Path

from tests.servers import program
from tests.support import BIN, ROOT

# What every image holds. The rest of this machine's disk is out of sight.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.base_prefix, BIN.parent, ROOT / "txst")
SERVICES = (
    "localhost",
    "mlflow.team",
    "seaweedfs.kubeflow",
    "seaweedfs.kubeflow.svc",
    "metadata-grpc-service.kubeflow.svc.cluster.local",
    "ml-pipeline.kubeflow.svc.cluster.local",
)


def write_hosts(path, *names):
    path.write_text(f"127.0.0.1 {' '.join((*SERVICES, *names))}\n")
    return path


def contained(command, mounts, *, user=0, groups=(), hostname="localhost", folder="/"):
    """`mounts` maps a path inside to one outside. When the first process ends, so do all the others."""
    options = [program("bwrap"), "--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", hostname]
    options += ["--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
    for writable in ("/tmp", "/var/tmp", "/dev/shm", "/home/txst"):
        options += [*_parents(writable), "--perms", "1777", "--tmpfs", writable]
    for path in SYSTEM:
        options += [*_parents(path), "--ro-bind-try", path, path]
    for inside, outside in sorted(mounts.items()):
        options += [*_parents(inside), "--bind", outside, inside]
    identity = [f"--reuid={user}", f"--regid={user}", f"--groups={','.join(map(str, (user, *groups)))}"]
    return list(map(str, [*options, "--chdir", folder, "setpriv", *identity, "--no-new-privs", "--", *command]))


def _parents(path):
    """bubblewrap would make them for root alone."""
    return [word for parent in reversed(Path(path).parents[:-1]) for word in ("--dir", parent)]
