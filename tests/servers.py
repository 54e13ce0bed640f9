"""Real servers on loopback, each ended when its test is."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support import BIN, free_port

S3_KEYS = {"AWS_ACCESS_KEY_ID": "test-access-id", "AWS_SECRET_ACCESS_KEY": "test-secret-8c1f"}


def optional_program(name):
    """One that CI does not install."""
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def program(name):
    """One that CI installs, and so requires."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("TXST_REQUIRE_SERVERS") else pytest.skip)(f"needs {name} on PATH")
    return path


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError(f"waited {seconds} s for {condition}")


def answers(url):
    with urllib.request.urlopen(url, timeout=5):
        return True


@contextmanager
def running(command, folder, **options):
    with (folder / f"{Path(command[0]).name}.log").open("ab") as log:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@contextmanager
def mlflow_server(folder, *options, environment=()):
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port := free_port(), "--workers", 1, *options]
    with running(
        command, folder, env={**os.environ, **dict(environment), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    ):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield port


@contextmanager
def served(model, tracking_uri, folder):
    """Yields the address of a model's server, which has only the model's own requirements, and no hub or workspace."""
    import mlflow

    source = mlflow.MlflowClient(tracking_uri, tracking_uri).get_model_version_by_alias(*model[8:].split("@")).source
    needs = mlflow.artifacts.download_artifacts(f"{source}/requirements.txt", tracking_uri=tracking_uri)
    with served_here(model, tracking_uri, folder, environment_with(folder / "venv", "-r", needs).parent) as url:
        yield url


@contextmanager
def served_here(model, tracking_uri, folder, own=BIN):
    """The same, from the environment whose programs are in `own`."""
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri, "HF_HUB_OFFLINE": "1", "PYTHONPATH": ""}
    environment["PATH"] = f"{own}{os.pathsep}{os.defpath}"
    command = [own / "mlflow", "models", "serve", "-m", model, "--env-manager", "local", "-p", port := free_port()]
    with running(command, folder, env=environment) as process:
        wait_until(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}/ping"))
        assert process.poll() is None, (folder / "mlflow.log").read_text()
        yield f"http://127.0.0.1:{port}/invocations"


@dataclass
class TxstServer:
    url: str
    process: psutil.Popen
    log: Path

    def metric(self, name):
        """The sum of the samples whose lines start so."""
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            return sum(float(line.split()[-1]) for line in reply.read().decode().splitlines() if line.startswith(name))


@contextmanager
def txst_serve(folder, *options, python=BIN / "python", environment=()):
    command = [python, "-m", "txst", "serve", "--port", port := free_port(), *options]
    with running(command, folder, env=os.environ | {"TXST_SERVE_CACHE": str(folder)} | dict(environment)) as process:
        server = TxstServer(f"http://127.0.0.1:{port}", process, folder / "python.log")
        wait_until(lambda: process.poll() is not None or answers(f"{server.url}/health"))
        assert process.poll() is None, server.log.read_text()
        yield server


def environment_with(folder, *requirements):
    """Returns the Python of a new virtual environment."""
    subprocess.run([BIN / "uv", "venv", "-q", "--python", BIN / "python", folder], check=True)
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", folder, *requirements], check=True)
    return folder / "bin" / "python"


@contextmanager
def postgresql():
    """Yields its URI. It refuses to run as root."""
    user, port = {"user": "nobody"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        subprocess.run([program("initdb"), "-NU", "test", "-E", "UTF8", "db"], cwd=name, check=True, **user)
        with running([program("postgres"), "-FD", "db", "-h", "127.0.0.1", "-p", port, "-k", ""], Path(name), **user):
            ready = [program("pg_isready"), "-qh", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg2://test@127.0.0.1:{port}/postgres"


@contextmanager
def seaweedfs(folder, s3_port=None):
    """Yields its S3 port, and has the bucket `team`."""
    import s3fs

    access, secret = S3_KEYS.values()
    user = {"name": "test", "credentials": [{"accessKey": access, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [user]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    ports["s3.port"] = s3_port or ports["s3.port"]
    flags = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=127.0.0.1 -s3.port.iceberg=0 -s3.config=keys.json"
    flags += " -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=40"
    with running([program("weed"), "server", *flags.split(), *(f"-{k}={port}" for k, port in ports.items())], folder):
        wait_until(lambda: answers(f"http://127.0.0.1:{ports['s3.port']}/healthz"))
        s3 = s3fs.S3FileSystem(key=access, secret=secret, endpoint_url=f"http://127.0.0.1:{ports['s3.port']}")
        s3.mkdir("team")
        wait_until(lambda: s3.pipe_file("team/probe", bytes(2**16)) or True)  # its volume server joins last
        yield ports["s3.port"]


class Cable:
    """Passes connections on to a port, until it is unplugged."""

    def __init__(self, port):
        self.target, self.plugged_in, self.sockets = ("127.0.0.1", port), True, set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def unplug(self):
        self.plugged_in = False
        for end in list(self.sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near = self.listener.accept()[0]
            if not self.plugged_in:
                near.close()
                continue
            far = socket.create_connection(self.target)
            self.sockets |= {near, far}
            for ends in ((near, far), (far, near)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while chunk := source.recv(2**20):
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        self.sockets.discard(source)
