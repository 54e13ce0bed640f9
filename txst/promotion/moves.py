"""Moving the champion: through the gate, by force, or back. Every step is safe to repeat."""

from collections.abc import Callable
from datetime import UTC, datetime

from txst.errors import UserError
from txst.ops.mlflow.history import Action, ChampionChange, ChampionHistory, admitted, champions, rollback_target
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace.git import state, user
from txst.promotion.decision import Decision
from txst.versions import verdicts
from txst.versions.verdicts import Outcome, Verdict

Compare = Callable[[Version, Version | None], Decision]  # scores a challenger against the champion, if there is one
SmokeTest = Callable[[Version], None]  # raises UserError unless the version is intact, loads and gives an output


class Admission:
    """The only way to move the champion alias. Constructing it runs the version's smoke test."""

    def __init__(self, registry: Registry, version: Version, smoke_test: SmokeTest) -> None:
        self.registry, self.number = registry, version.number
        refuse_withdrawn(version)
        smoke_test(version)

    def move(self, after: list[ChampionChange], action: Action, reason: str) -> bool:
        """False if someone has moved the champion since `after` was read."""
        refuse_withdrawn(self.registry.version(self.number))  # scoring may have taken minutes
        return ChampionHistory(self.registry).move(after, action, self.number, reason)


def was_champion(registry: Registry, version: Version) -> bool:
    return version.number in admitted(ChampionHistory(registry).entries())


def standing_verdict(registry: Registry, version: Version) -> Verdict | None:
    """The earlier verdict on `version`, if any. A rerun keeps it."""
    has_served = was_champion(registry, version)
    verdict = verdicts.in_force(version)
    if not has_served and (verdict is None or verdict.promoted):  # never gated, or killed before the move
        return None
    champion = registry.aliases().get("champion")
    if verdict is None or (has_served and not verdict.promoted):
        verdict = _promoted(version, "It was promoted by hand.")
    if has_served and champion != version.number:
        reason = f"Version {version.number} was the champion before, and version {champion} has replaced it."
        return verdict.model_copy(update={"outcome": "unchanged", "reasons": [reason]})
    return verdict


def put_to_gate(
    registry: Registry,
    version: Version,
    compare: Compare,
    smoke_test: SmokeTest,
    *,
    waits: bool = False,
    experiment: str | None = None,
    remark: str = "",
) -> Verdict:
    """Compares the version with the champion, and promotes it if it passes, unless it `waits` for approval.

    `experiment` is why no alias may move. Such a verdict is not put in force, so a later clean run is gated again.
    """
    history, admission = ChampionHistory(registry), Admission(registry, version, smoke_test)
    root = registry.workspace.root
    while True:
        refuse_withdrawn(registry.version(version.number))
        entries = history.entries()
        champion = _rightful_champion(registry, entries)
        if champion and champion.number == version.number == entries[-1].version:
            return _promoted(version, "It is the champion already.")
        rival = None if champion is None or champion.withdrawn else champion
        decision = compare(version, rival)
        outcome: Outcome = "rejected" if not decision.passed else "awaiting approval" if waits else "promoted"
        reasons = list(decision.reasons)
        if champion and not rival:
            reasons.append(f"The champion, version {champion.number}, is withdrawn, so only the floors apply.")
        if experiment:
            outcome, would = "experiment", "pass" if decision.passed else "refuse"
            reasons.insert(0, f"No alias moves, because {experiment}. The gate would {would} it:")
        elif outcome == "awaiting approval":
            named = f"{version.number}{registry.flag}"
            reasons.append(f"Try it with `txst models canary {named}`, or approve it with: txst models promote {named}")
        verdict = Verdict(
            version=version.number,
            champion=rival.number if rival else None,
            outcome=outcome,
            reasons=reasons,
            scores=decision.scores,
            per_class=decision.per_class,
            unjudged=decision.unjudged,
            checked=len(decision.per_class) or None,
            last_checked=decision.last_checked,
            when=datetime.now(UTC).isoformat(timespec="microseconds"),
            who=user(root),
            commit=state(root).commit,
            registry=registry.label,
        )
        # A former champion keeps the verdict that it served under.
        stands = not experiment and (verdict.promoted or not was_champion(registry, version))
        verdicts.add(registry, verdict, stands=stands)
        # If the champion changed while this was scored, it has to face the new one.
        if not verdict.promoted or admission.move(entries, "promote", " ".join([remark, *reasons]).strip()):
            return verdict


def force(registry: Registry, version: Version, reason: str, smoke_test: SmokeTest) -> None:
    history, admission = ChampionHistory(registry), Admission(registry, version, smoke_test)
    while True:
        entries = history.entries()
        is_done = registry.aliases().get("champion") == version.number and version.number in admitted(entries)
        if is_done or admission.move(entries, "force", reason):
            return


def roll_back(registry: Registry, target: Version | None, reason: str, smoke_test: SmokeTest) -> Version:
    """To `target`, which must have been the champion, or else to the champion before this one."""
    entries = ChampionHistory(registry).entries()
    if not (number := target.number if target else rollback_target(entries)):
        raise UserError(f"There is no earlier champion to roll back to. See `txst models history{registry.flag}`.")
    target = target or registry.version(number)
    if target.number not in admitted(entries):
        raise UserError(f"Version {target.number} has never been the champion. Use `txst models promote`.")
    if target.number == entries[-1].version:
        raise UserError(f"Version {target.number} is the champion already.")
    if not Admission(registry, target, smoke_test).move(entries, "rollback", reason):
        raise UserError("Someone moved the champion just now. See `txst models history`, then try again.")
    return target


def _promoted(version: Version, reason: str) -> Verdict:
    return Verdict(version=version.number, champion=None, outcome="promoted", reasons=[reason])


def _rightful_champion(registry: Registry, entries: list[ChampionChange]) -> Version | None:
    """An alias that was moved by hand to a version which the gate never passed must not lower the bar."""
    if "champion" not in registry.aliases():
        return None
    allowed = admitted(entries)
    return next((registry.version(number) for number in reversed(champions(entries)) if number in allowed), None)


def refuse_withdrawn(version: Version) -> None:
    if version.withdrawn:
        raise UserError(
            f"Version {version.number} is withdrawn ({version.withdrawn}) and cannot be the champion. "
            "`txst run` trains one without what was removed."
        )
