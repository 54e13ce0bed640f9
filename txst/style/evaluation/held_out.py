"""What the gate scores a version on: its run's judge, held-out photos and unseen paintings."""

import shutil
from pathlib import Path

from txst.style.curation.dataset import read_photos
from txst.style.curation.manifest import Row, write_manifest
from txst.style.curation.shards import ShardOpener, image_offsets, open_local, write_shard

SHARD = "test.tar"


def write_test_set(build: Path, out: Path, photos: int, open_shard: ShardOpener = open_local) -> None:
    """`out` is laid out as `build` is, with only the first `photos` held-out photos."""
    for name in ("judge", "evaluation/paintings"):
        if (build / name).is_dir():
            shutil.copytree(build / name, out / name)
    samples, shard = read_photos(build, open_shard).test[:photos], out / "photos" / "shards" / SHARD
    shard.parent.mkdir(parents=True)
    write_shard(shard, ((sample.key, sample.jpeg(), {"key": sample.key}) for sample in samples))
    offsets = image_offsets(shard)
    rows = [Row(s.key, "", split="test", key=s.key, shard=SHARD, offset=offsets[s.key], size=s.size) for s in samples]
    write_manifest(rows, out / "photos" / "manifest.parquet")
