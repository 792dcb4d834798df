"""Puts the content, our scripts and plotly.js into one HTML file."""

from __future__ import annotations

from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

import lwstune
from lwstune.report.content import Content

_SCRIPTS = ["base.js", "table.js", "devices.js", "heatmap.js", "detail.js", "results.js"]


def render(content: Content) -> str:
    assets = files(__package__) / "assets"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string((assets / "page.html").read_text("utf-8")).render(
        **content._asdict(),
        version=lwstune.__version__,
        style=(assets / "page.css").read_text("utf-8"),
        plotly=get_plotlyjs(),
        script="\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
    )
