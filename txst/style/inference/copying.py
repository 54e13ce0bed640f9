"""Copying a model's export into a folder, for `txst export`."""

import shutil
import tempfile
from pathlib import Path

from txst.ops.mlflow.locating import model_folder
from txst.ops.workspace import require_empty


def copy_export(model: str, out: Path) -> None:
    """A registered version has one already. An unregistered model's is made now, in fp32."""
    require_empty(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with model_folder(model) as folder, tempfile.TemporaryDirectory(dir=out.parent) as name:
        partial = Path(name) / "export"
        if (export := folder if (folder / "styles.json").is_file() else folder / "export").is_dir():
            shutil.copytree(export, partial)
        else:
            from txst.style.inference import export as exporting
            from txst.style.model.painter import Painter

            exporting.export(Painter.load(folder), partial)
        if (folder / "version.json").is_file():
            shutil.copy(folder / "version.json", partial)
        shutil.copytree(partial, out, dirs_exist_ok=True, copy_function=shutil.move)
