import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.releases.stored import RELEASES, unpack
from tests.support import Shell


@dataclass
class Release:
    """A fresh copy of what a release stored."""

    folder: Path

    @property
    def facts(self):
        return json.loads((self.folder / "facts.json").read_bytes())

    def shell(self, workspace):
        return Shell(self.folder / workspace)


@pytest.fixture(scope="module", params=RELEASES)
def commit(request):
    return request.param


@pytest.fixture
def release(commit, tmp_path):
    return Release(unpack(commit, tmp_path / "release"))
