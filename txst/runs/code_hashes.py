"""Hashes of what code does, so that DVC sees a change in the installed package and ignores comments and layout."""

import ast
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from txst.support.records import digest

PACKAGE = Path(__file__).resolve().parents[1]
_packages = {PACKAGE.name: PACKAGE}  # those whose code counts: txst, and the package of each stage
_TEMPLATE_COMMENT = re.compile(r"\{#.*?#\}|<!--.*?-->", re.DOTALL)
_TEMPLATE_NAME = re.compile(r"[\w/]+\.html")


@cache
def function_hash(function: Callable[..., object], ignored: tuple[str, ...] = ()) -> str:
    """Of a function, the helpers and top-level statements of its module, and all that those import or render.

    The module's other functions do not count, so one file can hold all of a product's stages. Modules and packages
    in `ignored` are left out, with whatever only they import.
    """
    module = function.__module__
    top = sys.modules[module.partition(".")[0]]
    _packages[top.__name__] = Path(next(iter(getattr(top, "__path__", [top.__file__]))))
    body = _parsed(_path(module).read_bytes()).body
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    nodes: list[ast.AST] = [node for node in body if not isinstance(node, ast.FunctionDef)]
    nodes.append(functions.pop(function.__name__))
    for node in nodes:  # the list grows as helpers are found
        names = [child.id for child in ast.walk(node) if isinstance(child, ast.Name)]
        nodes += [functions.pop(name) for name in names if name in functions]
    uses = {name for node in nodes for name in _uses(node, module)} | set(_packages_above(module))
    return digest([list(map(_canonical, nodes)), _hashes(uses, ignored)])[:16]


def modules_hash(modules: Sequence[str], ignored: tuple[str, ...] = ()) -> str:
    """Of whole modules, and all that they import or render."""
    return digest(_hashes(modules, ignored))[:16]


def _hashes(roots: Iterable[str], ignored: tuple[str, ...]) -> dict[str, str]:
    hashes: dict[str, str] = {}
    pending, prefixes = set(roots), tuple(f"{name}." for name in ignored)
    while pending:
        if (name := pending.pop()) not in hashes and not f"{name}.".startswith(prefixes):
            hashes[name], uses = _analysed(name)
            pending |= uses
    return hashes


def _analysed(name: str) -> tuple[str, frozenset[str]]:
    """A module's or a template's hash, and the modules and templates that it uses."""
    if not name.endswith(".html"):
        return _analysed_module(name, _path(name).read_bytes())
    text = _TEMPLATE_COMMENT.sub("", (PACKAGE / name).read_text(encoding="utf-8"))
    return digest(text.split()), frozenset(filter(_is_template, _TEMPLATE_NAME.findall(text)))


@cache
def _analysed_module(name: str, source: bytes) -> tuple[str, frozenset[str]]:
    return digest(_canonical(_parsed(source))), frozenset({*_uses(_parsed(source), name), *_packages_above(name)})


@cache
def _parsed(source: bytes) -> ast.Module:
    return _WithoutDocumentation().visit(ast.parse(source))


class _WithoutDocumentation(ast.NodeTransformer):
    """Removes docstrings, and the imports that only a type checker reads. The parser has dropped the comments."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING" else node


def _canonical(node: object) -> object:
    """Unlike `ast.dump`, this leaves out empty fields. Each Python version adds some, and a cluster's may differ."""
    if isinstance(node, ast.AST):
        fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return list(map(_canonical, node)) if isinstance(node, list) else repr(node)


def _uses(tree: ast.AST, module: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from filter(_is_module, (alias.name for alias in node.names))
        elif isinstance(node, ast.ImportFrom):
            package = module if _path(module).name == "__init__.py" else module.rpartition(".")[0]
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from filter(_is_module, (source, *(f"{source}.{alias.name}" for alias in node.names)))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _is_template(node.value):
            yield node.value


def _packages_above(module: str) -> Iterator[str]:
    while _is_module(module := module.rpartition(".")[0]):
        yield module


def _is_module(name: str) -> bool:
    """txst's root package does not count: it only gives the public names, and no stage uses those."""
    return name != PACKAGE.name and name.partition(".")[0] in _packages and _path(name).is_file()


def _is_template(name: str) -> bool:
    return bool(_TEMPLATE_NAME.fullmatch(name)) and (PACKAGE / name).is_file()


def _path(module: str) -> Path:
    path = _packages[module.partition(".")[0]].joinpath(*module.split(".")[1:])
    return path / "__init__.py" if (path / "__init__.py").is_file() else path.with_suffix(".py")
