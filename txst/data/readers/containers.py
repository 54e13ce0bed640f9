"""Files inside the files of a folder: WebDataset shards, other archives, and Parquet with embedded images."""

import io
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from txst.data.readers.sources import ARCHIVE_SUFFIX, MAX_FILES, SourceFile, open_source
from txst.errors import UserError

ROWS_AT_ONCE = 32


def is_container(name: str) -> bool:
    return bool(ARCHIVE_SUFFIX.search(name)) or name.lower().endswith(".parquet")


@contextmanager
def open_container(path: Path) -> Iterator[list[SourceFile]]:
    if path.suffix.lower() == ".parquet":
        yield _ParquetFiles(path).entries()
    else:
        with open_source(path) as entries:
            yield entries


@contextmanager
def open_nested(folder: Path) -> Iterator[list[SourceFile]]:
    """As `open_source`, with each container's members in its place, named CONTAINER/MEMBER."""
    with open_source(folder) as entries, ExitStack() as stack:
        reopener, listed = _Reopener(stack), []
        for entry in entries:
            members: Sequence[SourceFile] = ()
            if is_container(entry.name) and not entry.is_clutter and (path := folder / entry.name).is_file():
                members = reopener.entries(path)
            listed += [
                replace(member, name=f"{entry.name}/{member.name}", open=partial(reopener.open, path, index))
                for index, member in enumerate(members)
            ] or [entry]
            if len(listed) > MAX_FILES:
                raise UserError(f"{folder.name} holds over {MAX_FILES:,} files. Add it as several collections.")
        yield listed


def row_of(member: str) -> int:
    """The row number that a Parquet file's member is named after."""
    return int(PurePosixPath(member).name.partition(".")[0])


def without_rows(source: Path, out: Path, members: Set[str]) -> None:
    """Sets the members' images to null. The rows stay, because every member is named after its row number."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    files, erased, start = _ParquetFiles(source), set(map(row_of, members)), 0
    with pq.ParquetFile(source) as file, pq.ParquetWriter(out, file.schema_arrow) as writer:
        column = file.schema_arrow.get_field_index(files.column)
        for batch in file.iter_batches(ROWS_AT_ONCE):
            kept = [None if start + row in erased else image for row, image in enumerate(batch[column].to_pylist())]
            field = batch.schema.field(column)
            writer.write_batch(batch.set_column(column, field, pa.array(kept, field.type)))
            start += len(batch)


class _Reopener:
    """Keeps one container open at a time, because a download may have thousands."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._path, self._entries = stack, Path(), list[SourceFile]()

    def entries(self, path: Path) -> list[SourceFile]:
        if path != self._path:
            self._stack.close()
            self._entries, self._path = self._stack.enter_context(open_container(path)), path
        return self._entries

    def open(self, path: Path, index: int) -> IO[bytes]:
        return self.entries(path)[index].open()


class _ParquetFiles:
    """The first column of bytes, or of Hugging Face's {bytes, path}. Reading the rows in order is quickest."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        def holds_files(kind: Any) -> bool:
            kind = kind.field("bytes").type if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0 else kind
            return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

        try:
            columns = [field.name for field in pq.read_schema(path) if holds_files(field.type)]
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path.name} is not a readable Parquet file ({error}). Download it again.") from error
        self.path, self.column = path, "image" if "image" in columns else next(iter(columns), None)
        self._rows: Iterator[tuple[int, bytes]] = iter(())
        self._last = MAX_FILES

    def entries(self) -> list[SourceFile]:
        """Each is named .jpg whatever its format, so that curation reports it if it is not a usable image."""
        stamp = self.path.stat().st_mtime_ns
        rows = self._contents() if self.column else ()
        return [SourceFile(f"{row:06}.jpg", len(data), stamp, partial(self._open, row)) for row, data in rows if data]

    def _contents(self) -> Iterator[tuple[int, bytes]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
                batches = file.iter_batches(ROWS_AT_ONCE, columns=[self.column])
                values = (value for batch in batches for value in batch[0].to_pylist())
                yield from enumerate((value["bytes"] if isinstance(value, dict) else value) or b"" for value in values)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.path.name} is damaged or incomplete ({error}). Download it again.") from error

    def _open(self, row: int) -> IO[bytes]:
        if row <= self._last:
            self._rows = self._contents()
        self._last = row
        return io.BytesIO(next(content for number, content in self._rows if number == row))
