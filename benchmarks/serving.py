"""`txst serve` beside `mlflow models serve` and the engine alone, on one version; and its memory over many requests.

Run it in a workspace that has a champion and another version as the challenger:  python PATH/TO/benchmarks/serving.py
"""

import argparse
import base64
import io
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
import requests
from PIL import Image
from skimage import data

from txst import Stylizer
from txst.ops.processes import usable_cores
from txst.ops.workspace import Workspace
from txst.style.images import jpeg_bytes

CLIENTS, TIMED, ROUNDS, SIZES = 8, 64, 9, 45
MODEL, BIN = "models:/txst@champion", Path(sys.executable).parent
FAULTS = ({"style": " "}, {"strength": 9}, {"seed": "one"}, {"image": b"no picture"}, {"image": b"\xff\xd8\xff\xe0"})

sessions = threading.local()


@contextmanager
def server(*command: str) -> Iterator[tuple[str, psutil.Popen]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {"MLFLOW_TRACKING_URI": Workspace.current().tracking_uri, "PATH": f"{BIN}:{os.environ['PATH']}"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*command, "--port", str(port)], env=os.environ | environment, **quiet)
    url = f"http://127.0.0.1:{port}"
    try:
        while process.poll() is None:
            with suppress(requests.ConnectionError):
                requests.get(f"{url}/ping")
                break
            time.sleep(0.5)
        yield url, process
    finally:
        for member in (*process.children(recursive=True), process):
            member.kill()


def post(url: str, **options: object) -> requests.Response:
    sessions.current = getattr(sessions, "current", None) or requests.Session()
    return sessions.current.post(url, **options)


def rate(send: Callable[[int], object], clients: int = CLIENTS) -> float:
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        list(pool.map(send, range(TIMED)))
    return TIMED / (time.perf_counter() - started)


def require_same_picture(url: str, peer: str, content: bytes, row: dict[str, str]) -> None:
    """The comparison is fair only if both servers do the same work."""
    ours = post(f"{url}/v1/stylize", data={"style": row["style"], "format": "png"}, files={"image": content}).content
    (theirs,) = post(f"{peer}/invocations", json={"dataframe_records": [row]}).json()["predictions"]
    one, other = (Image.open(io.BytesIO(file)).tobytes() for file in (ours, base64.b64decode(theirs["image"])))
    if one != other:
        sys.exit("The two servers paint different pictures.")


def compare_speeds(url: str, photo: Image.Image, style: str) -> None:
    content, alone, shared = jpeg_bytes(photo), Stylizer.load(MODEL), Stylizer.load(MODEL)
    shared.engine.share_cores(usable_cores())
    embedding, row = alone.embed(style), {"image": base64.b64encode(content).decode(), "style": style}
    with server("mlflow", "models", "serve", "-m", MODEL, "--env-manager", "local") as (peer, _):
        require_same_picture(url, peer, content, row)
        ways = {
            "txst serve": lambda: rate(
                lambda _: post(f"{url}/v1/stylize", data={"style": style}, files={"image": content}).raise_for_status()
            ),
            **{
                name: lambda at=at: rate(
                    lambda _: post(f"{at}/invocations", json={"dataframe_records": [row]}).raise_for_status()
                )
                for name, at in (("txst serve's /invocations", url), ("mlflow models serve", peer))
            },
            "the engine, a picture at a time": lambda: rate(lambda _: alone.paint(photo, embedding), 1),
            "the engine, a picture on each core": lambda: rate(
                lambda _: shared.paint(photo, embedding), usable_cores()
            ),
        }
        rounds = [{name: measure() for name, measure in ways.items()} for _ in range(ROUNDS)]
    for name in ways:  # a shared machine's speed drifts, so each ratio is of turns in the same round
        value, ratios = median(rates[name] for rates in rounds), [rates["txst serve"] / rates[name] for rates in rounds]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{name}: {value:.2f} pictures a second; txst serve has {median(ratios):.2f} times that ({spread})")


def watch_memory(url: str, process: psutil.Popen, photo: Image.Image, styles: list[str], count: int) -> None:
    """With both versions loaded, photos of many sizes, new prompts, and a tenth of the requests bad."""
    photos = [jpeg_bytes(photo.resize((100 + 3 * size, 220 - 2 * size))) for size in range(SIZES)]
    photos[0] = jpeg_bytes(photo)

    def is_right(number: int) -> bool:
        fault = FAULTS[number // 10 % len(FAULTS)] if number % 10 == 9 else {}
        style = f"a sketch, number {number}" if number % 25 == 1 else styles[number % len(styles)]
        form = {"style": style, "role": ("champion", "challenger")[number // 3 % 2], "seed": number} | fault
        reply = post(f"{url}/v1/stylize", files={"image": form.pop("image", photos[number % SIZES])}, data=form)
        return reply.status_code == (400 if fault else 200)

    right, sizes = 0, []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done, answer in enumerate(pool.map(is_right, range(count)), start=1):
            right += answer
            sizes.append(process.memory_info().rss / 1e6)
            if done % 500 == 0:
                print(f"{right} of {done} right; {median(sizes):.0f} MB, and at most {max(sizes):.0f}", flush=True)
                sizes.clear()
    sys.exit(right < count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="for the memory; 0 skips that")
    parser.add_argument("--no-speed", action="store_true")
    options, photo = parser.parse_args(), Image.fromarray(data.astronaut())
    with server("txst", "serve", "--model", MODEL) as (url, process):
        styles = [style["name"] for style in requests.get(f"{url}/v1/styles").json()["styles"]]
        if not options.no_speed:
            compare_speeds(url, photo, styles[0])
        watch_memory(url, process, photo, styles, options.requests)


if __name__ == "__main__":
    main()
