"""`txst serve` under its costliest requests, alone and all at once, beside good clients and a probe.

Run it in a workspace with a champion:  python PATH/TO/benchmarks/overload.py
"""

import http.client
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests
from PIL import Image
from serving import BIN, server
from skimage import data

from txst.style.images import jpeg_bytes

CROWD, GOOD_CLIENTS, LEAST_SECONDS = 32, 2, 3
ASTRONAUT = Image.fromarray(data.astronaut())
SMALL, LARGE = jpeg_bytes(ASTRONAUT), jpeg_bytes(ASTRONAUT.resize((7000, 7000)))
RAW = {
    "name": "image",
    "datatype": "UINT8",
    "shape": [1, 3, 2400, 3000],
    "parameters": {"binary_data_size": 21_600_000},
}
RAW_HEAD = json.dumps({"inputs": [RAW]}).encode()
RAW_BODY, EMPTY_INPUTS = RAW_HEAD + bytes(21_600_000), json.dumps({"inputs": [{}] * 300_000})
LONG_COLUMN = json.dumps({"inputs": {"style": [0] * 10_000_000}}).encode()

Load = Callable[[str], int | None]


def stylize(url: str, photo: bytes = SMALL, **options: float) -> int:
    return requests.post(f"{url}/v1/stylize", {"style": "Van Gogh"} | options, files={"image": photo}).status_code


def posting(path: str, body: bytes | str, headers: dict[str, str]) -> Load:
    return lambda url: (
        requests.post(url + path, body, headers={"Content-Type": "application/json"} | headers).status_code
    )


def stall(url: str) -> None:
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/invocations", b"{", {"Content-Length": "1000000"})
    time.sleep(LEAST_SECONDS)
    connection.close()


LOADS: dict[str, Load] = {
    "raw pixels as a tensor": posting(
        "/v2/models/txst/infer", RAW_BODY, {"Inference-Header-Content-Length": str(len(RAW_HEAD))}
    ),
    "a column of 10 million values": posting("/invocations", LONG_COLUMN, {}),
    "300,000 empty inputs": posting("/v2/models/txst/infer", EMPTY_INPUTS, {}),
    "49-megapixel photos": lambda url: stylize(url, LARGE),
    "the smallest brush": lambda url: stylize(url, brush=0.5),
    "stalled uploads": stall,
}


def trial(url: str, process: psutil.Process, loads: Sequence[Load]) -> str:
    """A crowd of each load. The peak is the highest that the server's memory has been so far."""
    done, good, waits = threading.Event(), Counter[int](), []

    def client() -> None:
        while not done.is_set():
            good[stylize(url)] += 1

    def probe() -> None:
        while not done.wait(0.05):
            waits.append(requests.get(f"{url}/health").elapsed.total_seconds())

    with ThreadPoolExecutor(CROWD * len(loads) + GOOD_CLIENTS + 1) as pool:
        watchers = [pool.submit(watcher) for watcher in (probe, *[client] * GOOD_CLIENTS)]
        replies = [pool.submit(load, url) for _ in range(CROWD) for load in loads]
        time.sleep(LEAST_SECONDS)
        try:
            statuses = Counter(filter(None, (reply.result() for reply in replies)))
        finally:
            done.set()
        for watcher in watchers:
            watcher.result()
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e9
    return (
        f"replies {dict(statuses)}; peak {peak:.2f} GB; slowest /health {max(waits):.2f} s; "
        f"{good[200]} of {good.total()} good requests served"
    )


if __name__ == "__main__":
    with server(str(BIN / "txst"), "serve") as (address, serving):
        for name, chosen in ({name: [load] for name, load in LOADS.items()} | {"all": [*LOADS.values()]}).items():
            print(f"{name}: {trial(address, serving, chosen)}", flush=True)
