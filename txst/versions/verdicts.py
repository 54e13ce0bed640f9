"""A version's record of verdicts. Each is a tag on the version and a folder in its run, and none is overwritten."""

import re
from typing import TYPE_CHECKING, Literal

from pydantic import computed_field

from txst.ops.mlflow.lineage import VERDICT_TAG, Version
from txst.support.records import Record

if TYPE_CHECKING:
    from txst.ops.mlflow.registry import Registry

VERDICT, REPORT = "verdict.json", "report.html"
PER_CLASS_FIELDS = {"per_class", "unjudged", "last_checked"}  # too long for a tag

Outcome = Literal["promoted", "rejected", "awaiting approval", "experiment", "unchanged"]


class Verdict(Record):
    """reports/verdict.json"""

    format: Literal[1] = 1
    version: int
    champion: int | None  # the version that it was compared with
    outcome: Outcome
    reasons: list[str]
    scores: dict[str, float] = {}
    per_class: dict[str, dict[str, float]] = {}
    unjudged: list[str] = []
    checked: int | None = None  # how many classes were scored
    last_checked: dict[str, int] = {}
    # Release 0.1 did not record these three.
    when: str | None = None
    who: str | None = None
    commit: str | None = None  # of the rules
    registry: str | None = None  # the promotion target that the two versions are in

    @computed_field  # type: ignore[prop-decorator]
    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"


def in_force(version: Version) -> Verdict | None:
    return Verdict.model_validate_json(version.verdict) if version.verdict else None


def awaits_approval(version: Version) -> bool:
    return (verdict := in_force(version)) is not None and verdict.outcome == "awaiting approval"


def on_record(version: Version) -> list[Verdict]:
    """Oldest first, without the scores of each class. Release 0.1 kept only the standing verdict."""
    texts = version.verdicts or ((version.verdict,) if version.verdict else ())
    return [Verdict.model_validate_json(text) for text in texts]


def add(registry: "Registry", verdict: Verdict, *, stands: bool) -> None:
    """With `stands`, it becomes the verdict in force, which lists show and a rerun keeps."""
    version, brief = registry.version(verdict.version), verdict.model_dump_json(exclude=PER_CLASS_FIELDS)
    if version.verdict and not version.verdicts:
        registry.tag(version.number, f"{VERDICT_TAG}.0", version.verdict)
    registry.client.log_text(version.run_id, verdict.model_dump_json(indent=1), _path(verdict, VERDICT))
    registry.tag(version.number, f"{VERDICT_TAG}.{_key(verdict)}", brief)
    if stands:
        registry.tag(version.number, VERDICT_TAG, brief)
        registry.tag(version.number, "verdict", verdict.outcome)


def add_report(registry: "Registry", version: Version, verdict: Verdict, page: str) -> None:
    """The run's top level gets a copy of the first verdict, where MLflow's page shows it at once."""
    registry.client.log_text(version.run_id, page, _path(verdict, REPORT))
    if verdict.outcome != "experiment" and not registry.has_artifact(version, VERDICT):
        registry.client.log_text(version.run_id, page, REPORT)
        registry.client.log_text(version.run_id, verdict.model_dump_json(indent=1), VERDICT)


def read_file(registry: "Registry", version: Version, verdict: Verdict, name: str) -> str | None:
    """One of the files that were stored with a verdict."""
    return registry.read_text(version, _path(verdict, name))


def last_checked(registry: "Registry", champion: Version) -> dict[str, int]:
    """For each class, the last version that the gate scored on it, as the champion's own verdict recorded that."""
    passed = [verdict for verdict in on_record(champion) if verdict.promoted and verdict.registry == registry.label]
    if not passed or (text := read_file(registry, champion, passed[-1], VERDICT)) is None:
        return {}
    try:
        verdict = Verdict.model_validate_json(text)
    except ValueError:  # this only orders the sample, so the gate goes on without it
        return {}
    return verdict.last_checked or dict.fromkeys(verdict.per_class, champion.number)


def _key(verdict: Verdict) -> str:
    return re.sub(r"[-:]|\+00:00", "", verdict.when or "")


def _path(verdict: Verdict, name: str) -> str:
    return f"verdicts/{_key(verdict)}/{name}" if verdict.when else name
