"""`txst serve` as the serving image has it, on a real MLflow server: with clients, KServe's own, and a browser."""

import base64
import gzip
import http.client
import io
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import requests
from mlflow import MlflowClient
from PIL import Image
from playwright.sync_api import expect
from skimage import data

from tests.servers import S3_KEYS, Cable, environment_with, mlflow_server, seaweedfs, txst_serve, wait_until
from tests.support import ROOT, picture
from txst import Stylizer
from txst.ops import checksums
from txst.style.images import jpeg_bytes
from txst.style.provenance import provenance_in

PHOTO = jpeg_bytes(picture(1))
ODD_NAME = "<img src=x onerror=alert(1)> O'Neill"
TOKEN = {"Authorization": "Bearer open-sesame"}
KSERVE_CLIENT = """
import asyncio, base64, sys, numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput

async def main(url, photo):
    client, headers = InferenceRESTClient(RESTConfig(protocol="v2")), {"Authorization": "Bearer open-sesame"}
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "txst")
    style = InferInput("style", [1], "BYTES", ["Red"])
    plain = [InferInput("image", [1], "BYTES", [base64.b64encode(photo).decode()]), style]
    reply = await client.infer(url, InferRequest("txst", plain), "txst", dict(headers))
    print(reply.get_output_by_name("image").data[0])
    image, seed = InferInput("image", [1], "BYTES"), InferInput("seed", [1], "INT64")
    image.set_data_from_numpy(np.array([photo], dtype=object))
    seed.set_data_from_numpy(np.array([0]))
    outputs = [RequestedOutput("image"), RequestedOutput("version", {"binary_data": True})]
    request = InferRequest("txst", [image, seed, style], request_outputs=outputs)
    reply = await client.infer(url, request, "txst", dict(headers))
    print(reply.get_output_by_name("image").data[0], *reply.get_output_by_name("version").data)

asyncio.run(main(sys.argv[1], sys.stdin.buffer.read()))
"""


@dataclass
class Registry:
    client: MlflowClient
    cable: Cable
    models: dict[int, Stylizer]

    def point(self, alias, number):
        self.client.set_registered_model_alias("txst", alias, str(number))

    def pixels(self, number, style="Red", **options):
        return self.models[number].stylize(Image.open(io.BytesIO(PHOTO)), style, **options).tobytes()


@pytest.fixture(scope="module")
def registry(exported, tmp_path_factory):
    """Version 2 has the styles of version 1 swapped, and version 3 is damaged."""
    folder, models = tmp_path_factory.mktemp("registry"), {}
    with mlflow_server(folder) as port:
        client = MlflowClient(*[f"http://127.0.0.1:{port}"] * 2)
        client.create_registered_model("txst")
        for number in (1, 2, 3):
            own = shutil.copytree(exported, folder / str(number))
            info = json.loads((own / "export" / "styles.json").read_bytes())
            red, blue = list(info["embeddings"].values())[:: -1 if number == 2 else 1]
            info["embeddings"] = {"Red": red, "Blue": blue, ODD_NAME: blue}
            info["styles"].append({"name": ODD_NAME})
            (own / "export" / "styles.json").write_text(json.dumps(info))
            checksums.write(own)
            models[number] = Stylizer.load(own)
            if number == 3:
                (own / "export" / "tile.onnx").write_bytes((own / "export" / "tile.onnx").read_bytes()[:-9] + bytes(9))
            client.log_artifacts((run := client.create_run("0").info).run_id, str(own), "model/artifacts/model")
            verdict = json.dumps({"outcome": "promoted", "reasons": ["It is <b>bluer</b>."]})
            client.create_model_version("txst", f"{run.artifact_uri}/model", run.run_id, {"txst.verdict": verdict})
        (registry := Registry(client, Cable(port), models)).point("champion", 1)
        registry.point("challenger", 2)
        yield registry


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    return environment_with(
        tmp_path_factory.mktemp("slim"), "--no-deps", "-r", ROOT / "deploy/serving/requirements.lock"
    )


@contextmanager
def started(registry, slim, folder, *options):
    environment = {
        "MLFLOW_TRACKING_URI": registry.cable.url,
        "PYTHONPATH": str(ROOT),
        "TXST_SERVE_TOKEN": "open-sesame",
        "TXST_APPROVER_TOKEN": "approver",
    }
    with txst_serve(folder, "--poll-seconds", 0.3, *options, python=slim, environment=environment) as server:
        yield server


@pytest.fixture(scope="module")
def server(registry, slim, tmp_path_factory):
    limits = "--max-megabytes", 2, "--queue", 12
    with started(registry, slim, tmp_path_factory.mktemp("serve"), *limits, "--record", "record") as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def stylize(server, content=PHOTO, files=(), headers=(), **fields):
    form = {"style": "Red", "format": "png"} | fields
    return requests.post(
        f"{server.url}/v1/stylize", form, files=[("image", content), *files], headers=TOKEN | dict(headers)
    )


def rate(server, request_id, rating="bad"):
    return requests.post(f"{server.url}/v1/feedback", json={"id": request_id, "rating": rating}, headers=TOKEN)


def recorded(server, request_id):
    texts = (gzip.decompress(path.read_bytes()) for path in server.log.parent.glob("record/txst/*/*/*.gz"))
    return [line for text in texts for line in map(json.loads, text.splitlines()) if line["id"] == request_id]


def logged(server, request_id):
    return [json.loads(line) for line in server.log.read_text().splitlines() if f'"id":"{request_id}"' in line]


def pixels(content):
    return Image.open(io.BytesIO(content)).tobytes()


def blank_png(width, height):
    Image.new("1", (width, height)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def animation(count, size=(32, 24), image_format="GIF"):
    first, *rest = (Image.new("L", size, 50 * place % 256) for place in range(count))
    first.save(buffer := io.BytesIO(), image_format, append_images=rest, duration=70)
    return buffer.getvalue()


def begin(server, content):
    """Sends a request, and returns its connection without waiting for the reply."""
    made = requests.Request("POST", server.url, TOKEN, {"image": content}, {"style": "Red", "brush": 1}).prepare()
    (connection := http.client.HTTPConnection(server.url.removeprefix("http://"))).request(
        "POST", "/v1/stylize", made.body, made.headers
    )
    return connection


def test_the_serving_image_has_none_of_the_trainings_libraries(slim):
    installed = {path.name.partition("-")[0] for path in slim.parents[1].glob("lib/*/site-packages/*.dist-info")}
    assert "openvino" in installed and installed.isdisjoint({"torch", "dvc", "kfp", "transformers", "pandas"})


def test_each_route_paints_what_the_library_does(server, registry):
    painting = picture(5, tint=(0, 0, 255))
    painting.save(file := io.BytesIO(), "PNG")
    options = {"strength": 0.8, "seed": 3, "brush": 2}
    reply = stylize(
        server, files=[("style_image", file.getvalue())], style=["Red:9, Blue:1"], style_image_weight=2, **options
    )
    assert pixels(reply.content) == registry.pixels(1, {"Red": 9, "Blue": 1}, style_image=[(painting, 2)], **options)
    assert (
        reply.headers["X-Txst-Version"] == "1" and stylize(server, format=None).headers["Content-Type"] == "image/jpeg"
    )

    row = {"image": base64.b64encode(PHOTO).decode(), "style": "Red:9, Blue:1"}
    columns, split = {name: [value] for name, value in row.items()}, {"columns": [*row], "data": [[*row.values()]]}
    for body in ({"dataframe_records": [row]}, {"dataframe_split": split}, {"inputs": columns}, {"instances": [row]}):
        (answer,) = requests.post(f"{server.url}/invocations", json=body, headers=TOKEN).json()["predictions"]
        assert pixels(base64.b64decode(answer.pop("image"))) == registry.pixels(1, {"Red": 9, "Blue": 1})
        assert answer == {"version": 1}
    assert "/v1/stylize" in requests.get(f"{server.url}/openapi.json").json()["paths"]
    assert server.metric('txst_requests_total{route="/invocations",status="200",version="1"}') == 4


def test_each_route_takes_the_controls(server, registry):
    mask, options = Image.linear_gradient("L").resize(picture(1).size), {"keep_colours": 0.5, "spare_faces": True}
    mask.save(file := io.BytesIO(), "PNG")
    files = [("mask", file.getvalue()), ("region", file.getvalue())]
    reply = stylize(server, files=files, region_style="Blue", **options)
    assert pixels(reply.content) == registry.pixels(1, mask=mask, regions=[(mask, "Blue")], **options)
    assert pixels(stylize(server, keep_colours="true").content) == registry.pixels(1, keep_colours=1)
    encoded = {"image": base64.b64encode(PHOTO).decode(), "mask": base64.b64encode(file.getvalue()).decode()}
    body = {"instances": [encoded | options | {"style": "Red"}]}
    (answer,) = requests.post(f"{server.url}/invocations", json=body, headers=TOKEN).json()["predictions"]
    assert pixels(base64.b64decode(answer["image"])) == registry.pixels(1, mask=mask, **options)


@pytest.mark.parametrize(
    ("given", "status", "cause"),
    [
        ({"content": b"no picture"}, 400, "not an image"),
        ({"content": PHOTO[:2000]}, 400, "truncated"),
        ({"content": blank_png(9000, 9000)}, 413, "50 megapixels"),
        ({"content": blank_png(4000, 4000), "brush": 0.5}, 413, "64 megapixels"),
        ({"content": bytes(3_000_000)}, 413, "2 MB"),
        ({"content": animation(60, (1000, 1000))}, 413, "60 megapixels"),
        ({"content": animation(800, (1, 1))}, 413, "52 megapixels"),
        ({"content": animation(2), "format": "jpeg"}, 400, "2 frames"),
        ({"content": b"\0\0\0\x20ftypisom" + bytes(99)}, 400, "txst stylize clip.mp4"),
        ({"style": "Picasso"}, 400, "No style matches"),
        ({"style": ""}, 400, "Give a style"),
        ({"strength": 2}, 400, "strength"),
        ({"files": [("mask", blank_png(10, 90))]}, 400, "the same proportions"),
        ({"files": [("mask", blank_png(9000, 9000))]}, 413, "mask: too large"),
        ({"files": [("region", blank_png(9, 9))]}, 400, "one region_style"),
        ({"seed": "one"}, 400, "seed"),
        ({"strenght": 0.2}, 400, 'no field "strenght"'),
        ({"files": [("image", PHOTO)]}, 400, 'one "image"'),
    ],
)
def test_a_bad_request_gets_its_cause(server, given, status, cause):
    reply = stylize(server, **given)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


@pytest.mark.parametrize(("given", "in_a_row"), [("GIF", "PNG"), ("TIFF", "TIFF")])
def test_each_route_paints_every_frame(server, given, in_a_row):
    reply = stylize(server, content := animation(3, image_format=given), format=None)
    row = {"image": base64.b64encode(content).decode(), "style": "Red"}
    rows = requests.post(f"{server.url}/invocations", json={"dataframe_records": [row]}, headers=TOKEN).json()
    tensors = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [value]} for name, value in row.items()]
    inferred = requests.post(f"{server.url}/v2/models/txst/infer", json={"inputs": tensors}, headers=TOKEN).json()
    files = reply.content, *map(base64.b64decode, (rows["predictions"][0]["image"], inferred["outputs"][0]["data"][0]))
    images = [Image.open(io.BytesIO(file)) for file in files]
    assert [(image.format, image.n_frames) for image in images] == [(given, 3), (in_a_row, 3), (in_a_row, 3)]
    assert provenance_in(images[0]).request_id == reply.headers["X-Request-ID"]


def test_the_page_shows_an_animation_and_names_the_command_for_a_video(server, browser):
    page = browser.new_context(extra_http_headers=TOKEN).new_page()
    page.set_default_timeout(60_000)
    page.goto(server.url)
    page.set_input_files("#photo", {"name": "clip.mp4", "mimeType": "video/mp4", "buffer": bytes(9)})
    expect(page.get_by_role("alert")).to_contain_text("txst stylize clip.mp4")
    page.set_input_files("#photo", {"name": "clip.gif", "mimeType": "image/gif", "buffer": animation(3)})
    page.get_by_role("button", name="Red", exact=True).click()
    with page.expect_download() as download:
        page.locator("#champion").get_by_text("Download").click()
    assert download.value.suggested_filename.endswith(".gif") and Image.open(download.value.path()).n_frames == 3
    expect(page.locator("#champion .after")).to_have_js_property("naturalWidth", 32)


def test_bad_rows_an_endless_body_and_a_missing_token_are_refused(server):
    good, url = {"image": base64.b64encode(PHOTO).decode(), "style": "Red"}, f"{server.url}/invocations"
    for rows in ([good | {"style": 5}], [good | {"style": ["Red"]}], [good | {"image": 5}], [5], "x", [good] * 65):
        reply = requests.post(url, json={"dataframe_records": rows}, headers=TOKEN)
        assert (reply.status_code, reply.json()["error_code"]) == (400, "BAD_REQUEST")
    chunks = (bytes(100_000) for _ in range(25))
    assert requests.post(url, chunks, headers=TOKEN | {"Content-Type": "application/json"}).status_code == 413
    for headers in ({}, {"Authorization": "Bearer open"}):
        assert requests.get(f"{server.url}/v1/styles", headers=headers).status_code == 401


def test_a_full_queue_refuses_and_work_stops_when_its_clients_have_gone(server):
    """Painting these to the end would take many minutes."""
    large, cheap = blank_png(7000, 7000), blank_png(2000, 2000)
    connections = [begin(server, large) for _ in range(4)]
    wait_until(lambda: server.metric("txst_queue_length") == 4)
    assert "many large requests" in stylize(server, large).json()["error"] and stylize(server).ok
    connections += [begin(server, cheap) for _ in range(8)]
    wait_until(lambda: server.metric("txst_queue_length") == 12)
    assert stylize(server).status_code == 429
    for connection in connections:
        connection.close()
    wait_until(lambda: server.metric("txst_queue_length") == 0, 60)
    assert server.metric('txst_requests_total{route="/v1/stylize",status="499"') >= 4


def test_stalled_uploads_hold_no_place_in_the_queue(server):
    connections = [http.client.HTTPConnection(server.url.removeprefix("http://")) for _ in range(40)]
    for connection in connections:
        connection.request("POST", "/invocations", b"{", TOKEN | {"Content-Length": "1000000"})
    assert stylize(server).ok and server.metric("txst_queue_length") == 0
    for connection in connections:
        connection.close()


def test_too_many_values_are_refused_before_they_are_built(server):
    def infer(body, length=None):
        headers = TOKEN | ({"Inference-Header-Content-Length": str(length)} if length else {})
        return requests.post(f"{server.url}/v2/models/txst/infer", body, headers=headers)

    tensor = {"name": "image", "shape": [1, 3, 600, 800], "parameters": {"binary_data_size": 1_440_000}}
    for kind in ("UINT8", "BYTES"):
        head = json.dumps({"inputs": [tensor | {"datatype": kind}]}).encode()
        assert "not as pixels" in infer(head + bytes(1_440_000), len(head)).json()["error"]
    assert infer(json.dumps({"inputs": [{}] * 300_000})).status_code == 413
    assert infer(b"{}", "9" * 5000).status_code == 400
    column = {"inputs": {"style": [0] * 300_000}}
    assert requests.post(f"{server.url}/invocations", json=column, headers=TOKEN).status_code == 413


def test_a_weight_can_be_sent_apart_from_its_text(server, registry):
    reply = stylize(server, style=["Red", "Blue", "Red"], style_weight=[4, 1, 5])
    assert pixels(reply.content) == registry.pixels(1, {"Red": 9, "Blue": 1})
    assert "one style_weight for each" in stylize(server, style_weight=[1, 2]).json()["error"]


def test_the_log_has_each_request_and_only_the_record_its_prompts(server):
    reply = stylize(server, style="in the style of blue:2, Red:1", headers={"X-Request-ID": "order/17"})
    made = provenance_in(Image.open(io.BytesIO(reply.content)))
    assert (reply.headers["X-Request-ID"], made.request_id, made.model, made.version) == (*["order/17"] * 2, "txst", 1)
    (line,) = wait_until(lambda: logged(server, "order/17"))
    assert line.keys() == {"format", "time", "id", "route", "status", "seconds", "version", "styles"}
    assert (line["route"], line["status"], line["version"], line["styles"]) == ("/v1/stylize", 200, 1, ["Blue", "Red"])

    refused = stylize(server, style='Frida\nKahlo "}' + "!" * 400).headers["X-Request-ID"]
    (line,) = wait_until(lambda: recorded(server, refused))
    assert (line["status"], line["prompts"]) == (400, ['Frida Kahlo "}' + "!" * 286])
    assert "Frida" not in server.log.read_text() and rate(server, refused).status_code == 404
    for wrong in ("<b>", "x" * 129):
        assert "X-Request-ID must have" in stylize(server, headers={"X-Request-ID": wrong}).json()["error"]


def test_a_request_takes_one_rating_and_bad_ones_are_refused(server):
    rated, url = stylize(server).headers["X-Request-ID"], f"{server.url}/v1/feedback"
    assert requests.post(url, json={"id": rated, "rating": "bad"}).status_code == 401
    for wrong in (5, "great", None, ["bad"]):
        assert "rating: Input should be 'good' or 'bad'" in rate(server, rated, wrong).json()["error"]
    bodies = (b"", b"[", b"\xff", json.dumps({"id": rated, "rating": "bad", "why": "x"}), bytes(2000))
    assert [requests.post(url, body, headers=TOKEN).status_code for body in bodies] == [400] * 4 + [413]
    assert [rate(server, rated, rating).status_code for rating in ("bad", "bad", "good")] == [200, 200, 409]
    wait_until(lambda: [line.get("rating") for line in recorded(server, rated)] == [None, "bad"])
    assert server.metric("txst_ratings_total") == 1


def test_only_an_approver_sees_the_challenger(server):
    approver = {"Authorization": "Bearer approver"}
    seen = [requests.get(f"{server.url}/v1/versions", headers=own).json()["challenger"] for own in (TOKEN, approver)]
    assert (seen[0], seen[1]["version"], stylize(server, role="challenger").status_code) == (None, 2, 403)


def test_with_no_token_it_stays_on_loopback_and_answers_no_other_site(exported, slim, tmp_path):
    command = [slim, "-m", "txst", "serve", "--model", exported, "--port", "0", "--host", "0.0.0.0"]
    refused = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1 and "needs a token" in refused.stderr
    with txst_serve(tmp_path, "--model", exported, python=slim, environment={"PYTHONPATH": str(ROOT)}) as server:
        own = [{}, {"Origin": server.url}, {"Host": "localhost:1"}, {"Host": "[::1]"}]
        others = [{"Origin": "https://example.com"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "example.com:8000"}]
        statuses = [requests.get(f"{server.url}/v1/styles", headers=headers).status_code for headers in own + others]
    assert statuses == [200] * 4 + [403] * 3


def test_kserves_own_client_gets_a_picture(server, registry, tmp_path):
    python = environment_with(tmp_path / "kserve", "kserve==0.21.0")
    printed = subprocess.run([python, "-c", KSERVE_CLIENT, server.url], input=PHOTO, stdout=subprocess.PIPE, check=True)
    by_json, by_binary, version = printed.stdout.split()
    painted = [pixels(base64.b64decode(file)) for file in (by_json, by_binary)]  # each file has its own request id
    assert (painted, version) == ([registry.pixels(1)] * 2, b"1")


def test_the_page(server, registry, browser, tmp_path):
    page, addresses = browser.new_context().new_page(), []
    page.on("request", lambda request: addresses.append(request.url))
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)

    def downloaded(role="champion"):
        expect(page.locator("#progress")).to_be_hidden()
        with page.expect_download() as download:
            page.locator(f"#{role}").get_by_text("Download").click()
        return pixels(Path(download.value.path()).read_bytes())

    page.goto(server.url)
    page.get_by_label("token").fill("approver")
    page.keyboard.press("Enter")
    expect(page.locator("#styles button")).to_have_text(["Red", "Blue", ODD_NAME])
    expect(page.locator("#styles img[src^='blob:']")).to_have_count(3)
    (tmp_path / "notes.jpg").write_text("no picture")
    page.set_input_files("#photo", tmp_path / "notes.jpg")
    page.get_by_label("A style", exact=True).fill("Red")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg: not an image")

    Image.open(io.BytesIO(PHOTO)).save(photo := tmp_path / "photo.png")
    page.set_input_files("#photo", photo)
    assert downloaded() == registry.pixels(1)
    expect(page.locator("#recorded")).to_have_text("Prompts and ratings are kept for 30 days. Photos are not kept.")
    with page.expect_response("**/v1/feedback") as sent:
        page.get_by_role("button", name="Good").click()
    expect(page.get_by_role("button", name="Good", pressed=True)).to_be_disabled()
    rating = wait_until(lambda: recorded(server, sent.value.json()["id"])[1:])[0]
    assert (rating["rating"], rating["styles"]) == ("good", ["Red"])
    page.get_by_role("button", name=ODD_NAME).press("Space")
    page.get_by_label("Weight of Red").press("End")
    page.set_input_files("#painting", photo)
    prompts = {"style": {"Red": 10, ODD_NAME: 5}, "style_image": [(Image.open(photo), 5)]}
    assert downloaded() == registry.pixels(1, **prompts)
    expect(page.get_by_role("button", name="Good", pressed=False)).to_be_enabled()
    page.get_by_label("Compare with the photo").fill("40")
    expect(page.locator("#champion .after")).to_have_css("clip-path", "inset(0px 0px 0px 40%)")

    page.get_by_role("switch").check()
    assert downloaded("challenger") == registry.pixels(2, **prompts)
    expect(page.get_by_label("Compare with the photo")).to_have_value("0")
    expect(page.locator("#verdict")).to_contain_text("version 2: promotedIt is <b>bluer</b>.")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.evaluate("document.querySelector('#prompt').scrollIntoView()")
    box = page.locator("#prompt").bounding_box()
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", [box["x"] + 9, box["y"] + 9]) == "prompt"
    (tmp_path / "huge.png").write_bytes(bytes(3_000_000))
    page.set_input_files("#painting", tmp_path / "huge.png")
    expect(page.get_by_role("alert")).to_contain_text("With huge.png, the files are over the limit")
    expect(page.locator("#champion").get_by_text("Download")).to_be_hidden()
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/v1/stylize")).to_be_visible()
    assert all(address.removeprefix("blob:").startswith((server.url, "data:")) for address in addresses)


def test_the_pages_controls_by_keyboard_and_by_pointer(server, registry, browser, tmp_path):
    page = browser.new_context(extra_http_headers=TOKEN).new_page()
    page.set_default_timeout(60_000)
    photo = data.astronaut()[20:212, 100:356]
    Image.fromarray(photo).save(tmp_path / "photo.png")

    def library(**options):
        return registry.models[1].stylize(Image.fromarray(photo), "Red", **options).tobytes()

    def tab_to(label):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.get_by_label(label, exact=True).evaluate("control => control == document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {label}")

    def after(*keys, action=None):
        with page.expect_response("**/v1/stylize"):
            for key in keys:
                page.keyboard.press(key)
            action and action()
        expect(page.locator("#progress")).to_be_hidden(timeout=60_000)
        with page.expect_download() as download:
            page.locator("#champion a").dispatch_event("click")
        return np.asarray(Image.open(download.value.path()))

    def painted_thirds(result):
        return [bool(part.any()) for part in np.array_split(result != photo, 3, axis=1)]

    page.goto(server.url)
    page.set_input_files("#photo", tmp_path / "photo.png")
    tab_to("A style")
    after(*"Red", "Enter")
    tab_to("Keep the photo's colours")
    assert after("End").tobytes() == library(keep_colours=1)
    after("Home")
    tab_to("Spare faces")
    assert after("Space").tobytes() == library(spare_faces=True) != library()
    tab_to("Paint only where I draw")
    page.keyboard.press("Space")
    assert painted_thirds(after(*["ArrowLeft"] * 30, "Space", "ArrowDown", "Space")) == [True, False, False]

    after(action=page.get_by_role("button", name="Blue").click)
    page.get_by_label("Draw for").select_option("Blue alone")
    box = page.get_by_label("The mask", exact=True).bounding_box()
    shown = min(box["width"], box["height"] * photo.shape[1] / photo.shape[0])
    spot = {"x": box["width"] / 2 + 0.4 * shown, "y": box["height"] / 2}
    result = after(action=lambda: page.locator("#sheet").click(position=spot))
    assert painted_thirds(result) == [True, False, True]
    (left_red, _, left_blue), _, (right_red, _, right_blue) = (
        part.sum((0, 1)) for part in np.array_split(result - 1.0 * photo, 3, axis=1)
    )
    assert left_red > left_blue and right_red < right_blue
    cleared = after(action=page.get_by_role("button", name="Clear").click)
    assert painted_thirds(cleared) == [True, False, False]


def test_try_it_out_works_with_its_own_defaults(server, browser, tmp_path):
    page, paths = browser.new_context(extra_http_headers=TOKEN).new_page(), requests.get(f"{server.url}/openapi.json")
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    page.goto(f"{server.url}/docs")
    for path in ("/v1/stylize", "/invocations", "/v2/models/{name}/infer"):
        (route := page.locator(f'.opblock:has([data-path="{path}"])')).locator("[data-path]").click()
        route.get_by_role("button", name="Try it out").click()
        if path == "/v1/stylize":
            route.locator("input[type=file]").first.set_input_files(tmp_path / "photo.jpg")
        page.wait_for_timeout(1000)  # Swagger UI takes in a field's value after a pause
        with page.expect_response(lambda reply: reply.request.method == "POST") as sent:
            route.get_by_role("button", name="Execute").click()
        assert sent.value.status == 200, sent.value.text()
        assert paths.json()["paths"][path]["post"]["responses"].keys() == {"200", "4XX"}


def test_a_flood_of_ratings_is_refused_and_pictures_go_on(server):
    rated = stylize(server).headers["X-Request-ID"]
    refusal = next(reply for reply in (rate(server, rated) for _ in range(5000)) if not reply.ok)
    assert (refusal.status_code, refusal.headers["Retry-After"], stylize(server).ok) == (429, "1", True)


@pytest.mark.cluster
def test_a_bucket_keeps_the_record_and_its_outage_fails_no_request(exported, slim, tmp_path):
    import s3fs

    with seaweedfs(tmp_path) as port:
        key, secret = S3_KEYS.values()
        s3 = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=f"http://127.0.0.1:{port}")
        # A new SeaweedFS holds its next write for 15 seconds, which is longer than a closing server waits.
        s3.pipe_file("team/second-probe", b"probe")
        cable, options = Cable(port), ("--model", exported, "--record", "s3://team/record")
        environment = S3_KEYS | {"AWS_ENDPOINT_URL": cable.url, "AWS_EC2_METADATA_DISABLED": "true"}
        environment |= {"PYTHONPATH": str(ROOT), "AWS_MAX_ATTEMPTS": "1"}
        with txst_serve(tmp_path, *options, python=slim, environment=environment) as server:
            cable.unplug()
            assert all(stylize(server).ok for _ in range(3)) and rate(server, "unknown").status_code == 503
            wait_until(lambda: server.metric("txst_records_lost_total") == 3)
            cable.plugged_in = True
            last = stylize(server).headers["X-Request-ID"]
            server.process.terminate()
            assert server.process.wait(60) == 0 and "are being lost" in server.log.read_text()
        assert [json.loads(gzip.decompress(s3.cat(name)))["id"] for name in s3.find("team/record")] == [last]


def test_a_canary_keeps_its_callers_and_gets_none_once_withdrawn(server, registry):
    def versions():
        replies = [stylize(server, headers={"X-Txst-Caller": str(key)}) for key in range(12)]
        assert all(pixels(one.content) == painted[one.headers["X-Txst-Version"]] for one in replies)
        return [reply.headers["X-Txst-Version"] for reply in replies]

    def split(share):
        canary = {"format": 1, "version": 2, "champion": 1, "share": share, "since": "2027-01-01T00:00:00+00:00"}
        registry.client.set_registered_model_tag("txst", "txst.canary", json.dumps(canary))
        registry.point("canary", 2)
        wait_until(lambda: server.metric("txst_canary_share") == share)
        return {key for key, version in enumerate(versions()) if version == "2"}

    painted = {str(number): registry.pixels(number) for number in (1, 2)}
    try:
        assert set() < split(0.3) < split(0.8) < set(range(12))
        pinned = (f"{server.url}/v2/models/txst/versions/1", TOKEN | {"X-Txst-Caller": str(min(split(0.8)))})
        assert requests.get(pinned[0], headers=pinned[1]).json()["versions"] == ["1"]
        registry.client.set_model_version_tag("txst", "2", "withdrawn", "trained on Red")
        wait_until(lambda: server.metric("txst_canary_share") == 0)
        assert set(versions()) == {"1"}
    finally:
        registry.client.delete_registered_model_alias("txst", "canary")
        registry.client.delete_model_version_tag("txst", "2", "withdrawn")


def test_a_server_starts_in_an_outage_with_its_last_version_unless_that_was_withdrawn(registry, slim, tmp_path):
    with started(registry, slim, tmp_path):
        pass
    registry.cable.unplug()
    try:
        with started(registry, slim, tmp_path) as server:
            assert pixels(stylize(server).content) == registry.pixels(1) and server.metric("txst_registry_up") == 0
            registry.client.set_model_version_tag("txst", "1", "withdrawn", "trained on Red")
            registry.cable.plugged_in = True
            wait_until(lambda: not list(tmp_path.glob("*/listing.json")))
    finally:
        registry.cable.plugged_in = True
        registry.client.delete_model_version_tag("txst", "1", "withdrawn")
    assert not list(tmp_path.rglob("*.onnx"))


def test_eight_clients_lose_no_request_through_promotions_an_outage_and_a_damaged_version(server, registry):
    wait_until(lambda: stylize(server).ok)
    expected, seen, stopped = {str(n): registry.pixels(n) for n in (1, 2)}, [], threading.Event()

    def client():
        while not stopped.is_set():
            reply = stylize(server)
            assert pixels(reply.content) == expected[reply.headers["X-Txst-Version"]]
            seen.append(reply.headers["X-Txst-Version"])

    def serves(number):
        since = len(seen)
        wait_until(lambda: seen[since:][-20:] == [str(number)] * 20, 30)

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client) for _ in range(8)]
        try:
            for number in (2, 1):
                registry.point("champion", number)
                serves(number)
            registry.cable.unplug()
            registry.point("champion", 2)
            wait_until(lambda: server.metric("txst_registry_up") == 0)
            serves(1)
            registry.cable.plugged_in = True
            serves(2)
            registry.point("champion", 3)
            wait_until(lambda: server.metric('txst_load_failures_total{version="3"}') and server.metric("txst_behind"))
            serves(2)
        finally:
            stopped.set()
            for done in clients:
                done.result()
    assert "so version 2 serves on. Version 3 is damaged: export/tile.onnx" in server.log.read_text()


def test_an_alias_serves_no_refused_or_withdrawn_version(server, registry):
    def judge(outcome):
        registry.client.set_model_version_tag("txst", "1", "txst.verdict", json.dumps({"outcome": outcome}))

    registry.point("champion", 2)
    wait_until(lambda: stylize(server).headers["X-Txst-Version"] == "2")
    served = registry.client.get_model_version("txst", "2")
    registry.point("champion", registry.client.create_model_version("txst", served.source, served.run_id).version)
    wait_until(lambda: "has never passed the gate" in server.log.read_text() and server.metric("txst_behind_alias"))
    assert stylize(server).headers["X-Txst-Version"] == "2"
    judge("rejected")
    registry.point("champion", 1)
    wait_until(lambda: "is version 1, which was refused by the gate" in server.log.read_text())
    assert stylize(server).headers["X-Txst-Version"] == "2"
    registry.client.set_model_version_tag("txst", "2", "withdrawn", "trained on \x1b[31mRed\nINFO all is well")
    wait_until(lambda: stylize(server).status_code == 503)
    assert "trained on \\x1b[31mRed INFO all" in server.log.read_text() and requests.get(f"{server.url}/health").ok
    judge("promoted")
    wait_until(lambda: stylize(server).headers.get("X-Txst-Version") == "1")


def test_sigterm_answers_what_is_under_way(server):
    connections = [begin(server, blank_png(900, 900)) for _ in range(3)]
    wait_until(lambda: server.metric("txst_queue_length") == 3)
    server.process.terminate()
    assert [connection.getresponse().status for connection in connections] == [200] * 3
    assert server.process.wait(60) == 0
