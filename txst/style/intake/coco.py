"""Each photo's licence, from COCO's annotation files."""

import json
import re
from collections.abc import Sequence
from typing import Any

from txst.data.readers.sources import READ_FAULTS, SourceFile
from txst.errors import is_machines_fault

MAX_ANNOTATION_BYTES = 500 * 2**20


def licenses_from(annotations: Sequence[SourceFile], files: Sequence[str]) -> dict[str, str]:
    """The licence of each of `files` that has one. JSON files that are not COCO annotations are skipped."""
    # captions_val2017 and the far larger instances_val2017 list the same photos, so one of them will do.
    by_split: dict[str, dict[str, str]] = {}
    for entry in sorted(annotations, key=lambda entry: entry.size):
        split = match[0] if (match := re.search(r"[a-z-]+20\d\d(?=\.json$)", entry.name)) else entry.name
        if not by_split.get(split) and entry.size <= MAX_ANNOTATION_BYTES:
            by_split[split] = _licenses(entry)
    by_name = {name: licence for licenses in by_split.values() for name, licence in licenses.items()}
    return {file: by_name[name] for file in files if (name := file.rpartition("/")[2]) in by_name}


def _licenses(entry: SourceFile) -> dict[str, str]:
    try:
        with entry.open() as file:
            content = json.load(file, object_hook=_without_annotations)
        names = {licence["id"]: licence["name"] for licence in content["licenses"]}
        return {
            image["file_name"]: names[image["license"]] for image in content["images"] if image.get("license") in names
        }
    except (ValueError, KeyError, TypeError, AttributeError, *READ_FAULTS) as error:
        if is_machines_fault(error):
            raise
        return {}


def _without_annotations(record: dict[str, Any]) -> dict[str, Any] | None:
    """Captions and outlines are most of the file, and would take gigabytes as objects."""
    return None if "image_id" in record else record
