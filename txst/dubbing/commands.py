"""`txst dub`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from txst.dubbing.config import System, Unit
from txst.dubbing.languages import Languages
from txst.dubbing.lines import SCREENS, Line, model_label_remarks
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
    print_remarks,
    print_table,
    progress_bar,
)
from txst.support.files import replacing, write_atomically

if TYPE_CHECKING:
    from txst.dubbing.labelling.labeller import Labelled
    from txst.media.video import Video

app = typer.Typer(help="Label, translate, score and analyse dubbing scripts.", no_args_is_help=True)

LanguagesOption = Annotated[str | None, typer.Option(metavar="en-es", help="By default, the workspace's, or en-es.")]
StartOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="The script's time at the video's first frame, such as 01:00:00:00.")
]


@app.command()
def label(
    video: Annotated[Path, typer.Argument(help="The film, with its sound.")],
    script: Annotated[Path, typer.Argument(help="Its subtitles, or a dialogue list with times.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A table (.csv, .tsv, .xlsx) or DAPT (.dapt, .ttml, .xml).")],
    start: StartOption = None,
    relabel: Annotated[bool, typer.Option("--relabel", help="Replace the labels that the script has.")] = False,
    languages: LanguagesOption = None,
    overwrite: OverwriteFlag = False,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
) -> None:
    """Mark words ON where a mouth in view speaks them, and OFF elsewhere. OUT.html is a page to check the result."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.formats import read_file
    from txst.dubbing.formats.options import ReadOptions, named_columns
    from txst.dubbing.labelling import writing
    from txst.dubbing.labelling.page import check_page
    from txst.dubbing.lengths import Fit
    from txst.media.video import SUFFIXES, Video

    if script.suffix.lower() in SUFFIXES:
        raise UserError(f"{script} is a video. Give the video first, and then its script.")
    writing.require_format(out)
    _check_paths(script, video, out, overwrite)
    film, pair, decoder = Video(video), _languages(languages), Decoder(encoding)
    lines = read_file(script, pair, decoder, ReadOptions(named_columns(column), float(film.rate))).lines
    print_remarks(decoder.remarks.values())
    found, remarks = _labelled(film, lines, pair, start, relabel=relabel)
    with replacing(out) as partial:
        partial.write_bytes(writing.written(found, out, pair))
    counts = Counter(each.line.screen for each in found)
    classes = ", ".join(f"{counts[screen]:,} {screen}" for screen in SCREENS)
    console.print(f"Wrote {counted(len(found), 'line')} to {out}: {classes}.")
    print_remarks(model_label_remarks(each.line for each in found))
    _write_page(out, check_page(script.name, found, remarks, Fit(pair, "characters", 1)))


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
    video: Annotated[
        Path | None, typer.Option(help="Label the lines from this film first. OUT.html is a page to check them.")
    ] = None,
    start: StartOption = None,
    overwrite: OverwriteFlag = False,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
) -> None:
    """Translate a script. On-screen lines that still do not fit are flagged."""
    from txst.data.readers.text import Decoder
    from txst.dubbing.formats import open_script
    from txst.dubbing.formats.options import ReadOptions, named_columns
    from txst.dubbing.model.card import Card
    from txst.media.video import Video
    from txst.ops.mlflow.locating import champion_uri, locate

    if start and not video:
        raise UserError("--start says where the video begins, so it needs --video.")
    _check_paths(script, video, out, overwrite)
    film = Video(video) if video else None
    with locate(model or champion_uri("dubbing", "txst-dubbing")) as stored:
        card = Card.read(stored.folder)
        decoder, options = Decoder(encoding), ReadOptions(named_columns(column), float(film.rate) if film else None)
        document, fit = open_script(script, out, card.languages, decoder, options), card.fit(fit_by, ratio)
        print_remarks(decoder.remarks.values())
        found, remarks = _labelled(film, document.lines, card.languages, start) if film else ([], [])
        lines = [each.line for each in found] or document.lines
        from txst.dubbing.inference.systems import Dubber  # imports torch, so the script is checked first

        with progress_bar("Translating") as progress:
            outputs = Dubber(stored.folder).translate(lines, system, fit, progress)
    fits = list(map(fit.passes, lines, outputs))
    with replacing(out) as partial:
        partial.write_bytes(document.written(outputs, fits))
    for line, output, passes in zip(lines, outputs, fits, strict=True):
        if not passes:
            lengths = f"{fit.length(output)} {fit.unit} for {fit.wanted(line.source):.1f}"
            console.print(f"{line.place}: does not fit: {lengths}: {output}")
    console.print(f"Wrote {counted(len(outputs), 'line')} to {out}. On screen and not fitting: {fits.count(False)}")
    print_remarks(model_label_remarks(lines))
    if film:
        from txst.dubbing.labelling.page import check_page

        _write_page(out, check_page(script.name, found, remarks, fit, outputs))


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
    print_remarks([*decoder.remarks.values(), *remarks])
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
    languages: LanguagesOption = None,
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
    print_remarks([*read.remarks, *model_label_remarks(lines)])
    second = lines_in(second_labels, pair, Decoder(encoding), options) if second_labels else None
    kappa = None if second is None else analysis.agreement(read.lines, second, str(second_labels))
    left_out = {"incomplete": len(read.lines) - len(lines), "unpaired": len(read.unpaired), "unused_files": read.unused}
    facts = analysis.analyse(lines, pair) | {"kappa": kappa, **left_out}
    if as_json:
        print_json(facts)
    else:
        _print_analysis(facts)


def _check_paths(script: Path, video: Path | None, out: Path, overwrite: bool) -> None:
    if not script.is_file():
        raise UserError(f"There is no file {script}.")
    for path in (out, _page_beside(out)) if video else (out,):
        if path.exists() and (path.is_dir() or path.samefile(script)):
            what = "a folder" if path.is_dir() else "the script itself"
            raise UserError(f"{path} is {what}. Give -o a new file's name.")
        if path.exists() and not overwrite:  # even if txst wrote it, someone may have corrected it since
            raise UserError(f"{path} exists, and may be somebody's work. Choose another -o, or add --overwrite.")


def _labelled(
    film: "Video", lines: Sequence[Line], languages: Languages, start: str | None, *, relabel: bool = False
) -> tuple[list["Labelled"], list[str]]:
    from txst.dubbing.formats.times import seconds_of
    from txst.dubbing.labelling.labeller import label_lines

    text = (start or "0").strip()
    if (seconds := seconds_of(text.removeprefix("-"), float(film.rate))) is None:
        raise UserError(f'--start takes a time such as 01:00:00:00, 1:00:00 or -2.5, not "{start}".')
    seconds = -seconds if text.startswith("-") else seconds
    with progress_bar("Watching") as progress:
        found, remarks = label_lines(film, lines, languages.source, start=seconds, relabel=relabel, progress=progress)
    print_remarks(remarks)
    return found, remarks


def _page_beside(out: Path) -> Path:
    return out.with_name(f"{out.name}.html")


def _write_page(out: Path, page: str) -> None:
    write_atomically(_page_beside(out), page)
    console.print(f"Check the labels, the doubtful ones first, in {_page_beside(out)}")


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
            + (f"; in {kappa['model_labelled']:,}, a side is model-labelled" if kappa["model_labelled"] else "")
        )


def _languages(option: str | None) -> Languages:
    workspace = Workspace.around(Path.cwd())
    if not option and workspace and workspace.pipeline == "dubbing":
        return check(Languages, read_yaml(workspace.params).get("languages", {}), "params.yaml")
    source, _, target = (option or "en-es").lower().partition("-")
    return check(Languages, {"source": source, "target": target}, "--languages")
