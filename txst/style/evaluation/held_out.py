"""What the gate scores a version on: its run's judge, held-out photos and unseen paintings."""

import shutil
from pathlib import Path

from txst.ops.workspace import Workspace
from txst.style.config import Params
from txst.style.curation.dataset import read_photos
from txst.style.curation.manifest import Row, write_manifest
from txst.style.curation.remote import shard_opener
from txst.style.curation.shards import image_offsets, write_shard

SHARD = "test.tar"


def write_test_set(workspace: Workspace, params: Params, root: Path) -> None:
    """`root` is laid out as the workspace is, with only the held-out photos that the gate paints."""
    build, out, photos = workspace.build, root / "build", params.evaluate.photos
    open_shard = shard_opener(workspace, params.cluster.patience_seconds)
    for name in ("judge", "evaluation/paintings"):
        if (build / name).is_dir():
            shutil.copytree(build / name, out / name)
    samples, shard = read_photos(build, open_shard).test[:photos], out / "photos" / "shards" / SHARD
    shard.parent.mkdir(parents=True)
    write_shard(shard, ((sample.key, sample.jpeg(), {"key": sample.key}) for sample in samples))
    offsets = image_offsets(shard)
    rows = [Row(s.key, "", split="test", key=s.key, shard=SHARD, offset=offsets[s.key], size=s.size) for s in samples]
    write_manifest(rows, out / "photos" / "manifest.parquet")
