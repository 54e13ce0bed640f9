"""Load on a running `mlflow models serve`: every reply is checked, and the server's memory is watched.

Run it in the workspace whose champion is served:  python PATH/TO/benchmarks/serving.py URL SERVER_PID
"""

import base64
import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import requests
from PIL import Image
from skimage import data

from txst import Stylizer
from txst.style.images import jpeg_bytes

REQUESTS, CLIENTS, KINDS = 1000, 8, 45


def main(url: str, pid: str) -> None:
    stylizer, server, photo = Stylizer.load(), psutil.Process(int(pid)), Image.fromarray(data.astronaut())
    rows, expected = [], []
    for kind in range(KINDS):
        content = jpeg_bytes(photo.resize((160 + 5 * kind, 300 - 3 * kind)))
        style = stylizer.styles[kind % len(stylizer.styles)]
        rows.append({"image": base64.b64encode(content).decode(), "style": style, "seed": kind})
        expected.append(stylizer.stylize(Image.open(io.BytesIO(content)), style, seed=kind).tobytes())
    faults = [{"style": "Nobody"}, {"image": "AAAA"}, {"strength": 9}, {"image": "not base64!"}, {"seed": "one"}]

    def is_right(number: int) -> bool:
        fault = faults[number // 10 % len(faults)] if number % 10 == 0 else {}
        reply = requests.post(url, json={"dataframe_records": [rows[number % KINDS] | fault]}, timeout=120)
        if fault:
            return 400 <= reply.status_code < 500 and "Traceback" not in reply.text
        (row,) = reply.json()["predictions"]
        pixels = Image.open(io.BytesIO(base64.b64decode(row["image"]))).tobytes()
        return (row["version"], pixels) == (stylizer.version, expected[number % KINDS])

    right, start = 0, time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done, answer in enumerate(pool.map(is_right, range(REQUESTS)), start=1):
            right += answer
            if done % 200 == 0:
                memory = sum(part.memory_info().rss for part in (server, *server.children(recursive=True)))
                print(f"{right} of {done} right, {memory / 2**20:.0f} MiB, {time.perf_counter() - start:.0f} s")
    sys.exit(right < REQUESTS)


if __name__ == "__main__":
    main(*sys.argv[1:])
