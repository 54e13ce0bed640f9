"""Stage 2 on two ranks of one thread each, as a ratio to one such rank, on the same global batch.

Run it in a workspace that has run `align` and `stage1`:  python PATH/TO/benchmarks/ranks.py
"""

import os
from concurrent.futures import Executor
from functools import partial
from tempfile import TemporaryDirectory

from torch import distributed
from training import compare, options, own_process, tuned


def join(rank: int, folder: str) -> None:
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)


def steps_a_second(ranks: list[Executor], steps: int, batch_factor: int) -> float:
    running = [rank.submit(tuned, steps, batch_factor) for rank in ranks]
    return min(run.result()[0] for run in running)


def main() -> None:
    parser = options()
    parser.add_argument("--batch-factor", type=int, default=1, help="times the workspace's batch")
    chosen = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    measure = partial(steps_a_second, steps=chosen.steps, batch_factor=chosen.batch_factor)
    with TemporaryDirectory() as folder, own_process() as alone, own_process() as first, own_process() as second:
        for joining in [first.submit(join, 0, folder), second.submit(join, 1, folder)]:
            joining.result()
        turns = [(measure([alone]), measure([first, second])) for _ in range(1 + chosen.turns)]
    compare(("one rank", "two ranks"), turns)


if __name__ == "__main__":
    main()
