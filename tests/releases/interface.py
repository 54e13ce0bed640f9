"""Prints the commands, flags and importable names of whichever txst is on the path, as JSON."""

import ast
import json
from pathlib import Path

import typer

import txst
from txst.cli import app

PACKAGE = Path(txst.__file__).parent


def flags_by_command(command, words=()):
    found = {" ".join(words): sorted(flag for p in command.params for flag in p.opts + p.secondary_opts if "-" in flag)}
    for name, child in getattr(command, "commands", {}).items():
        found |= flags_by_command(child, (*words, name))
    return found


def definitions(path):
    """The public functions and classes that a module defines."""
    nodes = ast.parse(path.read_bytes()).body
    return [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_"]


def names_by_module():
    """The command line's modules are left out: their interface is the commands."""
    found = {"txst": list(txst.__all__)}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        if not {"cli", "commands", "compat", "workspace_files"} & set(parts) and (names := definitions(path)):
            found.setdefault(".".join(parts).removesuffix(".__init__"), names)
    return found


if __name__ == "__main__":
    print(json.dumps({"commands": flags_by_command(typer.main.get_command(app)), "names": names_by_module()}))
