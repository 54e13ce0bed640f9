"""A copy on disk of the version in service, from which a server starts while its registry is away."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from txst.support.files import replacing
from txst.support.records import digest

FORMAT = 1


class LastServed:
    """Replicas may share the folder. A copy that one of them deletes meanwhile fails its checksums."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / "listing.json"

    def listing(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError, LookupError):
            record = json.loads(self._record.read_bytes())
            return record["listing"] if record["format"] == FORMAT else None
        return None

    def files(self, uri: str) -> Path:
        return self._folder / digest(uri)

    def keep(self, listing: dict[str, Any], model: Path) -> None:
        self.forget()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as partial:
            shutil.copytree(model, Path(partial) / "model").rename(self.files(listing["files"]))
        with replacing(self._record) as partial_record:
            partial_record.write_text(json.dumps({"format": FORMAT, "listing": listing}), encoding="utf-8")

    def forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
