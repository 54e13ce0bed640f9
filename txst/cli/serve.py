"""`txst serve`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from txst.errors import UserError
from txst.ops.processes import usable_cores
from txst.ops.workspace import Workspace
from txst.ops.workspace.config import RecordSettings
from txst.ops.workspace.yaml_files import check, read_yaml
from txst.products import DEFAULT, PRODUCTS

if TYPE_CHECKING:
    from txst.serving.service import Service

MAX_DEFAULT_WORKERS = 4

RecordOption = Annotated[
    str | None,
    typer.Option(
        "--record",
        metavar="URL",
        envvar="TXST_RECORD_URL",
        help="The folder or bucket with the record of requests, prompts and ratings. By default, record.url.",
    ),
]


def serve(
    model: Annotated[
        str | None, typer.Option(metavar="URI", help="An alias is followed. By default, the workspace's champion.")
    ] = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in, and needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="TXST_SERVE_TOKEN", help="Ask for this bearer token; or set TXST_SERVE_TOKEN.")
    ] = None,
    no_token: Annotated[bool, typer.Option("--no-token", help="Answer anyone who can reach the server.")] = False,
    approver_token: Annotated[
        str | None, typer.Option(envvar="TXST_APPROVER_TOKEN", help="A second token, which also opens the challenger.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The model's name under /v2. By default, its name in the registry.")
    ] = None,
    challenger: Annotated[bool, typer.Option(help="Let approvers ask for the challenger.")] = True,
    max_megabytes: Annotated[float, typer.Option(min=0.001, help="The largest request body.")] = 64,
    max_megapixels: Annotated[float, typer.Option(min=0.001, help="The limit on all pictures in a request.")] = 50,
    queue: Annotated[int, typer.Option(min=1, help="Requests at once; more get a 429.")] = 32,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Requests worked on at once. By default the cores, up to 4.")
    ] = None,
    poll_seconds: Annotated[float, typer.Option(min=0.1, help="How often to poll the registry.")] = 3,
    cache: Annotated[
        Path, typer.Option(envvar="TXST_SERVE_CACHE", help="Keeps the version in service, for a start in an outage.")
    ] = Path("~/.cache/txst/serve"),
    record: RecordOption = None,
    record_days: Annotated[
        float | None, typer.Option(envvar="TXST_RECORD_DAYS", help="How long it is kept. By default, record.keep_days.")
    ] = None,
) -> None:
    """Serve a model over HTTP, with a page to try it. It follows promotions and rollbacks without a restart."""
    from txst.ops.mlflow.locating import champion_uri
    from txst.serving import app
    from txst.serving.guard import Access
    from txst.serving.service import Limits

    if token and token == approver_token:
        raise UserError("The approver's token must differ from the callers'.")
    workspace = Workspace.around(Path.cwd())
    uri = model or champion_uri(workspace.pipeline if workspace else DEFAULT, "txst")
    workers = workers or min(usable_cores(), MAX_DEFAULT_WORKERS)
    limits = Limits(int(max_megabytes * 1e6), int(max_megapixels * 1e6), queue, workers)
    access = Access(token, approver_token, is_open=no_token, offers_challenger=challenger)
    cache = Path(os.path.expanduser(cache))  # Path.expanduser fails for a user with no home
    kept = record_settings(workspace, record, record_days)
    app.serve(
        uri,
        _service_for,
        (host, port),
        limits,
        name=name,
        access=access,
        poll_seconds=poll_seconds,
        cache=cache,
        record=kept,
    )


def record_settings(workspace: Workspace | None, url: str | None, days: float | None = None) -> RecordSettings:
    """The options override the workspace's `record`."""
    settings = RecordSettings()
    if workspace:
        section = read_yaml(workspace.params).get("record") or {}
        settings = check(RecordSettings, section, "the section `record` of params.yaml").located(workspace.root)
    given = {"url": url or settings.url, "keep_days": settings.keep_days if days is None else days}
    return check(RecordSettings, given, "--record or --record-days")


def _service_for(folder: Path) -> type["Service"]:
    for product in PRODUCTS.values():
        if service := product.service_for(folder):
            return service
    raise UserError("This is not a txst model. Give --model a URI such as models:/txst@champion, or an export.")
