"""Copying a model's export into a folder, for `txst export`."""

import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

from txst.ops import checksums
from txst.ops.mlflow.locating import locate
from txst.ops.workspace import require_empty
from txst.style.inference.engine import export_in
from txst.style.provenance import Provenance


def copy_export(model: str, out: Path) -> None:
    """A registered version has an export already. For an unregistered model, one is made now, in fp32."""
    require_empty(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with locate(model) as stored, tempfile.TemporaryDirectory(dir=out.parent) as name:
        folder, partial = stored.folder, Path(name) / "export"
        if (export := export_in(folder)).is_dir():
            shutil.copytree(export, partial)
        else:
            from txst.style.export import onnx_files
            from txst.style.model.painter import Painter

            onnx_files.export(Painter.load(folder), partial)
        if stored.version:
            known = asdict(Provenance.of_model(folder)) | {"withdrawn": stored.withdrawn}
            stamp = {name: value for name, value in known.items() if value}
            (partial / checksums.STAMP).write_text(json.dumps(stamp), encoding="utf-8")
        checksums.write(partial)
        shutil.copytree(partial, out, dirs_exist_ok=True, copy_function=shutil.move)
