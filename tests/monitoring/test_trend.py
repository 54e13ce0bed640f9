import subprocess
import sys

import pytest

from txst.monitoring.trend import Point, trend_page
from txst.ops import usage
from txst.ops.workspace import Workspace
from txst.versions.cards import ModelCard

ODD_NAME = "<img src=x onerror=alert(1)>"


def point(version, score, **minutes):
    stages = {name: {"seconds": 60 * value, "cpu_hours": value / 30, "gpu_hours": 0} for name, value in minutes.items()}
    return Point(version, "2027-01-01T00:00:00", (), "promoted", {"content": score}, stages, usage.total(stages))


def test_the_page_plots_scores_and_stacks_stages_to_scale(open_page, tmp_path):
    points = [point(1, 0.5), point(2, 0.7, curate=1, train=3), point(4, 0.6, **{ODD_NAME: 2})]
    (path := tmp_path / "trend.html").write_text(trend_page(ODD_NAME, points), encoding="utf-8")
    page = open_page(path)
    assert ODD_NAME in page.title() and ODD_NAME in page.inner_text("#legend") and not page.locator("img").count()
    assert page.locator("figcaption").all_inner_texts() == ["content", "Minutes", "CPU hours"]
    worst, best, middle = (dot.bounding_box()["y"] for dot in page.locator("circle").all())
    assert best < worst and middle == pytest.approx((best + worst) / 2, abs=1)
    curate, train, odd = (bar.bounding_box() for bar in page.locator("svg[aria-label=Minutes] rect").all())
    assert [bar["height"] / curate["height"] for bar in (train, odd)] == pytest.approx([3, 2], abs=0.05)
    assert train["y"] + train["height"] == pytest.approx(curate["y"], abs=1)
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_stage_is_charged_for_its_childrens_processor_time_on_every_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with usage.measuring(workspace := Workspace(tmp_path), "train"):
        subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.2: pass"], check=True)
    assert usage.take(workspace, "train").cpu_seconds >= 4 * 0.18


def test_costs_leave_out_an_earlier_runs_stage_and_what_an_old_card_lacks():
    stages = {
        "align": {"started": 5, "seconds": 9, "peak_bytes": 1},
        "curate@photos": {"started": 11, "seconds": 2, "peak_bytes": 1},
    }
    costs = ModelCard(started=10, stages=stages).costs()
    assert usage.as_metrics(costs) == {"total/seconds": 2, "seconds/curate-photos": 2}
