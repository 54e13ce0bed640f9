"""One function for each stage of a dubbing workspace's dvc.yaml.

Each stage has its imports inside it, so that its code hash covers only the modules that it uses.
"""

import json
from pathlib import Path

from txst.dubbing.config import MANIFEST, TRAINED_SYSTEMS, Params
from txst.errors import UserError
from txst.ops import events
from txst.ops.workspace import Workspace


def curate(workspace: Workspace, params: Params) -> None:
    """From the scripts to a row for each line, with its splits."""
    from txst.dubbing.data import curation

    curation.curate(workspace.data / "corpus", workspace.root / MANIFEST, params.languages, params.curate, params.seed)


def validate(workspace: Workspace, params: Params) -> None:
    """Stop the run unless the manifest meets the workspace's contract."""
    import pandas as pd

    from txst.ops.contracts import broken_expectations
    from txst.runs.validation import validating

    if (manifest := pd.read_parquet(workspace.root / MANIFEST)).empty:
        raise UserError("There are no lines to train on. Add some with: txst data add corpus PATH")
    kept = manifest[manifest.status == "kept"]
    tables = {"all": manifest.assign(rejected=manifest.status == "rejected"), "kept": kept}
    contract = workspace.root / "contracts" / "corpus.yaml"
    with validating(workspace, params, "corpus") as reports:
        if faults := broken_expectations(contract, tables, params.validate_.model_dump(), reports):
            raise UserError("\n- ".join([f"The corpus failed validation; see {MANIFEST}:", *faults]))


def analyze(workspace: Workspace, params: Params) -> None:
    """Measure how ON, OFF and MIXED lines differ."""
    from txst.dubbing.data.corpus import lines_of_kind
    from txst.dubbing.data.curation import read_lines
    from txst.dubbing.evaluation.analysis import agreement, analyse

    lines = read_lines(workspace.root / MANIFEST)
    second = lines_of_kind(workspace.data / "labels", params.languages)
    analysis = analyse(lines, params.languages) | {"kappa": agreement(lines, second, "data/labels") if second else None}
    _write(workspace.build / "analysis.json", json.dumps(analysis, indent=1))


def prepare(workspace: Workspace, params: Params) -> None:
    """Store the base model, and the length ratio that rescoring aims for."""
    from statistics import fmean

    from txst.dubbing.data.curation import read_lines
    from txst.dubbing.evaluation.analysis import length_ratios
    from txst.dubbing.model.card import Card
    from txst.dubbing.model.translator import Translator

    lines = read_lines(workspace.root / MANIFEST, "train")
    ratios = length_ratios([line for line in lines if line.screen == "ON"] or lines, params.languages, "syllables")
    card = Card(
        languages=params.languages,
        base=params.base,
        decoding=params.decoding,
        syllable_ratio=fmean(ratios or [1]),
        has_tags=any(line.screen != "ON" for line in lines),
    )
    Translator.load(params.base, params.languages).save(workspace.model / "base")
    _write(workspace.model / "dubbing.json", card.model_dump_json(indent=1))


def train(workspace: Workspace, params: Params, system: str) -> None:
    """Fine-tune one system, once for each round. The first round's is the one that is registered."""
    from txst.dubbing.data.curation import read_lines
    from txst.dubbing.model.spelling import Spelling
    from txst.dubbing.model.translator import Translator
    from txst.dubbing.training import vocabulary
    from txst.dubbing.training.finetuning import development_loss, fine_tune
    from txst.runs.callbacks import training_callbacks
    from txst.trainer.launch import on_every_rank

    with on_every_rank(f"train@{system}", params.train, params.runtime) as is_main:
        for number in range(1, params.curate.rounds + 1):
            lines, dev = (read_lines(workspace.root / MANIFEST, split, number) for split in ("train", "dev"))
            translator = Translator.load(params.base, params.languages, workspace.model / "base")
            note = vocabulary.extend(translator, [line.target for line in lines], params.base.min_survival)
            callbacks = training_callbacks(workspace, params, f"train@{system}", is_main=is_main, round_number=number)
            curves = fine_tune(translator, system, lines, params, callbacks)
            if is_main:
                translator.save(_weights(workspace, system, number))
                Spelling(line.target for line in lines).write(_weights(workspace, system, number))
            if is_main and number == 1:
                if dev:
                    curves.curves["development"] = [(params.train.steps, development_loss(translator, system, dev))]
                    note += f"; development loss {curves.curves['development'][0][1]:.2f}"
                curves.save(workspace.build / system)
                events.emit("note", text=note)


def evaluate(workspace: Workspace, params: Params) -> None:
    """Score every system on each round's test lines."""
    from txst.dubbing.data.corpus import class_counts, lines_of_kind
    from txst.dubbing.data.curation import has_synthetic_labels, read_lines
    from txst.dubbing.evaluation import report
    from txst.dubbing.evaluation.ngrams import NgramModel
    from txst.dubbing.inference.systems import Dubber
    from txst.trainer.curves import read_curves

    manifest, rounds = workspace.root / MANIFEST, []
    general = [line.target or line.source for line in lines_of_kind(workspace.data / "text", params.languages)]
    for number in range(params.curate.rounds, 0, -1):  # backwards, because the page shows round 1
        weights = {system: _weights(workspace, system, number) for system in TRAINED_SYSTEMS}
        dubber, lines = Dubber(workspace.model, params.runtime, weights), read_lines(manifest, "test", number)
        outputs = report.translate_by_all(dubber, lines, events.progress_reporter("systems"))
        language_model = NgramModel(general or (line.target for line in read_lines(manifest, "train", number)))
        rounds.append(report.score_by_class(lines, outputs, dubber.card.fit(), language_model))
    is_synthetic = has_synthetic_labels(manifest)
    facts = {"synthetic_labels": is_synthetic, "general_text": bool(general), "test": class_counts(lines)}
    analysis = json.loads((workspace.build / "analysis.json").read_bytes())
    metrics = report.summarise(rounds, params.decoding.system, facts | {"model_labelled": analysis["model_labelled"]})
    _write(workspace.reports / "metrics.json", json.dumps(metrics, indent=1))
    page = report.page(metrics, analysis, lines, outputs, dubber.card.fit(), read_curves(workspace.build))
    _write(workspace.build / "evaluation" / "report.html", page)
    _write(workspace.reports / "report.html", page)  # not a DVC output, because `promote` adds the verdict to it


def _weights(workspace: Workspace, system: str, round_number: int) -> Path:
    return workspace.model / system if round_number == 1 else workspace.build / system / f"round-{round_number}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
