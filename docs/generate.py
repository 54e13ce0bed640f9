"""Writes the reference pages from the commands' help, the settings' schemas and the public docstrings.

Run it after changing any of those:  python docs/generate.py
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

import txst
from txst.cli import app
from txst.dubbing.product import DUBBING
from txst.ops.workspace.config import FORMAT
from txst.ops.workspace.settings import Setting, settings_of
from txst.product import Product
from txst.style.product import STYLE
from txst.style.profiles import PROFILES

NOTICE = "<!-- Written by docs/generate.py. Edit the source, and run that again. -->"
PUBLIC_MEMBERS = {"Stylizer": ("load", "styles", "stylize", "embed", "paint", "remarks", "controls", "render_frames")}


def pages() -> dict[str, str]:
    """Each page's text, by its name in docs/."""
    blocks = {"commands.md": commands_page(), "settings.md": settings_page(), "api.md": api_page()}
    return {name: "\n\n".join([NOTICE, *filter(None, page)]) + "\n" for name, page in blocks.items()}


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "A command acts on the workspace that holds the current folder, and takes `--help`. "
        "Those that list or show change nothing, so they can be used while another command runs, as can `--dry-run`."
    )
    yield from command_sections(typer.main.get_command(app), "txst")


def command_sections(command: Any, name: str) -> Iterator[str]:
    context = typer.Context(command, info_name=name)
    yield f"{'#' * max(2, len(name.split()))} {name}"
    yield command.help or ""
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    yield f"```text\n{re.sub('[{}]', '', usage).replace('......', '...')}\n```"
    if records := [record for parameter in command.params if (record := parameter.get_help_record(context))]:
        yield table(("Argument or option", "Meaning"), ((f"`{flag}`", meaning) for flag, meaning in records))
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from command_sections(subcommand, f"{name} {word}")


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        f"These are the defaults for a `params.yaml` of format {FORMAT}. A dot in a key is a level of nesting in that "
        "file. `txst params` prints a workspace's effective values, and marks those that its method ignores."
    )
    profiles = {name: defaults(STYLE, profile=name) for name in PROFILES}
    style, dubbing = profiles.pop("open"), defaults(DUBBING)
    yield "## Style transfer"
    yield "The defaults are those of the `open` profile."
    rows = []
    for key, setting in style.items():
        others = (
            f"{name}: `{other[key].as_yaml}`" for name, other in profiles.items() if other[key].value != setting.value
        )
        rows.append((f"`{key}`", f"`{setting.as_yaml}`", "; ".join(others), setting.description))
    yield table(("Setting", "Default", "In other profiles", "Meaning"), rows)
    yield "## Dubbing"
    yield "The sections `registry`, `inbox`, `checkpoints` and `cluster` are as above, except where listed."
    shared = ("registry.", "inbox.", "checkpoints.", "cluster.")
    yield table(
        ("Setting", "Default", "Meaning"),
        (
            (f"`{key}`", f"`{setting.as_yaml}`", setting.description)
            for key, setting in dubbing.items()
            if not (key.startswith(shared) and setting.value == style[key].value)
        ),
    )


def defaults(product: Product, **content: str) -> dict[str, Setting]:
    params = product.params.model_validate({"format": FORMAT, "pipeline": product.name, **content})
    return {setting.key: setting for setting in settings_of(params)}


def api_page() -> Iterator[str]:
    yield "# Python API"
    yield "These names are public, and the rest of the package is internal. [Painting](painting.md#library) has more."
    for name in sorted(txst.__all__, key=lambda name: name not in PUBLIC_MEMBERS):
        public_class = getattr(txst, name)
        yield f"## txst.{name}"
        yield docstring(public_class)
        if issubclass(public_class, BaseException):
            yield f"It is a subclass of `{public_class.__bases__[0].__name__}`."
        for member_name in PUBLIC_MEMBERS.get(name, ()):
            member = getattr(public_class, member_name)
            yield f"### {name}.{member_name}"
            yield f"```text\n{signature(member)}\n```"
            yield docstring(member)


def signature(member: Any) -> str:
    """Read from the source, because `inspect.signature` expands type aliases into unreadable unions."""
    source = inspect.getsource(member.fget if isinstance(member, property) else member)
    function: Any = ast.parse(textwrap.dedent(source)).body[0]
    if isinstance(member, property):
        return f"{function.name}: {ast.unparse(function.returns)}"
    del function.args.args[0]  # self or cls
    # This splits at the commas that are outside a type's brackets.
    parameters = re.split(r", (?![^\[]*\])", ast.unparse(function.args).replace("=", " = "))
    listed = "".join(f"    {parameter},\n" for parameter in parameters)
    return f"{function.name}(\n{listed}) -> {ast.unparse(function.returns)}"


def docstring(member: Any) -> str:
    """As Markdown, with doctests fenced. A section is a heading such as `Args:` or `Example:` above indented lines."""
    text = re.sub(r"^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", inspect.getdoc(member) or "", flags=re.MULTILINE)
    return re.sub(r"^(\w+):\n((?:\n* {4}.*)+)", docstring_section, text, flags=re.MULTILINE)


def docstring_section(section: re.Match[str]) -> str:
    heading, body = section[1], textwrap.dedent(section[2]).strip()
    if heading.startswith("Example"):
        return f"{heading}:\n\n```python\n{body}\n```"
    entries = re.sub(r"^(\w+):", r"- `\1`:", re.sub(r"\n +", " ", body), flags=re.MULTILINE)
    return f"{heading}:\n\n{entries}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in (header, *rows))
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


if __name__ == "__main__":
    for page_name, text in pages().items():
        Path(__file__).with_name(page_name).write_text(text, encoding="utf-8")
