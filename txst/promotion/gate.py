"""Putting a registered version to the gate. The outcome depends on no file that a run left on this machine."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from txst.errors import UserError
from txst.ops import checksums, events
from txst.ops.dvc import versioning
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.project import Project
from txst.promotion import moves, on_change
from txst.promotion.checks import Checks, Pass
from txst.promotion.decision import Decision
from txst.support.files import write_atomically
from txst.support.pages import slot, with_verdict
from txst.versions import descriptions, integrity, verdicts
from txst.versions.verdicts import Verdict


def promote(project: Project, number: int, passes: Mapping[str, Pass]) -> Verdict:
    """The pipeline's last task. A version is gated only once, so a rerun never undoes a rollback.

    `passes` has the team's own stages that have passed in this run.
    """
    workspace, params, registry, request = project.workspace, project.params, project.registry, RunRequest.current()
    version, experiment = registry.version(number), None
    if workspace.has_tracking_server:
        state = request.git or git.state(workspace.root)
        experiment = git.experiment_reason(request.overrides, state, params.registry.branch)
    if verdict := moves.standing_verdict(registry, version):
        Checks(project).record(version, passes)  # for a later `txst models promote`
    else:
        Checks(project).require(version, passes)
    if not experiment and number > registry.aliases().get("challenger", 0):
        registry.set_alias("challenger", number)
    repaired = _repair(project, [*([] if verdict else [version]), *_champion_in_good_standing(registry)])
    if notes := [*repaired, *(["decided before"] if verdict else [])]:
        events.emit("note", text="; ".join(notes))
    if verdict:
        _restore_reports(workspace, registry, version, verdict)
    else:
        verdict = _decide(project, version, waits=params.gate.require_approval, experiment=experiment)
        registry.client.set_terminated(version.run_id)  # so that the run's duration includes the gate
    if not experiment:
        on_change.announce(registry)
    return verdict


def run_gate(project: Project, version: Version, remark: str, *, waits: bool = False) -> Verdict:
    """`txst models promote`: runs the team's checks, compares with the champion, and publishes the verdict.

    With `waits`, a version that passes awaits approval.
    """
    require_committed_rules(project)
    integrity.refuse_deleted(version)
    Checks(project).require(version)
    return _decide(project, version, waits=waits, remark=remark)


def require_working(project: Project, version: Version) -> None:
    """Its files must match their hashes, and it must load and give an output. No version serves without this."""
    with integrity.version_files(project) as files:
        files.download(version)
        project.product.gate.comparison(files.folder, project.params, files.download).smoke_test(version)


def fetch_lock(registry: Registry, version: Version) -> None:
    """Put the dvc.lock of the run that made `version` into the workspace."""
    with registry.workspace.locked(), tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(registry.download(version, Path(folder), "dvc.lock"), registry.workspace.dvc_lock)


def fetch_results(project: Project, version: Version) -> None:
    """Its dvc.lock, its held-out data and its scores. A failure leaves dvc.lock as it was."""
    workspace, paths = project.workspace, {*project.product.gate.inputs, "build/evaluation", "reports/metrics.json"}
    with workspace.locked():
        before = lock.read_bytes() if (lock := workspace.dvc_lock).exists() else None
        try:
            fetch_lock(project.registry, version)
            versioning.pull(workspace, *(workspace.root / path for path in paths))
        except BaseException as error:
            lock.unlink(missing_ok=True) if before is None else lock.write_bytes(before)
            if not isinstance(error, UserError):
                raise
            raise UserError(
                f"{error}\nA run on a laptop shares its results only with `txst run --push`. Nothing was changed here."
            ) from error


def _decide(
    project: Project, version: Version, *, waits: bool = False, experiment: str | None = None, remark: str = ""
) -> Verdict:
    registry = project.registry
    with integrity.test_set_of(project, version) as (test_set, download):
        comparison = project.product.gate.comparison(test_set, project.params, download)

        def compare(challenger: Version, champion: Version | None) -> Decision:
            checked = verdicts.last_checked(registry, champion) if champion else {}
            decision = comparison.decide(challenger, champion, checked, _baseline(registry, challenger, champion))
            return replace(decision, last_checked=checked | dict.fromkeys(decision.per_class, challenger.number))

        verdict = moves.put_to_gate(
            registry, version, compare, comparison.smoke_test, waits=waits, experiment=experiment, remark=remark
        )
        page = comparison.added_to(_evaluation_page(registry, version), verdict)
    if verdict.when:  # it has none if the version had become the champion meanwhile
        verdicts.add_report(registry, version, verdict, page)
        descriptions.describe(registry, version.number)
    _write_reports(project.workspace, verdict, page)
    return verdict


def require_committed_rules(project: Project) -> None:
    """A shared registry is decided by the rules on the release branch, as in a run."""
    if not project.registry.is_shared:
        return
    root, branch = project.workspace.root, project.params.registry.branch
    names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", "HEAD")
    revision = next(name for name in names if git.git(root, "rev-parse", "--verify", name, check=False))
    scripts = [path for stage in Checks(project).stages for path in stage.sources if not path.startswith("..")]
    rules = "params.yaml", "dvc.yaml", *scripts
    if changed := git.git(root, "diff", "--name-only", "--relative", revision, "--", *rules):
        raise UserError(
            f"{changed.splitlines()[0]} differs from what is committed on {branch}, whose rules decide for a shared "
            "registry. Commit it there, or undo the change."
        )


def _baseline(registry: Registry, challenger: Version, champion: Version | None) -> Version | None:
    """A warm start is also compared with its from-scratch ancestor, so that small losses cannot add up."""
    first = registry.ancestors(challenger)[-1:]
    usable = (version for version in registry.versions() if version.number in first and version.is_usable)
    return next((version for version in usable if not champion or version.number != champion.number), None)


def _champion_in_good_standing(registry: Registry) -> list[Version]:
    """A withdrawn champion sets no bar, and must not keep its successor waiting for a repair."""
    champion = registry.version("champion") if "champion" in registry.aliases() else None
    return [champion] if champion and not champion.withdrawn else []


def _repair(project: Project, versions: list[Version]) -> list[str]:
    repairs = {version.number: integrity.repair(project, version) for version in versions}
    return [f"repaired version {number}: {checksums.describe(names)}" for number, names in repairs.items() if names]


def _evaluation_page(registry: Registry, version: Version) -> str:
    page = registry.read_text(version, "evaluation.html")
    return str(slot("verdict")) if page is None else page


def _restore_reports(workspace: Workspace, registry: Registry, version: Version, verdict: Verdict) -> None:
    """The published report if its outcome still holds, and else this run's evaluation with the verdict added."""
    page = with_verdict((workspace.build / "evaluation" / "report.html").read_text(encoding="utf-8"), verdict)
    with suppress(ValueError):  # the stored verdict is missing or damaged
        published = Verdict.model_validate_json(verdicts.read_file(registry, version, verdict, verdicts.VERDICT) or "")
        if published.outcome == verdict.outcome:
            page, verdict = verdicts.read_file(registry, version, verdict, verdicts.REPORT) or page, published
    _write_reports(workspace, verdict, page)


def _write_reports(workspace: Workspace, verdict: Verdict, page: str) -> None:
    for name, text in ((verdicts.VERDICT, verdict.model_dump_json(indent=1)), (verdicts.REPORT, page)):
        write_atomically(workspace.reports / name, text)
