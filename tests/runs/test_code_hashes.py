"""What an edit to the installed code makes stale. No edit changes the recipe, which would end a warm start."""

import ast
import inspect
import json
import sys

import grimp
import pytest

from tests.support import ROOT, Shell, copy_of_txst
from txst.products import PRODUCTS
from txst.runs import code_hashes

# Applies each edit in turn, and prints the stages' hashes and the training recipe for both products.
PLAN_AFTER_EDITS = """
import json, sys
from pathlib import Path
from txst.ops.workspace import Workspace
from txst.runs import code_hashes, planning
from txst.products import open_project

def plan():
    code_hashes.function_hash.cache_clear()
    hashes = {}
    for name, root in json.loads(sys.argv[1]).items():
        run = planning.plan_run(open_project(Workspace(Path(root))))
        hashes |= {f"{name}.{key}": value for key, value in (run.code | {"recipe": run.recipe}).items()}
    return hashes

before, changed = plan(), []
for edits in json.load(open("edits.json")):
    originals = {name: Path(name).read_text() for name in edits}
    for name, text in edits.items():
        Path(name).write_text(text)
    changed.append(sorted(key for key, value in plan().items() if value != before[key]))
    for name, text in originals.items():
        Path(name).write_text(text)
print(json.dumps(changed))
"""
STYLE_STAGES = {f"style.{stage.__name__}" for stage in PRODUCTS["retrain"].stages.functions}
STALE_AFTER_A_NEW_STATEMENT = {
    "style/evaluation/report.py": {"style.evaluate"},
    "style/training/objective.py": {"style.align", "style.stage2", "style.evaluate"},
    "style/stages.py": STYLE_STAGES,
    "style/config.py": STYLE_STAGES,
    "style/curation/page.py": {"style.curate"},
    "dubbing/formats/__init__.py": {f"dubbing.{s}" for s in ("curate", "analyze", "prepare", "train", "evaluate")},
    "dubbing/formats/dapt.py": {f"dubbing.{s}" for s in ("curate", "analyze", "prepare", "train", "evaluate")},
    "support/templates/page.html": {"style.curate", "style.evaluate", "dubbing.evaluate"},
    "support/templates/curves.html": {"style.evaluate", "dubbing.evaluate"},
    "style/templates/curation.html": {"style.curate"},
    "style/templates/report.html": {"style.evaluate"},
    "dubbing/templates/report.html": {"dubbing.evaluate"},
    "cli/run.py": set(),
}


def documented(path):
    """The file with a new comment; a module also gets a new docstring in each function, and another layout."""
    if path.suffix == ".html":
        return "{# A comment. #}\n" + path.read_text() + "<!-- Another. -->\n"
    tree = ast.parse(path.read_text())
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
            node.body.insert(0, ast.Expr(ast.Constant("A new docstring.")))
    return f"# A comment.\n{ast.unparse(tree)}\n"


@pytest.fixture(scope="module")
def changed(tmp_path_factory, blank_dubbing_workspace):
    package = copy_of_txst(tmp_path_factory.mktemp("edited"))
    everything = [*package.rglob("*.py"), *package.rglob("*.html")]
    edits = {"comments": {str(path): documented(path) for path in everything}}
    for name in STALE_AFTER_A_NEW_STATEMENT:
        edits[name] = {str(package / name): (package / name).read_text() + "\nCHANGED = True\n"}
    (package.parent / "edits.json").write_text(json.dumps(list(edits.values())))
    roots = json.dumps({"style": str(ROOT), "dubbing": str(blank_dubbing_workspace.root)})
    found = json.loads(Shell(package.parent)(sys.executable, "-c", PLAN_AFTER_EDITS, roots))
    return dict(zip(edits, map(set, found), strict=True))


def test_a_comment_or_docstring_in_every_file_changes_no_hash(changed):
    assert changed["comments"] == set()


@pytest.mark.parametrize("name", STALE_AFTER_A_NEW_STATEMENT)
def test_a_new_statement_changes_the_stages_that_use_it_and_no_others(changed, name):
    assert changed[name] == STALE_AFTER_A_NEW_STATEMENT[name]


@pytest.mark.parametrize("product", [PRODUCTS["retrain"], PRODUCTS["dubbing"]])
def test_a_stages_hash_covers_every_module_that_an_independent_import_graph_finds(product, monkeypatch):
    graph, hashed = grimp.build_graph("txst", exclude_type_checking_imports=True, cache_dir=None), {}
    for module in graph.find_modules_directly_imported_by("txst"):  # the root holds only the public names
        graph.remove_import(importer="txst", imported=module)
    hashes = code_hashes._hashes
    monkeypatch.setattr(code_hashes, "_hashes", lambda *given: hashed.update(hashes(*given)))
    for stage in product.stages.functions:
        hashed.clear()
        code_hashes.function_hash.__wrapped__(stage)
        lines, first = inspect.getsourcelines(stage)
        imported = {
            module
            for module in graph.find_modules_directly_imported_by(stage.__module__)
            for place in graph.get_import_details(importer=stage.__module__, imported=module)
            if first <= place["line_number"] < first + len(lines)
        }
        assert imported and imported.union(*map(graph.find_upstream_modules, imported)) <= hashed.keys()
