"""Self-contained HTML pages: every picture is inline, and all text is escaped."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup


def render(template: str, **values: Any) -> str:
    """`template` is a path in the package. Write it out in full, so that the stages' code hashes find it."""
    loader = FileSystemLoader(Path(__file__).parents[1])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["inline"] = lambda jpeg: f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.2f}"
    environment.globals["slot"] = slot
    return environment.get_template(template).render(**values)


def markdown_text(text: object) -> str:
    """Escapes a user's text, so that Markdown shows it literally."""
    return re.sub(r"[\\`*_\[\]<>|#!&~$]", r"\\\g<0>", " ".join(str(text).split()))


def slot(name: str) -> Markup:
    """Marks the place in a page where a later step inserts its part."""
    return Markup("<!-- {} -->").format(name)


def with_verdict(page: str, verdict: object, details: str = "") -> str:
    """The evaluation's page with the gate's verdict on top, followed by the HTML in `details`."""
    return page.replace(slot("verdict"), render("support/templates/verdict.html", verdict=verdict) + details)


def polyline(points: Sequence[Sequence[float]]) -> dict[str, Any]:
    """A training curve as the points of an SVG polyline, in a box of 280 by 100."""
    last, low, high = points[-1][0], min(value for _, value in points), max(value for _, value in points)
    line = " ".join(
        f"{280 * step / last:.1f},{100 - 100 * (value - low) / (high - low or 1):.1f}" for step, value in points
    )
    return {"line": line, "low": low, "high": high, "steps": int(last)}
