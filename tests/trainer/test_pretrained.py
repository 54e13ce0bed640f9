import re
import subprocess
import sys

import pytest

from txst.dubbing.config import Base
from txst.errors import UserError
from txst.trainer.pretrained import REVISIONS, hub_source, timm_model


def test_a_name_gives_its_pinned_commit_or_the_one_after_it(tmp_path):
    assert hub_source("facebook/dinov2-small").revision == REVISIONS["facebook/dinov2-small"]
    assert hub_source("facebook/dinov2-small@abc") == ("facebook/dinov2-small", "abc")
    (folder := tmp_path / "weights@2").mkdir()
    assert hub_source(str(folder)) == (str(folder), None)


def test_a_commit_that_the_hub_lacks_is_an_error():
    with pytest.raises(UserError, match="Cannot load the weights"):
        timm_model("encoder.name", f"resnet18.a1_in1k@{'0' * 40}")


def test_the_default_dubbing_model_is_pinned_and_no_service_is_asked_to_convert_it():
    assert re.fullmatch("[0-9a-f]{40}", hub_source(Base().name).revision)
    script = "import os, txst.ops.workspace as w; w.prepare_process(); print(os.environ[%r])"
    script %= "DISABLE_SAFETENSORS_CONVERSION"
    assert subprocess.check_output([sys.executable, "-c", script], env={}) == b"1\n"
