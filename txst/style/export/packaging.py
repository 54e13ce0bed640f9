"""A style model as MLflow stores it: its columns, and what serving it needs."""

import shutil
from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from txst.ops.mlflow.packaging import save_with_code
from txst.ops.workspace import Workspace
from txst.style.config import Params
from txst.style.inference.engine import ModelInfo

REQUIREMENTS = "mlflow openvino opencv-python-headless numpy pillow pi-heif pydantic ftfy rapidfuzz ruamel.yaml".split()
FOR_OPEN_CLIP = ("torch", "timm", "safetensors", "open_clip_torch")
FOR_EXPORTED_TOWERS = ("tokenizers",)
OPTIONAL = {"style": "string", "style_image": "string", "strength": "double", "seed": "double", "brush": "double"}
OPTIONAL |= {"keep_colours": "double", "mask": "string", "spare_faces": "boolean"}
# The optional columns are strings and doubles, because MLflow refuses a missing value in a binary or integer column.
SIGNATURE = ModelSignature(
    Schema([ColSpec("binary", "image"), *(ColSpec(kind, name, required=False) for name, kind in OPTIONAL.items())]),
    Schema([ColSpec("binary", "image"), ColSpec("long", "version")]),
)
OPEN_SIGNATURE = ModelSignature(SIGNATURE.inputs, Schema([*SIGNATURE.outputs.inputs, ColSpec("string", "remarks")]))


def package(model: Path, export: Path, out: Path, *, with_open_clip: bool) -> None:
    """`with_open_clip` says that the model has a pretrained CLIP, which needs torch unless the export holds it."""
    is_open = ModelInfo.read(export).open
    needs = [*REQUIREMENTS, *(FOR_EXPORTED_TOWERS if is_open else FOR_OPEN_CLIP if with_open_clip else ())]
    save_with_code(out, model, "style_model", needs, OPEN_SIGNATURE if is_open else SIGNATURE)
    shutil.copytree(export, out / "artifacts" / "model" / "export")


def package_build(workspace: Workspace, params: Params, out: Path) -> None:
    package(workspace.model, workspace.build / "export", out, with_open_clip=bool(params.clip.pretrained))
