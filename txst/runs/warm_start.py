"""Whether a version learnt from data that is now gone. A warm start from it would keep that data in the weights."""

from txst.data.corrections import CORRECTIONS_FILE, Corrections
from txst.data.index import INDEX_FILE, Index
from txst.ops.dvc import versioning
from txst.ops.dvc.objects import EMPTY, MissingObject, Objects
from txst.ops.dvc.snapshots import Snapshot
from txst.ops.mlflow.lineage import Lineage
from txst.data.erasures import surviving_data
from txst.product import Product


def lost_since(product: Product, lineage: Lineage) -> str | None:
    """The first loss between the version's data and today's, or None if data has only been added."""
    workspace = product.workspace
    with versioning.dvc(workspace) as repo:
        hashes = surviving_data(workspace, lineage.data["data"]), versioning.data_hash(workspace)
        try:
            before, now = (Snapshot(Objects(repo), md5) for md5 in hashes)
            losses = [
                *_lost_files(before, now),
                *(loss for kind in product.kinds for loss in _taken_out(before, now, kind)),
            ]
        except MissingObject:
            return "DVC has lost the list of its data"
    return next(iter(losses), None)


def _lost_files(before: Snapshot, now: Snapshot) -> list[str]:
    """A collection's YAML file describes it, and holds no sample. An erasure leaves empty files in old data."""
    return [
        f"data/{path} was removed or changed"
        for path, md5 in before.files.items()
        if path.count("/") > 1 and not path.endswith(".yaml") and md5 not in (EMPTY, now.files.get(path))
    ]


def _taken_out(before: Snapshot, now: Snapshot, kind: str) -> list[str]:
    old_index, new_index = (Index.parse(side.read(f"{kind}/{INDEX_FILE}") or b"{}") for side in (before, now))
    old, new = (Corrections.parse(side.read(f"{kind}/{CORRECTIONS_FILE}") or b"{}").files for side in (before, now))
    old_labels, new_labels = ({path: own.label for path, own in side.items()} for side in (old, new))
    # A file that was excluded then was never learnt. A correction holds for every copy of a file.
    changed = {path for path, _ in old_labels.items() ^ new_labels.items() if old_labels.get(path, "") is not None}
    contents = set(before.files.values())
    return [
        *(f"{gone.name} was removed" for gone in new_index.excluded if gone not in old_index.excluded),
        *(
            f"data/{path} was excluded or relabelled"
            for path in sorted(changed)
            if "/".join(path.split("/")[:2]) in before.collections or now.files.get(path) in contents
        ),
    ]
