"""`txst dub`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from txst.dubbing.config import System, Unit
from txst.dubbing.languages import Languages
from txst.errors import UserError
from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import check, read_yaml
from txst.support.console import (
    ColumnOption,
    EncodingOption,
    JsonFlag,
    OverwriteFlag,
    console,
    counted,
    print_json,
    print_table,
    progress_bar,
)
from txst.support.files import replacing

app = typer.Typer(help="Translate, score and analyse dubbing scripts.", no_args_is_help=True)


@app.command()
def translate(
    script: Annotated[
        Path, typer.Argument(help="CSV, TSV, Excel, SRT, WebVTT, ASS, TTML, SBV, SCC, EBU STL or plain text.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="A file of the same format.")],
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="An MLflow URI or a folder. By default, the champion.")
    ] = None,
    system: Annotated[System | None, typer.Option(help="By default, the model's own: screen-aware.")] = None,
    fit_by: Annotated[Unit | None, typer.Option(help="What rescoring counts.")] = None,
    ratio: Annotated[float | None, typer.Option(min=0.1, max=10, help="Source over target to aim for.")] = None,
    overwrite: OverwriteFlag = False,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
) -> None:
    """Translate a script. On-screen lines that still do not fit are flagged."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.formats import open_script
    from txst.dubbing.formats.options import ReadOptions, named_columns
    from txst.dubbing.model.card import Card
    from txst.ops.mlflow.locating import champion_uri, locate

    if not script.is_file():
        raise UserError(f"There is no file {script}.")
    if out.exists() and (out.is_dir() or out.samefile(script)):
        raise UserError(f"{out} is {'a folder' if out.is_dir() else 'the script itself'}. Give -o a new file's name.")
    if out.exists() and not overwrite:  # even if txst wrote it, someone may have corrected it since
        raise UserError(f"{out} exists, and may be somebody's work. Choose another -o, or add --overwrite.")
    with locate(model or champion_uri("dubbing", "txst-dubbing")) as stored:
        card = Card.read(stored.folder)
        decoder, options = Decoder(encoding), ReadOptions(named_columns(column))
        document, fit = open_script(script, out, card.languages, decoder, options), card.fit(fit_by, ratio)
        _print_remarks(decoder.remarks.values())
        from txst.dubbing.inference.systems import Dubber  # imports torch, so the script is checked first

        with progress_bar("Translating") as progress:
            outputs = Dubber(stored.folder).translate(document.lines, system, fit, progress)
    fits = list(map(fit.passes, document.lines, outputs))
    with replacing(out) as partial:
        partial.write_bytes(document.written(outputs, fits))
    for line, output, passes in zip(document.lines, outputs, fits, strict=True):
        if not passes:
            lengths = f"{fit.length(output)} {fit.unit} for {fit.wanted(line.source):.1f}"
            console.print(f"{line.place}: does not fit: {lengths}: {output}")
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

    lines, remarks = scoring.aligned_lines(source, reference, output, decoder := Decoder(encoding))
    _print_remarks([*decoder.remarks.values(), *remarks])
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
    column: ColumnOption = None,
) -> None:
    """Describe a corpus, with no model. Gives length ratios by class, how well text tells the class, and Cohen's κ."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.data.corpus import lines_in, read_corpus, require_pairs
    from txst.dubbing.evaluation import analysis
    from txst.dubbing.formats.options import ReadOptions, named_columns

    pair, options = _languages(languages), ReadOptions(named_columns(column))
    read = read_corpus(corpus, pair, Decoder(encoding), options)
    lines = require_pairs(read, str(corpus), pair)
    _print_remarks(read.remarks)
    second = lines_in(second_labels, pair, Decoder(encoding), options) if second_labels else None
    kappa = None if second is None else analysis.agreement(read.lines, second, str(second_labels))
    left_out = {"incomplete": len(read.lines) - len(lines), "unpaired": len(read.unpaired), "unused_files": read.unused}
    facts = analysis.analyse(lines, pair) | {"kappa": kappa, **left_out}
    if as_json:
        print_json(facts)
    else:
        _print_analysis(facts)


def _print_remarks(remarks: Iterable[str]) -> None:
    for remark in remarks:
        print(f"Note: {remark}", file=sys.stderr)


def _print_analysis(facts: dict[str, Any]) -> None:
    def figure(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.2f}"

    def cell(ratio: dict[str, float] | None) -> str:
        return "{mean:.2f} ± {deviation:.2f}".format(**ratio) if ratio else ""

    ratios, unlabelled, incomplete = facts["ratios"], facts["unlabelled"], facts["incomplete"]
    names = list(dict.fromkeys(name for measures in ratios.values() for name in measures))
    rows = [(screen, facts["lines"][screen], *(cell(ratios[screen].get(name)) for name in names)) for screen in ratios]
    console.print("Source over target, as mean ± deviation:")
    print_table(("class", "lines", *names), rows)
    if unlabelled or incomplete:
        console.print(f"With no label, and so ON: {unlabelled:,}. Left out, lacking a language: {incomplete:,}.")
    aucs = [f"{name} {auc:.2f}" for name, auc in facts["auc"].items() if auc is not None]
    console.print(f"ROC AUC for the class: {', '.join(aucs) or 'needs two classes of at least 20 lines'}")
    if kappa := facts["kappa"]:
        console.print(
            f"Cohen's κ: {figure(kappa['lines'])} on lines, {figure(kappa['words'])} on words "
            f"({kappa['compared']:,} lines compared, {kappa['unmatched']:,} in only one file)"
        )


def _languages(option: str | None) -> Languages:
    workspace = Workspace.around(Path.cwd())
    if not option and workspace and workspace.pipeline == "dubbing":
        return check(Languages, read_yaml(workspace.params).get("languages", {}), "params.yaml")
    source, _, target = (option or "en-es").lower().partition("-")
    return check(Languages, {"source": source, "target": target}, "--languages")
