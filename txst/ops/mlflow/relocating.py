"""Repairing a workspace's local registry after the workspace was moved or copied.

MLflow stores absolute artifact paths and has no API that changes a run's or a version's, so this updates its tables.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_PATH_COLUMNS = (
    *(("experiments", "artifact_location"), ("runs", "artifact_uri")),
    *(("model_versions", "source"), ("model_versions", "storage_location")),
)
_RUNS_ELSEWHERE = """
SELECT artifact_location, run_uuid FROM experiments JOIN runs USING (experiment_id)
WHERE artifact_location LIKE 'file:%/mlruns' AND artifact_location != ?
"""


def follow_move(root: Path) -> None:
    """Points the database at the mlruns/ beside it, if its runs' files are there."""
    if not (database := root / "mlflow.db").exists():
        return
    here = (root / "mlruns").as_uri()
    # The database may be read-only, or another process may be creating it.
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database)) as connection, connection:
        runs = connection.execute(_RUNS_ELSEWHERE, (here,)).fetchall()
        for old in {location for location, run in runs if (root / "mlruns" / run).is_dir()}:
            for table, column in _PATH_COLUMNS:
                moved = f"{column} = :here || substr({column}, length(:old) + 1)"
                query = f"UPDATE {table} SET {moved} WHERE instr({column} || '/', :old || '/') = 1"
                connection.execute(query, {"here": here, "old": old})
