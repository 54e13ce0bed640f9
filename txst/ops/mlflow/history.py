"""The history of the champion alias: who moved it, when and why.

MLflow's aliases have no history and no compare-and-swap. A run's parameter, though, can be written only once.
So entry N is the parameter N of one run: of two writers exactly one gets it, and the alias then follows the last entry.
"""

from datetime import UTC, datetime
from typing import Literal

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from pydantic import BaseModel

from txst.ops.mlflow.lineage import HISTORY_TAG
from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.servable import ADMITTING
from txst.ops.workspace import git

MAX_REASON_CHARACTERS = 800
UNKNOWN = "unknown"
MOVED_OUTSIDE = "the alias was moved outside txst"

Action = Literal["promote", "force", "rollback", "outside", "withdraw"]


class ChampionChange(BaseModel):
    format: Literal[1] = 1
    action: Action
    version: int
    previous: int | None
    who: str
    when: str
    reason: str


class ChampionHistory:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    @property
    def client(self) -> MlflowClient:
        return self.registry.client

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
        return [event for event in self.timeline() if event.action != "withdraw"]

    def timeline(self) -> list[ChampionChange]:
        """The changes of champion and the withdrawals, for showing. Unlike `entries`, this writes nothing."""
        if (model := self.registry.model()) is None:
            return []
        events, applied = self._read() if HISTORY_TAG in model.tags else ([], 0)
        champion, last = self.registry.aliases().get("champion"), events[-1].version if events else None
        if champion and champion != last and applied == len(events) and (not events or self._read()[0] == events):
            when = datetime.fromtimestamp(model.last_updated_timestamp / 1000, UTC).isoformat()
            events.append(
                ChampionChange(
                    action="outside", version=champion, previous=last, who=UNKNOWN, when=when, reason=MOVED_OUTSIDE
                )
            )
        for version in self.registry.versions():
            if version.withdrawn:
                # Release 0.1 recorded neither who nor when. Such a withdrawal comes last, with the version's own time.
                by = version.withdrawn_by
                who, when = (by.who, by.when) if by else (UNKNOWN, version.created)
                withdrawal = ChampionChange(
                    action="withdraw",
                    version=version.number,
                    previous=None,
                    who=who,
                    when=when,
                    reason=version.withdrawn,
                )
                events.insert(sum(not by or event.when <= when for event in events), withdrawal)
        return events

    def move(self, after: list[ChampionChange], action: Action, version: int, reason: str) -> bool:
        """Make `version` the champion, unless someone has moved it since `after` was read."""
        if not self._write(after, action, version, git.user(self.registry.workspace.root), reason):
            return False
        self._apply()
        return True

    def unannounced(self) -> tuple[int, ChampionChange] | None:
        """The last change and its number, unless `announced` has been called for it."""
        entries = self.entries()
        if not entries or f"announced.{len(entries)}" in self.client.get_run(self._run_id()).data.tags:
            return None
        return len(entries), entries[-1]

    def announced(self, number: int) -> None:
        self.client.set_tag(self._run_id(), f"announced.{number}", "yes")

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
            self.client.log_param(self._run_id(), f"{len(after):06}", entry.model_dump_json())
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
        self.client.set_tag(self._run_id(), f"applied.{done}", "yes")

    def _read(self) -> tuple[list[ChampionChange], int]:
        """The entries, and how many the alias is known to have followed."""
        data = self.client.get_run(self._run_id()).data
        applied = [int(key.removeprefix("applied.")) for key in data.tags if key.startswith("applied.")]
        return [ChampionChange.model_validate_json(data.params[key]) for key in sorted(data.params)], max(
            applied, default=0
        )

    def _run_id(self) -> str:
        return self.registry.history_run()


def champions(entries: list[ChampionChange]) -> list[int]:
    """The stack of champions that rollback pops; the last is the present one."""
    line: list[int] = []
    for entry in entries:
        if entry.action == "rollback" and entry.version in line:
            del line[len(line) - line[::-1].index(entry.version) :]
        else:
            line.append(entry.version)
    return line


def admitted(entries: list[ChampionChange]) -> set[int]:
    """The versions that became the champion through the gate or by force, and not by a move outside txst."""
    return {entry.version for entry in entries if entry.action in ADMITTING}


def rollback_target(entries: list[ChampionChange]) -> int | None:
    line, allowed = champions(entries), admitted(entries)
    return next((number for number in reversed(line) if number != line[-1] and number in allowed), None)
