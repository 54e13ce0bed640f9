"""What MLflow's UI shows at the top of a version's page and of its run's."""

import re
from contextlib import suppress

from txst.errors import UserError
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.mlflow.registry import Registry
from txst.support.console import duration, some
from txst.support.pages import markdown_text
from txst.versions import cards

NOTE_TAG = "mlflow.note.content"
END = "*txst rewrites the text above. Add your own below.*"
FILES = (
    "Under Artifacts, `card.md` is the model card, and `report.html` has the evaluation with the first verdict. "
    "`verdicts/` has every verdict. `evaluation.html` is that report before the gate."
)
MAX_CHARACTERS = 1200  # of each paragraph, so that the whole fits in a tag


def describe(registry: Registry, number: int) -> None:
    """Also writes card.md. A version that txst did not register keeps its own description."""
    version, client, card = registry.version(number), registry.client, None
    if version.lineage is None:
        return
    with suppress(UserError):  # a damaged card must not stop a verdict or a withdrawal
        card = cards.read(registry, version)
    run, lines = client.get_run(version.run_id), cards.status_lines(version)
    forced = [
        f"{change.who} made it the champion without the gate, on {change.when[:10]}: {change.reason}"
        for change in ChampionHistory(registry).changes()
        if (change.action, change.version) == ("force", number)
    ]
    lines = [*lines[:0:-1], *forced[-1:], lines[0]]  # the verdict or the withdrawal first
    if card:
        client.log_text(version.run_id, cards.as_markdown(card, registry.name, version), cards.MARKDOWN)
        data = [f"{c.kind}/{c.name} ({c.trained_on + c.held_out:,})" for c in card.collections]
        scores = ", ".join(f"{name} {value:.2f}" for name, value in (version.scores or {}).items())
        seconds = duration(sum(used.seconds for used in card.stages.values() if used.started >= card.started))
        lines[-1] += f" Run by {run.data.tags.get('mlflow.user', 'unknown')}; its stages took {seconds}."
        lines[-1:-1] = [f"Scores: {scores}." + (f" Data: {some(data)}." if data else "")]
    text = "\n\n".join(markdown_text(line)[:MAX_CHARACTERS] for line in lines)
    files = [FILES] if card and not version.deleted else []
    client.set_tag(version.run_id, NOTE_TAG, _keeping_notes(run.data.tags.get(NOTE_TAG), text, *files))
    present = client.get_model_version(registry.name, str(number)).description
    client.update_model_version(registry.name, str(number), _keeping_notes(present, text))


def _keeping_notes(present: str | None, *paragraphs: str) -> str:
    notes = re.sub(rf"(?s)^.*{re.escape(END)}", "", present or "").strip()
    return "\n\n".join([*paragraphs, END, notes]).strip()
