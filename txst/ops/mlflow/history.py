"""The history of the champion alias: who moved it, when and why.

MLflow's aliases have no history and no compare-and-swap. A run's parameter, though, can be written only once.
So entry N is the parameter N of one run: of two writers exactly one gets it, and the alias then follows the last entry.
A canary's start and end move no champion. They are tags of that run, which earlier releases and rollback do not read.
"""

from datetime import UTC, datetime
from typing import Literal

from mlflow.entities import RunData
from mlflow.exceptions import MlflowException
from pydantic import BaseModel

from txst.ops.mlflow.lineage import HISTORY_TAG
from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.servable import ADMITTING, CANARY_TAG, canary_of
from txst.ops.workspace import git

MAX_REASON_CHARACTERS = 800
UNKNOWN = "unknown"
CANARY_PREFIX = "canary."
MOVED_OUTSIDE = "the alias was moved outside txst"

Action = Literal["promote", "force", "rollback", "outside", "withdraw", "start canary", "end canary"]


class ChampionChange(BaseModel):
    format: Literal[1] = 1
    action: Action
    version: int
    previous: int | None = None
    who: str = UNKNOWN
    when: str
    reason: str


class ChampionHistory:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    def entries(self) -> list[ChampionChange]:
        """Oldest first, after finishing any move that was interrupted and noting any made outside txst."""
        model = self.registry.model()
        if model is None or not (HISTORY_TAG in model.tags or "champion" in model.aliases):
            return []
        while True:
            entries, applied = self._read()
            champion = self.registry.aliases().get("champion")
            if len(entries) > applied:
                self._apply()
            elif champion is None or (entries and entries[-1].version == champion):
                return entries
            elif self._read() == (entries, applied):
                self._write(entries, "outside", champion, UNKNOWN, MOVED_OUTSIDE)

    def changes(self) -> list[ChampionChange]:
        """The changes of champion. Unlike `entries`, this writes nothing."""
        return [event for event in self.timeline() if event.action in ("promote", "force", "rollback", "outside")]

    def timeline(self) -> list[ChampionChange]:
        """The changes of champion, the canaries and the withdrawals. Unlike `entries`, this writes nothing."""
        if (model := self.registry.model()) is None:
            return []
        events, applied = self._read() if HISTORY_TAG in model.tags else ([], 0)
        champion, last = self.registry.aliases().get("champion"), events[-1].version if events else None
        if champion and champion != last and applied == len(events) and (not events or self._read()[0] == events):
            when = datetime.fromtimestamp(model.last_updated_timestamp / 1000, UTC).isoformat()
            move = ChampionChange(action="outside", version=champion, previous=last, when=when, reason=MOVED_OUTSIDE)
            events.append(move)
        tags = self._run_data().tags if HISTORY_TAG in model.tags else {}
        for key in sorted(key for key in tags if key.startswith(CANARY_PREFIX)):
            entry = ChampionChange.model_validate_json(tags[key])
            events.insert(sum(event.when <= entry.when for event in events), entry)
        for version in self.registry.versions():
            if reason := version.withdrawn:
                # Release 0.1 recorded neither who nor when. Such a withdrawal comes last, with the version's own time.
                by = version.withdrawn_by
                who, when = (by.who, by.when) if by else (UNKNOWN, version.created)
                entry = ChampionChange(action="withdraw", version=version.number, who=who, when=when, reason=reason)
                events.insert(sum(not by or event.when <= when for event in events), entry)
        return events

    def move(self, after: list[ChampionChange], action: Action, version: int, reason: str) -> bool:
        """Make `version` the champion, unless someone has moved it since `after` was read."""
        if not self._write(after, action, version, git.user(self.registry.workspace.root), reason):
            return False
        self._apply()
        return True

    def note_canary(self, action: Action, version: int, reason: str) -> None:
        now, who = datetime.now(UTC), git.user(self.registry.workspace.root)
        reason, key = reason[:MAX_REASON_CHARACTERS], f"{CANARY_PREFIX}{now:%Y%m%dT%H%M%S.%f}"
        entry = ChampionChange(action=action, version=version, who=who, when=now.isoformat(), reason=reason)
        self.registry.client.set_tag(self.registry.history_run(), key, entry.model_dump_json())

    def unannounced(self) -> tuple[int, ChampionChange] | None:
        """The last change and its number, unless `announced` has been called for it."""
        entries = self.entries()
        if not entries or f"announced.{len(entries)}" in self._run_data().tags:
            return None
        return len(entries), entries[-1]

    def announced(self, number: int) -> None:
        self.registry.client.set_tag(self.registry.history_run(), f"announced.{number}", "yes")

    def _write(self, after: list[ChampionChange], action: Action, version: int, who: str, reason: str) -> bool:
        entry = ChampionChange(
            action=action,
            version=version,
            previous=after[-1].version if after else None,
            who=who,
            when=datetime.now(UTC).isoformat(),
            reason=reason[:MAX_REASON_CHARACTERS],
        )
        try:
            self.registry.client.log_param(self.registry.history_run(), f"{len(after):06}", entry.model_dump_json())
        except MlflowException:
            if len(self._read()[0]) == len(after):  # nobody else wrote this entry, so the error is real
                raise
        return self._read()[0][len(after)] == entry

    def _apply(self) -> None:
        # Another entry may land between reading and setting, so go on until nothing has.
        done = 0
        while len(entries := self._read()[0]) > done:
            self.registry.set_alias("champion", entries[-1].version)
            done = len(entries)
        self._end_outdated_canary()
        self.registry.client.set_tag(self.registry.history_run(), f"applied.{done}", "yes")

    def _end_outdated_canary(self) -> None:
        """A canary is compared with one champion. Left in place, it would resume after a rollback to that one."""
        model = self.registry.model()
        if model and CANARY_TAG in model.tags and "canary" in model.aliases and not canary_of(model):
            canary, champion = (int(model.aliases[alias]) for alias in ("canary", "champion"))
            self.registry.clear_canary()
            if canary != champion:
                self.note_canary("end canary", canary, f"Version {champion} became the champion.")

    def _read(self) -> tuple[list[ChampionChange], int]:
        """The entries, and how many of them are known to have been applied to the alias."""
        data = self._run_data()
        applied = [int(key.removeprefix("applied.")) for key in data.tags if key.startswith("applied.")]
        entries = [ChampionChange.model_validate_json(data.params[key]) for key in sorted(data.params)]
        return entries, max(applied, default=0)

    def _run_data(self) -> RunData:
        return self.registry.client.get_run(self.registry.history_run()).data


def champions(entries: list[ChampionChange]) -> list[int]:
    """The stack of champions that rollback pops; the last is the present one."""
    stack: list[int] = []
    for entry in entries:
        if entry.action == "rollback" and entry.version in stack:
            del stack[len(stack) - stack[::-1].index(entry.version) :]
        else:
            stack.append(entry.version)
    return stack


def admitted(entries: list[ChampionChange]) -> set[int]:
    """The versions that became the champion through the gate or by force, and not by a move outside txst."""
    return {entry.version for entry in entries if entry.action in ADMITTING}


def rollback_target(entries: list[ChampionChange]) -> int | None:
    stack, allowed = champions(entries), admitted(entries)
    return next((number for number in reversed(stack) if number != stack[-1] and number in allowed), None)
