"""Puts the content, our scripts and plotly.js into one HTML file."""

from __future__ import annotations

from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

import lwstune
from lwstune.report.content import Content

_SCRIPTS = [
    *("base.js", "charts.js", "address.js", "table.js", "devices.js", "programs.js", "ranges.js", "heatmap.js"),
    *("timings.js", "launches.js", "detail.js", "results.js", "start.js"),
]


def render(content: Content) -> str:
    assets = files(__package__) / "assets"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string((assets / "page.html").read_text("utf-8")).render(
        **content._asdict(),
        empty=content.is_empty,
        version=lwstune.__version__,
        style=(assets / "page.css").read_text("utf-8"),
        plotly=get_plotlyjs(),
        script="\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
    )
