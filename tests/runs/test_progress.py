"""The progress line of `txst run`."""

import json

from txst.cli.run_progress import Stage
from txst.ops import events


def test_a_progress_line_has_its_unit(tmp_path, monkeypatch):
    monkeypatch.setenv(events.VARIABLE, str(channel := tmp_path / "events"))
    events.progress_reporter("steps")(120, 4500)
    assert Stage("train", 0, True).status(json.loads(channel.read_text())).endswith("120 of 4,500 steps")
