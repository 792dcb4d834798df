"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Db = Annotated[
    Path | None,
    typer.Option("--db", help="The database. Default: $LWSTUNE_DB, else a file in your data folder.", readable=False),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Budget = Annotated[float | None, typer.Option(metavar="SECONDS", help="Limit all the tuning to about this long.")]
AllowRounding = Annotated[
    bool, typer.Option("--allow-rounding", help="Accept winners whose floats differ slightly from the original's.")
]
Pattern = Annotated[str | None, typer.Argument(help="Part of a config_id, or a glob such as 'pad_*'.")]
PatternOrProgram = Annotated[
    str | None, typer.Argument(help="Part of a config_id or of a program's name, or a glob such as 'pad_*'.")
]
OfSize = Annotated[str | None, typer.Option(metavar="WxH", help="Only results of calls with this size.")]
OnDevice = Annotated[str | None, typer.Option(metavar="NAME", help="Only devices with this in their name.")]
