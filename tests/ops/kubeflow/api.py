"""A stub of Kubeflow Pipelines' REST API, over TLS. It is held to what the real server said, in records.json."""

import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.servers import program
from tests.support import edit_settings


class Api(BaseHTTPRequestHandler):
    def answer(self):
        url, known = urlsplit(self.path), self.server.known
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        kind, name, action = re.fullmatch(r"/apis/v2beta1/(\w+)/?([^:]*):?(\w*)", url.path).groups()
        items, reply = known.setdefault(kind, {}), {}
        if (self.headers["Authorization"], self.headers["Cookie"]) != ("Bearer token", "session=cookie"):
            return self.send_error(401)
        if kind == "healthz":
            reply = {"tag_name": self.server.release, "multi_user": True}
        elif action:
            items[name] |= {"mode": action.upper(), "status": f"{action.upper()}D"}
        elif self.command == "DELETE":
            del items[name]
        elif self.command == "POST":
            name, key = f"{kind}-{len(items)}", {"recurringruns": "recurring_run_id"}.get(kind, f"{kind[:-1]}_id")
            own = {"runs": {"state": self.server.state}, "recurringruns": {"status": "ENABLED"}}.get(kind, {})
            reply = items[name] = {**body, key: name, **own}
        elif name:
            reply = items[name]
        else:
            rules = json.loads(parse_qs(url.query).get("filter", ["{}"])[0]).get("predicates", ())
            found = [item for item in items.values() if all(item.get(r["key"]) == r["stringValue"] for r in rules)]
            reply = {kind.replace("recurringruns", "recurringRuns"): found, "total_size": len(found)} if found else {}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.page or json.dumps(reply).encode())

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
        server.release, server.page = "2.17.0", None  # with a page, it answers everything with that
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {"TOKEN": "token", "COOKIE": "session=cookie", "CA_FILE": folder / "ca.pem"}.items():
            monkeypatch.setenv(f"TXST_KFP_{name}", str(value))
        edit_settings(params, {"cluster.host": f"https://127.0.0.1:{server.server_port}"})
        yield server
        server.shutdown()
