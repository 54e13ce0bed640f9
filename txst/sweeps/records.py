"""A sweep is an MLflow run, and its trials are nested in it. They hold all its state, so tasks need no other store."""

import time
from typing import Any, Literal, Self, TypeVar

from mlflow.entities import Metric, Param, Run
from pydantic import BaseModel, FiniteFloat, ValidationError

from txst.errors import UserError
from txst.ops.mlflow.registry import TAG_CHARACTERS, Registry
from txst.ops.mlflow.tracking import origin_tags
from txst.ops.workspace.request import RunRequest
from txst.sweeps.space import Axis, as_overrides

PLAN_TAG, TRIAL_TAG, PARENT_TAG = "txst.sweep", "txst.trial", "mlflow.parentRunId"
MODEL_TAG = "txst.sweep_of"  # not txst.model, which marks the runs that lead to versions
STATUSES = {"finished": "FINISHED", "pruned": "KILLED", "stopped": "KILLED", "failed": "FAILED"}
ERROR_CHARACTERS = 300

Stored = TypeVar("Stored", bound=BaseModel)


class Plan(BaseModel):
    format: Literal[1] = 1
    axes: list[Axis]
    fixed: dict[str, Any] = {}  # the settings that --set gave one value
    current: dict[str, Any] = {}  # the swept settings in params.yaml
    trials: int
    is_grid: bool  # every combination is tried, in order
    prunes: bool = True
    seed: int = 0
    objective: str = ""  # what the score means


class Score(BaseModel):
    """Of a model on the validation split."""

    value: FiniteFloat  # higher is better
    measures: dict[str, FiniteFloat] = {}
    faults: list[str] = []  # why the gate would refuse such a model


class Trial(BaseModel):
    format: Literal[1] = 1
    number: int  # from 1
    run_id: str
    values: dict[str, Any]
    state: Literal["running", "finished", "pruned", "failed", "stopped"] = "running"
    checks: dict[int, float] = {}  # the score's value, by the percentage of the training that was done
    score: Score | None = None  # the latest
    error: str = ""
    started: float = 0
    seconds: float | None = None

    @property
    def summary(self) -> str:
        score = f", score {self.score.value:.3f}" if self.score else ""
        return f"{' '.join(as_overrides(self.values))}: {self.state}{score}" + (self.error and f": {self.error}")


class Sweep:
    def __init__(self, registry: Registry, run: Run) -> None:
        self.registry, self.client, self.info = registry, registry.client, run.info
        self.id: str = run.info.run_id
        self.name, self.plan = self.id[:8], _read(Plan, run, PLAN_TAG)

    @classmethod
    def start(cls, registry: Registry, plan: Plan) -> Self:
        tags = {MODEL_TAG: registry.name, PLAN_TAG: plan.model_dump_json()}
        if len(tags[PLAN_TAG]) > TAG_CHARACTERS * 0.7:  # a trial's record has its values, and needs room for its scores
            raise UserError("The values in --set are too long for MLflow's tags. Sweep fewer or shorter ones.")
        tags |= origin_tags(registry.workspace.root, RunRequest())
        run = registry.client.create_run(registry.experiment_id(), tags=tags)
        registry.client.update_run(run.info.run_id, name=f"sweep {run.info.run_id[:8]}")
        return cls(registry, run)

    @classmethod
    def open(cls, registry: Registry, run_id: str) -> Self:
        return cls(registry, registry.client.get_run(run_id))

    @classmethod
    def all(cls, registry: Registry) -> list[Self]:
        """Newest first."""
        if not (experiment := registry.exists and registry.client.get_experiment_by_name(registry.settings.experiment)):
            return []
        runs = registry.client.search_runs([experiment.experiment_id], f"tags.`{MODEL_TAG}` = '{registry.name}'")
        return [cls(registry, run) for run in runs]

    @classmethod
    def named(cls, registry: Registry, name: str | None) -> Self:
        """By the start of its id, or else the latest."""
        if not (sweeps := cls.all(registry)):
            raise UserError("There is no sweep yet. Start one with: txst sweep --set KEY=A,B,C")
        if name is not None and len(sweeps := [sweep for sweep in sweeps if sweep.id.startswith(name)]) != 1:
            raise UserError(
                f'{"Several sweeps are" if sweeps else "No sweep is"} named "{name}". See `txst sweep list`.'
            )
        return sweeps[0]

    def trials(self) -> list[Trial]:
        runs = self.client.search_runs([self.info.experiment_id], f"tags.`{PARENT_TAG}` = '{self.id}'")
        trials = (_read(Trial, run, TRIAL_TAG) for run in runs if TRIAL_TAG in run.data.tags)
        return sorted(trials, key=lambda trial: trial.number)

    def trial(self, number: int) -> Trial | None:
        return next((trial for trial in self.trials() if trial.number == number), None)

    def add_trial(self, number: int, values: dict[str, Any]) -> Trial:
        run = self.client.create_run(self.info.experiment_id, tags={PARENT_TAG: self.id}, run_name=f"trial {number}")
        params = [Param(key, str(value)) for key, value in (self.plan.fixed | values).items()]
        self.client.log_batch(run.info.run_id, params=params)
        return self._save(Trial(number=number, run_id=run.info.run_id, values=values, started=time.time()))

    def add_score(self, trial: Trial, percent: int, score: Score) -> None:
        now, values = int(time.time() * 1000), {"score": score.value, **score.measures}
        self.client.log_batch(trial.run_id, [Metric(f"validation/{k}", v, now, percent) for k, v in values.items()])
        trial.score, trial.checks[percent] = score, score.value
        self._save(trial)

    def end_trial(
        self, trial: Trial, state: Literal["finished", "pruned", "failed", "stopped"], error: str = ""
    ) -> None:
        trial.state, trial.error, trial.seconds = state, error[:ERROR_CHARACTERS], round(time.time() - trial.started, 1)
        self._save(trial)
        self.client.set_terminated(trial.run_id, STATUSES[state])

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
        for trial in self.trials():
            if trial.state == "running":
                self.end_trial(trial, "stopped")
        self.client.set_terminated(self.id, status)

    def _save(self, trial: Trial) -> Trial:
        self.client.set_tag(trial.run_id, TRIAL_TAG, trial.model_dump_json())
        return trial


def ranked(trials: list[Trial]) -> list[Trial]:
    """Finished trials come first, and of those the ones that the gate would not refuse."""

    def place(trial: Trial) -> tuple[bool, bool, bool, float]:
        score = trial.score or Score(value=0)
        return trial.state != "finished", trial.score is None, bool(score.faults), -score.value

    return sorted(trials, key=place)


def _read(schema: type[Stored], run: Run, tag: str) -> Stored:
    try:
        return schema.model_validate_json(run.data.tags.get(tag, ""))
    except ValidationError as error:
        raise UserError(
            f"The tag {tag} of the MLflow run {run.info.run_id} is damaged, or from a newer txst. "
            "Upgrade txst, or delete that run."
        ) from error
