"""Reading the servers' record a part at a time, so that memory does not grow with it."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from txst.ops.dvc.storage import PARALLEL_REQUESTS, StoredFile
from txst.serving.record.layout import FORMAT, RecordStore, hour_begun, hour_of

PART_BYTES = 4 * 2**20  # compressed; about 150,000 lines
RATED_WITHIN = timedelta(hours=3)  # no line is written longer than this after its request

COLUMNS = {
    "format": pa.int32(),
    "time": pa.timestamp("ms", "UTC"),
    "id": pa.string(),
    "rating": pa.string(),
    "status": pa.int32(),
    "version": pa.int64(),
    "seconds": pa.float64(),
    "styles": pa.list_(pa.string()),
    "prompts": pa.list_(pa.string()),
    "side": pa.string(),
    "caller": pa.int64(),
}


class Reader:
    def __init__(self, record: RecordStore) -> None:
        self.record = record
        self.skipped: list[str] = []  # files that are damaged, or of a later format
        self.first_hour: datetime | None = None  # of the whole record, once `parts` has listed it

    def parts(self, since: datetime, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The requests from `since` on, and their ratings, in the order of their hours. Each also has its time."""
        schema = pa.schema({name: COLUMNS[name] for name in ("format", "time", "id", "rating", *columns)})
        rated, stored, hour = pd.DataFrame(), self.record.files(datetime.fromtimestamp(0, UTC)), hour_of(since)
        self.first_hour = hour_begun(stored[0]) if stored else None
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            for files in _grouped([file for file in stored if file.name >= hour]):
                if not (tables := list(filter(None, pool.map(lambda file: self._table(file, schema), files)))):
                    continue
                part = pa.concat_tables(tables).filter(pc.field("time") >= pa.scalar(since, COLUMNS["time"]))
                # Two replicas may each have accepted a rating of the same request.
                places = np.flatnonzero(part["rating"].is_valid().to_numpy())
                rated = pd.concat([rated, part.select(["id", "time"]).take(places).to_pandas()], ignore_index=True)
                is_kept = np.ones(len(part), bool)
                is_kept[places] = ~rated.duplicated().to_numpy()[len(rated) - len(places) :]
                rated = rated[rated["time"] >= rated["time"].max() - RATED_WITHIN] if len(rated) else pd.DataFrame()
                yield part.filter(is_kept).combine_chunks()

    def _table(self, file: StoredFile, schema: pa.Schema) -> pa.Table | None:
        if (content := self.record.store.read(file.name)) is None:  # it has just expired
            return None
        parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        reading = pyarrow.json.ReadOptions(use_threads=False)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(gzip.decompress(content)), reading, parsing)
            if pc.unique(table["format"]).to_pylist() == [FORMAT]:
                return table
        except (pa.ArrowInvalid, gzip.BadGzipFile, EOFError, zlib.error):
            pass
        self.skipped.append(file.name)
        return None


def _grouped(files: Sequence[StoredFile]) -> Iterator[list[StoredFile]]:
    group, size = [], 0
    for file in files:
        group.append(file)
        if (size := size + file.size) >= PART_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
