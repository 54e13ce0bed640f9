"""Prints the commands and flags of whichever txst is on the path, as JSON."""

import json

import typer

from txst.cli import app


def flags_by_command(command, words=()):
    found = {" ".join(words): sorted(flag for p in command.params for flag in p.opts + p.secondary_opts if "-" in flag)}
    for name, child in getattr(command, "commands", {}).items():
        found |= flags_by_command(child, (*words, name))
    return found


if __name__ == "__main__":
    print(json.dumps({"commands": flags_by_command(typer.main.get_command(app))}))
