"""`lwstune report`."""

from pathlib import Path
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Db, OnDevice, PatternOrProgram
from lwstune.export.target import write_output
from lwstune.store.file import locate


def report(
    pattern: PatternOrProgram = None,
    target: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.", readable=False)
    ] = Path("report.html"),
    device: OnDevice = None,
    db: Db = None,
) -> None:
    """Write the results as one HTML page that works offline."""
    from lwstune.report.content import page_content
    from lwstune.report.page import render
    from lwstune.store.tables import Selection

    path = locate(db)
    content = page_content(path, Selection(device=device, pattern=pattern))
    write_output(target, render(content).encode(), path, private=content.is_private)
    if content.is_empty:
        output.say(f"{path} has no results{' that match' if device or pattern else ' yet'}, so the page is empty.")
    output.say(f"Wrote {target}.")
