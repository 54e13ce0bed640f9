import json

import pandas as pd

from txst.ops.contracts import broken_expectations

MARKUP = "<img src=x onerror='document.title=1'>"
CONTRACT = """
name: files
expectations:
  - type: expect_column_values_to_be_in_set
    kwargs: {column: name, value_set: [plain]}
    meta: {why: A name is unknown}
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: {$PARAMETER: fewest}}
    meta: {rows: first}
"""


def test_the_results_and_data_docs_are_kept_and_show_values_as_text(tmp_path, open_page):
    (contract := tmp_path / "files.yaml").write_text(CONTRACT)
    table, out = pd.DataFrame({"name": ["plain", MARKUP]}), tmp_path / "out"
    broken = broken_expectations(contract, {"all": table, "first": table[:1]}, {"fewest": 1}, out)
    assert broken == ["A name is unknown (1 of 2 rows fail)"]
    suites = json.loads((out / "results.json").read_bytes())["suites"]
    assert [(suite["suite_name"], suite["success"]) for suite in suites] == [
        ("files-all", False),
        ("files-first", True),
    ]
    assert "files-all" in (out / "index.html").read_text()
    pages = "".join(path.read_text() for path in out.rglob("*.html"))
    assert "onerror" in pages and "<img src=x" not in pages
    shown = [open_page(path).inner_text("body") for path in out.rglob("*.html")]  # which fails on any request
    assert any("onerror" in text and "must belong to this set" in text for text in shown)
