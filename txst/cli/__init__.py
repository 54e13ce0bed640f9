"""The `txst` command. It parses and prints; heavy imports wait inside the command that needs them."""

import signal
import sys

import typer

from txst.cli import data, models, pipeline, stylize
from txst.errors import UserError
from txst.ops.workspace import prepare_process

app = typer.Typer(
    help="Turn folders of paintings and photos into a promoted model that restyles any photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(pipeline.init)
app.command()(pipeline.run)
app.command(hidden=True)(pipeline.stage)
app.command()(stylize.stylize)
app.add_typer(data.app, name="data")
app.add_typer(models.app, name="models")


def main() -> None:
    prepare_process()
    # As an exception, so that a terminated command cleans up like an interrupted one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if not type(error).__module__.startswith("mlflow"):
            raise
        sys.exit(f"Error: MLflow: {error}\nCheck MLFLOW_TRACKING_URI and that its server is up.")
