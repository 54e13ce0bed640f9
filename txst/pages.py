"""Self-contained HTML pages: every picture is inline, and all text is escaped."""

import base64
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("txst"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["inline"] = lambda jpeg: f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.2f}"
    return environment.get_template(template).render(**values)


def with_verdict(page: str, verdict: object, styles: Sequence[str] = (), rows: Sequence[object] = ()) -> str:
    """The evaluation's page with the gate's verdict on top. Each row is a caption, and a JPEG for each style."""
    return page.replace("<!-- verdict -->", render("verdict.html", verdict=verdict, styles=styles, rows=rows))
