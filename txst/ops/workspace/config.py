"""The schema of the sections that every product's params.yaml has. The file itself documents each setting."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from txst.ops.workspace.yaml_files import Section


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
    uri: Server | None = None
    model: ModelName
    experiment: Annotated[str, Field(min_length=1)]
    branch: str
    on_change: Public | None
    targets: dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], PromotionTarget] = {}

    @model_validator(mode="after")
    def _has_distinct_targets(self) -> Self:
        places = [((self.uri or "").rstrip("/"), self.model)]
        for name, target in self.targets.items():
            if (place := ((target.uri or self.uri or "").rstrip("/"), target.model or self.model)) in places:
                raise ValueError(f"targets.{name} needs a uri or a model of its own")
            places.append(place)
        return self


class InboxSettings(Section):
    url: Public | None = None
    quiet_minutes: NonNegativeFloat = 10


class Distributed(Section):
    processes: PositiveInt
    nodes: PositiveInt

    @property
    def ranks(self) -> int:
        return self.processes * self.nodes

    def require_equal_parts(self, batch: int) -> Self:
        if batch % self.ranks:
            raise ValueError(f"a batch of {batch} does not divide among {self.ranks} ranks (processes times nodes)")
        return self


class Checkpoints(Section):
    every_seconds: NonNegativeFloat
    url: Public | None


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoExecute", "NoSchedule", "PreferNoSchedule"] | None = None
    tolerationSeconds: int | None = None


class Pod(Section):
    cpu: Annotated[str, Field(pattern=r"^(\d+m|\d+(\.\d+)?)$")]
    memory: Bytes
    gpus: NonNegativeInt
    node_selector: dict[str, str]
    tolerations: tuple[Toleration, ...]
    shared_memory: Bytes
    scratch: Bytes | None
    timeout_minutes: PositiveInt
    retries: NonNegativeInt
    backoff_seconds: PositiveInt = 30


class Cluster(Section):
    host: Public | None
    namespace: str
    image: str
    pull_secrets: tuple[str, ...]
    repository: Public | None
    environment: dict[str, Public]
    secret: str
    secret_keys: tuple[str, ...]
    webhook: bool
    training_runtime: Annotated[str, Field(pattern=r"^((Cluster)?TrainingRuntime/)?[^/]+$")]
    retry_policy: Literal["Always"] | None = None
    patience_seconds: NonNegativeFloat
    default: Pod
    stages: dict[str, dict[str, Any]]

    @property
    def names_tracking_server(self) -> bool:
        return "MLFLOW_TRACKING_URI" in (*self.environment, *self.secret_keys)

    def pod(self, stage: str) -> Pod:
        """`curate` in `stages` stands for every `curate@KIND`."""
        own = self.stages.get(stage.partition("@")[0], {}) | self.stages.get(stage, {})
        return Pod.model_validate(self.default.model_dump() | own)

    @model_validator(mode="after")
    def _has_no_credentials_and_valid_pods(self) -> Self:
        for name in self.environment:
            if name in self.secret_keys or re.search("SECRET|PASSWORD|TOKEN$|_KEY$", name.upper()):
                raise ValueError(f"{name} is a credential; put it in cluster.secret, and list it in secret_keys")
        for stage in self.stages:
            self.pod(stage)
        return self


class Gate(Section):
    confidence: Annotated[float, Field(gt=0.5, lt=1)]
    require_approval: bool


class Runtime(Section):
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "bf16", "fp32"]
    compile: Literal["auto"] | bool


class PipelineParams(Section):
    format: Literal[1]
    pipeline: str
    seed: NonNegativeInt
    gate: Gate
    registry: RegistrySettings
    inbox: InboxSettings = InboxSettings()
    checkpoints: Checkpoints
    cluster: Cluster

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
