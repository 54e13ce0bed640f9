"""Running `registry.on_change`, at least once for the latest change of champion."""

import subprocess
import tempfile

from txst.errors import UserError
from txst.ops.mlflow import credentials
from txst.ops.mlflow.history import ChampionHistory
from txst.ops.mlflow.registry import Registry

TIMEOUT_SECONDS = 600


def announce(registry: Registry) -> None:
    history = ChampionHistory(registry)
    if not (pending := history.unannounced()):
        return
    number, entry = pending
    if command := registry.settings.on_change:
        facts = {"MODEL": registry.name, "VERSION": entry.version, "PREVIOUS": entry.previous, "ACTION": entry.action}
        environment = credentials.users_environment()
        environment |= {f"TXST_{name}": str(value or "") for name, value in facts.items()}
        environment |= {"MLFLOW_TRACKING_URI": registry.uri} if registry.label else {}
        if fault := _run(command, environment, registry):
            raise UserError(
                f"Version {entry.version} is the champion, but registry.on_change {fault}\n"
                f"To run it again: txst models promote {entry.version}{registry.flag}"
            )
    history.announced(number)


def _run(command: str, environment: dict[str, str], registry: Registry) -> str | None:
    with tempfile.TemporaryFile() as output:  # not a pipe, which a server started in the background would hold open
        try:
            status = subprocess.call(
                command,
                shell=True,
                cwd=registry.workspace.root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=TIMEOUT_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return f"did not end within {TIMEOUT_SECONDS} seconds."
        output.seek(max(0, output.tell() - 1000))
        return f"failed with status {status}: {output.read().decode(errors='replace').strip()}" if status else None
