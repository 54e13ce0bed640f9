"""The `txst` command. It parses and prints; heavy imports wait inside the command that needs them."""

import signal
import sys

import typer

from txst.cli import cluster, data, dub, models, pipeline, stylize
from txst.errors import exiting_with_the_cause
from txst.ops.workspace import prepare_process

app = typer.Typer(
    help="Turn folders of paintings and photos into a promoted model that restyles any photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's help shows a flag as if it took a value
)
app.command()(pipeline.init)
app.command()(pipeline.run)
app.command(hidden=True)(pipeline.stage)
app.command()(stylize.stylize)
app.command()(stylize.export)
app.command("compile")(cluster.compile_pipeline)
app.command()(cluster.doctor)
app.command(hidden=True)(cluster.node)
app.add_typer(cluster.schedule_app, name="schedule")
app.add_typer(data.app, name="data")
app.add_typer(dub.app, name="dub")
app.add_typer(models.app, name="models")


def main() -> None:
    prepare_process()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a terminal may lack a name's letters
    # As an exception, so that a terminated command cleans up like an interrupted one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with exiting_with_the_cause():
        app()
