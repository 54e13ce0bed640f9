"""The rate of `txst serve` with the record on, and with a store that fails, beside the same server without a record.

Run it in a workspace that has a champion:  python PATH/TO/benchmarks/record.py
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

import requests
from PIL import Image
from serving import CLIENTS, MODEL, post, server
from skimage import data

from txst.style.images import jpeg_bytes

TURN = 8  # requests; the servers take short turns, because a shared machine's speed drifts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--side", type=int, default=256, help="of the photo; a small one shows the record's cost most")
    options = parser.parse_args()
    photo = jpeg_bytes(Image.fromarray(data.astronaut()).resize((options.side, options.side)))
    with ExitStack() as stack:
        folder, pool = Path(stack.enter_context(tempfile.TemporaryDirectory())), ThreadPoolExecutor(CLIENTS)
        (folder / "a file").touch()
        places = {"no record": None, "a record": folder / "record", "a failing store": folder / "a file"}
        servers = {
            name: stack.enter_context(
                server("txst", "serve", "--model", MODEL, *(["--record", place] if place else []))
            )
            for name, place in places.items()
        }
        listed = requests.get(f"{servers['no record'][0]}/v1/styles").json()
        style = "a charcoal sketch" if listed["free_text"] else listed["styles"][0]["name"]

        def turn(name: str) -> float:
            def send(_: int) -> None:
                post(f"{servers[name][0]}/v1/stylize", data={"style": style}, files={"image": photo}).raise_for_status()

            started = time.perf_counter()
            list(pool.map(send, range(TURN)))
            return time.perf_counter() - started

        names = list(servers)
        list(map(turn, names))
        cpu = {name: sum(process.cpu_times()[:2]) for name, (_, process) in servers.items()}
        orders = (names[number % 3 :] + names[: number % 3] for number in range(options.rounds))
        rounds = [{name: turn(name) for name in order} for order in orders]
        cpu = {name: sum(process.cpu_times()[:2]) - cpu[name] for name, (_, process) in servers.items()}
    for name in names:
        ratios = [seconds["no record"] / seconds[name] for seconds in rounds]
        low, _, high = quantiles(ratios)
        print(
            f"{name}: {TURN / median(seconds[name] for seconds in rounds):.1f} pictures a second, {median(ratios):.3f} "
            f"times the rate (quartiles {low:.2f} and {high:.2f}), and {cpu['no record'] / cpu[name]:.3f} by CPU time"
        )


if __name__ == "__main__":
    main()
