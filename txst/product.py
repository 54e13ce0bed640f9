"""The interface between the platform and a product."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from txst.errors import UserError
from txst.data.index import Exclusion, Index, IndexEntry
from txst.data.readers.transfer import ImportRequest
from txst.ops.dvc.team_stages import sections_in_use
from txst.ops.mlflow.lineage import Version
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import PipelineParams
from txst.ops.workspace.yaml_files import check, read_overridden
from txst.versions.card_contents import CardContents
from txst.promotion.decision import Decision, Verdict
from txst.ops.dvc.pinned import PinnedRun

if TYPE_CHECKING:
    from typer import Typer

    from txst.ops.dvc.snapshots import Snapshot
    from txst.ops.mlflow.registry import Registry
    from txst.serving.service import Service

Download = Callable[[Version, Path], Path]  # fetches a version's model into a folder, and returns where it is
Schema = TypeVar("Schema", bound=PipelineParams)


class Comparison(Protocol):
    """A product's gate. It loads registered versions and scores them on a test set."""

    def smoke_test(self, version: Version) -> None:
        """Raises UserError unless the version loads and gives an output."""

    def decide(
        self, challenger: Version, champion: Version | None, last_checked: Mapping[str, int], baseline: Version | None
    ) -> Decision:
        """`last_checked` has the last version that was scored on each class, for a gate that scores a sample.

        `baseline` is a warm start's from-scratch ancestor, unless that is the champion.
        """

    def added_to(self, page: str, verdict: Verdict) -> str:
        """The evaluation's HTML page, with the verdict added."""


class DataItem(NamedTuple):
    path: str  # under data/
    member: str = ""  # its name in that file, if that is an archive

    @property
    def source(self) -> str:
        """As a manifest names it."""
        return "/".join(filter(None, self))


class Label(NamedTuple):
    names: tuple[str, ...]  # the class's, and its aliases
    in_use: bool  # false if the class or the file is excluded
    is_sample: bool = True  # false for a note or a licence text
    corrected: bool = False  # by `txst data relabel`


@dataclass(frozen=True)
class Removal:
    """What `txst data remove` removed: a collection, or one class from all collections."""

    collection: str | None = None
    held: tuple[str, ...] = ()  # the classes that the collection held
    excluded: Exclusion | None = None
    withdrawn: tuple[Version, ...] = ()  # the versions that were trained on the excluded class


class Product(ABC):
    """One kind of model, in one workspace.

    Its dvc.yaml starts with the stage `settings` and ends with `evaluate`. By then the stages have written build/model,
    reports/metrics.json and build/evaluation/report.html.
    """

    name: ClassVar[str]  # `pipeline` in params.yaml, and its file in pipelines/
    kinds: ClassVar[tuple[str, ...]]  # of data, each a folder in data/
    required_kinds: ClassVar[tuple[str, ...]]
    file_noun: ClassVar[str] = "file"

    # `txst stage NAME [ARGUMENT]` calls the function of that name with the workspace, the params and the argument.
    stages: ClassVar[tuple[Callable[..., None], ...]]
    training_stages: ClassVar[tuple[str, ...]]  # those that lead to the weights, in order
    weight_settings: ClassVar[tuple[str, ...]]  # the keys and sections of params.yaml that shape the weights
    warm_start_settings: ClassVar[tuple[str, ...]] = ()  # those that shape them only when there is a parent
    non_weight_modules: ClassVar[tuple[str, ...]] = ()  # used by training stages, but with no effect on the weights
    advisory_modules: ClassVar[tuple[str, ...]] = ()  # these only print, so a change to them makes no stage stale

    register_inputs: ClassVar[tuple[str, ...]]  # the stages' outputs that make a version, apart from its test set
    gate_inputs: ClassVar[tuple[str, ...]]  # those that hold the test set
    streamed_inputs: ClassVar[tuple[str, ...]] = ()  # of those, what `write_test_set` reads from the remote itself
    packaged_outputs: ClassVar[Mapping[str, str]] = {}  # those that `package` puts beside the weights, and where
    card_inputs: ClassVar[tuple[str, ...]] = ()  # those that `card_contents` reads, beside reports/metrics.json
    headline_metrics: ClassVar[tuple[str, ...]]

    def __init__(self, workspace: Workspace, overrides: Sequence[str] = (), *, pinned: bool = False) -> None:
        """With `pinned`, the params are those that the current run began with, whatever has been edited since."""
        self.workspace, self.overrides, self.pinned = workspace, tuple(overrides), pinned
        self._team_sections: dict[str, Any] = {}

    @cached_property
    @abstractmethod
    def params(self) -> PipelineParams:
        """A product returns `self.read_params(ItsParams)`."""

    def read_params(self, schema: type[Schema]) -> Schema:
        if self.pinned:
            return check(schema, PinnedRun.read(self.workspace).params, str(self.workspace.run_params))
        if any(override.partition("=")[0].strip() == "registry.uri" for override in self.overrides):
            raise UserError("--set cannot change registry.uri. For one run, set MLFLOW_TRACKING_URI.")
        content = read_overridden(self.workspace.params, self.overrides)
        known = {field.alias or name for name, field in schema.model_fields.items()}
        if unknown := content.keys() - known:  # only a key that a stage names is the team's; any other is a typo
            names = unknown & sections_in_use(self.workspace, self.built_in_stages())
            self._team_sections = {name: content.pop(name) for name in sorted(names - PinnedRun.RESERVED)}
        return check(schema, content, "params.yaml or --set" if self.overrides else "params.yaml")

    @property
    def team_sections(self) -> dict[str, Any]:
        """The sections of params.yaml that belong to a team's own stages."""
        _ = self.params  # reading them finds the sections
        return PinnedRun.read(self.workspace).team_sections if self.pinned else self._team_sections

    @classmethod
    def built_in_stages(cls) -> set[str]:
        return {"settings", "parent", *(stage.__name__ for stage in cls.stages)}

    @cached_property
    def registry(self) -> "Registry":
        from txst.ops.mlflow.registry import Registry

        return Registry(self.workspace, self.params.registry)

    def in_registry(self, label: str | None) -> Self:
        """The same product, acting on one of registry.targets."""
        other = copy(self)
        other.registry = self.registry.target(label) if label else self.registry
        return other

    # Starting a workspace.

    @classmethod
    @abstractmethod
    def workspace_files(cls) -> Mapping[str, Path]:
        """Its own files and folders for a new workspace: dvc.yaml, params.yaml, pipelines/NAME.py and any others."""

    @classmethod
    def initial_settings(cls, profile: str | None, *, sample: bool) -> Mapping[str, object]:
        """Values for a new workspace's params.yaml, by dotted key."""
        if profile:
            raise UserError(f"The {cls.name} pipeline has no profiles. Leave out --profile.")
        return {}

    def write_sample(self, folder: Path) -> Mapping[str, ImportRequest]:
        """Generates data in `folder` for `txst init --sample`, and returns each collection to add, by name."""
        raise UserError(f"The {self.name} pipeline has no sample. Leave out --sample.")

    # Data.

    @abstractmethod
    def import_collection(self, request: ImportRequest, folder: Path) -> tuple[IndexEntry, list[str]]:
        """Fills the empty `folder` and checks its files. Returns what it holds, and remarks for the user."""

    def find_class(self, name: str) -> Exclusion:
        """The class that a user means, also one that was removed."""
        raise UserError(f'"{name}" is no collection. Give one as KIND/NAME; see `txst data list`.')

    def remove_class(self, name: str, indexes: Mapping[str, Index]) -> Removal:
        """Excludes a class from all collections, and withdraws the versions that were trained on it."""
        raise UserError(f'No collection is named "{name}". See `txst data list`.')

    def labels_in(self, snapshot: "Snapshot", sought: Exclusion) -> Mapping[DataItem, Label]:
        """The class of each file in some state of data/. An archive with nothing of `sought` may be passed over."""
        return {}

    def needs_placeholders(self, snapshot: "Snapshot", collection: str, erased: Set[DataItem]) -> bool:
        """Whether the other files of KIND/NAME would be read as of another class once `erased` are gone."""
        return False

    # Registering and promoting.

    @abstractmethod
    def package(self, out: Path) -> None:
        """Writes build/model to `out` as an MLflow model."""

    def trained_classes(self) -> Mapping[str, Sequence[str]]:
        """The classes of build/model, each with its aliases."""
        return {}

    def match_classes(self, text: str, names: set[str]) -> set[str]:
        """Those of `names` that a user means by `text`."""
        return names & {text}

    def card_contents(self) -> CardContents:
        """What the model card says of the run whose results the workspace holds."""
        return CardContents()

    def side_by_side(self, test_set: Path, download: Download, versions: Sequence[Version]) -> str:
        """HTML that shows the versions' outputs for the same held-out inputs."""
        return ""

    def write_test_set(self, out: Path) -> None:
        """Writes what the gate scores a version on, laid out as in a workspace. It is stored with the version."""
        for name in self.gate_inputs:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            source = self.workspace.root / name
            shutil.copytree(source, out / name) if source.is_dir() else shutil.copyfile(source, out / name)

    @abstractmethod
    def comparison(self, test_set: Path, download: Download) -> Comparison:
        """`test_set` is what `write_test_set` wrote, or a folder with the `gate_inputs`. Read nothing from build/."""

    def load_pretrained(self) -> list[str]:
        """Loads, and so downloads, every pretrained model that a run needs. Returns their names."""
        return []

    @classmethod
    def service_for(cls, folder: Path) -> "type[Service] | None":
        """What `txst serve` loads, if `folder` holds a model of this product."""
        return None

    # The command line.

    @classmethod  # noqa: B027 (optional, so not abstract)
    def add_data_commands(cls, app: "Typer") -> None:
        """Adds to `txst data`."""

    @classmethod  # noqa: B027 (optional, so not abstract)
    def add_commands(cls, app: "Typer") -> None:
        """Adds the commands that use a trained model."""

    def run_summary(self, finished: Sequence[str]) -> list[str]:
        """Lines to print after a run in which these stages finished."""
        return []

    def usage_hints(self, verdict: Verdict) -> list[str]:
        """Lines to print when the run's version is the champion."""
        return []
