"""What the platform needs to know of a product. tests/toy/ is a complete small one."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from typer import Typer

    from txst.data.index import Exclusion, IndexEntry
    from txst.data.readers.transfer import ImportRequest
    from txst.ops.dvc.snapshots import Snapshot
    from txst.ops.mlflow.lineage import Version
    from txst.ops.workspace import Workspace
    from txst.ops.workspace.config import PipelineParams
    from txst.project import Project
    from txst.promotion.decision import Decision
    from txst.serving.service import Service
    from txst.versions.card_contents import CardContents
    from txst.versions.verdicts import Verdict

Download = Callable[["Version"], Path]  # fetches a version's model, and returns its folder


def deferred(name: str) -> Callable[..., Any]:
    """The function MODULE:NAME, imported when it is first called. Every command loads every product's record."""
    return lambda *arguments: pkgutil.resolve_name(name)(*arguments)


class Comparison(Protocol):
    """Loads registered versions, and scores them on a test set."""

    def smoke_test(self, version: "Version") -> None:
        """Raises UserError unless the version loads and gives an output."""

    def decide(
        self,
        challenger: "Version",
        champion: "Version | None",
        last_checked: Mapping[str, int],
        baseline: "Version | None",
    ) -> "Decision":
        """`last_checked` has the last version that was scored on each class, for a gate that scores a sample.

        `baseline` is a warm start's from-scratch ancestor, unless that is the champion.
        """

    def added_to(self, page: str, verdict: "Verdict") -> str:
        """The evaluation's HTML page, with the verdict added."""

    def side_by_side(self, versions: Sequence["Version"]) -> str:
        """HTML that shows the versions' outputs for the same held-out inputs."""


class DataItem(NamedTuple):
    path: str  # under data/
    member: str = ""  # its name in that file, if that is an archive

    @property
    def source(self) -> str:
        """As a manifest names it."""
        return "/".join(filter(None, self))


class Label(NamedTuple):
    names: tuple[str, ...]  # the class's name and its aliases
    in_use: bool  # false if the class or the file is excluded
    is_sample: bool = True  # false for a note or a licence text
    corrected: bool = False  # by `txst data relabel`


@dataclass(frozen=True)
class Template:
    """What `txst init` writes, besides params.yaml and the platform's own files."""

    files: Mapping[str, Path]  # dvc.yaml, pipelines/NAME.py and any others, each with its source
    # From --profile and --sample to values for params.yaml, by dotted key.
    settings: Callable[[str | None, bool], Mapping[str, object]] | None = None
    # Generates data in a folder, and returns each collection to add, by name.
    write_sample: Callable[["Workspace", Path], Mapping[str, "ImportRequest"]] | None = None


@dataclass(frozen=True)
class Data:
    kinds: tuple[str, ...]  # each is a folder in data/
    required_kinds: tuple[str, ...]
    # Fills an empty folder and checks its files. Returns what it holds, and remarks for the user.
    import_collection: Callable[["Project[Any]", "ImportRequest", Path], tuple["IndexEntry", list[str]]]
    file_noun: str = "file"


@dataclass(frozen=True)
class Stages:
    """dvc.yaml starts with the stage `settings` and ends with `evaluate`.

    By then the stages have written build/model, reports/metrics.json and build/evaluation/report.html.
    """

    # `txst stage NAME [ARGUMENT]` calls the function of that name with the workspace, the params and the argument.
    functions: tuple[Callable[..., None], ...]
    training: tuple[str, ...]  # the stages that lead to the weights, in order
    # Raise it when the code can no longer continue from stored weights. Every team then trains from scratch once.
    weights_format: int = 1
    advisory_modules: tuple[str, ...] = ()  # these only print, so a change to them makes no stage stale


@dataclass(frozen=True)
class Model:
    """How a run's outputs become a registered version."""

    inputs: tuple[str, ...]  # the outputs that make a version, apart from its test set
    package: Callable[["Workspace", Any, Path], None]  # writes build/model to a folder, as an MLflow model
    headline_metrics: tuple[str, ...]
    packaged_outputs: Mapping[str, str] = field(default_factory=dict)  # what `package` puts beside the weights
    card_contents: Callable[["Workspace", Any], "CardContents"] | None = None
    card_inputs: tuple[str, ...] = ()  # the outputs that `card_contents` reads, beside reports/metrics.json


@dataclass(frozen=True)
class Gate:
    inputs: tuple[str, ...]  # the outputs that hold the test set
    comparison: Callable[[Path, Any, Download], Comparison]  # from a version's test set and the params
    # Writes the test set that is stored with a version, laid out as in a workspace. By default, `inputs` are copied.
    write_test_set: Callable[["Workspace", Any, Path], None] | None = None
    streamed_inputs: tuple[str, ...] = ()  # of `inputs`, what `write_test_set` reads from DVC's remote itself


@dataclass(frozen=True)
class Classes:
    """For a product whose data has classes (artists, say) that a team may have to remove or erase."""

    noun: str
    kinds: tuple[str, ...]  # of the data that has them
    trained: Callable[["Workspace"], Mapping[str, Sequence[str]]]  # build/model's classes, and their aliases
    find: Callable[["Project[Any]", str], "Exclusion"]  # the class that a user means, also one that was removed
    match: Callable[[str, set[str]], set[str]] = lambda text, names: names & {text}  # for `models list --trained-on`
    # The class of each file in a snapshot of data/. An archive with nothing of the sought class may be passed over.
    labels_in: Callable[["Snapshot", "Exclusion"], Mapping[DataItem, Label]] = lambda *_: {}
    # Whether deleting these files would change the class that is inferred for the collection's other files.
    erasing_changes_labels: Callable[["Snapshot", str, Set[DataItem]], bool] = lambda *_: False


@dataclass(frozen=True)
class Prompts:
    """For a product whose callers type free text, which `txst usage` reports and adopts."""

    # From the params, the prompts to train on and those to hold out, to new values for params.yaml, by dotted key.
    # Raises UserError for a prompt that would be both trained on and held out.
    adopt: Callable[[Any, Sequence[str], Sequence[str]], Mapping[str, object]]
    # For each prompt, the classes that it names and that are not among the trained ones.
    missing_classes: Callable[[Sequence[str], Sequence[str]], list[list[str]]] | None = None
    missing_noun: str = "classes"


@dataclass(frozen=True)
class Sweeping:
    """For `txst sweep`. In a trial, the last training stage gives its scores to `txst.sweeps.trials.Reporter`."""

    settings: Mapping[str, object]  # with these, the stages drop the test set, and hold out training data instead
    objective: str  # what the score means, in a sentence
    needs: tuple[str, ...] = ()  # the other stages whose outputs the scoring reads
    constant: tuple[str, ...] = ()  # the starts of the keys that change the scoring, and so cannot be swept


@dataclass(frozen=True)
class Commands:
    add_to: Callable[["Typer", "Typer"], None] = lambda *_: None  # to `txst` and to `txst data`
    run_summary: Callable[["Workspace", Sequence[str]], Iterable[str]] = lambda *_: ()  # after these stages finished
    usage_hints: Callable[["Workspace", "Verdict"], Iterable[str]] = lambda *_: ()  # after a promotion


@dataclass(frozen=True)
class Product:
    """One kind of model. Another package adds its own through an entry point:

    [project.entry-points."txst.products"]
    toy = "txst_toy:TOY"
    """

    name: str  # `pipeline` in params.yaml, and its file in pipelines/
    params: type["PipelineParams"]
    template: Template
    data: Data
    stages: Stages
    model: Model
    gate: Gate
    classes: Classes | None = None
    sweeping: Sweeping | None = None
    commands: Commands = Commands()
    load_pretrained: Callable[[Any], list[str]] = lambda params: []  # for `txst doctor`; returns their names
    service_for: Callable[[Path], "type[Service] | None"] = lambda folder: None  # for a folder with its model
    prompts: Prompts | None = None

    @property
    def built_in_stages(self) -> set[str]:
        return {"settings", "parent", *(stage.__name__ for stage in self.stages.functions)}
