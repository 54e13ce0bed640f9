"""`txst usage adopt`: the only way by which a caller's text reaches training."""

from collections.abc import Sequence
from dataclasses import dataclass

from txst.data.names import fold
from txst.errors import UserError
from txst.ops.workspace import git
from txst.project import Project
from txst.support.console import counted, printable

HOLD_OUT_EVERY = 3


@dataclass(frozen=True)
class Picks:
    train: list[str]
    test: list[str]


def divide(prompts: Sequence[str], train: Sequence[str], test: Sequence[str]) -> Picks:
    """Every third of `prompts` is held out, so that the gate measures on callers' prompts that were not trained on."""
    for text in (*prompts, *train, *test):
        if not text.strip() or any(character < " " or "\x7f" <= character <= "\x9f" for character in text):
            raise UserError(f'The prompt "{printable(text)}" is empty or has control characters. Type it without them.')
    undecided = [text for text in dict.fromkeys(prompts) if text not in (*train, *test)]
    held_out = undecided[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]
    trained = [text for text in undecided if text not in held_out]
    return Picks(list(dict.fromkeys((*trained, *train))), list(dict.fromkeys((*held_out, *test))))


def adopt(project: Project, picks: Picks) -> list[str]:
    """Commits the change to params.yaml, and returns the keys that changed. The caller holds the workspace's lock."""
    workspace = project.workspace
    if project.product.prompts is None:
        raise UserError(f'The pipeline "{project.product.name}" trains on no prompts, so there is nothing to adopt.')
    if git.git(workspace.root, "status", "--porcelain", "--", "params.yaml"):
        raise UserError("params.yaml has uncommitted changes, which this commit would take in. Commit or undo them.")
    registry = project.registry
    lineage = registry.version("champion").lineage if "champion" in registry.aliases() else None
    trained = set(map(fold, lineage.classes if lineage else ()))
    if name := next((text for text in (*picks.train, *picks.test) if fold(text) in trained), None):
        raise UserError(
            f'"{printable(name)}" is trained from its own data, not as a prompt. Add to that, or review it.'
        )
    if not (changes := project.product.prompts.adopt(project.params, picks.train, picks.test)):
        return []
    summary = f"{len(picks.train)} to train on, and {len(picks.test)} held out."
    message = f"Adopt {counted(len(picks.train) + len(picks.test), 'prompt')} from usage\n\n{summary}"
    project.commit_settings(changes, message)
    return list(changes)
