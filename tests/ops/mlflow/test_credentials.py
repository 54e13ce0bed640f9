"""Which credentials reach which of two servers on loopback, through MLflow's own client."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from tests.support import params
from txst.ops.mlflow import credentials
from txst.ops.mlflow.registry import Registry


@contextmanager
def listening(heard):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_target_gets_its_own_credentials_and_never_the_main_registrys(blank_workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "staging")
    monkeypatch.setenv(credentials.PROVIDER_VARIABLE, credentials.PROVIDER)  # so that it is unset afterwards
    monkeypatch.delenv(credentials.PROVIDER_VARIABLE)
    with listening(main := []) as main_uri, listening(other := []) as uri:
        registry = Registry(blank_workspace, params(registry__targets={"live": {"uri": uri}}).registry, main_uri)
        target = registry.target("live")
        target.model()
        get_artifact_repository("mlflow-artifacts:/0/run", target.uri).list_artifacts()
        monkeypatch.setenv("TXST_REGISTRY_LIVE_TOKEN", "production")
        for each in (target, registry):
            each.model()
    assert (main, other[-1], set(other[:-1])) == (["Bearer staging"], "Bearer production", {None})
    assert len(other) >= 3 and credentials.PROVIDER_VARIABLE not in credentials.users_environment()
