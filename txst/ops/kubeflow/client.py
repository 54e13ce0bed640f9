"""Kubeflow Pipelines' API: runs, and the recurring runs that are schedules."""

import io
import json
import os
import re
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from txst.errors import UserError
from txst.ops.workspace.config import Cluster, PipelineParams

POLL_SECONDS = 5.0
TAKES_RETRY_POLICY = (2, 18)
ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_CRON_FIELD = re.compile(r"[\w*?/,-]+")


@dataclass(frozen=True)
class Schedule:
    id: str
    name: str
    cron: str
    paused: bool
    created: datetime | None = None

    @property
    def as_typed(self) -> str:
        """Without the field for the seconds, if that is the one that `with_seconds` adds."""
        return self.cron.removeprefix("0 ")

    def next_run(self, now: datetime) -> datetime | None:
        from croniter import CroniterBadDateError, croniter

        if self.paused or not croniter.is_valid(self.cron, second_at_beginning=True):
            return None
        try:
            return croniter(self.cron, now, second_at_beginning=True).get_next(datetime)
        except CroniterBadDateError:  # such as 30 February
            return None


class Kubeflow:
    def __init__(self, client: Any, params: PipelineParams) -> None:
        self.client, self.namespace, self.host = client, params.cluster.namespace, params.cluster.host or ""
        self.experiment_name = params.registry.model

    def submit(self, pipeline: Path, name: str, arguments: dict[str, Any]) -> str:
        with _quietly():
            return self.client.run_pipeline(self._experiment(), name, str(pipeline), arguments).run_id

    def release(self) -> str:
        """The server's version, which is `unknown` in a build from source."""
        reply = self.client._healthz_api.healthz_service_get_healthz(_preload_content=False)
        try:
            health = json.loads(reply.data)
            health["multi_user"]
        except (ValueError, LookupError, TypeError):
            raise self._not_kubeflow() from None
        return health.get("tag_name", "unknown")

    def is_older_than(self, release: tuple[int, int]) -> bool | None:
        """None if the server does not know its release."""
        numbers = re.match(r"v?(\d+)\.(\d+)", self.release())
        return tuple(map(int, numbers.groups())) < release if numbers else None

    def with_retry_policy(self, params: PipelineParams) -> PipelineParams:
        """Only Argo can retry a container that was killed, and it does so only if the pipeline has that policy."""
        if self.is_older_than(TAKES_RETRY_POLICY) is not False:
            return params
        return params.model_copy(update={"cluster": params.cluster.model_copy(update={"retry_policy": "Always"})})

    def link(self, run_id: str) -> str:
        return f"{self.host.rstrip('/')}/#/runs/details/{run_id}"

    def wait(self, run_id: str, report: Callable[[str], None]) -> str:
        """Reports each change of state, and returns the last."""
        state = None
        while state not in ENDED:
            time.sleep(POLL_SECONDS if state else 0)
            before, state = state, self.client.get_run(run_id).state or "PENDING"
            if state != before:
                report(state)
        return state or ""

    def schedules(self) -> list[Schedule]:
        if not (experiment := self._existing_experiment()):
            return []
        schedules, token = [], ""
        while True:
            page = self.client.list_recurring_runs(token, 100, experiment_id=experiment, namespace=self.namespace)
            for run in page.recurring_runs or ():
                cron = run.trigger.cron_schedule.cron if run.trigger and run.trigger.cron_schedule else ""
                paused = run.status == "DISABLED"
                schedules.append(Schedule(run.recurring_run_id, run.display_name, cron, paused, run.created_at))
            if not (token := page.next_page_token):
                return schedules

    def schedule(self, name: str) -> Schedule:
        if not (matching := [schedule for schedule in self.schedules() if schedule.name == name]):
            raise UserError(f'There is no schedule "{name}". See `txst schedule list`.')
        return matching[0]

    def add_schedule(self, name: str, cron: str, pipeline: Path) -> None:
        if any(schedule.name == name for schedule in self.schedules()):
            raise UserError(f'There is a schedule "{name}" already. Remove it first, or choose another name.')
        # One run at a time. Of several missed runs, only the last is caught up.
        self.client.create_recurring_run(
            self._experiment(),
            name,
            cron_expression=cron,
            max_concurrency=1,
            no_catchup=True,
            pipeline_package_path=str(pipeline),
        )

    def last_run(self, schedule: Schedule | None = None) -> Any:
        """The schedule's, or else the model's."""
        if not (experiment := self._existing_experiment()):
            return None
        rule = {"operation": "EQUALS", "key": "recurring_run_id"}
        only = json.dumps({"predicates": [rule | {"stringValue": schedule.id}]}) if schedule else None
        page = self.client.list_runs("", 1, "created_at desc", experiment, self.namespace, only)
        return page.runs[0] if page.runs else None

    def _existing_experiment(self) -> str | None:
        """For the commands that only show, and so must not create it."""
        try:
            found = self.client.get_experiment(experiment_name=self.experiment_name, namespace=self.namespace)
        except ValueError as error:
            if not str(error).startswith("No experiment is found"):
                raise
            self.release()  # a login page has no experiments either
            return None
        return found.experiment_id

    def _experiment(self) -> str:
        with _quietly():
            experiment_id = self.client.create_experiment(self.experiment_name, namespace=self.namespace).experiment_id
        if not experiment_id:
            raise self._not_kubeflow()
        return experiment_id

    def _not_kubeflow(self) -> UserError:
        return UserError(
            f"{self.host} answers, but not as Kubeflow Pipelines. Behind Kubeflow's dashboard the address ends in "
            "/pipeline. If this is a login page, set TXST_KFP_TOKEN or TXST_KFP_COOKIE."
        )


@contextmanager
def connected(params: PipelineParams) -> Iterator[Kubeflow]:
    import kfp
    from kfp_server_api import ApiException
    from urllib3.exceptions import HTTPError

    if not (host := params.cluster.host):
        raise UserError("Set cluster.host in params.yaml to the address of Kubeflow Pipelines.")
    token, cookie, ca_file = (os.environ.get(f"TXST_KFP_{name}") for name in ("TOKEN", "COOKIE", "CA_FILE"))
    try:
        with warnings.catch_warnings(action="ignore"):
            # Each call passes its namespace. With the default one, the client would probe the server and hide a 401.
            client = kfp.Client(host, namespace="unused", existing_token=token, cookies=cookie, ssl_ca_cert=ca_file)
        yield Kubeflow(client, params)
    except ApiException as error:
        cause, remedy = _cause(error), _remedy(error, params.cluster, signed_in=bool(token or cookie))
        raise UserError(f"Kubeflow at {host} answered {error.status}: {cause}\n{remedy}".strip()) from error
    except HTTPError as error:
        cause = str(getattr(error, "reason", error))
        remedy = "Name its CA's file in TXST_KFP_CA_FILE." if "CERTIFICATE" in cause else "Check cluster.host."
        raise UserError(f"Cannot reach Kubeflow at {host}: {cause}\n{remedy}") from error


def _cause(error: Any) -> str:
    try:
        return textwrap.shorten(json.loads(error.body)["message"], 400, placeholder=" ...")
    except (ValueError, LookupError, TypeError):  # a proxy's page
        return str(error.reason)


def _remedy(error: Any, cluster: Cluster, *, signed_in: bool) -> str:
    if error.status == 401:
        return (
            f"{'It refuses your' if signed_in else 'Set'} TXST_KFP_TOKEN or TXST_KFP_COOKIE. A token lasts an hour: "
            f"kubectl -n {cluster.namespace} create token default-editor --audience pipelines.kubeflow.org"
        )
    if error.status == 403:
        return (
            f'You may not use the namespace "{cluster.namespace}". Set cluster.namespace to your profile\'s, '
            "and check whose TXST_KFP_TOKEN or TXST_KFP_COOKIE is set."
        )
    if cluster.retry_policy and "pipeline spec is invalid" in str(error.body):
        return "A server older than KFP 2.18 takes no retry policy. Set cluster.retry_policy to null."
    return "" if error.status == 400 else "Check that cluster.host is Kubeflow Pipelines' address, and that it is up."


def with_seconds(cron: str) -> str:
    """Kubeflow's first cron field is the seconds, so a usual five-field line would run 60 times as often."""
    fields = cron.split()
    if cron.strip() in ("@hourly", "@daily", "@weekly", "@monthly", "@yearly"):
        return cron.strip()
    if len(fields) not in (5, 6) or not all(map(_CRON_FIELD.fullmatch, fields)):
        raise UserError(f'"{cron}" is not a cron line. For 03:00 UTC on Mondays, write "0 3 * * 1".')
    return " ".join(["0"] * (6 - len(fields)) + fields)


def _quietly() -> redirect_stdout:
    return redirect_stdout(io.StringIO())  # the client prints links
