"""What a stage shows in Kubeflow's UI, as `meta.artifacts` in dvc.yaml declares it."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops.dvc.locks import LockEntry, hashes_of
from txst.ops.dvc.versioning import dvc, stages_of
from txst.ops.workspace import Workspace

# Each artifact type, and the name of its output.
OUTPUTS = {
    "Dataset": "dataset",
    "Model": "model",
    "Metrics": "metrics",
    "ClassificationMetrics": "confusion",
    "HTML": "report",
}


@dataclass(frozen=True)
class StageCard:
    description: str = ""
    files: Mapping[str, str | None] = field(default_factory=dict)  # by artifact type, the file that it shows

    @property
    def carrier(self) -> tuple[str, str]:
        """The name and type of the output that later tasks take. It holds the dvc.lock entries so far."""
        kind = next((kind for kind in ("Model", "Dataset") if kind in self.files), None)
        return (OUTPUTS[kind], kind) if kind else ("lock", "Artifact")

    @property
    def outputs(self) -> dict[str, str]:
        return dict([self.carrier, *((OUTPUTS[kind], kind) for kind in self.files)])


def read_cards(workspace: Workspace) -> dict[str, StageCard]:
    with dvc(workspace) as repo:
        stages = stages_of(repo)
    cards = {}
    for name, stage in stages.items():
        files = stage.meta.get("artifacts", {}) if isinstance(stage.meta, dict) else {}
        if not isinstance(files, dict) or files.keys() - OUTPUTS.keys():
            raise UserError(
                f"meta.artifacts of {name} in dvc.yaml must map types to files, such as "
                f"{{Metrics: reports/scores.json}}. The types are: {', '.join(OUTPUTS)}."
            )
        cards[name] = StageCard(stage.desc or "", files)
    return cards


def versioned_facts(entry: LockEntry) -> dict[str, Any]:
    """The artifact's file is only a lock. The stage's results are in DVC's remote, under these hashes."""
    outs = entry.get("outs", ())
    return {
        "dvc_md5": hashes_of(entry),
        "files": sum(out.get("nfiles", 1) for out in outs),
        "bytes": sum(out.get("size", 0) for out in outs),
    }


def show(artifact: Any, kind: str, file: Path) -> None:
    """Fills one of kfp's artifacts from the stage's file."""
    if kind == "HTML":
        shutil.copyfile(file, artifact.path)
        return
    try:
        content = json.loads(file.read_bytes())
        if kind == "ClassificationMetrics":
            artifact.log_confusion_matrix(content["labels"], content["matrix"])
        else:
            artifact.metadata.update(_figures(content, with_counts=kind != "Metrics"))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        expected = "`labels` and a square `matrix`" if kind == "ClassificationMetrics" else "figures by name"
        raise UserError(f"{file.name} cannot be shown as {kind}. It must be JSON with {expected}.") from error


def _figures(content: dict[str, Any], *, with_counts: bool) -> dict[str, float]:
    """The numbers at the top level, the last point of each training curve, and if asked the length of each list."""
    figures = {name: points[-1][1] for name, points in content.get("curves", {}).items() if points}
    figures |= {name: len(value) for name, value in content.items() if with_counts and isinstance(value, list)}
    return figures | {name: v for name, v in content.items() if isinstance(v, int | float) and name != "format"}
