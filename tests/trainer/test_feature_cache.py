import numpy as np
import pytest

from txst.trainer.feature_cache import read_features, write_features


@pytest.mark.parametrize("place", [0, 20, 1000])
def test_a_damaged_cache_is_empty(tmp_path, place):
    write_features(path := tmp_path / "features.safetensors", {"key": np.ones((20, 20), np.float32)})
    assert read_features(path)["key"].sum() == 400
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    assert read_features(path) == {}
