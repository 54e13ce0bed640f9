"""`txst usage` on a generated record, beside a loop that only parses the same lines with Python's json.

Run it in a workspace:  python PATH/TO/benchmarks/usage.py
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

import numpy as np

from txst.products import open_project
from txst.serving.record.layout import RecordStore, new_file

LINES_IN_A_FILE, PEER_FILES = 5000, 40
LINE = (
    '{"format":1,"time":"%s","id":"%032x","route":"/v1/stylize","status":200,"seconds":0.4321,"version":3,'
    '"styles":[%s]%s}\n'
)


def write_record(record: RecordStore, requests: int) -> None:
    """Over two weeks. 3 in 10 name a trained style, 5 a popular prompt and 2 a new one, and 1 in 20 is rated."""
    rng, files, now = np.random.default_rng(0), requests // LINES_IN_A_FILE, datetime.now(UTC)
    for file in range(files):
        when, lines = now - timedelta(days=13.9) * (1 - file / files), []
        stamp, ids = when.isoformat(timespec="milliseconds"), rng.bytes(16 * LINES_IN_A_FILE)
        for place, rank in enumerate(rng.zipf(1.3, LINES_IN_A_FILE).tolist()):
            style, prompt = "", f"a painting by Painter{rank} Surname{rank}" if rank % 7 == 0 else f"watercolour {rank}"
            if place % 10 < 3:
                style, prompt = f'"Artist {rank % 50}"', ""
            elif place % 10 >= 8:
                prompt = f"a misty harbour at dawn in soft colours, take {file}-{place}"
            identifier = int.from_bytes(ids[16 * place : 16 * place + 16])
            lines.append(LINE % (stamp, identifier, style, prompt and f',"prompts":["{prompt}"]'))
            if place % 21 == 0:
                lines.append(f'{lines[-1][:-2]},"rating":"{"bad" if rank == 4 or place % 5 == 0 else "good"}"}}\n')
        record.store.write(new_file(when), gzip.compress("".join(lines).encode(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000_000)
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder:
        write_record(record := RecordStore(folder, open_project().registry.name), requests)
        files, started = record.store.files(), time.perf_counter()
        command = [sys.executable, "-m", "txst", "usage", "--record", folder, "--json", "-o", f"{folder}/usage.html"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output, used = process.communicate()[0], os.times()
        seconds, report, started = time.perf_counter() - started, json.loads(output), time.process_time()
        for file in files[:PEER_FILES]:
            for line in gzip.decompress(record.store.read(file.name)).splitlines():
                json.loads(line)
        peer = (time.process_time() - started) * len(files) / len(files[:PEER_FILES])
    counted, cpu = sum(report["total"][key]["requests"] for key in ("now", "before")), used[2] + used[3]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{counted:,} requests in {sum(file.size for file in files) / 1e6:.0f} MB of files")
    print(
        f"{seconds:.0f} s, {cpu:.0f} s of CPU and {peak / 1e9:.2f} GB; {cpu / peer:.2f} times the CPU of only parsing"
    )
    print(f"The worst prompt: {report['badly_rated'][0]['name']}; the most missed: {report['missing'][0]['name']}")
    sys.exit(counted != requests)


if __name__ == "__main__":
    main()
