"""A third product, installed as a package of its own."""

import pkgutil
import re

import pytest

from tests.support import ROOT, Shell

pytestmark = pytest.mark.usefixtures("warm")


def test_a_toy_product_runs_to_a_promotion(code, tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2 3")

    sh = Shell(tmp_path, {"PYTHONPATH": str(code)})
    sh("txst", "init", "ws", "--pipeline", "toy")
    sh.folder = tmp_path / "ws"
    sh("txst", "data", "add", "numbers", tmp_path / "numbers.txt")
    assert sh.run() == {"train", "evaluate"}
    champion = sh.json("models", "show", "champion")
    assert (champion["version"], champion["reasons"]) == (1, ["The error is 0.666667, and may be 2."])
    assert "Version 1: promoted" in sh.read_text("reports/report.html")


def test_the_outside_tools_code_names_no_product():
    for path in (ROOT / "txst" / "ops").rglob("*.py"):
        assert not re.findall(r"(?i)(?<!flow_)style|artist|painting|photo|dubbing|stage[12]", path.read_text()), path


def test_every_deferred_part_of_a_product_exists():
    for path in (ROOT / "txst").glob("*/product.py"):
        names = re.findall(r'deferred\("(.+?)"\)', path.read_text())
        assert names and all(callable(pkgutil.resolve_name(name)) for name in names)
