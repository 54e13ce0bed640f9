"""`txst dub`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.support.console import (
    EncodingOption,
    JsonFlag,
    OverwriteFlag,
    console,
    counted,
    print_json,
    print_table,
    progress_bar,
)

if TYPE_CHECKING:
    from txst.dubbing.languages import Languages

app = typer.Typer(help="Translate, score and analyse dubbing scripts.", no_args_is_help=True)


@app.command()
def translate(
    script: Annotated[Path, typer.Argument(help="CSV, TSV, Excel, SRT, WebVTT, ASS, TTML or plain text.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A file of the same format.")],
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="An MLflow URI or a folder. By default, the champion.")
    ] = None,
    system: Annotated[
        Literal["base", "ft", "ft-3tags", "ft-2tags", "syll-rescore", "screen-aware"] | None,
        typer.Option(help="By default, the model's own: screen-aware."),
    ] = None,
    fit_by: Annotated[Literal["syllables", "characters"] | None, typer.Option(help="What rescoring counts.")] = None,
    ratio: Annotated[float | None, typer.Option(min=0.1, max=10, help="Source over target to aim for.")] = None,
    overwrite: OverwriteFlag = False,
    encoding: EncodingOption = None,
) -> None:
    """Translate a script. On-screen lines that still do not fit are flagged."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.formats import open_script, write_script
    from txst.ops.mlflow.locating import champion_uri, model_folder

    if not script.is_file():
        raise UserError(f"There is no file {script}.")
    if out.exists() and (out.is_dir() or out.samefile(script)):
        raise UserError(f"{out} is {'a folder' if out.is_dir() else 'the script itself'}. Give -o a new file's name.")
    if out.exists() and not overwrite:  # a script has no place for a mark, and txst's may have been corrected since
        raise UserError(f"{out} exists, and may be somebody's work. Choose another -o, or add --overwrite.")
    with model_folder(model or champion_uri("dubbing", "txst-dubbing")) as folder:
        from txst.dubbing.model.card import Card

        card = Card.read(folder)
        decoder = Decoder(encoding)
        document, fit = open_script(script, out, card.languages, decoder), card.fit(fit_by, ratio)
        _remark(decoder.remarks.values())
        from txst.dubbing.inference.systems import Dubber

        with progress_bar("Translating") as progress:
            outputs = Dubber(folder).translate(document.lines, system, fit, progress)
    fits = list(map(fit.passes, document.lines, outputs))
    write_script(out, document.written(outputs, fits))
    for line, output, passes in zip(document.lines, outputs, fits, strict=True):
        if not passes:
            console.print(
                f"{line.place}: does not fit:",
                f"{fit.length(output)} {fit.unit} for {fit.wanted(line.source):.1f}: {output}",
            )
    console.print(f"Wrote {counted(len(outputs), 'line')} to {out}. On screen and not fitting: {fits.count(False)}")


@app.command()
def score(
    source: Annotated[Path, typer.Option(help="Subtitles, or text with a line of dialogue on each row.")],
    reference: Annotated[Path, typer.Option(help="The human translation: subtitles, or text line for line.")],
    output: Annotated[Path, typer.Option(help="The translation to score.")],
    as_json: JsonFlag = False,
    encoding: EncodingOption = None,
) -> None:
    """BLEU, chrF and IWSLT's length compliance, each from 0 to 100."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.evaluation import scoring

    decoder, remarks = Decoder(encoding), list[str]()
    lines = scoring.aligned_lines(source, reference, output, decoder, remarks)
    _remark([*decoder.remarks.values(), *remarks])
    scores = {name: round(value, 2) for name, value in scoring.score(*lines).items()}
    if as_json:
        print_json(scores)
    else:
        print_table(list(scores), [[f"{value:.1f}" for value in scores.values()]])


@app.command()
def analyze(
    corpus: Annotated[Path, typer.Argument(help="A script with both languages, or a folder or archive of scripts.")],
    second_labels: Annotated[
        Path | None, typer.Option(metavar="F", help="The same lines, labelled a second time.")
    ] = None,
    languages: Annotated[
        str | None, typer.Option(metavar="en-es", help="By default, the workspace's, or en-es.")
    ] = None,
    as_json: JsonFlag = False,
    encoding: EncodingOption = None,
) -> None:
    """Describe a corpus, with no model. Gives length ratios by class, how well text tells the class, and Cohen's κ."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.data.corpus import lines_in, read_corpus, require_pairs
    from txst.dubbing.evaluation import analysis

    pair = _languages(languages)
    read = read_corpus(corpus, pair, "", Decoder(encoding))
    lines = require_pairs(read, str(corpus), pair)
    _remark(read.remarks)
    second = lines_in(second_labels, pair, Decoder(encoding)) if second_labels else None
    kappa = None if second is None else analysis.agreement(read.lines, second, str(second_labels))
    left_out = {"incomplete": len(read.lines) - len(lines), "unpaired": len(read.unpaired), "unused_files": read.unused}
    found = analysis.analyse(lines, pair) | {"kappa": kappa, **left_out}
    if as_json:
        print_json(found)
    else:
        _print_analysis(found)


def _remark(remarks: Iterable[str]) -> None:
    for remark in remarks:
        print(f"Note: {remark}", file=sys.stderr)


def _print_analysis(found: dict[str, Any]) -> None:
    def figure(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.2f}"

    names = list(dict.fromkeys(name for ratios in found["ratios"].values() for name in ratios))
    console.print("Source over target, as mean ± deviation:")
    print_table(
        ("class", "lines", *names),
        (
            (
                screen,
                found["lines"][screen],
                *((name in own and "{mean:.2f} ± {deviation:.2f}".format(**own[name])) or "" for name in names),
            )
            for screen, own in found["ratios"].items()
        ),
    )
    if found["unlabelled"] or found["incomplete"]:
        console.print(
            f"With no label, and so ON: {found['unlabelled']:,}. Left out, lacking a language: {found['incomplete']:,}."
        )
    aucs = [f"{name} {auc:.2f}" for name, auc in found["auc"].items() if auc is not None]
    console.print(f"ROC AUC for the class: {', '.join(aucs) or 'needs two classes of at least 20 lines'}")
    if kappa := found["kappa"]:
        console.print(
            f"Cohen's κ: {figure(kappa['lines'])} on lines, {figure(kappa['words'])} on words "
            f"({kappa['compared']:,} lines compared, {kappa['unmatched']:,} in only one file)"
        )


def _languages(given: str | None) -> "Languages":
    from txst.dubbing.languages import Languages
    from txst.ops.workspace.yaml_files import check, read_yaml

    workspace = Workspace.around(Path.cwd())
    if not given and workspace and workspace.pipeline == "dubbing":
        return check(Languages, read_yaml(workspace.params).get("languages", {}), "params.yaml")
    source, _, target = (given or "en-es").lower().partition("-")
    return check(Languages, {"source": source, "target": target}, "--languages")
