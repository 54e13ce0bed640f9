"""OpenVINO, as an export's graphs are run on the CPU."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from txst.errors import REPAIR_A_MODEL, UserError

# Importing OpenVINO sends telemetry, unless its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

# OpenVINO fills its tables of NumPy's types at their first use, and deadlocks if two threads get there at once.
ov.Tensor(np.zeros(1)).element_type.to_dtype()

# One for the process. A core gives the thread that first uses it a stack for signals, and frees that when it goes.
# If another thread dropped it, the next signal would crash the process.
CORE = ov.Core()

CONFIGURATION = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",  # of what is not int8
    "ENABLE_CPU_PINNING": False,  # several processes would all pin the same cores
    "ENABLE_HYPER_THREADING": True,
    "CPU_RUNTIME_CACHE_CAPACITY": "200",  # kernels for a few sizes; by default a server keeps 5,000
}


def infer_request(graph: ov.Model, **settings: Any) -> ov.InferRequest:
    return CORE.compile_model(graph, "CPU", CONFIGURATION | settings).create_infer_request()


def damaged(export: Path) -> UserError:
    return UserError(f"The export in {export} is incomplete or damaged. {REPAIR_A_MODEL}")
