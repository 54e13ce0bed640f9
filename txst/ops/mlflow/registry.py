"""One registered model in MLflow: its versions, their lineage, and their files."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from txst.errors import UserError, without_credentials
from txst.ops.checksums import STAMP
from txst.ops.mlflow import credentials, servable
from txst.ops.mlflow.lineage import DELETED_TAG, HISTORY_TAG, VERDICT_TAG, ClassRemoval, Lineage, Version, lineage_in
from txst.ops.mlflow.relocating import follow_move
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import RegistrySettings
from txst.support.records import digest

TAG_CHARACTERS = 5000  # the least that any MLflow store takes; longer text goes into several tags
_REMOVAL_TAG = "txst.removal"
_CHECKS_TAG = "txst.checks"
_SCORES_TAG = "txst.scores"
KIND_TAG, TRAINING_KIND = "mlflow.experimentKind", "custom_model_development"  # else the UI opens it on GenAI traces
FILES_IN_ARTIFACT = "model/artifacts/model"


@contextmanager
def ignoring(code: str) -> Iterator[None]:
    """Ignores MLflow errors with this code."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


class Registry:
    def __init__(
        self, workspace: Workspace, settings: RegistrySettings, uri: str | None = None, label: str | None = None
    ) -> None:
        """`uri` and `label` are a promotion target's. See `target`."""
        self.workspace, self.settings, self.name = workspace, settings, settings.model
        self.uri, self.label = uri or workspace.tracking_uri, label
        if self.uri.startswith("databricks"):
            raise UserError(
                "Databricks cannot be the registry: Unity Catalog refuses the tags that hold a version's lineage, and "
                "its workspace registry has no aliases. Set registry.uri or MLFLOW_TRACKING_URI to an MLflow server."
            )

    @cached_property
    def client(self) -> MlflowClient:
        if self.uri == self.workspace.local_tracking_uri:
            follow_move(self.workspace.root)
        return MlflowClient(self.uri, self.uri)

    @property
    def is_shared(self) -> bool:
        return not self.uri.startswith("sqlite:")

    @property
    def exists(self) -> bool:
        """False for a local SQLite registry that has never been used. A query would create its database."""
        return self.uri != self.workspace.local_tracking_uri or (self.workspace.root / "mlflow.db").exists()

    @property
    def flag(self) -> str:
        """The option that a command suggested in a message needs, to act on this registry."""
        return f" --registry {self.label}" if self.label else ""

    def target(self, label: str) -> "Registry":
        """One of registry.targets. Its address can be overridden as the main one can."""
        if (target := self.settings.targets.get(label)) is None:
            known = f"It has {', '.join(self.settings.targets)}." if self.settings.targets else "Add it there."
            raise UserError(f'registry.targets in params.yaml has no "{label}". {known}')
        model, prefix = target.model or self.name, f"TXST_REGISTRY_{label.upper().replace('-', '_')}"
        changes = {"model": model, "experiment": target.experiment or model, "on_change": target.on_change}
        uri = os.environ.get(f"{prefix}_URI") or target.uri or self.uri
        if (uri.rstrip("/"), model) == (self.uri.rstrip("/"), self.name):
            raise UserError(f'"{label}" is this same registry. Check MLFLOW_TRACKING_URI and registry.targets.')
        credentials.keep_apart(uri, self.uri, prefix)
        return Registry(self.workspace, self.settings.model_copy(update={**changes, "targets": {}}), uri, label)

    def with_targets(self) -> list["Registry"]:
        return [self, *map(self.target, self.settings.targets)]

    def link(self, version: Version) -> str:
        """The URL of the version's run. Without a server, it points to where `mlflow ui` would listen."""
        server = without_credentials(self.uri).rstrip("/") if self.is_shared else "http://127.0.0.1:5000"
        return f"{server}/#/experiments/{self.client.get_run(version.run_id).info.experiment_id}/runs/{version.run_id}"

    def experiment_id(self) -> str:
        name = self.settings.experiment
        if self.client.get_experiment_by_name(name) is None:
            # With SQLite, MLflow would put artifacts under whichever folder the command ran in.
            location = None if self.is_shared else (self.workspace.root / "mlruns").as_uri()
            with ignoring("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, location, {KIND_TAG: TRAINING_KIND})
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise UserError(f'The MLflow experiment "{name}" was deleted. Restore it, or change registry.experiment.')
        return experiment.experiment_id

    def model(self) -> RegisteredModel | None:
        if not self.exists:
            return None
        with ignoring("RESOURCE_DOES_NOT_EXIST"):
            return self.client.get_registered_model(self.name)
        return None

    def aliases(self) -> dict[str, int]:
        model = self.model()
        return {alias: int(number) for alias, number in model.aliases.items()} if model else {}

    def versions(self) -> list[Version]:
        """Oldest first."""
        if self.model() is None:
            return []
        aliases, versions, token = self.aliases(), [], None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", max_results=1000, page_token=token)
            versions += [_version(version, aliases, self.label) for version in page]
            if not (token := page.token):
                return sorted(versions, key=lambda version: version.number)

    def version(self, reference: int | str) -> Version:
        """By number or alias."""
        aliases = self.aliases()
        number = str(aliases.get(str(reference).removeprefix("@"), reference))
        if number.isdecimal() and (aliases or self.model()):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                return _version(self.client.get_model_version(self.name, number), aliases, self.label)
        listing = f"txst models list{self.flag}"
        raise UserError(f'The model "{self.name}" has no version or alias "{reference}". See `{listing}`.')

    def ancestors(self, version: Version) -> list[int]:
        """Its parent first. A copy's ancestors are in the registry that it came from."""
        if version.lineage and version.lineage.copied_from:
            return []
        numbers = []
        # A parent is always older. A copy that MLflow made keeps its tags, whose number is of another model.
        while version.lineage and (parent := version.lineage.parent) and parent < version.number:
            numbers.append(parent)
            try:
                version = self.version(parent)
            except UserError:  # deleted since
                break
        return numbers

    def copies(self, run_id: str) -> list[ModelVersion]:
        """Versions of other models on this server that use the run's files, as `copy_model_version` makes them."""
        return [copy for copy in self.client.search_model_versions(f"run_id = '{run_id}'") if copy.name != self.name]

    def refusal(self, version: Version) -> str | None:
        """Why it may not be served through an alias, if so."""
        return servable.refusal(self.client, self.client.get_model_version(self.name, str(version.number)))

    def create_version(self, run_id: str, lineage: Lineage, tags: Mapping[str, str] | None = None) -> Version:
        """The lineage goes in with the version, in one request, so a retry always recognises it."""
        self._create_model()
        readable = {"git_commit": lineage.git.commit, "data_hash": lineage.data["data"], "parent": lineage.parent}
        tags = {name: str(value) for name, value in readable.items() if value} | dict(tags or {})
        tags |= _as_tags("txst.lineage", json.dumps(lineage.model_dump(mode="json")))
        source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        return _version(self.client.create_model_version(self.name, source, run_id, tags), {}, self.label)

    def stamp(self, version: Version) -> None:
        """Writes the version's number and any withdrawal into its files, because a model server gets only those."""
        if (version := self.version(version.number)).deleted:
            return
        withdrawn, path = version.withdrawn, f"{FILES_IN_ARTIFACT}/{STAMP}"
        content = {"model": self.name, "version": version.number} | ({"withdrawn": withdrawn} if withdrawn else {})
        with suppress(ValueError):  # a file that is right is left alone, because a server may be reading it
            if json.loads(self.read_text(version, path) or "") == content:
                return
        self.client.log_dict(version.run_id, content, path)

    def withdraw(self, version: Version, removal: ClassRemoval) -> None:
        if not version.withdrawn:
            self.tag(version.number, _REMOVAL_TAG, removal.model_dump_json())
            self.tag(version.number, "withdrawn", f"trained on {removal.name}, which was removed")
        if self.aliases().get("canary") == version.number:
            self.clear_canary()
        self.stamp(version)

    def record_removal(self, removal: ClassRemoval) -> None:
        if self.is_shared and not self.label:  # a colleague's first run may be under way
            self._create_model()
        if self.model():
            key = f"{_REMOVAL_TAG}.{digest(removal.name)}"
            self.client.set_registered_model_tag(self.name, key, removal.model_dump_json())

    def removals(self) -> list[ClassRemoval]:
        model = self.model()
        return list(map(ClassRemoval.model_validate_json, _under(model.tags if model else {}, _REMOVAL_TAG).values()))

    def record_checks(self, version: Version, key: str, names: list[str]) -> None:
        self.tag(version.number, f"{_CHECKS_TAG}.{key}", ", ".join(names)[:TAG_CHARACTERS])

    def scores(self, version: Version, names: Sequence[str]) -> dict[str, float]:
        """Read from the version's tag if it has one, so that listing versions needs no request for each."""
        known = self.client.get_run(version.run_id).data.metrics if version.scores is None else version.scores
        return {name: known[name] for name in names if name in known}

    def tag(self, number: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(number), key, value)

    def untag(self, number: int, key: str) -> None:
        self.client.delete_model_version_tag(self.name, str(number), key)

    def set_alias(self, alias: str, number: int) -> None:
        self.client.set_registered_model_alias(self.name, alias, str(number))

    def canary(self) -> servable.Canary | None:
        return servable.canary_of(model) if (model := self.model()) else None

    def set_canary(self, canary: servable.Canary) -> None:
        self.client.set_registered_model_tag(self.name, servable.CANARY_TAG, json.dumps(canary._asdict()))
        self.set_alias("canary", canary.version)

    def clear_canary(self) -> None:
        """An alias `canary` that txst did not set is the team's own, and stays."""
        if (model := self.model()) and servable.CANARY_TAG in model.tags:
            self.client.delete_registered_model_alias(self.name, "canary")
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                self.client.delete_registered_model_tag(self.name, servable.CANARY_TAG)

    def history_run(self) -> str:
        """The id of the run that holds the champion's history. It is created if the model has none."""
        if HISTORY_TAG not in (tags := self.client.get_registered_model(self.name).tags):
            self._create_model()
            tags = self.client.get_registered_model(self.name).tags
        return tags[HISTORY_TAG]

    def _create_model(self) -> None:
        """Also creates the run that holds its history. Creating a model is atomic, so two racing runs agree on it."""
        model = self.model()
        if model and HISTORY_TAG in model.tags:
            return
        name = f"history of {self.name} (do not delete)"
        run_id = self.client.create_run(self.experiment_id(), run_name=name).info.run_id
        self.client.set_terminated(run_id)
        if model:
            self.client.set_registered_model_tag(self.name, HISTORY_TAG, run_id)
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(self.name, {HISTORY_TAG: run_id})

    def has_artifact(self, version: Version, artifact: str) -> bool:
        folder = artifact.rpartition("/")[0] or None
        return any(entry.path == artifact for entry in self.client.list_artifacts(version.run_id, folder))

    def read_text(self, version: Version, artifact: str) -> str | None:
        """None if the version's run has no such file."""
        if not self.has_artifact(version, artifact):
            return None
        with tempfile.TemporaryDirectory() as folder:
            return self.download(version, Path(folder), artifact).read_text(encoding="utf-8", errors="replace")

    def download(self, version: Version, folder: Path, artifact: str = FILES_IN_ARTIFACT) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return Path(self.client.download_artifacts(version.run_id, artifact, str(folder)))
        except (MlflowException, OSError) as error:
            raise UserError(f"Cannot fetch {artifact} of version {version.number}: {error}") from error


def scores_tag(scores: Mapping[str, float]) -> dict[str, str]:
    return {_SCORES_TAG: json.dumps(scores)}


def _as_tags(key: str, text: str) -> dict[str, str]:
    starts = range(0, len(text), TAG_CHARACTERS)
    return {f"{key}.{place}": text[start : start + TAG_CHARACTERS] for place, start in enumerate(starts)}


def _under(tags: dict[str, str], prefix: str) -> dict[str, str]:
    """The tags PREFIX.KEY, in the order of their keys."""
    return {key.removeprefix(f"{prefix}."): tags[key] for key in sorted(tags) if key.startswith(f"{prefix}.")}


def _version(version: ModelVersion, aliases: dict[str, int], registry: str | None) -> Version:
    return Version(
        number=int(version.version),
        run_id=version.run_id,
        created=datetime.fromtimestamp(version.creation_timestamp / 1000, UTC).isoformat(timespec="seconds"),
        aliases=tuple(sorted(alias for alias, number in aliases.items() if number == int(version.version))),
        lineage=lineage_in(version.tags),
        verdict=version.tags.get(VERDICT_TAG),
        withdrawn=version.tags.get("withdrawn"),
        verdicts=tuple(_under(version.tags, VERDICT_TAG).values()),
        withdrawn_by=ClassRemoval.model_validate_json(text) if (text := version.tags.get(_REMOVAL_TAG)) else None,
        passed_checks=_under(version.tags, _CHECKS_TAG),
        deleted=version.tags.get(DELETED_TAG),
        scores=json.loads(version.tags.get(_SCORES_TAG, "null")),
        registry=registry,
    )
