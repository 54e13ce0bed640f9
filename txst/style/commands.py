"""`txst stylize`, `txst export` and `txst trace`."""

import os
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.project import Project
from txst.style.prompts.weights import split_weight
from txst.support.console import JsonFlag, OverwriteFlag, console, print_json, print_table, printable, some

ModelOption = Annotated[
    str | None, typer.Option(metavar="URI", help="An MLflow URI or a folder. By default, the champion.")
]
MAX_SHARDS = 100
KEEP_COLOURS = ("--keep-colours", "--keep-colors")


class StylizeCommand(TyperCommand):
    """Typer has no option whose value may be left out, so a bare --keep-colours is given its 1 here."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            f"{word}=1" if word in KEEP_COLOURS and not re.fullmatch(r"-?[\d.,]+%?", following) else word
            for word, following in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, filled)


def stylize(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Photos and videos, or folders or buckets of them.")
    ],
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="PATH", help="A file for one input file, else a folder or a bucket.")
    ],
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
    keep_colours: Annotated[
        float,
        typer.Option(*KEEP_COLOURS, metavar="[SHARE]", min=0, max=1, help="Keep the photo's colours: all, or a share."),
    ] = 0.0,
    mask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE[=TEXT]", help="Paint where it is white. With TEXT, a region's own prompt; repeat it."
        ),
    ] = None,
    spare_faces: Annotated[bool, typer.Option("--spare-faces", help="Keep faces' skin colour and features.")] = False,
    engine: Annotated[Literal["auto", "tuned", "plain"], typer.Option(help="tuned is int8; plain is torch.")] = "auto",
    overwrite: OverwriteFlag = False,
    on: Annotated[Literal["local", "kubeflow"], typer.Option(help="Where a batch runs.")] = "local",
    shards: Annotated[
        int | None, typer.Option(min=1, max=MAX_SHARDS, help="Run a batch as a pipeline of so many tasks.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="With --on kubeflow, follow the batch to its end.")] = True,
) -> None:
    """Restyle photos and videos with a trained model. A second run of a batch paints only what is missing or stale."""
    masks = _masks(mask or ())
    if not style and not style_image and not (masks and all(text for _, text in masks)):
        of_a_region = ' A region takes its own as --mask sky.png="Van Gogh".' if masks else ""
        raise UserError(f'Give a prompt, such as --style "Van Gogh" or --style-image FILE.{of_a_region}')

    from txst.style.batch import running
    from txst.style.batch.job import Job
    from txst.style.batch.places import address_of
    from txst.style.batch.planning import lone_target
    from txst.style.inference.stylizer import default_model

    options = {"strength": strength, "seed": seed, "brush": brush, "keep_colours": keep_colours}
    job = Job(
        inputs=list(map(address_of, inputs)),
        out=address_of(out),
        model=model or default_model(),
        styles=style or [],
        paintings=[(address_of(path), weight) for path, weight in map(split_weight, style_image or ())],
        masks=[(address_of(path), text) for path, text in masks],
        options=options | {"spare_faces": spare_faces},
        engine=engine,
        overwrite=overwrite,
    )
    if shards or on == "kubeflow":
        with running.one_batch_at_a_time(job.out):
            running.run_as_pipeline(job, shards or 1, on_cluster=on == "kubeflow", wait=wait)
    elif target := lone_target(job, into_folder=out.endswith(("/", os.sep))):
        running.run_one(job, target)
    else:
        with running.one_batch_at_a_time(job.out):
            running.run_batch(job)


def _masks(options: Sequence[str]) -> list[tuple[str, str]]:
    """Each mask's file, and its own prompt or none. A file's name may have an equals sign too."""
    masks = []
    for option in options:
        ends = [len(option), *(place for place, character in enumerate(option) if character == "=")]
        end = next((end for end in ends if os.path.isfile(option[:end])), len(option.partition("=")[0]))
        masks.append((option[:end], option[end + 1 :]))
    if sum(not text for _, text in masks) > 1:
        raise UserError('Only one mask can take --style. Give each of the others its prompt: --mask sky.png="Van Gogh"')
    return masks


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
