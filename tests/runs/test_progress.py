"""The progress line of `txst run`."""

import json

import pytest

from txst.cli.run_progress import Stage
from txst.ops import events


@pytest.mark.parametrize(("unit", "ending"), [(["steps"], "120 of 4,500 steps"), ([], "120 of 4,500")])
def test_a_progress_line_has_its_unit(tmp_path, monkeypatch, unit, ending):
    monkeypatch.setenv(events.VARIABLE, str(channel := tmp_path / "events"))
    events.progress_reporter(*unit)(120, 4500)
    assert Stage("train", 0, True).status(json.loads(channel.read_text())).endswith(ending)
