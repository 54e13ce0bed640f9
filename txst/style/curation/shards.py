"""WebDataset shards: writing them reproducibly, streaming them in order, and seeking to one sample."""

import io
import json
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from PIL import Image

from txst.errors import UserError
from txst.support.progress import Progress, no_progress

SHARD_FORMAT = 1

ShardOpener = Callable[[Path], IO[bytes]]
Result = TypeVar("Result")


def open_local(shard: Path) -> IO[bytes]:
    return shard.open("rb")


@dataclass(frozen=True, order=True)
class Sample:
    """Where one kept image is stored."""

    shard: Path
    offset: int
    size: int
    key: str
    open_shard: ShardOpener = field(default=open_local, compare=False, repr=False)
    crc32: int | None = field(default=None, compare=False)

    def image(self) -> Image.Image:
        """Seeks to the image, as training must for its random draws. For a pass over many, use `map_images`."""
        return _decoded(self.jpeg())

    def jpeg(self) -> bytes:
        with self.open_shard(self.shard) as shard:
            shard.seek(self.offset)
            return self.verified(shard.read(self.size))

    def verified(self, jpeg: bytes) -> bytes:
        """DVC checks a file that it pulls, but not one that is streamed, and a damaged JPEG usually still decodes."""
        if self.crc32 is not None and zlib.crc32(jpeg) != self.crc32:
            raise UserError(
                f"{self.shard} is damaged. Restore it with `dvc checkout --force`. If it was streamed, delete it from "
                "DVC's remote, and run `dvc push` where it is intact."
            )
        return jpeg


def map_images(
    samples: Sequence[Sample], function: Callable[[Image.Image], Result], progress: Progress = no_progress
) -> list[Result]:
    """`function` of each sample's image, in the order of `samples`."""
    return map_batches([[sample] for sample in samples], lambda images: function(images[0]), progress)


def map_batches(
    batches: Sequence[Sequence[Sample]],
    function: Callable[[list[Image.Image]], Result],
    progress: Progress = no_progress,
) -> list[Result]:
    """`function` of each batch's images. Each shard is read once, in order, and only incomplete batches are held."""
    batches_of = defaultdict(list)
    for number, batch in enumerate(batches):
        for sample in set(batch):
            batches_of[sample].append(number)
    results: dict[int, Result] = {}
    incomplete: dict[int, dict[Sample, bytes]] = defaultdict(dict)
    for sample, jpeg in _stream(batches_of):
        for number in batches_of[sample]:
            incomplete[number][sample] = jpeg
            if len(incomplete[number]) == len(set(batches[number])):
                jpegs = incomplete.pop(number)
                results[number] = function([_decoded(jpegs[member]) for member in batches[number]])
                progress(len(results), len(batches))
    return [results[number] for number in range(len(batches))]


def _stream(samples: Iterable[Sample]) -> Iterator[tuple[Sample, bytes]]:
    from webdataset.tariterators import group_by_keys, tar_file_expander

    by_shard: dict[Path, dict[str, Sample]] = defaultdict(dict)
    for sample in samples:
        by_shard[sample.shard][sample.key] = sample
    for shard, wanted in sorted(by_shard.items()):
        # WebDataset gets an open stream, because it would pass some URLs to a shell.
        with next(iter(wanted.values())).open_shard(shard) as stream:
            for record in group_by_keys(tar_file_expander([{"url": str(shard), "stream": stream}])):
                if match := wanted.pop(record["__key__"], None):
                    yield match, match.verified(record["jpg"])
                if not wanted:
                    break
        if wanted:
            raise UserError(f"{shard} lacks images that the manifest lists. Restore it with `dvc checkout --force`.")


def _decoded(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg)).convert("RGB")


def write_shard(path: Path, samples: Iterable[tuple[str, bytes, dict[str, str | None]]]) -> None:
    """Each sample is (key, JPEG, description)."""
    # Importing WebDataset loads torch, which would cost curation seconds and 3 GB of address space. So tarfile writes.
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for key, jpeg, description in samples:
            text = json.dumps({"format": SHARD_FORMAT, **description}, sort_keys=True)
            for suffix, content in (("jpg", jpeg), ("json", text.encode())):
                member = tarfile.TarInfo(f"{key}.{suffix}")
                member.size, member.mode = len(content), 0o444
                member.uname = member.gname = "bigdata"  # the owner that WebDataset's TarWriter sets
                shard.addfile(member, io.BytesIO(content))


def image_offsets(path: Path) -> dict[str, int]:
    """Where each key's JPEG starts in a shard."""
    with tarfile.open(path) as shard:
        return {member.name[:-4]: member.offset_data for member in shard if member.name.endswith(".jpg")}
