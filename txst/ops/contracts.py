"""Running a workspace's Great Expectations suite on a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from txst.errors import UserError
from txst.ops.settings import read_yaml

if TYPE_CHECKING:
    import pandas as pd


def broken_expectations(contract: Path, tables: dict[str, "pd.DataFrame"], parameters: dict[str, Any]) -> list[str]:
    """A line for each failure. An expectation's `meta.rows` names its table, by default the first."""
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.exceptions import GreatExpectationsError

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batches = (
        context.data_sources.add_pandas("txst").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    )
    try:
        suite = gx.ExpectationSuite(**read_yaml(contract))
    except (GreatExpectationsError, TypeError, ValueError) as error:
        raise UserError(f"{contract} is not a valid Great Expectations suite: {error}") from error
    # Great Expectations logs and skips an expectation it cannot build, which would pass what it was to stop.
    if len(suite.expectations) != len(read_yaml(contract).get("expectations") or ()):
        raise UserError(f"{contract} has an expectation that is repeated, misspelt or has wrong kwargs.")

    broken = []
    for expectation in suite.expectations:
        meta = expectation.meta or {}
        rows = meta.get("rows", next(iter(tables)))
        if rows not in tables:
            raise UserError(f'{contract}: meta.rows is "{rows}", and must be one of {", ".join(tables)}.')
        result = batches.get_batch({"dataframe": tables[rows]}).validate(expectation, expectation_parameters=parameters)
        if not result.success:
            subject = " ".join(filter(None, (expectation.expectation_type, getattr(expectation, "column", None))))
            broken.append(f"{meta.get('why', subject)} ({_finding(result.result)})")
    return broken


def _finding(result: dict[str, Any]) -> str:
    if "observed_value" in result:
        value = result["observed_value"]
        return f"found {value:.2f}" if isinstance(value, float) else f"found {value}"
    if "unexpected_count" in result:
        return f"{result['unexpected_count']} of {result['element_count']} rows fail"
    return "it could not be checked; is the column in the manifest?"
