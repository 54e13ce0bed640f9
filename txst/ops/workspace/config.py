"""The settings that every product has, each with its default and its description."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from txst.ops.workspace.settings import setting, settings_of
from txst.ops.workspace.yaml_files import Section, assign, with_defaults

# The format of params.yaml, which fixes what an absent setting means. To change a default, raise this number and keep
# the earlier value in txst/migrations/.
FORMAT = 2


def _public(text: str) -> str:
    if re.search(r"://[^/\s]*:[^/\s]*@|https?://[^/\s]*@", text):
        raise ValueError("holds a credential, which would end up in the pipeline's YAML; put it in cluster.secret")
    return text


Public = Annotated[str, AfterValidator(_public)]
Bytes = Annotated[str, Field(pattern=r"^\d+(Ki|Mi|Gi|Ti|M|G|T)$")]


def _server(address: str) -> str:
    if not re.match(r"https?://[^/\s]+\S*$|databricks|arn:aws[\w-]*:sagemaker:", address):
        raise ValueError("must be an MLflow server's address, such as https://mlflow.example.com")
    return address


Server = Annotated[Public, AfterValidator(_server)]
ModelName = Annotated[str, Field(pattern=r"^[\w][\w .-]*$")]


class PromotionTarget(Section):
    """Another registry. Its server and model default to those of `registry`, and its experiment to its model's name."""

    uri: Server | None = None
    model: ModelName | None = None
    experiment: Annotated[str, Field(min_length=1)] | None = None
    on_change: Public | None = None


class RegistrySettings(Section):
    uri: Server | None = setting(None, "the team's MLflow server; MLFLOW_TRACKING_URI overrides it", common=True)
    model: ModelName = setting("txst", "the registered model's name", common=True)
    experiment: str = setting("txst", "the MLflow experiment of its runs", min_length=1)
    branch: str = setting("main", "with a server, only clean runs on this branch move aliases", common=True)
    on_change: Public | None = setting(None, "a shell command to run after a promotion or rollback", common=True)
    targets: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], PromotionTarget] = setting(
        {}, "for `txst models promote --to NAME`, such as {production: {model: txst-production}}", common=True
    )

    @model_validator(mode="after")
    def _has_distinct_targets(self) -> Self:
        places = [((self.uri or "").rstrip("/"), self.model)]
        for name, target in self.targets.items():
            if (place := ((target.uri or self.uri or "").rstrip("/"), target.model or self.model)) in places:
                raise ValueError(f"targets.{name} needs a uri or a model of its own")
            places.append(place)
        return self


class InboxSettings(Section):
    url: Public | None = setting(None, "a folder or a bucket where curators drop deliveries", common=True)
    quiet_minutes: NonNegativeFloat = setting(10, "a delivery is complete when it has not changed for this long")


class RecordSettings(Section):
    url: Public | None = setting(None, "a folder or a bucket for the servers' record; null keeps no prompt or rating")
    keep_days: float = setting(30, "a running server deletes what is older", gt=0, le=3650)

    def located(self, root: Path) -> Self:
        """With a relative folder taken from the workspace's top, wherever in it the command runs."""
        is_folder = self.url and "://" not in self.url
        return self.model_copy(update={"url": str(root / os.path.expanduser(self.url or ""))}) if is_folder else self


class CanaryRules(Section):
    confidence: float = setting(0.95, "how sure `--decide` must be, however often it is run", gt=0.5, lt=1)
    max_error_rise: float = setting(0.02, "to promote, the share of errors must surely rise by less", gt=0, lt=1)
    max_rating_drop: float | None = setting(0.1, "the same for bad ratings; null needs no ratings", gt=0, lt=1)
    max_slowdown: float = setting(1.5, "a canary may take this many times as long as the champion", ge=1)


class Distributed(Section):
    processes: PositiveInt = setting(1, "on each node; with GPUs, one for each")
    nodes: PositiveInt = setting(1, "above 1, a Kubeflow TrainJob does the training")

    @property
    def ranks(self) -> int:
        return self.processes * self.nodes

    def require_equal_parts(self, batch: int) -> Self:
        if batch % self.ranks:
            raise ValueError(f"a batch of {batch} does not divide among {self.ranks} ranks (processes times nodes)")
        return self


class Checkpoints(Section):
    every_seconds: NonNegativeFloat = setting(120, "between checkpoints; one is also written on SIGTERM")
    url: Public | None = setting(None, "a folder or a bucket; null is .txst/ here, and DVC's remote on a cluster")


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoExecute", "NoSchedule", "PreferNoSchedule"] | None = None
    tolerationSeconds: int | None = None


class Pod(Section):
    cpu: str = setting("2", "cores for each task and TrainJob node", common=True, pattern=r"^(\d+m|\d+(\.\d+)?)$")
    memory: Bytes = setting("8Gi", "its memory request and limit", common=True)
    gpus: NonNegativeInt = setting(0, "its number of NVIDIA GPUs")
    node_selector: dict[str, str] = setting({}, "as in a pod")
    tolerations: tuple[Toleration, ...] = setting((), "as in a pod: [{key: nvidia.com/gpu, operator: Exists}]")
    shared_memory: Bytes = setting("1Gi", "the size of /dev/shm")
    scratch: Bytes | None = setting(None, "the size of a volume to work on, such as 200Gi; null uses the node's disk")
    timeout_minutes: PositiveInt = setting(1440, "for each pod")
    retries: NonNegativeInt = setting(2, "of a failed task")
    backoff_seconds: PositiveInt = setting(30, "before the first retry, doubling for each later one")


SECRET_KEYS = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AZURE_STORAGE_CONNECTION_STRING", "GIT_USERNAME", "GIT_TOKEN"),
    *("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "HF_TOKEN", "TXST_WEBHOOK"),
)


class Cluster(Section):
    host: Public | None = setting(None, "Kubeflow Pipelines, such as https://kf.example.com/pipeline", common=True)
    namespace: str = setting("kubeflow", "in a multi-user Kubeflow, your profile's", common=True)
    image: str = setting("txst:latest", "the tasks' image, built from the Dockerfile", common=True)
    pull_secrets: tuple[str, ...] = setting((), "for pulling that image")
    repository: Public | None = setting(None, "the git address that tasks clone; null is origin")
    environment: dict[str, Public] = setting({}, "variables for every task; never a credential", common=True)
    secret: str = setting("txst", "the Kubernetes secret with the credentials")
    secret_keys: tuple[str, ...] = setting(SECRET_KEYS, "its keys that tasks get as variables")
    webhook: bool = setting(False, "an exit task posts the outcome to the address in TXST_WEBHOOK")
    training_runtime: Annotated[str, Field(pattern=r"^((Cluster)?TrainingRuntime/)?[^/]+$")] = setting(
        "TrainingRuntime/txst", "of a TrainJob; this one is in deploy/, and a name alone is a ClusterTrainingRuntime"
    )
    retry_policy: Literal["Always"] | None = setting(None, "Always retries a killed container; null does from KFP 2.18")
    patience_seconds: NonNegativeFloat = setting(300, "how long a task retries storage that cannot be reached")
    default: Pod = Pod()
    stages: dict[str, dict[str, Any]] = setting({}, "what differs by stage, such as {curate: {cpu: 16}}", common=True)

    @property
    def names_tracking_server(self) -> bool:
        return "MLFLOW_TRACKING_URI" in (*self.environment, *self.secret_keys)

    def pod(self, stage: str) -> Pod:
        """`curate` in `stages` stands for every `curate@KIND`."""
        overrides = self.stages.get(stage.partition("@")[0], {}) | self.stages.get(stage, {})
        return Pod.model_validate(self.default.model_dump() | overrides)

    @model_validator(mode="after")
    def _has_no_credentials_and_valid_pods(self) -> Self:
        for name in self.environment:
            if name in self.secret_keys or re.search("SECRET|PASSWORD|TOKEN$|_KEY$", name.upper()):
                raise ValueError(f"{name} is a credential; put it in cluster.secret, and list it in secret_keys")
        for stage in self.stages:
            self.pod(stage)
        return self


class Gate(Section):
    confidence: float = setting(0.95, "how sure a drop from the champion must be to block", gt=0.5, lt=1)
    require_approval: bool = setting(False, "a passing version waits for `txst models promote`", common=True)


class Runtime(Section):
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "auto, cpu or cuda", common=True)
    precision: Literal["auto", "bf16", "fp32"] = setting("auto", "auto takes bf16 where the hardware has it, else fp32")
    compile: Literal["auto"] | bool = setting("auto", "auto uses torch.compile on CPU runs long enough to repay it")


class PipelineParams(Section):
    weight_sections: ClassVar[tuple[str, ...]] = ()  # the top-level keys whose settings shape the weights

    format: Literal[1, 2] = setting(..., "fixes the defaults of this workspace; do not edit", common=True)
    pipeline: str = setting(..., "the product, and its file in pipelines/", common=True)
    seed: NonNegativeInt = setting(0, "of the training's random draws", common=True)
    gate: Gate = Gate()
    registry: RegistrySettings = RegistrySettings()
    record: RecordSettings = RecordSettings()
    canary: CanaryRules = CanaryRules()
    inbox: InboxSettings = InboxSettings()
    checkpoints: Checkpoints = Checkpoints()
    cluster: Cluster = Cluster()

    @classmethod
    def preset(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        """The defaults that replace the schema's for a file with this content, by dotted key."""
        return {}

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, content: Any) -> Any:
        return with_defaults(content, cls.preset(content)) if isinstance(content, dict) else content

    def is_unused(self, key: str) -> bool:
        """Whether the other settings choose a method that ignores this one."""
        return False

    def pinned_values(self) -> dict[str, Any]:
        """Every setting, for a run. Unused ones are at their defaults, so that changing one makes nothing stale."""
        values = self.model_dump(mode="json", by_alias=True)
        for entry in settings_of(self):
            if self.is_unused(entry.key):
                assign(values, entry.key, entry.default)
        return values

    @property
    def for_pods(self) -> Cluster:
        """`cluster`, with registry.uri for tasks that are given no other address."""
        if self.cluster.names_tracking_server or not self.registry.uri:
            return self.cluster
        environment = {**self.cluster.environment, "MLFLOW_TRACKING_URI": self.registry.uri}
        return self.cluster.model_copy(update={"environment": environment})

    def training(self, stage: str) -> Distributed | None:
        """The stage's settings, if it trains."""
        settings = getattr(self, stage.partition("@")[0], None)
        return settings if isinstance(settings, Distributed) else None
