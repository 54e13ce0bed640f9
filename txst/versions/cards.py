"""A version's model card. card.json is written once, at registration, and card.md again with each verdict."""

import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from txst.data import collections
from txst.data.index import Index
from txst.errors import UserError, report_corruption
from txst.ops.mlflow.lineage import Lineage, Version
from txst.ops.mlflow.registry import Registry
from txst.ops.usage import Usage
from txst.ops.workspace import Workspace
from txst.ops.workspace.request import RunRequest
from txst.project import Project
from txst.support.pages import markdown_text
from txst.versions import verdicts
from txst.versions.card_contents import CardContents, CollectionFacts
from txst.versions.outputs import restore_outputs

JSON, MARKDOWN = "card.json", "card.md"


class ModelCard(CardContents):
    format: Literal[1] = 1
    started: float = 0  # the run, in seconds since 1970
    scores: dict[str, float] = {}
    stages: dict[str, Usage] = {}  # those that ran, as far as the run knew of them

    def costs(self) -> dict[str, dict[str, float]]:
        """By stage. One whose results came from an earlier run is left out, so that no cost counts twice."""
        return {stage: used.costs for stage, used in self.stages.items() if used.started >= self.started}


def card_of_build(project: Project, used: Mapping[str, Usage]) -> ModelCard:
    card = _from_results(project, collections.indexes(project))
    stages = dict(sorted(used.items(), key=lambda pair: pair[1].started))
    started = RunRequest.current().started or min((usage.started for usage in used.values()), default=time.time())
    return card.model_copy(update={"started": started, "stages": stages})


def read(registry: Registry, version: Version) -> ModelCard | None:
    if (text := registry.read_text(version, JSON)) is None:
        return None
    with report_corruption(Path(f"The card of version {version.title}"), f"Delete {JSON} in its MLflow run."):
        return ModelCard.model_validate_json(text)


def card_of(project: Project, version: Version) -> ModelCard:
    """The stored card. For a version that was registered without one, it is built from its run's results."""
    if stored := read(project.registry, version):
        return stored
    with tempfile.TemporaryDirectory() as folder:
        paths = ("build/params.yaml", "reports/metrics.json", *project.product.model.card_inputs)
        try:
            restore_outputs(project.registry, version, paths, Path(folder))
        except UserError:
            missing = "It was registered without a card, and its run's results are not in DVC's cache or remote."
            scores = project.registry.scores(version, project.product.model.headline_metrics)
            return ModelCard(scores=scores, limits=[missing])
        return _from_results(Project(project.product, Workspace(Path(folder)), pinned=True), {})


def as_markdown(card: ModelCard, model: str, version: Version) -> str:
    parts = [f"# {markdown_text(model)}, version {version.number}", *map(markdown_text, status_lines(version))]
    if card.collections:
        rows = ((f"{c.kind}/{c.name}", f"{c.trained_on:,}", f"{c.held_out:,}", _licences(c)) for c in card.collections)
        parts += ["## Data", _table(("Collection", "Trained on", "Held out", "Licences"), rows)]
    if card.backbones:
        backbones = ((b.name, b.role, b.licence or "not known to txst; see its own page") for b in card.backbones)
        parts += ["## Pretrained models", _table(("Model", "Role", "Licence"), backbones)]
    parts += ["## Scores", _table(("Score", "On held-out data"), ((k, _score(v)) for k, v in card.scores.items()))]
    if card.per_class:
        names = list(dict.fromkeys(name for scores in card.per_class.values() for name in scores))
        scored = ((label, *(_score(figures.get(name)) for name in names)) for label, figures in card.per_class.items())
        parts.append(_table((card.class_noun.capitalize(), *names), scored))
    if limits := [*_general_limits(card, version.lineage), *card.limits]:
        parts += ["## Limits", "\n".join(f"- {markdown_text(limit)}" for limit in limits)]
    return "\n\n".join(parts) + "\n"


def status_lines(version: Version) -> list[str]:
    """Its origin and its verdict, as sentences."""
    lines = []
    if lineage := version.lineage:
        commit = (lineage.git.commit or "none")[:12]
        lines.append(f"Registered on {version.created[:10]} by txst {lineage.release}, from commit {commit}.")
        if copy := lineage.copied_from:
            lines.append(f"It is a copy of version {copy.version} of {copy.model}.")
    if verdict := verdicts.in_force(version):
        lines.append(" ".join([f"Verdict: {verdict.outcome}.", *verdict.reasons]))
    lines += [f"It is withdrawn: {version.withdrawn}."] if version.withdrawn else []
    return lines + ([f"Its files were deleted: {version.deleted}."] if version.deleted else [])


def _from_results(project: Project, indexes: Mapping[str, Index]) -> ModelCard:
    describe = project.product.model.card_contents
    contents = describe(project.workspace, project.params) if describe else CardContents()
    metrics = json.loads((project.workspace.reports / "metrics.json").read_bytes())
    whole = {(kind, entry.name): entry.license for kind, index in indexes.items() for entry in index.collections}
    for facts in contents.collections:
        if licence := whole.get((facts.kind, facts.name)):
            facts.licences = {licence: facts.trained_on + facts.held_out}
    return ModelCard(**dict(contents), scores={k: v for k, v in metrics.items() if isinstance(v, float)})


def _general_limits(card: ModelCard, lineage: Lineage | None) -> Iterable[str]:
    for kind in dict.fromkeys(facts.kind for facts in card.collections):
        of_kind = [facts for facts in card.collections if facts.kind == kind]
        if unknown := sum(facts.unlicensed for facts in of_kind):
            total = sum(facts.trained_on + facts.held_out for facts in of_kind)
            yield f"In {kind}, {unknown:,} of {total:,} have no known licence."
    if lineage and lineage.parent:
        first = f" of {lineage.copied_from.model}" if lineage.copied_from else ""
        yield f"Training continued from version {lineage.parent}{first}, so the weights also carry that version's data."
    if lineage and lineage.git.uncommitted:
        yield f"{lineage.git.uncommitted[0]} had uncommitted changes when it was trained."


def _licences(facts: CollectionFacts) -> str:
    counts = [*sorted(facts.licences.items(), key=lambda pair: -pair[1]), ("unknown", facts.unlicensed)]
    return "; ".join(f"{name} ({count:,})" for name, count in counts if count)


def _score(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in (headers, *rows))
    return "\n".join([head, "|---" * len(headers) + "|", *body])
