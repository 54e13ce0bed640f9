"""The `txst` command. It parses and prints; what imports MLflow is imported inside the command that needs it."""

import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from txst.cli import cleanup, cluster, data, models, production, run, serve, status, sweep, versions, workspace
from txst.errors import WithdrawnModel, exit_on_user_error
from txst.ops.workspace import prepare_process
from txst.products import PRODUCTS
from txst.version import VERSION

app = typer.Typer(
    help="Turn folders of paintings and photos into a promoted model that restyles any photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's help shows a flag as if it took a value
)
app.command()(workspace.init)
app.command()(workspace.upgrade)
app.command()(workspace.params)
app.command()(run.run)
app.command(hidden=True)(run.stage)
app.command("compile")(cluster.compile_pipeline)
app.command()(cluster.doctor)
app.command(hidden=True)(cluster.node)
app.command()(serve.serve)
app.command()(cleanup.gc)
data.app.command()(cleanup.erase)
models.app.command("list")(versions.list_versions)
for command in (versions.show, versions.card, versions.compare):
    models.app.command()(command)
for module in (status, sweep, production):
    module.add_commands(app, models.app)
app.add_typer(cluster.schedule_app, name="schedule")
app.add_typer(data.app, name="data")
app.add_typer(models.app, name="models")
for product in PRODUCTS.values():
    product.commands.add_to(app, data.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"txst {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release and exit.")
    ] = False,
) -> None:
    pass


def _show_withdrawals_plainly() -> None:
    usual = warnings.formatwarning

    def formatted(message: Any, category: type[Warning], *place: Any, **options: Any) -> str:
        return f"Warning: {message}\n" if category is WithdrawnModel else usual(message, category, *place, **options)

    warnings.formatwarning = formatted
    warnings.simplefilter("default", WithdrawnModel)  # whatever PYTHONWARNINGS says


def main() -> None:
    prepare_process()
    _show_withdrawals_plainly()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a terminal may lack some characters
    # SIGTERM raises SystemExit, so that a terminated command cleans up like an interrupted one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with exit_on_user_error():
        app()
