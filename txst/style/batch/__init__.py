"""Painting files: where each result goes. Inputs are never overwritten, and others' files only on request."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from txst.errors import UserError
from txst.style.images import SUFFIXES, open_image, was_written_by_txst, write_image
from txst.style.inference.stylizer import MAX_PIXELS
from txst.support.console import some

_KEPT_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff"})


def plan_outputs(
    inputs: Sequence[Path], out: Path, other_inputs: Sequence[Path] = (), *, overwrite: bool = False
) -> list[tuple[Path, Path]]:
    """(source, target) pairs. A folder's tree is mirrored under `out`."""
    for path in (*inputs, *other_inputs):
        if not path.exists():
            raise UserError(f"There is no {path}.")
    if len(inputs) == 1 and inputs[0].is_file() and not out.is_dir():
        if out.suffix.lower() not in SUFFIXES:
            raise UserError(f"For one photo, -o names a file such as {out}.jpg, or a folder that exists.")
        jobs = [(inputs[0], out)]
    elif out.is_file():
        raise UserError(f"{out} is a file; for several photos, -o names a folder.")
    else:
        photos = (photo for path in inputs for photo in _photos(path, out))
        jobs = list(dict.fromkeys((source, out / _output_name(name)) for source, name in photos))
    if not jobs:
        raise UserError(f"There are no photos in {', '.join(map(str, inputs))}.")
    protected = {_identity(path) for path in (*(source for source, _ in jobs), *other_inputs)}
    source_of: dict[Path, Path] = {}
    for source, target in jobs:
        if target.exists() and _identity(target) in protected:
            raise UserError(f"{target} is an input and would be overwritten. Choose another -o.")
        if source_of.setdefault(target, source) != source:
            raise UserError(
                f"{source_of[target]} and {source} would both become {target}. Paint them in separate commands."
            )
    existing = [] if overwrite else [path for path in source_of if path.exists()]
    if foreign := [str(path) for path in existing if not was_written_by_txst(path)]:
        raise UserError(
            f"txst did not write {some(foreign, 3)}, so nothing was painted. Choose another -o, or add --overwrite."
        )
    return jobs


def paint_file(source: Path, target: Path, paint: Callable[[Image.Image], Image.Image]) -> None:
    with open_image(source, max_pixels=MAX_PIXELS) as photo:
        write_image(paint(photo), target)


def _identity(path: Path) -> tuple[int, int]:
    """The same under every name of a file, as where a file system ignores case."""
    return (status := path.stat()).st_dev, status.st_ino


def _photos(path: Path, out: Path) -> list[tuple[Path, Path]]:
    if path.is_file():
        return [(path, Path(path.name))]
    # Results of an earlier command into the same place are not photos to paint again.
    results = out.resolve() if path.resolve() in out.resolve().parents else None
    return [
        (file, file.relative_to(path))
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and results not in file.resolve().parents
    ]


def _output_name(name: Path) -> Path:
    return name if name.suffix.lower() in _KEPT_SUFFIXES else name.with_suffix(".png")
