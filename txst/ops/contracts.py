"""Running a workspace's Great Expectations suite on a table, and keeping its results and Data Docs."""

import html
import json
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from txst.errors import UserError
from txst.ops.workspace.yaml_files import read_yaml
from txst.support.pages import render

if TYPE_CHECKING:
    import pandas as pd

RESULTS_FORMAT = 1
RESULTS_FOLDER = "validation"  # in reports/, and among an MLflow run's artifacts
# Data Docs load their scripts, CSS and logo from other sites. Without those, they are plain pages of tables.
_OUTSIDE_FILE = re.compile(
    r"""<script\b.*?</script>|<(?:link|img)\b[^>]*["']https?://[^>]*>|@import url\([^)]*\);?""", re.DOTALL
)


def broken_expectations(
    contract: Path, tables: dict[str, "pd.DataFrame"], parameters: dict[str, Any], out: Path | None = None
) -> list[str]:
    """A line for each failure. An expectation's `meta.rows` names its table, by default the first.

    `out` gets results.json, and the Data Docs from index.html on.
    """
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source, results = context.data_sources.add_pandas("txst"), []
    for rows, expectations in _expectations_by_table(contract, list(tables)).items():
        name = f"{contract.stem}-{rows}"
        batches = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(rows)
        suite = context.suites.add(gx.ExpectationSuite(name, expectations))
        definition = context.validation_definitions.add(gx.ValidationDefinition(name=name, data=batches, suite=suite))
        results.append(definition.run(batch_parameters={"dataframe": tables[rows]}, expectation_parameters=parameters))
    if out:
        write_results([result.to_json_dict() for result in results], out)
        _write_data_docs(context, out)
    return [_describe(outcome) for result in results for outcome in result.results if not outcome.success]


def write_results(suites: list[dict[str, Any]], out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    (out / "results.json").write_text(json.dumps({"format": RESULTS_FORMAT, "suites": suites}, indent=1))


def _expectations_by_table(contract: Path, tables: list[str]) -> dict[str, list[Any]]:
    import great_expectations as gx
    from great_expectations.exceptions import GreatExpectationsError

    try:
        suite = gx.ExpectationSuite(**read_yaml(contract))
    except (GreatExpectationsError, TypeError, ValueError) as error:
        raise UserError(f"{contract} is not a valid Great Expectations suite: {error}") from error
    # Great Expectations logs and skips an expectation that it cannot build, which would let bad data pass.
    if len(suite.expectations) != len(read_yaml(contract).get("expectations") or ()):
        raise UserError(f"{contract} has an expectation that is repeated, misspelt or has wrong kwargs.")
    by_table = defaultdict(list)
    for expectation in suite.expectations:
        if (rows := (expectation.meta or {}).get("rows", tables[0])) not in tables:
            raise UserError(f'{contract}: meta.rows is "{rows}", and must be one of {", ".join(tables)}.')
        by_table[rows].append(expectation)
    return by_table


def _write_data_docs(context: Any, out: Path) -> None:
    # Data Docs put a table's values into their HTML as they are, and a file's name may hold markup.
    stored = context.validation_results_store
    for key in stored.list_keys():
        for outcome in (result := stored.get(key)).results:
            outcome.result = _escaped(outcome.result)
        stored.set(key, result)
    with tempfile.TemporaryDirectory() as folder:
        store = {"class_name": "TupleFilesystemStoreBackend", "base_directory": folder}
        site = {"class_name": "SiteBuilder", "store_backend": store, "show_how_to_buttons": False}
        context.add_data_docs_site("txst", site | {"site_index_builder": {"class_name": "DefaultSiteIndexBuilder"}})
        context.build_data_docs(["txst"])
        _write_index(Path(folder))
        head = render("support/templates/data_docs_head.html")
        for page in Path(folder).rglob("*.html"):
            text = _OUTSIDE_FILE.sub("", page.read_text(encoding="utf-8"))
            page.write_text(text.replace("<head>", f"<head>{head}", 1), encoding="utf-8")
        shutil.copytree(folder, out, dirs_exist_ok=True)


def _write_index(site: Path) -> None:
    """Replaces Great Expectations' index page, which needs JavaScript."""
    paths = sorted(page.relative_to(site) for page in site.glob("validations/**/*.html"))
    links = "".join(f'<li><a href="{quote(path.as_posix())}">{html.escape(path.parts[1])}</a>' for path in paths)
    head = '<!doctype html><head><meta charset="utf-8"><title>Validation</title></head>'
    (site / "index.html").write_text(f"{head}<h1>Validation</h1><ul>{links}</ul>", encoding="utf-8")


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return html.escape(value) if isinstance(value, str) else value


def _describe(outcome: Any) -> str:
    expectation = outcome.expectation_config
    subject = " ".join(filter(None, (expectation.type, expectation.kwargs.get("column"))))
    return f"{(expectation.meta or {}).get('why', subject)} ({_finding(outcome.result)})"


def _finding(result: dict[str, Any]) -> str:
    if "observed_value" in result:
        value = result["observed_value"]
        return f"found {value:.2f}" if isinstance(value, float) else f"found {value}"
    if "unexpected_count" in result:
        return f"{result['unexpected_count']} of {result['element_count']} rows fail"
    return "it could not be checked; is the column in the manifest?"
