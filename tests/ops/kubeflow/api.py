"""A stub of Kubeflow Pipelines' REST API, over TLS."""

import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.servers import program
from txst.ops.workspace.editing import edit_settings


class Api(BaseHTTPRequestHandler):
    def answer(self):
        url, known = urlsplit(self.path), self.server.known
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        kind, name, action = re.fullmatch(r"/apis/v2beta1/(\w+)/?([^:]*):?(\w*)", url.path).groups()
        items, reply = known.setdefault(kind, {}), {}
        if (self.headers["Authorization"], self.headers["Cookie"]) != ("Bearer token", "session=cookie"):
            return self.send_error(401)
        if action:
            items[name]["status"] = f"{action.upper()}D"
        elif self.command == "DELETE":
            del items[name]
        elif self.command == "POST":
            name, key = f"{kind}-{len(items)}", {"recurringruns": "recurring_run_id"}.get(kind, f"{kind[:-1]}_id")
            reply = items[name] = {**body, key: name, "state": self.server.state}
        elif name:
            reply = items[name]
        else:
            rules = json.loads(parse_qs(url.query).get("filter", ["{}"])[0]).get("predicates", ())
            found = [item for item in items.values() if all(item.get(r["key"]) == r["stringValue"] for r in rules)]
            reply = {kind.replace("recurringruns", "recurringRuns"): found}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = answer


@contextmanager
def kubeflow_api(params, folder, monkeypatch):
    """Points `params` and the environment at the stub."""
    options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    subprocess.run(
        [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.socket, server.known, server.state = tls.wrap_socket(server.socket, server_side=True), {}, "SUCCEEDED"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {"TOKEN": "token", "COOKIE": "session=cookie", "CA_FILE": folder / "ca.pem"}.items():
            monkeypatch.setenv(f"TXST_KFP_{name}", str(value))
        edit_settings(params, {"cluster.host": f"https://127.0.0.1:{server.server_port}"})
        yield server
        server.shutdown()
