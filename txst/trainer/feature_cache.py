"""A file of features by key, which only saves time. A damaged one is ignored, and written again."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from txst.support.files import replacing

CHECKSUM = "checksum"


def read_features(path: Path) -> dict[str, np.ndarray]:
    try:
        features = load_file(path)
    except (FileNotFoundError, SafetensorError):
        return {}
    recorded = features.pop(CHECKSUM, None)
    return features if recorded is not None and recorded.tobytes() == _checksum(features) else {}


def write_features(path: Path, features: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as partial:
        save_file({**features, CHECKSUM: np.frombuffer(_checksum(features), np.uint8)}, partial)


def _checksum(features: Mapping[str, np.ndarray]) -> bytes:
    total = hashlib.sha256()
    for key, values in sorted(features.items()):
        total.update(f"{key} {values.dtype} {values.shape}".encode() + values.tobytes())
    return total.digest()
