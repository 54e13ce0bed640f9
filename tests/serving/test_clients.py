"""Requests as browsers, Triton's client and proxies send them."""

import base64
import gzip
import http.client
import io
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
import requests
from PIL import Image

from tests.servers import txst_serve
from tests.support import ROOT

CASES = ROOT / "tests" / "cases"
DATA_URL = json.loads((CASES / "base64-data-url/body.json").read_bytes())["dataframe_records"][0]["image"]
BASE64 = DATA_URL.partition(",")[2]
PREFIX = "/team/txst"


@pytest.fixture(scope="module")
def server(exported, tmp_path_factory):
    options = "--model", exported, "--name", "txst", "--max-megabytes", 1
    with txst_serve(tmp_path_factory.mktemp("serve"), *options) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def body_of(image):
    tensors = {"image": image, "style": "Red"}.items()
    return json.dumps({"inputs": [{"name": n, "shape": [1], "datatype": "BYTES", "data": [v]} for n, v in tensors]})


def infer(server, body, encoding=""):
    return requests.post(f"{server.url}/v2/models/txst/infer", body, headers={"Content-Encoding": encoding})


def pixels(reply):
    assert reply.ok, reply.text
    return Image.open(io.BytesIO(base64.b64decode(reply.json()["outputs"][0]["data"][0]))).tobytes()


def test_every_spelling_of_base64_gives_the_same_picture(server):
    photo, expected = base64.b64decode(BASE64), pixels(infer(server, body_of(BASE64)))
    url_safe, in_lines = base64.urlsafe_b64encode(photo).decode().rstrip("="), base64.encodebytes(photo).decode()
    for image in (DATA_URL, url_safe, in_lines, f"DATA:image/jpeg;name=a.jpg;base64,{quote(BASE64)}"):
        assert pixels(infer(server, body_of(image))) == expected
    form = requests.post(f"{server.url}/v1/stylize", {"style": "Red", "format": "png"}, files={"image": DATA_URL})
    assert Image.open(io.BytesIO(form.content)).tobytes() == expected
    assert "fetches none" in infer(server, body_of(f"{server.url}/photo.jpg")).json()["error"]


def test_a_compressed_body_is_painted_and_limited_as_it_inflates(server):
    body = body_of(BASE64).encode() + b" " * 600_000
    joined = gzip.compress(body[:99]) + gzip.compress(body[99:])
    for packed, encoding in ((gzip.compress(body), "gzip"), (zlib.compress(body), "Deflate"), (joined, "gzip")):
        assert pixels(infer(server, packed, encoding)) == pixels(infer(server, body))
    refused = {
        "limit of 1 MB": (gzip.compress(body + b" " * 600_000), "gzip", 413),
        "5,000 values": (gzip.compress(b"[" + b"0," * 9000), "gzip", 413),
        "cut short": (gzip.compress(body)[:-9], "gzip", 400),
        "not compressed": (body[:999], "gzip", 400),
        "gzip or deflate": (body[:999], "br", 415),
    }
    for cause, (packed, encoding, status) in refused.items():
        reply = infer(server, packed, encoding)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


def test_the_models_configuration_is_in_tritons_words(server):
    config = requests.get(f"{server.url}/v2/models/txst/config").json()
    assert config["input"][0] == {"name": "image", "data_type": "TYPE_STRING", "dims": [-1], "optional": False}
    assert {"name": "version", "data_type": "TYPE_INT64", "dims": [-1]} in config["output"]
    assert requests.get(f"{server.url}/v2/models/other/config").status_code == 404


def test_the_docs_work_behind_a_proxy_with_a_path_prefix(server, browser):
    outside = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{PREFIX}/"):
                outside.append(self.path)
                return self.send_error(404)
            (upstream := http.client.HTTPConnection(server.url.removeprefix("http://"))).request(
                "GET", self.path.removeprefix(PREFIX)
            )
            self.send_response((reply := upstream.getresponse()).status)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy, browser.new_page() as page:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{proxy.server_port}{PREFIX}/docs")
        (route := page.locator('.opblock:has([data-path="/v1/versions"])')).locator("[data-path]").click()
        route.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/v1/versions") as sent:
            route.get_by_role("button", name="Execute").click()
        assert (sent.value.json()["model"], outside) == ("txst", [])
        proxy.shutdown()
