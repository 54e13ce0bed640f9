"""What a team sets up around Kubeflow, for the real programs and for the stand-in alike."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from txst.ops.dvc import versioning

S3_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "3",  # SeaweedFS now and then answers parallel puts with "try again"
    "AWS_RETRY_MODE": "standard",
}


def set_remote(workspace, url):
    with versioning.dvc(workspace) as repo, repo.config.edit() as config:
        config["remote"]["storage"], config["core"]["remote"] = {"url": url}, "storage"


@contextmanager
def webhook(posts):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook-secret-77"
        server.shutdown()
