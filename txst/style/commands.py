"""`txst stylize` and `txst export`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from txst.errors import UserError
from txst.style.prompts.weights import split_weight
from txst.support.console import OverwriteFlag, console, counted

ModelOption = Annotated[
    str | None, typer.Option(metavar="URI", help="An MLflow URI or a folder. By default, the champion.")
]


def stylize(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Photos, or folders of them.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A file for one input file, else a folder.")],
    style: Annotated[
        list[str] | None, typer.Option(metavar="TEXT[:W]", help="A name or any text. Repeat to blend.")
    ] = None,
    style_image: Annotated[list[str] | None, typer.Option(metavar="FILE[:W]", help="A painting as the prompt.")] = None,
    model: ModelOption = None,
    strength: Annotated[float, typer.Option(min=0, max=1, help="From 0, the photo, to 1.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, help="Varies the brushwork.")] = 0,
    brush: Annotated[
        float | None,
        typer.Option(min=0.5, max=64, help="The strokes' size; 1 paints every pixel. By default, set by the photo."),
    ] = None,
    engine: Annotated[Literal["auto", "tuned", "plain"], typer.Option(help="tuned is int8; plain is torch.")] = "auto",
    overwrite: OverwriteFlag = False,
) -> None:
    """Restyle photos with a trained model."""
    from rich.progress import track

    from txst.style.batch import paint_file, plan_outputs
    from txst.style.images import allow_large_images, read_image

    allow_large_images()
    if not style and not style_image:
        raise UserError('Give a prompt, such as --style "Van Gogh" or --style-image FILE.')
    prompt_files = [(Path(path), weight) for path, weight in map(split_weight, style_image or ())]
    jobs = plan_outputs(inputs, out, [path for path, _ in prompt_files], overwrite=overwrite)
    paintings = [(read_image(path, short_side=1024), weight) for path, weight in prompt_files]

    from txst.style.inference.stylizer import Stylizer

    stylizer = Stylizer.load(model or None, engine)
    texts = stylizer.weights_of(style)
    embedding = stylizer.embed(texts, paintings, warn=False)
    for remark in stylizer.remarks(texts):
        print(f"Note: {remark}", file=sys.stderr)
    paint = partial(stylizer.paint, embedding=embedding, strength=strength, seed=seed, brush=brush)
    failures = 0
    for source, target in track(jobs, "Painting", console=console, transient=True, disable=not console.is_terminal):
        try:
            paint_file(source, target, paint)
        except (UserError, OSError) as error:
            failures += 1
            print(f"{source}: {error}", file=sys.stderr)
    if failures < len(jobs):
        written = jobs[0][1] if len(jobs) == 1 else f"{counted(len(jobs) - failures, 'picture')} to {out}"
        console.print(f"Wrote {written}")
    if failures:
        raise UserError(f"{counted(failures, 'file')} could not be painted.")


def export(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="A new or empty folder.")],
    model: ModelOption = None,
) -> None:
    """Write a model as ONNX, with its styles' embeddings."""
    from txst.style.export.copying import copy_export
    from txst.style.inference.stylizer import default_model

    copy_export(model or default_model(), out)
    console.print(f"Wrote {out}: model.onnx takes a photo, noise, and an embedding from styles.json.")
