"""Forks a process for each command that sitecustomize.py hands over, with the large libraries already imported.

In a run as brief as the tests', importing them is most of the time. txst itself is imported afresh in each process.
"""

import atexit
import gc
import json
import logging
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module

import kubernetes
import numpy as np
import psutil
import torch

LIBRARIES = """
boto3 dvc.repo.datasets dvc.repo.init dvc.repo.plots dvc.repo.reproduce dvc.scm great_expectations kfp.compiler
kfp.local kfp.dsl.executor mlflow mlflow.pyfunc mlflow.store.tracking.sqlalchemy_store networkx onnx open_clip
pyarrow.dataset pyarrow.parquet pygit2 s3fs scipy.stats sklearn.linear_model timm typer
transformers.modeling_utils transformers.models.auto.modeling_auto transformers.models.auto.tokenization_auto
""".split()


def die_with(connection):
    """The stand-in process was killed, so this one and its children are too."""
    connection.recv(1)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def run(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False) for number in (1, 2))  # noqa: SIM115
    words, folder, environment = json.loads(connection.makefile().readline())
    connection.sendall(b"%d\n" % os.getpid())
    threading.Thread(target=die_with, args=[connection], daemon=True).start()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for module in (kubernetes.config, kubernetes.config.kube_config):  # they read it once, when imported
        module.KUBE_CONFIG_DEFAULT_LOCATION = environment.get("KUBECONFIG", "~/.kube/config")
    os.execv = lambda _, command: sys.exit(subprocess.call(command))  # this process must stay, to report the status
    torch.seed()
    np.random.seed()
    is_module = words[0] == "-m"
    sys.path[:1] = [folder] * is_module + environment["PYTHONPATH"].split(os.pathsep)
    sys.argv = words[is_module:]
    try:
        start = partial(runpy.run_module, alter_sys=True) if is_module else runpy.run_path
        start(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return 1 if isinstance(ending.code, str) else ending.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def main(address):
    gc.disable()
    for name in LIBRARIES:
        import_module(name)
    logging.captureWarnings(False)  # Great Expectations turns it on, which would hide every command's warnings
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        while True:
            with listener.accept()[0] as connection:
                if not os.fork():
                    status = run(connection)
                    atexit._run_exitfuncs()
                    sys.stdout.flush()
                    sys.stderr.flush()
                    connection.sendall(b"%d\n" % status)
                    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
