"""`txst stylize`, `txst export` and `txst trace`."""

import pkgutil
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.project import Project
from txst.style.prompts.weights import split_weight
from txst.support.console import JsonFlag, OverwriteFlag, console, counted, print_json, print_table, printable, some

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


def trace(
    file: Annotated[Path, typer.Argument(help="A picture that txst painted.")], as_json: JsonFlag = False
) -> None:
    """Which version made a picture: its commit, data and verdict, and whether it has since been withdrawn."""
    from txst.style.images import allow_large_images, read_provenance
    from txst.versions import tracing

    allow_large_images()
    claim = read_provenance(file)
    facts: dict[str, Any] = {"picture": asdict(claim), "version": None}
    try:
        workspace = Workspace.current()
        if workspace.pipeline != "retrain":
            raise UserError("This workspace's pipeline paints no pictures. Change into the one that trained the model.")
        # Imported by name to avoid a cycle: the product imports these commands.
        registry = Project(pkgutil.resolve_name("txst.style.product:STYLE"), workspace).registry
        version = tracing.version_that_made(registry, claim.model, claim.version, claim.checksum)
        facts |= tracing.facts_of(registry, version) | {"matched_by": "checksum" if claim.checksum else "number"}
    finally:  # what the file says is worth having even where no registry knows it
        print_json(facts) if as_json else print_table(("picture", printable(str(file))), _traced_rows(facts))


def _traced_rows(facts: dict[str, Any]) -> list[tuple[str, object]]:
    claim = facts["picture"]
    rows = [("it names", f"{claim['model'] or 'a model'}, version {claim['version'] or 'none'}")]
    rows.append(("request", claim["request_id"]))
    if facts["version"]:
        aliases = "".join(f", @{alias}" for alias in facts["aliases"])
        how = "the checksum of its files" if claim["checksum"] else "number alone, which another registry may also have"
        rows += [
            ("made by", f"{facts['model']}, version {facts['version']}{aliases}"),
            ("matched by", how),
            ("registered", facts["created"]),
            ("commit", facts["commit"]),
            ("uncommitted", some(facts["uncommitted"])),
            ("--set", " ".join(facts["overrides"])),
            *((f"DVC hash of {path}", md5) for path, md5 in facts["data"].items()),
            ("styles", some(facts["classes"], 30)),
            ("verdict", f"{facts['verdict'] or 'none'}. {' '.join(facts['reasons'])}"),
            ("withdrawn", f"YES: {facts['withdrawn']}" if facts["withdrawn"] else "no"),
            ("files deleted", facts["deleted"]),
        ]
    return [(name, value) for name, value in rows if value]
