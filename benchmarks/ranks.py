"""Stage 2 on two ranks of one thread each, as a ratio to one such rank, on the same global batch.

Run it in a workspace that has run `align` and `stage1`:  python PATH/TO/benchmarks/ranks.py
"""

import argparse
import os
import subprocess
import sys

from torch import distributed
from training import begin, tuned

from txst.ops.workspace import quieten_libraries


def steps_a_second(ranks: int) -> float:
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}", *sys.argv]
    return float(subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"}))


def be_a_rank(steps: int, batch_factor: int) -> None:
    quieten_libraries()
    distributed.init_process_group("gloo")
    speed, _ = tuned(begin(steps, batch_factor))
    if distributed.get_rank() == 0:
        print(speed)
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch-factor", type=int, default=1, help="times the workspace's batch")
    options = parser.parse_args()
    if "RANK" in os.environ:
        be_a_rank(options.steps, options.batch_factor)
    else:
        one, two = steps_a_second(1), steps_a_second(2)
        print(f"one rank {one:.2f} steps/s, two ranks {two:.2f} steps/s: {two / one:.2f} times")
