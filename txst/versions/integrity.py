"""A registered version's files: recording their hashes, checking them, and repairing them."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from txst.errors import UserError, is_shortage
from txst.ops import checksums
from txst.ops.dvc.objects import listing_of, md5_of
from txst.ops.mlflow.lineage import Version
from txst.ops.mlflow.registry import FILES_IN_ARTIFACT
from txst.ops.workspace import Workspace
from txst.product import Download
from txst.project import Project
from txst.versions.outputs import output_hashes, restore_outputs

MODEL, _, WEIGHTS_FOLDER = FILES_IN_ARTIFACT.partition("/")  # the MLflow model, and txst's folder inside it
TEST_SET = "test-set"  # in the version's run
REPLACE_THE_CHAMPION = (
    "\nOr put another version into service, with `txst models rollback` "
    'or `txst models promote VERSION --force --reason "TEXT"`.'
)


class VersionFiles:
    """Downloads each version once, and hands it out only if it matches its recorded hashes."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.registry, self.folder = project.registry, folder
        self._packaged_outputs = project.product.model.packaged_outputs
        self._intact: set[int] = set()

    def download(self, version: Version) -> Path:
        """Returns the folder of the version's weights, which is inside `self.folder`."""
        if version.number not in self._intact and (names := self.damaged(version)):
            command = f"txst models repair {version.number}{self.registry.flag}"
            raise UserError(f"{_damage(version, names)} To restore it from its run's results: {command}")
        return self.folder / str(version.number) / MODEL / WEIGHTS_FOLDER

    def damaged(self, version: Version) -> list[str]:
        refuse_deleted(version)
        if not self.registry.has_artifact(version, MODEL):
            return [f"{MODEL}/"]
        model = self.registry.download(version, self.folder / str(version.number), MODEL)
        if not (names := self.differences(version, model)):
            self._intact.add(version.number)
        return names

    def differences(self, version: Version, model: Path) -> list[str]:
        """The files of an MLflow model's folder that are not those that the version recorded."""
        lineage, weights = version.lineage, model / WEIGHTS_FOLDER
        if lineage is None:  # something other than txst registered it, and recorded nothing
            return []
        if lineage.checksums:
            if (
                not (weights / checksums.FILE).is_file()
                or checksums.sha256_of(weights / checksums.FILE) != lineage.checksums
            ):
                return [f"{WEIGHTS_FOLDER}/{checksums.FILE}"]
            return checksums.damaged(model) or [f"{WEIGHTS_FOLDER}/{name}" for name in checksums.damaged(weights)]
        # Release 0.1 recorded one hash of the weights, and DVC's hashes of the stages' outputs.
        if weights_hash(weights) != lineage.weights:
            return [f"{WEIGHTS_FOLDER}/*.safetensors"]
        recorded = output_hashes(self.registry, version) if self._packaged_outputs else {}
        packaged = {name: recorded[output] for output, name in self._packaged_outputs.items() if output in recorded}
        return [f"{WEIGHTS_FOLDER}/{name}/*" for name, md5 in packaged.items() if _dvc_hash(weights / name) != md5]


def refuse_deleted(version: Version) -> None:
    if version.deleted:
        raise UserError(f"The files of version {version.title} were deleted ({version.deleted}).")


@contextmanager
def version_files(project: Project) -> Iterator[VersionFiles]:
    with tempfile.TemporaryDirectory() as folder:
        yield VersionFiles(project, Path(folder))


@contextmanager
def test_set_of(project: Project, version: Version) -> Iterator[tuple[Path, Download]]:
    """Yields the version's test set. If it is damaged, or release 0.1 stored none, it is restored from DVC."""
    registry, recorded = project.registry, version.lineage.test_set if version.lineage else None
    with version_files(project) as files:
        files.download(version)
        folder = files.folder / TEST_SET
        if recorded and registry.has_artifact(version, TEST_SET):
            registry.download(version, files.folder, TEST_SET)
        if not recorded or checksums.damaged(folder, recorded):
            restore_outputs(registry, version, project.product.gate.inputs, folder := files.folder / "restored")
        yield folder, files.download


def package(project: Project, out: Path) -> str:
    """Writes build/model as an MLflow model with checksums. Returns their hash, which the lineage records.

    That hash covers the weights and the export, which can be packaged again bit for bit. MLflow's own files cannot, as
    they hold a time stamp, so only the outer checksums.json covers those and the code.
    """
    project.product.model.package(project.workspace, project.params, out)
    weights_checksums = checksums.write(out / WEIGHTS_FOLDER)
    checksums.write(out)
    return weights_checksums


def repair(project: Project, version: Version) -> list[str]:
    """Returns what was damaged, if anything. Only files that match the version's recorded hashes are put in."""
    registry = project.registry
    with version_files(project) as files:
        if not (names := files.damaged(version)):
            return []
        try:
            model = _packaged_again(project, version, files)
        except UserError as error:
            way_out = REPLACE_THE_CHAMPION if "champion" in version.aliases else ""
            raise UserError(f"{_damage(version, names)} It cannot be repaired here. {error}{way_out}") from error
        # The version's own code is kept, unless that is what is damaged.
        keeps_code = all(name.startswith(f"{WEIGHTS_FOLDER}/") for name in names)
        source, target = (model / WEIGHTS_FOLDER, FILES_IN_ARTIFACT) if keeps_code else (model, MODEL)
        registry.client.log_artifacts(version.run_id, str(source), target)
    registry.stamp(version)
    with version_files(project) as files:
        if files.damaged(version):  # more was wrong than the first check could see
            registry.client.log_artifacts(version.run_id, str(_packaged_again(project, version, files)), MODEL)
    return names


def weights_hash(model: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(model.rglob("*.safetensors")):
        total.update(bytes.fromhex(checksums.sha256_of(path)))
    return total.hexdigest()


def _packaged_again(project: Project, version: Version, files: VersionFiles) -> Path:
    """From build/ if that holds this version's model, and else from DVC's cache or remote."""
    if (lineage := version.lineage) is None:
        raise UserError("txst did not register it.")
    if project.workspace.model.is_dir() and weights_hash(project.workspace.model) == lineage.weights:
        try:
            package(project, model := files.folder / "from-build")
            if not files.differences(version, model):
                return model
        except (UserError, OSError) as error:  # build/ may be incomplete
            if is_shortage(error):
                raise
    restored = Workspace(files.folder / "restored")
    restore_outputs(project.registry, version, ("build/params.yaml", *project.product.model.inputs), restored.root)
    package(Project(project.product, restored, pinned=True), model := files.folder / "from-dvc")
    if files.differences(version, model):
        raise UserError("Its run's results, packaged by this release of txst, do not match its recorded hashes.")
    return model


def _damage(version: Version, names: list[str]) -> str:
    return f"Version {version.number} is damaged in the registry: {checksums.describe(names)}."


def _dvc_hash(folder: Path) -> str:
    files = filter(Path.is_file, folder.rglob("*"))
    return listing_of({file.relative_to(folder).as_posix(): md5_of(file) for file in files})[0]
