"""The manifest of a kind's files: a row for each, and a summary of its styles."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from txst.errors import report_corruption
from txst.style.names import Style

MANIFEST_FORMAT = 1
VALIDATION_SHARE = b"txst.validation_share"  # in its metadata


@dataclass(slots=True)
class Row:
    source: str  # the path under data/; for an archive's member, the archive's path and then the member's
    collection: str
    style: str | None = None
    status: Literal["kept", "duplicate", "rejected"] = "kept"
    reason: str | None = None
    split: Literal["train", "test"] | None = None
    key: str | None = None  # a hash of the original file, and the sample's name in its shard
    license: str | None = None
    width: int | None = None  # of the original
    height: int | None = None
    flags: str | None = None
    unusable: bool = False  # meant as an image but not usable; clutter and files left out by a setting are not
    duplicate_of: str | None = None
    shard: str | None = None  # under shards/
    offset: int | None = None  # of the JPEG in the shard, and its size
    size: int | None = None
    crc32: int | None = None  # of the JPEG; the manifests of releases 0.1 and 0.2 lack it

    def reject(self, reason: str) -> None:
        self.status, self.reason, self.split = "rejected", reason, None


_TYPES = {"unusable": pa.bool_()} | dict.fromkeys(("width", "height", "offset", "size", "crc32"), pa.int64())
SCHEMA = pa.schema(
    [(field.name, _TYPES.get(field.name, pa.string())) for field in fields(Row)],
    metadata={"txst.format": str(MANIFEST_FORMAT)},
)


def write_manifest(rows: list[Row], path: Path, validation_share: float = 0) -> None:
    """A sweep's validation split is only noted here. Its shards are then a run's, and DVC stores them once."""
    noted = {VALIDATION_SHARE: str(validation_share)} if validation_share else {}
    schema = SCHEMA.with_metadata(SCHEMA.metadata | noted)
    pq.write_table(pa.table({name: [getattr(row, name) for row in rows] for name in SCHEMA.names}, schema), path)


class Summary(BaseModel):
    """build/KIND/summary.json"""

    format: Literal[1] = 1
    kind: str
    kept: int
    duplicates: int
    rejected: int
    styles: list[Style]
    left_out: dict[str, int]  # styles under the minimum, with their usable files
    rows_without_file: dict[str, list[str]]  # label rows, by collection
    unmatched_includes: list[str]
    removed: list[str] = []  # the names and aliases of the styles that are excluded for good

    @classmethod
    def read(cls, kind_build: Path) -> Self:
        with report_corruption(path := kind_build / "summary.json", "`txst run` makes it again."):
            return cls.model_validate_json(path.read_bytes())

    def write(self, kind_build: Path) -> None:
        (kind_build / "summary.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")
