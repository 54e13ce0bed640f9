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
    # Not by WebDataset's TarWriter, whose import loads torch: seconds of time, and 3 GB of address space.
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for key, jpeg, description in samples:
            text = json.dumps({"format": SHARD_FORMAT, **description}, sort_keys=True)
            for suffix, content in (("jpg", jpeg), ("json", text.encode())):
                member = tarfile.TarInfo(f"{key}.{suffix}")
                member.size, member.mode = len(content), 0o444
                member.uname = member.gname = "bigdata"  # as TarWriter has it, so that no shard's hash changes
                shard.addfile(member, io.BytesIO(content))


def image_offsets(path: Path) -> dict[str, int]:
    """Where each key's JPEG starts in a shard."""
    with tarfile.open(path) as shard:
        return {member.name[:-4]: member.offset_data for member in shard if member.name.endswith(".jpg")}
