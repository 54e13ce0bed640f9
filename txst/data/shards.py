"""WebDataset shards: written the same byte for byte, read in order or one sample at a time."""

import io
import json
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

SHARD_FORMAT = 1


@dataclass(frozen=True, order=True)
class Sample:
    """Where one kept image lies."""

    shard: Path
    offset: int
    size: int
    key: str

    def image(self) -> Image.Image:
        with self.shard.open("rb") as shard:
            shard.seek(self.offset)
            return Image.open(io.BytesIO(shard.read(self.size))).convert("RGB")


def write_shard(path: Path, samples: Iterable[tuple[str, bytes, dict[str, str | None]]]) -> None:
    """Each sample is (key, JPEG, description)."""
    from webdataset import TarWriter

    # An open file, because WebDataset would read a path as a URL or a command.
    with path.open("wb") as file, TarWriter(file, encoder=False, mtime=0, format=tarfile.USTAR_FORMAT) as writer:
        for key, jpeg, description in samples:
            text = json.dumps({"format": SHARD_FORMAT, **description}, sort_keys=True)
            writer.write({"__key__": key, "jpg": jpeg, "json": text.encode()})


def image_offsets(path: Path) -> dict[str, int]:
    """Where each key's JPEG starts in a shard."""
    with tarfile.open(path) as shard:
        return {member.name[:-4]: member.offset_data for member in shard if member.name.endswith(".jpg")}
