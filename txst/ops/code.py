"""A hash of the code behind each stage, so that DVC sees a change in an installed package."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def stage_hashes(stages_file: Path, ignored: tuple[str, ...]) -> dict[str, str]:
    """For each public function of `stages_file`: its own text, its helpers', and every module those import.

    Modules under `ignored` cannot change what a stage makes, and are left out.
    """
    source = stages_file.read_text(encoding="utf-8")
    functions = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    hashes = {}
    for name, function in functions.items():
        if name.startswith("_"):
            continue
        used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and node.id.startswith("_")}
        nodes = [function, *(functions[helper] for helper in sorted(used & functions.keys()))]
        modules, pending = set(), {module for node in nodes for module in _imported(node)}
        while pending:
            if not (module := pending.pop()).startswith(ignored):
                modules.add(module)
                pending |= _imports_of(module) - modules
        texts = [ast.get_source_segment(source, node) or "" for node in nodes]
        texts += [_path(module).read_text(encoding="utf-8") for module in sorted(modules)]
        texts += [path.read_text(encoding="utf-8") for path in _templates_named_in(texts)]
        hashes[name] = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
    return hashes


def _path(module: str) -> Path:
    return PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _imports_of(module: str) -> frozenset[str]:
    return frozenset(_imported(ast.parse(_path(module).read_bytes())))


def _imported(tree: ast.AST) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == PACKAGE.name:
            names = (node.module or "", *(f"{node.module}.{alias.name}" for alias in node.names))
            yield from (name for name in names if name != PACKAGE.name and _path(name).is_file())


def _templates_named_in(texts: list[str]) -> list[Path]:
    return [
        path for path in sorted((PACKAGE / "templates").iterdir()) if any(f'"{path.name}"' in text for text in texts)
    ]
