"""Starting, promoting and ending a canary. Every step is safe to repeat."""

from datetime import UTC, datetime

from txst.errors import UserError
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.ops.mlflow.servable import Canary
from txst.ops.workspace import git
from txst.project import Project
from txst.promotion import gate, moves, on_change
from txst.versions import descriptions, verdicts
from txst.versions.verdicts import Verdict

DEFAULT_SHARE = 0.05


def canary_share(registry: Registry) -> float | None:
    """The share of callers that the version with the alias `canary` gets. None if there is no canary."""
    return canary.share if (canary := registry.canary()) else None


def start(project: Project, version: Version, share: float | None, reason: str) -> Canary:
    """For the version that is the canary already, this only changes the share, and keeps the evidence."""
    registry = project.registry
    moves.refuse_withdrawn(version)
    if (present := registry.canary()) and present.version != version.number:
        raise UserError(
            f"Version {present.version} is the canary. End it first: txst models canary --end{registry.flag}"
        )
    if present:
        canary = present._replace(share=share or present.share)
    else:
        champion = _champion_beside(registry, version)
        _require_pass(project, version, champion)
        moves.refuse_withdrawn(registry.version(version.number))  # scoring may have taken minutes
        if _champion_beside(registry, registry.version(version.number)) != champion:
            raise UserError("Someone moved the champion just now. See `txst models history`, then try again.")
        canary = Canary(version.number, champion, share or DEFAULT_SHARE, _now("milliseconds"))
    if canary != present:
        registry.set_canary(canary)
        text = f"It gets {100 * canary.share:g}% of the callers, beside version {canary.champion}. {reason}"
        ChampionHistory(registry).note_canary("start canary", canary.version, text.strip())
    return canary


def last_setback(registry: Registry, number: int) -> str | None:
    """For whoever starts its canary: whether the last that happened to it was a rollback, or the end of a canary."""
    for event in reversed(ChampionHistory(registry).timeline()):
        if event.action == "rollback" and event.previous == number:
            return f"Version {number} was rolled back on {event.when[:10]}: {event.reason}"
        if event.version == number:
            is_an_end = event.action == "end canary"
            return f"Its last canary was ended on {event.when[:10]}: {event.reason}" if is_an_end else None
    return None


def end(registry: Registry, canary: Canary, reason: str) -> None:
    _require_running(registry, canary)
    registry.clear_canary()
    ChampionHistory(registry).note_canary("end canary", canary.version, reason)


def reject(registry: Registry, canary: Canary, reasons: list[str]) -> None:
    """Ends it with a verdict, so that the version no longer seems to await approval."""
    end(registry, canary, " ".join(reasons))
    version, root = registry.version(canary.version), registry.workspace.root
    verdict = Verdict(
        version=canary.version,
        champion=canary.champion,
        outcome="rejected",
        reasons=["It passed the gate, but did worse than the champion as a canary.", *reasons],
        scores=passed.scores if (passed := verdicts.in_force(version)) else {},
        when=_now("microseconds"),
        who=git.user(root),
        commit=git.state(root).commit,
        registry=registry.label,
    )
    verdicts.add(registry, verdict, stands=not moves.was_champion(registry, version))
    descriptions.describe(registry, canary.version)


def promote(project: Project, canary: Canary, reasons: list[str]) -> Verdict:
    """Through the gate, as any approval, because the rules may have changed. Moving the champion ends the canary."""
    registry = project.registry
    _require_running(registry, canary)
    verdict = gate.run_gate(project, registry.version(canary.version), " ".join(["As a canary:", *reasons]))
    if verdict.promoted:
        on_change.announce(registry)
    elif registry.canary():
        end(registry, canary, " ".join(["The gate now refuses it.", *verdict.reasons]))
    return verdict


def _champion_beside(registry: Registry, version: Version) -> int:
    champion = registry.version("champion") if "champion" in registry.aliases() else None
    if champion is None or registry.refusal(champion):
        raise UserError(
            f"There is no champion in service to compare with. Run: txst models promote {version.number}{registry.flag}"
        )
    if champion.number == version.number:
        raise UserError(
            f"Version {version.number} is the champion already. To make a run's version wait, so that it can be a "
            "canary first, set gate.require_approval in params.yaml."
        )
    return champion.number


def _require_pass(project: Project, version: Version, champion: int) -> None:
    """A pass counts only against this champion. Without one, the version is put to the gate now."""
    verdict = verdicts.in_force(version)
    if verdict and verdict.outcome == "awaiting approval" and verdict.champion == champion:
        gate.require_working(project, version)
    elif (verdict := gate.run_gate(project, version, "", waits=True)).outcome != "awaiting approval":
        raise UserError(
            "\n  ".join([f"Version {version.number} does not pass the gate, so it gets no callers.", *verdict.reasons])
        )


def _require_running(registry: Registry, canary: Canary) -> None:
    if not (present := registry.canary()) or present.since != canary.since:
        raise UserError("Someone changed the canary just now. See `txst models history`, then try again.")


def _now(precision: str) -> str:
    return datetime.now(UTC).isoformat(timespec=precision)
