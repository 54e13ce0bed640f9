"""Putting a registered version to the gate. The outcome depends on no file that a run left on this machine."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from txst.errors import UserError
from txst.support.files import replacing
from txst.ops import checksums, events
from txst.ops.dvc import versioning
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import Registry
from txst.ops.workspace import Workspace, git
from txst.ops.workspace.request import RunRequest
from txst.versions import descriptions
from txst.versions import integrity
from txst.promotion import on_change
from txst.promotion import moves
from txst.versions import verdicts
from txst.promotion.checks import Checks, Pass
from txst.promotion.decision import Decision, Verdict
from txst.product import Download, Product
from txst.versions.registration import TEST_SET
from txst.versions.outputs import restore_outputs


def promote(product: Product, number: int, passes: Mapping[str, Pass] | None = None) -> Verdict:
    """The pipeline's last task. A version is gated only once, so a rerun never undoes a rollback.

    `passes` has the team's own stages that have passed in this run.
    """
    workspace, params, registry, request = product.workspace, product.params, product.registry, RunRequest.current()
    version, experiment = registry.version(number), None
    if workspace.has_tracking_server:
        state = request.git or git.state(workspace.root)
        experiment = moves.experiment_reason(request.overrides, state, params.registry.branch)
    if verdict := moves.standing_verdict(registry, version):
        Checks(product).record(version, passes or {})  # for a later `txst models promote`
    else:
        Checks(product).require(version, passes)
    if not experiment and number > registry.aliases().get("challenger", 0):
        registry.set_alias("challenger", number)
    repaired = _repair(product, [*([] if verdict else [version]), *_champion_in_good_standing(registry)])
    if notes := [*repaired, *(["decided before"] if verdict else [])]:
        events.emit("note", text="; ".join(notes))
    if verdict:
        _restore_reports(workspace, registry, version, verdict)
    else:
        verdict = _decide(product, version, params.gate.require_approval, experiment, "")
        registry.client.set_terminated(version.run_id)  # so that the run's duration includes the gate
    if not experiment:
        on_change.announce(registry)
    return verdict


def run_gate(
    product: Product,
    version: Version,
    *,
    wait_for_approval: bool = False,
    experiment: str | None = None,
    remark: str = "",
) -> Verdict:
    """Has `version` pass the team's own stages, compares it with the champion, and publishes the verdict."""
    checks = Checks(product)
    if product.registry.is_shared and not experiment:
        _require_committed_rules(product, checks)
    integrity.refuse_deleted(version)
    checks.require(version)
    return _decide(product, version, wait_for_approval, experiment, remark)


def is_decided(product: Product, number: int) -> bool:
    return moves.standing_verdict(product.registry, product.registry.version(number)) is not None


def require_working(product: Product, version: Version) -> None:
    """Its files must match their hashes, and it must load and give an output. No version serves without this."""
    with integrity.version_files(product.registry, product.packaged_outputs) as files:
        files.download(version)
        product.comparison(files.folder, files.download).smoke_test(version)


def fetch_lock(registry: Registry, version: Version) -> None:
    """Put the dvc.lock of the run that made `version` into the workspace."""
    with registry.workspace.locked(), tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(registry.download(version, Path(folder), "dvc.lock"), registry.workspace.root / "dvc.lock")


def fetch_results(product: Product, version: Version) -> None:
    """Its dvc.lock, its held-out data and its scores. A failure leaves dvc.lock as it was."""
    workspace, paths = product.workspace, {*product.gate_inputs, "build/evaluation", "reports/metrics.json"}
    with workspace.locked():
        before = lock.read_bytes() if (lock := workspace.root / "dvc.lock").exists() else None
        try:
            fetch_lock(product.registry, version)
            versioning.pull(workspace, *(workspace.root / path for path in paths))
        except BaseException as error:
            lock.unlink(missing_ok=True) if before is None else lock.write_bytes(before)
            if not isinstance(error, UserError):
                raise
            raise UserError(
                f"{error}\nA run on a laptop shares its results only with `txst run --push`. Nothing was changed here."
            ) from error


def _decide(product: Product, version: Version, waits: bool, experiment: str | None, remark: str) -> Verdict:
    registry = product.registry
    with test_set_of(product, version) as (test_set, download):
        comparison = product.comparison(test_set, download)

        def compare(challenger: Version, champion: Version | None) -> Decision:
            checked = verdicts.last_checked(registry, champion) if champion else {}
            decision = comparison.decide(challenger, champion, checked, _baseline(registry, challenger, champion))
            return replace(decision, last_checked=checked | dict.fromkeys(decision.per_class, challenger.number))

        verdict = moves.put_to_gate(
            registry,
            version,
            compare,
            wait_for_approval=waits,
            experiment=experiment,
            remark=remark,
            smoke_test=comparison.smoke_test,
        )
        page = comparison.added_to(_evaluation_page(registry, version), verdict)
    if verdict.when:  # it has none if the version had become the champion meanwhile
        verdicts.add_report(registry, version, verdict, page)
        descriptions.describe(registry, version.number)
    _write_reports(product.workspace, verdict, page)
    return verdict


@contextmanager
def test_set_of(product: Product, version: Version) -> Iterator[tuple[Path, Download]]:
    """Release 0.1 stored none, so such a version's is fetched by hash, like a damaged one."""
    registry, recorded = product.registry, version.lineage.test_set if version.lineage else None
    with integrity.version_files(registry, product.packaged_outputs) as files:
        files.download(version)
        folder = files.folder / TEST_SET
        if recorded and registry.has_artifact(version, TEST_SET):
            registry.download(version, files.folder, TEST_SET)
        if not recorded or checksums.damaged(folder, recorded):
            restore_outputs(registry, version, product.gate_inputs, folder := files.folder / "restored")
        yield folder, files.download


def _require_committed_rules(product: Product, checks: Checks) -> None:
    """A shared registry is decided by the rules on the release branch, as in a run."""
    root, branch = product.workspace.root, product.params.registry.branch
    names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", "HEAD")
    revision = next(name for name in names if git.git(root, "rev-parse", "--verify", name, check=False))
    scripts = [path for stage in checks.stages for path in stage.sources if not path.startswith("..")]
    if changed := git.git(
        root, "diff", "--name-only", "--relative", revision, "--", "params.yaml", "dvc.yaml", *scripts
    ):
        raise UserError(
            f"{changed.splitlines()[0]} differs from what is committed on {branch}, whose rules decide for a shared "
            "registry. Commit it there, or undo the change."
        )


def _baseline(registry: Registry, challenger: Version, champion: Version | None) -> Version | None:
    """A warm start is also compared with its from-scratch ancestor, so that small losses cannot add up."""
    first = registry.ancestors(challenger)[-1:]
    found = (version for version in registry.versions() if version.number in first and version.is_usable)
    return next((version for version in found if not champion or version.number != champion.number), None)


def _champion_in_good_standing(registry: Registry) -> list[Version]:
    """A withdrawn champion sets no bar, and must not keep its successor waiting for a repair."""
    champion = registry.version("champion") if "champion" in registry.aliases() else None
    return [champion] if champion and not champion.withdrawn else []


def _repair(product: Product, versions: list[Version]) -> list[str]:
    found = {version.number: integrity.repair(product, version) for version in versions}
    return [f"repaired version {number}: {checksums.describe(names)}" for number, names in found.items() if names]


def _evaluation_page(registry: Registry, version: Version) -> str:
    from txst.support.pages import slot

    page = registry.read_text(version, "evaluation.html")
    return str(slot("verdict")) if page is None else page


def _restore_reports(workspace: Workspace, registry: Registry, version: Version, verdict: Verdict) -> None:
    """The published report if its outcome still holds, and else this run's evaluation with the verdict added."""
    from txst.support.pages import with_verdict

    page = with_verdict((workspace.build / "evaluation" / "report.html").read_text(encoding="utf-8"), verdict)
    with suppress(ValueError):  # the stored verdict is missing or damaged
        published = Verdict.model_validate_json(verdicts.read_file(registry, version, verdict, verdicts.VERDICT) or "")
        if published.outcome == verdict.outcome:
            page, verdict = verdicts.read_file(registry, version, verdict, verdicts.REPORT) or page, published
    _write_reports(workspace, verdict, page)


def _write_reports(workspace: Workspace, verdict: Verdict, page: str) -> None:
    for name, text in ((verdicts.VERDICT, verdict.model_dump_json(indent=1)), (verdicts.REPORT, page)):
        with replacing(workspace.reports / name) as partial:
            partial.write_text(text, encoding="utf-8")
